//! Sizes calls so that each is brief, whether a row takes a nanosecond or a millisecond.

use std::time::Duration;

/// A turn is at most a few of these, which keeps it to about 10 ms.
const CALL_TIME: Duration = Duration::from_millis(5);
/// Nothing is known of a step's speed at first.
const FIRST_ROWS: usize = 16;

/// The number of rows for a step's next call.
#[derive(Debug)]
pub(crate) struct Slicer {
    rows: usize,
    max_rows: usize,
    call_time: Duration,
}

impl Slicer {
    pub fn new(max_rows: usize) -> Self {
        Self { rows: FIRST_ROWS.min(max_rows), max_rows, call_time: CALL_TIME }
    }

    /// Starts from one row, and aims at calls of `call_time`.
    pub fn from_one(call_time: Duration, max_rows: usize) -> Self {
        Self { rows: 1, max_rows, call_time }
    }

    /// Starts from at most `first_rows`, and aims at calls of `call_time`.
    pub fn aiming_at(call_time: Duration, first_rows: usize, max_rows: usize) -> Self {
        Self { rows: first_rows.min(FIRST_ROWS).clamp(1, max_rows), max_rows, call_time }
    }

    /// Starts small again, for code whose speed is not known.
    pub fn forget(&mut self) {
        self.rows = self.rows.min(FIRST_ROWS);
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Learns from a call on `rows` rows. One slow call, perhaps only preempted, at most quarters the size.
    pub fn record(&mut self, rows: usize, took: Duration) {
        let fitting =
            (rows as u128 * self.call_time.as_nanos() / took.as_nanos().max(1)).min(self.max_rows as u128) as usize;
        if took > self.call_time {
            self.rows = fitting.max(self.rows / 4).max(1);
        } else {
            self.rows = self.rows.max(fitting.min(rows * 8));
        }
    }
}
