//! The timers of one clock.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::Vacant;

use crate::disk::{DiskError, DiskResult, Order, Overflow};
use crate::record::{Malformed, Value};
use crate::small::Small;
use crate::store::{EntryId, Scope, Store};

/// About what a timer takes in the order, beyond what it would in a table.
const SLOT_BYTES: u64 = 56;

/// One pending timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timer<'a> {
    /// When it is due.
    pub time: i64,
    /// The encoded key.
    pub key: &'a [u8],
    /// Tells apart a key's timers of one time.
    pub tag: &'a [u8],
}

impl<'a> Timer<'a> {
    /// The timer that a stored key and subkey stand for: the subkey is the time, as 8 little-endian
    /// bytes, then the tag.
    pub fn stored(key: &'a [u8], subkey: &'a [u8]) -> Result<Self, Malformed> {
        let (time, tag) = subkey.split_first_chunk().ok_or(Malformed)?;
        Ok(Self { time: i64::from_le_bytes(*time), key, tag })
    }

    fn subkey(&self) -> Small {
        Small::concat(&self.time.to_le_bytes(), self.tag)
    }

    fn place(&self, id: EntryId) -> Place {
        Place { id, key_len: self.key.len() as u32 }
    }

    /// No encoded key is a prefix of another, so this is unique.
    fn order(&self) -> (i64, Small) {
        (self.time, Small::concat(self.key, self.tag))
    }
}

/// Timers in time order, unique by key, tag and time.
#[derive(Debug)]
pub struct Timers {
    store: Store,
    order: BTreeMap<(i64, Small), Place>,
}

/// With the length of its key, a timer can be read from the order alone.
#[derive(Clone, Copy, Debug)]
struct Place {
    id: EntryId,
    key_len: u32,
}

impl Timers {
    /// No timers, over a new store.
    pub fn new(name: impl Into<String>, scope: Scope) -> Self {
        Self { store: Store::new(name, scope), order: BTreeMap::new() }
    }

    /// The entries, to snapshot or load.
    pub fn store_mut(&mut self) -> &mut Store {
        &mut self.store
    }

    /// Rebuilds the order after a restore.
    pub fn reindex(&mut self) -> Result<(), Malformed> {
        let timers = self.store.iter().map(|(id, entry)| {
            Timer::stored(entry.key(), entry.subkey()).map(|timer| (timer.order(), timer.place(id)))
        });
        self.order = timers.collect::<Result<_, _>>()?;
        Ok(())
    }

    /// About how much memory they take.
    pub fn memory_bytes(&self) -> u64 {
        self.store.memory_bytes() + self.order.len() as u64 * SLOT_BYTES
    }

    /// Lets them be kept on disk.
    pub fn use_disk(&mut self, overflow: &Overflow) {
        self.store.use_disk(overflow, Order::ByTime);
    }

    /// Moves every timer to disk, if there is one.
    pub fn evict(&mut self) -> DiskResult<()> {
        if self.store.uses_disk() {
            self.store.evict()?;
            self.order.clear();
        }
        Ok(())
    }

    /// Sets a timer, unless it is set already.
    pub fn set(&mut self, timer: Timer<'_>) -> DiskResult<()> {
        if let Vacant(place) = self.order.entry(timer.order()) {
            let subkey = timer.subkey();
            place.insert(timer.place(match self.store.shelved(timer.key, &subkey)? {
                Some(entry) => self.store.admit(entry),
                None => self.store.insert(timer.key, &subkey, Value::plain(&[])),
            }));
        }
        Ok(())
    }

    /// Deletes a timer, if it is set.
    pub fn delete(&mut self, timer: Timer<'_>) -> DiskResult<()> {
        let name = timer.order();
        // One that has just fired is nearly always the first, which needs no search.
        let first = self.order.first_entry().filter(|first| *first.key() == name).map(|first| first.remove());
        let id = match first.or_else(|| self.order.remove(&name)) {
            None => self.store.shelved(timer.key, &timer.subkey())?.map(|entry| self.store.admit(entry)),
            Some(held) => Some(held.id),
        };
        id.map(|id| self.store.remove(id));
        Ok(())
    }

    /// The time of the earliest timer. While some are on disk it may be too early, until [`Self::fetch_due`].
    pub fn earliest(&self) -> Option<i64> {
        let held = self.order.first_key_value().map(|((time, _), _)| *time);
        held.into_iter().chain(self.store.earliest_shelved()).min()
    }

    /// Brings the first `count` timers at or before `now` into memory.
    pub fn fetch_due(&mut self, now: i64, count: usize) -> DiskResult<()> {
        while self.store.earliest_shelved().is_some_and(|time| time <= now) && self.due(now).nth(count - 1).is_none() {
            for entry in self.store.take_front(count, |time| time <= now)? {
                let timer = Timer::stored(entry.key(), entry.subkey()).map_err(|_| DiskError::damaged())?;
                let (name, key_len) = (timer.order(), timer.key.len() as u32);
                self.order.entry(name).or_insert_with(|| Place { id: self.store.admit(entry), key_len });
            }
        }
        Ok(())
    }

    /// The timers at or before `now`, earliest first, as far as they have been fetched. They stay set until deleted.
    pub fn due(&self, now: i64) -> impl Iterator<Item = Timer<'_>> {
        let front = self.store.front();
        let is_next = move |time: i64, name: &[u8]| time <= now && front.is_none_or(|front| (time, name) < front);
        self.order.iter().take_while(move |((time, name), _)| is_next(*time, name)).map(|((time, name), place)| {
            // It is about to be deleted.
            self.store.prefetch(place.id);
            let (key, tag) = name.split_at(place.key_len as usize);
            Timer { time: *time, key, tag }
        })
    }
}
