//! How an unaligned barrier passes a task, and how what it overtook comes back after a restore.
//!
//! The barrier overtakes all that has not reached the chain's first step. Rows within the chain have
//! no key by which a restore could deal them, so they go on ahead of it, with or without credit.

use std::collections::VecDeque;
use std::time::Duration;

use wasmill_api::{Fault, change};
use wasmill_checkpoint::{InFlight, Replay};
use wasmill_plan::StepId;

use super::{Head, Node, Task, in_step};
use crate::control::Order;
use crate::exchange::{Arrival, Message, Rows};
use crate::feed::set_alarm;
use crate::task::node::Overtaken;

/// Restored rows, which a subtask takes before anything else.
pub(super) struct Recovering {
    replay: Replay,
    /// The subtask's restored watermark, which holds only once they are taken.
    watermark: i64,
    /// What was queued at the start.
    queued: VecDeque<(usize, Message)>,
}

impl Task {
    /// Asks `share` for each of its subtasks' restored rows, by step and subtask. It comes before any turn.
    pub(crate) fn recover(&mut self, mut share: impl FnMut(StepId, usize) -> Option<Replay>) {
        for node in &mut self.nodes {
            let Some(mut replay) = share(node.step, node.subtask) else { continue };
            let watermark = node.cx.clocks.watermark;
            replay.arrange(watermark);
            node.cx.clocks.watermark = replay.next_watermark().unwrap_or(watermark);
            node.recovering = Some(Recovering { replay, watermark, queued: std::mem::take(&mut node.queue) });
        }
    }

    /// Whether a barrier is to overtake now. If one is later, `alarm` is set.
    pub(super) fn is_hurried(&self, alarm: &mut Option<Duration>) -> bool {
        if !self.overtakes || self.halting {
            return false;
        }
        let barrier = match &self.head {
            Head::Gate(gate) => gate.arrived_barrier().filter(|_| self.nodes[0].can_be_overtaken()),
            Head::Source(source) => match source.mailbox.orders.lock().front() {
                Some(Order::Barrier(barrier)) => Some(*barrier),
                _ => None,
            },
        };
        let Some(at) = barrier.and_then(|barrier| barrier.overtakes_at) else { return false };
        // A rescale may have chained an edge that had rows in flight.
        let first_in_the_way = if self.overtakes_recovery { self.first_chained() } else { 0 };
        if self.nodes[first_in_the_way..].iter().any(|node| node.recovering.is_some()) {
            return false;
        }
        let is_due = at <= self.clock.elapsed();
        if !is_due {
            set_alarm(alarm, at);
        }
        is_due
    }

    /// Lets the hurried barrier into the chain, which is empty.
    pub(super) fn overtake(&mut self) -> Result<bool, Fault> {
        let Head::Gate(gate) = &mut self.head else { return self.admit() };
        let node = &mut self.nodes[0];
        if node.is_sealed() {
            node.encode_snapshot(&self.events, self.tuning.snapshot_entries);
            return Ok(true);
        }
        let (barrier, overtaken) = gate.overtake()?;
        let in_flight = node.in_flight(overtaken);
        node.pass_barrier(barrier, in_flight, &self.events, &self.control).map_err(|fault| in_step(fault, &node.cx))?;
        self.outbox.push((None, Message::Barrier(barrier)));
        self.dispatch(0)?;
        Ok(true)
    }
}

impl Node {
    /// Queues what comes next of its recovery, if anything does.
    pub(super) fn replay(&mut self) -> Result<(), Fault> {
        let Some(Recovering { replay, watermark, queued }) = &mut self.recovering else { return Ok(()) };
        match replay.next_watermark() {
            Some(next) if next > self.cx.clocks.watermark => self.queue.push_back((0, Message::Watermark(next))),
            Some(_) => {
                if let Some((edge, batch)) = replay.read()? {
                    self.edge = edge;
                    self.queue.push_back((edge.0, Message::Rows(Rows::new(batch, None))));
                }
            }
            None => {
                self.queue.push_back((0, Message::Watermark(*watermark)));
                self.queue.append(queued);
                self.recovering = None;
            }
        }
        Ok(())
    }

    /// A barrier passes neither another, nor between the halves of an update, nor rows that have had an effect.
    fn can_be_overtaken(&self) -> bool {
        match self.queue.front() {
            Some((_, Message::Barrier(_))) => false,
            _ if self.operator.is_mid_batch() => false,
            Some((_, Message::Rows(rows))) if self.taken > 0 => {
                rows.batch.change(self.taken - 1) != change::UPDATE_BEFORE
            }
            _ => true,
        }
    }

    /// The rows that it has yet to take, and its watermark after them. Sources say everything else again.
    fn in_flight(&self, overtaken: &VecDeque<Arrival>) -> Overtaken {
        let (mut in_flight, mut watermark) = (Vec::new(), self.cx.clocks.watermark);
        let note = |in_flight: &mut Vec<_>, watermark: &mut i64, edge, message: &Message, taken| match message {
            Message::Rows(Rows { batch, .. }) if batch.rows > taken => {
                let batch = batch.slice(taken, batch.rows - taken);
                in_flight.push(InFlight::Rows { edge, watermark: *watermark, batch });
            }
            Message::Watermark(next) => *watermark = (*next).max(*watermark),
            _ => {}
        };
        for (_, message) in &self.queue {
            note(&mut in_flight, &mut watermark, self.edge, message, self.taken);
        }
        if let Some(recovering) = &self.recovering {
            in_flight.extend(recovering.replay.unread());
            watermark = recovering.watermark;
        }
        for Arrival { edge, messages, .. } in overtaken {
            messages.iter().for_each(|message| note(&mut in_flight, &mut watermark, *edge, message, 0));
        }
        Overtaken { in_flight, watermark }
    }
}
