//! How a checkpoint holds the rows that wait.
//!
//! Most leave before a barrier comes, so they are encoded only then. Each key group has one entry: a list of a
//! [`Header`] and rows, each of which has its place in line, its event time and its change kind before its columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use serde::{Deserialize, Serialize};
use wasmill_api::{Batch, Changes, ColumnType, Fault, Field, Schema, change};
use wasmill_plan::{Input, Step};
use wasmill_state::{Encoder, EntryId, Scope, Store, Value, decode, hash_key};

use crate::stored::{columns_by_name, locate, malformed, push_item, retyped};

const LEADING_COLUMNS: usize = 3;

#[derive(Serialize, Deserialize)]
struct Header {
    /// The first key group of the subtask that wrote it. Places count within one subtask.
    line: u32,
    /// That at which the oldest row came.
    watermark: i64,
    /// See [`super::suspicion::Evidence`].
    witness: Option<Vec<u8>>,
    columns: Schema,
}

/// What is stored beside the rows.
pub(super) struct Notes {
    /// No row is later at this one than it was.
    pub watermark: i64,
    pub witness: Option<Vec<u8>>,
}

/// Replaces the store's entries with `batches`, which are in order.
pub(super) fn store(
    store: &mut Store,
    input: &Input,
    Notes { watermark, witness }: Notes,
    batches: impl Iterator<Item = Batch>,
) {
    let old: Vec<EntryId> = store.iter().map(|(id, _)| id).collect();
    old.into_iter().for_each(|id| drop(store.remove(id)));
    let scope = store.scope().clone();
    let header = Header { line: scope.owned.start, watermark, witness, columns: input.schema.clone() };
    let header = serde_json::to_vec(&header).expect("a header has text for keys");
    let (mut entries, mut place) = (BTreeMap::<u32, (Vec<u8>, Vec<u8>)>::new(), 0);
    let (mut key, mut encoded) = (if input.keyed { Vec::new() } else { own_key(&scope) }, Vec::new());
    for batch in batches {
        let leading = |value: &dyn Fn(usize) -> i64| Arc::new(Int64Array::from_iter_values((0..batch.rows).map(value)));
        let mut columns: Vec<ArrayRef> = vec![
            leading(&|row| place + row as i64),
            leading(&|row| batch.times.as_ref().map_or(0, |times| times[row])),
            leading(&|row| batch.change(row).into()),
        ];
        columns.extend_from_slice(&batch.columns);
        let key_columns = batch.project(&input.key).columns;
        let (keys, values) = (Encoder::keys(&key_columns), Encoder::values(&columns));
        for row in 0..batch.rows {
            if input.keyed {
                keys.encode(row, &mut key);
            }
            let (_, list) = entries.entry(scope.groups.group(hash_key(&key))).or_insert_with(|| (key.clone(), vec![]));
            if list.is_empty() {
                push_item(list, &[&header]);
            }
            values.encode(row, &mut encoded);
            push_item(list, &[&encoded]);
        }
        place += batch.rows as i64;
    }
    entries.values().for_each(|(key, list)| _ = store.insert(key, &[], Value::plain(list)));
}

/// Some key of the subtask's first group, so that its rows stay together in a rescale.
fn own_key(scope: &Scope) -> Vec<u8> {
    let mut keys = (0u64..).map(u64::to_le_bytes);
    keys.find(|key| scope.groups.group(hash_key(key)) == scope.owned.start).expect("every group has keys").to_vec()
}

/// The rows of a restored store, in order.
pub(super) fn load(store: &Store, step: &Step) -> Result<Option<(Batch, Notes)>, Fault> {
    let (input, mut items) = (&step.inputs[0], Vec::new());
    let (mut batches, mut places, mut notes) = (Vec::new(), Vec::new(), Notes { watermark: i64::MAX, witness: None });
    for (_, entry) in store.iter() {
        let list = entry.value().bytes;
        locate(list, &mut items)?;
        let (header, rows) = items.split_first().ok_or_else(malformed)?;
        let header: Header = serde_json::from_slice(&list[header.clone()]).map_err(|_| malformed())?;
        if let Some(change) = retyped(&header.columns, &input.schema) {
            return Err(Fault::refused(format!(
                "rows wait in it, but {change}. Undo the change until they have gone on, pass `--drop-state {}` to \
                 let them go, or start over with --fresh",
                step.name
            )));
        }
        let fields = [&vec![Field::new("", ColumnType::Int64); LEADING_COLUMNS], &header.columns[..]].concat();
        let columns = decode(&fields, rows.iter().map(|row| &list[row.clone()]))?;
        let leading = |index: usize| columns[index].as_primitive::<Int64Type>().values();
        let kind = |&kind: &i64| u8::try_from(kind).ok().filter(|&kind| kind <= change::DELETE).ok_or_else(malformed);
        let kinds = leading(2).iter().map(kind).collect::<Result<_, _>>()?;
        places.extend(leading(0).iter().map(|&place| (header.line, place)));
        notes = Notes { watermark: notes.watermark.min(header.watermark), witness: notes.witness.or(header.witness) };
        let (times, changes) = (input.timed.then(|| leading(1).clone()), Some(kinds));
        let changes = changes.filter(|_| input.changes != Changes::InsertOnly);
        let stored = Batch { rows: rows.len(), columns: columns[LEADING_COLUMNS..].to_vec(), times, changes };
        if let Some(new) = input.schema.iter().find(|it| !header.columns.contains(it)).filter(|_| batches.is_empty()) {
            tracing::warn!(
                "step `{}`: the rows that wait are older than `{}`, and have null in it",
                step.name,
                new.name
            );
        }
        batches.push(conform(stored, &header.columns, &input.schema));
    }
    if places.is_empty() {
        return Ok(None);
    }
    let mut order = Vec::from_iter(0..places.len() as u32);
    order.sort_by_key(|&row| places[row as usize]);
    Ok(Some((Batch::concat(&batches)?.take(&order.into())?, notes)))
}

/// Gives waiting rows the columns that arrive after a change to an earlier step.
pub(super) fn conform(rows: Batch, old: &[Field], new: &[Field]) -> Batch {
    Batch { columns: columns_by_name(rows.rows, &rows.columns, old, new), ..rows }
}
