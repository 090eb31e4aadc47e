//! A window step's output, and the rows that a late row may have to retract.

use std::sync::Arc;

use arrow_array::{ArrayRef, TimestampMicrosecondArray};
use arrow_buffer::ScalarBuffer;
use wasmill_api::{Fault, Field, Schema, UTC, change};
use wasmill_plan::Port;
use wasmill_state::{Encoder, EntryId, Scope, Store, Table, Value, decode};

use super::agenda::Agenda;
use super::shape::Window;
use super::state::{at, stored_time};
use crate::aggregate::{Blobs, Finished};
use crate::context::{Context, Sources};

/// Gives the main output a row for each of `windows`.
pub(super) fn emit<'a>(
    keys: &[ArrayRef],
    windows: impl ExactSizeIterator<Item = &'a Window> + Clone,
    aggregates: Vec<ArrayRef>,
    changes: Option<ScalarBuffer<u8>>,
    cx: &mut Context,
) -> Result<(), Fault> {
    let column = |times: Vec<i64>| Arc::new(TimestampMicrosecondArray::from(times).with_timezone(UTC)) as ArrayRef;
    let starts = column(windows.clone().map(|window| window.start).collect());
    let ends = column(windows.clone().map(|window| window.end).collect());
    let times: Vec<i64> = windows.map(|window| window.end - 1).collect();
    let made: Vec<ArrayRef> = [starts, ends].into_iter().chain(aggregates).collect();
    cx.emit(Port::Main, times.len(), Sources { keys, made: &made, ..Sources::default() }, Some(times.into()), changes)
}

/// The last row of each fired window that still takes rows.
///
/// They are stored, not computed again, so that a retraction matches whatever the aggregate does.
pub(super) struct Results {
    /// The aggregates, under the key and the window's end.
    table: Table,
    fields: Schema,
    kept_past_end: i64,
    agenda: Agenda,
    /// When each entry expires. What `agenda` says otherwise is of an entry that was retracted.
    expiries: Vec<Option<i64>>,
    changelog: Changelog,
}

/// Rows on their way out.
#[derive(Default)]
struct Changelog {
    keys: Blobs,
    windows: Vec<Window>,
    aggregates: Blobs,
    changes: Vec<u8>,
}

impl Changelog {
    fn push(&mut self, change: u8, key: &[u8], window: &Window, aggregates: &[u8]) {
        self.keys.push(key);
        self.windows.push(*window);
        self.aggregates.push(aggregates);
        self.changes.push(change);
    }
}

impl Results {
    pub fn new(scope: Scope, fields: Schema, kept_past_end: i64) -> Self {
        let (agenda, expiries, changelog) = Default::default();
        Self { table: Table::new("window:results", scope), fields, kept_past_end, agenda, expiries, changelog }
    }

    /// Inserts, updates or deletes the rows of windows that have fired, each with its key.
    pub fn revise<'a>(
        &mut self,
        windows: impl Iterator<Item = (&'a [u8], &'a Window)>,
        finished: &Finished,
    ) -> Result<(), Fault> {
        let (encoder, mut new) = (Encoder::values(&finished.columns), Vec::new());
        for (row, (key, window)) in windows.enumerate() {
            if finished.is_void(row) {
                self.retract(key, window)?;
                continue;
            }
            encoder.encode(row, &mut new);
            if let Some(id) = self.find(key, window.end)? {
                self.changelog.push(change::UPDATE_BEFORE, key, window, self.table.store().get(id).value().bytes);
                self.changelog.push(change::UPDATE_AFTER, key, window, &new);
                self.table.store_mut().update(id, Value::plain(&new));
            } else {
                self.changelog.push(change::INSERT, key, window, &new);
                let subkey = window.end.to_le_bytes();
                let id = self.table.insert(self.table.hash(key, &subkey), key, &subkey, Value::plain(&new));
                self.schedule(id, window.end);
            }
        }
        Ok(())
    }

    /// Deletes a window's row, if it has one.
    pub fn retract(&mut self, key: &[u8], window: &Window) -> Result<(), Fault> {
        if let Some(id) = self.find(key, window.end)? {
            self.changelog.push(change::DELETE, key, window, self.table.remove(id).value().bytes);
            self.expiries[id as usize] = None;
        }
        Ok(())
    }

    /// Emits the changes made since the last flush.
    pub fn flush(&mut self, key_fields: &[Field], cx: &mut Context) -> Result<(), Fault> {
        if self.changelog.windows.is_empty() {
            return Ok(());
        }
        let Changelog { keys, windows, aggregates, changes } = std::mem::take(&mut self.changelog);
        let (keys, aggregates) = (decode(key_fields, keys.iter())?, decode(&self.fields, aggregates.iter())?);
        emit(&keys, windows.iter(), aggregates, Some(changes.into()), cx)
    }

    /// Forgets up to `limit` rows whose windows are closed at `until`.
    pub fn expire(&mut self, until: i64, mut limit: usize) -> Result<(), Fault> {
        if self.agenda.earliest().is_none_or(|time| time > until) {
            for id in self.table.fetch_due(limit, |end| end.saturating_add(self.kept_past_end) <= until)? {
                self.schedule(id, stored_time(self.table.store().get(id).subkey())?);
            }
        }
        while let Some((time, ids)) = self.agenda.take(until, &mut limit) {
            for id in ids {
                if self.expiries[id as usize].take_if(|expiry| *expiry == time).is_some() {
                    self.table.remove(id);
                }
            }
        }
        Ok(())
    }

    pub fn next_expiry(&self) -> Option<i64> {
        let shelved = self.table.store().earliest_shelved().map(|end| end.saturating_add(self.kept_past_end));
        self.agenda.earliest().into_iter().chain(shelved).min()
    }

    pub fn memory_bytes(&self) -> u64 {
        self.table.store().memory_bytes() + (self.expiries.capacity() * size_of::<Option<i64>>()) as u64
    }

    /// Moves every row to disk.
    pub fn evict(&mut self) -> Result<(), Fault> {
        (self.agenda, self.expiries) = Default::default();
        Ok(self.table.evict()?)
    }

    pub fn store_mut(&mut self) -> &mut Store {
        self.table.store_mut()
    }

    pub fn reindex(&mut self) -> Result<(), Fault> {
        self.table.reindex();
        let ends = self.table.store().iter().map(|(id, entry)| Ok((id, stored_time(entry.subkey())?)));
        for (id, end) in ends.collect::<Result<Vec<_>, Fault>>()? {
            self.schedule(id, end);
        }
        Ok(())
    }

    /// The row of a key's window, which is brought into memory.
    fn find(&mut self, key: &[u8], end: i64) -> Result<Option<EntryId>, Fault> {
        let subkey = end.to_le_bytes();
        let hash = self.table.hash(key, &subkey);
        if let Some(id) = self.table.fetch(hash, key, &subkey)? {
            self.schedule(id, end);
        }
        Ok(self.table.find(hash, key, &subkey))
    }

    fn schedule(&mut self, id: EntryId, end: i64) {
        let expiry = end.saturating_add(self.kept_past_end);
        *at(&mut self.expiries, id) = Some(expiry);
        self.agenda.push(expiry, id);
    }
}
