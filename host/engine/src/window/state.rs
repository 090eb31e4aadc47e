//! A window step's stores, and the index from each key to its accumulators.

use wasmill_api::Fault;
use wasmill_state::{Entry, EntryId, Keys, NEVER, PREFETCH_FROM_ENTRIES, Scope, Store, Table, Value, prefetch};

use super::results::Results;
use super::spans::{Span, Spans};
use crate::aggregate::Sets;

/// About what the lists beside the stores take for a key and for an accumulator, with their room to grow.
const KEY_BYTES: u64 = 180;
const SPAN_BYTES: u64 = 40;
/// So many of a key's latest spans come from disk with it.
const LATEST_SPANS: usize = 2;

/// Everything that one subtask keeps for its keys.
pub(super) struct State {
    /// An entry for each key that has an accumulator, or had a session lately. Its value is the shape's.
    pub keys: Table,
    /// An entry for each pane or session, whose start is the subkey.
    pub accumulators: Store,
    /// What aggregates keep beside their accumulators, if any does.
    pub sets: Sets,
    /// Present with allowed lateness.
    pub results: Option<Results>,
    /// Indexed by the entries of `keys`.
    spans: Vec<Spans>,
    /// Beside the keys that have come from disk, and perhaps fewer.
    loaded: Vec<Loaded>,
    /// Keys that have no span left in memory, but may have one on disk.
    pub unsure: Vec<EntryId>,
    /// The layout of the accumulators that are written from now on.
    pub version: u32,
}

/// The starts at which none of a key's spans is only on disk.
#[derive(Clone, Copy)]
struct Loaded {
    /// All from here on, which is where rows go.
    from: i64,
    /// And the first and last of the stretch in which windows have fired.
    stretch: Option<(i64, i64)>,
}

impl Default for Loaded {
    fn default() -> Self {
        Self { from: i64::MIN, stretch: None }
    }
}

impl State {
    /// Empty state, whose accumulators will be of layout `version`.
    pub fn new(scope: &Scope, version: u32, sets: Sets, results: Option<Results>) -> Self {
        Self {
            keys: Table::new("window:keys", scope.clone()),
            accumulators: Store::new("window:accumulators", scope.clone()),
            sets,
            results,
            spans: Vec::new(),
            loaded: Vec::new(),
            unsure: Vec::new(),
            version,
        }
    }

    /// The encoded key.
    #[inline]
    pub fn key(&self, key: EntryId) -> &[u8] {
        self.keys.store().get(key).key()
    }

    #[inline]
    pub fn spans(&self, key: EntryId) -> &Spans {
        &self.spans[key as usize]
    }

    /// What is stored for a pane or session.
    #[inline]
    pub fn value(&self, id: EntryId) -> &[u8] {
        self.accumulators.get(id).value().bytes
    }

    /// The entry of each of `keys` that has one.
    pub fn find_all(&self, keys: &Keys) -> Vec<Option<EntryId>> {
        let mut found = Vec::with_capacity(keys.len());
        self.keys.find_all(keys, |_, id| found.push(id));
        found
    }

    /// Requests the memory of some keys, live or not, and of their lists of spans.
    pub fn prefetch_keys(&self, keys: impl Iterator<Item = EntryId>) {
        let keys = Vec::from_iter(keys);
        keys.iter().filter_map(|&key| self.spans.get(key as usize)).for_each(prefetch);
        self.keys.store().prefetch_all(&keys);
    }

    /// Requests the memory of each key's latest accumulator, and returns those, unless the state fits the cache.
    pub fn prefetch_latest(&self, keys: &[Option<EntryId>]) -> Vec<EntryId> {
        let keys = if self.accumulators.len_in_memory() < PREFETCH_FROM_ENTRIES { &[] } else { keys };
        let spans = keys.iter().flatten().map(|&key| self.spans(key));
        spans.clone().for_each(prefetch);
        let latest = spans.filter_map(|spans| Some(spans.last_through(i64::MAX)?.1));
        latest.inspect(|&id| self.accumulators.prefetch(id)).collect()
    }

