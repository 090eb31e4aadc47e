//! Caps a step's rows a second, over all its subtasks.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;

/// How far ahead of its rate a step may get after a pause.
const BURST_SECONDS: f64 = 0.05;
/// Rows are let through in lots of at least this much time, to keep wake-ups few.
const LOT_SECONDS: f64 = 0.001;
/// How long rows are kept for the subtask whose turn it is. It may be backpressured or finished.
const TURN_SECONDS: f64 = BURST_SECONDS / 2.0;

/// A token bucket, at which subtasks take turns. One that starved would hold the watermark back.
pub(crate) struct Throttle {
    rows_a_second: f64,
    /// The rows allowed, as of a time. It starts to fill when first asked.
    bucket: Mutex<Option<(f64, Duration)>>,
    /// The subtasks that were told to wait, in order. It is locked after `bucket`.
    queue: Mutex<VecDeque<usize>>,
}

impl Throttle {
    pub fn new(rows_a_second: f64) -> Self {
        Self { rows_a_second, bucket: Mutex::new(None), queue: Mutex::default() }
    }

    /// The most rows that it lets through without a wait.
    pub fn burst_rows(&self) -> usize {
        (self.rows_a_second * BURST_SECONDS + 1.0) as usize
    }

    /// How long one of `subtasks` busy subtasks waits for each of its rows.
    pub fn row_time(&self, subtasks: usize) -> Duration {
        Duration::from_secs_f64((subtasks as f64 / self.rows_a_second).min(3600.0))
    }

    /// Allows at least one of `wanted` rows, or says when to ask again.
    pub fn take(&self, subtask: usize, wanted: usize, now: Duration) -> Result<usize, Duration> {
        let mut bucket = self.bucket.lock();
        let (tokens, filled_at) = bucket.get_or_insert((1.0, now));
        let earned = now.saturating_sub(*filled_at).as_secs_f64() * self.rows_a_second;
        *tokens = (*tokens + earned).min(self.rows_a_second * BURST_SECONDS + 1.0);
        *filled_at = now.max(*filled_at);
        let lot = (self.rows_a_second * LOT_SECONDS).clamp(1.0, wanted.max(1) as f64);
        let mut queue = self.queue.lock();
        let ahead = queue.iter().position(|&waiting| waiting == subtask).unwrap_or_else(|| {
            queue.push_back(subtask);
            queue.len() - 1
        });
        let needed = if ahead == 0 { lot } else { lot + self.rows_a_second * TURN_SECONDS };
        if *tokens < needed {
            // One that is behind looks again after each lot, to see whether its turn has come.
            let missing = (needed - *tokens).min((lot - *tokens).max(0.0) + lot);
            let wait_seconds = (missing / self.rows_a_second).min(3600.0);
            return Err(now + Duration::from_secs_f64(wait_seconds) + Duration::from_micros(1));
        }
        queue.drain(..=ahead);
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The rows that each subtask gets in ten seconds, if they always wake together and ask in one order.
    fn shares(rate: f64, leaves_early: Option<usize>) -> [usize; 3] {
        let (throttle, mut rows, mut due) = (Throttle::new(rate), [0; 3], [Duration::ZERO; 3]);
        for now in (0..10_000).step_by(4).map(Duration::from_millis) {
            for subtask in (0..3).filter(|&subtask| leaves_early != Some(subtask) || now.is_zero()) {
                while due[subtask] <= now {
                    match throttle.take(subtask, 1000, now) {
                        Ok(taken) => rows[subtask] += taken,
                        Err(later) => due[subtask] = later,
                    }
                }
            }
        }
        rows
    }

    #[test]
    fn subtasks_share_the_rate_and_one_that_leaves_holds_none_up() {
        for rate in [6.0, 500.0, 50_000.0] {
            let is_near = |rows: usize, share: f64| (rows as f64 / (10.0 * rate * share) - 1.0).abs() < 0.15;
            let rows = shares(rate, None);
            assert!(rows.iter().all(|&rows| is_near(rows, 1.0 / 3.0)), "{rows:?} at {rate}");
            let rows = shares(rate, Some(1));
            assert!(is_near(rows[0], 0.5) && is_near(rows[2], 0.5), "{rows:?} at {rate}");
        }
    }
}
