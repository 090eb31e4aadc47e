//! The Postgres source, sink and lookup, against a real server.

mod source;
