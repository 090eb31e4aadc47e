//! Event time that a step gives, holds back, or moves on while its input is idle.

use super::*;
use crate::harness::{NULL, Sim};

/// `parse` gives event time to the rows of `in`.
fn parsed(keys: &str, script: impl Into<Script>, time_keys: &str) -> JobFile {
    JobFile::new(keys).source("in", script, "").operator(
        "parse",
        Logic::identity(),
        &format!("input = 'in'; {TIMED}; {time_keys}"),
    )
}

fn windowed(file: JobFile) -> JobFile {
    file.window("w", None, "input = 'parse'; key-by = ['key']; tumble = '10ms'").sink("out", "input = 'w'")
}

#[test]
fn splits_that_overlap_keep_their_own_watermarks_through_crashes_and_rescales() {
    for seed in 0..30 {
        let splits =
            [0, 1, 2].map(|split| trickle(numbered(0..300).map(|row| Row { time: row.time + split * 90_000, ..row })));
        let script = Script { interleaves: seed % 2 == 0, ..splits.into() };
        let file = |parallelism| windowed(parsed(&format!("{OFTEN}; parallelism = {parallelism}"), script.clone(), ""));
        let mut sim = Sim::new(seed);
        for life in 0..3 {
            sim.start(&file(1 + (seed + life) % 4));
            sim.run_to(sim.now() + ms(70));
        }
        assert!(!sim.written("out").is_empty(), "windows fire before the end");
        sim.finish();
        assert_eq!(column(&sim.committed("out"), "id").iter().sum::<i64>(), 900, "{seed}");
    }
}

#[test]
fn late_and_timeless_rows_are_the_same_at_any_batch_size_in_the_sources_chain_or_not() {
    let times = [5, 25, 8, 19, 31, 12, 29, 33].map(|time| time * MILLISECOND);
    let rows = times.map(at).into_iter().chain([Row { id: 1, ..at(NULL) }, at(9 * MILLISECOND)]);
    for (batch_rows, keys) in [1, 3, 100].into_iter().flat_map(|rows| [(rows, ""), (rows, "; chain = false")]) {
        let file =
            windowed(parsed("", Split::file(rows.clone()), &format!("event-time.max-out-of-order = '6ms'{keys}")));
        let sim = Sim::finished(
            &file.sink("late", "input = '*.late'").sink("bad", "input = '*.errors'").batch_rows(batch_rows),
        );
        assert_eq!(column(&sim.committed("late"), "id"), [8_000, 12_000, 9_000], "{batch_rows} {keys}");
        assert_eq!((sim.committed("bad").len(), column(&sim.committed("out"), "id")), (1, vec![1, 1, 2, 2]));
    }
}

#[test]
fn idle_event_time_moves_on_with_the_wall_clock_and_no_faster() {
    let rule = "event-time.advance-when-idle = '40ms'";
    let split = Split::default().rows(ms(0), [at(0), at(100 * MILLISECOND)]).rows(ms(400), [at(460 * MILLISECOND)]);
    let own = |keys: &str| {
        let file = JobFile::new("parallelism = 2").source("in", split.clone(), &format!("{TIMED}; {rule}; {keys}"));
        file.operator("parse", Logic::identity(), "input = 'in'")
    };
    let later = |keys: &str| parsed("parallelism = 2", split.clone(), &format!("{rule}; {keys}"));
    for (case, file) in [own(""), own("watch = '5ms'"), later(""), later("chain = false")].into_iter().enumerate() {
        let mut sim = Sim::of(&file.window("w", None, "input = 'parse'; tumble = '100ms'").sink("out", "input = 'w'"));
        for (now, fired) in [(130, 1), (170, 2), (470, 2), (510, 3)] {
            sim.run_to(ms(now));
            assert_eq!(sim.written("out").len(), fired, "case {case} at {now}");
        }
    }
}

#[test]
fn an_operator_that_holds_the_watermark_back_passes_it_on_that_much_later() {
    let file = |keys: &str| {
        JobFile::new("")
            .source("in", trickle(numbered(0..100)), TIMED)
            .operator("op", Logic::identity(), &format!("input = 'in'; {keys}"))
            .operator("next", witness(), "input = 'op'; key-by = ['key']")
            .sink("out", "input = 'next'")
    };
    let last = |keys| *column(&Sim::finished(&file(keys)).committed("out"), "watermark").last().unwrap();
    assert_eq!(last("") - last("holds-back = '15ms'"), 15 * MILLISECOND);
}
