//! How long to wait before another attempt.

use std::time::Duration;

/// Waits that double from the first to the longest.
#[derive(Clone, Copy, Debug)]
pub struct Backoff(pub Duration, pub Duration);

impl Backoff {
    /// The wait that follows so many earlier ones.
    pub fn after(self, waits: u32) -> Duration {
        self.0.saturating_mul(2u32.saturating_pow(waits)).min(self.1)
    }
}
