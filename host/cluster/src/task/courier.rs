//! The thread beside a running task: it carries the task's output to Kafka, and the cluster's news to the task.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Wake;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use wasmill_api::Fault;
use wasmill_engine::portion::Awaited;
use wasmill_engine::revision::Switch;
use wasmill_engine::run::{Request, RunHandle, Ticket};
use wasmill_plan::{Plan, StepKind};

use super::TaskId;
use super::share::job_of;
use super::tenure::Tenure;
use super::ties::Ties;
use crate::ledger::TaskState;

const TICK: Duration = Duration::from_millis(50);
const POLL_EVERY_TICKS: u32 = 20;

/// Calls the courier.
#[derive(Default)]
pub(super) struct Bell {
    /// Whether it has rung, and whether the task has ended.
    state: Mutex<(bool, bool)>,
    rung: Condvar,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.ring();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.ring();
    }
}

impl Bell {
    pub fn ring(&self) {
        self.state.lock().0 = true;
        self.rung.notify_one();
    }

    /// Sends the courier home, even if the task panics.
    pub fn close_on_drop(&self) -> impl Drop {
        struct Closing<'a>(&'a Bell);
        impl Drop for Closing<'_> {
            fn drop(&mut self) {
                self.0.state.lock().1 = true;
                self.0.ring();
            }
        }
        Closing(self)
    }

    /// Returns whether the task still runs.
    fn wait(&self) -> bool {
        let mut state = self.state.lock();
        self.rung.wait_while_for(&mut state, |(has_rung, _)| !*has_rung, TICK);
        state.0 = false;
        !state.1
    }
}

pub(super) struct Courier<'a> {
    tenure: &'a Arc<Tenure>,
    handle: &'a RunHandle,
    /// The last that the task has been given.
    revision: u64,
    swap: Option<Ticket>,
    is_draining: bool,
    ticks: u32,
}

impl<'a> Courier<'a> {
    pub fn new(tenure: &'a Arc<Tenure>, handle: &'a RunHandle, revision: u64) -> Self {
        Self { tenure, handle, revision, swap: None, is_draining: false, ticks: 0 }
    }

    pub fn run(mut self) {
        let mut next_tick = Instant::now();
        while self.tenure.bell.wait() {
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
        self.tenure.outbound.lock().attempt(|outbound| {
            let Some(committed) = outbound.committed else { return Ok(false) };
            outbound.pump(self.tenure.announced.load(Ordering::Acquire).max(committed + 1)).map(|()| true)
        })
    }

    fn tick(&mut self) -> Result<(), Fault> {
        let Tenure { cluster, task, fetcher, latches, .. } = &**self.tenure;
        self.ticks = (self.ticks + 1) % POLL_EVERY_TICKS;
        fetcher.iter().filter(|_| self.ticks == 0).for_each(|fetcher| fetcher.poll());
        let plan = cluster.current().job.plan;
        let mut latches = latches.lock();
        let opened = cluster.ledger.read(|states| {
            let is_open =
                |(awaited, _): &mut (Awaited, _)| has_come_about(*awaited, &plan, cluster.tasks.iter().zip(states));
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
        if plan.stages[task.chain].topic.is_none() && cluster.charter(|charter| charter.draining)? {
            self.is_draining = true;
            drop(self.handle.request(Request::Drain));
            return Ok(());
        }
        self.go_over().map_err(|fault| Fault::passing(fault.message))
    }

    /// Has the task switch at its next commit, if the job has changed.
    fn go_over(&mut self) -> Result<(), Fault> {
        let Tenure { cluster, task, bags, .. } = &**self.tenure;
        let revision = cluster.current();
        let Some(running) = self.handle.job().filter(|_| revision.number > self.revision) else { return Ok(()) };
        let revised = job_of((cluster, task), &revision, (Arc::new(Ties(self.tenure.clone())), bags), Some(&running))?;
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
            (Awaited::InputsEnded, StepKind::Source(source)) => source.abilities().is_lookup || finished,
            (Awaited::InputsEnded, _) => true,
        }
    })
}
