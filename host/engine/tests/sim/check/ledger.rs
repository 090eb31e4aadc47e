//! Keyed state saw each row exactly once.
//!
//! Rows of several lanes reach a key in any order, so a ledger's states cannot be predicted. But it
//! numbers each key's rows and reports what it read, and a replay in that order must read the same.

use std::collections::BTreeMap;

use crate::harness::Row;

/// What a ledger reported for one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Audit {
    pub row: Row,
    pub count: i64,
    pub total: i64,
    pub last_odd: i64,
    pub entry: i64,
}

/// `audits` are in the order of their commits, and each key's map starts with `entries` entries.
pub fn check(audits: &[Audit], entries: i64) -> Result<(), String> {
    let mut by_key: BTreeMap<i64, Vec<Audit>> = BTreeMap::new();
    audits.iter().for_each(|audit| by_key.entry(audit.row.key).or_default().push(*audit));
    for audits in by_key.into_values() {
        let (mut total, mut last_odd) = (0, 0);
        let mut map: Vec<i64> = (1..=entries).chain([0; 3]).collect();
        for (count, audit) in (1..).zip(audits) {
            let (row, place) = (audit.row, (audit.row.id % (entries + 3)) as usize);
            total += row.value;
            let replayed = Audit { row, count, total, last_odd, entry: map[place] };
            if audit != replayed {
                return Err(format!("the ledger reported {audit:?}, but a replay gives {replayed:?}"));
            }
            last_odd = if row.value % 2 == 1 { row.value } else { 0 };
            match row.value {
                0 => map.fill(0),
                value if value % 3 == 0 => map[place] = 0,
                value => map[place] += value,
            }
        }
    }
    Ok(())
}

#[test]
fn a_row_that_state_saw_twice_is_reported() {
    let row = Row { key: 1, id: 0, value: 5, time: 0 };
    let first = Audit { row, count: 1, total: 5, last_odd: 0, entry: 0 };
    assert_eq!(check(&[first, Audit { row, count: 2, total: 10, last_odd: 5, entry: 5 }], 0), Ok(()));
    assert!(check(&[first, Audit { row, count: 2, total: 10, last_odd: 5, entry: 10 }], 0).is_err());
}
