//! The control API of a running wasmill job: its contract, its server and its client.

mod contract;

pub use contract::*;
