//! Turns a wasmill job file into logical, chained and physical graphs.
//!
//! The crate is pure: modules, variables and the number of cores reach it as arguments.

mod connector;
mod logical;
mod manifest;
mod physical;
mod schema;
mod settings;

pub use connector::*;
pub use logical::*;
pub use manifest::*;
pub use physical::*;
pub use schema::*;
pub use settings::*;
