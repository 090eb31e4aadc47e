//! Formats, sources, sinks and checkpoint storage for wasmill.

mod durable;
mod store;
mod write;

pub use store::local_storage;
pub use write::{is_closed_pipe, sink};
