//! The edges out of a task's subtasks.

use std::sync::Arc;

use wasmill_plan::{Plan, Port, StepId};

use super::{Head, Task};
use crate::exchange::{Message, Rows, Writer};
use crate::fault::Fault;
use crate::metrics::{EdgeMetrics, Phase};
use crate::revision::Rider;

/// Where one edge out of a subtask leads.
pub(super) enum Target {
    Node(usize),
    Exchange(Writer),
}

pub(super) struct Outlet {
    /// The consumer, its input, and the edge within that.
    pub edge: (StepId, usize, usize),
    pub port: Port,
    pub timed: bool,
    pub columns: Vec<usize>,
    pub target: Target,
    pub sent: Arc<EdgeMetrics>,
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

impl Task {
    /// Sends the outbox along the edges of one subtask.
    pub(super) fn dispatch(&mut self, from: usize) -> Result<(), Fault> {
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
                        outlet.sent.rows.add(batch.rows as u64);
                        outlet.sent.bytes.add(batch.bytes() as u64);
                        Message::Rows(Rows { batch, read_at: rows.read_at, is_table: rows.is_table })
                    }
                    Message::Watermark(_) | Message::Idle if !outlet.timed => continue,
                    other => other.clone(),
                };
                match &mut outlet.target {
                    Target::Node(node) => self.nodes[*node].queue.push_back((0, message)),
                    Target::Exchange(writer) => self.pace.spend_elsewhere(writer.send(message)?),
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
}
