//! What a random job must give, worked out by plain loops over its input. It uses no engine code.

use std::collections::BTreeMap;

use crate::harness::{Record, Row, Script};
use crate::random::graph::{Exchange, Input, Kind, Shape, Step, mix};

/// A row that must come, after the earlier rows of its lane if it has one.
///
/// A lane is a path along which nothing may reorder rows: one split, then one key at each shuffle.
#[derive(Clone, Copy, Debug)]
pub struct Expected {
    pub row: Row,
    pub lane: Option<i64>,
}

/// What one step gives. A sink's rows are its `main`.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub main: Vec<Expected>,
    pub side: Vec<Expected>,
    /// The ids of the rows that fail.
    pub errors: Vec<i64>,
    /// Rows have event times that follow from the input alone, and none is late.
    pub is_timed: bool,
}

/// The outcome of `step`, from those of the steps before it.
pub fn outcome(step: &Step, earlier: &[Outcome]) -> Outcome {
    let mut edges = step.inputs.iter().flatten();
    let is_timed =
        edges.all(|(from, exchange)| earlier[from.step].is_timed && !matches!(exchange, Exchange::Broadcast(_)));
    let mut outcome = Outcome { is_timed, ..Outcome::default() };
    let mut rows = step.inputs.first().map_or_else(Vec::new, |input| arriving(input, earlier));
    match &step.kind {
        Kind::Source { script, disorder } => {
            (rows, outcome.errors) = read(script);
            outcome.is_timed = disorder.is_some();
        }
        Kind::Filter => rows.retain(|it| it.row.value % 3 != 0),
        Kind::FlatMap => {
            let copy = |it: Expected, copy| Expected { row: Row { id: mix(it.row.id, copy), ..it.row }, ..it };
            rows = rows.into_iter().flat_map(|it| (0..it.row.value % 3).map(move |number| copy(it, number))).collect();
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
        }
        Kind::Join => rows = join(&rows, &arriving(&step.inputs[1], earlier)),
        Kind::Lookup { table, .. } => {
            for Expected { row, .. } in &mut rows {
                row.value += table.iter().find(|entry| entry.key == row.id % 8).map_or(0, |entry| entry.value);
            }
        }
        Kind::Window { shape: Shape::Session { gap }, .. } => rows = in_time_order(sessions(&rows, *gap)),
        Kind::Window { shape: Shape::Hop { size, slide, offset }, .. } => {
            rows = in_time_order(hops(&rows, *size, *slide, *offset));
        }
        Kind::Sink => {}
    }
    Outcome { main: rows, ..outcome }
}

fn read(script: &Script) -> (Vec<Expected>, Vec<i64>) {
    let (mut rows, mut errors) = (Vec::new(), Vec::new());
    for (lane, split) in (0..).zip(&script.splits) {
        for (_, record) in &split.records {
            match *record {
                Record::Row(_, row) => rows.push(Expected { row, lane: Some(lane) }),
                Record::Bad(id) => errors.push(id),
                Record::Table(_) | Record::End => {}
            }
        }
    }
    (rows, errors)
}

fn arriving(input: &Input, earlier: &[Outcome]) -> Vec<Expected> {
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
                let row = Row { key: a.key, id: mix(a.id, b.id), value: a.value + b.value, time: a.time.max(b.time) };
                pairs.push(Expected { row, lane: None });
            }
        }
    }
    pairs
}

fn hops(rows: &[Expected], size: i64, slide: i64, offset: i64) -> Vec<Row> {
    let mut windows = BTreeMap::new();
    for Expected { row, .. } in rows {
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

fn sessions(rows: &[Expected], gap: i64) -> Vec<Row> {
    let mut rows: Vec<Row> = rows.iter().map(|it| it.row).collect();
    rows.sort_by_key(|row| (row.key, row.time));
    let sessions = rows.chunk_by(|a, b| a.key == b.key && b.time - a.time <= gap).map(|session| Row {
        key: session[0].key,
        id: session.len() as i64,
        value: session.iter().map(|row| row.value).sum(),
        time: session[session.len() - 1].time + gap - 1,
    });
    sessions.collect()
}
