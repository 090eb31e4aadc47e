//! A hash index over a store, built to look up a whole batch of keys at once.
//!
//! It is our own because a general hash table can neither prefetch nor grow a piece at a time. The
//! `state` benchmark compares it with `hashbrown`.

use std::hint::select_unpredictable;

use crate::disk::DiskResult;
use crate::hasher::{KeyHasher, Keys};
use crate::prefetch::prefetch;
use crate::record::Value;
use crate::store::{Entry, EntryId, Scope, Store, Sweep};

/// Shards grow one at a time, so that growth pauses the data path only briefly.
const SHARDS: usize = 64;
/// The keys whose memory is requested together. A loop that does nothing else has many requests under way at once.
pub const PREFETCH_RUN: usize = 128;
/// A smaller table stays in the core's cache, where prefetching only costs.
const PREFETCH_FROM_ENTRIES: usize = 8192;

/// The upper half of a hash, above an id plus one. Zero is free.
type Bucket = u64;
/// What a free bucket holds in place of an id.
const NO_ENTRY: EntryId = EntryId::MAX;

#[derive(Debug)]
struct Shard {
    buckets: Box<[Bucket]>,
    len: usize,
}

impl Shard {
    #[inline(always)]
    fn home(&self, hash_or_bucket: u64) -> usize {
        (hash_or_bucket >> 32) as usize & (self.buckets.len() - 1)
    }

    #[inline(always)]
    fn next(&self, position: usize) -> usize {
        (position + 1) & (self.buckets.len() - 1)
    }

    /// The position and id of the first bucket with this hash that `accept` takes.
    #[inline(always)]
    fn probe(&self, hash: u64, mut accept: impl FnMut(EntryId) -> bool) -> Option<(usize, EntryId)> {
        let mut position = self.home(hash);
        loop {
            let bucket = self.buckets[position];
            if bucket == 0 {
                return None;
            }
            if bucket >> 32 == hash >> 32 && accept(bucket as EntryId - 1) {
                return Some((position, bucket as EntryId - 1));
            }
            position = self.next(position);
        }
    }

    /// The id in the first bucket with this hash, or [`NO_ENTRY`]. It seldom branches.
    #[inline(always)]
    fn guess(&self, hash: u64) -> EntryId {
        let home = self.home(hash);
        let [first, second] = [home, self.next(home)].map(|position| self.buckets[position]);
        let bucket = select_unpredictable((first >> 32 == hash >> 32) | (first == 0), first, second);
        if (bucket >> 32 == hash >> 32) | (bucket == 0) {
            return (bucket as EntryId).wrapping_sub(1);
        }
        self.probe(hash, |_| true).map_or(NO_ENTRY, |(_, id)| id)
    }

    #[inline]
    fn place(&mut self, bucket: Bucket) {
        let mut position = self.home(bucket);
        while self.buckets[position] != 0 {
            position = self.next(position);
        }
        self.buckets[position] = bucket;
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![0; self.buckets.len() * 2].into();
        let old = std::mem::replace(&mut self.buckets, larger);
        old.iter().filter(|&&bucket| bucket != 0).for_each(|&bucket| self.place(bucket));
    }

    /// Moves later buckets back into the hole, so that no probe needs a tombstone.
    fn vacate(&mut self, mut hole: usize) {
        let mask = self.buckets.len() - 1;
        let mut position = self.next(hole);
        while self.buckets[position] != 0 {
            let home = self.home(self.buckets[position]);
            if position.wrapping_sub(home) & mask >= position.wrapping_sub(hole) & mask {
                self.buckets[hole] = self.buckets[position];
                hole = position;
            }
            position = self.next(position);
        }
        self.buckets[hole] = 0;
        self.len -= 1;
    }
}

/// Entries found by key and subkey.
#[derive(Debug)]
pub struct Table {
    store: Store,
    shards: Box<[Shard; SHARDS]>,
    hasher: KeyHasher,
}

impl Table {
    /// An empty table over a new store.
    pub fn new(name: impl Into<String>, scope: Scope) -> Self {
        Self { hasher: scope.hasher(), store: Store::new(name, scope), shards: empty_shards(0) }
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
        self.shards = empty_shards(self.store.len_in_memory());
        for (id, entry) in self.store.iter() {
            index(&mut self.shards, self.hasher.hash(entry.key(), entry.subkey()), id);
        }
    }

    /// Moves every entry to disk, if the store has one. No id stays valid.
    pub fn evict(&mut self) -> DiskResult<()> {
        self.store.evict().map(|()| self.reindex())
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
        self.find_all(keys, |index, id| {
            missing.extend(id.is_none().then(|| (self.store.place_on_disk(keys.get(index)), index)));
        });
        // Neighbours share blocks of the shelf's indexes and filters.
        missing.sort_unstable();
        let fetch = |(_, index)| self.fetch(keys.hashes()[index], keys.get(index), &[]).transpose();
        missing.into_iter().filter_map(fetch).collect()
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
        index(&mut self.shards, hash, id);
        id
    }

    /// The entry in memory with this key and subkey, expired or not.
    #[inline(always)]
    pub fn find(&self, hash: u64, key: &[u8], subkey: &[u8]) -> Option<EntryId> {
        let found = self.shards[shard_of(hash)].probe(
            hash,
            #[inline(always)]
            |id| self.store.get(id).is_named(key, subkey),
        );
        found.map(|(_, id)| id)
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
        for &hash in if is_large { hashes } else { &[] } {
            let shard = &self.shards[shard_of(hash)];
            prefetch(&shard.buckets[shard.home(hash)]);
        }
        for (guess, &hash) in guesses.iter_mut().zip(hashes) {
            *guess = self.shards[shard_of(hash)].guess(hash);
        }
        if is_large {
            guesses[..hashes.len()].iter().for_each(|&id| self.store.prefetch(id));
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
        index(&mut self.shards, hash, id);
        id
    }

    /// Removes a live entry, and returns it.
    pub fn remove(&mut self, id: EntryId) -> Entry {
        let entry = self.store.remove(id);
        let hash = self.hash(entry.key(), entry.subkey());
        let shard = &mut self.shards[shard_of(hash)];
        let (position, _) = shard.probe(hash, |other| other == id).expect("every live entry is indexed");
        shard.vacate(position);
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

fn empty_shards(expected_entries: usize) -> Box<[Shard; SHARDS]> {
    let buckets = (expected_entries * 2 / SHARDS).next_power_of_two().max(2);
    Box::new(std::array::from_fn(|_| Shard { buckets: vec![0; buckets].into(), len: 0 }))
}

#[inline(always)]
fn shard_of(hash: u64) -> usize {
    (hash >> (64 - SHARDS.ilog2())) as usize
}

#[inline]
fn index(shards: &mut [Shard; SHARDS], hash: u64, id: EntryId) {
    let number = shard_of(hash);
    let shard = &mut shards[number];
    shard.len += 1;
    // Each shard has its own limit, from a quarter to a half full, so that they grow at different times.
    if shard.len * 4 * SHARDS > shard.buckets.len() * (SHARDS + number) {
        shard.grow();
    }
    shard.place(hash >> 32 << 32 | (u64::from(id) + 1));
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
        let distances = table.shards.iter().flat_map(|shard| {
            let taken = shard.buckets.iter().enumerate().filter(|(_, bucket)| **bucket != 0);
            taken.map(|(position, &bucket)| position.wrapping_sub(shard.home(bucket)) & (shard.buckets.len() - 1))
        });
        distances.sum::<usize>() as f64 / keys.len() as f64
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
