//! Rows under each key, in the order of a rank and then of their arrival.

mod schedule;

use std::ops::RangeInclusive;

use self::schedule::Schedule;
use crate::disk::{DiskError, DiskResult, Order, Overflow};
use crate::index::PREFETCH_RUN;
use crate::maps::Maps;
use crate::record::Value;
use crate::store::{Entry, EntryId, Scope, Store, Sweep};

/// The size of a [`Place`] as a subkey.
pub(crate) const PLACE_BYTES: usize = 12;
/// A restore lists the rows that it has left on disk in pieces of this many.
const LISTED_AT_ONCE: usize = 4096;

/// Where a row stands among its key's. As a subkey both parts are big-endian, and the rank's sign is flipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// What its owner sorts by, such as a time.
    pub rank: i64,
    /// Rises with each row of that rank.
    pub number: u32,
}

impl Place {
    /// Every place.
    pub const ALL: RangeInclusive<Self> = Self::between(i64::MIN, i64::MAX);

    /// The places of these ranks, and of all between them.
    #[inline]
    pub const fn between(first: i64, last: i64) -> RangeInclusive<Self> {
        Self { rank: first, number: 0 }..=Self { rank: last, number: u32::MAX }
    }

    /// That of an entry of a [`Ranked`].
    #[inline]
    pub fn of(entry: &Entry) -> Self {
        let bytes: [u8; PLACE_BYTES] = entry.subkey().try_into().unwrap_or_default();
        let [rank @ .., a, b, c, d] = bytes;
        Self { rank: i64::from_be_bytes(rank) ^ i64::MIN, number: u32::from_be_bytes([a, b, c, d]) }
    }

    /// The subkey, then a zero, with which it is the least that comes after it.
    #[inline]
    fn spelled(self) -> [u8; PLACE_BYTES + 1] {
        let mut bytes = [0; PLACE_BYTES + 1];
        bytes[..8].copy_from_slice(&(self.rank ^ i64::MIN).to_be_bytes());
        bytes[8..PLACE_BYTES].copy_from_slice(&self.number.to_be_bytes());
        bytes
    }
}

/// An encoded key with its hash, so that a batch hashes each key once.
#[derive(Clone, Copy, Debug)]
pub struct Hashed<'a> {
    /// The key.
    pub key: &'a [u8],
    /// By the hasher of the store's scope.
    pub hash: u64,
}

/// The rows of one side of a join.
#[derive(Debug)]
pub struct Ranked {
    maps: Maps,
    /// Present if ranks are times, at which the rows fall due.
    schedule: Option<Schedule>,
    /// No row has a greater rank.
    highest: i64,
    /// No row on disk has, so rows that come in order need not look there for their number.
    highest_shelved: i64,
}

impl Ranked {
    /// No rows, over a new store.
    pub fn new(name: impl Into<String>, scope: Scope) -> Self {
        Self { maps: Maps::new(name, scope), schedule: None, highest: i64::MIN, highest_shelved: i64::MIN }
    }

    /// The same, with rows that [`Self::take_due`] gives once each. Until then a row must not be removed.
    pub fn timed(name: impl Into<String>, scope: Scope) -> Self {
        Self { schedule: Some(Schedule::default()), ..Self::new(name, scope) }
    }

    /// The entries.
    #[inline]
    pub fn store(&self) -> &Store {
        self.maps.store()
    }

    /// The entries, to update, snapshot or load.
    #[inline]
    pub fn store_mut(&mut self) -> &mut Store {
        self.maps.store_mut()
    }

    /// Lets the rows be kept on disk.
    pub fn use_disk(&mut self, overflow: &Overflow) {
        self.maps.store_mut().use_disk(overflow, Order::ByKey);
        self.schedule.iter_mut().for_each(|schedule| schedule.use_disk(overflow));
    }

    /// About how much memory they take.
    pub fn memory_bytes(&self) -> u64 {
        self.maps.memory_bytes() + self.schedule.as_ref().map_or(0, Schedule::memory_bytes)
    }

    /// Rebuilds the index after a restore. Every row is then still to fall due.
    pub fn reindex(&mut self) -> DiskResult<()> {
        if self.store().has_shelved() {
            // Rows of one time fall due in order only if those on disk are the earlier.
            self.maps.evict()?;
        }
        self.maps.reindex();
        let Some(schedule) = &mut self.schedule else {
            (self.highest, self.highest_shelved) = (i64::MAX, i64::MAX);
            return Ok(());
        };
        let mut held = Vec::from_iter(self.maps.store().iter().map(|(id, entry)| (Place::of(entry), id)));
        held.sort_unstable();
        held.iter().for_each(|&(place, id)| schedule.push(place.rank, id));
        let mut is_done = !self.maps.store().has_shelved();
        while !is_done {
            let copies;
            (copies, is_done) =
                self.maps.store_mut().sweep_shelved(Sweep::Restore, LISTED_AT_ONCE, LISTED_AT_ONCE, |_| true)?;
            self.highest_shelved = copies.iter().map(|copy| Place::of(copy).rank).fold(self.highest_shelved, i64::max);
            schedule.list(copies.iter())?;
        }
        self.highest = held.last().map_or(self.highest_shelved, |(place, _)| place.rank);
        Ok(())
    }

