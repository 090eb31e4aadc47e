//! The steps that take rows: one trait, which a task drives, and its implementations.

mod budgeted;
mod expiry;
mod guest;
mod migrating;
mod normalize;
mod reader;
mod reconcile;
mod sink;
mod state;

use std::sync::Arc;

use wasmill_api::guest::Guest;
use wasmill_api::{Batch, Fault, Prepared, Room, TimeDomain};
use wasmill_plan::Step;
use wasmill_state::{Overflow, Store};

pub(crate) use self::budgeted::Budgeted;
pub(crate) use self::guest::GuestOperator;
pub(crate) use self::normalize::Normalize;
pub(crate) use self::reconcile::Reconcile;
pub(crate) use self::sink::SinkOperator;
use crate::barrier::Barrier;
use crate::context::Context;

/// One subtask of a step that takes rows.
///
/// Each call does a bounded amount of work, and leaves the stores fit for a snapshot: a barrier may
/// come between any two calls of `advance`, so whatever is still to be done must follow from the
/// stores and the watermark alone.
pub(crate) trait Operator: Send {
    /// Takes some of the first rows of `batch`, and returns how many. It is then offered the rest,
    /// in slices that may differ. It may return 0 if it has learnt something, as narrowing does.
    /// No row is offered until `advance` has caught up with the watermark, unless timers are chained.
    fn process(&mut self, input: usize, batch: &Batch, cx: &mut Context) -> Result<usize, Fault>;

    /// See [`wasmill_api::SinkWriter::resume`].
    fn resume(&mut self, _cx: &mut Context) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether rows must wait for something outside the job.
    fn room(&mut self, _cx: &mut Context) -> Result<Room, Fault> {
        Ok(Room::Free)
    }

    /// Does some of what the clocks have made due, about `cx.max_rows` items of it, and returns
    /// whether it has caught up. The watermark goes on only then.
    fn advance(&mut self, _cx: &mut Context) -> Result<bool, Fault> {
        Ok(true)
    }

    /// Whether the rows just taken left work that is already due at `watermark`.
    fn is_behind(&self, _watermark: i64) -> bool {
        false
    }

    /// Whether it has worked on rows that it has yet to report as taken. Only rows may come until it has.
    fn is_mid_batch(&self) -> bool {
        false
    }

    /// The clock on which `advance` is behind, if timers have set others that were due at once. It may
    /// then stay behind for any length of time.
    fn chained_clock(&self, _watermark: i64) -> Option<TimeDomain> {
        None
    }

    /// When, by the wall clock, `advance` next has something to do.
    fn wake_at(&self) -> Option<i64> {
        None
    }

    /// Whether a timer on the wall clock is set, which may give rows after all others.
    fn has_wall_timers(&self) -> bool {
        false
    }

    /// How far the watermark that goes on must trail the step's own, so that no row still to come
    /// out is behind it.
    fn watermark_lag(&self) -> i64 {
        0
    }

    /// Present while it keeps rows that it will pass on unprompted: the watermark at which the oldest came.
    /// No later one goes on meanwhile, nor does the end of the input.
    fn held_watermark(&self) -> Option<i64> {
        None
    }

    /// Forgets what a lookup input has written, as its whole table is about to come again.
    fn forget_table(&mut self, _input: usize) {}

    /// A barrier has arrived, and the stores are about to be sealed.
    fn prepare(&mut self, _barrier: Barrier) -> Result<Prepared, Fault> {
        Ok(Prepared::default())
    }

    /// Goes over to `step`, whose columns may be elsewhere, and to a new module's `guest` if given.
    /// The stores stay as they are, sealed or not.
    fn rebind(&mut self, _step: &Arc<Step>, _guest: Option<Box<dyn Guest>>) {}

    /// All durable state.
    fn stores(&mut self) -> Vec<&mut Store> {
        Vec::new()
    }

    /// The stores have been loaded, if there was a checkpoint: rebuilds whatever is derived from
    /// them. `watermark` is the restored one, with which `advance` may not have caught up.
    fn restored(&mut self, _watermark: i64) -> Result<(), Fault> {
        Ok(())
    }

    /// Lets its stores go to disk, from where it must then fetch what it reads. It is called before
    /// they are loaded, and again after each swap.
    fn use_disk(&mut self, _overflow: &Overflow) {}

    /// About how much memory its state takes.
    fn memory_bytes(&mut self) -> u64 {
        self.stores().iter().map(|store| store.memory_bytes()).sum()
    }

    /// Moves its state to disk, between two calls. It may decline, if the next calls take no more memory.
    fn evict(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}
