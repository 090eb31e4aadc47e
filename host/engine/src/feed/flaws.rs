//! Sets aside the rows that were read but cannot be used.

use std::collections::BTreeMap;

use wasmill_api::text::row_json;
use wasmill_api::{Batch, Fault, Field, Reject, RejectKind, SplitReader, change};

/// By row, what is wrong with it.
pub(super) type Flaws = BTreeMap<usize, (RejectKind, String)>;

/// Moves the flawed rows of what `reader` has just read to `rejects`.
pub(super) fn set_aside(
    flaws: Flaws,
    schema: &[Field],
    reader: &dyn SplitReader,
    batch: Batch,
    rejects: &mut Vec<Reject>,
) -> Result<Batch, Fault> {
    if flaws.is_empty() {
        return Ok(batch);
    }
    // What names a row's kept values goes with that row.
    let is_orphan = |row: usize| {
        let is_new = |&next: &usize| matches!(batch.change(next), change::INSERT | change::UPDATE_AFTER);
        batch.change(row) == change::KEPT && (row..batch.rows).find(is_new).is_some_and(|it| flaws.contains_key(&it))
    };
    let kept = (0..batch.rows).filter(|&row| !flaws.contains_key(&row) && !is_orphan(row));
    let kept = kept.map(|row| row as u32).collect();
    rejects.extend(flaws.into_iter().map(|(row, (kind, error))| {
        let (location, record) = (Some(reader.locate(row)), Some(row_json(schema, &batch.columns, row)));
        Reject { kind, error, location, record, raw: None }
    }));
    batch.take(&kept)
}