    /// Moves every row to disk, if there is one. No id stays valid.
    pub fn evict(&mut self) -> DiskResult<()> {
        if let Some(schedule) = &mut self.schedule {
            schedule.evict(self.maps.store())?;
        }
        self.highest_shelved = self.highest;
        self.maps.evict()
    }

    /// A key that did not come with its hash.
    #[inline]
    pub fn hashed<'a>(&self, key: &'a [u8]) -> Hashed<'a> {
        Hashed { key, hash: self.maps.hash(key) }
    }

    /// Requests the memory of at most [`PREFETCH_RUN`] keys, by their hashes.
    pub fn prefetch(&self, hashes: &[u64]) {
        self.maps.prefetch(hashes);
    }

    /// Shows `visit` a key's rows at these places, wherever they are, until it returns false.
    #[inline]
    pub fn scan(
        &self,
        key: Hashed<'_>,
        places: RangeInclusive<Place>,
        reverse: bool,
        visit: impl FnMut(&Entry) -> bool,
    ) -> DiskResult<()> {
        let (start, end) = (places.start().spelled(), places.end().spelled());
        // An open end costs no search.
        let start = if places.start() == Place::ALL.start() { &[] } else { &start[..PLACE_BYTES] };
        let end = (places.end() != Place::ALL.end()).then_some(&end[..]);
        self.maps.scan_hashed(key.hash, key.key, start, end, reverse, visit)
    }

    /// The last of these places at which a key has a row.
    #[inline]
    pub fn last(&self, key: Hashed<'_>, places: RangeInclusive<Place>) -> DiskResult<Option<Place>> {
        let mut last = None;
        self.scan(key, places, true, |entry| last.replace(Place::of(entry)).is_some())?;
        Ok(last)
    }

    /// Adds a row after the key's others of its rank.
    #[inline]
    pub fn push(&mut self, key: Hashed<'_>, rank: i64, row: &[u8]) -> DiskResult<()> {
        let last = if rank > self.highest {
            None
        } else if rank > self.highest_shelved {
            let [start, end] = [0, u32::MAX].map(|number| Place { rank, number }.spelled());
            let last = self.maps.ids_hashed(key.hash, key.key, &start[..PLACE_BYTES], Some(&end)).next_back();
            last.map(|id| Place::of(self.store().get(id)))
        } else {
            self.last(key, Place::between(rank, rank))?
        };
        let number = last.map_or(Some(0), |last| last.number.checked_add(1)).ok_or_else(too_many)?;
        self.insert(key, Place { rank, number }, row);
        Ok(())
    }

    /// Adds a row at a place where the key has none, in memory or on disk.
    #[inline]
    pub fn insert(&mut self, key: Hashed<'_>, place: Place, row: &[u8]) {
        let id = self.maps.insert_hashed(key.hash, key.key, &place.spelled()[..PLACE_BYTES], Value::plain(row));
        self.highest = self.highest.max(place.rank);
        if let Some(schedule) = &mut self.schedule {
            schedule.push(place.rank, id);
        }
    }

    /// Brings a row into memory, and returns its id if there is one.
    #[inline]
    pub fn fetch(&mut self, key: &[u8], place: Place) -> DiskResult<Option<EntryId>> {
        self.maps.fetch(key, &place.spelled()[..PLACE_BYTES])
    }

    /// Removes a row that is in memory.
    #[inline]
    pub fn remove(&mut self, id: EntryId) {
        self.maps.remove_hashed(self.maps.hash(self.store().get(id).key()), id);
    }

    /// Removes at most [`PREFETCH_RUN`] rows that are in memory.
    pub fn remove_all(&mut self, ids: &[EntryId]) {
        let mut hashes = [0; PREFETCH_RUN];
        let hashes = self.hashes_of(ids, &mut hashes);
        self.maps.prefetch(hashes);
        ids.iter().zip(hashes).for_each(|(&id, &hash)| self.maps.remove_hashed(hash, id));
    }

    /// The hashes of the keys of at most [`PREFETCH_RUN`] rows that are in memory.
    pub fn hashes_of<'a>(&self, ids: &[EntryId], room: &'a mut [u64; PREFETCH_RUN]) -> &'a [u64] {
        let hashes = &mut room[..ids.len()];
        ids.iter().zip(&mut *hashes).for_each(|(&id, hash)| *hash = self.maps.hash(self.store().get(id).key()));
        hashes
    }

    /// Whether a row may still be to fall due at or before `until`.
    #[inline]
    pub fn has_due(&self, until: i64) -> bool {
        self.schedule.as_ref().and_then(Schedule::earliest).is_some_and(|time| time <= until)
    }

    /// Replaces `ids` with the next few rows, at most `limit`, whose time is at most `until`, and brings them into
    /// memory. Each key's come in the order of their places. There may be none although [`Self::has_due`].
    pub fn take_due(&mut self, until: i64, limit: usize, ids: &mut Vec<EntryId>) -> DiskResult<()> {
        ids.clear();
        if let Some(schedule) = &mut self.schedule {
            schedule.take(until, limit.min(PREFETCH_RUN), &mut self.maps, ids)?;
        }
        self.store().prefetch_all(ids);
        Ok(())
    }
}

#[cold]
fn too_many() -> DiskError {
    let message = format!("a key has more than {} rows that are equal or of one time", u32::MAX);
    DiskError { kind: std::io::ErrorKind::InvalidInput, message }
}
