//! Takes the rows that a sink cannot write out of a batch, for its `errors`.

use wasmill_api::text::row_json;
use wasmill_api::{Batch, Fault, Reject, RejectKind};

use crate::SinkSchema;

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
