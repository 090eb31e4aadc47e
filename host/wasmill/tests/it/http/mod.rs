//! The HTTP source, sink and lookup, against real sockets on loopback.

pub mod service;
