//! What the engine asks of a source.
//!
//! A source only lists splits and reads them. The engine deals them to subtasks and owns event
//! time, watermarks, rate and checkpoints.

use std::any::Any;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crate::{Batch, Fault, Reject};

/// Whether a split of this name is one task's.
pub type Admits = Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// Asks, from any thread, for a checkpoint that holds all that has been read. A probation puts it off.
pub type Urge = Arc<dyn Fn() + Send + Sync>;

/// How far one split has been read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SplitState {
    /// The split's identity.
    pub name: String,
    /// Where to go on. Absent if it has not been opened.
    pub position: Option<Vec<u8>>,
    /// It has been read to its end.
    pub finished: bool,
    /// The greatest event time seen, or `i64::MIN`.
    pub greatest_time: i64,
}

/// What has become of a source's splits since they were listed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SplitChange {
    /// There is a new one.
    Add {
        /// No split has had it, even one that is forgotten.
        name: String,
        /// One whose subtask is to read it, so that their rows keep their order.
        beside: Option<String>,
    },
    /// One that has ended is to be opened again at its position.
    Reopen(String),
    /// It leaves the checkpoints.
    Forget(String),
}

/// One source step, shared by its subtasks.
pub trait Source: Send + Sync {
    /// Says which names it may make new splits under, where other tasks read the rest. It comes before [`Self::begin`].
    fn restrict(&self, _admits: Admits) {}

    /// Says that the user means to start over, so it may take what an earlier run has left on its server. It comes
    /// before [`Self::begin`].
    fn start_over(&self) {}

    /// Runs first at each start of the job's tasks, and may wait for a server. It may add, move or
    /// remove restored splits. The result is stored before any row is read, so a position such as
    /// "the present end" is looked up only once.
    fn begin(&self, restored: Vec<SplitState>) -> Result<Vec<SplitState>, Fault> {
        Ok(restored)
    }

    /// The splits that exist now, in the order in which they are dealt and read. A name is a
    /// split's identity across restarts. `parallelism` is a hint for a source that can divide
    /// itself freely, and such a source keeps the division in `known`, the names already in use.
    fn splits(&self, parallelism: usize, known: &[&str]) -> Result<Vec<String>, Fault>;

    /// The changes since it was last asked, at each [`Self::watch_interval`]. Absent: its splits are listed again.
    fn changes(&self) -> Result<Option<Vec<SplitChange>>, Fault> {
        Ok(None)
    }

    /// What it has found out since it began, for the source that a swap puts in its place.
    fn memory(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        None
    }

    /// Takes that in place of a [`Self::begin`].
    fn take_over(&self, _memory: Arc<dyn Any + Send + Sync>) {}

    /// Opens a split at its start, or at what [`SplitReader::position`] once gave. It fails if the
    /// data before that position has changed. The reader wakes `waker` when a wait is over.
    fn open(&self, split: &str, position: Option<&[u8]>, waker: &Waker) -> Result<Box<dyn SplitReader>, Fault>;

    /// Fails if a split that was read to `position`, its end, has since changed. One that is gone is fine.
    fn check_finished(&self, _split: &str, _position: &[u8]) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether a subtask takes turns among its splits, as it must if they may never end. Otherwise
    /// it reads one after another.
    fn interleaves(&self) -> bool {
        false
    }

    /// Whether an open reader fetches in the background. Such a one is never opened for a first
    /// look at its split, nor closed to make room.
    fn prefetches(&self) -> bool {
        false
    }

    /// A number for a split, by which tasks that cannot ask each other divide the splits evenly. It
    /// is part of the stored format.
    fn home(&self, split: &str) -> u64 {
        xxhash_rust::xxh3::xxh3_64(split.as_bytes())
    }

    /// As [`Self::home`], but the same for all the names that a split's data may come to have.
    fn lasting_home(&self, split: &str) -> u64 {
        self.home(split)
    }

    /// Whether tasks on other machines read some of its splits. A subtask without any cannot follow their
    /// event time, and so is idle.
    fn has_splits_elsewhere(&self) -> bool {
        false
    }

    /// How often to list the splits again. Absent: the first list is complete.
    fn watch_interval(&self) -> Option<Duration> {
        None
    }

    /// A split's size in the units of [`SplitReader::progress`], if known.
    fn size(&self, _split: &str) -> Option<u64> {
        None
    }

    /// Why its server cannot be used at present, while it keeps trying. See [`crate::Outage`].
    fn outage(&self) -> Option<String> {
        None
    }

    /// Gives it, at each start of the job's tasks, a way to ask for a checkpoint sooner than the interval would.
    fn urge_with(&self, _urge: Urge) {}

    /// A checkpoint with these splits is complete, and its output committed. It runs off the data
    /// path, and may wait only if `is_last`: the tasks then end.
    fn checkpointed(&self, _splits: &mut dyn Iterator<Item = SplitState>, _is_last: bool) {}

    /// The run is over, however it has ended. It may wait.
    fn release(&self) {}
}

/// Reads one split, in order.
pub trait SplitReader: Send {
    /// Reads about `max_rows` records, and fewer if they pass a few megabytes. It never waits for
    /// data that has not arrived, and never parts the two halves of an update.
    fn read(&mut self, max_rows: usize) -> Result<Read, Fault>;

    /// Where the next read starts.
    fn position(&self) -> Vec<u8>;

    /// Names the origin of a row of the last read, such as `flights.csv:17`.
    fn locate(&self, row: usize) -> String;

    /// How much of [`Source::size`] has been read.
    fn progress(&self) -> u64 {
        0
    }

    /// Where the last read has left it, for a split that grows while it is read.
    fn lag(&self) -> Option<Lag> {
        None
    }
}

/// How a reader stands to the end of a growing split.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lag {
    /// It has read all that was there when it was opened.
    pub has_caught_up: bool,
    /// It is far enough behind to count as backlog.
    pub is_backlog: bool,
    /// It knows that there is nothing to read. While it only waits for a server, it cannot become idle.
    pub is_at_end: bool,
    /// It has rows that cannot be read yet, as behind an open transaction. It is then idle no longer.
    pub is_held: bool,
    /// The offsets that are known to lie ahead, of a split that has offsets.
    pub behind: Option<u64>,
    /// How much of its server's log a replication slot has yet to confirm.
    pub slot_bytes: Option<u64>,
}

/// The result of one read.
#[derive(Debug)]
pub enum Read {
    /// Rows of the source's columns, without event times, and the records that could not be
    /// decoded. Either may be empty.
    Rows(Batch, Vec<Reject>),
    /// The whole of a lookup table, which replaces what the split gave before.
    Table(Batch, Vec<Reject>),
    /// Nothing yet. Ask again when woken, or after this long.
    Pending(Option<Duration>),
    /// Data is there, and on its way. The reader wakes its waker, and no later split is read first.
    Fetching,
    /// The split has ended.
    End,
}
