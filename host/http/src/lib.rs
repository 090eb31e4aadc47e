//! The HTTP source, sink and lookup. docs/http.md is their manual.

pub mod server;

#[cfg(feature = "connectors")]
mod client;
#[cfg(feature = "connectors")]
mod json;
#[cfg(feature = "connectors")]
mod lookup;
#[cfg(feature = "connectors")]
mod runtime;
#[cfg(feature = "connectors")]
mod sink;
#[cfg(feature = "connectors")]
mod source;

/// The value of `type`.
#[cfg(feature = "connectors")]
const NAME: &str = "http";
#[cfg(feature = "connectors")]
const IDEMPOTENCY_KEY: hyper::header::HeaderName = hyper::header::HeaderName::from_static("idempotency-key");

/// Adds them to those that a job may name.
#[cfg(feature = "connectors")]
pub fn register(connectors: &mut wasmill_api::Connectors) {
    connectors.sources.push(source::factory());
    connectors.checks.push(source::check_addresses);
    connectors.sinks.push(sink::factory());
    connectors.lookups.push(lookup::factory());
}
