//! The timers of one clock.

use std::collections::BTreeMap;

use crate::record::{Malformed, Value};
use crate::small::Small;
use crate::store::{EntryId, Scope, Store};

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

    /// No encoded key is a prefix of another, so this is unique.
    fn order(&self) -> (i64, Small) {
        (self.time, Small::concat(self.key, self.tag))
    }
}

/// Timers in time order, unique by key, tag and time.
#[derive(Debug)]
pub struct Timers {
    store: Store,
    order: BTreeMap<(i64, Small), EntryId>,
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
        let timers = self.store.iter().map(|(id, entry)| Ok((Timer::stored(entry.key(), entry.subkey())?.order(), id)));
        self.order = timers.collect::<Result<_, _>>()?;
        Ok(())
    }

    /// Sets a timer, unless it is set already.
    pub fn set(&mut self, timer: Timer<'_>) {
        self.order.entry(timer.order()).or_insert_with(|| {
            self.store.insert(timer.key, &Small::concat(&timer.time.to_le_bytes(), timer.tag), Value::plain(&[]))
        });
    }

    /// Deletes a timer, if it is set.
    pub fn delete(&mut self, timer: Timer<'_>) {
        if let Some(id) = self.order.remove(&timer.order()) {
            self.store.remove(id);
        }
    }

    /// The time of the earliest timer.
    pub fn earliest(&self) -> Option<i64> {
        self.order.first_key_value().map(|((time, _), _)| *time)
    }

    /// The timers at or before `now`, earliest first. They stay set until deleted.
    pub fn due(&self, now: i64) -> impl Iterator<Item = Timer<'_>> {
        self.order.iter().take_while(move |((time, _), _)| *time <= now).map(|(&(time, _), &id)| {
            let entry = self.store.get(id);
            Timer { time, key: entry.key(), tag: &entry.subkey()[size_of::<i64>()..] }
        })
    }
}
