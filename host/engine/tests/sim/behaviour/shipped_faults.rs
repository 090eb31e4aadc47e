//! Faults that other engines have shipped.

use std::collections::BTreeMap;

use wasmill_api::FaultKind;
use wasmill_checkpoint::summarize;

use super::*;
use crate::harness::{Record, Sim, Site};

#[test]
fn checkpoints_go_on_and_commit_while_a_source_is_quiet() {
    for rows in [0, 1] {
        let mut sim = Sim::of(&keyed_job(OFTEN, Split::default().rows(ms(0), numbered(0..rows)), TIMED, counter()));
        sim.run_checkpoints(5);
        assert_counted(&sim.committed("out"), rows);
    }
}

#[test]
fn a_timer_whose_key_never_comes_again_fires_after_a_crash() {
    let split = Split::default().rows(ms(0), [Row { key: 5, ..at(100) }]).rows(ms(500), [at(200)]);
    let file = keyed_job(OFTEN, split, TIMED, alarms());
    let mut sim = Sim::of(&file);
    sim.run_checkpoints(2);
    assert_eq!(sim.written("out"), []);
    sim.start(&file.set("parallelism=3"));
    sim.run_to(ms(600));
    assert_eq!(pairs(&sim.committed("out"), "key", "id"), [(5, 100)]);
}

#[test]
fn windows_whose_size_is_no_multiple_of_their_slide_lose_no_row_across_restores() {
    let times = || (-50..50).map(|tenth| tenth * 100 * MILLISECOND);
    let file = JobFile::new(OFTEN)
        .source("in", trickle(times().map(at)), TIMED)
        .window("hop", None, &format!("{BY_KEY}; hop = {{ size = '1600ms', slide = '700ms' }}"))
        .sink("out", "input = 'hop'");
    let starts = (-9..=7).map(|index| index * 700 * MILLISECOND);
    let count = |start: i64| times().filter(|time| (start..start + 1600 * MILLISECOND).contains(time)).count() as i64;
    let mut sim = Sim::of(&file);
    for _ in 0..5 {
        sim.run_checkpoints(1);
        sim.start(&file);
    }
    sim.finish();
    assert_eq!(
        pairs(&sim.committed("out"), "window_start", "id"),
        starts.map(|at| (at, count(at))).collect::<Vec<_>>()
    );
}

#[test]
fn a_crash_after_one_sink_subtask_has_finished_loses_no_output_of_either() {
    let splits = [Split::file(numbered(0..5)), Split::default().rows(ms(15), numbered(5..10)).end(ms(100))];
    let file = JobFile::new(&format!("parallelism = 2; {OFTEN}")).source("in", splits, "").sink("out", "input = 'in'");
    let mut sim = Sim::of(&file);
    sim.run_until(|sim| sim.written("out").len() == 10);
    // The first call at the barrier closes the file, the second syncs it, and the third commits it.
    sim.world.crash_in(Site::Sink, 2);
    sim.run_until(|sim| sim.world.is_dead());
    sim.world.revive();
    assert_eq!(summarize(&*sim.storage).map(|stored| stored.steps[1].pending_output), Ok(1));
    sim.start(&file);
    sim.run_until(|sim| sim.figures().restored.is_some());
    assert_eq!(column(&sim.committed("out"), "id"), Vec::from_iter(0..10));
    sim.finish();
    assert_eq!(sim.committed("out").len(), 10);
}

/// Crashes the job several times, each while rows are queued, and starts it again with each override in turn.
fn rescale_with_rows_in_flight(file: &JobFile, overrides: &[&str]) -> Vec<Written> {
    let mut sim = Sim::of(file);
    for assignment in overrides {
        sim.run_checkpoints(1);
        sim.stall(Some("out"));
        let read = sim.metrics("in").rows_out.get();
        sim.run_until(|sim| sim.metrics("in").rows_out.get() > read);
        sim.start(&file.clone().set(*assignment));
    }
    sim.finish();
    sim.committed("out")
}

#[test]
fn two_edges_between_the_same_steps_survive_a_rescale() {
    let changelog = "format = 'debezium-json'; primary-key = ['key']; upsert = false; parallelism = 2";
    // Where the two ends differ in parallelism, the edge that names no exchange is hashed.
    let edges = "input = ['in', { from = 'in', exchange = 'forward' }]; change-column = 'change'";
    let splits = [trickle(numbered(0..100)), trickle(numbered(100..200))];
    let file = JobFile::new(OFTEN).source("in", splits, changelog).sink("out", edges);
    let overrides = ["sink.out.parallelism=3", "sink.out.parallelism=1", "sink.out.parallelism=4"];
    let committed = rescale_with_rows_in_flight(&file, &overrides);
    assert_eq!(sorted(column(&committed, "id")), sorted((0..200).chain(0..200)));
}

#[test]
fn a_rescale_that_changes_what_is_chained_loses_nothing() {
    let file = JobFile::new(OFTEN)
        .source("in", trickle(numbered(0..100)), "")
        .operator("pass", Logic::identity(), "input = { from = 'in', exchange = 'forward' }; parallelism = 1")
        .operator("op", counter(), "input = 'pass'; key-by = ['key']")
        .sink("out", "input = 'op'");
    let chains = |assignment: &str| file.clone().set(assignment).plan().physical.chains.len();
    assert_eq!((chains("parallelism=1"), chains("parallelism=2")), (2, 3));
    assert_counted(&rescale_with_rows_in_flight(&file, &["parallelism=2", "parallelism=1", "parallelism=3"]), 100);
}

