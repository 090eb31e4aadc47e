//! An ordered map under each key.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::ops::Bound;

use hashbrown::HashMap;

use crate::disk::DiskResult;
use crate::record::Value;
use crate::small::Small;
use crate::store::{Entry, EntryId, Scope, Store, Sweep};

/// About what the index takes for each key, most of it a tree's first node, and for each entry.
const MAP_BYTES: u64 = 400;
const SLOT_BYTES: u64 = 40;
/// A map that is cleared is read from disk in pieces of this many entries, as it may not fit in memory.
const CLEARED_AT_ONCE: usize = 256;

type Map = BTreeMap<Small, EntryId>;

/// The entries of each key, in the byte order of their subkeys.
#[derive(Debug)]
pub struct Maps {
    store: Store,
    /// No map in it is empty.
    index: HashMap<Small, Map>,
}

impl Maps {
    /// Empty maps over a new store.
    pub fn new(name: impl Into<String>, scope: Scope) -> Self {
        Self { store: Store::new(name, scope), index: HashMap::new() }
    }

    /// The entries.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The entries, to update, snapshot or load. Adding or removing one here bypasses the index.
    pub fn store_mut(&mut self) -> &mut Store {
        &mut self.store
    }

    /// Rebuilds the index after a restore.
    pub fn reindex(&mut self) {
        self.index.clear();
        for (id, entry) in self.store.iter() {
            map_of(&mut self.index, entry.key()).insert(entry.subkey().into(), id);
        }
    }

    /// About how much memory they take.
    pub fn memory_bytes(&self) -> u64 {
        self.store.memory_bytes() + self.index.len() as u64 * MAP_BYTES + self.store.len_in_memory() as u64 * SLOT_BYTES
    }

    /// Moves every entry to disk, if the store has one. No id stays valid.
    pub fn evict(&mut self) -> DiskResult<()> {
        if self.store.uses_disk() {
            self.store.evict()?;
            self.index = HashMap::new();
        }
        Ok(())
    }

