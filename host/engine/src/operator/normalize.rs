//! Turns upserts into a full changelog, by remembering each key's last row.

use arrow_array::Array;
use wasmill_api::guest::Failure;
use wasmill_api::{Batch, Fault, Field, RejectKind, change, placeholders};
use wasmill_checkpoint::restore::PastRows;
use wasmill_plan::Port;
use wasmill_state::{Encoder, EntryId, Order, Overflow, Scope, Small, Store, Table, Value, decode};

use super::Operator;
use crate::context::Context;
use crate::stored::by_name;

/// Few, since rows may be large.
const TRUNCATED_AT_ONCE: usize = 512;

/// The output for sinks that keep a table by the key. It also has the deletes of rows that were never stored.
const EVERY_DELETE: Port = Port::Side(1);

/// The input row that caused a change, its kind, and the encoded row.
pub(super) type Changed = (usize, u8, Small);

/// Each change takes the event time of its cause in `batch`.
pub(super) fn changelog(changes: &[Changed], fields: &[Field], batch: &Batch) -> Result<Batch, Fault> {
    Ok(Batch {
        rows: changes.len(),
        columns: decode(fields, changes.iter().map(|(_, _, row)| &row[..]))?,
        times: batch.times.as_ref().map(|times| changes.iter().map(|&(row, ..)| times[row]).collect()),
        changes: Some(changes.iter().map(|&(_, kind, _)| kind).collect()),
    })
}

/// One subtask of the step that the planner puts after an upsert source.
pub(crate) struct Normalize {
    rows: Table,
    /// The before-image that the last row gave. A call may end between the two halves of an update.
    before: Option<Small>,
    /// The columns that keep their stored values in the next row that is no retraction.
    kept: Vec<usize>,
    /// Its source gives Debezium's events, in which a placeholder is never a value.
    is_change_feed: bool,
    has_placeholders: bool,
    history: PastRows,
    /// How far a truncate has got.
    cleared: EntryId,
}

impl Normalize {
    pub fn new(scope: Scope, is_change_feed: bool, history: PastRows) -> Self {
        let rows = Table::new("rows", scope);
        Self { rows, before: None, kept: Vec::new(), is_change_feed, has_placeholders: true, history, cleared: 0 }
    }

    /// With `names_kept_values`, as its source's ability of that name, no value is a placeholder.
    pub fn literal(self, names_kept_values: bool) -> Self {
        Self { has_placeholders: !names_kept_values, ..self }
    }

    /// A stored row, with the present columns.
    #[inline]
    fn row_of(&self, stored: Value<'_>, fields: &[Field]) -> Result<Small, Fault> {
        self.history
            .earlier
            .get(stored.version as usize)
            .map_or_else(|| Ok(stored.bytes.into()), |old| by_name(stored.bytes, old, fields))
    }

    /// Deletes some of the rows, and takes the truncate at the start of `batch` once none is left.
    fn truncate(&mut self, batch: &Batch, fields: &[Field], cx: &mut Context) -> Result<usize, Fault> {
        if self.history.is_partial {
            let message = "the table was truncated, but the job's state is older than this step, which does not have \
                           every row; start over with --fresh"
                .into();
            cx.reject_row(0, batch, 0, Failure { kind: RejectKind::Decode, message, row: None });
            return Ok(1);
        }
        let removed = self.rows.remove_some(TRUNCATED_AT_ONCE, &mut self.cleared)?;
        let deletes = removed.iter().map(|entry| Ok((0, change::DELETE, self.row_of(entry.value(), fields)?)));
        let out: Vec<Changed> = deletes.collect::<Result<_, Fault>>()?;
        give(changelog(&out, fields, batch)?, cx)?;
        Ok(self.rows.store().is_empty().into())
    }
}

fn give(rows: Batch, cx: &mut Context) -> Result<(), Fault> {
    if cx.step.output(EVERY_DELETE).is_some() {
        cx.pass(EVERY_DELETE, rows.clone())?;
    }
    cx.pass(Port::Main, rows)
}

/// Gives the `unchanged` columns of the encoded row `new` their values in `old`. Returns one that is null there, which
/// no large value is: the row was stored before the job read that column.
#[cold]
fn fill(new: &mut Vec<u8>, old: &[u8], fields: &[Field], unchanged: &[usize]) -> Result<Option<usize>, Fault> {
    let (mut columns, old) = (decode(fields, [&new[..]].into_iter())?, decode(fields, [old].into_iter())?);
    unchanged.iter().for_each(|&column| columns[column] = old[column].clone());
    Encoder::values(&columns).encode(0, new);
    Ok(unchanged.iter().copied().find(|&column| old[column].is_null(0)))
}

fn unstored_value(field: &Field) -> Failure {
    let message = format!(
        "the update has left out the value of `{}`, and its row was stored before the job read that column; start over \
         with --fresh, or leave the column out",
        field.name
    );
    Failure { kind: RejectKind::Decode, message, row: None }
}

fn unknown_row() -> Failure {
    let message = "the update has no `before`, and the job's state is older than this step, which does not have the row \
                   to retract; start over with --fresh";
    Failure { kind: RejectKind::Decode, message: message.into(), row: None }
}

fn unknown_value(field: &Field) -> Failure {
    let message = format!(
        "the update has left out the value of `{}`, and no row with this key is stored, as when an update changes the \
         key; have the database log whole rows (in Postgres, REPLICA IDENTITY FULL), or leave the column out",
        field.name
    );
    Failure { kind: RejectKind::Decode, message, row: None }
}

