//! Judges whether a job's output is being committed.

use std::time::Duration;

use wasmill_control::{HealthCause, HealthState, Reason};
use wasmill_engine::run::Setback;

use super::{Finding, LINGER};

const OVERDUE_INTERVALS: u32 = 3;
const OVERDUE_SLACK: Duration = Duration::from_secs(10);

/// How a process's checkpoints and restarts stand. Times are in microseconds since 1970.
#[derive(Default)]
pub(crate) struct Commits {
    pub now: i64,
    /// Every task of the process has committed at this time or later.
    pub settled: Option<i64>,
    /// Checkpoints come at an interval, so one that has failed is still owed.
    pub is_periodic: bool,
    /// The tasks are known to run, whether or not they have committed.
    pub is_running: bool,
    /// Oldest first.
    pub failed: Vec<Setback>,
    /// Oldest first.
    pub restarts: Vec<Setback>,
    /// Says which checkpoint is overdue, if one is.
    pub overdue: Option<String>,
}

/// How long a checkpoint may be waited for. Those of a job with much state are slow, so `usual` is the last one's time.
pub(crate) fn overdue_after(interval: Duration, usual: Duration) -> Duration {
    interval.max(usual).saturating_mul(OVERDUE_INTERVALS).saturating_add(OVERDUE_SLACK)
}

impl Commits {
    pub(super) fn findings(&self) -> Vec<Finding> {
        let finding = |cause, (state, text)| (state, Reason { cause, step: None, text });
        let checkpoints =
            self.checkpoints().map(|text| finding(HealthCause::Checkpoints, (HealthState::Stalled, text)));
        checkpoints.into_iter().chain(self.restarts().map(|found| finding(HealthCause::Restarts, found))).collect()
    }

    fn is_unsettled(&self, setback: &Setback) -> bool {
        self.settled.is_none_or(|settled| setback.time >= settled)
    }

    fn is_recent(&self, setback: &Setback) -> bool {
        self.now.saturating_sub(setback.time) < LINGER.as_micros() as i64
    }

    fn checkpoints(&self) -> Option<String> {
        let failed = self.failed.last().filter(|it| self.is_unsettled(it) && (self.is_periodic || self.is_recent(it)));
        let text = |Setback { reason, .. }: &Setback| {
            format!("Nothing is committed until a checkpoint completes. Mend this fault: {reason}")
        };
        failed.map(text).or_else(|| self.overdue.clone())
    }

    fn restarts(&self) -> Option<(HealthState, String)> {
        let last = self.restarts.last()?;
        let in_a_row = self.restarts.iter().filter(|restart| self.is_unsettled(restart)).count();
        let is_down = in_a_row > 0 && !self.is_running;
        let (state, what) = match in_a_row {
            _ if !is_down && !self.is_recent(last) => return None,
            2.. => (HealthState::Stalled, "keep restarting, with no checkpoint in between. Mend"),
            _ if is_down => (HealthState::Stalled, "are restarting. If that goes on, mend"),
            _ => (HealthState::Degraded, "have just been restarted. If that recurs, mend"),
        };
        Some((state, format!("Tasks {what} this fault: {}", last.reason)))
    }
}
