//! The HTTP source, sink and lookup. docs/http.md is their manual.

mod client;
mod json;
mod lookup;
mod runtime;
pub mod server;
mod sink;
mod source;

use hyper::header::HeaderName;
use wasmill_api::Connectors;

/// The value of `type`.
const NAME: &str = "http";
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// Adds them to those that a job may name.
pub fn register(connectors: &mut Connectors) {
    connectors.sources.push(source::factory());
    connectors.checks.push(source::check_addresses);
    connectors.sinks.push(sink::factory());
    connectors.lookups.push(lookup::factory());
}
