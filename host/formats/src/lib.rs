//! The formats of wasmill's files and messages. docs/sources.md and docs/sinks.md state their rules.
//!
//! Each is a folder with a [`Spec`], which says what it can do, and a line in [`FORMATS`].
#![allow(missing_docs, reason = "only wasmill's connectors use this crate; an item has docs where its name needs them")]
#![cfg_attr(fuzzing, allow(private_interfaces, reason = "what `fuzzing` shows is not part of the API"))]

pub mod avro;
pub mod columnar;
pub mod csv;
pub mod debezium;
mod decoding;
mod file;
mod format;
#[cfg(fuzzing)]
pub mod fuzzing;
mod infer;
pub mod json;
mod lines;
pub mod messages;
pub mod names;
pub mod options;
mod parquet;
pub mod position;
pub mod protobuf;
mod raw;
pub mod registry;
pub mod siblings;
pub mod text;
pub mod value;
mod write;

pub use decoding::Decoding;
pub use file::*;
pub use format::*;
pub use infer::infer_columns;
pub use messages::RegisteredSchema;
pub use options::{DateOrder, QuotedEmpty, Quotes, ReadOptions};
pub use write::*;

/// In the order in which messages list them.
pub const FORMATS: &[Format] = &[
    Format::CSV,
    Format::EXCEL_CSV,
    Format::JSONL,
    Format::RAW,
    Format::PARQUET,
    Format::AVRO,
    Format::PROTOBUF,
    Format::LINES,
    Format::DEBEZIUM_JSON,
    Format::DEBEZIUM_AVRO,
];
