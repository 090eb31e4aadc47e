use super::{Event, event, harness, operator};
use crate::prelude::*;

#[derive(Row, Debug, PartialEq)]
struct Held {
    held: i64,
}

// Holds each key's last `n`, or nothing after a zero.
operator!(Latest(()) -> Held, Option<i64>, |setup| setup.output(OutputOptions::new().changelog()),
    |_, row, held, cx| {
        let before = std::mem::replace(held, Some(row.n).filter(|&n| n != 0));
        cx.emit_change(before.map(|held| Held { held }), held.map(|held| Held { held }));
    }
);

#[test]
fn a_change_is_an_insert_an_update_a_delete_or_nothing() {
    let out = harness::<Latest>().push([0, 5, 7, 0].map(|n| event(1, n)));
    assert_eq!(out.rows::<Held>(), [5, 5, 7, 7].map(|held| Held { held }));
    assert_eq!(out.main.changes(), [Change::Insert, Change::UpdateBefore, Change::UpdateAfter, Change::Delete]);
}
