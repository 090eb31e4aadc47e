//! A named test for each rule of the engine, on the simulation's harness.

mod aggregates;
mod alignment;
mod broadcast;
mod checkpoints;
mod errors;
mod flow;
mod joins;
mod keys;
mod late;
mod lookups;
mod migration;
mod normalize;
mod on_disk;
mod pacing;
mod parsed_time;
mod shadow;
mod shipped_faults;
mod swaps;
mod threads;
mod timers;
mod ttl;
mod unaligned;
mod watermarks;
mod windows;

use std::ops::Range;

use wasmill_plan::{Keeps, StateKind};

use crate::harness::{JobFile, Logic, Row, Script, Split, Written, ms};

const MILLISECOND: i64 = 1_000;
const SECOND: i64 = 1_000_000;

const TIMED: &str = "event-time.column = 'time'";
const BY_KEY: &str = "input = 'in'; key-by = ['key']";
const OFTEN: &str = "checkpoints.interval = '10ms'";

/// A row of key 0 and value 1, whose id is its time.
fn at(time: i64) -> Row {
    Row { key: 0, id: time, value: 1, time }
}

/// Rows of seven keys, a millisecond of event time apart.
fn numbered(ids: Range<i64>) -> impl Iterator<Item = Row> {
    ids.map(|id| Row { key: id % 7, id, value: 1, time: id * MILLISECOND })
}

/// A split whose rows arrive a millisecond apart.
fn trickle(rows: impl IntoIterator<Item = Row>) -> Split {
    (0..).zip(rows).fold(Split::default(), |split, (index, row)| split.rows(ms(index), [row])).end(ms(0))
}

fn column(rows: &[Written], name: &str) -> Vec<i64> {
    rows.iter().map(|row| row.number(name)).collect()
}

fn pairs(rows: &[Written], first: &str, second: &str) -> Vec<(i64, i64)> {
    rows.iter().map(|row| (row.number(first), row.number(second))).collect()
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    items.sort();
    items
}

/// The source `in`, the keyed operator `op` and the sink `out`.
fn keyed_job(keys: &str, script: impl Into<Script>, source_keys: &str, logic: Logic) -> JobFile {
    JobFile::new(keys).source("in", script, source_keys).operator("op", logic, BY_KEY).sink("out", "input = 'op'")
}

/// Adds `count`, the key's rows so far.
fn counter() -> Logic {
    let logic = Logic::new(|cx, _| {
        let count = cx.value(0).map_or(1, |old| old[0] + 1);
        cx.set_value(0, Some(&[count]));
        cx.emit(0, &[count]);
    });
    logic.output("", Keeps::Row, &["count"]).state(StateKind::Value, None)
}

/// Asserts that [`counter`] saw the [`numbered`] rows below `rows` once each, and each key's in order.
#[track_caller]
fn assert_counted(committed: &[Written], rows: i64) {
    assert_eq!(sorted(pairs(committed, "id", "count")), (0..rows).map(|id| (id, id / 7 + 1)).collect::<Vec<_>>());
}

/// Adds `watermark`, as the step saw it when the row came.
fn witness() -> Logic {
    Logic::new(|cx, _| cx.emit(0, &[cx.clocks.watermark])).output("", Keeps::Row, &["watermark"])
}

/// Sets a timer at each row's time, which gives that time as `id`, and the `watermark` that fired it.
fn alarms() -> Logic {
    let logic = Logic::new(|cx, row| cx.timer(0, row.time, 0)).output("", Keeps::Key, &["id", "watermark"]);
    logic.timers(|cx, time, _| cx.emit(0, &[time, cx.clocks.watermark]))
}
