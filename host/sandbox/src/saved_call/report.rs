//! What a replay was given and what came of it, as `--json` prints it.

use arrow_array::{Array, ArrayRef};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use wasmill_api::guest::{Effects, Failure, OutputRows, TimerWrites};
use wasmill_api::text::{JsonRows, timestamp};
use wasmill_api::{Field, TimeDomain, change};
use wasmill_plan::{Manifest, ModuleCall, OutputManifest, StateKind};

use super::cells::{Column, Hex};
use super::record::{Answer, Function, Record, SavedFailure, State};

/// Text, since a decimal has more digits than a parsed number keeps.
type Json = Box<RawValue>;

/// One replay. docs/replay.md describes each field.
#[derive(Debug, Default, Serialize)]
#[allow(missing_docs, reason = "the manual describes them, as the keys of `--json`")]
pub struct Report {
    pub job: String,
    pub step: String,
    pub module: String,
    pub function: &'static str,
    pub input: Option<String>,
    pub config: Value,
    pub watermark: Option<String>,
    pub now: Option<String>,
    pub key: Option<Json>,
    pub rows: Listing,
    pub state: Listing,
    pub saved_failure: SavedFailure,
    pub failure: Option<SavedFailure>,
    pub output: Listing,
    pub writes: Listing,
}

/// Some of a list's items.
#[derive(Debug, Default, Serialize)]
pub struct Listing {
    /// How many there are in all.
    pub count: usize,
    /// Each is a JSON object.
    pub items: Vec<Json>,
}

impl Listing {
    /// Adds `count` items, and spells as many of the last as there is room for: the last row is the one that failed.
    fn add<T: Serialize>(&mut self, count: usize, most: usize, item: impl Fn(usize) -> T) {
        let room = most.saturating_sub(self.items.len());
        let spelled = |index| serde_json::value::to_raw_value(&item(index)).ok();
        self.items.extend((count.saturating_sub(room)..count).filter_map(spelled));
        self.count += count;
    }
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<&'a str>,
    /// From 1. For an output row, its parent's.
    row: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<&'static str>,
    columns: Option<Json>,
}

/// Rows, ready to be spelled.
struct Table<'a> {
    spelling: JsonRows,
    columns: &'a [ArrayRef],
    times: &'a [i64],
    changes: &'a [u8],
}

impl<'a> Table<'a> {
    fn new(fields: &[Field], columns: &'a [ArrayRef]) -> Self {
        Self { spelling: JsonRows::new(fields), columns, times: &[], changes: &[] }
    }

    fn row(&self, row: usize) -> Row<'static> {
        Row {
            output: None,
            row: row + 1,
            time: self.times.get(row).copied().map(timestamp),
            change: self.changes.get(row).map(|&kind| change::NAMES[usize::from(kind)]),
            columns: RawValue::from_string(self.spelling.bind(self.columns).string(row)).ok(),
        }
    }
}

impl Report {
    /// The module is the one that gave `result`.
    pub(super) fn new(
        Record { setting, given, failure }: &Record,
        ModuleCall { module, manifest, .. }: &ModuleCall,
        result: Result<Answer, Failure>,
        most: usize,
    ) -> Result<Self, String> {
        let arguments = given.arguments()?;
        let fields = |columns: &[Column]| columns.iter().map(|column| column.field.clone()).collect::<Vec<_>>();
        let (function, input) = match given.function {
            Function::Process { input } => ("process", setting.inputs.get(input).map(|input| input.name.clone())),
            Function::Fire { .. } => ("fire", None),
            Function::Add => ("add", None),
            Function::Merge => ("merge", None),
            Function::Finish => ("finish", None),
            Function::Migrate { .. } => ("migrate", None),
        };
        let has_clocks = matches!(given.function, Function::Process { .. } | Function::Fire { .. });
        let mut report = Self {
            job: setting.job.clone(),
            step: setting.step.clone(),
            module: setting.module.to_string_lossy().into(),
            function,
            input,
            config: module.config.clone(),
            watermark: (has_clocks && given.watermark > i64::MIN).then(|| timestamp(given.watermark)),
            now: has_clocks.then(|| timestamp(given.now)),
            key: Table::new(&fields(&given.key), &arguments.key).row(0).columns.filter(|_| !given.key.is_empty()),
            saved_failure: failure.clone(),
            ..Self::default()
        };
        let rows = Table::new(&fields(&given.columns), &arguments.columns);
        let rows = Table { times: &given.times, changes: &given.changes, ..rows };
        report.rows.add(given.rows, most, |row| rows.row(row));
        given.states.iter().for_each(|state| report.list_state(state, most));
        match result {
            Err(Failure { kind, message, .. }) => {
                report.failure = Some(SavedFailure { kind: kind.name().into(), message })
            }
            Ok(Answer::Effects(effects)) => report.list_effects(&effects, manifest, most),
            Ok(Answer::Value(value)) => {
                let state = given.states.first().map(|state| &state.name);
                report.writes.add(1, most, |_| json!({ "state": state, "value": Hex::at(&value, 0) }));
            }
            Ok(Answer::Fields(columns)) => {
                let rows = OutputRows { count: 1, columns, ..OutputRows::default() };
                report.list_output(&rows, &manifest.outputs[0], most);
            }
        }
        Ok(report)
    }

    fn list_state(&mut self, State { name, kind, version, value, map, .. }: &State, most: usize) {
        if *kind == StateKind::Value {
            return self.state.add(1, most, |_| json!({ "state": name, "version": version, "value": value }));
        }
        let entries: Vec<_> = map.entries.iter().collect();
        self.state.add(entries.len(), most, |index| {
            let (key, value) = entries[index];
            json!({ "state": name, "version": version, "key": key, "value": value })
        });
    }

    fn list_output(&mut self, rows: &OutputRows, OutputManifest { name, fields, .. }: &OutputManifest, most: usize) {
        let (times, changes) = (rows.times.as_deref().unwrap_or_default(), rows.changes.as_deref().unwrap_or_default());
        let table = Table { times, changes, ..Table::new(fields, &rows.columns) };
        self.output.add(rows.count, most, |row| Row {
            output: Some(name.as_str()).filter(|name| !name.is_empty()),
            row: rows.parents.as_ref().map_or(row, |parents| parents[row] as usize) + 1,
            ..table.row(row)
        });
    }

    fn list_effects(&mut self, effects: &Effects, manifest: &Manifest, most: usize) {
        effects.outputs.iter().for_each(|rows| self.list_output(rows, &manifest.outputs[rows.output], most));
        for writes in &effects.values {
            let state = &manifest.states[writes.state].name;
            let write = |index| json!({ "state": state, "value": Hex::at(&writes.values, index) });
            self.writes.add(writes.values.len(), most, write);
        }
        for writes in &effects.maps {
            let state = &manifest.states[writes.state].name;
            self.writes.add(writes.values.len(), most, |index| {
                json!({ "state": state, "key": Hex::at(&writes.keys, index), "value": Hex::at(&writes.values, index) })
            });
        }
        if let Some(TimerWrites { times, actions, tags, .. }) = &effects.timers {
            self.writes.add(times.len(), most, |index| {
                let has = |flag: u8| actions[index] & flag != 0;
                json!({
                    "timer": if has(TimerWrites::DELETE) { "delete" } else { "set" },
                    "clock": if has(TimerWrites::PROCESSING_TIME) { TimeDomain::Processing } else { TimeDomain::Event },
                    "time": timestamp(times[index]),
                    "tag": Hex::at(tags, index),
                })
            });
        }
    }
}
