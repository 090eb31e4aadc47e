//! Crashes, faults and restarts.

use std::sync::Arc;
use std::time::Duration;

use wasmill_api::{FaultKind, SystemClock};

use super::memory::Verb;
use super::rig::{Rig, SECOND};
use crate::run::{Outcome, Progress, RunHandle, run};

#[test]
fn a_job_on_real_threads_stops_and_resumes() {
    let rig = Rig::new(&[]);
    rig.feed((0..5000).map(|n| n % 7));
    let (job, stopping) = (rig.job(Arc::new(SystemClock::default())), RunHandle::default());
    stopping.stop();
    assert_eq!(run(&job, rig.options(), &stopping), Ok(Outcome::Stopped));
    rig.world.lock().has_ended = true;
    assert_eq!(run(&job, rig.options(), &RunHandle::default()), Ok(Outcome::Finished));
    assert_eq!(run(&job, rig.options(), &RunHandle::default()), Ok(Outcome::AlreadyFinished));
    rig.assert_exactly_once();
}

#[test]
fn a_crash_at_any_write_or_deletion_loses_and_repeats_nothing() {
    for changes in 0.. {
        let mut rig = Rig::new(&[]);
        rig.storage.die_after(changes);
        let mut process = rig.start();
        for keys in [0..40, 0..3, 3..6, 6..9, 9..12, 0..40] {
            rig.feed(keys);
            process.checkpoint();
        }
        let has_survived = process.finish().is_ok() && rig.summary().steps[2].pending_output == 0;
        rig.storage.heal();
        rig.set(&["parallelism=3"]);
        rig.start().finish().unwrap();
        rig.assert_exactly_once();
        if has_survived {
            assert!(changes > 40, "the job made only {changes} changes");
            break;
        }
    }
}

#[test]
fn a_failed_write_is_tolerated_and_the_next_checkpoint_carries_its_state_and_output() {
    for (verb, folder) in
        [Verb::Create, Verb::Confirm].into_iter().flat_map(|verb| [(verb, "data"), (verb, "manifests")])
    {
        let rig = Rig::new(&["checkpoints.tolerable-failures=2", "checkpoints.retain=1"]);
        let mut process = rig.start();
        rig.feed(0..100);
        process.checkpoint();
        rig.storage.fail(verb, folder, 2);
        for keys in [0..5, 3..8] {
            rig.feed(keys);
            process.checkpoint();
            assert_eq!(rig.output().len(), 100);
        }
        process.checkpoint();
        rig.assert_exactly_once();
        let figures = process.handle.figures();
        assert_eq!((figures.checkpoints_completed, figures.checkpoints_failed, figures.restarts), (2, 2, 0));
        let stored: usize =
            rig.storage.contents().iter().filter(|file| file.0.starts_with("data")).map(|file| file.1.len()).sum();
        assert_eq!(
            (rig.names("manifests").len(), stored as u64),
            (2, rig.summary().stored_bytes),
            "something is left over"
        );
        drop(process);
        rig.feed(0..100);
        rig.start().finish().unwrap();
        rig.assert_exactly_once();
    }
}

#[test]
fn the_snapshots_of_checkpoints_that_timed_out_are_carried_on_in_order() {
    let rig = Rig::new(&["checkpoints.tolerable-failures=2", "checkpoints.timeout=5s"]);
    let mut process = rig.start();
    rig.feed(0..100);
    process.checkpoint();
    rig.feed(0..5);
    process.work();
    for time in [SECOND, 5 * SECOND, 5 * SECOND] {
        process.pass(time);
    }
    process.work();
    process.step();
    assert_eq!((process.handle.figures().checkpoints_failed, process.handle.figures().checkpoints_completed), (2, 2));
    rig.assert_exactly_once();
    drop(process);
    rig.feed(0..5);
    rig.start().finish().unwrap();
    rig.assert_exactly_once();
}

#[test]
fn a_failed_sync_or_commit_restarts_the_job_however_many_failures_are_tolerable() {
    for (syncs, commits) in [(1, 0), (0, 1)] {
        let rig = Rig::new(&["checkpoints.tolerable-failures=9"]);
        rig.feed(0..10);
        let mut world = rig.world.lock();
        (world.failing_syncs, world.failing_commits) = (syncs, commits);
        drop(world);
        let process = rig.start();
        let handle = process.handle.clone();
        assert_eq!(process.finish(), Ok(Outcome::Finished));
        assert_eq!(handle.figures().restarts, 1);
        rig.assert_exactly_once();
    }
}

#[test]
fn restarts_back_off_up_to_a_limit_and_then_the_job_fails() {
    let rig = Rig::new(&["restart.attempts=4", "restart.delay=1s", "restart.max-delay=5s"]);
    rig.world.lock().failing_reads = usize::MAX;
    let mut process = rig.start();
    process.step();
    let mut now = Duration::ZERO;
    for delay in [1, 2, 4, 5].map(Duration::from_secs) {
        process.work();
        now += delay;
        assert_eq!(process.step(), Progress::Wait(Some(now)));
        process.pass(delay);
    }
    let fault = process.run_out().unwrap_err();
    assert!(fault.message.contains("cannot read") && fault.message.contains("`restart.attempts` allows 4"), "{fault}");
}

#[test]
fn a_checkpoint_renews_the_allowance_of_restarts() {
    let rig = Rig::new(&["restart.attempts=1"]);
    let mut process = rig.start();
    for _ in 0..3 {
        rig.feed(0..4);
        rig.world.lock().failing_reads = 1;
        (0..4).for_each(|_| drop(process.checkpoint()));
    }
    assert_eq!(process.handle.figures().restarts, 3);
    rig.assert_exactly_once();
}

#[test]
fn a_lasting_fault_is_not_retried() {
    let rig = Rig::new(&[]);
    let mut process = rig.start();
    process.step();
    rig.storage.die_after(0);
    assert!(matches!(process.checkpoint(), Progress::Done(Err(fault)) if fault.kind == FaultKind::Lasting));
    assert_eq!(process.handle.figures().restarts, 0);
}

#[test]
fn a_stop_cuts_a_backoff_short() {
    let rig = Rig::new(&["restart.delay=1h"]);
    rig.world.lock().failing_reads = 1;
    let mut process = rig.start();
    process.checkpoint();
    process.handle.stop();
    assert_eq!(process.step(), Progress::Done(Ok(Outcome::Stopped)));
}

#[test]
fn a_stop_whose_checkpoint_cannot_be_written_is_no_success() {
    let rig = Rig::new(&["restart.attempts=2"]);
    let mut process = rig.start();
    process.step();
    rig.storage.fail(Verb::Create, "manifests", usize::MAX);
    assert!(process.stop().unwrap_err().message.contains("cannot reach manifests/"));
}

#[test]
fn of_two_processes_on_one_storage_the_earlier_fails_and_commits_nothing_more() {
    // It may find its next number taken, or already freed again, or notice only in a restart.
    for (checkpoints_of_second, failing_reads) in [(0, 0), (5, 0), (1, 1)] {
        let rig = Rig::new(&["checkpoints.tolerable-failures=9"]);
        let (mut first, mut second) = (rig.start(), rig.start());
        rig.feed(0..10);
        first.checkpoint();
        rig.feed(0..10);
        second.step();
        (0..checkpoints_of_second).for_each(|_| drop(second.checkpoint()));
        rig.world.lock().failing_reads = failing_reads;
        let fault = first.run_out().unwrap_err();
        assert!(fault.message.contains("another process has written to store/manifests"), "{fault}");
        assert_eq!(second.finish(), Ok(Outcome::Finished));
        rig.assert_exactly_once();
    }
}
