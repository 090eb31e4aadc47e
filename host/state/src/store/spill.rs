//! Makes a store the write-back cache of a shelf.
//!
//! An entry is either in memory, where it has an id, or *shelved*. A copy on disk of one that is in
//! memory may be out of date, so whoever reads the shelf asks the index first. Eviction shelves every
//! entry at once: that writes one sorted run, and lets each index simply start again.

use std::cell::RefCell;
use std::mem;

use super::{Entry, EntryId, PAGE_ENTRIES, Store, bit, count_of, ids_in};
use crate::disk::{DiskError, DiskResult, Order, Overflow, Scan, Shelved, decode_entry, encode_value, time_of};
use crate::index::PREFETCH_RUN;
use crate::log::Log;

/// A generous guess at what a record takes beside its key and value.
const RECORD_OVERHEAD_BYTES: u64 = 16;

/// What a store has if it may use a disk.
#[derive(Debug)]
pub(super) struct Spill {
    pub overflow: Overflow,
    pub order: Order,
    shelved: Shelved,
    /// The number, size and versions of the shelved entries.
    pub len: usize,
    pub live_bytes: u64,
    pub versions: Vec<(u32, u64)>,
    /// Beside the store's own marks, and perhaps fewer.
    copies: Vec<Copies>,
    /// No shelved entry comes before this name. It is kept only by time.
    front: Option<Vec<u8>>,
    /// Where each [`Sweep`] goes on.
    cursors: [Vec<u8>; 4],
    name: RefCell<Vec<u8>>,
    /// An error that its caller could not return.
    pub failure: Option<DiskError>,
}

/// A bit for each of 64 entries.
#[derive(Clone, Copy, Debug, Default)]
struct Copies {
    /// The shelf has some value for it.
    any: u64,
    /// That is its value, unless it is dirty.
    current: u64,
}

/// Why the shelved entries are gone through. Each purpose keeps its own place.
#[derive(Clone, Copy, Debug)]
pub enum Sweep {
    /// To remove those whose time to live has passed.
    Expiry,
    /// To migrate those of an old version.
    Migration,
    /// To learn what a restore has left on disk.
    Restore,
    /// To remove them all.
    Clearing,
}

impl Store {
    /// Lets an empty store keep entries on disk. Its index must then fetch what it is asked about.
    pub fn use_disk(&mut self, overflow: &Overflow, order: Order) {
        self.spill.get_or_insert_with(|| {
            Box::new(Spill {
                overflow: overflow.clone(),
                order,
                shelved: Shelved::new(overflow, order),
                len: 0,
                live_bytes: 0,
                versions: Vec::new(),
                copies: Vec::new(),
                front: None,
                cursors: Default::default(),
                name: RefCell::default(),
                failure: None,
            })
        });
    }

    /// Whether it may keep entries on disk.
    #[inline]
    pub fn uses_disk(&self) -> bool {
        self.spill.is_some()
    }

    /// Whether some entry is not in memory.
    #[inline]
    pub fn has_shelved(&self) -> bool {
        self.shelves().is_some()
    }

    /// The copy on disk of an entry that is not in memory. One whose name is too long for the disk has none.
    #[inline]
    pub fn shelved(&self, key: &[u8], subkey: &[u8]) -> DiskResult<Option<Entry>> {
        let Some(spill) = self.shelves().filter(|spill| spill.order.check(key, subkey).is_ok()) else {
            return Ok(None);
        };
        let name = &mut *spill.name.borrow_mut();
        spill.order.name(key, subkey, name);
        spill.shelved.get(name, |value| decode_entry(spill.order, name, value))?.transpose()
    }

