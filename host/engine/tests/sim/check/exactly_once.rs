//! Every expected row is committed as often as it is expected, and nothing else is.

use std::collections::BTreeMap;
use std::fmt::Debug;

/// How many differences a report quotes.
const QUOTED: usize = 5;

pub fn check<T: Ord + Debug>(
    expected: impl IntoIterator<Item = T>,
    committed: impl IntoIterator<Item = T>,
) -> Result<(), String> {
    let mut surplus: BTreeMap<T, i64> = BTreeMap::new();
    expected.into_iter().for_each(|row| *surplus.entry(row).or_default() -= 1);
    committed.into_iter().for_each(|row| *surplus.entry(row).or_default() += 1);
    let rows_with = |sign: i64| surplus.iter().filter(move |(_, count)| count.signum() == sign).map(|(row, _)| row);
    let [lost, extra] = [-1, 1].map(|sign| (rows_with(sign).count(), rows_with(sign).take(QUOTED).collect::<Vec<_>>()));
    match (lost, extra) {
        ((0, _), (0, _)) => Ok(()),
        ((lost, first_lost), (extra, first_extra)) => Err(format!(
            "{lost} rows lost, such as {first_lost:?}; {extra} repeated or made up, such as {first_extra:?}"
        )),
    }
}

#[test]
fn a_lost_repeated_or_foreign_row_is_reported() {
    assert_eq!(check([1, 2, 2], [2, 1, 2]), Ok(()));
    for committed in [&[1, 2][..], &[1, 1, 2, 2], &[1, 2, 2, 3]] {
        assert!(check(&[1, 2, 2], committed).is_err(), "{committed:?}");
    }
}
