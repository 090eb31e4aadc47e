//! Changes to a running job, with a crash or a fault at each of their stages.

use std::collections::BTreeSet;
use std::time::Duration;

use wasmill_api::FaultKind;
use wasmill_checkpoint::StartFrom;
use wasmill_engine::run::{Outcome, Request};

use super::*;
use crate::harness::{Mishap, STAMPS, Sim, Site, Subject, Swapper, UNTIL_THE_END};

const ROWS: i64 = 16;
/// When a change is asked for: after one checkpoint, and with rows read since.
const ASKED: Duration = Duration::from_micros(5_500);
const KEYS: &str = "parallelism = 2; max-parallelism = 4; checkpoints.interval = '4ms'; restart.delay = '1ms'";

/// A job whose step `op` is a [`counter`] that can be swapped.
struct Live {
    sim: Sim,
    swapper: Swapper,
    file: JobFile,
}

fn job() -> JobFile {
    JobFile::new(KEYS)
        .wide_source("in", trickle(numbered(0..ROWS)), &format!("{TIMED}; parallelism = 1"))
        .operator("op", counter(), BY_KEY)
        .sink("out", "input = 'op'; select = ['id', 'count']")
        .sink(STAMPS, "input = 'op.stamps'")
}

impl Live {
    /// It has run until [`ASKED`].
    fn new(file: &JobFile) -> Self {
        let subject = Subject { steps: vec!["op".into()], reads_sources: true, ..Subject::default() };
        let mut live = Self { sim: Sim::new(0), swapper: Swapper::new(subject, false), file: file.clone() };
        live.sim.roll_barriers = 1;
        live.restart();
        live.sim.run_to(ASKED);
        live
    }

    fn restart(&mut self) {
        self.swapper.start(&mut self.sim, self.file.clone(), StartFrom::Latest);
    }

    /// To an edition that migrates the state, reads a pruned column and adds one.
    fn swap(&mut self, probation: Option<Duration>, is_flawed: bool) {
        let prepared = self.swapper.swap(&mut self.sim, probation, |edition, _| {
            (edition.revision, edition.is_wide, edition.is_flawed) = (edition.revision + 1, true, is_flawed);
        });
        assert_eq!(prepared, Ok(()));
    }

    /// Runs until the request is answered and no probation is left, but for at most `steps` steps. True if it got there.
    fn settle(&mut self, steps: u32) -> bool {
        (0..steps).any(|_| {
            self.swapper.take_steps(&mut self.sim, 1);
            !self.sim.world.is_dead() && !self.swapper.is_waiting() && !self.swapper.running(&self.sim).1
        })
    }

    fn answer(&mut self) -> Result<(), FaultKind> {
        self.swapper.await_answer(&mut self.sim, PATIENCE as usize);
        assert!(!self.swapper.is_waiting(), "there is no answer");
        self.swapper.last_answer.clone().expect("something was asked").map(drop).map_err(|fault| fault.kind)
    }

    /// Runs to the end, checks the stamps, and returns their editions.
    fn end(&mut self) -> Vec<usize> {
        let result = self.sim.run();
        assert!(matches!(result, Ok(Outcome::Finished | Outcome::AlreadyFinished)), "{result:?}");
        self.swapper.verify(&self.sim)
    }

    /// As [`Self::end`], for a job that reads all its rows.
    fn finish(&mut self) -> Vec<usize> {
        let editions = self.end();
        assert_counted(&self.sim.committed("out"), ROWS);
        assert_eq!(sorted(column(&self.sim.committed(STAMPS), "id")), Vec::from_iter(0..ROWS));
        editions
    }
}

/// More steps than any change takes.
const PATIENCE: u32 = 1_000;

