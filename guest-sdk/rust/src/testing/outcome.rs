//! What a test gets back.

use std::collections::BTreeMap;

use super::recorder::{self, Telemetry};
use super::table::{Record, Schema, position, project};
use crate::binding::Binding;
use crate::bindings::wire::Column;
use crate::view::ColumnView;
use crate::{Change, Row, Timestamp};

/// The rows of one output, with the columns that it keeps from their parents.
pub struct Output {
    schema: Schema,
    records: Vec<Record>,
    columns: Vec<Column>,
}

impl Output {
    pub(super) fn new(schema: Schema, records: Vec<Record>) -> Self {
        Self { columns: project(&schema, &records, &schema), schema, records }
    }

    /// Its rows, read by field name into any row type. Panics if the type does not fit.
    pub fn rows<'a, R: Row<'a>>(&'a self) -> Vec<R> {
        let count = self.records.len();
        let view = |field: &crate::field::FieldSpec| {
            let index = position(&self.schema, field.name);
            let binding = Binding::new(field, field.name, self.schema[index].1).unwrap_or_else(|why| panic!("{why}"));
            let view = ColumnView::bound(&self.columns[index], &binding);
            assert!(binding.first_bad_null(&view, field.name, count).is_none(), "column {:?} has a null", field.name);
            view
        };
        let views: Vec<_> = R::FIELDS.iter().map(view).collect();
        (0..count).map(|row| R::read(&views, row)).collect()
    }

    /// The names of its columns.
    pub fn columns(&self) -> Vec<&str> {
        self.schema.iter().map(|(name, _)| name.as_str()).collect()
    }

    /// Each row's event time; empty if the step has none.
    pub fn times(&self) -> Vec<Timestamp> {
        self.records.iter().filter_map(|record| record.time).collect()
    }

    /// Each row's change kind.
    pub fn changes(&self) -> Vec<Change> {
        self.records.iter().map(|record| record.change).collect()
    }
}

/// A row or timer that failed, and so would go to `STEP.errors`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejected {
    /// Its index among the rows pushed, or among the timers fired.
    pub index: usize,
    /// The error's or the panic's message.
    pub message: String,
}

/// All that came of some rows or timers.
#[non_exhaustive]
pub struct Outcome {
    /// The main output.
    pub main: Output,
    /// The side outputs, by name.
    pub sides: BTreeMap<String, Output>,
    /// What failed, in order.
    pub errors: Vec<Rejected>,
    /// What was logged and measured.
    pub telemetry: Telemetry,
}

impl Outcome {
    pub(super) fn new(main: Output, sides: BTreeMap<String, Output>, errors: Vec<Rejected>) -> Self {
        Self { main, sides, errors, telemetry: recorder::take() }
    }

    /// The main output's rows. Panics if anything failed; `main.rows()` does not.
    #[track_caller]
    pub fn rows<'a, R: Row<'a>>(&'a self) -> Vec<R> {
        assert!(self.errors.is_empty(), "the operator failed: {:?}", self.errors);
        self.main.rows()
    }
}
