//! What a random job must give, worked out by plain loops over its input. It uses no engine code.
//!
//! Only which stale rows are late depends on the schedule. That is taken from the run, once [`super::late`] has checked it.

use std::collections::BTreeMap;

use super::joins::{self, Joined};
use crate::harness::{NULL, Record, Row, START_MICROS, Script};
use crate::random::graph::{Exchange, Form, Input, Kind, STALE, Shape, Step, mix, paired_time};

/// The default of `max-future`. No run lasts long enough to matter.
const MAX_FUTURE: i64 = 24 * 3_600_000_000;

/// A row that must come, after the earlier rows of its lane if it has one.
///
/// A lane is a path along which nothing may reorder rows: one split, then one key at each shuffle.
#[derive(Clone, Copy, Debug)]
pub struct Expected {
    pub row: Row,
    pub lane: Option<i64>,
}

/// What one step gives. The rows that a sink or an aggregate step takes are its `main`.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub main: Vec<Expected>,
    pub side: Vec<Expected>,
    /// The table that a `join` step gives.
    pub joined: Vec<Joined>,
    /// The ids of the rows that fail.
    pub errors: Vec<i64>,
    /// Rows have event times that follow from the input alone, and only stale ones may be late.
    pub is_timed: bool,
    /// Some source before it has stale rows.
    pub has_stale_rows: bool,
}

/// The outcome of `step`, from those of the steps before it. For a window, `stale_windows` replaces the results
/// that its stale rows give if none is late.
pub fn outcome(step: &Step, earlier: &[Outcome], stale_windows: Option<Vec<Row>>) -> Outcome {
    let mut edges = step.inputs.iter().flatten();
    let is_timed =
        edges.all(|(from, exchange)| earlier[from.step].is_timed && !matches!(exchange, Exchange::Broadcast(_)));
    let has_stale_rows = step.inputs.iter().flatten().any(|(from, _)| earlier[from.step].has_stale_rows);
    let mut outcome = Outcome { is_timed, has_stale_rows, ..Outcome::default() };
    let mut rows = step.inputs.first().map_or_else(Vec::new, |input| arriving(input, earlier));
    match &step.kind {
        Kind::Source { script, disorder, .. } => {
            (rows, outcome.errors) = read(script);
            outcome.is_timed = disorder.is_some();
            outcome.has_stale_rows = rows.iter().any(|it| it.row.time < STALE);
        }
        Kind::Filter => rows.retain(|it| it.row.value % 3 != 0),
        Kind::FlatMap => {
            let copy = |it: Expected, copy| Expected { row: Row { id: mix(it.row.id, copy), ..it.row }, ..it };
            rows = rows.into_iter().flat_map(|it| (0..it.row.value % 3).map(move |number| copy(it, number))).collect();
        }
        Kind::Transform { poison } => {
            rows.retain(|it| it.row.value % 3 > 0 && ![2, NULL].contains(&it.row.key));
            let poisoned = rows.extract_if(.., |it| poison.is_some_and(|poison| it.row.id % poison == 0));
            outcome.errors = poisoned.map(|it| it.row.id).collect();
            let copy = |it: Expected, item| Expected { row: Row { id: it.row.id * 3 + item, ..it.row }, ..it };
            rows = rows.into_iter().flat_map(|it| (1..=it.row.value % 3).map(move |item| copy(it, item))).collect();
        }
        Kind::Ask { poison } => {
            let poisoned = rows.extract_if(.., |it| poison.is_some_and(|poison| it.row.id % poison == 0));
            outcome.errors = poisoned.map(|it| it.row.id).collect();
            rows.iter_mut().for_each(|it| it.row.value += it.row.id % 5);
        }
        Kind::Fork => (rows, outcome.side) = rows.into_iter().partition(|it| it.row.value % 2 == 0),
        Kind::Rekey { keys } => rows.iter_mut().for_each(|it| it.row.key = it.row.id % keys),
        Kind::Ledger { poison, .. } => {
            let poisoned = rows.extract_if(.., |it| poison.is_some_and(|poison| it.row.id % poison == 0));
            outcome.errors = poisoned.map(|it| it.row.id).collect();
        }
        Kind::Delay { on_wall_clock: true, .. } => {
            rows.iter_mut().for_each(|it| it.lane = None);
            outcome.is_timed = false;
        }
        Kind::Delay { micros, .. } => {
            rows = in_time_order(rows.iter().map(|it| Row { time: it.row.time + micros, ..it.row }).collect());
            // A late row's timer fires at once.
            rows.iter_mut().filter(|it| it.row.time < STALE).for_each(|it| it.lane = None);
        }
        Kind::Join => rows = join(&rows, &arriving(&step.inputs[1], earlier)),
        &Kind::JoinStep { form, join_type } => {
            let sides = [std::mem::take(&mut rows), arriving(&step.inputs[1], earlier)];
            let [left, right] = sides.map(|side| Vec::from_iter(side.iter().map(|it| it.row)));
            outcome.joined = match form {
                Form::Within { before, after } => joins::join(&left, &right, join_type, Some((before, after))),
                Form::AsOf => joins::as_of(&left, &Vec::from_iter(right.iter().map(|&row| (row, false))), join_type),
                Form::Tables => joins::join(&left, &right, join_type, None),
            };
        }
        Kind::Lookup { table, .. } => {
            for Expected { row, .. } in &mut rows {
                row.value += table.iter().find(|entry| entry.key == row.id % 8).map_or(0, |entry| entry.value);
            }
        }
        Kind::Window { shape, .. } => {
            let mut results = windows(&Vec::from_iter(rows.iter().map(|it| it.row)), *shape);
            results.retain(|window| window.time >= STALE || stale_windows.is_none());
            rows = in_time_order(results.into_iter().chain(stale_windows.into_iter().flatten()).collect());
        }
        Kind::Table { .. } | Kind::Aggregate { .. } | Kind::Sink => {}
    }
    Outcome { main: rows, ..outcome }
}

