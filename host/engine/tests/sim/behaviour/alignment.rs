//! `max-drift` pauses a split that is too far ahead.

use super::*;
use crate::harness::Sim;

fn aligned(parallelism: usize, splits: impl Into<Script>, keys: &str) -> JobFile {
    let script = Script { interleaves: true, ..splits.into() };
    JobFile::new(&format!("parallelism = {parallelism}; checkpoints.interval = 'off'"))
        .source("in", script, &format!("{TIMED}; event-time.max-drift = '20ms'; {keys}"))
        .sink("out", "input = 'in'")
        .batch_rows(5)
}

/// The ids from 1,000 up that the sink has been given.
fn fast_rows(sim: &Sim) -> usize {
    column(&sim.written("out"), "id").into_iter().filter(|&id| id >= 1_000).count()
}

/// A thousand rows that are all there, with times from 0.
fn fast_split() -> Split {
    Split::file(numbered(0..1_000).map(|row| Row { id: row.id + 1_000, ..row }))
}

#[test]
fn a_split_that_is_too_far_ahead_waits_for_the_slowest() {
    for parallelism in [1, 2] {
        let slow = Split::default().rows(ms(0), numbered(0..1)).rows(ms(100), numbered(300..301)).end(ms(200));
        let mut sim = Sim::of(&aligned(parallelism, [fast_split(), slow], ""));
        // It stops after the batch that takes it past the drift.
        for (until, rows) in [(90, 25), (190, 325)] {
            sim.run_to(ms(until));
            assert_eq!(fast_rows(&sim), rows, "at {until} ms with parallelism {parallelism}");
        }
        sim.finish();
        assert_eq!(fast_rows(&sim), 1_000);
    }
}

#[test]
fn finished_idle_and_splitless_subtasks_pause_nothing() {
    let splits = [fast_split(), Split::file(numbered(0..1)), Split::default().rows(ms(0), numbered(1..2))];
    for parallelism in [1, 3, 5] {
        let mut sim = Sim::of(&aligned(parallelism, splits.clone(), "event-time.idle-after = '50ms'"));
        sim.run_to(ms(45));
        assert!(fast_rows(&sim) <= 25);
        sim.run_to(ms(80));
        assert_eq!(fast_rows(&sim), 1_000, "parallelism {parallelism}");
    }
}

#[test]
fn a_paused_split_does_not_become_idle() {
    let ahead = Split::default().rows(ms(0), numbered(500..600));
    let slow = (0..30).fold(Split::default(), |split, id| split.rows(ms(id * 10), numbered(id as i64..id as i64 + 1)));
    let file = aligned(2, [ahead, slow.rows(ms(300), numbered(900..901))], "event-time.idle-after = '50ms'")
        .operator("op", witness(), BY_KEY)
        .sink("seen", "input = 'op'");
    let mut sim = Sim::of(&file);
    sim.run_to(ms(320));
    let seen = pairs(&sim.written("seen"), "time", "watermark");
    assert_eq!(seen.len(), 131);
    assert!(seen.iter().all(|(time, watermark)| time > watermark), "no row is late");
}

#[test]
fn aligned_splits_catch_up_without_waiting_for_any_clock() {
    let mut sim = Sim::of(&aligned(3, [fast_split(), fast_split(), fast_split()], ""));
    sim.turn_time = std::time::Duration::from_nanos(1);
    sim.finish();
    assert_eq!(fast_rows(&sim), 3_000);
    assert!(sim.now() < ms(1), "fifty drifts took {:?}", sim.now());
    let mut greatest = [0; 3];
    for row in sim.written("out") {
        greatest[row.subtask] = row.number("time");
        assert!(greatest.iter().all(|other| row.number("time") - other <= 30 * MILLISECOND), "{greatest:?}");
    }
}
