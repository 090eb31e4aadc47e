//! Compares what the two modules give, as multisets of rows, by the names of outputs and columns.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray, TimestampMicrosecondArray};
use hashbrown::HashMap;
use wasmill_api::text::row_json;
use wasmill_api::{Batch, ColumnType, Fault, Field, Schema, UTC, change};
use wasmill_plan::{Output, Port, Step};
use wasmill_state::Encoder;
use xxhash_rust::xxh3::xxh3_128;

use super::report::{Difference, MAX_EXAMPLES, ShadowReport, quote};

/// What is compared beside the columns.
const TIME: &str = "(event time)";
const CHANGE: &str = "(change)";

/// One output that both modules have. Each pair is the running module's and then the candidate's.
struct Compared {
    name: String,
    /// What goes before a column's name in the report.
    prefix: String,
    outputs: [Output; 2],
    /// The columns that both have.
    shared: [Vec<usize>; 2],
    /// Rows that are not yet matched.
    held: [Vec<Batch>; 2],
}

pub(super) struct Comparison {
    outputs: Vec<Compared>,
    /// The most examples.
    examples: usize,
    limit_bytes: usize,
    held_bytes: usize,
}

impl Comparison {
    /// Notes in `report` the columns that only one of the steps has.
    pub fn new([old, new]: [&Step; 2], sensitive: bool, limit_bytes: usize, report: &mut ShadowReport) -> Self {
        let mut outputs = Vec::new();
        for output in old.outputs.iter().filter(|output| output.port != Port::Errors) {
            let port = port_name(old, output.port);
            let Some(other) = new.outputs.iter().find(|other| port_name(new, other.port) == port) else { continue };
            let (name, prefix) = match port {
                "" => (old.name.clone(), String::new()),
                port => (format!("{}.{port}", old.name), format!("{port}.")),
            };
            let only_in = |these: &Schema, those: &Schema| -> Vec<String> {
                let fields = these.iter().filter(|field| !those.contains(field));
                fields.map(|field| format!("{prefix}{}", field.name)).collect()
            };
            report.columns_added.extend(only_in(&other.schema, &output.schema));
            report.columns_removed.extend(only_in(&output.schema, &other.schema));
            let places = |(index, field)| Some((index, other.schema.iter().position(|theirs| theirs == field)?));
            let shared: (Vec<_>, Vec<_>) = output.schema.iter().enumerate().filter_map(places).unzip();
            let pair = [output.clone(), other.clone()];
            outputs.push(Compared { name, prefix, outputs: pair, shared: shared.into(), held: Default::default() });
        }
        Self { outputs, examples: if sensitive { 0 } else { MAX_EXAMPLES }, limit_bytes, held_bytes: 0 }
    }

    /// Takes rows that one side gave. Past the limit, those that still have no match count as differing.
    pub fn add(&mut self, side: usize, port: Port, batch: Batch, report: &mut ShadowReport) -> Result<(), Fault> {
        if let Some(output) = self.outputs.iter_mut().find(|output| output.outputs[side].port == port) {
            self.held_bytes += batch.bytes();
            output.held[side].push(batch);
        }
        if self.held_bytes > self.limit_bytes {
            self.outputs.iter_mut().try_for_each(Compared::cancel)?;
            self.held_bytes = self.outputs.iter().flat_map(|output| &output.held).flatten().map(Batch::bytes).sum();
            if self.held_bytes > self.limit_bytes / 2 {
                self.settle(report)?;
            }
        }
        Ok(())
    }

    /// Counts the rows that have no match.
    pub fn settle(&mut self, report: &mut ShadowReport) -> Result<(), Fault> {
        self.held_bytes = 0;
        self.outputs.iter_mut().try_for_each(|output| {
            output.cancel()?;
            output.count(self.examples, report);
            Ok(())
        })
    }
}

fn port_name(step: &Step, port: Port) -> &str {
    match port {
        Port::Main => "",
        Port::Errors => "errors",
        Port::Late => "late",
        Port::Side(index) => step.module_call().map_or("", |call| &call.manifest.outputs[index].name),
    }
}

