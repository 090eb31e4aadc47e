//! The engine's view of a module: pure calls on batches, mirroring `wit/operator.wit`.
//!
//! Whatever a [`Guest`] returns has been validated against its manifest and the call, so the
//! engine indexes with it freely.

use std::borrow::Cow;
use std::time::Duration;

use arrow_array::{ArrayRef, BinaryArray};
use arrow_buffer::ScalarBuffer;

use crate::{Fault, RejectKind, TimeDomain};

/// A compiled module, bound to one step's config, inputs and limits.
pub trait Module: Send + Sync {
    /// A guest for one subtask. It makes its instance when first called.
    fn guest(&self, subtask: usize, parallelism: usize) -> Box<dyn Guest>;

    /// A guest that is no part of the job, as a shadow's is: it leaves no logs, metrics or saved calls.
    fn private_guest(&self, subtask: usize, parallelism: usize) -> Box<dyn Guest> {
        self.guest(subtask, parallelism)
    }
}

/// One subtask's instance of a module. After any failure it takes a fresh instance by itself.
pub trait Guest: Send {
    /// Makes the instance now, so that the first call need not wait for it.
    fn warm_up(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// Runs the operator on rows of one input.
    fn process(&mut self, call: &Call<'_>, maps: &dyn MapReader) -> Result<Effects, CallError>;

    /// Runs the operator on due timers.
    fn fire(&mut self, due: &Due<'_>, maps: &dyn MapReader) -> Result<Effects, CallError>;

    /// Adds row `i` of `columns` to accumulator `slots[i]`; a null one starts empty. Returns all
    /// the accumulators, none null.
    fn add(
        &mut self,
        columns: &[ArrayRef],
        slots: &[u32],
        accumulators: &BinaryArray,
    ) -> Result<BinaryArray, CallError>;

    /// Merges part `i` into new accumulator `targets[i]` of `count`. A failure's row is a target.
    fn merge(&mut self, parts: &BinaryArray, targets: &[u32], count: usize) -> Result<BinaryArray, CallError>;

    /// The aggregate's fields, a row for each accumulator.
    fn finish(&mut self, accumulators: &BinaryArray) -> Result<Vec<ArrayRef>, CallError>;

    /// Turns `values` of one state from the layout `from_version`, which the manifest says it
    /// migrates, into the state's own. Returns as many, none null.
    fn migrate(&mut self, _state: usize, _from_version: u32, _values: &BinaryArray) -> Result<BinaryArray, CallError> {
        Err(Fault::lasting("the module does not migrate state").into())
    }

    /// The time spent running the module's own code since this was last asked. The rest of a
    /// call's time is the boundary's.
    fn take_guest_time(&mut self) -> Duration;
}

/// Why a call gave no result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CallError {
    /// Some row may be to blame, and the others may succeed without it.
    Failed(Failure),
    /// No row is to blame: the module would not even open.
    Fatal(Fault),
}

/// A failed call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// How it failed.
    pub kind: RejectKind,
    /// The guest's message or the limit passed, then any backtrace.
    pub message: String,
    /// The row at fault, if known. It is in range.
    pub row: Option<usize>,
}

/// The distinct keys of a call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Keyed<'a> {
    /// The number of slots; 0 on an input without a key.
    pub count: usize,
    /// Each row's slot.
    pub slots: &'a [u32],
    /// The key columns, a row for each slot, if the manifest reads them.
    pub keys: &'a [ArrayRef],
    /// For each value state in the manifest's order, a row for each slot.
    pub values: &'a [BinaryArray],
}

/// A step's clocks, in microseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clocks {
    /// Event time.
    pub watermark: i64,
    /// The wall clock.
    pub now: i64,
}

impl Clocks {
    /// The reading of one clock.
    pub fn of(self, domain: TimeDomain) -> i64 {
        match domain {
            TimeDomain::Event => self.watermark,
            TimeDomain::Processing => self.now,
        }
    }
}

