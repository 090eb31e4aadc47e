//! Jobs against a real broker. Kafka's own Java clients write their input and read their output.

pub mod broker;
mod proxy;
mod sink;
