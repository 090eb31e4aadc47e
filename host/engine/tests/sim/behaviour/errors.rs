//! Failing rows: narrowing, the ceiling, and what the job's last words quote.

use wasmill_api::{FaultKind, change};

use super::*;
use crate::harness::{Record, Sim};

const ERRORS: &str = "input = 'op.errors'";

/// Counts each key's rows and emits, and only then fails on the rows that `is_poison` picks by id.
fn poisoned(is_poison: fn(i64) -> bool, names_row: bool) -> Logic {
    let logic = Logic::new(move |cx, row| {
        let count = cx.value(0).map_or(1, |old| old[0] + 1);
        cx.set_value(0, Some(&[count]));
        cx.emit(0, &[count]);
        if is_poison(row.id) {
            cx.fail(names_row);
        }
    });
    logic.output("", Keeps::Row, &["count"]).state(StateKind::Value, None)
}

fn job(keys: &str, rows: i64, logic: &Logic) -> JobFile {
    keyed_job(keys, Split::file((0..rows).map(at)), "", logic.clone())
}

#[test]
fn a_failed_call_keeps_nothing_and_costs_only_the_guilty_row() {
    for (names_row, kind) in [(true, "error"), (false, "trap")] {
        let logic = poisoned(|id| [0, 40, 41, 199].contains(&id), names_row);
        let sim = Sim::finished(&job("", 200, &logic).sink("errors", ERRORS));
        let survivors = (1..199).filter(|id| ![40, 41].contains(id)).zip(1..);
        assert_eq!(pairs(&sim.committed("out"), "id", "count"), Vec::from_iter(survivors));
        let errors = sim.committed("errors");
        assert_eq!(Vec::from_iter(errors.iter().map(|row| (row.text("step"), row.text("kind")))), [("op", kind); 4]);
        assert_eq!(errors[1].text("record"), r#"{"key":0,"id":40,"value":1,"time":"1970-01-01T00:00:00.000040Z"}"#);
    }
}

#[test]
fn a_failure_in_a_slow_step_keeps_the_order_and_costs_only_its_row() {
    for (seed, names_row) in (0..20).zip([true, false].into_iter().cycle()) {
        let logic = Logic::new(move |cx, row| {
            (0..row.id % 3).for_each(|_| cx.emit(0, &[]));
            if row.id % 4001 == 1000 + seed {
                cx.fail(names_row);
            }
        });
        let logic = logic.output("", Keeps::Row, &[]).cost(ms(1) / 10);
        let file = JobFile::new("").source("in", Split::file((0..10_000).map(at)), "");
        let file = file.operator("op", logic, "input = 'in'").sink("out", "input = 'op'").sink("errors", ERRORS);
        let sim = Sim::finished(&file);
        let survivors = (0..10_000).filter(|id| id % 4001 != 1000 + seed).flat_map(|id| vec![id; id as usize % 3]);
        assert_eq!(column(&sim.committed("out"), "id"), Vec::from_iter(survivors));
        assert_eq!(sim.committed("errors").len(), 3);
    }
}

#[test]
fn no_call_of_a_slow_step_takes_half_of_an_update() {
    let halves = |row: Row| [change::UPDATE_BEFORE, change::UPDATE_AFTER].map(|kind| Record::Row(kind, row));
    let split = (0..5001).map(at).flat_map(halves).fold(Split::default(), |split, it| split.record(ms(0), it));
    let logic = Logic::identity().takes_retractions().cost(ms(1) / 7);
    let file = JobFile::new("")
        .source("in", split.end(ms(0)), "format = 'debezium-json'; primary-key = ['key']; upsert = false")
        .operator("op", logic.clone(), "input = 'in'")
        .sink("out", "input = 'op'; change-column = 'change'");
    let sim = Sim::finished(&file);
    assert_eq!(sim.committed("out").len(), 10_002);
    assert!(logic.calls.lock().iter().all(|rows| rows % 2 == 0), "{:?}", logic.calls);
}

#[test]
fn when_no_row_is_guilty_all_get_through_in_smaller_calls() {
    let logic = counter().most_rows(50);
    let sim = Sim::finished(&keyed_job("", Split::file(numbered(0..10_000)), "", logic.clone()));
    assert_counted(&sim.committed("out"), 10_000);
    let calls = logic.calls.lock();
    assert!(calls.iter().any(|&rows| rows > 50) && calls.len() < 1_000, "{} calls", calls.len());
}

#[test]
fn dense_failures_cost_in_proportion_to_the_rows() {
    for names_row in [true, false] {
        let logic = poisoned(|id| id > 1_000 && id % 3 == 0, names_row);
        let sim = Sim::finished(&job("", 4_000, &logic).sink("errors", ERRORS));
        assert_eq!((sim.committed("out").len(), sim.committed("errors").len()), (3_000, 1_000));
        let offered: usize = logic.calls.lock().iter().sum();
        assert!(offered < 10 * 4_000, "{offered} rows were passed to the guest");
    }
}

#[test]
fn too_large_a_share_of_failures_fails_the_job_though_errors_are_read() {
    let ceiling = "max-errors = { share = 0.25, rows = 100 }";
    let run = |is_poison| Sim::of(&job(ceiling, 1_000, &poisoned(is_poison, true)).sink("errors", ERRORS)).run();
    assert!(run(|id| id % 5 == 0).is_ok());
    let fault = run(|id| id > 800 && id % 2 == 0).expect_err("a good start does not excuse a bad stretch");
    assert_eq!(fault.kind, FaultKind::Lasting);
    assert!(fault.message.contains("step `op`") && fault.message.contains("max-errors"), "{fault}");
}

#[test]
fn a_sensitive_job_quotes_neither_the_row_nor_the_guest() {
    let last_words =
        |keys| Sim::of(&job(keys, 900, &poisoned(|id| id == 876, true))).run().expect_err("it fails").message;
    let (open, withheld) = (last_words(""), last_words("sensitive = true"));
    for secret in ["876", "poisoned"] {
        assert!(open.contains(secret) && !withheld.contains(secret), "{open}\n{withheld}");
    }
    assert!(withheld.contains("step `op`") && withheld.contains("op.errors"), "{withheld}");
}