/// Makes a change over and over: with a crash after each step of the scheduler, and with a crash or a passing fault
/// before and after the effect of each call to the storage or a sink. Returns all that `finish` made of those runs.
fn at_every_stage<T: Ord>(file: &JobFile, ask: impl Fn(&mut Live), finish: impl Fn(&mut Live) -> T) -> BTreeSet<T> {
    let mut results = BTreeSet::new();
    let asked = || {
        let mut live = Live::new(file);
        ask(&mut live);
        live
    };
    let has_settled = (0..PATIENCE).any(|steps| {
        let mut live = asked();
        let has_settled = live.settle(steps);
        live.restart();
        results.insert(finish(&mut live));
        has_settled
    });
    assert!(has_settled, "the change never ends");
    let mut faults_met = 0;
    for site in [Site::Storage, Site::Sink] {
        for (is_fatal, takes_effect) in [(true, false), (true, true), (false, false), (false, true)] {
            for calls in 0.. {
                let (mut live, mishap) = (asked(), Mishap { site, calls, is_fatal, takes_effect });
                live.sim.world.plan(Some(mishap));
                assert!(live.settle(PATIENCE) || live.sim.world.is_dead(), "the change never ends after {mishap:?}");
                if live.sim.world.plan(None).is_some() {
                    break;
                }
                if is_fatal {
                    live.restart();
                }
                results.insert(finish(&mut live));
                faults_met += 1;
            }
        }
    }
    assert!(faults_met > 0, "the change calls neither the storage nor a sink");
    results
}

/// The editions with committed rows, and whether the request was answered with success.
fn editions_and_answer(live: &mut Live) -> (Vec<usize>, Option<bool>) {
    (live.finish(), live.swapper.last_answer.as_ref().map(Result::is_ok))
}

/// A crash leaves a swap unanswered, whether or not it was stored.
fn fates_of_a_sound_swap() -> BTreeSet<(Vec<usize>, Option<bool>)> {
    [(vec![0], None), (vec![0], Some(false)), (vec![0, 1], None), (vec![0, 1], Some(true))].into()
}

#[test]
pub fn a_swap_is_whole_or_absent_after_a_crash_or_fault_at_any_stage() {
    assert_eq!(at_every_stage(&job(), |live| live.swap(None, false), editions_and_answer), fates_of_a_sound_swap());
}

#[test]
fn a_probation_passes_after_a_crash_or_fault_at_any_stage() {
    let fates = at_every_stage(&job(), |live| live.swap(Some(ms(2)), false), editions_and_answer);
    assert_eq!(fates, fates_of_a_sound_swap());
}

#[test]
fn a_failing_probation_commits_nothing_after_a_crash_or_fault_at_any_stage() {
    let fates = at_every_stage(&job(), |live| live.swap(Some(UNTIL_THE_END), true), editions_and_answer);
    assert_eq!(fates, [None, Some(false), Some(true)].map(|answer| (vec![0], answer)).into());
}

#[test]
fn a_rollback_that_is_answered_holds_after_a_crash_or_fault_at_any_stage() {
    let ask = |live: &mut Live| {
        live.swap(Some(UNTIL_THE_END), false);
        assert_eq!(live.answer(), Ok(()));
        live.sim.run_to(ms(9));
        live.swapper.last_answer = None;
        live.swapper.rewind(&mut live.sim);
    };
    let fates = at_every_stage(&job(), ask, editions_and_answer);
    assert_eq!(fates, [(vec![0], None), (vec![0], Some(true)), (vec![0, 1], None)].into());
}

#[test]
fn a_refused_swap_changes_nothing_after_a_crash_or_fault_at_any_stage() {
    let ask = |live: &mut Live| {
        live.swap(None, false);
        assert_eq!(live.answer(), Ok(()));
        // Only the running job knows that its checkpoint holds values of the first revision.
        let prepared = live.swapper.swap(&mut live.sim, None, |it, _| (it.oldest_revision, it.revision) = (1, 2));
        assert_eq!((prepared, live.answer()), (Ok(()), Err(FaultKind::Refused)));
        // The refusal itself calls nothing, so the stages are those of the next checkpoint.
        live.swapper.checkpoint(&mut live.sim);
    };
    assert_eq!(at_every_stage(&job(), ask, Live::finish), [vec![0, 1]].into());
}

