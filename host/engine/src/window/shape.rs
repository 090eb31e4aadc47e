//! What the window step asks of a way of dividing time.

use std::collections::VecDeque;

use arrow_array::ArrayRef;
use wasmill_api::Fault;
use wasmill_api::guest::CallError;
use wasmill_state::{EntryId, Slots};

use super::aggregate::Aggregate;
use super::spans::Span;
use super::state::State;
use crate::aggregate::{Blobs, Rows};
use crate::context::Context;

/// One key's window.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    /// An entry of [`State::keys`].
    pub key: EntryId,
    pub start: i64,
    pub end: i64,
}

/// Why a row is not simply added to its windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Aside {
    /// All its windows have closed.
    Late,
    /// Some have. It is late, and the others take it.
    PartlyLate,
    /// It has none, since the slide exceeds the size.
    BetweenWindows,
    /// One of its windows starts or ends outside `i64`.
    OutOfRange,
}

/// The first rows of a batch, which can be dealt with together.
pub(super) struct Triage {
    /// At least one.
    pub rows: usize,
    /// Those of them that need more than adding, in order.
    pub aside: Vec<(u32, Aside)>,
}

/// The rows of a [`Triage`] that some window takes.
pub(super) struct OnTime<'a> {
    pub columns: &'a [ArrayRef],
    pub times: &'a [i64],
    pub changes: Option<&'a [u8]>,
    pub slots: &'a Slots,
    pub watermark: i64,
}

impl OnTime<'_> {
    /// The rows, each with its accumulator, and those each with its slot and start.
    pub fn in_cells<'a>(&'a self, cells: &'a [u32], homes: &'a [(u32, i64)]) -> Rows<'a> {
        Rows { columns: self.columns, cells, times: self.times, changes: self.changes, keys: &self.slots.keys, homes }
    }
}

/// Hops or sessions. Whatever one holds itself is derived from the [`State`].
pub(super) trait Shape: Send {
    /// Sorts out the first rows. It stops after one that changes a fired window, which must fire
    /// again before the next row is added.
    fn triage(&mut self, times: &[i64], keys: &[ArrayRef], watermark: i64, state: &State) -> Triage;

    /// No later than the first watermark at which a row of this time is late.
    fn late_from(&mut self, time: i64) -> i64;

    /// Adds the rows that the last triage kept, or changes nothing.
    fn add(
        &mut self,
        rows: &OnTime<'_>,
        state: &mut State,
        aggregate: &mut Aggregate,
        due: &mut VecDeque<Window>,
        cx: &mut Context,
    ) -> Result<(), CallError>;

    /// Queues up to `limit` of the windows that are due at `until`, each key's in order of end.
    fn plan(&mut self, until: i64, limit: usize, state: &mut State, due: &mut VecDeque<Window>);

    /// Appends the accumulators that make up a queued window: at least one, oldest first.
    fn gather(
        &mut self,
        window: &Window,
        state: &State,
        aggregate: &mut Aggregate,
        parts: &mut Blobs,
        cx: &mut Context,
    ) -> Result<(), Fault>;

    /// Records in the stores that the first queued window has fired.
    fn settle(&mut self, window: &Window, state: &mut State);

    /// No later than the time at which `plan` next has something to do.
    fn next_due(&self) -> Option<i64>;

    /// Removes up to `limit` accumulators or keys that no window needs after `until`, unless `plan` does so.
    fn expire(&mut self, _until: i64, _limit: usize, _state: &mut State) {}

    /// When `expire` next has something to do.
    fn next_expiry(&self) -> Option<i64> {
        None
    }

    /// How long after its row's time a window fires.
    fn watermark_lag(&self) -> i64 {
        0
    }

    /// How much of the start of each stored accumulator is the shape's own.
    fn header_bytes(&self) -> usize {
        0
    }

    /// A row reads at most two accumulators: the last to start by its time, and the last by this much later.
    fn reach(&self) -> i64 {
        0
    }

    /// Drops any copies of accumulators, which another module may not be able to read.
    fn forget_merged(&mut self) {}

    /// Learns of a key that was restored or has come from disk, and has its latest spans.
    fn adopt_key(&mut self, key: EntryId, state: &State, due: &mut VecDeque<Window>) -> Result<(), Fault>;

    /// Likewise of a span, and returns when it next has something to do.
    fn adopt_span(&mut self, key: EntryId, span: Span, state: &State) -> Result<i64, Fault>;

    /// That time, for a span or for a key that has none. No window is queued, so it depends on the stores alone.
    fn wake(&self, key: EntryId, span: Option<Span>, state: &State) -> Option<i64>;

    /// Brings in from disk what a row of this time is added to, or judged by.
    fn fetch_for_row(&mut self, key: EntryId, time: i64, state: &mut State) -> Result<Vec<Span>, Fault>;

    /// Whether a window may need more than the span at its start.
    fn shares_spans(&self) -> bool {
        false
    }

    /// Forgets every key, as all are going to disk.
    fn forget_keys(&mut self);
}
