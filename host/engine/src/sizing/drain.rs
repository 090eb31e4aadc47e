//! Measures how fast a task takes rows, so that no more wait for it than it takes in a set time.

use std::time::Duration;

/// One measurement raises the allowance at most this many times.
const GROWTH: u128 = 8;

/// The rows that may wait for one task.
#[derive(Debug)]
pub(crate) struct Drain {
    target: Duration,
    /// The part of a call's time that its rows do not change.
    pub fixed: Duration,
    allowance: usize,
    /// When the task last took something, and how many rows. Waiting for more is not measured.
    taken: Option<(Duration, usize)>,
    rows: usize,
    busy: Duration,
}

impl Drain {
    pub fn new(target: Duration, first_rows: usize) -> Self {
        Self { target, fixed: Duration::ZERO, allowance: first_rows, taken: None, rows: 0, busy: Duration::ZERO }
    }

    /// Rows that a task has taken hold no credit, so it gathers only a part of its allowance into one batch.
    pub fn rows_at_once(&self) -> usize {
        self.allowance.div_ceil(4)
    }

    pub fn took(&mut self, now: Duration, rows: usize) {
        self.taken = Some((now, rows));
    }

    /// The task is done with what it took. Returns the allowance, if it has been measured anew.
    pub fn asks_again(&mut self, now: Duration) -> Option<usize> {
        let (since, rows) = self.taken.take()?;
        (self.rows, self.busy) = (self.rows + rows, self.busy + now.saturating_sub(since));
        // A batch is a quarter of the allowance, and must be worth more than the fixed part.
        let target = self.target.max(self.fixed * 6);
        if self.rows < self.allowance && (self.busy < target || self.rows == 0) {
            return None;
        }
        let fitting = self.rows as u128 * target.as_nanos() / self.busy.as_nanos().max(1);
        self.allowance = fitting.min(self.rows as u128 * GROWTH).clamp(1, u32::MAX.into()) as usize;
        (self.rows, self.busy) = (0, Duration::ZERO);
        Some(self.allowance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The allowance after `takes` takes of ten rows, each `gap` after the last was done with.
    fn after(drain: &mut Drain, now: &mut Duration, takes: usize, row_time: Duration, gap: Duration) -> usize {
        for _ in 0..takes {
            drain.took(*now, 10);
            *now += row_time * 10;
            drain.asks_again(*now);
            *now += gap;
        }
        drain.allowance
    }

    #[test]
    fn the_allowance_follows_the_speed_of_the_task_and_not_that_of_its_input() {
        let (mut drain, mut now) = (Drain::new(Duration::from_millis(200), 32), Duration::ZERO);
        let [fast, slow, quiet] = [10, 1_000, 5_000_000].map(Duration::from_micros);
        assert_eq!(after(&mut drain, &mut now, 3_000, fast, Duration::ZERO), 20_000);
        assert_eq!(after(&mut drain, &mut now, 50, slow, Duration::ZERO), 200);
        assert_eq!(after(&mut drain, &mut now, 3_000, fast, quiet), 20_000);
    }
}
