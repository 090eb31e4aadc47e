//! Logs and metrics.
//!
//! Each function here is a call to the host, which takes effect even if the batch then fails and is
//! run again. To count rows, use [`Context::count`](crate::Context::count).

#[cfg(target_arch = "wasm32")]
use crate::bindings::base::wasmill::operator::telemetry as host;
/// How much a log line matters.
pub use crate::bindings::base::wasmill::operator::telemetry::Level;
#[cfg(not(target_arch = "wasm32"))]
use crate::testing::recorder as host;

/// A counter, from [`Setup::counter`](crate::Setup::counter).
#[derive(Clone, Copy, Debug)]
pub struct Counter(pub(crate) usize);

/// Writes a line to the job's log.
pub fn log(level: Level, message: &str) {
    host::log(level, message);
}

/// Adds to a counter.
pub fn count(name: &str, amount: u64) {
    host::count(name, amount);
}

/// Sets a gauge.
pub fn gauge(name: &str, value: f64) {
    host::gauge(name, value);
}
