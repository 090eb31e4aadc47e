//! The counters and gauges that guests keep.

use std::collections::BTreeMap;

/// The most counters of one step, and the most gauges.
const MAX_METRICS: usize = 100;
const MAX_NAME_BYTES: usize = 100;

/// What the guests of one step have measured, since the sandbox was made.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepMetrics {
    /// Sums over all subtasks. They stop at the greatest `u64`.
    pub counters: BTreeMap<String, u64>,
    /// The last value that any subtask set.
    pub gauges: BTreeMap<String, f64>,
    /// Updates left out, for an unfit name or for one name too many.
    pub dropped: u64,
}

impl StepMetrics {
    pub(crate) fn count(&mut self, name: String, amount: u64) {
        match entry(&mut self.counters, name) {
            Some(counter) => *counter = counter.saturating_add(amount),
            None => self.dropped += 1,
        }
    }

    pub(crate) fn gauge(&mut self, name: String, value: f64) {
        match entry(&mut self.gauges, name) {
            Some(gauge) => *gauge = value,
            None => self.dropped += 1,
        }
    }
}

fn entry<T: Default>(metrics: &mut BTreeMap<String, T>, name: String) -> Option<&mut T> {
    let fit = (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:/ ".contains(&byte));
    (fit && (metrics.len() < MAX_METRICS || metrics.contains_key(&name))).then(|| metrics.entry(name).or_default())
}
