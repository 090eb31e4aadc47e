//! Sizes calls so that each is brief, whether a row takes a nanosecond or a millisecond.

use std::time::Duration;

/// A turn is at most a few of these, which keeps it to about 10 ms.
const CALL_TIME: Duration = Duration::from_millis(5);
/// Nothing is known of a step's speed at first.
const FIRST_ROWS: usize = 16;
const PROBE_EVERY: u32 = 16;

/// The number of rows for a step's next call.
#[derive(Debug)]
pub(crate) struct Slicer {
    rows: usize,
    max_rows: usize,
    call_time: Duration,
    /// What a call takes however few its rows, where that has been seen to matter.
    fixed: Duration,
    /// The rows and time of the first of a run of slow calls.
    first_slow: Option<(usize, Duration)>,
    lone_calls: u32,
}

impl Slicer {
    pub fn new(max_rows: usize) -> Self {
        Self::aiming_at(CALL_TIME, FIRST_ROWS, max_rows)
    }

    /// Starts from at most `first_rows`, and aims at calls of `call_time`.
    pub fn aiming_at(call_time: Duration, first_rows: usize, max_rows: usize) -> Self {
        let rows = first_rows.min(FIRST_ROWS).clamp(1, max_rows);
        Self { rows, max_rows, call_time, fixed: Duration::ZERO, first_slow: None, lone_calls: 0 }
    }

    /// Starts small again, for code whose speed is not known.
    pub fn forget(&mut self) {
        *self = Self::aiming_at(self.call_time, self.rows, self.max_rows);
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn fixed(&self) -> Duration {
        self.fixed
    }

    /// Learns from a call on `rows` rows. One slow call, perhaps only preempted, at most quarters the size.
    ///
    /// If half the rows take nearly as long, most of the time is fixed, as for a key with a large value. Smaller calls
    /// would then only be slower, so the rows get as much time again as that part.
    pub fn record(&mut self, rows: usize, took: Duration) {
        // It fades, so that a wrong guess does not last.
        self.fixed = (self.fixed - self.fixed / 64).min(took);
        let allowed = |fixed: Duration| fixed.max(self.call_time.saturating_sub(fixed));
        match self.first_slow {
            _ if took - self.fixed <= allowed(self.fixed) => self.first_slow = None,
            Some((more, before)) if rows > 0 && rows * 2 <= more => {
                if took >= before * 3 / 4 && took <= before * 2 {
                    self.fixed = took.saturating_sub(before.saturating_sub(took) * rows as u32 / (more - rows) as u32);
                }
                self.first_slow = Some((rows, took));
            }
            Some((more, _)) if rows <= more => {}
            _ => self.first_slow = Some((rows, took)),
        }
        let (spent, allowed) = (took - self.fixed, allowed(self.fixed));
        let fitting = (rows as u128 * allowed.as_nanos() / spent.as_nanos().max(1)).min(self.max_rows as u128) as usize;
        if spent <= allowed {
            self.rows = self.rows.max(fitting.min(rows * 8));
        } else if rows == 1 && self.first_slow.is_some_and(|(more, _)| more == 1) && self.max_rows > 1 && self.probe() {
            self.rows = 2;
        } else {
            self.rows = fitting.max(self.rows / 4).max(1);
        }
    }

    /// One row tells nothing about the fixed part, so now and then a call has two.
    fn probe(&mut self) -> bool {
        self.lone_calls = (self.lone_calls + 1) % PROBE_EVERY;
        self.lone_calls == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The whole time and the longest call, where a call takes this long after so many.
    fn run(cost: impl Fn(u32, u32) -> Duration, rows: u32) -> (Duration, Duration) {
        let (mut slicer, mut done, mut total, mut longest) = (Slicer::new(16_384), 0, Duration::ZERO, Duration::ZERO);
        while done < rows {
            let took = cost(done, slicer.rows() as u32);
            (done, total, longest) = (done + slicer.rows() as u32, total + took, longest.max(took));
            slicer.record(slicer.rows(), took);
        }
        (total, longest)
    }

    #[test]
    fn a_fixed_cost_past_the_aim_is_shared_by_many_rows() {
        let micros = |count: u32| Duration::from_micros(count.into());
        for fixed in [4_000, 6_000, 50_000] {
            let (total, longest) = run(|_, rows| micros(fixed + rows * 10), 1_000_000);
            assert!(total < Duration::from_secs(70) && longest <= micros(fixed * 4), "{fixed}: {total:?}, {longest:?}");
        }
        let (total, _) = run(|done, rows| micros(done / 10 + rows), 1_000_000);
        assert!(total < Duration::from_secs(8), "{total:?}");
    }

    #[test]
    fn slow_rows_stay_in_small_calls() {
        let (_, longest) = run(|done, rows| Duration::from_millis(if done < 16 { 1 } else { 20 }) * rows, 1000);
        assert!(longest <= Duration::from_millis(100), "{longest:?}");
    }
}
