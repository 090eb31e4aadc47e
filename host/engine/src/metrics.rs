//! What each step has done, and where its time went.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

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
    /// Rows that came too late for every window.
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
}

impl StepMetrics {
    /// The time spent in one phase.
    pub fn time(&self, phase: Phase) -> Duration {
        Duration::from_nanos(self.nanos[phase as usize].get())
    }

    pub(crate) fn spend(&self, phase: Phase, time: Duration) {
        self.nanos[phase as usize].add(time.as_nanos() as u64);
    }
}

const STEPS_IN_OCTAVE: u64 = 8;
/// Enough for a day, in microseconds.
const OCTAVES: u64 = 35;

/// Durations, counted to a microsecond or an eighth of their length.
#[derive(Debug)]
pub struct Histogram(Box<[Counter]>);

impl Default for Histogram {
    fn default() -> Self {
        Self((0..STEPS_IN_OCTAVE * OCTAVES).map(|_| Counter::default()).collect())
    }
}

impl Histogram {
    /// Counts `count` events of one duration.
    pub fn record(&self, duration: Duration, count: u64) {
        let micros = duration.as_micros() as u64;
        let shift = (micros | STEPS_IN_OCTAVE).ilog2() - STEPS_IN_OCTAVE.ilog2();
        let bucket = u64::from(shift) * STEPS_IN_OCTAVE + (micros >> shift);
        self.0[(bucket as usize).min(self.0.len() - 1)].add(count);
    }

    /// The events counted here beyond those in `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        let counts = self.0.iter().zip(&earlier.0).map(|(now, then)| now.get().saturating_sub(then.get()));
        Self(counts.map(|count| Counter(count.into())).collect())
    }

    /// An upper bound on the duration that this share of the events did not exceed.
    pub fn quantile(&self, share: f64) -> Option<Duration> {
        let total: u64 = self.0.iter().map(Counter::get).sum();
        let wanted = ((total as f64 * share).ceil() as u64).max(1);
        let mut seen = 0;
        let bucket = self.0.iter().position(|count| {
            seen += count.get();
            seen >= wanted
        })? as u64;
        let shift = (bucket / STEPS_IN_OCTAVE).saturating_sub(1);
        Some(Duration::from_micros((bucket - shift * STEPS_IN_OCTAVE + 1) << shift))
    }
}
