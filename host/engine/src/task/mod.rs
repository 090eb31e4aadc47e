//! A task: one parallel instance of a chain, run in short cooperative turns.
//!
//! The deepest subtask with a message goes first. So a batch leaves the chain before the next one
//! enters, and a barrier passes through all of it before anything behind the barrier does.

mod assemble;
mod holding;
mod intake;
mod node;
mod outlet;
mod oversized;
mod overtaking;
mod pacing;
mod sampler;
mod waiting;
mod yielding;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use wasmill_api::{Clock, Fault};
use wasmill_plan::{StepId, StepKind};

pub use self::assemble::assemble;
use self::holding::Hold;
use self::intake::Intake;
use self::node::Node;
use self::outlet::{Outlet, Target};
use self::waiting::Wait;
use crate::barrier::Barrier;
use crate::context::Context;
use crate::control::{Control, Event, Events, Mailbox, Order, Snapshot};
use crate::exchange::{Arrival, Credit, Gate, Message, Rows};
use crate::feed::{Feed, Outbox, Polled, set_alarm};
use crate::job::Binding;
use crate::metrics::{Phase, Presence};
use crate::revision::Rider;
use crate::sizing::Slicer;
use crate::sizing::{Cause, Pace, Tuning};

/// A task gives way to others once it has run this long.
const TURN_TIME: Duration = Duration::from_millis(2);
/// The wall clock can be set, so it is looked at again this often.
const LONGEST_WALL_CLOCK_WAIT: Duration = Duration::from_secs(1);

/// What a task needs after a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// Another turn.
    Again,
    /// Another when it is woken, or at this time of [`Clock::elapsed`].
    Wait(Option<Duration>),
    /// Nothing: it has passed the last barrier, or failed and said so.
    Halted,
}

struct SourceHead {
    step: StepId,
    subtask: usize,
    feed: Feed,
    cx: Context,
    slicer: Slicer,
    mailbox: Arc<Mailbox>,
    /// Nothing is read until the first barrier.
    paused: bool,
}

impl SourceHead {
    fn pass_barrier(&mut self, barrier: Barrier, control: &Control) -> Snapshot {
        if let Some(Rider::Switch(switch)) = control.rider(barrier) {
            self.cx.step = switch.step(self.step).clone();
            if let (Some(binding @ Binding::Source(source)), StepKind::Source(spec)) =
                (switch.new_part(self.step), &self.cx.step.kind)
            {
                binding.show_outage(&self.cx.own);
                self.feed.reopen(spec, source.clone());
            }
        }
        let (checkpoint, splits) = (barrier.checkpoint, self.feed.snapshot());
        Snapshot {
            checkpoint,
            step: self.step,
            subtask: self.subtask,
            watermark: i64::MIN,
            splits,
            ..Snapshot::default()
        }
    }
}

/// Where a task's messages come from.
enum Head {
    Source(Box<SourceHead>),
    Gate(Box<Gate>),
}

/// One parallel instance of a chain.
pub struct Task {
    head: Head,
    /// Present if a gate's channels come from other machines.
    intake: Option<Intake>,
    nodes: Vec<Node>,
    /// The edges out of each node, and then those out of a source at the head.
    outlets: Vec<Vec<Outlet>>,
    outbox: Outbox,
    credit: Arc<Credit>,
    /// Those of the lookups that get what it reads.
    holds: Vec<Arc<Hold>>,
    pace: Pace,
    /// Unaligned barriers may overtake what waits for it, and what it has yet to replay.
    overtakes: bool,
    overtakes_recovery: bool,
    control: Arc<Control>,
    events: Events,
    clock: Arc<dyn Clock>,
    tuning: Tuning,
    presence: Presence,
    /// What it has waited for since its last turn, if anything.
    wait: Option<Wait>,
    ended: bool,
    /// The last barrier has entered, so nothing else does.
    halting: bool,
}

impl Task {
    /// Works for a few milliseconds at most, unless one call takes longer.
    pub fn turn(&mut self) -> Turn {
        self.try_turn().unwrap_or_else(|fault| {
            (self.events)(Event::Failed(fault));
            Turn::Halted
        })
    }

    /// Has its sinks go through the output that they have reclaimed. It comes before the first turn, so that
    /// what they reject is ahead of every barrier.
    pub(crate) fn resume_sinks(&mut self) -> Result<(), Fault> {
        for index in 0..self.nodes.len() {
            let node = &mut self.nodes[index];
            node.resume(&mut self.outbox).map_err(|fault| in_step(fault, &node.cx))?;
            self.dispatch(index)?;
        }
        Ok(())
    }

