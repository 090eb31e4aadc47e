//! What passes between a job's tasks and whoever runs them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use wasmill_api::{Fault, Prepared, Schema, SplitState};
use wasmill_plan::StepId;
use wasmill_state::{Delta, Store};

use crate::checkpoint::InFlight;
use crate::revision::Rider;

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

/// One subtask's part of a checkpoint.
///
/// Every subtask of every step gives one for every barrier, in order, even after its input has
/// ended. Tasks know nothing of failed checkpoints: the deltas and ready output of one are not
/// given again, so whoever takes them must carry them into the next.
#[derive(Default)]
pub struct Snapshot {
    /// The barrier's number.
    pub checkpoint: u64,
    /// Whose it is.
    pub step: StepId,
    /// Which subtask of that step.
    pub subtask: usize,
    /// The subtask's watermark, once it has taken what the barrier overtook.
    pub watermark: i64,
    /// Its part of the late rows that the step has dropped in this run.
    pub late: u64,
    /// A source subtask's splits, all of them each time.
    pub splits: Vec<SplitState>,
    /// One for each of the subtask's stores. Only subtask 0 gives those that are replicated.
    pub deltas: Vec<Delta>,
    /// A sink subtask's pending output.
    pub output: Prepared,
    /// The rows that the barrier overtook on their way to this subtask, oldest first, all of them each time.
    pub(crate) in_flight: Vec<InFlight>,
}

/// What a task reports.
pub enum Event {
    /// A subtask has finished its part of a checkpoint.
    Snapshot(Box<Snapshot>),
    /// [`Control::has_backlog`] has changed.
    Backlog,
    /// Every task has processed the end of its input. The next checkpoint holds all the output.
    Ended,
    /// A task has failed, and does nothing more.
    Failed(Fault),
}

/// Takes the tasks' events, on their threads, without blocking.
pub type Events = Arc<dyn Fn(Event) + Send + Sync>;

/// The state that tasks start from. Without a checkpoint, every answer is empty.
pub trait Restore {
    /// All the splits of a source, of all its old subtasks.
    fn splits(&self, step: StepId) -> Vec<SplitState>;

    /// The watermark to start a subtask at: at least that of each key group that it now owns, so
    /// that no window reopens. `i64::MIN` if there is none.
    fn watermark(&self, step: StepId, subtask: usize, parallelism: usize) -> i64;

    /// The late rows that a step has dropped, over all its old subtasks.
    fn late(&self, step: StepId) -> u64;

    /// What a normalizer must know of the runs before.
    fn history(&self, step: StepId) -> History;

    /// Gives [`Store::load`] each entry that is stored under the store's name and scope.
    fn load(&self, step: StepId, store: &mut Store) -> Result<(), Fault>;
}

/// Steers a job's running tasks.
#[derive(Default)]
pub struct Control {
    /// The run's name, for sinks.
    pub(crate) run: String,
    sources: Mutex<Vec<Arc<Mailbox>>>,
    /// What rides on the barrier of this number.
    rider: Mutex<Option<(u64, Rider)>>,
    last_barrier: AtomicU64,
    pub(crate) backlogged: AtomicUsize,
    pub(crate) unended_tasks: AtomicUsize,
}

/// What a source task is told to do.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    Barrier(Barrier),
    Drain,
}

/// The orders that one source task has yet to carry out.
pub(crate) struct Mailbox {
    pub(crate) orders: Mutex<std::collections::VecDeque<Order>>,
    waker: Waker,
}

impl Control {
    pub(crate) fn new(run: &str) -> Self {
        Self { run: run.into(), ..Self::default() }
    }

    /// Has every source send a barrier.
    pub fn trigger(&self, barrier: Barrier) {
        self.last_barrier.store(barrier.checkpoint, Ordering::Relaxed);
        self.order(Order::Barrier(barrier));
    }

    /// The number of the last barrier that was triggered, or 0.
    pub(crate) fn last_barrier(&self) -> u64 {
        self.last_barrier.load(Ordering::Relaxed)
    }

    /// Has every source end where it is.
    pub(crate) fn drain(&self) {
        self.order(Order::Drain);
    }

    pub(crate) fn set_rider(&self, rider: Option<(u64, Rider)>) {
        *self.rider.lock() = rider;
    }

    pub(crate) fn rider(&self, barrier: Barrier) -> Option<Rider> {
        self.rider.lock().as_ref().filter(|(number, _)| *number == barrier.checkpoint).map(|(_, rider)| rider.clone())
    }

    fn order(&self, order: Order) {
        for mailbox in self.sources.lock().iter() {
            mailbox.orders.lock().push_back(order);
            mailbox.waker.wake_by_ref();
        }
    }

    /// Whether some source is still reading input, of a known size, that was there at the start.
    pub fn has_backlog(&self) -> bool {
        self.backlogged.load(Ordering::Acquire) > 0
    }

    pub(crate) fn add_source(&self, waker: Waker) -> Arc<Mailbox> {
        let mailbox = Arc::new(Mailbox { orders: Mutex::default(), waker });
        self.sources.lock().push(mailbox.clone());
        mailbox
    }
}

/// A normalizer's past.
pub struct History {
    /// Its readers have had rows that it has not, so it passes on a retraction that it does not know.
    pub is_partial: bool,
    /// The columns of each earlier version of its rows.
    pub earlier: Vec<Schema>,
}
