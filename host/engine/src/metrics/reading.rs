//! One subtask's figures at one moment. A cluster's workers pass them on as JSON, in which any may be absent.

use serde::{Deserialize, Serialize};

use super::Phase;

/// What a task's time goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doing {
    /// It works, could work if it had a thread, or waits for a source's or sink's server.
    Busy,
    /// Its output has no room.
    Backpressured,
    /// A `rate` holds it back.
    Throttled,
    /// It has no input.
    Idle,
}

impl Doing {
    /// Each with its name for users.
    pub const ALL: [(Self, &'static str); 4] = [
        (Self::Busy, "busy"),
        (Self::Backpressured, "backpressured"),
        (Self::Throttled, "throttled"),
        (Self::Idle, "idle"),
    ];
}

/// Counts since the start, and then the state of this moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Reading {
    /// Rows taken; for a source, records read.
    pub rows_in: u64,
    /// Rows given to the main output.
    pub rows_out: u64,
    /// Rows sent to `errors`.
    pub errors: u64,
    /// Rows that came too late for a window, whatever became of them.
    pub late: u64,
    /// The attempts that a lookup has made.
    pub requests: u64,
    /// Those that it had to make again.
    pub failed_requests: u64,
    /// The step's own work, by [`Phase`].
    pub work_nanos: [u64; Phase::ALL.len()],
    /// Its task's time, by [`Doing`].
    pub task_nanos: [u64; Doing::ALL.len()],
    /// What it has sent, in the order of `to`.
    pub edges: Vec<EdgeReading>,
    /// Its part of the late rows that the step has dropped in the whole run. A restore sets it back.
    pub late_dropped: u64,
    /// In microseconds since 1970, once it has one.
    pub watermark: Option<i64>,
    /// The keys and values in its stores.
    pub state_bytes: u64,
    /// What waits in the channels into it.
    pub buffer_bytes: u64,
    /// Present for a source.
    pub source: Option<SourceReading>,
    /// Why its server cannot be used at present.
    pub outage: Option<String>,
    /// The commonest keys of its latest rows as JSON, with their shares.
    pub hot_keys: Vec<(String, f64)>,
}

/// What one subtask has sent along one edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EdgeReading {
    /// Which edge.
    pub to: EdgeEnd,
    /// Before a broadcast repeats them.
    pub rows: u64,
    /// Their size in memory.
    pub bytes: u64,
}

/// A consumer's step, its input, and an edge within that. A cluster stores it.
pub type EdgeEnd = (usize, usize, usize);

/// How a source's subtask stands to its input.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct SourceReading {
    /// The offsets that lie ahead of its partitions, as of their last fetch.
    pub lag: Option<u64>,
    /// How much of its server's log its replication slot has yet to confirm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot_bytes: Option<u64>,
    /// The greatest event time that it has read.
    pub greatest_time: Option<i64>,
    /// The split that holds its watermark.
    pub slowest: Option<SlowestSplit>,
}

/// The split that is furthest back in event time, of those that count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct SlowestSplit {
    /// A file or a partition. Empty for a source that watches, and has none to read.
    pub name: String,
    /// Absent if it has given no row.
    pub greatest_time: Option<i64>,
    /// For how long every read has found nothing.
    pub quiet_seconds: f64,
}

impl Reading {
    /// With only what was counted after `earlier`.
    #[must_use]
    pub fn since(self, earlier: &Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    /// With the counts of `earlier` added.
    #[must_use]
    pub fn after(self, earlier: &Self) -> Self {
        self.combine(earlier, u64::saturating_add)
    }

    fn combine(mut self, other: &Self, combine: fn(u64, u64) -> u64) -> Self {
        let rows = [&mut self.rows_in, &mut self.rows_out, &mut self.errors, &mut self.late].into_iter();
        let own = rows
            .chain([&mut self.requests, &mut self.failed_requests])
            .chain(&mut self.work_nanos)
            .chain(&mut self.task_nanos);
        let others = [other.rows_in, other.rows_out, other.errors, other.late, other.requests, other.failed_requests]
            .into_iter();
        let others = others.chain(other.work_nanos).chain(other.task_nanos);
        own.zip(others).for_each(|(own, other)| *own = combine(*own, other));
        for edge in &mut self.edges {
            if let Some(other) = other.edges.iter().find(|other| other.to == edge.to) {
                (edge.rows, edge.bytes) = (combine(edge.rows, other.rows), combine(edge.bytes, other.bytes));
            }
        }
        self
    }

    /// How long its task has run.
    pub fn seconds(&self) -> f64 {
        self.task_nanos.iter().map(|&nanos| nanos as f64).sum::<f64>() / 1e9
    }

    /// The part of that time that went to one thing.
    pub fn share(&self, doing: Doing) -> f64 {
        self.part_of_time(self.task_nanos[doing as usize])
    }

    /// The part that went to one phase of this step.
    pub fn phase_share(&self, phase: Phase) -> f64 {
        self.part_of_time(self.work_nanos[phase as usize])
    }

    /// The part that went to this step.
    pub fn work_share(&self) -> f64 {
        Phase::ALL.iter().map(|&(phase, _)| self.phase_share(phase)).sum::<f64>().min(1.0)
    }

    /// A count for each second of that time.
    pub fn rate(&self, count: u64) -> f64 {
        if self.seconds() > 0.0 { count as f64 / self.seconds() } else { 0.0 }
    }

    fn part_of_time(&self, nanos: u64) -> f64 {
        (self.rate(nanos) / 1e9).min(1.0)
    }
}