    /// The copies on disk of a key's entries from `start` up to but not including `end`.
    pub fn shelved_range<'a>(
        &'a self,
        key: &[u8],
        start: &[u8],
        end: Option<&[u8]>,
        reverse: bool,
    ) -> impl Iterator<Item = DiskResult<Entry>> + use<'a> {
        let mut scan = self.shelves().filter(|_| Order::ByKey.check(key, &[]).is_ok()).map(|spill| {
            let (start, end) = spill.order.key_range(key, start, end);
            (spill.order, spill.shelved.scan(start, Some(end), reverse, Some(spill.order.head(key, &[]))))
        });
        std::iter::from_fn(move || {
            let (order, scan) = scan.as_mut()?;
            scan.next().transpose().map(|record| record.and_then(|(name, value)| decode_entry(*order, name, value)))
        })
        .fuse()
    }

    /// Looks at about `budget` copies on disk, going on from the last call, and returns up to `limit`
    /// that `wanted` picks, and whether it has come to the end, after which it starts again.
    pub fn sweep_shelved(
        &mut self,
        sweep: Sweep,
        budget: usize,
        limit: usize,
        wanted: impl Fn(&Entry) -> bool,
    ) -> DiskResult<(Vec<Entry>, bool)> {
        let mut picked = Vec::new();
        let Some(spill) = self.spill.as_mut().filter(|spill| spill.len > 0) else { return Ok((picked, true)) };
        let (cursor, mut spent) = (&mut spill.cursors[sweep as usize], 0);
        let mut scan = spill.shelved.scan(mem::take(cursor), None, false, None);
        while let Some((name, value)) = scan.next()? {
            if spent >= budget || picked.len() >= limit {
                *cursor = name.into();
                return Ok((picked, false));
            }
            spent += 1 + value.len() / 256;
            picked.extend(Some(decode_entry(spill.order, name, value)?).filter(&wanted));
        }
        Ok((picked, true))
    }

    /// In a store ordered by time, no later than the earliest shelved entry's.
    #[inline]
    pub fn earliest_shelved(&self) -> Option<i64> {
        self.front().map(|(time, _)| time)
    }

    /// The same, with the key and tag before which no entry of that time is shelved.
    #[inline]
    pub(crate) fn front(&self) -> Option<(i64, &[u8])> {
        let front = self.shelves()?.front.as_ref()?;
        Some((time_of(front), front.get(size_of::<i64>()..).unwrap_or_default()))
    }

    /// Up to `limit` of the earliest copies on disk whose time `is_due`. The caller admits all that are not in memory.
    pub(crate) fn take_front(&mut self, limit: usize, is_due: impl Fn(i64) -> bool) -> DiskResult<Vec<Entry>> {
        let mut entries = Vec::new();
        let Some(spill) = self.spill.as_mut().filter(|spill| spill.len > 0) else { return Ok(entries) };
        let Some(front) = spill.front.take_if(|front| is_due(time_of(front))) else { return Ok(entries) };
        let mut scan = spill.shelved.scan(front, None, false, None);
        while let Some((name, value)) = scan.next()? {
            if entries.len() == limit || !is_due(time_of(name)) {
                spill.front = Some(name.into());
                break;
            }
            entries.push(decode_entry(Order::ByTime, name, value)?);
        }
        Ok(entries)
    }

    /// Brings a shelved entry, as it was just read, into memory.
    #[inline]
    pub fn admit(&mut self, entry: Entry) -> EntryId {
        let (bytes, version) = (entry.bytes(), entry.version);
        let id = self.place(entry);
        self.marks[id as usize / 64].stored |= bit(id);
        let spill = self.spill.as_mut().expect("only a store with a disk has shelved entries");
        (spill.len, spill.live_bytes) = (spill.len - 1, spill.live_bytes - bytes);
        *count_of(&mut spill.versions, version) -= 1;
        spill.copies.resize(self.marks.len(), Copies::default());
        let copies = &mut spill.copies[id as usize / 64];
        (copies.any, copies.current) = (copies.any | bit(id), copies.current | bit(id));
        id
    }

    /// Shelves every entry, if there is a disk. No id stays valid, so the index must forget them.
    pub fn evict(&mut self) -> DiskResult<()> {
        if self.spill.is_none() {
            return Ok(());
        }
        self.encode_marked(usize::MAX)?;
        self.log_dirty()?;
        self.write_back()?;
        let front = self.spill.as_ref().filter(|spill| spill.order == Order::ByTime).and_then(|spill| {
            let head = |entry: &Entry| spill.order.head(entry.key(), entry.subkey());
            let entries = self.iter().map(|(_, entry)| entry);
            let first = entries.min_by(|a, b| head(a).cmp(&head(b)).then_with(|| spill.order.break_tie(a, b)));
            let name = first.map(|entry| {
                let mut name = Vec::new();
                spill.order.name(entry.key(), entry.subkey(), &mut name);
                name
            });
            name.into_iter().chain(spill.front.clone()).min()
        });
        let Some(spill) = &mut self.spill else { return Ok(()) };
        spill.len += mem::take(&mut self.len);
        spill.live_bytes += mem::take(&mut self.live_bytes);
        self.versions.drain(..).for_each(|(version, count)| *count_of(&mut spill.versions, version) += count);
        (self.pages, self.marks, self.free, spill.copies) = Default::default();
        spill.front = front;
        self.tidy()
    }

    /// Writes out the records that have gathered since the last call, and reports any failure of the disk.
    pub fn tidy(&mut self) -> DiskResult<()> {
        let whole_bytes = self.live_bytes() + self.len() as u64 * RECORD_OVERHEAD_BYTES;
        let Some(spill) = &mut self.spill else { return Ok(()) };
        spill.failure.clone().map_or(Ok(()), Err)?;
        if self.is_log_lost || self.log.spooled_bytes() > 2 * whole_bytes + 16 * spill.overflow.buffer_bytes as u64 {
            (self.log, self.is_log_lost) = (Log::default(), true);
        }
        self.log.spill(&spill.overflow)?;
        self.snapshot.as_mut().map_or(Ok(()), |encoding| encoding.log.spill(&spill.overflow))
    }

    /// Carries out the removals that wait in memory, if they are many.
    pub(crate) fn write_removals(&mut self) -> DiskResult<()> {
        match &mut self.spill {
            Some(spill) if spill.shelved.memory_bytes() > 4 * spill.overflow.buffer_bytes => {
                spill.shelved.write(0, |_, _, _| {})?;
                self.tidy()
            }
            _ => Ok(()),
        }
    }

    /// What the removals that wait for the shelf take.
    pub(super) fn removal_bytes(&self) -> usize {
        self.spill.as_ref().map_or(0, |spill| spill.shelved.memory_bytes())
    }

    /// Notes that an entry has just been removed.
    #[inline]
    pub(super) fn remove_copy(&mut self, id: EntryId, entry: &Entry) {
        if let Some(spill) = &mut self.spill
            && let Some(copies) = spill.copies.get_mut(id as usize / 64).filter(|copies| copies.any & bit(id) != 0)
        {
            (copies.any, copies.current) = (copies.any & !bit(id), copies.current & !bit(id));
            spill.order.name(entry.key(), entry.subkey(), spill.name.get_mut());
            spill.shelved.remove(spill.name.get_mut());
        }
    }

    /// Notes that the dirty marks are about to be cleared.
    pub(super) fn seal_spill(&mut self) {
        let Some(spill) = &mut self.spill else { return };
        spill.copies.iter_mut().zip(&self.marks).for_each(|(copies, marks)| copies.current &= !marks.dirty);
    }

    /// Every entry as it is now, from disk.
    pub(super) fn scan_everything(&mut self) -> Option<Scan> {
        let written = self.write_back();
        let spill = self.spill.as_mut()?;
        written.and_then(|()| spill.shelved.scan_written()).map_err(|error| spill.failure = Some(error)).ok()
    }

    #[inline]
    fn shelves(&self) -> Option<&Spill> {
        self.spill.as_deref().filter(|spill| spill.len > 0)
    }

    /// Puts the changes since the last barrier in the log, as the next one will not find them in memory.
    fn log_dirty(&mut self) -> DiskResult<()> {
        let Some(spill) = self.spill.as_ref().filter(|_| !self.is_log_lost) else { return Ok(()) };
        for (word, marks) in self.marks.iter().enumerate().filter(|(_, marks)| marks.dirty != 0) {
            self.log.runs.resize(self.scope.owned.len(), Vec::new());
            self.log.has_repeats = true;
            for id in ids_in(word, marks.dirty) {
                let entry = &self.pages[id as usize / PAGE_ENTRIES][id as usize % PAGE_ENTRIES];
                self.log.add(self.scope.run_of(entry.key()), entry.record());
            }
            self.log.spill(&spill.overflow)?;
        }
        Ok(())
    }

    /// Brings the shelf up to date.
    fn write_back(&mut self) -> DiskResult<()> {
        let Some(spill) = &mut self.spill else { return Ok(()) };
        let entry = |id: EntryId| &self.pages[id as usize / PAGE_ENTRIES][id as usize % PAGE_ENTRIES];
        let (order, mut sorted) = (spill.order, Vec::<(u64, EntryId)>::with_capacity(self.len));
        spill.copies.resize(self.marks.len(), Copies::default());
        for (word, (marks, copies)) in self.marks.iter().zip(&mut spill.copies).enumerate() {
            for id in ids_in(word, marks.live & (marks.dirty | !copies.current)) {
                order.check(entry(id).key(), entry(id).subkey())?;
                sorted.push((order.head(entry(id).key(), entry(id).subkey()), id));
            }
            *copies = Copies { any: marks.live, current: marks.live };
        }
        sorted.sort_unstable();
        for alike in sorted.chunk_by_mut(|a, b| a.0 == b.0) {
            alike.sort_unstable_by(|a, b| order.break_tie(entry(a.1), entry(b.1)));
        }
        spill.shelved.write(sorted.len(), |index, name, value| {
            if index.is_multiple_of(PREFETCH_RUN) {
                let soon = sorted[index..].iter().take(PREFETCH_RUN).map(|&(_, id)| entry(id));
                soon.clone().for_each(crate::prefetch::prefetch);
                soon.for_each(|entry| entry.name.prefetch());
            }
            let entry = entry(sorted[index].1);
            order.name(entry.key(), entry.subkey(), name);
            encode_value(entry, value);
        })
    }
}
