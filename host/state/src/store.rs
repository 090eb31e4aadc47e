//! Entries that know which of them have changed: the base of every kind of state.
//!
//! A barrier only *seals* the changes, which flips bits. The sealed entries are encoded later, a
//! slice at a time, between batches. One that is about to change before its turn is encoded first,
//! so the snapshot is of the moment of the barrier.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use crate::key::{KeyGroups, hash_key};
use crate::prefetch::prefetch;
use crate::record::{Record, Value};
use crate::small::{Small, same_bytes};

/// Pages never move, so growth copies nothing and the data path does not pause for it.
const PAGE_ENTRIES: usize = 1 << 12;
/// Each run of a snapshot takes its full room this much later than the one before.
const STAGGER_BYTES: usize = 2048;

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

    fn bytes(&self) -> u64 {
        (self.name.len() + self.value.len()) as u64
    }
}

/// Whose entries a store holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    /// The job's key groups.
    pub groups: KeyGroups,
    /// The groups of this store. Every key put in it belongs to one of them.
    pub owned: Range<u32>,
    /// Every subtask holds the same entries, all in group 0, so one snapshot serves them all.
    pub replicated: bool,
}

impl Scope {
    /// One subtask's share of the keys.
    pub fn keyed(groups: KeyGroups, subtask: usize, parallelism: usize) -> Self {
        Self { groups, owned: groups.owned_by(subtask, parallelism), replicated: false }
    }

    /// Entries that every subtask holds.
    pub fn replicated() -> Self {
        Self { groups: KeyGroups::new(1), owned: 0..1, replicated: true }
    }

    #[inline]
    fn run_of(&self, key: &[u8]) -> usize {
        (self.groups.group(hash_key(key)) - self.owned.start) as usize
    }
}

