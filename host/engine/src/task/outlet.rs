//! The edges out of a task's subtasks.

use std::sync::Arc;

use wasmill_api::Fault;
use wasmill_plan::{Port, StepId, StepKind};

use super::node::Node;
use super::{Head, Task, in_step, oversized};
use crate::context::Context;
use crate::exchange::{Message, Rows, Writer};
use crate::job::JobGraph;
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
    /// It leads to the step that gives its source's rows event time, which hears the source's watermark by it.
    pub leads_to_time: bool,
    /// It leads to another stage of a cluster.
    pub crosses: bool,
    pub columns: Vec<usize>,
    /// The columns of a key whose length the producer has to check, if any.
    pub stored_key: Vec<usize>,
    pub target: Target,
    pub sent: Arc<EdgeMetrics>,
}

impl Outlet {
    /// Notes which of the producer's columns are a key that goes to disk in a step that the planner has added.
    /// Such a step has no `errors` that a job could read.
    pub fn find_stored_key(&mut self, job: &JobGraph) {
        let step = &job.plan.logical.steps[self.edge.0];
        let is_limited = job.backend.has_disk() && matches!(step.kind, StepKind::Normalize | StepKind::Reconcile);
        let key = if is_limited { &step.inputs[self.edge.1].key[..] } else { &[] };
        self.stored_key = key.iter().map(|&column| self.columns[column]).collect();
    }

    fn revise(&mut self, job: &JobGraph) {
        let plan = &job.plan;
        let (step, input, index) = self.edge;
        let edge = &plan.logical.steps[step].inputs[input].edges[index];
        (self.port, self.columns) = (edge.port, edge.columns.clone());
        self.find_stored_key(job);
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
        if self.outlets[from].iter().any(|outlet| outlet.crosses || !outlet.stored_key.is_empty()) {
            let cx = context_of(&mut self.nodes, &mut self.head, from);
            oversized::set_aside(&mut self.outbox, &self.outlets[from], cx).map_err(|fault| in_step(fault, cx))?;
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
                    Message::Watermark(_) | Message::Idle if !outlet.timed && !outlet.leads_to_time => continue,
                    other => other.clone(),
                };
                match &mut outlet.target {
                    Target::Node(node) => self.nodes[*node].queue.push_back((0, message)),
                    Target::Exchange(writer) => self.pace.spend_elsewhere(writer.send(message)?),
                }
            }
            if let Some(Rider::Switch(switch)) = rider {
                self.outlets[from].iter_mut().for_each(|outlet| outlet.revise(&switch.job));
            }
        }
        context_of(&mut self.nodes, &mut self.head, from).lap(Phase::Exchange);
        Ok(())
    }
}

/// That of the subtask whose edges have this index.
fn context_of<'a>(nodes: &'a mut [Node], head: &'a mut Head, from: usize) -> &'a mut Context {
    match (nodes.get_mut(from), head) {
        (Some(node), _) => &mut node.cx,
        (None, Head::Source(source)) => &mut source.cx,
        (None, Head::Gate(_)) => unreachable!("a gate has no edges of its own"),
    }
}
