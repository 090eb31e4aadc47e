//! Time, injected so that a simulation can own it.

use std::time::{Duration, Instant, SystemTime};

/// The engine's only source of time.
pub trait Clock: Send + Sync {
    /// The time since some fixed moment. It never goes back.
    fn elapsed(&self) -> Duration;

    /// The wall clock, in microseconds since 1970.
    fn now_micros(&self) -> i64;
}

/// The machine's own clock.
pub struct SystemClock(Instant);

impl Default for SystemClock {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Clock for SystemClock {
    fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }

    fn now_micros(&self) -> i64 {
        SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64)
    }
}
