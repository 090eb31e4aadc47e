//! What a sink does with change kinds, and with rows that it cannot write, before the rest are spelled.

use std::sync::Arc;

use arrow_array::StringArray;
use wasmill_api::text::row_json;
use wasmill_api::{Batch, Changes, ColumnType, Fault, Field, Reject, RejectKind, Schema, SinkStep, change};

use crate::Format;

/// The columns that a sink writes, and their format.
pub struct SinkSchema {
    /// The input's columns, then the change column if there is one.
    pub schema: Schema,
    /// How many plain columns those are made of, counting each field of a struct.
    pub leaves: usize,
    pub format: Format,
    /// Every update has both halves, so an update-after alone adds a row and replaces none.
    pub retracts: bool,
    change_column: bool,
}

impl SinkSchema {
    pub fn new(step: SinkStep<'_>, format: Format) -> Result<Self, Fault> {
        let (mut schema, change_column) = (step.schema.to_vec(), step.spec.change_column.as_ref());
        if let Some(name) = change_column.filter(|name| schema.iter().any(|field| field.name == **name)) {
            return Err(Fault::refused(format!("`change-column` {name:?} is already a column; choose another name")));
        }
        schema.extend(change_column.map(|name| Field::new(name, ColumnType::String)));
        match schema.len() {
            count if count != 1 && format.sole_column.is_some() && format.writer.is_some() => {
                Err(Fault::refused(format!(
                    "the {} format writes one column, and this sink has {count}; choose one with `select`",
                    format.name
                )))
            }
            0 if format.has_header => {
                Err(Fault::refused("this format needs at least one column; name one in `select`"))
            }
            _ => Ok(Self {
                leaves: schema.iter().map(|field| leaves(field.column_type)).sum(),
                schema,
                format,
                retracts: step.changes == Changes::Retract,
                change_column: change_column.is_some(),
            }),
        }
    }
}

fn leaves(column_type: ColumnType) -> usize {
    match column_type {
        ColumnType::List(item) => leaves(*item),
        ColumnType::Struct(fields) => fields.iter().map(|field| leaves(field.column_type)).sum(),
        _ => 1,
    }
}

/// Turns one subtask's batches into batches of a [`SinkSchema`]. For a format of changes it keeps both halves of
/// an update in one batch, by holding back an update-before that comes last.
pub struct Intake {
    change_column: bool,
    pairs_updates: bool,
    held: Option<Batch>,
}

impl Intake {
    pub fn new(layout: &SinkSchema) -> Self {
        Self { change_column: layout.change_column, pairs_updates: layout.format.has_changes, held: None }
    }

    /// Says whether it keeps the halves of an update together, whatever the format.
    pub fn pairing_updates(self, pairs_updates: bool) -> Self {
        Self { pairs_updates, ..self }
    }

    /// The rows to write now, which may be none.
    pub fn accept(&mut self, batch: &Batch) -> Result<Batch, Fault> {
        let mut batch = Batch { times: None, ..batch.clone() };
        if self.change_column {
            let names = (0..batch.rows).map(|row| change::NAMES[usize::from(batch.change(row))]);
            batch.columns.push(Arc::new(StringArray::from_iter_values(names)));
        }
        if let Some(held) = self.held.take() {
            batch = Batch::concat(&[held, batch])?;
        }
        match batch.rows.checked_sub(1) {
            Some(last) if self.pairs_updates && batch.change(last) == change::UPDATE_BEFORE => {
                self.held = Some(batch.slice(last, 1));
                Ok(batch.slice(0, last))
            }
            _ => Ok(batch),
        }
    }

    /// The row held back, which must be written before a barrier passes.
    pub fn release(&mut self) -> Option<Batch> {
        self.held.take()
    }

    /// The row held back, if it is not to wait.
    pub fn release_if(&mut self, is_due: impl FnOnce(&Batch) -> bool) -> Option<Batch> {
        self.held.take_if(|held| is_due(held))
    }
}

/// One subtask's rejected rows. They go before any file is opened for them, so that none is empty.
#[derive(Default)]
pub struct Sieve {
    pub rejects: Vec<Reject>,
}

impl Sieve {
    /// The rows that `unfit` does not name. It has each in ascending order, with its cause.
    pub fn without(&mut self, layout: &SinkSchema, batch: &Batch, unfit: Vec<(usize, String)>) -> Result<Batch, Fault> {
        if unfit.is_empty() {
            return Ok(batch.clone());
        }
        let is_fit = |row: &usize| unfit.binary_search_by_key(row, |(row, _)| *row).is_err();
        let rest = batch.take(&(0..batch.rows).filter(is_fit).map(|row| row as u32).collect())?;
        self.rejects.extend(unfit.into_iter().map(|(row, error)| {
            let record = Some(row_json(&layout.schema[..batch.columns.len()], &batch.columns, row));
            Reject { kind: RejectKind::Output, error, location: None, record, raw: None }
        }));
        Ok(rest)
    }
}