/// Rows for an operator. Any array may be a slice of a larger one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Call<'a> {
    /// Which input.
    pub input: usize,
    /// The number of rows.
    pub rows: usize,
    /// The columns that the manifest reads.
    pub columns: &'a [ArrayRef],
    /// Event times, if the input has them and the manifest reads them.
    pub times: &'a [i64],
    /// Change kinds; empty when all are inserts.
    pub changes: &'a [u8],
    /// Keys and state.
    pub keyed: Keyed<'a>,
    /// The step's clocks.
    pub clocks: Clocks,
}

/// Due timers. Each has a slot of its own, unless the manifest groups timers.
#[derive(Clone, Copy, Debug)]
pub struct Due<'a> {
    /// Their clock.
    pub domain: TimeDomain,
    /// Their times.
    pub times: &'a [i64],
    /// Their tags.
    pub tags: &'a BinaryArray,
    /// Keys and state.
    pub keyed: Keyed<'a>,
    /// The step's clocks.
    pub clocks: Clocks,
}

impl Due<'_> {
    /// Whether an earlier timer of its key may have deleted the one that failed. If not, it fails again alone.
    pub fn may_be_stale(&self, failure: &Failure) -> bool {
        let Keyed { count, slots, .. } = self.keyed;
        failure.row.map_or(count < slots.len(), |timer| slots[..timer].contains(&slots[timer]))
    }
}

/// Everything that a call does.
#[derive(Debug, Default)]
pub struct Effects {
    /// At most one for each output.
    pub outputs: Vec<OutputRows>,
    /// Only for value states.
    pub values: Vec<ValueWrites>,
    /// For map states in a keyed call, and for broadcast states in a call on a broadcast input.
    pub maps: Vec<MapWrites>,
    /// Only from a module that declares timers, in a keyed call; on event time only if the step has it.
    pub timers: Option<TimerWrites>,
    /// What it has added to the guest's counters.
    pub counts: Counts,
}

/// Additions to counters, which wait until the call is known not to be made again.
#[derive(Default)]
pub struct Counts(pub Option<Box<dyn FnOnce() + Send>>);

impl Counts {
    /// Makes them.
    pub fn commit(&mut self) {
        self.0.take().into_iter().for_each(|add| add());
    }
}

impl std::fmt::Debug for Counts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Counts")
    }
}

/// Rows for one output.
#[derive(Clone, Debug, Default)]
pub struct OutputRows {
    /// An index into the manifest's outputs. One that keeps the key has no rows in a call without keys.
    pub output: usize,
    /// The number of rows.
    pub count: usize,
    /// Each row's parent. Absent when each parent gave exactly one row, in order.
    pub parents: Option<ScalarBuffer<u32>>,
    /// The output's declared fields.
    pub columns: Vec<ArrayRef>,
    /// Event times, if the guest set them.
    pub times: Option<ScalarBuffer<i64>>,
    /// Change kinds, if the guest set them, which only an output declared a changelog may.
    pub changes: Option<ScalarBuffer<u8>>,
}

/// New values of one state.
#[derive(Clone, Debug)]
pub struct ValueWrites {
    /// An index into the manifest's states.
    pub state: usize,
    /// One for each write.
    pub slots: ScalarBuffer<u32>,
    /// Null deletes.
    pub values: BinaryArray,
}

/// Changes to one map state, in order.
#[derive(Clone, Debug)]
pub struct MapWrites {
    /// An index into the manifest's states.
    pub state: usize,
    /// One for each write; ignored for broadcast state.
    pub slots: ScalarBuffer<u32>,
    /// Null clears the map.
    pub keys: BinaryArray,
    /// Null deletes.
    pub values: BinaryArray,
}

/// Timers set and deleted, in order.
#[derive(Clone, Debug)]
pub struct TimerWrites {
    /// One for each write.
    pub slots: ScalarBuffer<u32>,
    /// When each is due.
    pub times: ScalarBuffer<i64>,
    /// A set of [`Self::PROCESSING_TIME`] and [`Self::DELETE`] for each.
    pub actions: ScalarBuffer<u8>,
    /// None is null.
    pub tags: BinaryArray,
}

