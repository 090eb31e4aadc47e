//! Whether rows or timers go next, so that no chain of timers keeps rows or a barrier out.

use std::time::Duration;

use wasmill_api::TimeDomain;

use super::node::Node;
use crate::barrier::Barrier;
use crate::control::Control;
use crate::exchange::Message;
use crate::sizing::Cause;

/// How long a barrier waits for a chain of event-time timers, before the rows ahead of it go first.
const PATIENCE: Duration = Duration::from_secs(1);

/// What a subtask knows of those that wait for its timers.
#[derive(Default)]
pub(super) struct Yielding {
    /// The number of the last barrier that has passed.
    last_barrier: u64,
    /// Since when a chain has held back rows while a later one was on its way.
    held_since: Option<Duration>,
    /// Wall-clock timers are still due, but rows have the next turn.
    owes_turn: bool,
}

impl Yielding {
    pub fn pass(&mut self, barrier: Barrier) {
        (self.last_barrier, self.held_since) = (barrier.checkpoint, None);
    }

    /// Whether a barrier is on its way.
    pub fn holds_up_barrier(&self, control: &Control) -> bool {
        control.last_barrier() > self.last_barrier
    }
}

impl Node {
    /// What the operator is to be called on next, if rows are queued. They wait while it is behind.
    pub(super) fn next_cause(&mut self, control: &Control) -> Option<Cause> {
        matches!(self.queue.front(), Some((_, Message::Rows(_)))).then(|| {
            let waits = self.behind && !self.operator.is_mid_batch() && !self.has_held_up_barrier(control);
            if waits { Cause::Timers } else { Cause::Rows }
        })
    }

    /// The barrier may be several tasks upstream, behind rows that have no room to go on.
    fn has_held_up_barrier(&mut self, control: &Control) -> bool {
        let is_chained = self.operator.chained_clock(self.cx.clocks.watermark).is_some();
        is_chained && self.yielding.holds_up_barrier(control) && {
            let now = self.cx.clock.elapsed();
            now.saturating_sub(*self.yielding.held_since.get_or_insert(now)) >= PATIENCE
        }
    }

    /// Whether what is still due can wait, as a chain on the wall clock can, which may never catch up.
    pub(super) fn yields_to_rows(&mut self) -> bool {
        let clock = self.operator.chained_clock(self.cx.clocks.watermark);
        self.yielding.owes_turn = clock == Some(TimeDomain::Processing) && !self.cx.ending;
        self.yielding.owes_turn
    }

    /// Notes work that the wall clock has made due, or returns when it will.
    pub(super) fn check_clock(&mut self, now_micros: i64) -> Option<i64> {
        let wake_at = self.operator.wake_at().filter(|_| !self.behind && !self.ended)?;
        if std::mem::take(&mut self.yielding.owes_turn) || wake_at > now_micros {
            return Some(wake_at.max(now_micros));
        }
        self.fall_behind();
        None
    }
}
