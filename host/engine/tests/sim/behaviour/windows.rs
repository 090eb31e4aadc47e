//! Windows in a whole job. Their own tests compare every kind with a model.

use wasmill_api::change;

use super::*;
use crate::harness::Sim;

fn windowed(split: Split, module: Option<Logic>, shape: &str) -> JobFile {
    JobFile::new(OFTEN)
        .source("in", split, TIMED)
        .window("window", module, &format!("{BY_KEY}; {shape}"))
        .sink("out", "input = 'window'; change-column = 'change'")
        .sink("late", "input = 'window.late'")
}

#[test]
pub fn a_window_fires_when_the_watermark_reaches_its_last_moment() {
    let split = Split::default().rows(ms(0), [at(-107), at(-8)]).rows(ms(20), [at(-7)]);
    let mut sim = Sim::of(&windowed(split, None, "tumble = '100us'; offset = '-7us'"));
    sim.run_to(ms(15));
    assert_eq!(sim.written("out"), []);
    sim.run_to(ms(25));
    let fired = |row: &Written| (["window_start", "window_end", "id"].map(|column| row.number(column)), row.time);
    assert_eq!(Vec::from_iter(sim.written("out").iter().map(fired)), [([-107, -7, 2], Some(-8))]);
}

#[test]
pub fn a_window_fires_again_for_each_row_within_the_allowed_lateness() {
    let split = trickle([10, 149, 20, 150, 30].map(at));
    let sim = Sim::finished(&windowed(split, None, "tumble = '100us'; allowed-lateness = '50us'"));
    let changes: Vec<_> = sim.committed("out").iter().map(|row| (row.change, row.number("id"))).collect();
    use change::{INSERT, UPDATE_AFTER, UPDATE_BEFORE};
    assert_eq!(changes, [(INSERT, 1), (UPDATE_BEFORE, 1), (UPDATE_AFTER, 2), (INSERT, 2)]);
    assert_eq!(column(&sim.committed("late"), "id"), [30]);
}

#[test]
pub fn a_session_waits_for_a_row_exactly_one_gap_later() {
    let other_key = Row { key: 1, ..at(110) };
    let sim = Sim::finished(&windowed(trickle([at(10), other_key, at(110), at(211)]), None, "session = '100us'"));
    let sessions = sorted(pairs(&sim.committed("out"), "window_start", "window_end"));
    assert_eq!(sessions, [(10, 210), (110, 210), (211, 311)]);
}

#[test]
pub fn a_restore_reopens_no_window() {
    let split = Split::default().rows(ms(0), [at(10), at(500)]).rows(ms(50), [at(20)]).end(ms(50));
    let file = windowed(split, None, "tumble = '100us'");
    let mut sim = Sim::of(&file);
    sim.run_checkpoints(1);
    sim.world.pass(ms(100));
    sim.start(&file.set("parallelism=4"));
    sim.finish();
    assert_eq!(pairs(&sim.committed("out"), "window_start", "id"), [(0, 1), (500, 1)]);
    assert_eq!(column(&sim.committed("late"), "id"), [20]);
}

#[test]
pub fn a_failing_aggregate_goes_to_errors_with_its_key() {
    let rows = (0..5).map(|key| Row { key, value: if key == 3 { -1 } else { 1 }, ..at(0) });
    let file = windowed(Split::file(rows), Some(Logic::aggregate()), "tumble = '1s'");
    let sim = Sim::finished(&file.sink("errors", "input = 'window.errors'"));
    assert_eq!(sorted(column(&sim.committed("out"), "key")), [0, 1, 2, 4]);
    assert_eq!(Vec::from_iter(sim.committed("errors").iter().map(|row| row.text("record"))), [r#"{"key":3}"#]);
}
