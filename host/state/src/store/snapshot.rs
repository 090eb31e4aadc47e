//! Seals a store's changes at a barrier, and encodes them a slice at a time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, mem};

use super::{Entry, EntryId, PAGE_ENTRIES, Scope, Store, bit, ids_in};
use crate::disk::{DiskResult, Scan, decode_entry};
use crate::log::{Log, Spool};
use crate::record::Record;

/// Each run of a snapshot takes its full room this much later than the one before.
const STAGGER_BYTES: usize = 2048;
/// Fewer are always logged, as the store may grow large before the next barrier.
const FEW_REMOVALS: usize = 64;

/// What changed in one store between two barriers.
#[derive(Clone, Debug)]
pub struct Delta {
    /// The store's name.
    pub store: String,
    /// The groups that it speaks for.
    pub scope: Scope,
    /// The runs hold every entry and no removal, so they supersede all earlier ones of these groups.
    pub complete: bool,
    /// A run of records for each group of the scope, many perhaps empty.
    pub runs: Vec<Vec<u8>>,
    /// If present, each of `runs` is only the end of a run, and this gives the whole.
    pub spool: Option<Arc<Spool>>,
    /// How many entries of each version the store held, changed or not.
    pub versions: BTreeMap<u32, u64>,
    /// The size of all their keys and values.
    pub live_bytes: u64,
}

impl Delta {
    /// The whole run number `index`, wherever it is.
    pub fn run(&self, index: usize) -> DiskResult<Vec<u8>> {
        let rest = &self.runs[index];
        self.spool.as_ref().map_or_else(|| Ok(rest.clone()), |spool| spool.run(index, rest))
    }
}

/// A snapshot in progress.
pub(super) struct Encoding {
    delta: Delta,
    pub log: Log,
    /// About how large each run will be.
    run_bytes: usize,
    /// The word of marks that is next.
    cursor: usize,
    /// The entries that remain, if they come from disk.
    scan: Option<Scan>,
}

impl Encoding {
    #[inline(always)]
    fn add(&mut self, entry: &Entry) {
        let index = self.delta.scope.run_of(entry.key());
        let run = &mut self.log.runs[index];
        // Runs grow in step. If all took their room at once, one slice would meet every page fault.
        if run.capacity() < self.run_bytes && run.len() > index * STAGGER_BYTES {
            run.reserve(self.run_bytes - run.len());
        }
        self.log.add(index, entry.record());
    }
}

impl fmt::Debug for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.delta.fmt(f)
    }
}

impl Store {
    /// Starts a snapshot of this moment. The one before must have been taken.
    ///
    /// It holds everything if `complete`, or if so much has changed that this costs at most double,
    /// which saves compacting later.
    pub fn seal(&mut self, complete: bool) {
        assert!(self.snapshot.is_none(), "a task takes each snapshot before it seals the next");
        let dirty: usize = self.marks.iter().map(|marks| marks.dirty.count_ones() as usize).sum();
        let is_cheap = (dirty + mem::take(&mut self.removal_count)) * 2 >= self.len && !self.has_shelved();
        let complete = mem::take(&mut self.is_log_lost) || complete || is_cheap;
        self.seal_spill();
        let from_disk = complete && self.has_shelved();
        for marks in &mut self.marks {
            marks.sealed = match (complete, from_disk) {
                (_, true) => 0,
                (true, _) => marks.live,
                (false, _) => marks.dirty,
            };
            marks.stored = marks.live;
            marks.dirty = 0;
        }
        // The log comes first, so that an entry which was removed and made again ends up present.
        let mut log = Some(mem::take(&mut self.log)).filter(|_| !complete).unwrap_or_default();
        log.runs.resize(self.scope.owned.len(), Vec::new());
        let sealed = if complete { self.len } else { dirty };
        let expected = sealed * (self.live_bytes as usize / self.len.max(1) + 5) / log.runs.len().max(1);
        let delta = Delta {
            store: self.name.clone(),
            scope: self.scope.clone(),
            complete,
            runs: Vec::new(),
            spool: None,
            versions: self.versions().collect(),
            live_bytes: self.live_bytes(),
        };
        let scan = if from_disk { self.scan_everything() } else { None };
        let run_bytes = if self.spill.is_some() { 0 } else { expected + expected / 8 };
        self.snapshot = Some(Encoding { delta, log, run_bytes, cursor: 0, scan });
    }

