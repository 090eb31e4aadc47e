//! Judges the rows that one step leaves out of its output.

use std::collections::VecDeque;
use std::time::Duration;

use super::LINGER;

const MARK_EVERY: Duration = Duration::from_secs(1);
/// A step's latest rows are those of [`LINGER`], but at least this many. So a pause in the input mends nothing.
const LEAST_ROWS: u64 = 20;
/// A loss is large from one row in this many, and then until it is less than half of that.
const LARGE_ONE_IN: u64 = 5;
const LEAST_LARGE: u64 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Counts {
    pub rows: u64,
    pub failed: u64,
    /// As late.
    pub dropped: u64,
}

impl Counts {
    /// Timers and windows can fail too, without being rows that the step took.
    fn since(self, earlier: Self) -> Self {
        let failed = self.failed.saturating_sub(earlier.failed);
        let rows = self.rows.saturating_sub(earlier.rows).max(failed);
        Self { rows, failed, dropped: self.dropped.saturating_sub(earlier.dropped) }
    }
}

pub(super) struct Losses {
    /// Earlier counts, oldest first. The latest rows are those since the first.
    marks: VecDeque<(Duration, Counts)>,
    last: Counts,
    dropped_at: Option<Duration>,
    was_failing: bool,
}

impl Losses {
    pub fn new(now: Duration, start: Counts) -> Self {
        Self { marks: [(now, start)].into(), last: start, dropped_at: None, was_failing: false }
    }

    /// Takes the counts of the whole run, and returns those of the latest rows, with 0 for a loss that is no reason.
    pub fn advance(&mut self, now: Duration, counts: Counts) -> Counts {
        let is_old = |time: Duration| now.saturating_sub(time) >= LINGER;
        if counts.dropped > std::mem::replace(&mut self.last, counts).dropped {
            self.dropped_at = Some(now);
        }
        if self.marks.back().is_some_and(|&(time, mark)| mark != counts && now.saturating_sub(time) >= MARK_EVERY) {
            self.marks.push_back((now, counts));
        }
        while self.marks.get(1).is_some_and(|&(time, mark)| is_old(time) && counts.since(mark).rows >= LEAST_ROWS) {
            self.marks.pop_front();
        }
        let Counts { rows, failed, dropped } = counts.since(self.marks[0].1);
        let is_large = |lost: u64, one_in: u64| lost >= LEAST_LARGE && lost.saturating_mul(one_in) >= rows;
        self.was_failing = is_large(failed, if self.was_failing { 2 * LARGE_ONE_IN } else { LARGE_ONE_IN });
        // A failed row is kept in `errors`, but a dropped one is gone.
        let is_dropping = self.dropped_at.is_some_and(|time| !is_old(time)) || is_large(dropped, LARGE_ONE_IN);
        Counts {
            rows,
            failed: if self.was_failing { failed } else { 0 },
            dropped: if is_dropping { dropped } else { 0 },
        }
    }
}
