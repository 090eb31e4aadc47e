//! The rules, written plainly: each window keeps its rows, which come one at a time.

use std::collections::{BTreeMap, BTreeSet};

use wasmill_api::TimeDomain;
use wasmill_api::change::{DELETE, INSERT, UPDATE_AFTER, UPDATE_BEFORE};
use wasmill_plan::WindowShape;

use super::fake::{FAILS_ADD, FAILS_FINISH, TRAPS_ADD};
use super::rig::{Fired, Outcome, Row, Setup, row_error, window_error};

/// A key, an end and a start.
type Name = (Option<i64>, i64, i64);

#[derive(Default)]
struct Window {
    values: Vec<Option<i64>>,
    has_news: bool,
    shown: Option<(i64, Option<i64>)>,
}

pub struct Model {
    setup: Setup,
    watermark: i64,
    windows: BTreeMap<Name, Window>,
    /// The greatest end of each key's closed windows.
    closed: BTreeMap<Option<i64>, i64>,
    outcome: Outcome,
}

impl Model {
    pub fn new(setup: Setup) -> Self {
        Self {
            setup,
            watermark: i64::MIN,
            windows: BTreeMap::new(),
            closed: BTreeMap::new(),
            outcome: Outcome::default(),
        }
    }

    pub fn tick(&mut self, time: i64) {
        self.watermark = if self.setup.domain == TimeDomain::Event { time } else { time - 1 };
        self.fire();
        self.forget();
    }

    pub fn row(&mut self, row: Row) {
        let time = if self.setup.domain == TimeDomain::Event { row.time } else { self.watermark + 1 };
        let (mut joined, mut misses_one) = (Vec::new(), false);
        let mut names: Vec<Name> = match self.setup.shape {
            WindowShape::Hop { size_micros, slide_micros, offset_micros } => (time - size_micros + 1..=time)
                .filter(|start| (start - offset_micros) % slide_micros == 0)
                .map(|start| (row.key, start + size_micros, start))
                .collect(),
            WindowShape::Calendar(_) => unreachable!("calendars have a model of their own"),
            WindowShape::Session { gap_micros } => {
                let near = |&(key, end, start): &Name| key == row.key && start - gap_micros <= time && time <= end;
                joined.extend(self.windows.keys().copied().filter(near));
                let is_too_old = time + gap_micros + self.setup.lateness <= self.watermark;
                misses_one = match joined.iter().any(|&(_, _, start)| start <= time) {
                    false if is_too_old => true,
                    _ => self.closed.get(&row.key).is_some_and(|&end| time <= end),
                };
                let cover = |all: Name, one: &Name| (all.0, all.1.max(one.1), all.2.min(one.2));
                vec![joined.iter().fold((row.key, time + gap_micros, time), cover)]
            }
        };
        if names.is_empty() {
            self.outcome.between_windows += 1;
            return;
        }
        let is_open = |name: &Name| self.fires_at(name) + self.setup.lateness > self.watermark;
        misses_one |= !names.iter().all(is_open);
        names.retain(is_open);
        if names.is_empty() {
            return self.outcome.late.push(row);
        }
        if matches!(row.value, Some(FAILS_ADD | TRAPS_ADD)) {
            return self.outcome.errors.push(row_error(row));
        }
        self.outcome.late.extend(misses_one.then_some(row));
        let mut values = vec![row.value];
        for name in joined.into_iter().filter(|name| *name != names[0]) {
            let old = self.windows.remove(&name).unwrap();
            values.extend(old.values);
            old.shown.into_iter().for_each(|shown| self.show(DELETE, name, shown));
        }
        for name in names {
            let window = self.windows.entry(name).or_default();
            window.values.extend(&values);
            window.has_news = true;
        }
        if time <= self.watermark {
            self.fire();
        }
    }

    pub fn finish(mut self) -> Outcome {
        self.tick(i64::MAX);
        self.outcome.sorted()
    }

    fn fires_at(&self, &(_, end, _): &Name) -> i64 {
        if matches!(self.setup.shape, WindowShape::Session { .. }) { end } else { end - 1 }
    }

    fn fire(&mut self) {
        let due: Vec<Name> =
            self.windows.keys().copied().filter(|name| self.fires_at(name) <= self.watermark).collect();
        for name in due {
            let mut window = self.windows.remove(&name).unwrap();
            if !std::mem::take(&mut window.has_news) {
            } else if window.values.contains(&Some(FAILS_FINISH)) {
                self.outcome.errors.push(window_error(self.setup, name.0, name.2, name.1));
            } else {
                let distinct = BTreeSet::from_iter(window.values.iter().flatten());
                let count = if self.setup.distinct { distinct.len() } else { window.values.len() };
                let new = (count as i64, window.values.iter().flatten().copied().reduce(|a, b| a + b));
                let old = window.shown.replace(new);
                old.into_iter().for_each(|old| self.show(UPDATE_BEFORE, name, old));
                self.show(if old.is_some() { UPDATE_AFTER } else { INSERT }, name, new);
            }
            if self.fires_at(&name) + self.setup.lateness > self.watermark {
                self.windows.insert(name, window);
            } else {
                self.closed.entry(name.0).and_modify(|end| *end = name.1.max(*end)).or_insert(name.1);
            }
        }
    }

    /// A key without sessions is forgotten once any row that could have joined its last is too old anyway.
    fn forget(&mut self) {
        let WindowShape::Session { gap_micros } = self.setup.shape else { return };
        let is_open = |key| self.windows.keys().any(|name| name.0 == key);
        self.closed.retain(|&key, end| is_open(key) || *end + gap_micros + self.setup.lateness > self.watermark);
    }

    fn show(&mut self, change: u8, (key, end, start): Name, (count, sum): (i64, Option<i64>)) {
        self.outcome.windows.push(Fired { key, change, start, end, count, sum });
    }
}