#[test]
fn barriers_of_aborted_checkpoints_may_arrive_after_newer_ones() {
    let mut file = JobFile::new(&format!("{OFTEN}; checkpoints.timeout = '15ms'; checkpoints.tolerable-failures = 9"))
        .source("in", trickle(numbered(0..150)), "")
        .source("slow", Split::default().end(ms(150)), "")
        .operator("op", counter(), "input = ['in', 'slow']; key-by = ['key']")
        .sink("out", "input = 'op'");
    // So that rows come between all the barriers.
    file.tuning.first_credit_rows = 1_000;
    let mut sim = Sim::of(&file);
    sim.run_checkpoints(1);
    sim.stall(Some("slow"));
    sim.run_until(|sim| sim.figures().checkpoints_failed == 3);
    sim.stall(None);
    sim.run_checkpoints(1);
    assert_eq!(sim.figures().restarts, 0);
    assert!(sim.committed("out").len() > 50, "the output of the aborted checkpoints is committed too");
    sim.start(&file);
    sim.finish();
    assert_counted(&sim.committed("out"), 150);
}

#[test]
fn the_last_windows_come_out_when_input_ends_in_an_interrupted_burst() {
    let rows = (0..400).map(|key| Row { key, ..at(key * MILLISECOND) });
    let patient = format!("{TIMED}; event-time.max-out-of-order = '1h'");
    let file = keyed_job(OFTEN, Split::file(rows), &patient, alarms().cost(ms(1)))
        .window("hourly", None, "input = 'op'; tumble = '1h'")
        .sink("totals", "input = 'hourly'")
        .set("window.hourly.aggregate.value=max(id)");
    let mut sim = Sim::of(&file);
    for _ in 0..3 {
        let fired = sim.committed("out").len();
        sim.run_until(|sim| sim.committed("out").len() > fired);
        assert!(sim.committed("out").len() < 400, "the burst is interrupted");
        sim.start(&file);
    }
    sim.finish();
    assert_eq!(column(&sim.committed("out"), "key"), Vec::from_iter(0..400));
    assert_eq!(pairs(&sim.committed("totals"), "id", "value"), [(400, 399 * MILLISECOND)]);
}

#[test]
fn a_job_can_restart_again_and_again_from_its_first_checkpoint_after_a_restore() {
    let file = keyed_job(OFTEN, trickle(numbered(0..300)), TIMED, counter());
    let mut sim = Sim::of(&file);
    for restart in 0..20 {
        // Every other process dies before it completes a checkpoint of its own.
        sim.run_checkpoints(1);
        sim.start(&file.clone().set(format!("parallelism={}", 1 + restart % 3)));
        sim.run_to(sim.now() + ms(3));
        sim.start(&file);
    }
    sim.finish();
    assert_counted(&sim.committed("out"), 300);
}

#[test]
fn a_sink_that_stalls_for_longer_than_idle_after_makes_no_row_late() {
    let splits = [Split::file(numbered(0..1_000)), Split::file(numbered(5_000..6_000))];
    let file = JobFile::new("parallelism = 2; buffer = '1KiB'")
        .source("in", splits, &format!("{TIMED}; event-time.idle-after = '50ms'"))
        .window("tumble", None, &format!("{BY_KEY}; tumble = '10ms'"))
        .sink("out", "input = 'tumble'")
        .batch_rows(16);
    let mut sim = Sim::of(&file);
    sim.run_until(|sim| sim.metrics("tumble").rows_in.get() > 100);
    sim.stall(Some("out"));
    sim.run_to(ms(1_000));
    assert!(sim.metrics("in").rows_out.get() < 1_000, "the stall reaches the source");
    sim.stall(None);
    sim.finish();
    let mut counts = BTreeMap::new();
    for (start, count) in pairs(&sim.committed("out"), "window_start", "id") {
        *counts.entry(start / SECOND).or_insert(0) += count;
    }
    assert_eq!((sim.metrics("tumble").late.get(), counts), (0, [(0, 1_000), (5, 1_000)].into()));
}

#[test]
fn one_bad_record_causes_no_restart_loop() {
    let split = Split::default().rows(ms(0), numbered(0..3)).record(ms(0), Record::Bad(77)).rows(ms(0), numbered(3..6));
    let file = keyed_job("", split.end(ms(0)), "", counter());
    let mut sim = Sim::of(&file);
    let fault = sim.run().expect_err("nothing reads the errors");
    assert_eq!((fault.kind, sim.figures().restarts), (FaultKind::Lasting, 0));
    assert!(fault.message.contains("split-0:4") && fault.message.contains("in.errors"), "{fault}");

    sim.start(&file.sink("errors", "input = 'in.errors'"));
    sim.finish();
    assert_counted(&sim.committed("out"), 6);
    let errors = sim.committed("errors");
    let errors: Vec<_> = errors.iter().map(|row| ["step", "kind", "location", "raw"].map(|it| row.text(it))).collect();
    assert_eq!(errors, [["in", "decode", "split-0:4", "77"]]);
}
