//! Kafka. docs/kafka.md states the rules of connections, formats and the source.

mod client;
mod report;

pub(crate) use client::{Connection, Context};
pub(crate) use report::Reporter;