impl Operator for Normalize {
    fn process(&mut self, input: usize, batch: &Batch, cx: &mut Context) -> Result<usize, Fault> {
        let step = cx.step.clone();
        let input = &step.inputs[input];
        let rows = (0..batch.rows).take_while(|&row| batch.change(row) != change::TRUNCATE).count();
        if rows == 0 {
            return self.truncate(batch, &input.schema, cx);
        }
        let key_columns = batch.project(&input.key).columns;
        let (keys, values) = (Encoder::keys(&key_columns), Encoder::values(&batch.columns));
        let placeholders = if self.has_placeholders { placeholders(&batch.columns) } else { Vec::new() };
        // The first `fresh` rows insert new keys, as a snapshot's do, and go on as they are.
        let (mut key, mut new, mut fresh) = (Vec::new(), Vec::new(), 0);
        let (mut out, mut placeholders) = (Vec::<Changed>::new(), &placeholders[..]);
        // The places in `out` of the deletes of rows that were never stored.
        let (mut strays, gives_strays) = (Vec::new(), step.output(EVERY_DELETE).is_some());
        let hash_of = |row| {
            keys.encode(row, &mut key);
            self.rows.hash(&key, &[])
        };
        let hashes: Vec<u64> = (0..rows).map(hash_of).collect();
        for (row, &hash) in hashes.iter().enumerate() {
            self.rows.prefetch_ahead(&hashes, row);
            if batch.change(row) == change::KEPT {
                let is_kept = |column: &usize| batch.columns[*column].is_valid(row) && !input.key.contains(column);
                self.kept = (0..batch.columns.len()).filter(is_kept).collect();
                continue;
            }
            keys.encode(row, &mut key);
            values.encode(row, &mut new);
            self.rows.fetch(hash, &key, &[])?;
            let (before, kind, id) = (self.before.take(), batch.change(row), self.rows.find(hash, &key, &[]));
            let unchanged;
            (unchanged, placeholders) = placeholders.split_at(placeholders.partition_point(|(at, _)| *at == row));
            let old = id.map(|id| self.row_of(self.rows.store().get(id).value(), &input.schema)).transpose()?;
            if !matches!(kind, change::INSERT | change::UPDATE_AFTER) {
                // A before-image may name another key than the row that follows, so it deletes.
                id.map(|id| self.rows.remove(id));
                let old =
                    old.or_else(|| (self.history.is_partial && kind != change::TOMBSTONE).then(|| new[..].into()));
                self.before = old.as_ref().filter(|_| kind == change::UPDATE_BEFORE || !self.kept.is_empty()).cloned();
                if old.is_none() && gives_strays && kind == change::DELETE {
                    strays.push(out.len());
                    out.push((row, kind, new[..].into()));
                }
                out.extend(old.map(|old| (row, kind.min(change::DELETE), old)));
                continue;
            }
            let before = before.filter(|_| kind == change::UPDATE_AFTER || !self.kept.is_empty());
            self.kept.extend(unchanged.iter().map(|&(_, column)| column));
            let failure = match (old.as_deref().or(before.as_deref()), &self.kept[..]) {
                (None, _) if self.history.is_partial && kind == change::UPDATE_AFTER => Some(unknown_row()),
                (None, [column, ..]) if self.is_change_feed => Some(unknown_value(&input.schema[*column])),
                (Some(old), kept @ [_, ..]) => fill(&mut new, old, &input.schema, kept)?
                    .filter(|_| !self.has_placeholders)
                    .map(|column| unstored_value(&input.schema[column])),
                _ => None,
            };
            let is_fresh = row == fresh && kind == change::INSERT && id.is_none() && self.kept.is_empty();
            self.kept.clear();
            if let Some(failure) = failure {
                cx.reject_row(0, batch, row, failure);
                continue;
            }
            let value = Value { version: self.history.earlier.len() as u32, ..Value::plain(&new) };
            match id {
                Some(id) => self.rows.store_mut().update(id, value),
                None => _ = self.rows.insert(hash, &key, &[], value),
            }
            if is_fresh {
                fresh += 1;
                continue;
            }
            let is_update = id.is_some() || (before.is_some() && kind == change::UPDATE_AFTER);
            let kind = if is_update { change::UPDATE_AFTER } else { change::INSERT };
            out.extend(old.map(|old| (row, change::UPDATE_BEFORE, old)));
            out.push((row, kind, new[..].into()));
        }
        give(Batch { changes: None, ..batch.slice(0, fresh) }, cx)?;
        if strays.is_empty() {
            return give(changelog(&out, &input.schema, batch)?, cx).map(|()| rows);
        }
        cx.pass(EVERY_DELETE, changelog(&out, &input.schema, batch)?)?;
        let known = out.into_iter().enumerate().filter(|(at, _)| strays.binary_search(at).is_err());
        cx.pass(Port::Main, changelog(&Vec::from_iter(known.map(|(_, change)| change)), &input.schema, batch)?)?;
        Ok(rows)
    }

    fn stores(&mut self) -> Vec<&mut Store> {
        vec![self.rows.store_mut()]
    }

    fn restored(&mut self, _watermark: i64) -> Result<(), Fault> {
        self.rows.reindex();
        Ok(())
    }

    fn use_disk(&mut self, overflow: &Overflow) {
        self.rows.store_mut().use_disk(overflow, Order::ByKey);
    }

    fn evict(&mut self) -> Result<(), Fault> {
        Ok(self.rows.evict()?)
    }
}
