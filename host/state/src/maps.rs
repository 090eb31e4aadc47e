//! An ordered map under each key.

use std::collections::BTreeMap;
use std::ops::Bound;

use hashbrown::HashMap;

use crate::record::Value;
use crate::small::Small;
use crate::store::{Entry, EntryId, Scope, Store};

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

    /// One entry, expired or not.
    pub fn get(&self, key: &[u8], subkey: &[u8]) -> Option<&Entry> {
        self.find(key, subkey).map(|id| self.store.get(id))
    }

    /// The id of one entry, expired or not.
    pub fn find(&self, key: &[u8], subkey: &[u8]) -> Option<EntryId> {
        self.index.get(key)?.get(subkey).copied()
    }

    /// The number of a key's entries, expired or not.
    pub fn len_of(&self, key: &[u8]) -> usize {
        self.index.get(key).map_or(0, Map::len)
    }

    /// A key's entries from `start` up to but not including `end`, expired or not.
    pub fn range<'a>(
        &'a self,
        key: &[u8],
        start: &[u8],
        end: Option<&[u8]>,
    ) -> impl DoubleEndedIterator<Item = &'a Entry> + use<'a> {
        self.ids(key, start, end).map(|id| self.store.get(id))
    }

    /// The ids of the entries of [`Self::range`].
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
    pub fn put(&mut self, key: &[u8], subkey: &[u8], value: Value<'_>) {
        use std::collections::btree_map::Entry::{Occupied, Vacant};
        match map_of(&mut self.index, key).entry(subkey.into()) {
            Occupied(known) => self.store.update(*known.get(), value),
            Vacant(place) => drop(place.insert(self.store.insert(key, subkey, value))),
        }
    }

    /// Removes an entry and returns it, if there is one.
    pub fn remove(&mut self, key: &[u8], subkey: &[u8]) -> Option<Entry> {
        let id = self.unlink(key, subkey)?;
        Some(self.store.remove(id))
    }

    /// Removes all of a key's entries.
    pub fn clear(&mut self, key: &[u8]) {
        for id in self.index.remove(key).unwrap_or_default().into_values() {
            self.store.remove(id);
        }
    }

    /// Removes the entries that `unwanted` picks.
    pub fn remove_where(&mut self, unwanted: impl Fn(&Entry) -> bool) {
        let ids = self.store.iter().filter(|(_, entry)| unwanted(entry)).map(|(id, _)| id).collect();
        self.remove_all(ids);
    }

    /// Looks at about `budget` entries, and removes those that have expired.
    pub fn expire(&mut self, now: i64, budget: usize) {
        let ids = self.store.sweep(now, budget);
        self.remove_all(ids);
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

fn map_of<'a>(index: &'a mut HashMap<Small, Map>, key: &[u8]) -> &'a mut Map {
    use hashbrown::hash_map::EntryRef::{Occupied, Vacant};
    match index.entry_ref(key) {
        Occupied(known) => known.into_mut(),
        Vacant(place) => place.insert_with_key(key.into(), Map::new()),
    }
}
