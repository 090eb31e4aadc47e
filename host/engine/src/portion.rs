//! One task of a plan whose other tasks run elsewhere.
//!
//! The task has checkpoints of its own: its barriers start at its head and end in its [`Lane`]s.
//! Whoever carries the rows between tasks must make each such cut atomic.

use std::sync::Arc;
use std::task::Waker;

use wasmill_api::Fault;
use wasmill_plan::{Input, StepId};

pub use crate::exchange::{Lane, Message, Rows};
pub use crate::latch::Latch;

/// The largest message between two tasks, and so the largest row.
pub const MAX_CROSSING_BYTES: usize = 8 << 20;

/// Says which task a [`crate::job::JobGraph`] stands for. The parts of other chains' steps are absent, and
/// a source's lists only this task's splits.
#[derive(Clone)]
pub struct Portion {
    /// An index into the plan's chains.
    pub chain: usize,
    /// Which of its tasks.
    pub subtask: usize,
    /// The run's name, which all tasks share.
    pub run: String,
    /// The way to the other tasks.
    pub links: Arc<dyn Links>,
}

/// Ties one start of a task to the others.
pub trait Links: Send + Sync {
    /// Opens what the others send, at its start or at what [`Inlet::position`] once gave. `channels` has
    /// each channel's input, and `waker` is to be woken when more has arrived.
    fn inlet(&self, channels: &[&Input], position: Option<&[u8]>, waker: &Waker) -> Result<Box<dyn Inlet>, Fault>;

    /// What is woken when a lane has a message.
    fn sender(&self) -> Waker;

    /// Takes a channel to another task.
    fn add_lane(&self, lane: Lane);

    /// Takes a latch, to count down once when `awaited` has come about.
    fn add_latch(&self, awaited: Awaited, latch: Arc<Latch>);

    /// This barrier is about to be sent. An earlier one that is still uncommitted will stay so.
    fn announce(&self, barrier: u64);
}

/// What a source waits for other tasks to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// Every subtask of this step has its bootstrap inputs.
    Bootstrap(StepId),
    /// This source has ended.
    Ended(StepId),
    /// Every source but the lookup tables has ended.
    InputsEnded,
}

/// The messages of all the channels into a task, in one order that a restart repeats.
pub trait Inlet: Send {
    /// The next messages and their channel, with about `max_rows` rows at most. Absent if none has arrived.
    fn next(&mut self, max_rows: usize) -> Result<Option<(usize, Vec<Message>)>, Fault>;

    /// Where the next call starts.
    fn position(&self) -> Vec<u8>;
}
