//! The Postgres source, sink and lookup, against a real server.

pub mod server;
pub mod source;
