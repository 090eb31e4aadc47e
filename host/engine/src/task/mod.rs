//! A task: one parallel instance of a chain, run in short cooperative turns.
//!
//! The deepest subtask with a message goes first. So a batch leaves the chain before the next one
//! enters, and a barrier passes through all of it before anything behind the barrier does.

mod assemble;
mod node;
mod slicer;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use wasmill_plan::{Plan, Port, StepId, StepKind};

pub use self::assemble::assemble;
use self::node::Node;
pub(crate) use self::slicer::Slicer;
use crate::clock::Clock;
use crate::control::{Barrier, Control, Event, Events, Mailbox, Order, Snapshot};
use crate::exchange::{Credit, Gate, Message, Rows, Writer};
use crate::fault::Fault;
use crate::feed::{Feed, Outbox, Polled, set_alarm};
use crate::job::{Part, Tuning};
use crate::metrics::Phase;
use crate::operator::Context;
use crate::revision::Rider;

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

/// Where one edge out of a subtask leads.
enum Target {
    Node(usize),
    Exchange(Writer),
}

struct Outlet {
    /// The consumer, its input, and the edge within that.
    edge: (StepId, usize, usize),
    port: Port,
    timed: bool,
    columns: Vec<usize>,
    target: Target,
}

impl Outlet {
    fn revise(&mut self, plan: &Plan) {
        let (step, input, index) = self.edge;
        let edge = &plan.logical.steps[step].inputs[input].edges[index];
        (self.port, self.columns) = (edge.port, edge.columns.clone());
        if let Target::Exchange(writer) = &mut self.target {
            writer.reroute(&plan.physical.steps[step].routes[input][index]);
        }
    }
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
            if let (Some(Part::Source(source)), StepKind::Source(spec)) =
                (switch.new_part(self.step), &self.cx.step.kind)
            {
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
    nodes: Vec<Node>,
    /// The edges out of each node, and then those out of a source at the head.
    outlets: Vec<Vec<Outlet>>,
    outbox: Outbox,
    credit: Arc<Credit>,
    control: Arc<Control>,
    events: Events,
    clock: Arc<dyn Clock>,
    tuning: Tuning,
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

    fn try_turn(&mut self) -> Result<Turn, Fault> {
        let start = self.clock.elapsed();
        self.check_clocks(start);
        for _ in 0..self.tuning.calls_in_turn {
            let mut alarm = None;
            let worked = self.work(&mut alarm)?;
            let encoded = self.encode_snapshot();
            let now = self.clock.elapsed();
            if !worked && !encoded {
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
        let drained = self.nodes.iter().all(|node| node.queue.is_empty());
        if self.halting {
            return if drained { Turn::Halted } else { Turn::Wait(alarm) };
        }
        // A task that is held up for another reason is woken when that ends, and looks at the clock then.
        if drained && self.credit.is_available() {
            self.check_clocks(now).into_iter().for_each(|at| set_alarm(&mut alarm, at));
            if self.nodes.iter().any(|node| node.behind) {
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

    /// Makes one call, if any can be made.
    fn work(&mut self, alarm: &mut Option<Duration>) -> Result<bool, Fault> {
        if !self.credit.is_available() {
            return Ok(false);
        }
        if let Some(index) = self.nodes.iter().rposition(|node| !node.queue.is_empty()) {
            let node = &mut self.nodes[index];
            let taken = node.take_message(&self.events, &self.control, self.tuning.snapshot_entries, &mut self.outbox);
            *alarm = taken.map_err(|fault| in_step(fault, &node.cx))?;
            self.dispatch(index)?;
            return Ok(alarm.is_none());
        }
        if self.halting {
            return Ok(false);
        }
        // Barriers come before due timers, and due timers before new rows.
        if self.admit()? {
            return Ok(true);
        }
        if let Some(index) = self.nodes.iter().rposition(|node| node.behind) {
            let node = &mut self.nodes[index];
            node.advance(&mut self.outbox).map_err(|fault| in_step(fault, &node.cx))?;
            self.dispatch(index)?;
            return Ok(true);
        }
        let read = self.read(alarm)?;
        self.report_end();
        Ok(read)
    }

    /// Takes in what a gate has next, or a source's next order.
    fn admit(&mut self) -> Result<bool, Fault> {
        match &mut self.head {
            Head::Gate(gate) => {
                let node = &mut self.nodes[0];
                node.cx.start_lap();
                let received = gate.receive(|input, message| {
                    self.halting |= matches!(message, Message::Barrier(barrier) if barrier.last);
                    node.queue.push_back((input, message));
                });
                node.cx.lap(Phase::Exchange);
                received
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
        let Head::Source(source) = &mut self.head else { return Ok(false) };
        if source.paused {
            return Ok(false);
        }
        let SourceHead { feed, cx, slicer, .. } = &mut **source;
        let start = cx.start_lap();
        (cx.max_rows, cx.clocks.now) = (slicer.rows(), self.clock.now_micros());
        let polled = feed.poll(start, cx, &mut self.outbox).map_err(|fault| in_step(fault, cx))?;
        let took = cx.lap(Phase::Source).saturating_sub(start);
        let records = match polled {
            Polled::Read(records) => records,
            Polled::Nothing(until) => {
                *alarm = until;
                return Ok(false);
            }
        };
        if records > 0 {
            slicer.record(records, took);
        }
        // Errors go first, since the outbox may end with the end of the input.
        let errors = cx.finish_call(records).map_err(|fault| in_step(fault, cx))?.into_iter();
        self.outbox.splice(..0, errors.map(|(port, batch)| (Some(port), Message::Rows(Rows::new(batch, Some(start))))));
        self.dispatch(self.nodes.len())?;
        Ok(true)
    }

    /// Sends the outbox along the edges of one subtask.
    fn dispatch(&mut self, from: usize) -> Result<(), Fault> {
        if self.outbox.is_empty() {
            return Ok(());
        }
        for (port, message) in self.outbox.drain(..) {
            // Once a barrier is sent, its checkpoint may complete and its rider be withdrawn.
            let rider = if let Message::Barrier(barrier) = message { self.control.rider(barrier) } else { None };
            for outlet in self.outlets[from].iter_mut().filter(|outlet| port.is_none_or(|port| port == outlet.port)) {
                let message = match &message {
                    Message::Rows(rows) => {
                        let mut batch = rows.batch.project(&outlet.columns);
                        batch.times.take_if(|_| !outlet.timed);
                        Message::Rows(Rows { batch, read_at: rows.read_at, is_table: rows.is_table })
                    }
                    Message::Watermark(_) | Message::Idle if !outlet.timed => continue,
                    other => other.clone(),
                };
                match &mut outlet.target {
                    Target::Node(node) => self.nodes[*node].queue.push_back((0, message)),
                    Target::Exchange(writer) => writer.send(message)?,
                }
            }
            if let Some(Rider::Switch(switch)) = rider {
                self.outlets[from].iter_mut().for_each(|outlet| outlet.revise(&switch.job.plan));
            }
        }
        match (self.nodes.get_mut(from), &mut self.head) {
            (Some(node), _) => node.cx.lap(Phase::Exchange),
            (None, Head::Source(source)) => source.cx.lap(Phase::Exchange),
            (None, Head::Gate(_)) => unreachable!("a gate has no edges of its own"),
        };
        Ok(())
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
