//! Encoded keys, their hash, and the key groups that divide them among subtasks.

use std::ops::Range;

use crate::small::append_bytes;

/// The hash of an encoded key. It decides the key's group, so it is part of the stored format.
#[inline(always)]
pub fn hash_key(key: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(key)
}

const WORD_KEY_BYTES: usize = 9;

/// [`hash_key`] of the commonest key, one integer: a byte 1, then the word.
///
/// This is XXH3's case for 9 bytes, kept in registers. Going through memory stalls on overlapping
/// loads, and triples the partitioner's time in its benchmark.
#[inline(always)]
pub fn hash_word(word: i64) -> u64 {
    let low = ((word as u64) << 8 | 1) ^ 0x6782_737b_ea42_39b9;
    let high = word as u64 ^ 0xaf56_bc3b_0996_523a;
    let product = u128::from(low) * u128::from(high);
    let folded = product as u64 ^ (product >> 64) as u64;
    let sum = (WORD_KEY_BYTES as u64).wrapping_add(low.swap_bytes()).wrapping_add(high).wrapping_add(folded);
    let mixed = (sum ^ sum >> 37).wrapping_mul(0x1656_6791_9e37_79f9);
    mixed ^ mixed >> 32
}

/// A job's key groups: the units in which state moves between subtasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyGroups(u32);

impl KeyGroups {
    /// `count` groups, at least one.
    pub fn new(count: usize) -> Self {
        assert!((1..=u32::MAX as usize).contains(&count), "the planner bounds the number of key groups");
        Self(count as u32)
    }

    /// The number of groups.
    pub fn count(self) -> u32 {
        self.0
    }

    /// The group of the key with this hash.
    #[inline(always)]
    pub fn group(self, hash: u64) -> u32 {
        let count = u64::from(self.0);
        (if count.is_power_of_two() { hash & (count - 1) } else { hash % count }) as u32
    }

    /// The subtask that owns a group.
    pub fn owner(self, group: u32, parallelism: usize) -> usize {
        group as usize * parallelism / self.0 as usize
    }

    /// The groups that a subtask owns.
    pub fn owned_by(self, subtask: usize, parallelism: usize) -> Range<u32> {
        let first = |subtask: usize| (subtask * self.0 as usize).div_ceil(parallelism) as u32;
        first(subtask)..first(subtask + 1)
    }
}

/// A list of encoded keys with their hashes, in memory that is reused from batch to batch.
#[derive(Clone, Debug)]
pub struct Keys {
    bytes: Vec<u8>,
    offsets: Vec<usize>,
    hashes: Vec<u64>,
}

impl Default for Keys {
    fn default() -> Self {
        Self { bytes: Vec::new(), offsets: vec![0], hashes: Vec::new() }
    }
}

impl Keys {
    /// Forgets every key.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.offsets.truncate(1);
        self.hashes.clear();
    }

    /// Appends a key whose [`hash_key`] is `hash`.
    #[inline(always)]
    pub fn push(&mut self, key: &[u8], hash: u64) {
        append_bytes(&mut self.bytes, key);
        self.offsets.push(self.bytes.len());
        self.hashes.push(hash);
    }

    /// Replaces the list with the keys that [`hash_word`] hashes.
    pub fn fill_with_words(&mut self, words: &[i64]) {
        self.bytes.resize(words.len() * WORD_KEY_BYTES, 0);
        for (&word, key) in words.iter().zip(self.bytes.as_chunks_mut::<WORD_KEY_BYTES>().0) {
            key[0] = 1;
            key[1..].copy_from_slice(&word.to_le_bytes());
        }
        self.offsets.clear();
        self.offsets.extend((0..words.len() + 1).map(|index| index * WORD_KEY_BYTES));
        self.hashes.clear();
        self.hashes.extend(words.iter().map(|&word| hash_word(word)));
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    /// One key.
    #[inline(always)]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.offsets[index]..self.offsets[index + 1]]
    }

    /// Every key, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Every key's hash.
    #[inline(always)]
    pub fn hashes(&self) -> &[u64] {
        &self.hashes
    }
}
