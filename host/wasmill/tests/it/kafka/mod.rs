//! Jobs against a real broker. Kafka's own Java clients write their input and read their output.

mod avro;
pub mod broker;
mod connection;
pub mod debezium;
mod formats;
pub mod http;
mod identity;
pub mod managed;
mod nested;
pub mod protobuf;
mod proxy;
pub mod registry;
mod shapes;
mod sink;
pub mod source;
mod transactions;
