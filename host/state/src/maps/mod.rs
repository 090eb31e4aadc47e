//! An ordered map under each key.

mod directory;
mod list;

use std::borrow::Cow;
use std::cmp::Ordering;

use self::directory::Directory;
use crate::disk::{DiskResult, sort_for_disk};
use crate::hasher::Keys;
use crate::record::Value;
use crate::small::Small;
use crate::store::{Entry, EntryId, Scope, Store, Sweep};

/// A map that is cleared is read from disk in pieces of this many entries, as it may not fit in memory.
const CLEARED_AT_ONCE: usize = 256;
/// A map with larger values than this is not fetched on the chance that it is read.
const FETCHED_MAP_BYTES: usize = 4096;

/// The entries of each key, in the byte order of their subkeys.
#[derive(Debug)]
pub struct Maps {
    store: Store,
    directory: Directory,
}

impl Maps {
    /// Empty maps over a new store.
    pub fn new(name: impl Into<String>, scope: Scope) -> Self {
        Self { directory: Directory::new(scope.hasher()), store: Store::new(name, scope) }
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
        self.directory = Directory::new(self.store.scope().hasher());
        for id in Vec::from_iter(self.store.iter().map(|(id, _)| id)) {
            let [key, subkey] = [Entry::key, Entry::subkey].map(|part| Small::from(part(self.store.get(id))));
            self.directory.find_or_add(self.hash(&key), &key, &subkey, &mut self.store, |_| id);
        }
    }

    /// About how much memory they take.
    pub fn memory_bytes(&self) -> u64 {
        self.store.memory_bytes() + self.directory.memory_bytes()
    }

    /// Moves every entry to disk, if the store has one. No id stays valid.
    pub fn evict(&mut self) -> DiskResult<()> {
        if self.store.uses_disk() {
            self.store.evict()?;
            self.reindex();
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
        visit: impl FnMut(&Entry) -> bool,
    ) -> DiskResult<()> {
        self.scan_hashed(self.hash(key), key, start, end, reverse, visit)
    }

    #[inline]
    pub(crate) fn scan_hashed(
        &self,
        hash: u64,
        key: &[u8],
        start: &[u8],
        end: Option<&[u8]>,
        reverse: bool,
        mut visit: impl FnMut(&Entry) -> bool,
    ) -> DiskResult<()> {
        let mut held = directed(self.ids_hashed(hash, key, start, end), reverse).map(|id| self.store.get(id));
        if !self.store.has_shelved() {
            held.all(visit);
            return Ok(());
        }
        let mut held = held.peekable();
        for copy in self.store.shelved_range(key, start, end, reverse) {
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
        let copies: Vec<Entry> =
            self.store.shelved_range(key, &[], None, false).take(count).collect::<Result<_, _>>()?;
        for entry in copies {
            self.admit(entry);
        }
        Ok(())
    }

    /// Brings into memory the maps that have at most `most` entries on disk, and says for each key whether it has.
    pub fn fetch_small(&mut self, keys: &Keys, most: usize) -> DiskResult<Vec<bool>> {
        let (mut are_whole, mut slots, mut copies) =
            (vec![false; keys.len()], Vec::from_iter(0..keys.len()), Vec::new());
        sort_for_disk(&mut slots, |&slot| keys.get(slot));
        for slot in slots {
            if self.len_of(keys.get(slot)) > most {
                continue;
            }
            let mut bytes = 0;
            for copy in self.store.shelved_range(keys.get(slot), &[], None, false) {
                let copy = copy?;
                bytes += copy.value().bytes.len();
                copies.push(copy);
                if copies.len() > most || bytes > FETCHED_MAP_BYTES {
                    break;
                }
            }
            are_whole[slot] = copies.len() <= most && bytes <= FETCHED_MAP_BYTES;
            copies.drain(..).filter(|_| are_whole[slot]).for_each(|copy| _ = self.admit(copy));
        }
        Ok(are_whole)
    }

    /// Takes in a copy that was just read from disk, unless the entry is in memory.
    pub fn admit(&mut self, entry: Entry) -> Option<EntryId> {
        let (name, key_len) = (Small::concat(entry.key(), entry.subkey()), entry.key().len());
        let (key, subkey) = name.split_at(key_len);
        let admit = |store: &mut Store| store.admit(entry);
        let (id, is_new) = self.directory.find_or_add(self.hash(key), key, subkey, &mut self.store, admit);
        is_new.then_some(id)
    }

    /// Requests the memory of the small maps of at most [`crate::PREFETCH_RUN`] keys, by their hashes.
    pub fn prefetch(&self, hashes: &[u64]) {
        self.directory.prefetch(hashes, &self.store);
    }

    /// The id of one entry in memory, expired or not.
    pub fn find(&self, key: &[u8], subkey: &[u8]) -> Option<EntryId> {
        self.directory.find(key, subkey, &self.store)
    }

    /// The number of a key's entries in memory, expired or not.
    pub fn len_of(&self, key: &[u8]) -> usize {
        self.directory.range(self.hash(key), key, &[], None, &self.store).0
    }

    /// A key's entries in memory, expired or not, unless there are more than `most`.
    #[inline]
    pub fn small(&self, key: &[u8], most: usize) -> Option<impl Iterator<Item = &Entry>> {
        let (len, ids) = self.directory.range(self.hash(key), key, &[], None, &self.store);
        (len <= most).then(|| ids.map(|id| self.store.get(id)))
    }

    /// The ids of a key's entries in memory from `start` up to but not including `end`, expired or not.
    pub fn ids<'a>(
        &'a self,
        key: &[u8],
        start: &[u8],
        end: Option<&[u8]>,
    ) -> impl DoubleEndedIterator<Item = EntryId> + use<'a> {
        self.ids_hashed(self.hash(key), key, start, end)
    }

