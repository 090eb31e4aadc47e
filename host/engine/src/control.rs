//! What passes between a job's tasks and whoever runs them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::task::Waker;

use parking_lot::Mutex;
use wasmill_api::{Fault, Prepared, SplitState};
use wasmill_checkpoint::InFlight;
use wasmill_checkpoint::restore::Restorer;
use wasmill_plan::StepId;
use wasmill_state::Delta;

use crate::barrier::{Barrier, Want};
use crate::revision::Rider;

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
    /// A step asks for a checkpoint.
    Wants(Want),
    /// Every task has processed the end of its input. The next checkpoint holds all the output.
    Ended,
    /// A task has failed, and does nothing more.
    Failed(Fault),
}

/// Takes the tasks' events, on their threads, without blocking.
pub type Events = Arc<dyn Fn(Event) + Send + Sync>;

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

    /// Returns once an order that some source has is in every mailbox.
    pub(crate) fn finish_ordering(&self) {
        drop(self.sources.lock());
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

/// What is particular to one start of a job's tasks.
pub struct Launch<'a> {
    /// The run's name, for sinks.
    pub run: &'a str,
    /// The number that the first barrier will have.
    pub first_checkpoint: u64,
    /// The state to start from.
    pub restore: &'a Restorer<'a>,
    /// Where tasks report.
    pub events: Events,
    /// For each task, what gets it another turn.
    pub wakers: &'a [Waker],
}
