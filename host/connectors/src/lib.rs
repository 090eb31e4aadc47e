//! Formats, sources, sinks and checkpoint storage for wasmill.

mod avro;
mod durable;
pub mod kafka;
mod objects;
mod read;
mod store;
mod write;

pub use objects::ObjectStores;
pub use read::{check_source, infer_columns, source};
pub use store::local_storage;
pub use write::{SinkShare, is_closed_pipe, sink};
