//! What a checkpoint holds of a source: how many requests it has taken, and their latest keys.

use std::collections::{HashMap, VecDeque};

use wasmill_api::Fault;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

const KEY_BYTES: usize = 12;
const BODY_BYTES: usize = 4;

/// Digests of an Idempotency-Key, and of the body that it came with.
#[derive(Clone, Copy)]
pub(super) struct Mark([u8; KEY_BYTES], [u8; BODY_BYTES]);

impl Mark {
    pub fn new(key: &str, body: &[u8]) -> Self {
        let [key @ .., _, _, _, _] = xxh3_128(key.as_bytes()).to_le_bytes();
        Self(key, (xxh3_64(body) as u32).to_le_bytes())
    }
}

#[derive(Default)]
pub(super) struct Position {
    pub count: u64,
    /// Oldest first.
    marks: VecDeque<Mark>,
    bodies: HashMap<[u8; KEY_BYTES], [u8; BODY_BYTES]>,
}

impl Position {
    pub fn count_in(stored: Option<&[u8]>) -> u64 {
        stored.and_then(<[u8]>::first_chunk).map_or(0, |count| u64::from_le_bytes(*count))
    }

    pub fn decode(stored: Option<&[u8]>, most_keys: usize) -> Result<Self, Fault> {
        let mut position = Self { count: Self::count_in(stored), ..Self::default() };
        let marks = stored.map_or(Some(&[][..]), |stored| stored.get(size_of::<u64>()..));
        let Some((marks, [])) = marks.map(<[u8]>::as_chunks::<{ KEY_BYTES + BODY_BYTES }>) else {
            return Err(Fault::lasting("the stored position is not an HTTP source's"));
        };
        for &[key @ .., a, b, c, d] in marks {
            position.remember(Mark(key, [a, b, c, d]), most_keys);
        }
        Ok(position)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut stored = self.count.to_le_bytes().to_vec();
        for Mark(key, body) in &self.marks {
            stored.extend_from_slice(key);
            stored.extend_from_slice(body);
        }
        stored
    }

    /// If the key is known, whether it came with this body.
    pub fn has_seen(&self, Mark(key, body): Mark) -> Option<bool> {
        self.bodies.get(&key).map(|known| *known == body)
    }

    pub fn remember(&mut self, mark: Mark, most_keys: usize) {
        self.marks.push_back(mark);
        self.bodies.insert(mark.0, mark.1);
        if self.marks.len() > most_keys
            && let Some(oldest) = self.marks.pop_front()
        {
            self.bodies.remove(&oldest.0);
        }
    }
}