impl Compared {
    /// Leaves each side at most one batch, of the rows that the other lacks.
    fn cancel(&mut self) -> Result<(), Fault> {
        for held in self.held.iter_mut().filter(|held| held.len() > 1) {
            *held = vec![Batch::concat(held)?];
        }
        let ([old], [new]) = (&self.held[0][..], &self.held[1][..]) else { return Ok(()) };
        let [(_, old_columns), (_, new_columns)] = self.comparable([old, new]);
        if old.rows == new.rows && old_columns == new_columns {
            self.held = Default::default();
            return Ok(());
        }
        let hashes = [row_hashes(&old_columns, old.rows), row_hashes(&new_columns, new.rows)];
        for side in 0..2 {
            let mut theirs: HashMap<u128, usize> = HashMap::with_capacity(hashes[1 - side].len());
            hashes[1 - side].iter().for_each(|&hash| *theirs.entry(hash).or_default() += 1);
            let mut is_matched = |hash| theirs.get_mut(hash).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
            let unmatched = (0..).zip(&hashes[side]).filter(|(_, hash)| !is_matched(*hash)).map(|(row, _)| row);
            let rest = self.held[side][0].take(&unmatched.collect())?;
            self.held[side] = Vec::from_iter((rest.rows > 0).then_some(rest));
        }
        Ok(())
    }

    /// Reports what [`Self::cancel`] has left. Rows are paired in the order in which they came.
    fn count(&mut self, examples: usize, report: &mut ShadowReport) {
        let [old, new] = [0, 1].map(|side| self.held[side].pop());
        let rows = [&old, &new].into_iter().flatten().map(|batch| batch.rows).max().unwrap_or(0);
        report.rows_differing += rows as u64;
        for row in 0..rows.min(examples - report.differences.len()) {
            let (old, new) = (self.show(0, old.as_ref(), row), self.show(1, new.as_ref(), row));
            report.differences.push(Difference { output: self.name.clone(), old, new });
        }
        let Some((old, new)) = old.zip(new).filter(|(old, new)| old.rows == new.rows) else { return };
        let [(fields, old), (_, new)] = self.comparable([&old, &new]);
        for (field, (old, new)) in fields.iter().zip(old.into_iter().zip(new)).filter(|(_, (old, new))| old != new) {
            let (old, new) = (row_hashes(&[old], rows), row_hashes(&[new], rows));
            let differing = old.iter().zip(new).filter(|(old, new)| *old != new).count();
            *report.columns_differing.entry(format!("{}{}", self.prefix, field.name)).or_default() += differing as u64;
        }
    }

    fn show(&self, side: usize, batch: Option<&Batch>, row: usize) -> Option<String> {
        let batch = batch.filter(|batch| row < batch.rows)?.slice(row, 1);
        let (fields, columns) = spell_out(self.outputs[side].schema.clone(), &batch, batch.changes.is_some());
        Some(quote(&row_json(&fields, &columns, 0)))
    }

    /// Each side's shared columns, with event times and change kinds.
    fn comparable(&self, batches: [&Batch; 2]) -> [(Schema, Vec<ArrayRef>); 2] {
        let has_changes = batches.iter().any(|batch| batch.changes.is_some());
        let has_times = batches.iter().all(|batch| batch.times.is_some());
        [0, 1].map(|side| {
            let fields = self.shared[side].iter().map(|&column| self.outputs[side].schema[column].clone()).collect();
            let batch = batches[side].project(&self.shared[side]);
            spell_out(fields, &Batch { times: batch.times.filter(|_| has_times), ..batch }, has_changes)
        })
    }
}

/// A batch with its event times, and its change kinds if wanted, as further columns.
fn spell_out(mut fields: Schema, batch: &Batch, with_changes: bool) -> (Schema, Vec<ArrayRef>) {
    let mut columns = batch.columns.clone();
    if let Some(times) = &batch.times {
        fields.push(Field::new(TIME, ColumnType::Timestamp));
        columns.push(Arc::new(TimestampMicrosecondArray::new(times.clone(), None).with_timezone(UTC)));
    }
    if with_changes {
        let names = (0..batch.rows).map(|row| change::NAMES[usize::from(batch.change(row))]);
        fields.push(Field::new(CHANGE, ColumnType::String));
        columns.push(Arc::new(StringArray::from_iter_values(names)));
    }
    (fields, columns)
}

fn row_hashes(columns: &[ArrayRef], rows: usize) -> Vec<u128> {
    let (encoder, mut bytes) = (Encoder::values(columns), Vec::new());
    let hash = |row| {
        encoder.encode(row, &mut bytes);
        xxh3_128(&bytes)
    };
    (0..rows).map(hash).collect()
}
