//! The checkers. None uses engine code, and each has a test that it can fail.

pub mod aggregates;
pub mod changelog;
pub mod exactly_once;
pub mod joins;
pub mod late;
pub mod ledger;
pub mod model;
pub mod order;
pub mod permanence;
pub mod swaps;