impl TimerWrites {
    /// The timer runs on the wall clock.
    pub const PROCESSING_TIME: u8 = 1;
    /// The timer is deleted, not set.
    pub const DELETE: u8 = 2;

    /// The clock of one write.
    pub fn clock(&self, index: usize) -> TimeDomain {
        if self.actions[index] & Self::PROCESSING_TIME == 0 { TimeDomain::Event } else { TimeDomain::Processing }
    }

    /// The writes that set a timer.
    pub fn sets(&self) -> impl Iterator<Item = usize> {
        (0..self.actions.len()).filter(|&index| self.actions[index] & Self::DELETE == 0)
    }
}

/// Part of one slot's map.
#[derive(Clone, Copy, Debug)]
pub struct Scan<'a> {
    /// Whose map; ignored for broadcast state.
    pub slot: u32,
    /// The least key wanted.
    pub start: &'a [u8],
    /// The first key not wanted. It may be less than `start`.
    pub end: Option<&'a [u8]>,
    /// Greatest key first.
    pub reverse: bool,
}

/// A step's maps, as they were when the call began.
///
/// The caller has checked that `state` is a map or broadcast state, and for a map that the slot is in range.
pub trait MapReader {
    /// The value under `key`.
    fn get(&self, state: usize, slot: u32, key: &[u8]) -> Option<Cow<'_, [u8]>>;

    /// Shows `visit` each key and value of the scan, in order, until it returns false.
    fn scan(&self, state: usize, scan: Scan<'_>, visit: &mut dyn FnMut(&[u8], &[u8]) -> bool);

    /// The small maps of the call's first slots, up to about `most_bytes` in all. It may give none.
    fn small_maps(&self, _state: usize, _most_bytes: usize) -> SmallMaps {
        SmallMaps::default()
    }

    /// Whether a read has met an entry that is yet to be migrated, or a failing disk. Its answer is then
    /// incomplete, so the guest must not see it: the call should fail at once, and the engine deals with the cause.
    fn is_interrupted(&self) -> bool {
        false
    }
}

/// The maps of a call that has none.
pub struct NoMaps;

impl MapReader for NoMaps {
    fn get(&self, _: usize, _: u32, _: &[u8]) -> Option<Cow<'_, [u8]>> {
        None
    }

    fn scan(&self, _: usize, _: Scan<'_>, _: &mut dyn FnMut(&[u8], &[u8]) -> bool) {}
}

/// The WIT's `small-maps.entries`.
#[derive(Debug, Default)]
pub struct SmallMaps {
    /// For each slot, 1 if its whole map is here.
    pub whole: Vec<u8>,
    /// For each slot and one more, the first of its entries.
    pub starts: Offsets,
    /// The entries' keys.
    pub keys: BytesColumn,
    /// Their values.
    pub values: BytesColumn,
}

/// Little-endian u32, of which the first is 0.
#[derive(Debug)]
pub struct Offsets(pub Vec<u8>);

impl Default for Offsets {
    fn default() -> Self {
        Self(vec![0; size_of::<u32>()])
    }
}

impl Offsets {
    /// Adds one.
    #[inline]
    pub fn push(&mut self, offset: usize) {
        self.0.extend_from_slice(&(offset as u32).to_le_bytes());
    }
}

/// A `bytes` column on its way to a guest.
#[derive(Debug, Default)]
pub struct BytesColumn {
    offsets: Offsets,
    data: Vec<u8>,
}

impl BytesColumn {
    /// Adds a row.
    #[inline]
    pub fn push(&mut self, value: &[u8]) {
        self.data.extend_from_slice(value);
        self.offsets.push(self.data.len());
    }

    /// The size of its rows.
    pub fn bytes(&self) -> usize {
        self.data.len()
    }

    /// Its buffers.
    pub fn finish(self, validity: Vec<u8>) -> Vec<Vec<u8>> {
        vec![validity, self.offsets.0, self.data]
    }
}

impl From<Fault> for CallError {
    fn from(fault: Fault) -> Self {
        Self::Fatal(fault)
    }
}
