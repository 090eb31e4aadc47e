//! The Postgres source, sink and lookup.

pub mod connection;

use wasmill_api::Connectors;

/// Adds them to those that a job may name.
pub fn register(_connectors: &mut Connectors) {}