    /// Encodes about `budget` sealed entries, and returns the snapshot once none is left. If the
    /// disk has failed, the snapshot's runs give that error.
    pub fn take_snapshot(&mut self, budget: usize) -> Option<Delta> {
        let encoded = self.encode_marked(budget).and_then(|done| Ok(done && self.encode_scanned(budget)?));
        let failure = match (encoded, &mut self.spill) {
            (Ok(false), _) => return None,
            (Err(error), Some(spill)) => Some(spill.failure.insert(error).clone()),
            (_, spill) => spill.as_ref().and_then(|spill| spill.failure.clone()),
        };
        let Encoding { delta, mut log, .. } = self.snapshot.take()?;
        failure.into_iter().for_each(|error| log.spoil(error));
        let (runs, spool) = log.finish();
        Some(Delta { runs, spool: spool.map(Arc::new), ..delta })
    }

    /// Once removals alone make a complete snapshot worth its cost, they need no records.
    #[inline]
    pub(super) fn log_removal(&mut self, entry: &Entry) {
        if self.is_log_lost {
            return;
        }
        self.removal_count += 1;
        if self.removal_count >= (self.len / 2).max(FEW_REMOVALS) && !self.has_shelved() {
            (self.log, self.is_log_lost) = (Log::default(), true);
        } else {
            self.log.runs.resize(self.scope.owned.len(), Vec::new());
            self.log.add(self.scope.run_of(entry.key()), Record { value: None, ..entry.record() });
        }
    }

    /// Forgets the removals of a store that is never snapshotted, such as a replica.
    pub fn skip_snapshot(&mut self) {
        self.log = Log::default();
        self.removal_count = 0;
    }

    /// Returns whether no sealed entry is left in memory.
    pub(super) fn encode_marked(&mut self, budget: usize) -> DiskResult<bool> {
        let Some(encoding) = &mut self.snapshot else { return Ok(true) };
        let mut spent = 0;
        while let Some(marks) = self.marks.get_mut(encoding.cursor) {
            if spent >= budget {
                return Ok(false);
            }
            for id in ids_in(encoding.cursor, mem::take(&mut marks.sealed)) {
                let entry = &self.pages[id as usize / PAGE_ENTRIES][id as usize % PAGE_ENTRIES];
                encoding.add(entry);
                spent += 1 + entry.value.len() / 256;
            }
            encoding.cursor += 1;
            if let Some(spill) = &self.spill {
                encoding.log.spill(&spill.overflow)?;
            }
        }
        Ok(true)
    }

    /// Returns whether none is left on disk.
    fn encode_scanned(&mut self, budget: usize) -> DiskResult<bool> {
        let (Some(encoding), Some(spill)) = (&mut self.snapshot, &self.spill) else { return Ok(true) };
        let mut spent = 0;
        while let Some(scan) = &mut encoding.scan
            && scan.advance()?
        {
            let (name, value) = scan.record();
            spent += 1 + value.map_or(0, <[u8]>::len) / 256;
            if let Some(entry) = value.map(|value| decode_entry(spill.order, name, value)).transpose()? {
                encoding.add(&entry);
                encoding.log.spill(&spill.overflow)?;
            }
            if spent >= budget {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline(never)]
    pub(super) fn encode_sealed(&mut self, id: EntryId) {
        self.marks[id as usize / 64].sealed &= !bit(id);
        if let Some(encoding) = &mut self.snapshot {
            encoding.add(&self.pages[id as usize / PAGE_ENTRIES][id as usize % PAGE_ENTRIES]);
        }
    }
}
