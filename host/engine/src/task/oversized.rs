//! Keeps a row that is too large to reach another machine, or whose key is too long for the next step's
//! disk, from stopping its job.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray, StringArray};
use wasmill_api::guest::Failure;
use wasmill_api::text::row_json;
use wasmill_api::{Batch, Fault, Reject, RejectKind, display_size};
use wasmill_plan::Port;
use wasmill_state::long_keys;

use super::outlet::Outlet;
use crate::context::Context;
use crate::exchange::{Message, Rows};
use crate::feed::Outbox;
use crate::portion::MAX_CROSSING_BYTES;

/// More than a message spends on each column's name and padding, and on itself.
const COLUMN_BYTES: usize = 1 << 10;
const MESSAGE_BYTES: usize = 4 << 10;
/// What is kept of each value of an error that is too large. All its columns then fit.
const ERROR_VALUE_BYTES: usize = 1 << 20;

/// Replaces each such row in a subtask's outbox with one for its `errors`.
pub(super) fn set_aside(outbox: &mut Outbox, outlets: &[Outlet], cx: &mut Context) -> Result<(), Fault> {
    let mut index = 0;
    while let Some((port, message)) = outbox.get_mut(index) {
        index += 1;
        // A lookup table crosses whole or not at all.
        let (&mut Some(port), Message::Rows(Rows { batch, is_table: false, read_at })) = (port, message) else {
            continue;
        };
        let is_too_large = |rows: &Batch| {
            let mut crossing = outlets.iter().filter(|outlet| outlet.crosses && outlet.port == port);
            crossing.any(|outlet| crossing_bytes(&rows.project(&outlet.columns)) > MAX_CROSSING_BYTES)
        };
        let suspects = if is_too_large(batch) { 0..batch.rows as u32 } else { 0..0 };
        let large: Vec<u32> = suspects.filter(|&row| is_too_large(&batch.slice(row as usize, 1))).collect();
        if port == Port::Errors {
            if !large.is_empty() {
                batch.columns = batch.columns.iter().map(|column| cut(column, &large)).collect();
            }
            continue;
        }
        let mut failures: BTreeMap<usize, Failure> = large.iter().map(|&row| (row as usize, too_large())).collect();
        for outlet in outlets.iter().filter(|outlet| outlet.port == port && !outlet.stored_key.is_empty()) {
            failures.extend(long_keys(&batch.project(&outlet.stored_key).columns, batch.rows));
        }
        if failures.is_empty() {
            continue;
        }
        let fit: Vec<u32> = (0..batch.rows as u32).filter(|&row| !failures.contains_key(&(row as usize))).collect();
        for (row, Failure { kind, message, .. }) in failures {
            let record = cx.step.output(port).map(|output| row_json(&output.schema, &batch.columns, row));
            cx.reject(Reject { kind, error: message, location: None, record, raw: None });
        }
        let read_at = *read_at;
        if fit.is_empty() {
            index -= 1;
            outbox.remove(index);
        } else {
            *batch = batch.take(&fit.into())?;
        }
        let errors = cx.finish_call(0)?.into_iter();
        outbox.splice(index..index, errors.map(|(port, batch)| (Some(port), Message::Rows(Rows::new(batch, read_at)))));
    }
    Ok(())
}

fn too_large() -> Failure {
    let limit = display_size(MAX_CROSSING_BYTES as u64);
    let message = format!("it is too large to cross to the next stage: the limit in a cluster is {limit}");
    Failure { kind: RejectKind::Output, message, row: None }
}

fn crossing_bytes(batch: &Batch) -> usize {
    batch.bytes() + batch.columns.len() * COLUMN_BYTES + MESSAGE_BYTES
}

/// A column of errors, with only the start of the values in these rows, which ascend.
fn cut(column: &ArrayRef, rows: &[u32]) -> ArrayRef {
    let most = |row: u32| if rows.binary_search(&row).is_ok() { ERROR_VALUE_BYTES } else { usize::MAX };
    match column.as_string_opt::<i32>() {
        Some(texts) => {
            let values = texts.iter().zip(0..);
            Arc::new(StringArray::from_iter(
                values.map(|(text, row)| text.map(|text| &text[..text.floor_char_boundary(most(row))])),
            ))
        }
        None => {
            let values = column.as_binary::<i32>().iter().zip(0..);
            Arc::new(BinaryArray::from_iter(values.map(|(raw, row)| raw.map(|raw| &raw[..raw.len().min(most(row))]))))
        }
    }
}
