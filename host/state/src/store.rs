//! Entries that know which of them have changed: the base of every kind of state.
//!
//! A barrier only *seals* the changes, which flips bits. The sealed entries are encoded later, a
//! slice at a time, between batches. One that is about to change before its turn is encoded first,
//! so the snapshot is of the moment of the barrier.

mod scope;
mod snapshot;
mod spill;

use std::mem;

pub use self::scope::Scope;
pub use self::snapshot::Delta;
use self::snapshot::Encoding;
use self::spill::Spill;
pub use self::spill::Sweep;
use crate::log::Log;
use crate::prefetch::prefetch;
use crate::record::{Record, Value};
use crate::small::{INLINE, Small, same_bytes};

/// Pages never move, so growth copies nothing and the data path does not pause for it.
const PAGE_ENTRIES: usize = 1 << 12;
/// About what an entry and its place in a [`Table`](crate::Table) take in memory, beside its key and value.
pub const ENTRY_OVERHEAD_BYTES: u64 = 80;

/// Names an entry of a [`Store`] until it is removed.
pub type EntryId = u32;

/// One stored value. It fills one cache line.
#[derive(Clone, Debug, Default)]
#[repr(align(64))]
pub struct Entry {
    /// The key, then the subkey.
    name: Small,
    value: Small,
    expires: i64,
    key_len: u32,
    version: u32,
}

impl Entry {
    #[inline(always)]
    pub(crate) fn new(key: &[u8], subkey: &[u8], value: Value<'_>) -> Self {
        Self {
            name: Small::concat(key, subkey),
            value: value.bytes.into(),
            expires: value.expires,
            key_len: key.len() as u32,
            version: value.version,
        }
    }

    /// The encoded key.
    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.name[..self.key_len as usize]
    }

    /// What tells it from the key's other entries.
    #[inline]
    pub fn subkey(&self) -> &[u8] {
        &self.name[self.key_len as usize..]
    }

    /// What is stored.
    #[inline]
    pub fn value(&self) -> Value<'_> {
        Value { bytes: &self.value, version: self.version, expires: self.expires }
    }

    /// Whether its time to live has passed at `now`.
    #[inline]
    pub fn is_expired(&self, now: i64) -> bool {
        self.expires <= now && self.expires != crate::NEVER
    }

    #[inline(always)]
    pub(crate) fn is_named(&self, key: &[u8], subkey: &[u8]) -> bool {
        let (own_key, own_subkey) = self.name.split_at(self.key_len as usize);
        same_bytes(own_key, key) && same_bytes(own_subkey, subkey)
    }

    #[inline(always)]
    fn record(&self) -> Record<'_> {
        Record { key: self.key(), subkey: self.subkey(), value: Some(self.value()) }
    }

    fn bytes(&self) -> u64 {
        (self.name.len() + self.value.len()) as u64
    }
}

/// A bit for each of 64 entries.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(32))]
struct Marks {
    live: u64,
    /// Written since the last barrier.
    dirty: u64,
    /// Belongs to the snapshot in progress, and is not yet encoded.
    sealed: u64,
    /// In some snapshot, so its removal must be recorded.
    stored: u64,
}

/// Entries with stable ids and incremental snapshots. Finding them is the job of an index on top.
#[derive(Debug)]
pub struct Store {
    name: String,
    scope: Scope,
    pages: Vec<Vec<Entry>>,
    marks: Vec<Marks>,
    free: Vec<EntryId>,
    /// The number, size and versions of the entries in memory.
    len: usize,
    live_bytes: u64,
    versions: Vec<(u32, u64)>,
    /// The removals since the last barrier, and the changes that have been evicted.
    log: Log,
    removal_count: usize,
    /// The log grew too large for the state and was let go, so the next snapshot must be complete.
    is_log_lost: bool,
    snapshot: Option<Encoding>,
    sweep_cursor: usize,
    spill: Option<Box<Spill>>,
    load_limit_bytes: u64,
}