    fn try_turn(&mut self) -> Result<Turn, Fault> {
        let start = self.clock.elapsed();
        self.end_wait(start);
        self.check_clocks(start);
        for _ in 0..self.tuning.calls_in_turn {
            let mut alarm = None;
            let worked = self.work(&mut alarm)?;
            let encoded = self.encode_snapshot();
            let now = self.clock.elapsed();
            if !worked && !encoded {
                self.release_holds()?;
                self.begin_wait(now, &mut alarm);
                return Ok(self.rest(now, alarm));
            }
            // With only a snapshot to encode, any other task's rows are more urgent.
            if !worked || now.saturating_sub(start) >= TURN_TIME {
                break;
            }
        }
        Ok(Turn::Again)
    }

    fn rest(&mut self, now: Duration, mut alarm: Option<Duration>) -> Turn {
        let drained = self.nodes.iter().all(|node| !node.has_input());
        if self.halting {
            return if drained { Turn::Halted } else { Turn::Wait(alarm) };
        }
        // A task that is held up for another reason is woken when that ends, and looks at the clock then.
        if drained && self.credit.is_available() {
            let behind = |task: &Self| task.nodes.iter().filter(|node| node.behind).count();
            let before = behind(self);
            self.check_clocks(now).into_iter().for_each(|at| set_alarm(&mut alarm, at));
            if behind(self) > before {
                return Turn::Again;
            }
        }
        Turn::Wait(alarm)
    }

    /// Notes the work that the wall clock has made due, and returns when there will be more.
    fn check_clocks(&mut self, now: Duration) -> Option<Duration> {
        let now_micros = self.clock.now_micros();
        let wake_at = self.nodes.iter_mut().filter_map(|node| node.check_clock(now_micros)).min()?;
        Some(now + Duration::from_micros(wake_at.abs_diff(now_micros)).min(LONGEST_WALL_CLOCK_WAIT))
    }

    fn encode_snapshot(&mut self) -> bool {
        let sealed = self.nodes.iter_mut().find(|node| node.is_sealed());
        sealed.map(|node| node.encode_snapshot(&self.events, self.tuning.snapshot_entries)).is_some()
    }

    /// The first node whose input comes from within the chain.
    fn first_chained(&self) -> usize {
        usize::from(matches!(self.head, Head::Gate(_)))
    }

    /// Makes one call, if any can be made.
    fn work(&mut self, alarm: &mut Option<Duration>) -> Result<bool, Fault> {
        let (busy, is_hurried) = (self.nodes.iter().rposition(Node::has_input), self.is_hurried(alarm));
        if is_hurried && busy.is_none_or(|index| index < self.first_chained()) {
            return self.overtake();
        }
        if !(self.credit.is_available() || is_hurried || busy.is_some_and(|index| self.nodes[index].is_at_barrier())) {
            return Ok(false);
        }
        if let Some(index) = busy {
            let cause = self.nodes[index].next_cause(&self.control);
            if self.call(index, cause, alarm)? {
                return Ok(true);
            }
            // Later steps go on while this one waits for the outside.
            let is_waiting = self.nodes[index].is_full && !self.halting;
            let later = (index + 1..self.nodes.len()).rfind(|&later| is_waiting && self.nodes[later].behind);
            return later.map_or(Ok(false), |later| self.call(later, Some(Cause::Timers), alarm));
        }
        if self.halting {
            return Ok(false);
        }
        // Barriers come before due timers, and due timers before new rows.
        if self.admit()? {
            return Ok(true);
        }
        if let Some(index) = self.nodes.iter().rposition(|node| node.behind) {
            return self.call(index, Some(Cause::Timers), alarm);
        }
        let read = self.read(alarm)?;
        self.report_end();
        Ok(read)
    }

    /// Has a node fire timers or take some of a message, unless a rate forbids it.
    fn call(&mut self, index: usize, cause: Option<Cause>, alarm: &mut Option<Duration>) -> Result<bool, Fault> {
        let head_cause = cause.filter(|_| index < self.first_chained());
        if let Some(cause) = head_cause {
            let Some(most_rows) = self.begin_call(cause, alarm) else { return Ok(false) };
            self.nodes[index].most_rows = most_rows;
        }
        let node = &mut self.nodes[index];
        let called = match cause {
            Some(Cause::Timers) => node.advance(&mut self.outbox).map(|()| None),
            _ => node.take_message(&self.events, &self.control, self.tuning.snapshot_entries, &mut self.outbox),
        };
        if let Some(until) = called.map_err(|fault| in_step(fault, &node.cx))? {
            set_alarm(alarm, until);
            return Ok(false);
        }
        if let Some(want) = node.cx.wants.take() {
            (self.events)(Event::Wants(want));
        }
        let (rows, took) = std::mem::take(&mut node.last_call);
        match head_cause {
            Some(Cause::Rows) => self.pace.took_rows(rows),
            Some(Cause::Timers) => {
                let given = self.outbox.iter().map(|(_, message)| message.rows()).sum();
                self.pace.fired(node.cx.max_rows, node.behind, given);
            }
            None => self.pace.spend(took),
        }
        self.dispatch(index)?;
        Ok(true)
    }

