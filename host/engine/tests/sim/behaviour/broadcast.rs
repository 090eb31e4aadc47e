//! Broadcast state, bootstrap inputs and lookup tables.

use super::*;
use crate::harness::{Record, Sim};

/// Gives each row's `id` with the `sum` of the table's entries.
fn lookup_job(rows: Split, table: impl Into<Script>, table_keys: &str, is_bootstrap: bool) -> JobFile {
    let logic = Logic::new(|cx, row| match cx.input {
        0 => cx.emit(0, &[row.id, cx.scan(0, 0).iter().map(|(_, value)| value[0]).sum()]),
        _ => cx.put(0, &[0, row.key], Some(&[row.value])),
    });
    let inputs = format!(
        "inputs.rows = {{ from = 'in', key-by = ['key'] }}; \
         inputs.table = {{ from = 'table', exchange = 'broadcast', bootstrap = {is_bootstrap} }}"
    );
    JobFile::new(&format!("parallelism = 3; {OFTEN}"))
        .source("in", rows, "")
        .source("table", table, table_keys)
        .operator("op", logic.output("", Keeps::Key, &["id", "sum"]).state(StateKind::Broadcast, None), &inputs)
        .sink("out", "input = 'op'")
        .batch_rows(3)
}

fn entries(keys: Range<i64>, value: i64) -> Vec<Row> {
    keys.map(|key| Row { key, value, ..at(0) }).collect()
}

#[test]
fn a_bootstrap_input_is_read_to_its_end_first_while_checkpoints_go_on() {
    let job = |is_bootstrap| lookup_job(Split::file(numbered(0..50)), trickle(entries(0..40, 1)), "", is_bootstrap);
    assert!(column(&Sim::finished(&job(false)).committed("out"), "sum").iter().any(|&sum| sum < 40));

    let mut sim = Sim::of(&job(true));
    sim.run_checkpoints(2);
    assert_eq!(sim.metrics("in").rows_out.get(), 0);
    sim.start(&job(true).set("parallelism=5"));
    sim.finish();
    assert_eq!(column(&sim.committed("out"), "sum"), [40; 50]);
}

#[test]
fn a_bootstrap_input_is_followed_once_it_is_loaded() {
    let rows = Split::default().rows(ms(0), numbered(0..1)).rows(ms(100), numbered(1..2));
    let files = [Split::file(entries(0..5, 1)), Split { appears: ms(50), ..Split::file(entries(5..8, 1)) }];
    let mut sim = Sim::of(&lookup_job(rows, files, "watch = '5ms'", true));
    sim.run_to(ms(150));
    assert_eq!(pairs(&sim.committed("out"), "id", "sum"), [(0, 5), (1, 8)]);
}

#[test]
fn a_reloaded_table_replaces_the_last_in_one_step() {
    let tables = [(0, entries(0..40, 1)), (30, entries(20..30, 100)), (60, Vec::new())];
    let table =
        tables.into_iter().fold(Split::default(), |split, (at, rows)| split.record(ms(at), Record::Table(rows)));
    let file = lookup_job(trickle(numbered(0..90)), table, "reload = true", true);
    let mut sim = Sim::of(&file);
    sim.run_to(ms(45));
    sim.start(&file.set("parallelism=2"));
    sim.finish();
    let seen = sorted(pairs(&sim.committed("out"), "id", "sum"));
    let mut sums: Vec<i64> = seen.iter().map(|(_, sum)| *sum).collect();
    assert_eq!(sums.len(), 90);
    sums.dedup();
    assert_eq!(sums, [40, 1_000, 0]);
}
