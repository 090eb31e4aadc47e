//! Finished jobs, fresh starts, savepoints and standard input.

use std::sync::Arc;

use wasmill_api::{EarlierOutput, Storage};
use wasmill_checkpoint::{DumpOptions, StartFrom, savepoint, summarize};

use super::memory::{Memory, Verb};
use super::rig::{Rig, dumped};
use crate::run::{Outcome, RunOptions};

fn fresh(earlier_output: Option<EarlierOutput>) -> impl FnOnce(&mut RunOptions) {
    move |options| (options.start, options.earlier_output) = (StartFrom::Fresh, earlier_output)
}

fn save(rig: &Rig) -> Arc<Memory> {
    let target = Arc::<Memory>::default();
    assert_eq!(savepoint(&*rig.storage, target.clone()), Ok(rig.summary().checkpoint));
    target
}

/// A job that has crashed between a checkpoint and its commit.
fn crashed_before_commit(has_ended: bool) -> Rig {
    let rig = Rig::new(&["restart.attempts=0"]);
    rig.feed(0..10);
    let mut world = rig.world.lock();
    (world.failing_commits, world.has_ended) = (1, has_ended);
    drop(world);
    rig.start().run_out().unwrap_err();
    assert!(rig.output().is_empty());
    rig
}

#[test]
fn a_finished_job_completes_its_last_commit_and_then_changes_nothing() {
    let rig = crashed_before_commit(true);
    assert_eq!(rig.start().finish(), Ok(Outcome::AlreadyFinished));
    rig.assert_exactly_once();
    rig.storage.die_after(0);
    assert_eq!(rig.start().finish(), Ok(Outcome::AlreadyFinished));
    rig.assert_exactly_once();
}

#[test]
fn a_fresh_start_neither_mixes_with_nor_loses_output_that_was_pending() {
    let rig = crashed_before_commit(false);
    assert_eq!(rig.refusal(fresh(None)), "step `out`: there is earlier output");
    rig.start_with(fresh(Some(EarlierOutput::Keep))).finish().unwrap();
    assert_eq!(rig.output().len(), 20);
}

#[test]
fn a_crash_in_a_fresh_start_leaves_the_old_run_or_the_new_one_whole() {
    let mut runs = Vec::new();
    for changes in 0..20 {
        let rig = Rig::stopped_after(&[], &[0..20, 0..3]);
        rig.storage.die_after(changes);
        rig.start_with(fresh(Some(EarlierOutput::Delete))).checkpoint();
        rig.storage.heal();
        rig.start().finish().unwrap();
        rig.assert_exactly_once();
        runs.push(rig.summary().run);
    }
    runs.dedup();
    assert_eq!(runs, ["a0", "a1"]);
}

#[test]
fn a_restart_does_not_start_afresh_again() {
    let rig = Rig::stopped_after(&[], &[0..5, 0..5]);
    // The first manifest is written, though the process is told otherwise.
    rig.storage.fail(Verb::Confirm, "manifests", 1);
    let mut process = rig.start_with(fresh(Some(EarlierOutput::Delete)));
    (0..3).for_each(|_| drop(process.checkpoint()));
    rig.world.lock().failing_reads = 1;
    (0..3).for_each(|_| drop(process.checkpoint()));
    assert_eq!(process.handle.figures().restarts, 2);
    rig.assert_exactly_once();
}

#[test]
fn a_savepoint_is_compact_and_a_run_from_it_needs_it_no_longer() {
    let mut rig = Rig::stopped_after(&[], &[0..50, 0..3, 2..5]);
    let saved = save(&rig);
    assert_eq!(saved.list("").unwrap().len(), 3, "a manifest, a data file and a module");
    assert_eq!(dumped(&*saved, DumpOptions::default()), dumped(&*rig.storage, DumpOptions::default()));
    assert!(summarize(&*saved).unwrap().stored_bytes < rig.summary().stored_bytes);

    let old_run = rig.summary().run;
    rig.storage = Arc::default();
    rig.set(&["parallelism=5"]);
    rig.start_with(|options| options.start = StartFrom::Savepoint(saved.clone())).step();
    saved.files.lock().clear();
    rig.feed(0..50);
    rig.start().finish().unwrap();
    rig.assert_exactly_once();
    assert_ne!(rig.summary().run, old_run);
}

