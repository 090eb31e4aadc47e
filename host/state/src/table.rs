//! Entries found by key and subkey.

use crate::disk::{DiskResult, sort_for_disk};
use crate::hasher::{KeyHasher, Keys};
use crate::index::{Index, NO_ENTRY, PREFETCH_FROM_ENTRIES, PREFETCH_RUN};
use crate::record::Value;
use crate::store::{Entry, EntryId, Scope, Store, Sweep};

/// A store under a hash index.
#[derive(Debug)]
pub struct Table {
    store: Store,
    index: Index,
    hasher: KeyHasher,
}

impl Table {
    /// An empty table over a new store.
    pub fn new(name: impl Into<String>, scope: Scope) -> Self {
        Self { hasher: scope.hasher(), store: Store::new(name, scope), index: Index::with_room(0) }
    }

    /// The hash that the other methods take.
    #[inline(always)]
    pub fn hash(&self, key: &[u8], subkey: &[u8]) -> u64 {
        self.hasher.hash(key, subkey)
    }

    /// The entries.
    #[inline(always)]
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The entries, to update, snapshot or load. Adding or removing one here bypasses the index.
    #[inline(always)]
    pub fn store_mut(&mut self) -> &mut Store {
        &mut self.store
    }

    /// Rebuilds the index after a restore.
    pub fn reindex(&mut self) {
        self.index = Index::with_room(self.store.len_in_memory());
        for (id, entry) in self.store.iter() {
            self.index.insert(self.hasher.hash(entry.key(), entry.subkey()), id);
        }
    }

    /// Moves every entry to disk, if the store has one. No id stays valid.
    pub fn evict(&mut self) -> DiskResult<()> {
        // It is about to fill up again.
        let held = self.store.len_in_memory();
        self.store.evict()?;
        if self.store.uses_disk() {
            self.index = Index::with_room(held);
        }
        Ok(())
    }

    /// Brings an entry into memory, where the other methods look. Returns its id if it came from disk.
    #[inline]
    pub fn fetch(&mut self, hash: u64, key: &[u8], subkey: &[u8]) -> DiskResult<Option<EntryId>> {
        if !self.store.uses_disk() || self.find(hash, key, subkey).is_some() {
            return Ok(None);
        }
        Ok(self.store.shelved(key, subkey)?.map(|entry| self.admit_new(hash, entry)))
    }

    /// Fetches the entry, with an empty subkey, of each key. Returns those that came from disk.
    pub fn fetch_all(&mut self, keys: &Keys) -> DiskResult<Vec<EntryId>> {
        if !self.store.has_shelved() {
            return Ok(Vec::new());
        }
        let mut missing = Vec::new();
        self.find_all(keys, |index, id| missing.extend(id.is_none().then_some(index)));
        sort_for_disk(&mut missing, |&index| keys.get(index));
        let mut fetched = Vec::new();
        for index in missing {
            // A key may be listed twice.
            fetched.extend(self.fetch(keys.hashes()[index], keys.get(index), &[])?);
        }
        Ok(fetched)
    }

    /// In a store ordered by time, fetches up to `limit` of the earliest entries whose time `is_due`.
    pub fn fetch_due(&mut self, limit: usize, is_due: impl Fn(i64) -> bool) -> DiskResult<Vec<EntryId>> {
        Ok(self.store.take_front(limit, is_due)?.into_iter().filter_map(|entry| self.admit(entry)).collect())
    }

    /// Takes in a copy that was just read from disk, unless the entry is in memory.
    pub fn admit(&mut self, entry: Entry) -> Option<EntryId> {
        let hash = self.hash(entry.key(), entry.subkey());
        self.find(hash, entry.key(), entry.subkey()).is_none().then(|| self.admit_new(hash, entry))
    }

    #[inline]
    fn admit_new(&mut self, hash: u64, entry: Entry) -> EntryId {
        let id = self.store.admit(entry);
        self.index.insert(hash, id);
        id
    }

    /// The entry in memory with this key and subkey, expired or not.
    #[inline(always)]
    pub fn find(&self, hash: u64, key: &[u8], subkey: &[u8]) -> Option<EntryId> {
        self.index.find(
            hash,
            #[inline(always)]
            |id| self.store.get(id).is_named(key, subkey),
        )
    }

    /// Shows `visit` the index and entry, with an empty subkey, of each key in order.
    #[inline(always)]
    pub fn find_all(&self, keys: &Keys, mut visit: impl FnMut(usize, Option<EntryId>)) {
        debug_assert_eq!(keys.hasher(), &self.hasher);
        let (is_large, mut guesses) = (self.store.len_in_memory() >= PREFETCH_FROM_ENTRIES, [NO_ENTRY; PREFETCH_RUN]);
        for (run, hashes) in keys.hashes().chunks(PREFETCH_RUN).enumerate() {
            self.guess_all(hashes, &mut guesses, is_large);
            for (index, (&hash, &guess)) in (run * PREFETCH_RUN..).zip(hashes.iter().zip(&guesses)) {
                let key = keys.get(index);
                let found = match guess {
                    NO_ENTRY => None,
                    id if self.store.get(id).is_named(key, &[]) => Some(id),
                    _ => self.find_past_twin(hash, key),
                };
                visit(index, found);
            }
        }
    }

