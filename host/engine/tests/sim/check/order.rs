//! The rows of each lane keep their order.

use std::collections::BTreeMap;
use std::fmt::Debug;

/// `expected` gives each row with its lane. A row that is expected twice cannot be told from its twin, and is skipped.
pub fn check<T: Ord + Debug>(
    expected: impl IntoIterator<Item = (T, Option<i64>)>,
    committed: impl IntoIterator<Item = T>,
) -> Result<(), String> {
    let mut places: BTreeMap<T, Option<(i64, usize)>> = BTreeMap::new();
    for (rank, (row, lane)) in expected.into_iter().enumerate() {
        places.entry(row).and_modify(|place| *place = None).or_insert(lane.map(|lane| (lane, rank)));
    }
    let mut latest: BTreeMap<i64, (usize, T)> = BTreeMap::new();
    for row in committed {
        let Some(&Some((lane, rank))) = places.get(&row) else { continue };
        if let Some((_, ahead)) = latest.get(&lane).filter(|(last, _)| *last > rank) {
            return Err(format!("{ahead:?} overtook {row:?}"));
        }
        latest.insert(lane, (rank, row));
    }
    Ok(())
}

#[test]
fn overtaking_is_reported_only_within_a_lane() {
    let expected = [('a', Some(1)), ('b', Some(1)), ('c', Some(2)), ('d', None)];
    assert_eq!(check(expected, "dcab".chars()), Ok(()));
    assert_eq!(check(expected, "bcad".chars()), Err("'b' overtook 'a'".to_owned()));
}
