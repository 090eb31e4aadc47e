//! Numbers the distinct keys of a batch.

use arrow_array::ArrayRef;

use crate::{Encoder, KeyHasher, Keys, MAX_ROWS, same_bytes};

/// The distinct keys of a batch, each in a slot, so that state is looked up once for each.
#[derive(Debug)]
pub struct Slots {
    /// Each row's slot. Slots are numbered in the order of their first rows.
    pub of_rows: Vec<u32>,
    /// Each slot's first row.
    pub first_rows: Vec<u32>,
    /// Each slot's key.
    pub keys: Keys,
    buckets: Vec<u16>,
    words: Vec<i64>,
}

const FREE: u16 = u16::MAX;

impl Slots {
    /// No slots yet. The keys will be looked up in tables that have this hasher.
    pub fn new(hasher: KeyHasher) -> Self {
        let (of_rows, first_rows, buckets, words) = Default::default();
        Self { of_rows, first_rows, keys: Keys::new(hasher), buckets, words }
    }

    /// Finds the slots of `rows` rows, at most [`MAX_ROWS`], whose key columns these are.
    pub fn assign(&mut self, key_columns: &[ArrayRef], rows: usize) {
        assert!(rows <= MAX_ROWS, "a task slices what it gives to a step");
        // The last batch is the best guess at this one.
        let (known_rows, known_keys) = (self.of_rows.len(), self.first_rows.len());
        let (mostly_new, mostly_seen) = (known_keys * 8 > known_rows * 7, known_keys * 16 < known_rows);
        self.buckets.clear();
        self.buckets.resize((rows * if mostly_new { 16 } else { 4 }).next_power_of_two().clamp(2, MAX_ROWS * 4), FREE);
        let encoder = Encoder::keys(key_columns);
        match encoder.words() {
            Some(words) if mostly_new || mostly_seen => self.assign_words::<true>(words),
            Some(words) => self.assign_words::<false>(words),
            None => self.assign_encoded(&encoder, rows),
        }
    }

    /// Unless it is `PREDICTABLE` whether a key is new, each row is written as if it were, without a branch.
    fn assign_words<const PREDICTABLE: bool>(&mut self, words: &[i64]) {
        self.words.resize(words.len(), 0);
        self.first_rows.resize(words.len(), 0);
        self.of_rows.resize(words.len(), 0);
        let (buckets, known, first_rows) = (&mut self.buckets[..], &mut self.words[..], &mut self.first_rows[..]);
        let (mask, shift, mut count) = (buckets.len() - 1, 64 - buckets.len().ilog2(), 0);
        for (row, (&word, out)) in words.iter().zip(&mut self.of_rows).enumerate() {
            if !PREDICTABLE {
                (known[count], first_rows[count]) = (word, row as u32);
            }
            // The golden ratio spreads neighbouring integers with hardly a collision. Other patterns may
            // suit it badly, on purpose too, so the step after a collision comes from the seeded hash.
            let mut position = ((word as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> shift) as usize;
            let slot = loop {
                let bucket = &mut buckets[position & mask];
                if PREDICTABLE && *bucket == FREE {
                    (known[count], first_rows[count], *bucket) = (word, row as u32, count as u16);
                    count += 1;
                    break count - 1;
                }
                let slot = if PREDICTABLE { usize::from(*bucket) } else { usize::from(*bucket).min(count) };
                if known[slot] == word {
                    if !PREDICTABLE {
                        *bucket = slot as u16;
                        count += usize::from(slot == count);
                    }
                    break slot;
                }
                position += collision_step(self.keys.hasher(), word);
            };
            *out = slot as u32;
        }
        self.first_rows.truncate(count);
        self.keys.fill_with_words(&self.words[..count]);
    }

    fn assign_encoded(&mut self, encoder: &Encoder<'_>, rows: usize) {
        self.first_rows.clear();
        self.keys.clear();
        let mask = self.buckets.len() - 1;
        self.of_rows.clear();
        encoder.for_each(rows, |key| {
            let hash = self.keys.hasher().hash(key, &[]);
            let mut position = (hash >> 32) as usize & mask;
            let slot = loop {
                let slot = usize::from(self.buckets[position]);
                if slot == usize::from(FREE) {
                    self.buckets[position] = self.keys.len() as u16;
                    self.keys.push(key, hash);
                    self.first_rows.push(self.of_rows.len() as u32);
                    break self.keys.len() - 1;
                }
                if self.keys.hashes()[slot] == hash && same_bytes(self.keys.get(slot), key) {
                    break slot;
                }
                position = (position + 1) & mask;
            };
            self.of_rows.push(slot as u32);
        });
    }
}

/// It is odd, so that the steps reach every bucket.
#[inline(always)]
fn collision_step(hasher: &KeyHasher, word: i64) -> usize {
    hasher.hash_word(word) as u16 as usize | 1
}