impl Store {
    /// An empty store. Its name identifies it among its step's stores, in checkpoints too.
    pub fn new(name: impl Into<String>, scope: Scope) -> Self {
        Self {
            name: name.into(),
            scope,
            pages: Vec::new(),
            marks: Vec::new(),
            free: Vec::new(),
            len: 0,
            live_bytes: 0,
            versions: Vec::new(),
            log: Log::default(),
            removal_count: 0,
            is_log_lost: false,
            snapshot: None,
            sweep_cursor: 0,
            spill: None,
            load_limit_bytes: u64::MAX,
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whose entries it holds.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.len + self.spill.as_ref().map_or(0, |spill| spill.len)
    }

    /// The number of those that are in memory.
    #[inline]
    pub fn len_in_memory(&self) -> usize {
        self.len
    }

    /// About how much memory it takes, with a [`Table`](crate::Table) as its index.
    pub fn memory_bytes(&self) -> u64 {
        self.live_bytes + self.len as u64 * ENTRY_OVERHEAD_BYTES + self.removal_bytes() as u64
    }

    /// Sets how much memory a restore may fill with it.
    pub fn limit_load(&mut self, bytes: u64) {
        self.load_limit_bytes = bytes;
    }

    /// The limit for a restore, if it has been passed.
    #[inline]
    pub fn passed_load_limit(&self) -> Option<u64> {
        Some(self.load_limit_bytes).filter(|&limit| self.memory_bytes() > limit)
    }

    /// The size of all their keys and values.
    pub fn live_bytes(&self) -> u64 {
        self.live_bytes + self.spill.as_ref().map_or(0, |spill| spill.live_bytes)
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A live entry.
    #[inline(always)]
    pub fn get(&self, id: EntryId) -> &Entry {
        &self.pages[id as usize / PAGE_ENTRIES][id as usize % PAGE_ENTRIES]
    }

    /// Requests the memory of an entry. Any id will do.
    #[inline(always)]
    pub fn prefetch(&self, id: EntryId) {
        let page = self.pages.get(id as usize / PAGE_ENTRIES);
        if let Some(entry) = page.and_then(|page| page.get(id as usize % PAGE_ENTRIES)) {
            prefetch(entry);
        }
    }

    /// Requests the memory of these entries, and then that of their long keys and values. Any ids will do.
    #[inline]
    pub fn prefetch_all(&self, ids: &[EntryId]) {
        ids.iter().for_each(|&id| self.prefetch(id));
        if self.live_bytes <= (self.len * INLINE) as u64 {
            return;
        }
        for &id in ids {
            let page = self.pages.get(id as usize / PAGE_ENTRIES);
            if let Some(entry) = page.and_then(|page| page.get(id as usize % PAGE_ENTRIES)) {
                entry.name.prefetch();
                entry.value.prefetch();
            }
        }
    }

    /// Every entry in memory.
    pub fn iter(&self) -> impl Iterator<Item = (EntryId, &Entry)> {
        let ids = self.marks.iter().enumerate().flat_map(|(word, marks)| ids_in(word, marks.live));
        ids.map(|id| (id, self.get(id)))
    }

    /// The entries in memory from `first` on, in order of id.
    pub fn iter_from(&self, first: EntryId) -> impl Iterator<Item = (EntryId, &Entry)> {
        let words = self.marks.iter().enumerate().skip(first as usize / 64);
        let ids = words.flat_map(|(word, marks)| ids_in(word, marks.live)).skip_while(move |&id| id < first);
        ids.map(|id| (id, self.get(id)))
    }

    /// Whether an id that the store once gave names an entry now, perhaps another.
    #[inline]
    pub fn is_live(&self, id: EntryId) -> bool {
        self.marks.get(id as usize / 64).is_some_and(|marks| marks.live & bit(id) != 0)
    }

    /// Each version that some entry has, and how many have it.
    pub fn versions(&self) -> impl Iterator<Item = (u32, u64)> {
        let mut versions = self.spill.as_ref().map_or(Vec::new(), |spill| spill.versions.clone());
        self.versions.iter().for_each(|&(version, count)| *count_of(&mut versions, version) += count);
        versions.into_iter().filter(|&(_, count)| count > 0)
    }

    /// Each version that some entry in memory has.
    pub fn versions_in_memory(&self) -> impl Iterator<Item = u32> {
        self.versions.iter().filter(|&&(_, count)| count > 0).map(|&(version, _)| version)
    }

    /// Adds an entry. The caller knows that none has this key and subkey.
    #[inline(always)]
    pub fn insert(&mut self, key: &[u8], subkey: &[u8], value: Value<'_>) -> EntryId {
        let id = self.place(Entry::new(key, subkey, value));
        self.marks[id as usize / 64].dirty |= bit(id);
        id
    }

    /// Adds an entry that a restored checkpoint already holds. Indexes must be rebuilt afterwards.
    #[inline]
    pub fn load(&mut self, key: &[u8], subkey: &[u8], value: Value<'_>) {
        let id = self.place(Entry::new(key, subkey, value));
        self.marks[id as usize / 64].stored |= bit(id);
    }

    /// Replaces a live entry's value.
    #[inline(always)]
    pub fn update(&mut self, id: EntryId, value: Value<'_>) {
        let marks = &mut self.marks[id as usize / 64];
        marks.dirty |= bit(id);
        if marks.sealed & bit(id) != 0 {
            self.encode_sealed(id);
        }
        let entry = &mut self.pages[id as usize / PAGE_ENTRIES][id as usize % PAGE_ENTRIES];
        self.live_bytes = self.live_bytes + value.bytes.len() as u64 - entry.value.len() as u64;
        entry.value.assign(value.bytes);
        entry.expires = value.expires;
        if entry.version != value.version {
            *count_of(&mut self.versions, mem::replace(&mut entry.version, value.version)) -= 1;
            *count_of(&mut self.versions, value.version) += 1;
        }
    }

    /// Removes a live entry, and returns it.
    pub fn remove(&mut self, id: EntryId) -> Entry {
        let word = id as usize / 64;
        let marks = self.marks[word];
        assert!(marks.live & bit(id) != 0, "an index names only live entries");
        if marks.sealed & bit(id) != 0 {
            self.encode_sealed(id);
        }
        let entry = mem::take(&mut self.pages[id as usize / PAGE_ENTRIES][id as usize % PAGE_ENTRIES]);
        if marks.stored & bit(id) != 0 {
            self.log_removal(&entry);
        }
        self.remove_copy(id, &entry);
        let marks = &mut self.marks[word];
        marks.live &= !bit(id);
        marks.dirty &= !bit(id);
        marks.stored &= !bit(id);
        self.free.push(id);
        self.len -= 1;
        self.live_bytes -= entry.bytes();
        *count_of(&mut self.versions, entry.version) -= 1;
        entry
    }

    /// Looks at about `budget` entries in memory, going on from the last call, and lists the expired ones.
    pub fn sweep(&mut self, now: i64, budget: usize) -> Vec<EntryId> {
        let mut expired = Vec::new();
        for _ in 0..budget.div_ceil(64).min(self.marks.len()) {
            self.sweep_cursor = (self.sweep_cursor + 1) % self.marks.len();
            let ids = ids_in(self.sweep_cursor, self.marks[self.sweep_cursor].live);
            expired.extend(ids.filter(|&id| self.get(id).is_expired(now)));
        }
        expired
    }

    #[inline(always)]
    fn place(&mut self, entry: Entry) -> EntryId {
        self.live_bytes += entry.bytes();
        *count_of(&mut self.versions, entry.version) += 1;
        let id = match self.free.pop() {
            Some(id) => {
                self.pages[id as usize / PAGE_ENTRIES][id as usize % PAGE_ENTRIES] = entry;
                id
            }
            None => self.push(entry),
        };
        self.marks[id as usize / 64].live |= bit(id);
        self.len += 1;
        id
    }

    /// With no free id, the live entries are exactly those below `len`.
    #[inline]
    fn push(&mut self, entry: Entry) -> EntryId {
        let index = self.len;
        if index.is_multiple_of(PAGE_ENTRIES) {
            // The first page grows as needed, since most stores stay small.
            self.pages.push(Vec::with_capacity(if index == 0 { 0 } else { PAGE_ENTRIES }));
        }
        if index.is_multiple_of(64) {
            self.marks.push(Marks::default());
        }
        self.pages[index / PAGE_ENTRIES].push(entry);
        // The top bit is left to indexes.
        i32::try_from(index).expect("memory runs out before ids do") as EntryId
    }
}

#[inline(always)]
fn bit(id: EntryId) -> u64 {
    1 << (id % 64)
}

fn ids_in(word: usize, mut bits: u64) -> impl Iterator<Item = EntryId> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros())?;
        bits &= bits - 1;
        Some(word as EntryId * 64 + lowest)
    })
}

#[inline]
fn count_of(versions: &mut Vec<(u32, u64)>, version: u32) -> &mut u64 {
    let index = versions.iter().position(|&(known, _)| known == version).unwrap_or_else(|| {
        versions.push((version, 0));
        versions.len() - 1
    });
    &mut versions[index].1
}