#[test]
fn a_rescale_loses_no_row_after_a_crash_or_fault_at_any_stage() {
    let ask = |live: &mut Live| live.swapper.rescale(&mut live.sim, job().set("parallelism=3"));
    let fates = at_every_stage(&job(), ask, |live| {
        let (_, answer) = editions_and_answer(live);
        (answer, live.sim.running().parallelism(1))
    });
    // A new process has the job file's parallelism.
    assert_eq!(fates, [(None, 2), (Some(false), 2), (Some(true), 2), (Some(true), 3)].into());
}

#[test]
fn a_drain_fires_each_window_once_after_a_crash_or_fault_at_any_stage() {
    let file = job().window("all", None, &format!("{BY_KEY}; tumble = '1s'")).sink("windows", "input = 'all'");
    let ask = |live: &mut Live| live.swapper.drain(&mut live.sim);
    let fates = at_every_stage(&file, ask, |live| {
        live.end();
        let rows = live.sim.committed("out").len() as i64;
        assert_counted(&live.sim.committed("out"), rows);
        let counts = (0..rows.min(7)).map(|key| (key, (rows - key + 6) / 7));
        assert_eq!(sorted(pairs(&live.sim.committed("windows"), "key", "id")), Vec::from_iter(counts));
        (live.swapper.last_answer.as_ref().map(Result::is_ok), rows < ROWS)
    });
    assert_eq!(fates, [(None, false), (None, true), (Some(true), true)].into());
}

#[test]
fn a_second_request_is_refused_until_the_first_is_answered() {
    let mut live = Live::new(&job());
    live.swap(None, false);
    live.swap(None, false);
    assert!(matches!(&live.swapper.last_answer, Some(Err(fault)) if fault.kind == FaultKind::Refused));
    assert_eq!(live.answer(), Ok(()));
    live.sim.run_to(ms(10));
    live.swap(None, false);
    assert_eq!(live.answer(), Ok(()));
    assert_eq!(live.finish(), [0, 1, 3]);
}

#[test]
fn a_stop_does_not_leave_a_failed_swap_in_the_storage() {
    let mut failed_swaps = 0;
    for calls in 0.. {
        let mut live = Live::new(&job());
        live.swap(None, false);
        live.sim.world.plan(Some(Mishap { site: Site::Storage, calls, is_fatal: false, takes_effect: true }));
        while live.swapper.is_waiting() && live.sim.figures().restarts == 0 {
            live.swapper.take_steps(&mut live.sim, 1);
        }
        if live.sim.world.plan(None).is_some() {
            break;
        }
        live.sim.ask_to_stop();
        let answer = live.answer();
        assert_eq!(live.sim.run(), Ok(Outcome::Stopped));
        live.restart();
        assert_eq!(live.finish().contains(&1), answer.is_ok());
        failed_swaps += usize::from(answer.is_err());
    }
    assert!(failed_swaps > 0, "no fault has made a swap fail");
}

#[test]
fn a_rescale_that_meets_a_stop_is_refused() {
    let mut live = Live::new(&job());
    let ticket = live.sim.request(Request::Rescale(Box::new(live.sim.running())));
    live.sim.take_steps(1);
    live.sim.ask_to_stop();
    assert_eq!(live.sim.run(), Ok(Outcome::Stopped));
    assert_eq!(ticket.wait().map_err(|fault| fault.kind), Err(FaultKind::Refused));
}

#[test]
fn a_resumed_probation_tries_rows_though_sources_wait_for_a_first_checkpoint() {
    let mut live = Live::new(&job().set("checkpoints.pause-sources-until-first=true"));
    live.swap(Some(ms(50)), true);
    assert_eq!(live.answer(), Ok(()));
    live.restart();
    assert_eq!(live.finish(), [0]);
}