/// A source's rows, and the ids of those that fail.
pub fn read(script: &Script) -> (Vec<Expected>, Vec<i64>) {
    let (mut rows, mut errors) = (Vec::new(), Vec::new());
    for (lane, split) in (0..).zip(&script.splits) {
        for (_, record) in &split.records {
            match *record {
                Record::Row(_, row) if row.time > START_MICROS + MAX_FUTURE => errors.push(row.id),
                Record::Row(_, row) => rows.push(Expected { row, lane: Some(lane) }),
                Record::Bad(id) => errors.push(id),
                Record::Table(_) | Record::End => {}
            }
        }
    }
    (rows, errors)
}

pub fn arriving(input: &Input, earlier: &[Outcome]) -> Vec<Expected> {
    let mut rows = Vec::new();
    for (edge, &(from, exchange)) in (0..).zip(input) {
        for &Expected { row, lane } in if from.is_side { &earlier[from.step].side } else { &earlier[from.step].main } {
            let lane = lane.map(|lane| mix(lane, edge));
            let (lane, copies) = match exchange {
                Exchange::Forward => (lane, 1),
                Exchange::Hash => (lane.map(|lane| mix(lane, row.key)), 1),
                Exchange::Unstated | Exchange::Rebalance | Exchange::Rescale => (None, 1),
                Exchange::Broadcast(subtasks) => (None, subtasks),
            };
            rows.extend(std::iter::repeat_n(Expected { row, lane }, copies));
        }
    }
    rows
}

/// Timers and windows fire in time order for each key.
fn in_time_order(mut rows: Vec<Row>) -> Vec<Expected> {
    rows.sort_by_key(|row| (row.time, row.id, row.value));
    rows.into_iter().map(|row| Expected { row, lane: Some(row.key) }).collect()
}

fn join(left: &[Expected], right: &[Expected]) -> Vec<Expected> {
    let mut pairs = Vec::new();
    for Expected { row: a, .. } in left {
        for Expected { row: b, .. } in right {
            if a.key == b.key && a.value % 8 == b.value % 8 {
                let row = Row {
                    key: a.key,
                    id: mix(a.id, b.id),
                    value: a.value + b.value,
                    time: paired_time(a.time, b.time),
                };
                pairs.push(Expected { row, lane: None });
            }
        }
    }
    pairs
}

pub fn windows(rows: &[Row], shape: Shape) -> Vec<Row> {
    match shape {
        Shape::Session { gap } => sessions(rows.to_vec(), gap),
        Shape::Hop { size, slide, offset } => hops(rows, size, slide, offset),
    }
}

fn hops(rows: &[Row], size: i64, slide: i64, offset: i64) -> Vec<Row> {
    let mut windows = BTreeMap::new();
    for row in rows {
        let mut start = row.time - (row.time - offset).rem_euclid(slide);
        while start + size > row.time {
            let empty = Row { key: row.key, id: 0, value: 0, time: start + size - 1 };
            let window = windows.entry((row.key, start)).or_insert(empty);
            window.id += 1;
            window.value += row.value;
            start -= slide;
        }
    }
    windows.into_values().collect()
}

fn sessions(mut rows: Vec<Row>, gap: i64) -> Vec<Row> {
    rows.sort_by_key(|row| (row.key, row.time));
    let sessions = rows.chunk_by(|a, b| a.key == b.key && b.time - a.time <= gap).map(|session| Row {
        key: session[0].key,
        id: session.len() as i64,
        value: session.iter().map(|row| row.value).sum(),
        time: session[session.len() - 1].time + gap - 1,
    });
    sessions.collect()
}
