//! The Postgres source.