#[test]
fn a_run_from_a_savepoint_commits_the_output_that_was_pending_in_it() {
    let mut rig = crashed_before_commit(false);
    let saved = save(&rig);
    rig.storage = Arc::default();
    rig.start_with(|options| options.start = StartFrom::Savepoint(saved)).finish().unwrap();
    rig.assert_exactly_once();
}

#[test]
fn a_savepoint_needs_a_checkpoint_and_an_empty_target() {
    let rig = Rig::new(&[]);
    let mut process = rig.start();
    process.step();
    let nothing = savepoint(&*rig.storage, Arc::<Memory>::default()).unwrap_err();
    assert!(nothing.message.contains("there is no checkpoint"), "{nothing}");
    process.checkpoint();
    assert!(savepoint(&*rig.storage, save(&rig)).unwrap_err().message.contains("needs an empty folder"));
    let empty = rig.refusal(|options| options.start = StartFrom::Savepoint(Arc::<Memory>::default()));
    assert!(empty.contains("there is no checkpoint or savepoint"), "{empty}");
}

#[test]
fn a_savepoint_of_a_running_job_starts_again_when_its_files_are_collected() {
    let rig = Rig::new(&["checkpoints.retain=1"]);
    let mut process = rig.start();
    rig.feed(0..10);
    process.checkpoint();
    let moving = Arc::new(Memory::holding(rig.storage.contents()));
    rig.feed(0..20);
    process.checkpoint();
    let (inner, mut later) = (Arc::downgrade(&moving), Some(rig.storage.contents()));
    moving.before(move |_, name| {
        if let Some(later) = later.take_if(|_| name.starts_with("data")) {
            *inner.upgrade().unwrap().files.lock() = later;
        }
        Ok(())
    });
    let saved = Arc::<Memory>::default();
    assert_eq!(savepoint(&*moving, saved.clone()), Ok(rig.summary().checkpoint));
    assert_eq!(summarize(&*saved).unwrap().entries, 20);
}

fn piped(sink: &str) -> Rig {
    let mut rig = Rig::new(&[]);
    rig.text = format!(
        r#"source.rows = {{ type = "stdin", format = "csv", columns = {{ key = "int64", n = "int64" }} }}
           operator.counts = {{ input = "rows", key-by = ["key"], module = "counter.wasm" }}
           sink.out = {{ input = "counts", {sink} }}"#
    );
    rig.feed(0..3);
    rig
}

#[test]
fn a_finished_pipe_runs_afresh_unless_it_writes_files() {
    let rig = piped("type = 'stdout'");
    assert_eq!(rig.start().finish(), Ok(Outcome::Finished));
    rig.world.lock().committed.clear();
    assert_eq!(rig.start().finish(), Ok(Outcome::Finished));
    rig.assert_exactly_once();

    let rig = piped("type = 'file', path = 'out', format = 'jsonl'");
    assert_eq!(rig.start().finish(), Ok(Outcome::Finished));
    assert_eq!(rig.start().finish(), Ok(Outcome::AlreadyFinished));
}

#[test]
fn a_stopped_pipe_keeps_its_state_and_takes_all_new_input_as_new_rows() {
    let rig = piped("type = 'stdout'");
    let mut process = rig.start();
    process.checkpoint();
    process.stop().unwrap();
    rig.start().finish().unwrap();
    rig.feed(0..3);
    rig.assert_exactly_once();
}

#[test]
fn a_pipe_is_not_restarted() {
    let rig = piped("type = 'stdout'");
    rig.world.lock().failing_reads = 1;
    let fault = rig.start().finish().unwrap_err();
    assert!(fault.message.contains("`rows` cannot read standard input again"), "{fault}");
}
