//! What all parts of wasmill share: batches, column types, faults, and the traits of whatever lies outside the engine.

mod batch;
pub mod calendar;
mod clock;
mod fault;
pub mod guest;
mod layout;
mod sink;
mod source;
mod storage;
pub mod text;
mod unchanged;

pub use batch::*;
pub use clock::*;
pub use fault::*;
pub use layout::*;
pub use sink::*;
pub use source::*;
pub use storage::*;
pub use unchanged::*;