    pub fn find(&self, key: &[u8]) -> Option<EntryId> {
        self.keys.find(self.keys.hash(key, &[]), key, &[])
    }

    /// Adds one of `keys`, which is about to get its first span.
    #[inline]
    pub fn insert_key(&mut self, keys: &Keys, slot: usize, value: &[u8]) -> EntryId {
        let key = self.keys.insert(keys.hashes()[slot], keys.get(slot), &[], Value::plain(value));
        at(&mut self.spans, key);
        key
    }

    /// Removes a key if it has no span left.
    #[inline]
    pub fn release_key(&mut self, key: EntryId) {
        match self.spans(key).len() {
            0 if self.loaded_from(key) == i64::MIN => drop(self.keys.remove(key)),
            0 => self.unsure.push(key),
            _ => {}
        }
    }

    #[inline]
    pub fn insert_span(&mut self, key: EntryId, start: i64, bytes: &[u8]) -> EntryId {
        let value = Value { bytes, version: self.version, expires: NEVER };
        let id = self.accumulators.insert(self.keys.store().get(key).key(), &start.to_le_bytes(), value);
        self.spans[key as usize].insert(start, id);
        id
    }

    #[inline]
    pub fn update_span(&mut self, id: EntryId, bytes: &[u8]) {
        self.accumulators.update(id, Value { bytes, version: self.version, expires: NEVER });
    }

    #[inline]
    pub fn remove_span(&mut self, key: EntryId, start: i64) {
        let id = self.spans[key as usize].remove(start).expect("a shape removes only spans that it has found");
        self.accumulators.remove(id);
    }

    /// Removes a span for good, with the values that it has under the times from `start` to `last`.
    #[inline]
    pub fn retire_span(&mut self, key: EntryId, start: i64, last: i64) {
        self.remove_span(key, start);
        if self.sets.is_used() {
            self.sets.retire(self.keys.store().get(key).key(), start, last);
        }
    }

    pub fn stores(&mut self) -> impl Iterator<Item = &mut Store> {
        let results = self.results.as_mut().map(Results::store_mut);
        [self.keys.store_mut(), &mut self.accumulators].into_iter().chain(results).chain(self.sets.stores())
    }

    /// About how much memory it takes, with what a shape derives from it.
    pub fn memory_bytes(&self) -> u64 {
        let (keys, accumulators) = (self.keys.store(), &self.accumulators);
        let derived = keys.len_in_memory() as u64 * KEY_BYTES + accumulators.len_in_memory() as u64 * SPAN_BYTES;
        keys.memory_bytes()
            + accumulators.memory_bytes()
            + derived
            + self.sets.memory_bytes()
            + self.results.as_ref().map_or(0, Results::memory_bytes)
    }

    /// Moves every key and accumulator to disk.
    pub fn evict(&mut self) -> Result<(), Fault> {
        (self.spans, self.loaded) = Default::default();
        Ok(self.keys.evict().and_then(|()| self.accumulators.evict())?)
    }

    /// Every span of the key that starts here or later is in memory.
    #[inline]
    pub fn loaded_from(&self, key: EntryId) -> i64 {
        self.loaded.get(key as usize).map_or(i64::MIN, |loaded| loaded.from)
    }

    /// Brings in the latest spans of a key that has none in memory. Like the next two, it returns those that came.
    pub fn fetch_latest(&mut self, key: EntryId) -> Result<Vec<Span>, Fault> {
        let copies = self.accumulators.shelved_range(self.key(key), &[], None, true).take(LATEST_SPANS + 1);
        let mut copies: Vec<Entry> = copies.collect::<Result<_, _>>()?;
        let has_more = copies.len() > LATEST_SPANS;
        copies.truncate(LATEST_SPANS);
        let from = copies.last().filter(|_| has_more).map_or(Ok(i64::MIN), |oldest| stored_time(oldest.subkey()))?;
        *at(&mut self.loaded, key) = Loaded { from, stretch: None };
        self.admit(key, copies)
    }

