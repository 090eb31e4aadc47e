//! What all parts of wasmill share: batches, column types, faults, and the traits of whatever lies outside the engine.

mod batch;
pub mod calendar;
mod clock;
pub mod config;
mod connector;
mod fault;
pub mod guest;
mod helpers;
mod layout;
mod object_store;
mod schema;
mod scrub;
mod secret;
mod sink;
mod source;
mod storage;
pub mod text;
mod unchanged;
mod units;
mod wording;

pub use batch::*;
pub use clock::*;
pub use connector::*;
pub use fault::*;
pub use helpers::{Helpers, Piece};
pub use layout::*;
pub use object_store::*;
pub use schema::*;
pub use scrub::*;
pub use secret::*;
pub use sink::*;
pub use source::*;
pub use storage::*;
pub use unchanged::*;
pub use units::*;
pub use wording::*;
