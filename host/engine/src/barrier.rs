//! The mark that a checkpoint sends through every channel.

use std::time::Duration;

/// Cuts every stream into the rows before a checkpoint and those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Barrier {
    /// The checkpoint's number. Each barrier's is one more than the last's.
    pub checkpoint: u64,
    /// Every store gives all its entries, not only the changed ones.
    pub complete: bool,
    /// Nothing is done after it: sinks close their files, and tasks halt.
    pub last: bool,
    /// From this time of the job's clock it overtakes rows, where it can. Absent if it is aligned.
    pub overtakes_at: Option<Duration>,
}

/// What a step asks of the checkpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// It waits for an aligned barrier, whatever the clocks say.
    Barrier,
    /// The next periodic checkpoint, if there is to be one, should not wait for its interval.
    EarlyCheckpoint,
}