    /// Requests the memory that later lookups will need, from a loop over `hashes` now at `index`.
    #[inline]
    pub fn prefetch_ahead(&self, hashes: &[u64], index: usize) {
        if index.is_multiple_of(PREFETCH_RUN) && self.store.len_in_memory() >= PREFETCH_FROM_ENTRIES {
            self.guess_all(&hashes[index..hashes.len().min(index + PREFETCH_RUN)], &mut [NO_ENTRY; PREFETCH_RUN], true);
        }
    }

    /// Finds the first entry with each hash, and requests its memory if the table `is_large`.
    #[inline(never)]
    fn guess_all(&self, hashes: &[u64], guesses: &mut [EntryId], is_large: bool) {
        self.index.guess_all(hashes, guesses, is_large);
        if is_large {
            self.store.prefetch_all(&guesses[..hashes.len()]);
        }
    }

    /// The lookup for a key that shares its half of a hash with another.
    #[cold]
    #[inline(never)]
    fn find_past_twin(&self, hash: u64, key: &[u8]) -> Option<EntryId> {
        self.find(hash, key, &[])
    }

    /// Adds an entry. The caller knows that none has this key and subkey.
    #[inline]
    pub fn insert(&mut self, hash: u64, key: &[u8], subkey: &[u8], value: Value<'_>) -> EntryId {
        let id = self.store.insert(key, subkey, value);
        self.index.insert(hash, id);
        id
    }

    /// Removes a live entry, and returns it.
    pub fn remove(&mut self, id: EntryId) -> Entry {
        let entry = self.store.remove(id);
        let hash = self.hash(entry.key(), entry.subkey());
        self.index.replace(hash, id, None);
        entry
    }

    /// Looks at about `budget` entries, and removes those that have expired.
    pub fn expire(&mut self, now: i64, budget: usize) -> DiskResult<()> {
        for id in self.store.sweep(now, budget) {
            self.remove(id);
        }
        for entry in self.store.sweep_shelved(Sweep::Expiry, budget, budget, |entry| entry.is_expired(now))?.0 {
            self.admit(entry).map(|id| self.remove(id));
        }
        Ok(())
    }

    /// Removes some of the entries, at most `limit`, and returns them. `next` is where the last call got to, or zero.
    pub fn remove_some(&mut self, limit: usize, next: &mut EntryId) -> DiskResult<Vec<Entry>> {
        let mut ids: Vec<EntryId> = self.store.iter_from(*next).map(|(id, _)| id).take(limit).collect();
        *next = ids.last().map_or(0, |last| last + 1);
        if self.store.len_in_memory() == 0 {
            let (shelved, _) = self.store.sweep_shelved(Sweep::Clearing, limit, limit, |_| true)?;
            ids.extend(shelved.into_iter().filter_map(|entry| self.admit(entry)));
        }
        Ok(ids.into_iter().map(|id| self.remove(id)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::key::{KeyGroups, hash_key};

    /// How many buckets past its home the average key lies, in a table of this seed.
    fn mean_distance(keys: &[Vec<u8>], seed: u64) -> f64 {
        let mut table = Table::new("t", Scope { seed, ..Scope::keyed(KeyGroups::new(1), 0, 1) });
        for key in keys {
            table.insert(table.hash(key, &[]), key, &[], Value::plain(&[]));
        }
        table.index.distance() as f64 / keys.len() as f64
    }

    #[test]
    fn keys_that_share_their_whole_stored_hash_are_spread() {
        // XXH3 multiplies each word, XORed with its public secret, by the next, which a zero wipes out.
        let secret = 0xbe4b_a423_396c_feb8_u64;
        let key = |number: u64| [secret, number, 0, 0].map(u64::to_le_bytes).concat();
        let keys: Vec<Vec<u8>> = (0..5_000).map(key).collect();
        assert!(keys.iter().all(|key| hash_key(key) == hash_key(&keys[0])));
        assert!((0..8).all(|seed| mean_distance(&keys, seed) < 1.0));
    }

    #[test]
    fn keys_that_crowd_under_one_seed_are_spread_under_another() {
        let (known, word_key) = (KeyHasher::new(1), |word: i64| [&[1][..], &word.to_le_bytes()].concat());
        let crowds = |&word: &i64| known.hash_word(word) & (0x3f << 58 | 0x3e0 << 32) == 0;
        let keys: Vec<Vec<u8>> = (0..).filter(crowds).take(200).map(word_key).collect();
        assert!(mean_distance(&keys, 1) > 50.0);
        assert!((2..10).all(|seed| mean_distance(&keys, seed) < 1.0));
    }
}
