//! How much all the guests of one step may log in a second, and the notice of what was left out.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::failure::size;
use crate::metrics::Observed;
use crate::wire::telemetry::Level;

const PERIOD: Duration = Duration::from_secs(1);
const MAX_LINES: u64 = 1000;
const MAX_BYTES: u64 = 256 << 10;

/// Shared by a step's subtasks, instances and modules.
pub struct LogAllowance {
    step: String,
    observed: Arc<Mutex<Observed>>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    /// When the present period began, with its first line.
    since: Option<Instant>,
    lines: u64,
    bytes: u64,
    /// The lines since the last notice, and the subtask of the latest.
    left_out: (u64, usize),
}

impl Tally {
    /// Counts a line, or says how long its period still lasts.
    fn spend(&mut self, bytes: usize, now: Instant) -> Result<(), Duration> {
        if self.since.is_none_or(|since| now >= since + PERIOD) {
            (self.since, self.lines, self.bytes) = (Some(now), 0, 0);
        }
        (self.lines, self.bytes) = (self.lines + 1, self.bytes + bytes as u64);
        match self.since.filter(|_| self.lines > MAX_LINES || self.bytes > MAX_BYTES) {
            Some(since) => Err(since + PERIOD - now),
            None => Ok(()),
        }
    }
}

impl LogAllowance {
    pub fn new(step: &str, observed: Arc<Mutex<Observed>>) -> Arc<Self> {
        Arc::new(Self { step: step.into(), observed, tally: Mutex::default() })
    }

    /// Whether a line of this size may be shown. If not, the `lines` that it stands for count as left out.
    pub fn admit(self: &Arc<Self>, subtask: usize, bytes: usize, lines: u64) -> bool {
        let mut tally = self.tally.lock();
        let Err(rest) = tally.spend(bytes, Instant::now()) else { return true };
        if tally.left_out.0 == 0 {
            // No later call may come to give the notice. Without the thread, it comes when the guests end.
            let allowance = self.clone();
            let report = move || {
                thread::sleep(rest);
                allowance.report();
            };
            let _ = thread::Builder::new().name("log-notice".into()).spawn(report);
        }
        tally.left_out = (tally.left_out.0 + lines, subtask);
        false
    }

    /// Says how many lines were left out since it last did, if any were.
    pub fn report(&self) {
        // Held until the notice is out, so that a job which is ending waits for it.
        let mut tally = self.tally.lock();
        let (lines, subtask) = std::mem::take(&mut tally.left_out);
        if lines > 0 {
            let most = size(MAX_BYTES);
            let text = format!("{lines} more lines were dropped; a step may log {MAX_LINES} or {most} in a second");
            crate::imports::log::show(&self.step, subtask, &self.observed, Level::Warn, &text);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_second_has_its_own_lines_and_bytes() {
        let (mut tally, start) = (Tally::default(), Instant::now());
        let mut admitted = |bytes, millis| {
            (0..5000).filter(|_| tally.spend(bytes, start + Duration::from_millis(millis)).is_ok()).count()
        };
        assert_eq!([admitted(1, 0), admitted(1, 999), admitted(2048, 1000), admitted(1, 1999)], [1000, 0, 128, 0]);
        assert_eq!(admitted(0, 60_000), 1000);
    }
}
