//! A changelog retracts only what it has given, and leaves the right table.

use std::collections::BTreeMap;
use std::fmt::Debug;

use wasmill_api::change::{DELETE, INSERT, UPDATE_AFTER, UPDATE_BEFORE};

use crate::harness::{Record, Row, Script};

/// The rows that are left by `changes`, each of which is a primary key, a change kind and a row.
pub fn replay<K: Ord + Debug>(changes: impl IntoIterator<Item = (K, u8, Row)>) -> Result<Vec<Row>, String> {
    let mut last: BTreeMap<K, (u8, Row)> = BTreeMap::new();
    for (key, change, row) in changes {
        let follows = match (last.get(&key), change) {
            (None | Some((DELETE, _)), INSERT) | (Some((UPDATE_BEFORE, _)), UPDATE_AFTER) => true,
            (Some((INSERT | UPDATE_AFTER, given)), UPDATE_BEFORE | DELETE) => *given == row,
            _ => false,
        };
        if !follows {
            return Err(format!("change {change} of {row:?} cannot follow {:?} under {key:?}", last.get(&key)));
        }
        last.insert(key, (change, row));
    }
    match last.values().find(|(change, _)| *change == UPDATE_BEFORE) {
        Some((_, row)) => Err(format!("the update of {row:?} has no second half")),
        None => Ok(last.into_values().filter(|(change, _)| *change != DELETE).map(|(_, row)| row).collect()),
    }
}

/// The full changelog of a table's script, in the order of ids and then of changes.
pub fn of_table(script: &Script) -> Vec<(u8, Row)> {
    let (mut live, mut changes) = (BTreeMap::new(), Vec::new());
    for (_, record) in script.splits.iter().flat_map(|split| &split.records) {
        match *record {
            Record::Row(DELETE, row) => changes.extend(live.remove(&row.id).map(|old| (DELETE, old))),
            Record::Row(INSERT | UPDATE_AFTER, row) => match live.insert(row.id, row) {
                Some(old) => changes.extend([(UPDATE_BEFORE, old), (UPDATE_AFTER, row)]),
                None => changes.push((INSERT, row)),
            },
            _ => {}
        }
    }
    changes.sort_by_key(|(_, row)| row.id);
    changes
}

#[test]
fn a_repeated_lost_or_foreign_change_is_reported() {
    let [old, new] = [1, 2].map(|value| Row { value, ..Row::default() });
    let replayed = |changes: &[(u8, Row)]| replay(changes.iter().map(|&(change, row)| ((), change, row)));
    assert_eq!(replayed(&[(INSERT, old), (UPDATE_BEFORE, old), (UPDATE_AFTER, new)]), Ok(vec![new]));
    for second in [(INSERT, old), (UPDATE_BEFORE, old), (UPDATE_AFTER, new), (DELETE, new)] {
        assert!(replayed(&[(INSERT, old), second]).is_err(), "{second:?}");
    }
}
