//! What a guest reads of its maps during a call.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::BTreeMap;

use wasmill_api::guest::{MapReader, Scan, SmallMaps};
use wasmill_checkpoint::WRITER_BYTES;
use wasmill_state::{DiskResult, Entry, Keys, Maps, PREFETCH_RUN};

use super::expiry::{Access, NO_SLOT};
use super::migrating::Migrating;
use super::state::{Declared, GuestState, Held};

/// A map within both limits crosses whole, on the chance that the guest reads it.
const SMALL_MAP_ENTRIES: usize = 16;
const SMALL_MAP_BYTES: usize = 2048;

/// Which of a call's maps have been brought from disk.
#[derive(Default)]
pub(super) struct Fetched {
    /// For each slot; empty if none was.
    are_whole: Vec<bool>,
    /// The guest has asked for the small maps in this call.
    is_wanted: Cell<bool>,
    /// Whether it did so in the last call of each kind, which is timers or an input; and this call's kind.
    was_wanted: BTreeMap<Option<usize>, bool>,
    kind: Option<usize>,
}

impl Fetched {
    /// Whether nothing of a slot's map is only on disk.
    #[inline]
    pub fn has_whole(&self, maps: &Maps, slot: usize) -> bool {
        !maps.store().has_shelved() || self.are_whole.get(slot) == Some(&true)
    }
}

impl GuestState {
    /// Brings in the small maps that a call on `input`, or on timers, is likely to read.
    pub fn fetch_maps(&mut self, input: Option<usize>, keys: &Keys) -> DiskResult<()> {
        for Declared { held, fetched, .. } in &mut self.declared {
            let Held::Map(maps) = held else { continue };
            fetched.are_whole.clear();
            fetched.was_wanted.insert(std::mem::replace(&mut fetched.kind, input), fetched.is_wanted.take());
            if maps.store().has_shelved() && fetched.was_wanted.get(&input) == Some(&true) {
                fetched.are_whole = maps.fetch_small(keys, SMALL_MAP_ENTRIES)?;
            }
        }
        Ok(())
    }

    pub fn reader<'a>(&'a self, access: &'a Access<'a>) -> impl MapReader + 'a {
        Reader { state: self, access, shown: Cell::new(0) }
    }
}

struct Reader<'a> {
    state: &'a GuestState,
    access: &'a Access<'a>,
    /// How many entries of states that are being migrated the guest has read.
    shown: Cell<usize>,
}

impl Reader<'_> {
    /// The maps, the key within them, how much of each value is not the guest's, and the time.
    fn locate(&self, state: usize, slot: u32) -> (&Maps, &[u8], usize, i64) {
        let Declared { held, ttl, .. } = &self.state.declared[state];
        match held {
            Held::Map(maps) => {
                (maps, self.access.keys.get(slot as usize), 0, self.access.read_time(*ttl, slot as usize))
            }
            Held::Broadcast(maps) => (maps, &[], WRITER_BYTES, self.access.read_time(*ttl, NO_SLOT)),
            Held::Value(..) => unreachable!("the guest's reads were validated"),
        }
    }

    /// Whether the guest may see an entry, which it may not if that has yet to be migrated.
    #[inline]
    fn may_show(&self, state: usize, entry: &Entry) -> bool {
        let Some(Migrating { migration, .. }) = &self.state.declared[state].migrating else { return true };
        let is_old = migration.is_old(entry);
        self.shown.update(|shown| shown + usize::from(!is_old));
        !is_old
    }

    /// How many entries to look at for migration, from one that the guest may not see on.
    fn room(&self, state: usize) -> usize {
        let Some(Migrating { migration, missed }) = &self.state.declared[state].migrating else { return 0 };
        // A lone row gets twice as far with each try, or a long scan would take quadratic time.
        let wanted = migration.slice_values().max(if self.state.call_limit == 1 { self.shown.get() } else { 0 });
        wanted.saturating_sub(missed.borrow().len())
    }

    fn note_if_old(&self, state: usize, entry: &Entry) {
        if let Some(Migrating { migration, missed }) = &self.state.declared[state].migrating
            && migration.is_old(entry)
        {
            missed.borrow_mut().push((entry.key().into(), entry.subkey().into()));
        }
    }

    /// An error interrupts the call, after which the operator finds it.
    fn keep_error<T>(&self, result: DiskResult<T>) -> Option<T> {
        result.map_err(|error| self.state.read_failure.set(error)).ok()
    }
}

impl MapReader for Reader<'_> {
    fn get(&self, state: usize, slot: u32, subkey: &[u8]) -> Option<Cow<'_, [u8]>> {
        let (maps, key, prefix, now) = self.locate(state, slot);
        let entry = self.keep_error(maps.get(key, subkey))?.filter(|entry| !entry.is_expired(now))?;
        if !self.may_show(state, &entry) {
            if self.room(state) > 0 {
                self.note_if_old(state, &entry);
            }
            return None;
        }
        match entry {
            Cow::Borrowed(entry) => entry.value().bytes.get(prefix..).map(Cow::Borrowed),
            Cow::Owned(entry) => entry.value().bytes.get(prefix..).map(|bytes| bytes.to_vec().into()),
        }
    }

    fn scan(&self, state: usize, scan: Scan<'_>, visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) {
        let (maps, key, prefix, now) = self.locate(state, scan.slot);
        // Present once the scan has met an old entry. From then on it only notes others.
        let mut room = None;
        self.keep_error(maps.scan(key, scan.start, scan.end, scan.reverse, |entry| {
            if entry.is_expired(now) {
                return true;
            }
            if room.is_none() && self.may_show(state, entry) {
                return visit(entry.subkey(), entry.value().bytes.get(prefix..).unwrap_or_default());
            }
            let Some(left) = room.get_or_insert_with(|| self.room(state)).checked_sub(1) else { return false };
            room = Some(left);
            self.note_if_old(state, entry);
            true
        }));
    }

    fn small_maps(&self, state: usize, most_bytes: usize) -> SmallMaps {
        let (mut out, Declared { held, ttl, migrating, fetched, .. }) =
            (SmallMaps::default(), &self.state.declared[state]);
        let (Held::Map(maps), None, keys) = (held, migrating, self.access.keys) else { return out };
        fetched.is_wanted.set(true);
        let (mut count, mut entries) = (0, Vec::with_capacity(SMALL_MAP_ENTRIES));
        for (slot, key) in keys.iter().enumerate() {
            if out.keys.bytes() + out.values.bytes() + 8 * count >= most_bytes {
                break;
            }
            if slot.is_multiple_of(PREFETCH_RUN) {
                maps.prefetch(&keys.hashes()[slot..keys.len().min(slot + PREFETCH_RUN)]);
            }
            let (small, now) = (
                maps.small(key, SMALL_MAP_ENTRIES).filter(|_| fetched.has_whole(maps, slot)),
                self.access.read_time(*ttl, slot),
            );
            let is_few = small.map(|small| entries.extend(small.filter(|entry| !entry.is_expired(now)))).is_some();
            let is_small = is_few
                && entries.iter().map(|entry| entry.subkey().len() + entry.value().bytes.len()).sum::<usize>()
                    <= SMALL_MAP_BYTES;
            for entry in entries.drain(..).filter(|_| is_small) {
                out.keys.push(entry.subkey());
                out.values.push(entry.value().bytes);
                count += 1;
            }
            out.whole.push(is_small.into());
            out.starts.push(count);
        }
        out
    }

    fn is_interrupted(&self) -> bool {
        self.state.is_interrupted()
    }
}