    /// What the `hashed` methods take beside a key.
    #[inline(always)]
    pub(crate) fn hash(&self, key: &[u8]) -> u64 {
        self.directory.hash(key)
    }

    #[inline]
    pub(crate) fn ids_hashed<'a>(
        &'a self,
        hash: u64,
        key: &[u8],
        start: &[u8],
        end: Option<&[u8]>,
    ) -> impl DoubleEndedIterator<Item = EntryId> + use<'a> {
        self.directory.range(hash, key, start, end, &self.store).1
    }

    /// Adds an entry. The caller knows that none has this key and subkey.
    #[inline]
    pub(crate) fn insert_hashed(&mut self, hash: u64, key: &[u8], subkey: &[u8], value: Value<'_>) -> EntryId {
        self.directory.find_or_add(hash, key, subkey, &mut self.store, |store| store.insert(key, subkey, value)).0
    }

    /// Removes a live entry.
    #[inline]
    pub(crate) fn remove_hashed(&mut self, hash: u64, id: EntryId) {
        let entry = self.store.get(id);
        self.directory.remove(hash, entry.key(), entry.subkey(), &self.store);
        self.store.remove(id);
    }

    /// Adds or replaces an entry, or without a value removes it. If it was on disk, it must have been fetched.
    #[inline]
    pub fn write(&mut self, key: &[u8], subkey: &[u8], value: Option<Value<'_>>) {
        let hash = self.hash(key);
        let Some(value) = value else {
            return drop(self.directory.remove(hash, key, subkey, &self.store).map(|id| self.store.remove(id)));
        };
        let insert = |store: &mut Store| store.insert(key, subkey, value);
        if let (id, false) = self.directory.find_or_add(hash, key, subkey, &mut self.store, insert) {
            self.store.update(id, value);
        }
    }

    /// Adds or replaces an entry, wherever it is.
    pub fn put(&mut self, key: &[u8], subkey: &[u8], value: Value<'_>) -> DiskResult<()> {
        if self.store.has_shelved() {
            self.fetch(key, subkey)?;
        }
        self.write(key, subkey, Some(value));
        Ok(())
    }

    /// Removes an entry and returns it, if there is one.
    pub fn remove(&mut self, key: &[u8], subkey: &[u8]) -> DiskResult<Option<Entry>> {
        if self.store.has_shelved() {
            self.fetch(key, subkey)?;
        }
        Ok(self.directory.remove(self.hash(key), key, subkey, &self.store).map(|id| self.store.remove(id)))
    }

    /// Removes all of a key's entries.
    pub fn clear(&mut self, key: &[u8]) -> DiskResult<()> {
        for id in self.directory.clear(key, &self.store) {
            self.store.remove(id);
        }
        let mut start = Small::default();
        while self.store.has_shelved() {
            let copies = self.store.shelved_range(key, &start, None, false).take(CLEARED_AT_ONCE);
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
            self.remove_hashed(self.hash(self.store.get(id).key()), id);
        }
    }
}

fn directed<T>(mut items: impl DoubleEndedIterator<Item = T>, reverse: bool) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || if reverse { items.next_back() } else { items.next() })
}
