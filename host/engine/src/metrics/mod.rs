//! What each step has done, and where its time went.

mod histogram;
mod reading;
mod subtask;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

pub use self::histogram::Histogram;
pub use self::reading::{Doing, EdgeEnd, EdgeReading, Reading, SlowestSplit, SourceReading};
pub use self::subtask::SubtaskMetrics;
pub(crate) use self::subtask::{EdgeMetrics, Presence};

/// For each step.
pub(crate) const MAX_RECENT_ERRORS: usize = 10;

/// A number that only grows.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// Adds to it.
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    /// Its value.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// The kinds of work that a task does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Reading and decoding.
    Source,
    /// Partitioning, queueing and coalescing.
    Exchange,
    /// Copying into and out of a guest, validating its result and carrying columns past it.
    Boundary,
    /// A module's own code.
    Guest,
    /// Keys, state, timers, windows and their snapshots.
    State,
    /// Encoding and writing.
    Sink,
}

impl Phase {
    /// Each phase with its name for users.
    pub const ALL: [(Self, &'static str); 6] = [
        (Self::Source, "source"),
        (Self::Exchange, "exchange"),
        (Self::Boundary, "boundary"),
        (Self::Guest, "guest"),
        (Self::State, "state"),
        (Self::Sink, "sink"),
    ];
}

/// One step's figures, over all its subtasks.
#[derive(Debug, Default)]
pub struct StepMetrics {
    /// Rows taken; for a source, records read.
    pub rows_in: Counter,
    /// Rows given to the main output.
    pub rows_out: Counter,
    /// Rows sent to `errors`.
    pub errors: Counter,
    /// Rows that came too late for a window, whatever became of them.
    pub late: Counter,
    /// Rows on time that fell between two windows, where the slide exceeds the size.
    pub between_windows: Counter,
    /// For a source, the size of the splits known so far, in its own units.
    pub input_size: Counter,
    /// How much of that has been read.
    pub input_read: Counter,
    /// For a sink, the time from a row's reading to its writing.
    pub latency: Histogram,
    /// How long each barrier held up the step's rows to seal its state.
    pub barrier_pause: Histogram,
    nanos: [Counter; Phase::ALL.len()],
    /// The longest that a subtask has waited for a barrier's last channel, since this was taken.
    alignment_nanos: AtomicU64,
    recent_errors: Mutex<VecDeque<RecentError>>,
    subtasks: Mutex<BTreeMap<usize, Arc<SubtaskMetrics>>>,
}

/// A row that has failed, as far as a person needs to see it.
#[derive(Clone, Debug)]
pub struct RecentError {
    /// In microseconds since 1970.
    pub time: i64,
    /// As in the `kind` column of `errors`.
    pub kind: &'static str,
    /// Where the row came from.
    pub location: Option<String>,
    /// The cause and the row, each cut short. A sensitive job has neither.
    pub details: Option<(String, String)>,
}

impl StepMetrics {
    /// The figures of one subtask, which go on counting across restarts.
    pub fn subtask(&self, index: usize) -> Arc<SubtaskMetrics> {
        self.subtasks.lock().entry(index).or_default().clone()
    }

    /// Those of the subtasks that have run in this process.
    pub fn subtasks(&self) -> Vec<(usize, Arc<SubtaskMetrics>)> {
        self.subtasks.lock().iter().map(|(&index, metrics)| (index, metrics.clone())).collect()
    }

    /// The late rows that it has dropped in the whole run, as far as this process's subtasks know.
    pub fn late_dropped(&self) -> u64 {
        self.subtasks.lock().values().map(|subtask| subtask.late_dropped.load(Relaxed)).fold(0, u64::saturating_add)
    }

    /// The last few, oldest first.
    pub fn recent_errors(&self) -> Vec<RecentError> {
        self.recent_errors.lock().iter().cloned().collect()
    }

    pub(crate) fn note_error(&self, error: RecentError) {
        let mut recent = self.recent_errors.lock();
        if recent.len() == MAX_RECENT_ERRORS {
            recent.pop_front();
        }
        recent.push_back(error);
    }

    pub(crate) fn note_alignment(&self, time: Duration) {
        self.alignment_nanos.fetch_max(time.as_nanos() as u64, Relaxed);
    }

    pub(crate) fn take_alignment(&self) -> Duration {
        Duration::from_nanos(self.alignment_nanos.swap(0, Relaxed))
    }

    /// The time spent in one phase.
    pub fn time(&self, phase: Phase) -> Duration {
        Duration::from_nanos(self.nanos[phase as usize].get())
    }

    pub(crate) fn spend(&self, phase: Phase, time: Duration) {
        self.nanos[phase as usize].add(time.as_nanos() as u64);
    }
}
