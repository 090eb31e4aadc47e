//! The modules of random jobs.

use std::time::Duration;

use wasmill_api::Unanswered;
use wasmill_api::guest::TimerWrites;
use wasmill_plan::{Keeps, StateKind};

use super::graph::{Kind, mix, paired_time};
use super::pick;
use crate::harness::{Cx, Logic, Row, Service};

pub fn logic(kind: &Kind) -> Option<Logic> {
    Some(match *kind {
        Kind::Filter => Logic::new(filter).output("", Keeps::Row, &[]),
        Kind::FlatMap => Logic::new(flat_map).output("", Keeps::Row, &["id"]),
        Kind::Fork => Logic::new(|cx, row| cx.emit(row.value as usize % 2, &[])).output("", Keeps::Row, &[]).output(
            "side",
            Keeps::Row,
            &[],
        ),
        Kind::Rekey { keys } => {
            Logic::new(move |cx, row| cx.emit(0, &[row.id % keys])).output("", Keeps::Row, &["key"])
        }
        Kind::Ledger { entries, poison, names_row } => ledger(entries, poison, names_row),
        Kind::Delay { micros, on_wall_clock } => delay(micros, on_wall_clock),
        Kind::Join => replacing(Logic::new(join)).state(StateKind::Map, None).state(StateKind::Map, None),
        Kind::Lookup { .. } => replacing(Logic::new(lookup)).state(StateKind::Broadcast, None),
        Kind::Window { in_module: true, .. } => Logic::aggregate(),
        Kind::Window { .. }
        | Kind::Transform { .. }
        | Kind::Ask { .. }
        | Kind::Aggregate { .. }
        | Kind::JoinStep { .. }
        | Kind::Source { .. }
        | Kind::Table { .. }
        | Kind::Sink => {
            return None;
        }
    })
}

/// Answers a key with its remainder by 5, in no order and not always at the first attempt.
pub fn service(poison: Option<i64>) -> Service {
    Service::new(move |world, keys| {
        let (delay, is_away) = world.draw(|rng| (pick(rng, [0, 50, 300, 3_000]), rng.u16(..500) == 0));
        let answers = match poison {
            _ if is_away => Err(Service::away(None)),
            Some(poison) if keys.iter().any(|key| key % poison == 0) => Err(Unanswered::Refused("poison".into())),
            _ => Ok(keys.iter().map(|key| key % 5).collect()),
        };
        (Duration::from_micros(delay), answers)
    })
}

fn replacing(logic: Logic) -> Logic {
    logic.output("", Keeps::Key, &["id", "value"])
}

fn filter(cx: &mut Cx<'_>, row: Row) {
    if row.value % 3 != 0 {
        cx.emit(0, &[]);
    }
}

fn flat_map(cx: &mut Cx<'_>, row: Row) {
    (0..row.value % 3).for_each(|copy| cx.emit(0, &[mix(row.id, copy)]));
}

fn ledger(entries: i64, poison: Option<i64>, names_row: bool) -> Logic {
    const TOTALS: usize = 0;
    const LAST_ODD: usize = 1;
    const MAP: usize = 2;
    let on_row = move |cx: &mut Cx<'_>, row: Row| {
        let (count, total) = cx.value(TOTALS).map_or((1, row.value), |old| (old[0] + 1, old[1] + row.value));
        cx.set_value(TOTALS, Some(&[count, total]));
        let last_odd = cx.value(LAST_ODD).map_or(0, |last| last[0]);
        cx.set_value(LAST_ODD, (row.value % 2 == 1).then_some(&[row.value]));
        if count == 1 {
            (0..entries).for_each(|place| cx.put(MAP, &[place], Some(&[place + 1])));
        }
        let place = row.id % (entries + 3);
        let entry = cx.get(MAP, &[place]).map_or(0, |entry| entry[0]);
        match row.value {
            0 => cx.clear(MAP),
            value => cx.put(MAP, &[place], (value % 3 != 0).then_some(&[entry + value])),
        }
        cx.emit(0, &[]);
        cx.emit(1, &[row.time, count, total, last_odd, entry]);
        if poison.is_some_and(|poison| row.id % poison == 0) {
            cx.fail(names_row);
        }
    };
    Logic::new(on_row)
        .output("", Keeps::Row, &[])
        .output("audit", Keeps::Row, &["time", "count", "total", "last_odd", "entry"])
        .state(StateKind::Value, None)
        .state(StateKind::Value, None)
        .state(StateKind::Map, None)
}

/// Adds a row to the bag in a map state. Two edges from one step bring every row twice.
fn keep(cx: &mut Cx<'_>, state: usize, first: i64, row: Row) {
    let key = [first, row.id, row.value, row.time];
    let copies = cx.get(state, &key).map_or(0, |copies| copies[0]);
    cx.put(state, &key, Some(&[copies + 1]));
}

fn delay(micros: i64, on_wall_clock: bool) -> Logic {
    let on_row = move |cx: &mut Cx<'_>, row: Row| {
        let due = micros + if on_wall_clock { cx.clocks.now } else { row.time };
        keep(cx, 0, due, row);
        cx.timer(if on_wall_clock { TimerWrites::PROCESSING_TIME } else { 0 }, due, 0);
    };
    replacing(Logic::new(on_row)).state(StateKind::Map, None).timers(|cx, time, _| {
        for (kept, copies) in cx.scan(0, time) {
            (0..copies[0]).for_each(|_| cx.emit(0, &kept[1..3]));
            cx.put(0, &kept, None);
        }
    })
}

fn join(cx: &mut Cx<'_>, row: Row) {
    keep(cx, cx.input, row.value % 8, row);
    for (other, copies) in cx.scan(1 - cx.input, row.value % 8) {
        let id = if cx.input == 0 { mix(row.id, other[1]) } else { mix(other[1], row.id) };
        (0..copies[0]).for_each(|_| cx.emit_at(0, paired_time(row.time, other[3]), &[id, row.value + other[2]]));
    }
}

fn lookup(cx: &mut Cx<'_>, row: Row) {
    if cx.input == 1 {
        cx.put(0, &[row.key], Some(&[row.value]));
    } else {
        let added = cx.get(0, &[row.id % 8]).map_or(0, |added| added[0]);
        cx.emit(0, &[row.id, row.value + added]);
    }
}
