//! Whole jobs on a storage in memory, stepped by hand.

mod changes;
mod coordinator;
mod damage;
mod failures;
mod fixture;
mod growth;
mod memory;
mod parts;
mod rig;
mod starts;
