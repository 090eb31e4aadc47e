//! Gives each key one row, from a changelog whose changes to a key may have come by several paths.
//!
//! Each path keeps its own order, but a row's retraction on one may come after its successor on
//! another. So a key holds all the rows that were added and not yet retracted, and the newest counts.

use wasmill_api::{Batch, Fault, change};
use wasmill_plan::Port;
use wasmill_state::{Encoder, Order, Overflow, Scope, Store, Table, Value};

use super::Operator;
use super::normalize::{Changed, changelog};
use crate::context::Context;
use crate::stored::{LENGTH_BYTES, locate, push_item};

/// A true key has at most one live row for each path. Every change to a key copies all its rows.
const MAX_LIVE_ROWS: usize = 1024;

/// One subtask of the step that the planner puts before a sink of upserts.
pub(crate) struct Reconcile {
    /// Each key's live rows, oldest first, each after its length.
    live: Table,
    /// The last row gave an update's before-image. A call may end between the two halves.
    is_mid_update: bool,
}

impl Reconcile {
    pub fn new(scope: Scope) -> Self {
        Self { live: Table::new("live-rows", scope), is_mid_update: false }
    }
}

impl Operator for Reconcile {
    fn process(&mut self, input: usize, batch: &Batch, cx: &mut Context) -> Result<usize, Fault> {
        let input = &cx.step.inputs[input];
        let key_columns = batch.project(&input.key).columns;
        let (keys, values) = (Encoder::keys(&key_columns), Encoder::values(&batch.columns));
        let (mut key, mut given, mut list, mut rows) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut out: Vec<Changed> = Vec::with_capacity(batch.rows);
        for row in 0..batch.rows {
            keys.encode(row, &mut key);
            values.encode(row, &mut given);
            let hash = self.live.hash(&key, &[]);
            let is_mid_update = std::mem::take(&mut self.is_mid_update);
            self.live.fetch(hash, &key, &[])?;
            let id = self.live.find(hash, &key, &[]);
            list.clear();
            if let Some(id) = id {
                list.extend_from_slice(self.live.store().get(id).value().bytes);
            }
            locate(&list, &mut rows)?;
            let mut emit = |kind, bytes: &[u8]| out.push((row, kind, bytes.into()));
            let kind = batch.change(row);
            if matches!(kind, change::INSERT | change::UPDATE_AFTER) {
                if rows.len() >= MAX_LIVE_ROWS {
                    return Err(Fault::lasting(format!(
                        "more than {MAX_LIVE_ROWS} rows have the same key at once. The sink's `key` must identify a \
                         row, and each retraction must equal the row that it takes back; or set `change-column`, to \
                         write the changes as they are"
                    )));
                }
                if let Some(newest) = rows.last() {
                    emit(change::UPDATE_BEFORE, &list[newest.clone()]);
                }
                let is_update = !rows.is_empty() || (is_mid_update && kind == change::UPDATE_AFTER);
                emit(if is_update { change::UPDATE_AFTER } else { change::INSERT }, &given);
                push_item(&mut list, &[&given]);
            } else {
                let found = rows.iter().position(|live| list[live.clone()] == given);
                match (found, &rows[..]) {
                    // A row that is not known may have been written before the job's state began.
                    (_, []) | (Some(_), [_]) => {
                        self.is_mid_update = kind == change::UPDATE_BEFORE;
                        emit(kind, &given);
                    }
                    (Some(index), [.., next, _]) if index + 1 == rows.len() => {
                        emit(change::UPDATE_BEFORE, &given);
                        emit(change::UPDATE_AFTER, &list[next.clone()]);
                    }
                    _ => {}
                }
                let Some(index) = found else { continue };
                list.drain(rows[index].start - LENGTH_BYTES..rows[index].end);
            }
            match id {
                Some(id) if list.is_empty() => drop(self.live.remove(id)),
                Some(id) => self.live.store_mut().update(id, Value::plain(&list)),
                None => drop(self.live.insert(hash, &key, &[], Value::plain(&list))),
            }
        }
        cx.pass(Port::Main, changelog(&out, &input.schema, batch)?)?;
        Ok(batch.rows)
    }

    fn stores(&mut self) -> Vec<&mut Store> {
        vec![self.live.store_mut()]
    }

    fn restored(&mut self, _watermark: i64) -> Result<(), Fault> {
        self.live.reindex();
        Ok(())
    }

    fn use_disk(&mut self, overflow: &Overflow) {
        self.live.store_mut().use_disk(overflow, Order::ByKey);
    }

    fn evict(&mut self) -> Result<(), Fault> {
        Ok(self.live.evict()?)
    }
}
