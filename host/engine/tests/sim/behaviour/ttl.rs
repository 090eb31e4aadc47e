//! State with a time to live.

use std::collections::BTreeMap;

use wasmill_api::TimeDomain;
use wasmill_checkpoint::summarize;
use wasmill_plan::Ttl;

use super::*;
use crate::harness::Sim;

const DOMAINS: [TimeDomain; 2] = [TimeDomain::Processing, TimeDomain::Event];

/// Reports the value state and the map's entries 1 and 2, each 0 if absent. Then a row of value 1 or
/// 2 writes its id to the value state and to that entry. All of them live for 100 ms.
fn memory(domain: TimeDomain) -> Logic {
    let ttl = Some(Ttl { micros: 100 * MILLISECOND, domain });
    let logic = Logic::new(|cx, row| {
        let scanned = cx.scan(1, 2).pop().map(|(_, value)| value);
        cx.emit(0, &[cx.value(0), cx.get(1, &[1]), scanned].map(|held| held.map_or(0, |held| held[0])));
        if row.value > 0 {
            cx.set_value(0, Some(&[row.id]));
            cx.put(1, &[row.value], Some(&[row.id]));
        }
    });
    logic.output("", Keeps::Row, &["held", "one", "two"]).state(StateKind::Value, ttl).state(StateKind::Map, ttl)
}

/// Adds a row at a millisecond of both clocks, after a row of another key that brings the watermark there.
fn then(split: Split, (millisecond, row): (i64, Row)) -> Split {
    let (arrival, time) = (ms(millisecond as u64), millisecond * MILLISECOND);
    split.rows(arrival, [Row { key: -1, id: 0, value: 0, time }]).rows(arrival + ms(1), [Row { time, ..row }])
}

#[test]
pub fn state_is_hidden_once_expired_and_renewed_only_by_a_write_to_that_entry() {
    let rows = [(10, 1), (60, 2), (105, 0), (115, 0), (155, 0), (165, 0)];
    let split = rows.map(|(id, value)| (id, Row { id, value, ..at(0) })).into_iter().fold(Split::default(), then);
    for domain in DOMAINS {
        let file = keyed_job(OFTEN, split.clone(), TIMED, memory(domain));
        let mut sim = Sim::of(&file);
        sim.run_to(ms(95));
        sim.start(&file.set("parallelism=2"));
        sim.run_to(ms(200));
        let committed = sim.committed("out");
        let of_key = committed.iter().filter(|row| row.number("key") == 0);
        let read: Vec<_> = of_key.map(|row| ["held", "one", "two"].map(|column| row.number(column))).collect();
        assert_eq!(read, [[0, 0, 0], [10, 10, 0], [60, 10, 60], [60, 0, 60], [60, 0, 60], [0, 0, 0]], "{domain:?}");
    }
}

#[test]
pub fn state_on_event_time_outlives_any_wait_on_the_wall_clock() {
    let split = Split::default().rows(ms(0), [at(5)]).rows(ms(5_000), [at(6)]).end(ms(0));
    let sim = Sim::finished(&keyed_job("", split, TIMED, memory(TimeDomain::Event)));
    assert_eq!(column(&sim.committed("out"), "held"), [0, 5]);
}

#[test]
pub fn the_space_of_expired_state_comes_back_though_no_key_is_read_again() {
    for domain in DOMAINS {
        let split = Split::default().rows(ms(0), (0..500).map(|key| Row { key, ..at(0) }));
        let split = then(split, (150, Row { key: -1, value: 0, ..at(0) }));
        let mut sim = Sim::of(&keyed_job("checkpoints.interval = '50ms'", split, TIMED, memory(domain)));
        let stored = |sim: &Sim| summarize(&*sim.storage).map(|summary| (summary.entries, summary.stored_bytes > 0));
        sim.run_checkpoints(1);
        assert_eq!(stored(&sim), Ok((1_000, true)));
        sim.run_to(ms(500));
        assert_eq!(stored(&sim), Ok((0, false)), "{domain:?}");
    }
}

