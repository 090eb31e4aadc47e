//! The aggregate step, and windows over changelogs, in a whole job. Their own tests compare them with a model.

use wasmill_api::change::{DELETE, INSERT, UPDATE_AFTER, UPDATE_BEFORE};

use super::*;
use crate::harness::{NULL, Record, Sim};

const UPSERTS: &str = "format = 'debezium-json'; upsert = true; primary-key = ['id']; event-time.column = 'time'";

/// Each change is its arrival in milliseconds, a kind, and a row's id, value and time.
fn table(changes: &[(u64, u8, [i64; 3])]) -> Split {
    let record = |&(arrival, kind, [id, value, time]): &(u64, u8, [i64; 3])| {
        (ms(arrival), Record::Row(kind, Row { key: 0, id, value, time }))
    };
    Split { records: changes.iter().map(record).collect(), ..Split::default() }.end(ms(60))
}

/// With a crash and a rescale after its first checkpoint.
fn rescaled(file: JobFile) -> Sim {
    let mut sim = Sim::of(&file);
    sim.run_checkpoints(1);
    sim.start(&file.set("parallelism=3"));
    sim.finish();
    sim
}

#[test]
pub fn the_next_value_takes_over_from_a_retracted_one_after_a_rescale() {
    let before = [(0, INSERT, [1, 30, 10]), (0, INSERT, [2, 20, 20])];
    let after = [(40, UPDATE_AFTER, [1, 5, 30]), (45, DELETE, [2, NULL, NULL]), (50, DELETE, [1, NULL, NULL])];
    let file = JobFile::new(OFTEN)
        .source("in", table(&[&before[..], &after].concat()), UPSERTS)
        .aggregate("it", &format!("{BY_KEY}; aggregate = {{ most = 'max(value)', first = 'first(id)' }}"))
        .sink("out", "input = 'it'; change-column = 'change'");
    let mut rows = rescaled(file).committed("out");
    rows.sort_by_key(|row| row.checkpoint);
    let changes = Vec::from_iter(rows.iter().map(|row| (row.change, row.number("most"), row.number("first"))));
    let updates = [(UPDATE_BEFORE, 30, 1), (UPDATE_AFTER, 20, 2), (UPDATE_BEFORE, 20, 2), (UPDATE_AFTER, 5, 1)];
    assert_eq!(changes, [&[(INSERT, 30, 1)][..], &updates, &[(DELETE, 5, 1)]].concat());
}

#[test]
pub fn an_update_moves_its_row_from_the_window_that_counted_it() {
    let before = [(0, INSERT, [1, 5, 10]), (0, INSERT, [2, 7, 20]), (0, INSERT, [3, 1, 110])];
    let after = [(40, UPDATE_AFTER, [1, 6, 210]), (45, DELETE, [3, NULL, NULL])];
    let source = format!("{UPSERTS}; event-time.max-out-of-order = '1s'");
    let file = JobFile::new(OFTEN)
        .source("in", table(&[&before[..], &after].concat()), &source)
        .window("window", None, &format!("{BY_KEY}; tumble = '100us'"))
        .sink("out", "input = 'window'");
    assert_eq!(pairs(&rescaled(file).committed("out"), "window_start", "value"), [(0, 7), (200, 6)]);
}

#[test]
fn a_change_to_a_row_of_a_closed_window_fails_the_job_unless_it_may_be_dropped() {
    let split = table(&[(0, INSERT, [1, 5, 10]), (0, INSERT, [2, 7, 150]), (30, UPDATE_AFTER, [1, 6, 160])]);
    let file = JobFile::new(OFTEN)
        .source("in", split, UPSERTS)
        .window("window", None, &format!("{BY_KEY}; tumble = '100us'"))
        .sink("out", "input = 'window'");
    let mut sim = Sim::of(&file);
    let message = sim.run().unwrap_err().message;
    assert!(message.contains("no open window holds") && message.contains(r#""id":1,"value":5"#), "{message}");
    sim.start(&file.set("late=drop"));
    sim.finish();
    assert_eq!(pairs(&sim.committed("out"), "window_start", "value"), [(0, 5), (100, 13)]);
    assert_eq!(sim.metrics("window").late_dropped(), 1);
}
