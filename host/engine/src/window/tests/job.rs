//! Runs the step `it` of a job file, on rows of several types.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, StringArray};
use serde_json::Value;
use wasmill_api::change::{DELETE, INSERT, UPDATE_AFTER, UPDATE_BEFORE};
use wasmill_api::text::row_json;
use wasmill_api::{Batch, Schema};
use wasmill_plan::{Describe, InputDescription, JobText, Manifest, ModuleSpec, Port, Step};

use super::rig::Rig;

pub const CHANGELOG: &str = "format = 'debezium-json'; errors-on-changelog = true";
pub const TABLE: &str = "format = 'debezium-json'; errors-on-changelog = true; primary-key = ['id']";

#[derive(Clone, Debug, Default)]
pub struct Row {
    pub key: Option<i64>,
    pub id: i64,
    pub n: Option<i64>,
    pub x: Option<f64>,
    pub s: Option<String>,
    /// Its event time, which is no column.
    pub time: i64,
}

/// A change kind and a row.
pub type Change = (u8, Row);

struct NoModules;

impl Describe for NoModules {
    fn describe(&self, _: &str, _: &ModuleSpec, _: &[InputDescription]) -> Result<Manifest, String> {
        Err("there are none".into())
    }
}

/// `source` and `keys` are TOML in which `;` ends a line. The step is a window if it has a shape.
pub fn step(source: &str, keys: &str) -> Step {
    let is_window = ["tumble", "hop", "session"].iter().any(|shape| keys.contains(shape));
    let (kind, late) =
        if is_window { ("window", "sink.late = { input = 'it.late', type = 'discard' }") } else { ("aggregate", "") };
    let text = format!(
        "max-errors.share = 1; {late}; sink.out = {{ input = 'it', type = 'discard' }}
        sink.errors = {{ input = 'it.errors', type = 'discard' }}
        [source.in]; type = 'file'; path = 'in.jsonl'; event-time.column = 'at'; drop = ['at']; {source}
        columns = {{ key = 'int64', id = 'int64', n = 'int64', x = 'float64', s = 'string', at = 'timestamp' }}
        [{kind}.it]; input = 'in'; errors-on-changelog = true; {keys}"
    );
    let (text, connectors) = (&text.replace("; ", "\n"), &wasmill_connectors::built_in());
    let job = JobText { file_name: "it.toml", text, overrides: &[], variable: &|_| None, cores: 1, connectors };
    let plan = wasmill_plan::plan(&job, &NoModules).unwrap_or_else(|errors| panic!("{errors}"));
    plan.logical.steps.into_iter().find(|step| step.name == "it").unwrap()
}

pub struct Job {
    pub rig: Rig,
    step: Step,
}

/// A row that has left the step.
#[derive(Debug)]
pub struct Emitted {
    pub change: u8,
    pub time: Option<i64>,
    pub row: Value,
}

impl Job {
    pub fn new(source: &str, keys: &str) -> Self {
        let step = step(source, keys);
        Self { rig: Rig::of(step.clone()), step }
    }

    pub fn shaken(self, seed: u64) -> Self {
        Self { rig: self.rig.shaken(seed), ..self }
    }

    pub fn feed(&mut self, changes: &[Change]) {
        let rows = changes.iter().map(|(_, row)| row);
        let columns: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from_iter(rows.clone().map(|row| row.key))),
            Arc::new(Int64Array::from_iter_values(rows.clone().map(|row| row.id))),
            Arc::new(Int64Array::from_iter(rows.clone().map(|row| row.n))),
            Arc::new(Float64Array::from_iter(rows.clone().map(|row| row.x))),
            Arc::new(StringArray::from_iter(rows.clone().map(|row| row.s.as_deref()))),
        ];
        let kinds =
            Some(changes.iter().map(|&(kind, _)| kind).collect()).filter(|_| changes.iter().any(|it| it.0 != INSERT));
        let times = Some(rows.map(|row| row.time).collect());
        self.rig.feed(&Batch { rows: changes.len(), columns, times, changes: kinds });
    }

    pub fn emitted(&self, port: Port) -> Vec<Emitted> {
        let schema: Schema = self.step.output(port).map(|output| output.schema.clone()).unwrap_or_default();
        let batches = self.rig.emitted.iter().flatten().filter(|(own, _)| *own == port).map(|(_, batch)| batch);
        let emitted = |(batch, row): (&Batch, usize)| Emitted {
            change: batch.change(row),
            time: batch.times.as_ref().map(|times| times[row]),
            row: serde_json::from_str(&row_json(&schema, &batch.columns, row)).unwrap(),
        };
        batches.flat_map(|batch| (0..batch.rows).map(move |row| (batch, row))).map(emitted).collect()
    }

    /// The rows that its output leaves, by their key and window. Each change must fit those before it.
    pub fn table(&self) -> BTreeMap<String, Value> {
        let mut last: BTreeMap<String, (u8, Value)> = BTreeMap::new();
        for Emitted { change, row, .. } in self.emitted(Port::Main) {
            let name = name_of(&row);
            let follows = match (last.get(&name), change) {
                (None | Some((DELETE, _)), INSERT) | (Some((UPDATE_BEFORE, _)), UPDATE_AFTER) => true,
                (Some((INSERT | UPDATE_AFTER, given)), UPDATE_BEFORE | DELETE) => *given == row,
                _ => false,
            };
            assert!(follows, "change {change} of {row} cannot follow {:?}", last.get(&name));
            last.insert(name, (change, row));
        }
        last.into_iter().filter(|(_, (change, _))| *change != DELETE).map(|(name, (_, row))| (name, row)).collect()
    }
}

pub fn name_of(row: &Value) -> String {
    format!("{} {} {}", row["key"], row["window_start"], row["window_end"])
}