    /// Brings in the spans that start from `first` to `last`.
    pub fn fetch_within(&mut self, key: EntryId, mut first: i64, last: i64) -> Result<Vec<Span>, Fault> {
        let Some(last) =
            self.loaded_from(key).checked_sub(1).map(|before| before.min(last)).filter(|&last| first <= last)
        else {
            return Ok(Vec::new());
        };
        if first == last {
            let copy = self
                .spans(key)
                .get(first)
                .is_none()
                .then(|| self.accumulators.shelved(self.key(key), &first.to_le_bytes()));
            return self.admit(key, copy.transpose()?.flatten());
        }
        let stretch = &mut self.loaded[key as usize].stretch;
        match stretch {
            Some((from, to)) if *from <= first && last <= *to => return Ok(Vec::new()),
            Some((from, to)) if (*from..=*to + 1).contains(&first) => first = std::mem::replace(to, last) + 1,
            _ => *stretch = Some((first, last)),
        }
        let copies = self.accumulators.shelved_range(
            self.key(key),
            &first.to_le_bytes(),
            Some(&(last + 1).to_le_bytes()),
            false,
        );
        let copies: Vec<Entry> = copies.collect::<Result<_, _>>()?;
        self.admit(key, copies)
    }

    /// Brings in the last span to start by `first`, and those that start by `last`.
    pub fn fetch_around(&mut self, key: EntryId, first: i64, last: i64) -> Result<Vec<Span>, Fault> {
        let (from, mut copies) = (self.loaded_from(key), Vec::new());
        if from > first {
            for copy in self.accumulators.shelved_range(
                self.key(key),
                &[],
                Some(&from.min(last.saturating_add(1)).to_le_bytes()),
                true,
            ) {
                let start = stored_time(copies.push_mut(copy?).subkey())?;
                if start <= first {
                    break;
                }
            }
        }
        self.admit(key, copies)
    }

    /// Takes in copies from disk, unless their spans are in memory.
    pub fn admit(&mut self, key: EntryId, copies: impl IntoIterator<Item = Entry>) -> Result<Vec<Span>, Fault> {
        let (spans, mut admitted) = (at(&mut self.spans, key), Vec::new());
        for copy in copies {
            let start = stored_time(copy.subkey())?;
            if spans.get(start).is_none() {
                let id = self.accumulators.admit(copy);
                spans.insert(start, id);
                admitted.push((start, id));
            }
        }
        Ok(admitted)
    }

    /// Rebuilds the indexes after a restore.
    pub fn reindex(&mut self) -> Result<(), Fault> {
        self.keys.reindex();
        self.sets.reindex();
        self.spans.clear();
        self.spans.resize_with(self.keys.store().len_in_memory(), Spans::default);
        for (id, entry) in self.accumulators.iter() {
            let key = self.find(entry.key()).ok_or_else(malformed)?;
            at(&mut self.spans, key).insert(stored_time(entry.subkey())?, id);
        }
        self.results.as_mut().map_or(Ok(()), Results::reindex)
    }
}

/// The place for an entry in a list that runs beside a store, which grows to have one.
#[inline]
pub(super) fn at<T: Default>(list: &mut Vec<T>, id: EntryId) -> &mut T {
    if list.len() <= id as usize {
        list.resize_with(id as usize + 1, T::default);
    }
    &mut list[id as usize]
}

/// A time that a restored checkpoint holds.
pub(super) fn stored_time(bytes: &[u8]) -> Result<i64, Fault> {
    bytes.try_into().map(i64::from_le_bytes).map_err(|_| malformed())
}

pub(super) fn malformed() -> Fault {
    Fault::lasting(
        "the stored windows do not match this step's shape or aggregates; \
         change the step back, or let them go with --drop-state",
    )
}