    /// One entry, expired or not, from wherever it is.
    #[inline]
    pub fn get(&self, key: &[u8], subkey: &[u8]) -> DiskResult<Option<Cow<'_, Entry>>> {
        match self.find(key, subkey) {
            Some(id) => Ok(Some(Cow::Borrowed(self.store.get(id)))),
            None => Ok(self.store.shelved(key, subkey)?.map(Cow::Owned)),
        }
    }

    /// Shows `visit` a key's entries from `start` up to but not including `end`, expired or not and
    /// wherever they are, until it returns false.
    pub fn scan(
        &self,
        key: &[u8],
        start: &[u8],
        end: Option<&[u8]>,
        reverse: bool,
        mut visit: impl FnMut(&Entry) -> bool,
    ) -> DiskResult<()> {
        let mut held = directed(self.ids(key, start, end), reverse).map(|id| self.store.get(id)).peekable();
        for copy in directed(self.store.shelved_range(key, start, end), reverse) {
            let (copy, mut is_outdated) = (copy?, false);
            let comes_after = if reverse { Ordering::Less } else { Ordering::Greater };
            while let Some(entry) = held.next_if(|entry| entry.subkey().cmp(copy.subkey()) != comes_after) {
                is_outdated = entry.subkey() == copy.subkey();
                if !visit(entry) {
                    return Ok(());
                }
            }
            if !is_outdated && !visit(&copy) {
                return Ok(());
            }
        }
        held.all(visit);
        Ok(())
    }

    /// Brings an entry into memory, and returns its id if there is one.
    pub fn fetch(&mut self, key: &[u8], subkey: &[u8]) -> DiskResult<Option<EntryId>> {
        match self.find(key, subkey) {
            None => Ok(self.store.shelved(key, subkey)?.and_then(|entry| self.admit(entry))),
            found => Ok(found),
        }
    }

    /// Brings a key's first `count` entries into memory, or more.
    pub fn fetch_first(&mut self, key: &[u8], count: usize) -> DiskResult<()> {
        let copies: Vec<Entry> = self.store.shelved_range(key, &[], None).take(count).collect::<Result<_, _>>()?;
        for entry in copies {
            self.admit(entry);
        }
        Ok(())
    }

    /// Takes in a copy that was just read from disk, unless the entry is in memory.
    pub fn admit(&mut self, entry: Entry) -> Option<EntryId> {
        match map_of(&mut self.index, entry.key()).entry(entry.subkey().into()) {
            Occupied(_) => None,
            Vacant(place) => Some(*place.insert(self.store.admit(entry))),
        }
    }

    /// The id of one entry in memory, expired or not.
    pub fn find(&self, key: &[u8], subkey: &[u8]) -> Option<EntryId> {
        self.index.get(key)?.get(subkey).copied()
    }

    /// The number of a key's entries in memory, expired or not.
    pub fn len_of(&self, key: &[u8]) -> usize {
        self.index.get(key).map_or(0, Map::len)
    }

    /// The ids of a key's entries in memory from `start` up to but not including `end`, expired or not.
    pub fn ids<'a>(
        &'a self,
        key: &[u8],
        start: &[u8],
        end: Option<&[u8]>,
    ) -> impl DoubleEndedIterator<Item = EntryId> + use<'a> {
        let map = self.index.get(key).filter(|_| end.is_none_or(|end| start < end));
        let bounds = (Bound::Included(start), end.map_or(Bound::Unbounded, Bound::Excluded));
        map.map(|map| map.range::<[u8], _>(bounds)).unwrap_or_default().map(|(_, &id)| id)
    }

    /// Adds or replaces an entry.
    pub fn put(&mut self, key: &[u8], subkey: &[u8], value: Value<'_>) -> DiskResult<()> {
        if self.store.uses_disk() {
            self.fetch(key, subkey)?;
        }
        match map_of(&mut self.index, key).entry(subkey.into()) {
            Occupied(known) => self.store.update(*known.get(), value),
            Vacant(place) => drop(place.insert(self.store.insert(key, subkey, value))),
        }
        Ok(())
    }

    /// Removes an entry and returns it, if there is one.
    pub fn remove(&mut self, key: &[u8], subkey: &[u8]) -> DiskResult<Option<Entry>> {
        if self.store.uses_disk() {
            self.fetch(key, subkey)?;
        }
        Ok(self.unlink(key, subkey).map(|id| self.store.remove(id)))
    }

    /// Removes all of a key's entries.
    pub fn clear(&mut self, key: &[u8]) -> DiskResult<()> {
        for id in self.index.remove(key).unwrap_or_default().into_values() {
            self.store.remove(id);
        }
        let mut start = Small::default();
        while self.store.has_shelved() {
            let copies = self.store.shelved_range(key, &start, None).take(CLEARED_AT_ONCE);
            let copies: Vec<Entry> = copies.collect::<Result<_, _>>()?;
            let next = copies.get(CLEARED_AT_ONCE - 1).map(|last| last.subkey().into());
            for entry in copies {
                let id = self.store.admit(entry);
                self.store.remove(id);
            }
            let Some(next) = next else { break };
            start = next;
            self.store.write_removals()?;
        }
        Ok(())
    }

    /// Removes the entries in memory that `unwanted` picks.
    pub fn remove_where(&mut self, unwanted: impl Fn(&Entry) -> bool) {
        let ids = self.store.iter().filter(|(_, entry)| unwanted(entry)).map(|(id, _)| id).collect();
        self.remove_all(ids);
    }

    /// Looks at about `budget` entries, and removes those that have expired.
    pub fn expire(&mut self, now: i64, budget: usize) -> DiskResult<()> {
        let mut ids = self.store.sweep(now, budget);
        let (copies, _) = self.store.sweep_shelved(Sweep::Expiry, budget, budget, |entry| entry.is_expired(now))?;
        ids.extend(copies.into_iter().filter_map(|entry| self.admit(entry)));
        self.remove_all(ids);
        Ok(())
    }

    /// Removes live entries.
    pub fn remove_all(&mut self, ids: Vec<EntryId>) {
        for id in ids {
            let entry = self.store.remove(id);
            self.unlink(entry.key(), entry.subkey());
        }
    }

    fn unlink(&mut self, key: &[u8], subkey: &[u8]) -> Option<EntryId> {
        let map = self.index.get_mut(key)?;
        let id = map.remove(subkey)?;
        if map.is_empty() {
            self.index.remove(key);
        }
        Some(id)
    }
}

fn directed<T>(mut items: impl DoubleEndedIterator<Item = T>, reverse: bool) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || if reverse { items.next_back() } else { items.next() })
}

fn map_of<'a>(index: &'a mut HashMap<Small, Map>, key: &[u8]) -> &'a mut Map {
    use hashbrown::hash_map::EntryRef::{Occupied, Vacant};
    match index.entry_ref(key) {
        Occupied(known) => known.into_mut(),
        Vacant(place) => place.insert_with_key(key.into(), Map::new()),
    }
}
