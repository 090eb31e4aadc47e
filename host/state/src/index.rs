//! A hash index of ids, built to look up a whole batch of keys at once.
//!
//! It is our own because a general hash table can neither prefetch nor grow a piece at a time. The
//! `state` benchmark compares it with `hashbrown`.

use std::hint::select_unpredictable;

use crate::prefetch::prefetch;
use crate::store::EntryId;

/// Shards grow one at a time, so that growth pauses the data path only briefly.
const SHARDS: usize = 64;
const LARGE_BUCKETS: usize = 1 << 16;

/// The keys whose memory is requested together. A loop that does nothing else has many requests under way at once.
pub const PREFETCH_RUN: usize = 128;

/// A smaller table stays in the core's cache, where prefetching only costs.
pub const PREFETCH_FROM_ENTRIES: usize = 8192;

/// The upper half of a hash, above an id plus one. Zero is free.
type Bucket = u64;

/// What a free bucket holds in place of an id.
pub(crate) const NO_ENTRY: EntryId = EntryId::MAX;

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

/// Ids by hash. Its owner tells apart those that share one.
#[derive(Debug)]
pub(crate) struct Index(Box<[Shard; SHARDS]>);

impl Index {
    pub fn with_room(ids: usize) -> Self {
        let buckets = (ids * 2 / SHARDS).next_power_of_two().max(2);
        Self(Box::new(std::array::from_fn(|_| Shard { buckets: vec![0; buckets].into(), len: 0 })))
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, accept: impl FnMut(EntryId) -> bool) -> Option<EntryId> {
        self.0[shard_of(hash)].probe(hash, accept).map(|(_, id)| id)
    }

    /// Finds the first id with each hash, or [`NO_ENTRY`].
    #[inline(always)]
    pub fn guess_all(&self, hashes: &[u64], guesses: &mut [EntryId], is_large: bool) {
        for &hash in if is_large { hashes } else { &[] } {
            let shard = &self.0[shard_of(hash)];
            prefetch(&shard.buckets[shard.home(hash)]);
        }
        for (guess, &hash) in guesses.iter_mut().zip(hashes) {
            *guess = self.0[shard_of(hash)].guess(hash);
        }
    }

    #[inline]
    pub fn insert(&mut self, hash: u64, id: EntryId) {
        let number = shard_of(hash);
        let shard = &mut self.0[number];
        shard.len += 1;
        // Each shard has its own limit, a quarter to a half full, so that they grow at different times. Large ones go a
        // quarter further, where memory costs more than a longer probe.
        let quarters = if shard.buckets.len() < LARGE_BUCKETS { 1 } else { 2 };
        if shard.len * 4 * SHARDS > shard.buckets.len() * (quarters * SHARDS + number) {
            shard.grow();
        }
        shard.place(bucket_of(hash, id));
    }

    /// Puts another id, or none, in the place of one that it has.
    #[inline]
    pub fn replace(&mut self, hash: u64, old: EntryId, new: Option<EntryId>) {
        let shard = &mut self.0[shard_of(hash)];
        let (position, _) = shard.probe(hash, |other| other == old).expect("every live entry is indexed");
        match new {
            Some(id) => shard.buckets[position] = bucket_of(hash, id),
            None => shard.vacate(position),
        }
    }

    /// How many buckets past their homes the ids lie, in all.
    #[cfg(test)]
    pub fn distance(&self) -> usize {
        let distances = self.0.iter().flat_map(|shard| {
            let taken = shard.buckets.iter().enumerate().filter(|(_, bucket)| **bucket != 0);
            taken.map(|(position, &bucket)| position.wrapping_sub(shard.home(bucket)) & (shard.buckets.len() - 1))
        });
        distances.sum()
    }
}

#[inline(always)]
fn bucket_of(hash: u64, id: EntryId) -> Bucket {
    hash >> 32 << 32 | (u64::from(id) + 1)
}

#[inline(always)]
fn shard_of(hash: u64) -> usize {
    (hash >> (64 - SHARDS.ilog2())) as usize
}
