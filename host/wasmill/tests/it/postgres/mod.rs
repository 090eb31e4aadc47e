//! The Postgres source, sink and lookup, against a real server.

mod lookup;
mod proxy;
pub mod server;
mod sink;
pub mod source;

use serde_json::Value;

/// The row that a row of `errors` is about.
fn record(error: &Value) -> Value {
    error["record"].as_str().unwrap().parse().unwrap()
}
