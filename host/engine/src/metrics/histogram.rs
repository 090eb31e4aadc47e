//! Counts durations.

use std::time::Duration;

use super::Counter;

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
