//! The interfaces `maps` and `small-maps`: batched reads of the maps that the engine lends to one call.

use std::ptr::NonNull;

use arrow_buffer::NullBufferBuilder;
use wasmill_api::RejectKind;
use wasmill_api::guest::{BytesColumn, MapReader, Scan, SmallMaps};
use wasmill_plan::StateKind;

use crate::failure::{Stop, out_of_memory};
use crate::host::Host;
use crate::validate::{self, Malformed, about};
use crate::wire::{Column, maps, small_maps};

/// The small maps of one state end once they pass this, or a sixteenth of the guest's memory.
const SMALL_MAPS_BYTES: usize = 4 << 20;
const MAX_SCANS: usize = 65_536;
/// A page ends at the entry that takes it past this.
const PAGE_BYTES: usize = 1 << 20;
/// Once the pages of one `range` pass this, or a quarter of the guest's memory, the rest get one entry each.
const RANGE_BYTES: usize = 16 << 20;

/// The engine's maps, with the lifetime that a store's data cannot have erased.
pub struct Lent {
    reader: NonNull<dyn MapReader>,
    slots: usize,
}

// SAFETY: a `Lent` is made, used and dropped within one call, on one thread: see `Lent::new`.
unsafe impl Send for Lent {}

impl Lent {
    /// # Safety
    ///
    /// The result must be used only on this thread, and only while `reader` is borrowed.
    pub unsafe fn new<'a>(reader: &'a (dyn MapReader + 'a), slots: usize) -> Self {
        // SAFETY: only the lifetime changes, and the caller answers for that.
        let reader =
            unsafe { std::mem::transmute::<NonNull<dyn MapReader + 'a>, NonNull<dyn MapReader>>(reader.into()) };
        Self { reader, slots }
    }
}

/// One state, checked to be readable in this call.
struct Readable<'a> {
    reader: &'a dyn MapReader,
    state: usize,
    /// Absent for broadcast state, whose slots are ignored.
    slots: Option<usize>,
}

impl Host {
    fn readable(&self, state: u32) -> Result<Readable<'_>, Malformed> {
        let lent = self.maps.as_ref().ok_or("maps can be read only during `process` and `fire`")?;
        let slots = match self.step.manifest.states.get(state as usize).map(|state| state.kind) {
            Some(StateKind::Map) => Some(lent.slots),
            Some(StateKind::Broadcast) => None,
            _ => return Err(format!("state {state} is not one of kind `map` or `broadcast`")),
        };
        // SAFETY: the call that lent the reader is still running, as `Lent::new` requires.
        Ok(Readable { reader: unsafe { lent.reader.as_ref() }, state: state as usize, slots })
    }

    /// Refuses to build an answer that the guest could not hold, or that offsets could not address.
    fn check_fits(&self, bytes: usize) -> Result<(), Stop> {
        if bytes > self.memory.limit_bytes.min(i32::MAX as usize) {
            return Err(Stop::new(RejectKind::Memory, format!("{} in one read of a map", out_of_memory(self))));
        }
        Ok(())
    }
}

fn misuse(error: Malformed) -> Stop {
    Stop::new(RejectKind::Invalid, format!("the module's read of a map is malformed: {error}"))
}

impl maps::Host for Host {
    fn get(&mut self, state: u32, slots: Vec<u8>, keys: Column) -> wasmtime::Result<Column> {
        self.stopwatch.pause();
        let map = self.readable(state).map_err(misuse)?;
        let count = slots.len() / 4;
        let slots = match map.slots {
            Some(bound) => validate::indices(slots, count, bound),
            None => validate::scalars(slots, count),
        };
        let slots = slots.map_err(about("slots")).map_err(misuse)?;
        let keys = validate::full_binary(keys, count).map_err(about("keys")).map_err(misuse)?;

        let mut values = BytesColumn::default();
        let mut found = NullBufferBuilder::new(count);
        for (row, &slot) in slots.iter().enumerate() {
            let value = map.reader.get(map.state, slot, keys.value(row));
            found.append(value.is_some());
            let value = value.unwrap_or_default();
            self.check_fits(values.bytes() + value.len())?;
            values.push(&value);
        }
        map.check_complete()?;
        Ok(values.finish(found.as_slice().unwrap_or_default().to_vec()))
    }

    fn range(&mut self, state: u32, scans: Vec<maps::Scan>) -> wasmtime::Result<Vec<maps::Page>> {
        self.stopwatch.pause();
        let map = self.readable(state).map_err(misuse)?;
        if scans.len() > MAX_SCANS {
            return Err(misuse(format!("{} scans at once, and the limit is {MAX_SCANS}", scans.len())).into());
        }
        let budget = RANGE_BYTES.min(self.memory.limit_bytes / 4);
        let mut spent = 0;
        let mut pages = Vec::with_capacity(scans.len());
        for scan in &scans {
            let (page, bytes) = map.page(scan, PAGE_BYTES.min(budget.saturating_sub(spent))).map_err(misuse)?;
            spent += bytes;
            self.check_fits(spent)?;
            pages.push(page);
        }
        map.check_complete()?;
        Ok(pages)
    }
}

impl small_maps::Host for Host {
    fn read_all(&mut self, state: u32) -> wasmtime::Result<small_maps::Entries> {
        self.stopwatch.pause();
        let map = self.readable(state).map_err(misuse)?;
        let SmallMaps { whole, starts, keys, values } =
            map.reader.small_maps(map.state, SMALL_MAPS_BYTES.min(self.memory.limit_bytes / 16));
        map.check_complete()?;
        let [keys, values] = [keys, values].map(|column| column.finish(Vec::new()));
        Ok(small_maps::Entries { whole, starts: starts.0, keys, values })
    }
}

impl Readable<'_> {
    /// Ends a call whose answer lacks entries. The engine knows why, so no user sees this.
    fn check_complete(&self) -> Result<(), Stop> {
        if self.reader.is_interrupted() {
            return Err(Stop::new(RejectKind::Error, "the call read an entry that is yet to be migrated"));
        }
        Ok(())
    }

    /// A page and its size. It has one entry at least, if the range has, so that every scan makes progress.
    fn page(&self, scan: &maps::Scan, budget_bytes: usize) -> Result<(maps::Page, usize), Malformed> {
        if let Some(slots) = self.slots.filter(|&slots| scan.slot as usize >= slots) {
            return Err(format!("a scan names slot {}, but the call has only {slots}", scan.slot));
        }
        if scan.limit == 0 {
            return Err("a scan's limit must be at least 1".into());
        }
        let (mut keys, mut values) = (BytesColumn::default(), BytesColumn::default());
        let (mut entries, mut bytes, mut more) = (0, 0, false);
        let range = Scan { slot: scan.slot, start: &scan.start, end: scan.end.as_deref(), reverse: scan.reverse };
        self.reader.scan(self.state, range, &mut |key, value| {
            more = entries == scan.limit || (entries > 0 && bytes >= budget_bytes);
            if !more {
                keys.push(key);
                values.push(value);
                entries += 1;
                bytes += key.len() + value.len() + 2 * size_of::<u32>();
            }
            !more
        });
        Ok((maps::Page { keys: keys.finish(Vec::new()), values: values.finish(Vec::new()), more }, bytes))
    }
}
