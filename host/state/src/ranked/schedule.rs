//! The rows that are still to fall due, in memory and on disk. It is derived from a store, so it is in no snapshot.

use super::{PLACE_BYTES, Place};
use crate::disk::{DiskAgenda, DiskError, DiskResult, Overflow};
use crate::maps::Maps;
use crate::queue::TimeQueue;
use crate::small::Small;
use crate::store::{Entry, EntryId, Store};

/// What a row takes in the queue.
const QUEUED_BYTES: u64 = 16;

#[derive(Debug, Default)]
pub(super) struct Schedule {
    /// The rows that have come since the last eviction.
    queue: TimeQueue,
    queued: usize,
    /// The others, each under its key and subkey.
    agenda: Option<DiskAgenda>,
}

impl Schedule {
    pub fn use_disk(&mut self, overflow: &Overflow) {
        self.agenda.get_or_insert_with(|| DiskAgenda::new(overflow));
    }

    pub fn memory_bytes(&self) -> u64 {
        self.queued as u64 * QUEUED_BYTES + self.agenda.as_ref().map_or(0, DiskAgenda::memory_bytes)
    }

    #[inline]
    pub fn push(&mut self, time: i64, id: EntryId) {
        self.queue.push(time, id);
        self.queued += 1;
    }

    /// Lists on disk rows that are not in the queue.
    pub fn list<'a>(&mut self, rows: impl Iterator<Item = &'a Entry>) -> DiskResult<()> {
        let Some(agenda) = &mut self.agenda else { return Ok(()) };
        let names = Vec::from_iter(rows.map(|row| (Place::of(row).rank, Small::concat(row.key(), row.subkey()))));
        agenda.add(names.iter().map(|(time, name)| (*time, &name[..], 0)).collect())
    }

    /// Moves the queue to disk, if there is one, while its ids still hold.
    pub fn evict(&mut self, store: &Store) -> DiskResult<()> {
        if self.agenda.is_none() {
            return Ok(());
        }
        let mut queue = std::mem::take(&mut self.queue);
        self.queued = 0;
        self.list(std::iter::from_fn(|| queue.pop(i64::MAX)).map(|(_, id)| store.get(id)))
    }

    /// No later than the earliest time.
    #[inline]
    pub fn earliest(&self) -> Option<i64> {
        self.queue.earliest().into_iter().chain(self.agenda.as_ref().and_then(DiskAgenda::earliest)).min()
    }

    /// Takes from whichever of the two is earlier, as far as the other. At equal times the disk's rows came first.
    pub fn take(&mut self, until: i64, limit: usize, maps: &mut Maps, ids: &mut Vec<EntryId>) -> DiskResult<()> {
        let (held, listed) = (self.queue.earliest(), self.agenda.as_ref().and_then(DiskAgenda::earliest));
        match (&mut self.agenda, listed) {
            (Some(agenda), Some(listed)) if held.is_none_or(|held| listed <= held) => {
                for (name, _) in agenda.take(held.map_or(until, |held| held.min(until)), limit)? {
                    let (key, subkey) = name.split_last_chunk::<PLACE_BYTES>().ok_or_else(DiskError::damaged)?;
                    ids.extend(maps.fetch(key, subkey)?);
                }
            }
            _ => {
                let until = listed.map_or(until, |listed| until.min(listed - 1));
                ids.extend(std::iter::from_fn(|| self.queue.pop(until)).take(limit).map(|(_, id)| id));
                self.queued -= ids.len();
            }
        }
        Ok(())
    }
}