    /// The size for a call at the head of the chain. Absent while it waits for a rate further on.
    fn begin_call(&mut self, cause: Cause, alarm: &mut Option<Duration>) -> Option<usize> {
        let chained = self.first_chained();
        if self.overtakes {
            let mut rations = self.nodes[chained..].iter_mut().filter_map(|node| node.ration.as_mut());
            if let Err(until) = rations.try_for_each(|ration| ration.reserve(cause, self.clock.elapsed())) {
                set_alarm(alarm, until);
                return None;
            }
            self.nodes[chained..].iter_mut().flat_map(|node| &mut node.ration).for_each(|it| it.begin_call(cause));
        }
        Some(self.pace.next_size(cause))
    }

    /// Takes in what a gate has next, or a source's next order.
    fn admit(&mut self) -> Result<bool, Fault> {
        match &mut self.head {
            Head::Gate(gate) => {
                gate.drain.fixed = self.nodes.iter().map(|node| node.slicer.fixed()).sum();
                let node = &mut self.nodes[0];
                let now = node.cx.start_lap();
                node.splits.extend(self.intake.as_mut().and_then(Intake::start_barrier));
                let received = gate.receive(now)?;
                node.cx.lap(Phase::Exchange);
                let Some(Arrival { edge, messages, alignment, .. }) = received else { return Ok(false) };
                alignment.into_iter().for_each(|time| node.cx.metrics.note_alignment(time));
                self.halting = matches!(messages[..], [Message::Barrier(barrier)] if barrier.last);
                node.edge = edge;
                let is_join = matches!(node.cx.step.kind, StepKind::Join(_));
                node.cx.has_other_side_finished = is_join && gate.has_finished(1 - edge.0);
                node.queue.extend(messages.into_iter().map(|message| (edge.0, message)));
                Ok(true)
            }
            Head::Source(source) => {
                let Some(order) = source.mailbox.orders.lock().pop_front() else { return Ok(false) };
                source.cx.start_lap();
                source.paused = false;
                match order {
                    Order::Barrier(barrier) => {
                        self.halting = barrier.last;
                        (self.events)(Event::Snapshot(Box::new(source.pass_barrier(barrier, &self.control))));
                        self.outbox.push((None, Message::Barrier(barrier)));
                    }
                    Order::Drain => source.feed.drain(&mut self.outbox),
                }
                self.dispatch(self.nodes.len())?;
                Ok(true)
            }
        }
    }

    fn read(&mut self, alarm: &mut Option<Duration>) -> Result<bool, Fault> {
        if self.is_held() {
            return Ok(false);
        }
        if let (Head::Gate(gate), Some(intake)) = (&self.head, &mut self.intake) {
            let cx = &mut self.nodes[0].cx;
            cx.start_lap();
            let pulled = intake.pull(gate.rows_at_once()).map_err(|fault| in_step(fault, cx));
            cx.lap(Phase::Exchange);
            return pulled;
        }
        if !matches!(&self.head, Head::Source(source) if !source.paused) {
            return Ok(false);
        }
        let Some(most_rows) = self.begin_call(Cause::Rows, alarm) else { return Ok(false) };
        let Head::Source(source) = &mut self.head else { return Ok(false) };
        let SourceHead { feed, cx, slicer, .. } = &mut **source;
        let start = cx.start_lap();
        (cx.max_rows, cx.clocks.now) = (slicer.rows().min(most_rows), self.clock.now_micros());
        let polled = feed.poll(start, cx, &mut self.outbox).map_err(|fault| in_step(fault, cx))?;
        let took = cx.lap(Phase::Source).saturating_sub(start);
        let records = match polled {
            Polled::Read(records) => records,
            Polled::Nothing(until) => {
                until.into_iter().for_each(|at| set_alarm(alarm, at));
                return Ok(false);
            }
        };
        if records > 0 {
            slicer.record(records, took);
            self.pace.took_rows(records);
        }
        // Errors go first, since the outbox may end with the end of the input.
        let errors = cx.finish_call(records).map_err(|fault| in_step(fault, cx))?.into_iter();
        self.outbox.splice(..0, errors.map(|(port, batch)| (Some(port), Message::Rows(Rows::new(batch, Some(start))))));
        self.dispatch(self.nodes.len())?;
        Ok(true)
    }

    fn report_end(&mut self) {
        let head_ended = !matches!(&self.head, Head::Source(source) if !source.feed.has_ended());
        if !self.ended && head_ended && self.nodes.iter().all(|node| node.ended) {
            self.ended = true;
            if self.control.unended_tasks.fetch_sub(1, Ordering::AcqRel) == 1 {
                (self.events)(Event::Ended);
            }
        }
    }
}

fn in_step(fault: Fault, cx: &Context) -> Fault {
    fault.within(format_args!("step `{}`", cx.step.name))
}
