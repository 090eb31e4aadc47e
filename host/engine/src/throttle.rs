//! Caps a step's rows a second, over all its subtasks.

use std::time::Duration;

use parking_lot::Mutex;

/// How far ahead of its rate a step may get after a pause.
const BURST_SECONDS: f64 = 0.05;
/// Rows are let through in lots of at least this much time, to keep wake-ups few.
const LOT_SECONDS: f64 = 0.001;

/// A token bucket.
pub(crate) struct Throttle {
    rows_a_second: f64,
    /// The rows allowed, as of a time. It starts to fill when first asked.
    bucket: Mutex<Option<(f64, Duration)>>,
}

impl Throttle {
    pub fn new(rows_a_second: f64) -> Self {
        Self { rows_a_second, bucket: Mutex::new(None) }
    }

    /// The most rows that it lets through without a wait.
    pub fn burst_rows(&self) -> usize {
        (self.rows_a_second * BURST_SECONDS + 1.0) as usize
    }

    /// Allows at least one of `wanted` rows, or says when to ask again.
    pub fn take(&self, wanted: usize, now: Duration) -> Result<usize, Duration> {
        let mut bucket = self.bucket.lock();
        let (tokens, filled_at) = bucket.get_or_insert((1.0, now));
        let earned = now.saturating_sub(*filled_at).as_secs_f64() * self.rows_a_second;
        *tokens = (*tokens + earned).min(self.rows_a_second * BURST_SECONDS + 1.0);
        *filled_at = now.max(*filled_at);
        let lot = (self.rows_a_second * LOT_SECONDS).clamp(1.0, wanted.max(1) as f64);
        if *tokens < lot {
            let wait_seconds = ((lot - *tokens) / self.rows_a_second).min(3600.0);
            return Err(now + Duration::from_secs_f64(wait_seconds) + Duration::from_micros(1));
        }
        let rows = wanted.min(*tokens as usize);
        *tokens -= rows as f64;
        Ok(rows)
    }

    /// Settles up when `used` rows came of the `taken` that were allowed.
    pub fn settle(&self, taken: usize, used: usize) {
        if let Some((tokens, _)) = &mut *self.bucket.lock() {
            *tokens += taken as f64 - used as f64;
        }
    }
}
