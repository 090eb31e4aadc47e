//! Takes the rows that a sink cannot write out of a batch, for its `errors`.

use arrow_array::Array;
use wasmill_api::text::row_json;
use wasmill_api::{Batch, Fault, Reject, RejectKind, variable};
use wasmill_plan::{ColumnType, Format};

use super::changes::Layout;

/// One subtask's rejected rows. They go before any file is opened for them, so that none is empty.
#[derive(Default)]
pub(super) struct Sieve {
    pub rejects: Vec<Reject>,
}

impl Sieve {
    /// The rows that the layout's format can hold.
    pub fn by_format(&mut self, layout: &Layout, batch: &Batch) -> Result<Batch, Fault> {
        let unfit = if layout.format == Format::Lines { unfit_lines(layout, batch) } else { Vec::new() };
        self.without(layout, batch, unfit)
    }

    /// The rows that `unfit` does not name. It has each in ascending order, with its cause.
    pub fn without(&mut self, layout: &Layout, batch: &Batch, unfit: Vec<(usize, String)>) -> Result<Batch, Fault> {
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

/// The values that would not read back as they were written.
fn unfit_lines(layout: &Layout, batch: &Batch) -> Vec<(usize, String)> {
    let column = &batch.columns[0];
    // No other type is spelled with a line break.
    let data = variable(column).filter(|_| layout.schema[0].column_type != ColumnType::Json);
    let text =
        |start: usize, end: usize| data.map_or(&[][..], |(ends, data)| &data[ends[start] as usize..ends[end] as usize]);
    if column.null_count() == 0 && memchr::memchr2(b'\n', b'\r', text(0, batch.rows)).is_none() {
        return Vec::new();
    }
    let unfit = |row| {
        let what = match text(row, row + 1) {
            _ if column.is_null(row) => "a null",
            line if memchr::memchr2(b'\n', b'\r', line).is_some() => "a value with a line break",
            _ => return None,
        };
        Some((row, format!("the `lines` format cannot hold {what}, as `jsonl` and `csv` can")))
    };
    (0..batch.rows).filter_map(unfit).collect()
}
