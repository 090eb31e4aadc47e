//! Drives the connectors through their public contract.

mod read;
mod write;
