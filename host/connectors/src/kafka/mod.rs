//! Kafka. docs/kafka.md states the rules of connections, formats and the source.

mod client;
mod report;
mod sink;
mod source;

pub(crate) use client::{Connection, Context};
pub(crate) use report::Reporter;
pub(crate) use sink::Kafka as KafkaSink;
pub(crate) use source::Topics;
