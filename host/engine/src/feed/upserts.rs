//! What only the rows of a source of upserts need.

use arrow_array::{Array, TimestampMicrosecondArray};
use wasmill_api::{Batch, Field, RejectKind, Upserts, change};

use super::flaws::Flaws;

/// Rows with a null in their primary key, which would all replace each other.
pub(super) fn null_keys(upserts: &Upserts, schema: &[Field], batch: &Batch) -> Flaws {
    let mut flaws = Flaws::new();
    for &column in upserts.primary_key.iter().filter(|&&column| batch.columns[column].null_count() > 0) {
        let error = format!("the primary key, column `{}`, is null; check its name and `from`", schema[column].name);
        let nulls = (0..batch.rows).filter(|&row| batch.columns[column].is_null(row));
        for row in nulls.filter(|&row| batch.change(row) != change::TRUNCATE) {
            // An update goes whole.
            let first = row - usize::from(row > 0 && batch.change(row - 1) == change::UPDATE_BEFORE);
            let last = row + usize::from(batch.change(row) == change::UPDATE_BEFORE);
            flaws.extend((first..=last.min(batch.rows - 1)).map(|half| (half, (RejectKind::Decode, error.clone()))));
        }
    }
    flaws
}

/// A retraction may hold only its key, with null or 1970 for its time. So a delete is no earlier than the rows before
/// it, whose times have reached `greatest`, and a before-image takes its update's. Times after `latest` do not count.
pub(super) fn times(
    column: &TimestampMicrosecondArray,
    batch: &Batch,
    mut greatest: i64,
    latest: i64,
) -> TimestampMicrosecondArray {
    let own = |row: usize| (row < column.len() && column.is_valid(row)).then(|| column.value(row));
    let time = |row: usize| {
        let earlier = Some(greatest).filter(|&time| time > i64::MIN);
        let time = match batch.change(row) {
            change::INSERT | change::UPDATE_AFTER => own(row),
            change::UPDATE_BEFORE => own(row + 1).or(own(row)),
            _ => own(row).max(earlier).or(Some(0)),
        };
        greatest = greatest.max(time.filter(|&time| time <= latest).unwrap_or(i64::MIN));
        time
    };
    (0..batch.rows).map(time).collect()
}
