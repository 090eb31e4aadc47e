//! The thread beside a running task: it carries the task's output to Kafka, and the cluster's news to the task.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use wasmill_api::Fault;
use wasmill_engine::portion::Awaited;
use wasmill_engine::revision::Switch;
use wasmill_engine::run::{Request, RunHandle, Ticket};
use wasmill_plan::{Plan, StepKind};

use super::attempt::Attempt;
use super::share::job_of;
use crate::task_id::TaskId;
use crate::task_table::TaskState;

const TICK: Duration = Duration::from_millis(50);
const POLL_EVERY_TICKS: u32 = 20;

pub(super) struct Sender<'a> {
    attempt: &'a Arc<Attempt>,
    handle: &'a RunHandle,
    /// The last that the task has been given.
    revision: u64,
    swap: Option<Ticket>,
    is_draining: bool,
    ticks: u32,
}

impl<'a> Sender<'a> {
    pub fn new(attempt: &'a Arc<Attempt>, handle: &'a RunHandle, revision: u64) -> Self {
        Self { attempt, handle, revision, swap: None, is_draining: false, ticks: 0 }
    }

    pub fn run(mut self) {
        let mut next_tick = Instant::now();
        while self.attempt.wakeup.wait(TICK) {
            let is_due = Instant::now() >= next_tick;
            next_tick = if is_due { Instant::now() + TICK } else { next_tick };
            if let Err(fault) =
                self.carry().and_then(|is_running| if is_running && is_due { self.tick() } else { Ok(()) })
            {
                return self.handle.abort(fault);
            }
        }
    }

    /// Returns whether the task has begun to run.
    fn carry(&self) -> Result<bool, Fault> {
        self.attempt.outbound.lock().unless_failed(|outbound| {
            let Some(committed) = outbound.committed else { return Ok(false) };
            outbound.pump(self.attempt.announced.load(Ordering::Acquire).max(committed + 1)).map(|()| true)
        })
    }

    fn tick(&mut self) -> Result<(), Fault> {
        let Attempt { cx, task, fetcher, latches, .. } = &**self.attempt;
        self.ticks = (self.ticks + 1) % POLL_EVERY_TICKS;
        fetcher.iter().filter(|_| self.ticks == 0).for_each(|fetcher| fetcher.poll());
        let plan = cx.current().job.plan;
        let mut latches = latches.lock();
        let opened = cx.task_table.read(|states| {
            let is_open =
                |(awaited, _): &mut (Awaited, _)| has_come_about(*awaited, &plan, cx.tasks.iter().zip(states));
            latches.extract_if(.., is_open).collect::<Vec<_>>()
        })?;
        opened.iter().for_each(|(_, latch)| latch.count_down());

        match self.swap.as_ref().map(Ticket::poll) {
            Some(None) => return Ok(()),
            // A start from the last commit takes any revision.
            Some(Some(Err(fault))) if !self.handle.is_stopping() => return Err(Fault::passing(fault.message)),
            _ => self.swap = None,
        }
        if self.is_draining || self.handle.is_stopping() {
            return Ok(());
        }
        if plan.stages[task.chain].topic.is_none() && cx.record(|record| record.draining)? {
            self.is_draining = true;
            drop(self.handle.request(Request::Drain));
            return Ok(());
        }
        self.go_over().map_err(|fault| Fault::passing(fault.message))
    }

    /// Has the task switch at its next commit, if the job has changed.
    fn go_over(&mut self) -> Result<(), Fault> {
        let revision = self.attempt.cx.current();
        let Some(running) = self.handle.job().filter(|_| revision.number > self.revision) else { return Ok(()) };
        let revised = job_of(self.attempt, &revision, Some(&running))?;
        // The worker that made the swap has checked what sinks may lose.
        self.swap = Some(self.handle.request(Request::Swap(Switch::prepare_return(&running, revised)?)));
        self.revision = revision.number;
        Ok(())
    }
}

fn has_come_about<'a>(
    awaited: Awaited,
    plan: &Plan,
    mut tasks: impl Iterator<Item = (&'a TaskId, &'a TaskState)>,
) -> bool {
    tasks.all(|(task, state)| {
        let first = plan.stages[task.chain].steps[0];
        let (finished, bootstrapped) =
            state.pointer.as_ref().map_or((false, false), |it| (it.finished, it.bootstrapped));
        match (awaited, &plan.logical.steps[first].kind) {
            (Awaited::Bootstrap(step), _) => step != first || bootstrapped || finished,
            (Awaited::Ended(source), _) => source != first || finished,
            (Awaited::InputsEnded, StepKind::Source(source)) => source.abilities().is_lookup || finished,
            (Awaited::InputsEnded, _) => true,
        }
    })
}