const LIFE: i64 = 100;
const ON_EVENT_TIME: Option<Ttl> = Some(Ttl { micros: LIFE, domain: TimeDomain::Event });
const SLACK: &str = "event-time = { column = 'time', max-out-of-order = '150us' }";

/// Rows of `keys` keys, of which key 0 is hot, a little out of order and often of one time.
fn jumbled(seed: u64, keys: i64) -> Vec<Row> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let row = |id: i64| {
        let key = if rng.bool() { 0 } else { rng.i64(0..keys) };
        Row { key, id: id + 1, value: rng.i64(0..8), time: (id * 4 + rng.i64(0..120)) / 20 * 20 }
    };
    (0..300).map(row).collect()
}

/// What each row should find, if a row writes its id wherever `writes(row, found)`.
fn modelled(rows: &[Row], writes: impl Fn(&Row, i64) -> bool) -> Vec<(i64, i64)> {
    let mut entries = BTreeMap::new();
    let visit = |row: &Row| {
        let found = entries.get(&row.key).filter(|&&(_, expiry)| row.time < expiry).map_or(0, |&(id, _)| id);
        if writes(row, found) {
            entries.insert(row.key, (row.id, row.time + LIFE));
        }
        (row.id, found)
    };
    rows.iter().map(visit).collect()
}

/// Reports what it finds in a value or a map, and then writes as in [`modelled`].
fn finder(kind: StateKind, writes: fn(&Row, i64) -> bool) -> Logic {
    let logic = Logic::new(move |cx, row| {
        let found = if kind == StateKind::Value { cx.value(0) } else { cx.get(0, &[7]) }.map_or(0, |held| held[0]);
        cx.emit(0, &[found]);
        match kind {
            _ if !writes(&row, found) => {}
            StateKind::Value => cx.set_value(0, Some(&[row.id])),
            _ => cx.put(0, &[7], Some(&[row.id])),
        }
    });
    logic.output("", Keeps::Row, &["found"]).state(kind, ON_EVENT_TIME)
}

fn writes_if_absent(_: &Row, found: i64) -> bool {
    found == 0
}

#[test]
pub fn a_row_sees_an_entry_only_before_its_expiry_at_any_size_of_call_and_rows_keep_their_order() {
    let rules: [fn(&Row, i64) -> bool; 4] =
        [writes_if_absent, |_, _| true, |row, _| row.value == 0, |row, found| found == 0 || row.id == 250];
    for (seed, writes) in (0..).zip(rules) {
        let rows = jumbled(seed, 12);
        let expected = modelled(&rows, writes);
        for kind in [StateKind::Value, StateKind::Map] {
            let file = keyed_job("", Split::file(rows.clone()), SLACK, finder(kind, writes));
            let found = |file: &JobFile| pairs(&Sim::finished(file).committed("out"), "id", "found");
            for batch_rows in [1, 13, 8192] {
                assert_eq!(found(&file.clone().batch_rows(batch_rows)), expected, "{seed} {kind:?} {batch_rows}");
            }
            assert_eq!(sorted(found(&file.set("parallelism=3"))), expected, "{seed} {kind:?}");
        }
    }
}

#[test]
pub fn rows_that_fail_in_rounds_cost_only_themselves_through_crashes_and_unaligned_barriers() {
    let is_poison = |row: &Row| row.id % 11 == 0;
    let rows = jumbled(9, 5);
    let sound: Vec<Row> = rows.iter().copied().filter(|row| !is_poison(row)).collect();
    for names_row in [true, false] {
        let logic = Logic::new(move |cx, row| {
            let found = cx.value(0).map_or(0, |held| held[0]);
            cx.emit(0, &[found]);
            if found == 0 {
                cx.set_value(0, Some(&[row.id]));
            }
            if is_poison(&row) {
                cx.fail(names_row);
            }
        });
        let logic = logic.output("", Keeps::Row, &["found"]).state(StateKind::Value, ON_EVENT_TIME).cost(ms(1) / 10);
        let keys = "parallelism = 2; checkpoints = { interval = '2ms', mode = 'unaligned' }";
        let file = keyed_job(keys, Split::file(rows.clone()), SLACK, logic).sink("errors", "input = 'op.errors'");
        let mut sim = Sim::of(&file);
        for _ in 0..3 {
            sim.run_checkpoints(1);
            sim.start(&file);
        }
        sim.finish();
        assert_eq!(sorted(pairs(&sim.committed("out"), "id", "found")), modelled(&sound, writes_if_absent));
        assert_eq!(sim.committed("errors").len(), rows.len() - sound.len());
    }
}

