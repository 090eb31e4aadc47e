//! An aggregate's changelog leaves each key's totals.

use std::collections::{BTreeMap, BTreeSet};

use super::{exactly_once, joins};
use crate::harness::Written;

/// A key, and of its values the count, the distinct count and the greatest.
pub type Totals = [i64; 4];

pub fn totals(keys_and_values: impl IntoIterator<Item = (i64, i64)>) -> Vec<Totals> {
    let mut groups: BTreeMap<i64, Vec<i64>> = BTreeMap::new();
    keys_and_values.into_iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
    let of_group = |(key, values): (i64, Vec<i64>)| {
        let distinct = BTreeSet::from_iter(&values);
        [key, values.len() as i64, distinct.len() as i64, **distinct.last().expect("a group has a value")]
    };
    groups.into_iter().map(of_group).collect()
}

/// `columns` names those that hold the totals.
pub fn check(expected: &[Totals], mut committed: Vec<Written>, columns: [&str; 4]) -> Result<(), String> {
    committed.sort_by_key(|row| row.checkpoint);
    let table = joins::fold(committed.iter().map(|row| (row.change, columns.map(|column| row.number(column)))));
    exactly_once::check(expected, &table)
}
