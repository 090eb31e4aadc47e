use std::collections::{BTreeMap, VecDeque};

use super::{Event, event, events, harness, operator};
use crate::prelude::*;
use crate::testing::Harness;

#[derive(Row, Debug, PartialEq)]
struct Seen {
    seen: String,
}

/// What one row does to its key's map and list, chosen by its `n`.
enum Action {
    Insert(i64),
    Remove(i64),
    Get(i64),
    Scan(i64, i64, bool),
    RemoveRange(i64, i64),
    Clear,
    Push,
    Pop,
}

fn action(n: i64) -> Action {
    let mut random = fastrand::Rng::with_seed(n as u64);
    let (from, to) = (random.i64(-30..30), random.i64(-30..30));
    match random.u8(0..200) {
        0 => Action::Clear,
        1..3 => Action::RemoveRange(from, to),
        3..80 => Action::Insert(from),
        80..100 => Action::Remove(from),
        100..120 => Action::Get(from),
        120..160 => Action::Scan(from, to, random.bool()),
        160..182 => Action::Push,
        _ => Action::Pop,
    }
}

operator!(
    Scripted((Map<i64, i64>, List<i64>)) -> Seen,
    bool,
    |setup| (setup.map("map", StateOptions::new()), setup.list("list", StateOptions::new())),
    |(map, list), Event { n, .. }, _, cx| {
        let seen = match action(n) {
            Action::Insert(key) => return map.insert(cx, &key, &n),
            Action::Remove(key) => return map.remove(cx, &key),
            Action::RemoveRange(from, to) => return map.range(from..to).remove_all(cx),
            Action::Clear => return map.clear(cx).and(list.clear(cx)),
            Action::Push => return list.push(cx, &n),
            Action::Get(key) => format!("{:?}", map.get(cx, &key)?),
            Action::Pop => format!("{:?}", list.pop_front(cx)?),
            Action::Scan(from, to, false) => format!("{:?}", map.range(from..=to).collect(cx)?),
            Action::Scan(from, _, true) => format!("{:?}", map.range(from..).reversed().collect(cx)?),
        };
        cx.emit(Seen { seen });
    }
);

fn model((map, list): &mut (BTreeMap<i64, i64>, VecDeque<i64>), n: i64) -> Option<Seen> {
    let entries =
        |keep: &dyn Fn(i64) -> bool| map.clone().into_iter().filter(|entry| keep(entry.0)).collect::<Vec<_>>();
    let mut seen = None;
    match action(n) {
        Action::Insert(key) => _ = map.insert(key, n),
        Action::Remove(key) => _ = map.remove(&key),
        Action::RemoveRange(from, to) => map.retain(|key, _| !(from..to).contains(key)),
        Action::Clear => (*map, *list) = Default::default(),
        Action::Push => list.push_back(n),
        Action::Get(key) => seen = Some(format!("{:?}", map.get(&key))),
        Action::Pop => seen = Some(format!("{:?}", list.pop_front())),
        Action::Scan(from, to, false) => seen = Some(format!("{:?}", entries(&|key| (from..=to).contains(&key)))),
        Action::Scan(from, _, true) => {
            seen = Some(format!("{:?}", entries(&|key| key >= from).iter().rev().collect::<Vec<_>>()));
        }
    }
    seen.map(|seen| Seen { seen })
}

#[test]
fn maps_and_lists_match_a_plain_model_within_and_across_batches() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut step, mut models) = (harness::<Scripted>(), <[_; 2]>::default());
        for _ in 0..20 {
            let batch: Vec<_> = (0..random.usize(1..80)).map(|_| event(random.i64(0..2), random.i64(..))).collect();
            let want: Vec<_> = batch.iter().filter_map(|row| model(&mut models[row.key as usize], row.n)).collect();
            assert_eq!(step.push(batch).rows::<Seen>(), want, "seed {seed}");
        }
    }
}

operator!(Once(Set<String>) -> (), (), |setup| setup.set("seen", StateOptions::new()), |seen, row, _, cx| {
    let item = row.n.abs().to_string();
    let is_new = !seen.contains(cx, item.as_str())?;
    seen.insert(cx, &item)?;
    assert!(row.n >= 0);
    cx.emit_if(is_new, ());
});

#[test]
fn a_failed_row_leaves_nothing_in_a_collection() {
    let out = harness::<Once>().push([event(0, 1), event(0, -2), event(0, 2), event(0, 1), event(1, 1)]);
    assert_eq!(out.main.rows::<Event>(), [event(0, 1), event(0, 2), event(1, 1)]);
    assert_eq!(out.errors.len(), 1);
}

operator!(
    Meddler((Map<i64, i64>, Set<i64>)) -> (),
    i64,
    |setup| (setup.broadcast_map("shared", StateOptions::new()), setup.set("own", StateOptions::new())),
    |(shared, own), row, value, cx| match row.n {
        0 => shared.insert(cx, &0, &0)?,
        1 => own.insert(cx, &0)?,
        _ => *value = 1,
    }
);

#[test]
fn keyed_rows_change_only_keyed_state_and_broadcast_rows_only_broadcast_state() -> Result {
    let everyone = crate::testing::Feed::of::<Event>().named("everyone").broadcast();
    let mut step = Harness::new::<Meddler>("{}", [events(), everyone])?;
    let mut failed = |input| -> Vec<_> {
        step.push_to(input, [0, 1, 2].map(|n| event(0, n))).errors.iter().map(|error| error.index).collect()
    };
    assert_eq!((failed("input"), failed("everyone")), (vec![0], vec![1, 2]));
    Ok(())
}

operator!(
    Behind(Map<i64, i64>) -> Seen,
    bool,
    |setup| setup.map("map", StateOptions::new()),
    |map, Event { .. }, _, cx| {
        let mut cursor = map.range(..);
        map.remove(cx, &2)?;
        cursor.next(cx)?;
        map.insert(cx, &1, &0)?;
        map.remove(cx, &3)?;
        cursor.next(cx)?;
        let seen = format!("{:?}", map.range(..).collect(cx)?);
        cx.emit(Seen { seen });
    }
);

#[test]
fn a_cursor_hides_nothing_that_was_stored_behind_it() {
    assert_eq!(harness::<Behind>().push([event(0, 0)]).rows::<Seen>(), [Seen { seen: "[(1, 0)]".into() }]);
}
