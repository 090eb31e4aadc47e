//! The step that restores the before-images of upserts.

use wasmill_api::change::{DELETE, INSERT, UPDATE_AFTER, UPDATE_BEFORE};

use super::*;
use crate::harness::{NULL, Record, Sim};

/// A change kind, a key and a value.
type Change = (u8, i64, i64);

/// The changelog that an operator gets, with a crash and a rescale between `before` and `after`.
fn normalized(before: &[Change], after: &[Change], batch_rows: usize) -> Vec<Change> {
    let changes = before.iter().map(|change| (0, change)).chain(after.iter().map(|change| (50, change)));
    let split = changes.fold(Split::default(), |split, (arrival, &(kind, key, value))| {
        split.record(ms(arrival), Record::Row(kind, Row { key, value, ..at(0) }))
    });
    let file = JobFile::new(OFTEN)
        .source("in", split.end(ms(50)), "format = 'debezium-json'; upsert = true; primary-key = ['key']")
        .operator("op", Logic::identity().takes_retractions(), "input = 'in'")
        .sink("out", "input = 'op'; change-column = 'change'")
        .batch_rows(batch_rows);
    let mut sim = Sim::of(&file);
    sim.run_checkpoints(1);
    sim.start(&file.set("parallelism=3"));
    sim.finish();
    let mut rows = sim.committed("out");
    rows.sort_by_key(|row| row.number("key"));
    rows.iter().map(|row| (row.change, row.number("key"), row.number("value"))).collect()
}

#[test]
pub fn upserts_get_their_before_images_across_a_rescale() {
    let before = [(INSERT, 1, 10), (UPDATE_AFTER, 2, 20), (UPDATE_AFTER, 1, 11), (DELETE, 3, NULL)];
    let after = [(INSERT, 1, 12), (DELETE, 2, NULL), (DELETE, 2, NULL), (UPDATE_AFTER, 2, 21)];
    let first = [(INSERT, 1, 10), (UPDATE_BEFORE, 1, 10), (UPDATE_AFTER, 1, 11), (UPDATE_BEFORE, 1, 11)];
    let rest = [(UPDATE_AFTER, 1, 12), (INSERT, 2, 20), (DELETE, 2, 20), (INSERT, 2, 21)];
    for batch_rows in [1, 8192] {
        assert_eq!(normalized(&before, &after, batch_rows), [first, rest].concat());
    }
}

#[test]
pub fn a_given_before_image_is_replaced_by_the_stored_row_whatever_the_batch_size() {
    let update = [(UPDATE_BEFORE, 1, NULL), (UPDATE_AFTER, 1, 11)];
    for batch_rows in [1, 8192] {
        let expected = [(INSERT, 1, 10), (UPDATE_BEFORE, 1, 10), (UPDATE_AFTER, 1, 11)];
        assert_eq!(normalized(&[(INSERT, 1, 10)], &update, batch_rows), expected, "{batch_rows}");
    }
}