/// What changed in one store between two barriers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delta {
    /// The store's name.
    pub store: String,
    /// The groups that it speaks for.
    pub scope: Scope,
    /// The runs hold every entry and no removal, so they supersede all earlier ones of these groups.
    pub complete: bool,
    /// A run of records for each group of the scope, many perhaps empty.
    pub runs: Vec<Vec<u8>>,
    /// How many entries of each version the store held, changed or not.
    pub versions: BTreeMap<u32, u64>,
    /// The size of all their keys and values.
    pub live_bytes: u64,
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
    len: usize,
    live_bytes: u64,
    versions: Vec<(u32, u64)>,
    /// Removals since the last barrier, by group. Allocated with the first.
    removals: Vec<Vec<u8>>,
    removal_count: usize,
    snapshot: Option<Encoding>,
    snapshot_cursor: usize,
    sweep_cursor: usize,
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
            removals: Vec::new(),
            removal_count: 0,
            snapshot: None,
            snapshot_cursor: 0,
            sweep_cursor: 0,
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
        self.len
    }

    /// The size of all their keys and values.
    pub fn live_bytes(&self) -> u64 {
        self.live_bytes
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A live entry.
    #[inline(always)]
    pub fn get(&self, id: EntryId) -> &Entry {
        &self.pages[id as usize / PAGE_ENTRIES][id as usize % PAGE_ENTRIES]
    }

    /// Requests the memory that reading or updating an entry will need. Any id will do.
    #[inline(always)]
    pub fn prefetch(&self, id: EntryId) {
        let page = self.pages.get(id as usize / PAGE_ENTRIES);
        if let Some((entry, marks)) =
            page.and_then(|page| page.get(id as usize % PAGE_ENTRIES)).zip(self.marks.get(id as usize / 64))
        {
            prefetch(entry);
            prefetch(marks);
        }
    }

    /// Every live entry.
    pub fn iter(&self) -> impl Iterator<Item = (EntryId, &Entry)> {
        let ids = self.marks.iter().enumerate().flat_map(|(word, marks)| ids_in(word, marks.live));
        ids.map(|id| (id, self.get(id)))
    }

    /// The live entries from `first` on, in order of id.
    pub fn iter_from(&self, first: EntryId) -> impl Iterator<Item = (EntryId, &Entry)> {
        let words = self.marks.iter().enumerate().skip(first as usize / 64);
        let ids = words.flat_map(|(word, marks)| ids_in(word, marks.live)).skip_while(move |&id| id < first);
        ids.map(|id| (id, self.get(id)))
    }

    /// Whether an id that the store once gave names an entry now, perhaps another.
    #[inline]
    pub fn is_live(&self, id: EntryId) -> bool {
        self.marks[id as usize / 64].live & bit(id) != 0
    }

    /// Each version that some entry has, and how many have it.
    pub fn versions(&self) -> impl Iterator<Item = (u32, u64)> {
        self.versions.iter().copied().filter(|&(_, count)| count > 0)
    }

    /// Adds an entry. The caller knows that none has this key and subkey.
    #[inline]
    pub fn insert(&mut self, key: &[u8], subkey: &[u8], value: Value<'_>) -> EntryId {
        let id = self.place(key, subkey, value);
        self.marks[id as usize / 64].dirty |= bit(id);
        id
    }

    /// Adds an entry that a restored checkpoint already holds. Indexes must be rebuilt afterwards.
    #[inline]
    pub fn load(&mut self, key: &[u8], subkey: &[u8], value: Value<'_>) {
        let id = self.place(key, subkey, value);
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
            self.removals.resize(self.scope.owned.len(), Vec::new());
            let run = &mut self.removals[self.scope.run_of(entry.key())];
            Record { key: entry.key(), subkey: entry.subkey(), value: None }.encode(run);
            self.removal_count += 1;
        }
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

    /// Looks at about `budget` entries, going on from the last call, and lists the expired ones.
    pub fn sweep(&mut self, now: i64, budget: usize) -> Vec<EntryId> {
        let mut expired = Vec::new();
        for _ in 0..budget.div_ceil(64).min(self.marks.len()) {
            self.sweep_cursor = (self.sweep_cursor + 1) % self.marks.len();
            let ids = ids_in(self.sweep_cursor, self.marks[self.sweep_cursor].live);
            expired.extend(ids.filter(|&id| self.get(id).is_expired(now)));
        }
        expired
    }

    /// Starts a snapshot of this moment. The one before must have been taken.
    ///
    /// It holds everything if `complete`, or if so much has changed that this costs at most double,
    /// which saves compacting later.
    pub fn seal(&mut self, complete: bool) {
        assert!(self.snapshot.is_none(), "a task takes each snapshot before it seals the next");
        let dirty: usize = self.marks.iter().map(|marks| marks.dirty.count_ones() as usize).sum();
        let complete = complete || (dirty + mem::take(&mut self.removal_count)) * 2 >= self.len;
        for marks in &mut self.marks {
            marks.sealed = if complete { marks.live } else { marks.dirty };
            marks.stored = marks.live;
            marks.dirty = 0;
        }
        // Removals come first, so that an entry which was removed and made again ends up present.
        let mut runs = mem::take(&mut self.removals);
        if complete {
            runs.clear();
        }
        runs.resize(self.scope.owned.len(), Vec::new());
        let sealed = if complete { self.len } else { dirty };
        let expected = sealed * (self.live_bytes as usize / self.len.max(1) + 5) / runs.len().max(1);
        self.snapshot_cursor = 0;
        let delta = Delta {
            store: self.name.clone(),
            scope: self.scope.clone(),
            complete,
            runs,
            versions: self.versions().collect(),
            live_bytes: self.live_bytes,
        };
        self.snapshot = Some(Encoding { delta, run_bytes: expected + expected / 8 });
    }

    /// Encodes about `budget` sealed entries, and returns the snapshot once none is left.
    pub fn take_snapshot(&mut self, budget: usize) -> Option<Delta> {
        let encoding = self.snapshot.as_mut()?;
        let mut spent = 0;
        while let Some(marks) = self.marks.get_mut(self.snapshot_cursor) {
            if spent >= budget {
                return None;
            }
            for id in ids_in(self.snapshot_cursor, mem::take(&mut marks.sealed)) {
                let entry = &self.pages[id as usize / PAGE_ENTRIES][id as usize % PAGE_ENTRIES];
                encoding.add(entry);
                spent += 1 + entry.value.len() / 256;
            }
            self.snapshot_cursor += 1;
        }
        self.snapshot.take().map(|encoding| encoding.delta)
    }

    /// Forgets the removals of a store that is never snapshotted, such as a replica.
    pub fn skip_snapshot(&mut self) {
        self.removals.clear();
        self.removal_count = 0;
    }

    #[inline(never)]
    fn encode_sealed(&mut self, id: EntryId) {
        self.marks[id as usize / 64].sealed &= !bit(id);
        if let Some(encoding) = &mut self.snapshot {
            encoding.add(&self.pages[id as usize / PAGE_ENTRIES][id as usize % PAGE_ENTRIES]);
        }
    }

    #[inline]
    fn place(&mut self, key: &[u8], subkey: &[u8], value: Value<'_>) -> EntryId {
        let entry = Entry {
            name: Small::concat(key, subkey),
            value: value.bytes.into(),
            expires: value.expires,
            key_len: key.len() as u32,
            version: value.version,
        };
        self.live_bytes += entry.bytes();
        *count_of(&mut self.versions, value.version) += 1;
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
        EntryId::try_from(index).expect("memory runs out before ids do")
    }
}

/// A snapshot in progress.
#[derive(Debug)]
struct Encoding {
    delta: Delta,
    /// About how large each run will be.
    run_bytes: usize,
}

impl Encoding {
    #[inline(always)]
    fn add(&mut self, entry: &Entry) {
        let index = self.delta.scope.run_of(entry.key());
        let run = &mut self.delta.runs[index];
        // Runs grow in step. If all took their room at once, one slice would meet every page fault.
        if run.capacity() < self.run_bytes && run.len() > index * STAGGER_BYTES {
            run.reserve(self.run_bytes - run.len());
        }
        Record { key: entry.key(), subkey: entry.subkey(), value: Some(entry.value()) }.encode(run);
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