#[test]
fn calls_stay_large_for_keys_that_recur_and_for_a_hot_key_whose_rows_only_read() {
    let calls = |rows: Vec<Row>, writes| {
        let logic = finder(StateKind::Value, writes);
        let sim = Sim::finished(&keyed_job("", Split::file(rows.clone()), TIMED, logic.clone()));
        assert_eq!(pairs(&sim.committed("out"), "id", "found"), modelled(&rows, writes));
        logic.calls.lock().len()
    };
    let twice_each = calls((1..=4_000).map(|id| Row { key: id / 2, ..at(id) }).collect(), |_, _| true);
    let hot = calls((1..=4_000).map(|id| Row { id, ..at(id / 10) }).collect(), writes_if_absent);
    assert!(twice_each < 100 && hot < 100, "{twice_each} and {hot} calls");
}

#[test]
pub fn a_late_row_sees_state_at_the_watermark_and_a_timer_at_its_own_time() {
    let logic = Logic::new(|cx, row| {
        cx.emit(0, &[row.time, cx.value(0).map_or(0, |held| held[0])]);
        if row.value == 2 {
            cx.set_value(0, Some(&[1]));
            [99, 100].into_iter().for_each(|later| cx.timer(0, row.time + later, 0));
        }
    });
    let logic = logic.output("", Keeps::Key, &["id", "found"]).state(StateKind::Value, ON_EVENT_TIME);
    let logic = logic.timers(|cx, time, _| cx.emit(0, &[time, cx.value(0).map_or(0, |held| held[0])]));
    let rows = [Row { value: 2, ..at(0) }, at(60), at(30), at(500), at(40)];
    for batch_rows in [1, 8192] {
        let sim = Sim::finished(&keyed_job("", Split::file(rows), TIMED, logic.clone()).batch_rows(batch_rows));
        let expected = [(0, 0), (30, 1), (40, 0), (60, 1), (99, 1), (100, 0), (500, 0)];
        assert_eq!(sorted(pairs(&sim.committed("out"), "id", "found")), expected, "{batch_rows}");
    }
}

#[test]
fn a_broadcast_entry_lives_from_the_watermark_or_the_first_row_and_each_row_sees_it_by_its_own_time() {
    let logic = Logic::new(|cx, row| match cx.input {
        0 => cx.emit(0, &[row.id, cx.get(0, &[1]).map_or(0, |_| 1) + cx.get(0, &[2]).map_or(0, |_| 2)]),
        _ => cx.put(0, &[row.key], Some(&[0])),
    });
    let logic = logic.output("", Keeps::Nothing, &["id", "found"]).state(StateKind::Broadcast, ON_EVENT_TIME);
    // The second entry comes when the watermark is 1,049.
    let table = Split::default().rows(ms(0), [Row { key: 1, ..at(0) }]).rows(ms(20), [Row { key: 2, ..at(0) }]);
    let later = [1_099, 1_100, 1_098, 1_148, 1_149, 1_147];
    let rows = Split::default().rows(ms(10), [at(1_000), at(1_060)]).rows(ms(40), later.map(at));
    for batch_rows in [1, 8192] {
        let file = JobFile::new(OFTEN)
            .source("in", rows.clone().end(ms(40)), "event-time = { column = 'time', max-out-of-order = '10us' }")
            .source("table", table.clone().end(ms(20)), "")
            .operator("op", logic.clone(), "inputs = { a = 'in', b = { from = 'table', exchange = 'broadcast' } }")
            .sink("out", "input = 'op'")
            .batch_rows(batch_rows);
        let mut sim = Sim::of(&file);
        sim.run_to(ms(35));
        sim.start(&file);
        sim.finish();
        assert_eq!(column(&sim.committed("out"), "found"), [1, 1, 3, 2, 3, 2, 0, 2], "{batch_rows}");
    }
}
