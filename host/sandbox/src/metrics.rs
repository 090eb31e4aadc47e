//! What is kept of a step's guests: their counters and gauges, their memory and their last log lines.

use std::collections::{BTreeMap, VecDeque};
use std::time::SystemTime;

/// The most counters of one step, and the most gauges.
const MAX_METRICS: usize = 100;
const MAX_NAME_BYTES: usize = 100;
const MAX_LOG_LINES: usize = 30;

/// One line of a guest's log, as it was printed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogLine {
    /// When.
    pub time: SystemTime,
    /// Whose.
    pub subtask: usize,
    /// `debug`, `info`, `warning` or `error`.
    pub level: &'static str,
    /// Without secrets.
    pub text: String,
}

/// What the host has seen of one step's guests.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// The memories and tables of their instances.
    pub memory_bytes: u64,
    /// Oldest first.
    pub log: VecDeque<LogLine>,
}

impl Observed {
    pub(crate) fn remember(&mut self, line: LogLine) {
        self.log.drain(..self.log.len().saturating_sub(MAX_LOG_LINES - 1));
        self.log.push_back(line);
    }
}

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

    pub(crate) fn add_counts(&mut self, other: Self) {
        self.dropped += other.dropped;
        other.counters.into_iter().for_each(|(name, amount)| self.count(name, amount));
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
