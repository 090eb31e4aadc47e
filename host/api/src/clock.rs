//! Time, injected so that a simulation can own it, and how long to wait before another attempt.

use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

/// The engine's only source of time.
pub trait Clock: Send + Sync {
    /// The time since some fixed moment. It never goes back.
    fn elapsed(&self) -> Duration;

    /// The wall clock, in microseconds since 1970.
    fn now_micros(&self) -> i64;
}

/// The machine's own clock.
#[derive(smart_default::SmartDefault)]
pub struct SystemClock(#[default(Instant::now())] Instant);

impl Clock for SystemClock {
    fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }

    fn now_micros(&self) -> i64 {
        SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64)
    }
}

/// Event time or the wall clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum TimeDomain {
    /// The time in the rows, advanced by watermarks.
    #[default]
    Event,
    /// The wall clock.
    Processing,
}

/// Waits that double from the first to the longest.
#[derive(Clone, Copy, Debug)]
pub struct Backoff(pub Duration, pub Duration);

impl Backoff {
    /// The wait that follows so many earlier ones.
    pub fn after(self, waits: u32) -> Duration {
        self.0.saturating_mul(2u32.saturating_pow(waits)).min(self.1)
    }
}
