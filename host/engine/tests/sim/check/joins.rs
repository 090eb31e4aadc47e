//! What a join must give, by plain loops over its whole input.

use std::fmt::Debug;

use wasmill_api::change::{INSERT, UPDATE_AFTER};

use crate::harness::{NULL, Row, Written};

/// A result: the key, the left's id and value, the right's, and the event time if it has one.
pub type Joined = ([i64; 5], Option<i64>);

fn sorted(rows: impl Iterator<Item = Joined>) -> Vec<Joined> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_unstable();
    rows
}

fn result(left: Option<&Row>, right: Option<&Row>, is_timed: bool) -> Joined {
    let first = left.or(right).expect("a result has a side");
    let [[id, value], [right_id, right_value]] = [left, right].map(|row| row.map_or([NULL; 2], |it| [it.id, it.value]));
    ([first.key, id, value, right_id, right_value], is_timed.then_some(first.time))
}

/// With `within`, the right's time may be so much before and after the left's. Without it, the sides are tables.
pub fn join(left: &[Row], right: &[Row], join_type: &str, within: Option<(i64, i64)>) -> Vec<Joined> {
    let is_near =
        |l: &Row, r: &Row| within.is_none_or(|(before, after)| (-before..=after).contains(&(r.time - l.time)));
    let matches = |l: &Row, r: &Row| l.key != NULL && l.key == r.key && is_near(l, r);
    let mut rows = Vec::new();
    for l in left {
        rows.extend(right.iter().filter(|r| matches(l, r)).map(|r| (Some(l), Some(r))));
        rows.extend((join_type != "inner" && !right.iter().any(|r| matches(l, r))).then_some((Some(l), None)));
    }
    let alone = right.iter().filter(|r| join_type == "full" && !left.iter().any(|l| matches(l, r)));
    sorted(rows.into_iter().chain(alone.map(|r| (None, Some(r)))).map(|(l, r)| result(l, r, within.is_some())))
}

/// `versions` are in the order of their arrival, each with whether it is a deletion.
pub fn as_of(left: &[Row], versions: &[(Row, bool)], join_type: &str) -> Vec<Joined> {
    sorted(left.iter().filter_map(|l| {
        let earlier = versions.iter().filter(|(r, _)| l.key != NULL && r.key == l.key && r.time <= l.time);
        let latest = earlier.max_by_key(|(r, _)| r.time).filter(|(_, is_deletion)| !is_deletion).map(|(r, _)| r);
        (latest.is_some() || join_type == "left").then(|| result(Some(l), latest, true))
    }))
}

/// The table that a changelog leaves, sorted. Each retraction must find its row.
pub fn fold<T: Ord + Debug>(changes: impl IntoIterator<Item = (u8, T)>) -> Vec<T> {
    let mut table = Vec::new();
    for (kind, row) in changes {
        match (table.binary_search(&row), kind) {
            (Ok(at) | Err(at), INSERT | UPDATE_AFTER) => table.insert(at, row),
            (Ok(at), _) => drop(table.remove(at)),
            (Err(_), _) => panic!("{row:?} is retracted, but is not there"),
        }
    }
    table
}

/// The table that a join's sink has committed. The right's columns have the prefix `r_`.
pub fn committed(mut rows: Vec<Written>) -> Vec<Joined> {
    rows.sort_by_key(|row| row.checkpoint);
    let numbers = |row: &Written| ["key", "id", "value", "r_id", "r_value"].map(|column| row.number(column));
    fold(rows.iter().map(|row| (row.change, (numbers(row), row.time))))
}

#[test]
#[should_panic(expected = "is retracted, but is not there")]
fn a_retraction_before_its_row_is_reported() {
    fold([(wasmill_api::change::DELETE, 1), (INSERT, 1)]);
}
