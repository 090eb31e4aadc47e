//! The HTTP source, sink and lookup. docs/http.md is their manual.

mod client;
mod json;
mod lookup;
mod runtime;

use wasmill_api::Connectors;

/// The value of `type`.
const NAME: &str = "http";

/// Adds them to those that a job may name.
pub fn register(connectors: &mut Connectors) {
    connectors.lookups.push(lookup::factory());
}
