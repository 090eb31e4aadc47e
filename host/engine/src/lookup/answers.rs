//! The keys that rows wait for, and the cache of answers.

use std::collections::VecDeque;
use std::time::Duration;

use hashbrown::HashTable;
use wasmill_state::{KeyHasher, Small, same_bytes};

/// Names one key's place, for as long as it has users.
pub(super) type SlotId = u32;

#[derive(Default)]
pub(super) enum State {
    #[default]
    Unanswered,
    /// The encoded columns.
    Found(Small),
    Refused(Box<str>),
}

#[derive(Default)]
struct Slot {
    key: Small,
    hash: u64,
    state: State,
    /// The rows that wait for it, and one more while it is in the index.
    users: u32,
}

impl Slot {
    fn bytes(&self) -> usize {
        let answer = match &self.state {
            State::Unanswered => 0,
            State::Found(columns) => columns.len(),
            State::Refused(cause) => cause.len(),
        };
        size_of::<Self>() + size_of::<(Duration, SlotId)>() + self.key.len() + answer
    }
}

pub(super) struct Answers {
    hasher: KeyHasher,
    slots: Vec<Slot>,
    free: Vec<SlotId>,
    /// The slots that a new row may share: those that are unanswered or cached.
    index: HashTable<SlotId>,
    /// The cached ones, oldest first, each with the time of its answer.
    cached: VecDeque<(Duration, SlotId)>,
    cache: Option<Duration>,
    most_cached_bytes: usize,
    cached_bytes: usize,
    unanswered_bytes: usize,
    all_bytes: usize,
}

impl Answers {
    pub fn new(hasher: KeyHasher, cache: Option<Duration>, most_cached_bytes: usize) -> Self {
        let (slots, free, index, cached, cached_bytes, unanswered_bytes, all_bytes) = Default::default();
        Self { hasher, slots, free, index, cached, cache, most_cached_bytes, cached_bytes, unanswered_bytes, all_bytes }
    }

    /// Has one more row wait for a key. Returns whether that must now be asked for.
    #[inline]
    pub fn want(&mut self, key: &[u8]) -> (SlotId, bool) {
        let (hash, slots) = (self.hasher.hash(key, &[]), &mut self.slots);
        if let Some(&id) = self.index.find(hash, |&id| same_bytes(&slots[id as usize].key, key)) {
            slots[id as usize].users += 1;
            return (id, false);
        }
        let id = self.free.pop().unwrap_or_else(|| {
            slots.push(Slot::default());
            slots.len() as SlotId - 1
        });
        slots[id as usize] = Slot { key: key.into(), hash, state: State::Unanswered, users: 2 };
        self.all_bytes += slots[id as usize].bytes();
        self.unanswered_bytes += slots[id as usize].bytes();
        self.index.insert_unique(hash, id, |&id| slots[id as usize].hash);
        (id, true)
    }

    /// One of a slot's users has no more need of it.
    #[inline]
    pub fn release(&mut self, id: SlotId) {
        let slot = &mut self.slots[id as usize];
        slot.users -= 1;
        if slot.users == 0 {
            self.all_bytes -= std::mem::take(slot).bytes();
            self.free.push(id);
        }
    }

    pub fn key(&self, id: SlotId) -> &[u8] {
        &self.slots[id as usize].key
    }

    #[inline]
    pub fn state(&self, id: SlotId) -> &State {
        &self.slots[id as usize].state
    }

    pub fn settle(&mut self, id: SlotId, state: State, now: Duration) {
        let slot = &mut self.slots[id as usize];
        self.all_bytes -= slot.bytes();
        self.unanswered_bytes -= slot.bytes();
        slot.state = state;
        self.all_bytes += slot.bytes();
        if self.cache.is_some() && matches!(slot.state, State::Found(_)) {
            self.cached_bytes += slot.bytes();
            self.cached.push_back((now, id));
            self.expire(now);
        } else {
            self.forget(id);
        }
    }

    /// Drops the oldest answers, while they are too old or too many.
    pub fn expire(&mut self, now: Duration) {
        while let Some(&(answered, id)) = self.cached.front()
            && (self.cached_bytes > self.most_cached_bytes || Some(now.saturating_sub(answered)) >= self.cache)
        {
            self.cached.pop_front();
            self.cached_bytes -= self.slots[id as usize].bytes();
            self.forget(id);
        }
    }

    fn forget(&mut self, id: SlotId) {
        if let Ok(entry) = self.index.find_entry(self.slots[id as usize].hash, |&other| other == id) {
            entry.remove();
            self.release(id);
        }
    }

    /// The memory that only waiting rows need.
    pub fn uncached_bytes(&self) -> usize {
        self.all_bytes - self.cached_bytes
    }

    /// The part of that which has been answered.
    pub fn answered_bytes(&self) -> usize {
        self.uncached_bytes() - self.unanswered_bytes
    }
}
