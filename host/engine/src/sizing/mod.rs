//! How many rows go into a call.
//!
//! A call takes the least of what these allow. Each looks after one thing, and none knows of the others:
//!
//! | Limit | Keeps | Learns from |
//! |---|---|---|
//! | [`Tuning::batch_rows`] | A call's keys within one table of slots | Nothing |
//! | `Drain` | What waits for a task to 200 ms of its work | How fast the task takes rows |
//! | `Pace` | The output of a chain's first step to 20 ms for the rest | What the last call's output cost |
//! | `Ration`, of a `Throttle` | A step to its `rate` | The clock |
//! | `Slicer` | One call to 5 ms, or twice its fixed cost | How long the last calls took |
//! | `Narrowing` | A failing row apart from the others | Which calls have failed |
//!
//! They apply in that order. A gate gathers a batch within its drain, the task cuts it by its pace and a node by its
//! ration and slicer, and an operator calls its guest on as much of that as narrowing allows.

mod drain;
mod narrowing;
mod pace;
mod ration;
mod slicer;
mod throttle;

use std::time::Duration;

pub(crate) use self::drain::Drain;
pub(crate) use self::narrowing::{Narrowed, Narrowing};
pub(crate) use self::pace::{Cause, PACE_TIME, Pace};
pub(crate) use self::ration::Ration;
pub(crate) use self::slicer::Slicer;
pub(crate) use self::throttle::Throttle;

/// Sizes that change how fast a job runs, and never its result. The simulation varies them.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The rows in a full batch; at most [`wasmill_state::MAX_ROWS`].
    pub batch_rows: usize,
    /// The most calls in one turn of a task.
    pub calls_in_turn: usize,
    /// The entries that a task encodes for a snapshot between two calls.
    pub snapshot_entries: usize,
    /// No more rows wait for a task than it takes in this time.
    pub drain_time: Duration,
    /// The rows that may wait for a task until its speed is known; at least 1.
    pub first_credit_rows: usize,
    /// How much of a store a checkpoint merges at most, unless the store changes fast.
    pub merge_bytes: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            batch_rows: wasmill_state::MAX_ROWS,
            calls_in_turn: 256,
            snapshot_entries: 4096,
            drain_time: Duration::from_millis(200),
            first_credit_rows: 32,
            merge_bytes: 16 << 20,
        }
    }
}
