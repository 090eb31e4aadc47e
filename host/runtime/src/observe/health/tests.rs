//! The rules that take time to show, on a clock of the tests' own.

use std::time::Duration;

use wasmill_control::HealthCause::{Checkpoints, Restarts};
use wasmill_control::HealthState::{Degraded, Stalled};
use wasmill_control::{HealthCause, HealthState};
use wasmill_engine::run::Setback;

use super::Commits;
use super::losses::{Counts, Losses};

/// A step that is looked at once a second.
struct Step {
    losses: Losses,
    now: Duration,
    counts: Counts,
}

impl Step {
    fn new() -> Self {
        Self { losses: Losses::new(Duration::ZERO, Counts::default()), now: Duration::ZERO, counts: Counts::default() }
    }

    /// With these counts in each second, for how many of them `errors` and `late` are reasons.
    fn run(&mut self, seconds: u64, [rows, failed, dropped]: [u64; 3]) -> [u64; 2] {
        let mut unwell = [0, 0];
        for _ in 0..seconds {
            let Counts { rows: all_rows, failed: all_failed, dropped: all_dropped } = self.counts;
            self.counts = Counts { rows: all_rows + rows, failed: all_failed + failed, dropped: all_dropped + dropped };
            self.now += Duration::from_secs(1);
            let found = self.losses.advance(self.now, self.counts);
            unwell = [unwell[0] + u64::from(found.failed > 0), unwell[1] + u64::from(found.dropped > 0)];
        }
        unwell
    }
}

#[test]
fn a_few_errors_are_no_reason_at_any_rate() {
    let mut step = Step::new();
    assert_eq!(step.run(100, [0, 0, 0]), [0, 0]);
    for _ in 0..10 {
        assert_eq!([step.run(1, [1, 1, 0]), step.run(100, [0, 0, 0]), step.run(15, [1, 0, 0])], [[0, 0]; 3]);
    }
    assert_eq!(step.run(100, [1000, 150, 0]), [0, 0]);
}

#[test]
fn failing_rows_are_a_reason_until_good_ones_follow() {
    let mut step = Step::new();
    step.run(100, [100, 0, 0]);
    assert_eq!(step.run(60, [100, 100, 0]), [55, 0]);
    assert_eq!(step.run(1000, [0, 0, 0]), [1000, 0], "a pause is no recovery");
    assert_eq!(step.run(100, [100, 15, 0]), [100, 0], "nor is a share just under the limit");
    assert_eq!(step.run(100, [100, 0, 0]), [10, 0]);
}

#[test]
fn timers_that_fail_count_without_rows() {
    assert_eq!(Step::new().run(10, [0, 5, 0]), [10, 0]);
}

#[test]
fn one_dropped_row_is_a_reason_for_half_a_minute_and_many_until_good_ones_follow() {
    let mut step = Step::new();
    assert_eq!([step.run(1, [100, 0, 1]), step.run(100, [0, 0, 0])], [[0, 1], [0, 29]]);
    assert_eq!([step.run(1, [100, 0, 90]), step.run(1000, [0, 0, 0])], [[0, 1], [0, 1000]]);
    assert_eq!(step.run(100, [100, 0, 0]), [0, 0]);
}

const SECOND: i64 = 1_000_000;

fn at(seconds: &[i64]) -> Vec<Setback> {
    seconds.iter().map(|second| Setback { time: second * SECOND, reason: format!("fault {second}") }).collect()
}

/// A job at 100 s, whose last checkpoint completed at `settled`.
fn job(settled: i64) -> Commits {
    let settled = Some(settled * SECOND);
    Commits { now: 100 * SECOND, settled, is_periodic: true, is_running: true, ..Commits::default() }
}

fn found(commits: Commits) -> Vec<(HealthState, HealthCause)> {
    commits.findings().into_iter().map(|(state, reason)| (state, reason.cause)).collect()
}

#[test]
fn a_failed_checkpoint_is_a_reason_until_one_completes() {
    let failing = Commits { failed: at(&[10, 20]), ..job(5) };
    assert!(failing.findings()[0].1.text.ends_with("fault 20"));
    assert_eq!(found(failing), [(Stalled, Checkpoints)]);
    assert_eq!(found(Commits { failed: at(&[98]), ..job(99) }), []);
    assert_eq!(found(Commits { failed: at(&[20]), is_periodic: false, ..job(5) }), []);
}

#[test]
fn a_restart_stalls_a_job_while_it_is_down_or_recurs_and_is_then_forgotten() {
    assert_eq!(found(Commits { is_running: false, settled: None, ..job(0) }), [], "a first start");
    assert_eq!(found(Commits { restarts: at(&[10]), is_running: false, ..job(5) }), [(Stalled, Restarts)]);
    assert_eq!(found(Commits { restarts: at(&[90]), ..job(5) }), [(Degraded, Restarts)]);
    assert_eq!(found(Commits { restarts: at(&[80, 90]), ..job(5) }), [(Stalled, Restarts)]);
    assert_eq!(found(Commits { restarts: at(&[80, 90]), ..job(95) }), [(Degraded, Restarts)]);
    assert_eq!(found(Commits { restarts: at(&[50, 60]), ..job(95) }), []);
    assert_eq!(found(Commits { restarts: at(&[50]), is_running: false, ..job(95) }), [], "a rescale");
}
