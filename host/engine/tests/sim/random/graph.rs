//! A random job, as plain data that both the job file and the model are made from.

use crate::harness::{Row, Script};

/// Event times before this are *stale*: so far behind all others that a watermark is either before them all, or past
/// all their windows. Whether such a row is late depends on the schedule, but it is never late for only some windows.
pub const STALE: i64 = -500_000;
/// A split that gives nothing for this long is idle, if its source says so.
pub const IDLE_MICROS: u64 = 6_000;

/// A step's main output, or the side output of a [`Kind::Fork`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream {
    pub step: usize,
    pub is_side: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exchange {
    /// Whatever the planner chooses.
    Unstated,
    Forward,
    Rebalance,
    Rescale,
    /// To a step whose parallelism is always this.
    Broadcast(usize),
    Hash,
}

/// One input: a union of streams.
pub type Input = Vec<(Stream, Exchange)>;

/// Lengths are in microseconds.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Hop { size: i64, slide: i64, offset: i64 },
    Session { gap: i64 },
}

/// What a window does about late rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Late {
    /// It has no stale input, so there must be none.
    Fail,
    Read,
    /// Each row is in equally many windows.
    Drop,
    /// Its windows take every row, and it gives a changelog to a sink of its own.
    Allow,
}

/// The form of a `join` step.
#[derive(Clone, Copy, Debug)]
pub enum Form {
    /// In microseconds.
    Within {
        before: i64,
        after: i64,
    },
    AsOf,
    Tables,
}

/// What a step does. Each takes and gives rows of `key`, `id` and `value`.
#[derive(Clone, Debug)]
pub enum Kind {
    /// No row is more than `disorder` behind an earlier one of its split, unless it is stale.
    Source {
        script: Script,
        disorder: Option<i64>,
        /// Its splits go idle. If it has several, all that they give afterwards has the last time of all, or is stale.
        idles: bool,
        /// A transform gives its rows their event time.
        is_parsed: bool,
    },
    /// A changelog whose primary key is `id`. It goes through an operator to a sink of its own.
    Table {
        script: Script,
        /// Updates lack their before-image.
        upserts: bool,
        /// The operator is keyed by `id`.
        is_keyed: bool,
    },
    /// Drops the rows whose values are multiples of three.
    Filter,
    /// Gives `value % 3` copies of each row.
    FlatMap,
    /// Two transforms, which make a list of `value % 3` items and unnest it, without the rows whose key is 2 or null. The
    /// second fails on ids that are multiples of `poison`.
    Transform {
        poison: Option<i64>,
    },
    /// A `lookup` step, whose answer is added to each value. Its service refuses ids that are multiples of `poison`.
    Ask {
        poison: Option<i64>,
    },
    /// Rows with odd values go to the side output.
    Fork,
    /// Gives each row a new key.
    Rekey {
        keys: i64,
    },
    /// Passes rows on, and tells its side output what its value and map states held for each. A key's
    /// map starts with `entries` entries. It fails on ids that are multiples of `poison`.
    Ledger {
        entries: i64,
        poison: Option<i64>,
        names_row: bool,
    },
    /// Holds each row in a map until a timer fires.
    Delay {
        micros: i64,
        on_wall_clock: bool,
    },
    /// Pairs the rows of two inputs that agree in key and in `value % 8`.
    Join,
    /// A `join` step, which gives both sides' columns to a sink of its own.
    JoinStep {
        form: Form,
        join_type: &'static str,
    },
    /// Adds to each value an entry of a table, which is broadcast state with a source of its own.
    Lookup {
        table: Vec<Row>,
        reloads: bool,
    },
    /// Gives each window's number of rows as `id`, and their sum as `value`.
    Window {
        shape: Shape,
        in_module: bool,
        late: Late,
    },
    /// Gives each key's totals to a sink of its own. A second step groups that changelog by the count, which changes.
    Aggregate {
        /// The second is a window that spans all time, and not an aggregate step.
        then_window: bool,
    },
    Sink,
}

impl Kind {
    /// Whether it may give a changelog, which no other step reads.
    pub fn is_changelog(&self) -> bool {
        matches!(
            self,
            Self::Table { .. }
                | Self::JoinStep { .. }
                | Self::Aggregate { .. }
                | Self::Window { late: Late::Allow, .. }
        )
    }
}

#[derive(Clone, Debug)]
pub struct Step {
    pub kind: Kind,
    pub inputs: Vec<Input>,
}

/// The event time of a join's pair. The later of the two would be late by any amount, if a stale row came last.
pub fn paired_time(a: i64, b: i64) -> i64 {
    if a.min(b) < STALE { a.min(b) } else { a.max(b) }
}

/// Makes a new id of two numbers.
pub fn mix(a: i64, b: i64) -> i64 {
    let mixed = a.wrapping_mul(0x2545_f491_4f6c_dd1d).wrapping_add(b).wrapping_mul(0x5851_f42d_4c95_7f2d);
    (mixed >> 20) & ((1 << 40) - 1)
}
