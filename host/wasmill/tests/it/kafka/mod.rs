//! Jobs against a real broker. Kafka's own Java clients write their input and read their output.

mod avro;
pub mod broker;
mod connection;
mod formats;
mod proxy;
mod registry;
mod sink;
mod source;
