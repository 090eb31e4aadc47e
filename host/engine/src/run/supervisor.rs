//! Starts a job's tasks, steers them through their checkpoints, and decides on restarts.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Outcome, RunHandle, RunOptions};
use crate::checkpoint::{Checkpointer, Command, Coordinator, Input, Recovered, Recovery, Trouble, stdin_step};
use crate::control::{Control, Event, Events};
use crate::fault::{Fault, FaultKind};
use crate::job::Job;
use crate::task::Task;

/// Gives tasks their turns. The calls come in this order for each start of the job, though a start
/// that fails skips [`Self::start`].
pub trait Executor {
    /// For each of the tasks about to be made, what gets it another turn.
    fn prepare(&mut self, tasks: usize) -> Vec<Waker>;

    /// From now on, gives each task a first turn and then those that it asks for.
    fn start(&mut self, tasks: Vec<Task>, events: &Events) -> Result<(), Fault>;

    /// Drops the tasks, if there are any. None has a turn after this returns.
    fn halt(&mut self);
}

/// What a supervisor needs after a step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Another step after a task has reported or a stop was asked for, or at this time of the
    /// job's clock. An earlier one does no harm.
    Wait(Option<Duration>),
    /// Nothing: the run is over, and its tasks are halted.
    Done(Result<Outcome, Fault>),
}

/// One run of a job, in steps. Dropping it between two steps is a crash.
pub struct Supervisor {
    job: Job,
    handle: RunHandle,
    recovery: Recovery,
    phase: Phase,
    /// The restarts since a checkpoint last completed.
    restarts_in_a_row: u32,
    last_completion: Option<Duration>,
}

enum Phase {
    /// No tasks exist. They are started at this time, unless a stop may cut the wait short.
    Waiting {
        until: Duration,
        stoppable: bool,
    },
    Running(Box<Attempt>),
    Done(Result<Outcome, Fault>),
}

/// One start of the job's tasks.
struct Attempt {
    inbox: Arc<Mutex<VecDeque<Event>>>,
    control: Arc<Control>,
    coordinator: Coordinator,
    checkpointer: Checkpointer,
    triggered_at: Duration,
    last_completion: Option<Duration>,
}

impl Supervisor {
    /// A run that has done nothing yet.
    pub fn new(job: Job, options: RunOptions, handle: RunHandle) -> Self {
        Self {
            recovery: Recovery::new(options, handle.clone()),
            job,
            handle,
            phase: Phase::Waiting { until: Duration::ZERO, stoppable: false },
            restarts_in_a_row: 0,
            last_completion: None,
        }
    }

    /// Does all that is due. It blocks only in calls to storage, sinks and `executor`.
    pub fn step(&mut self, executor: &mut dyn Executor) -> Progress {
        loop {
            let ending = match &mut self.phase {
                Phase::Done(result) => return Progress::Done(result.clone()),
                Phase::Waiting { stoppable: true, .. } if self.handle.is_stopping() => Ok(Some(Outcome::Stopped)),
                Phase::Waiting { until, .. } if self.job.clock.elapsed() < *until => {
                    return Progress::Wait(Some(*until));
                }
                Phase::Waiting { .. } => self.start(executor),
                Phase::Running(attempt) => {
                    let ending = attempt.advance(&self.job, &self.handle);
                    if let Some(completion) = attempt.last_completion.take() {
                        (self.last_completion, self.restarts_in_a_row) = (Some(completion), 0);
                    }
                    if ending == Ok(None) {
                        return Progress::Wait(attempt.coordinator.alarm());
                    }
                    ending
                }
            };
            if let Some(ending) = ending.transpose() {
                executor.halt();
                self.phase = ending.map_or_else(|fault| self.after(fault), |outcome| Phase::Done(Ok(outcome)));
            }
        }
    }

    fn start(&mut self, executor: &mut dyn Executor) -> Result<Option<Outcome>, Fault> {
        let inbox = Arc::<Mutex<VecDeque<Event>>>::default();
        let (queue, handle) = (inbox.clone(), self.handle.clone());
        let events: Events = Arc::new(move |event| {
            queue.lock().push_back(event);
            handle.wake();
        });
        let wakers = executor.prepare(self.job.task_count());
        let Some(Recovered { tasks, control, checkpointer }) = self.recovery.recover(&self.job, &events, &wakers)?
        else {
            return Ok(Some(if self.recovery.has_claimed() { Outcome::Finished } else { Outcome::AlreadyFinished }));
        };
        let now = self.job.clock.elapsed();
        let coordinator = Coordinator::new(
            self.job.plan.settings.checkpoints.clone(),
            checkpointer.next_barrier(),
            now,
            control.has_backlog(),
            self.last_completion,
        );
        executor.start(tasks, &events)?;
        let attempt = Attempt { inbox, control, coordinator, checkpointer, triggered_at: now, last_completion: None };
        self.phase = Phase::Running(Box::new(attempt));
        Ok(None)
    }

    /// What follows a fault.
    fn after(&mut self, fault: Fault) -> Phase {
        let settings = &self.job.plan.settings.restart;
        let give_up = |why: String| Phase::Done(Err(Fault::lasting(format!("{fault}\n{why}"))));
        match fault.kind {
            // A refusal promises that nothing has changed.
            FaultKind::Refused if !self.recovery.has_claimed() => return Phase::Done(Err(fault)),
            FaultKind::Refused | FaultKind::Lasting => return Phase::Done(Err(Fault::lasting(fault.message))),
            FaultKind::Passing => {}
        }
        if let Some(step) = stdin_step(&self.job.plan) {
            return give_up(format!("The job is not restarted, because `{step}` cannot read standard input again."));
        }
        if self.restarts_in_a_row >= settings.attempts {
            return give_up(format!(
                "The job is not restarted, because `restart.attempts` allows {} in a row. Run it again to resume.",
                settings.attempts
            ));
        }
        let delay = settings.delay.saturating_mul(2u32.saturating_pow(self.restarts_in_a_row)).min(settings.max_delay);
        self.restarts_in_a_row += 1;
        self.handle.record(|figures| figures.restarts += 1);
        tracing::warn!("{fault}; restart {} of {} follows in {delay:?}", self.restarts_in_a_row, settings.attempts);
        // A stop that was under way has failed, and must be made good with a checkpoint.
        Phase::Waiting { until: self.job.clock.elapsed().saturating_add(delay), stoppable: !self.handle.is_stopping() }
    }
}

impl Attempt {
    /// Deals with the events so far, then with the time, and returns the outcome once there is one.
    fn advance(&mut self, job: &Job, handle: &RunHandle) -> Result<Option<Outcome>, Fault> {
        let mut inputs = VecDeque::new();
        let events = std::mem::take(&mut *self.inbox.lock());
        for event in events {
            inputs.extend(match event {
                Event::Snapshot(snapshot) => self.checkpointer.gather(*snapshot)?.map(Input::Gathered),
                Event::Backlog => Some(Input::Backlog(self.control.has_backlog())),
                Event::Ended => Some(Input::Ended),
                Event::Failed(fault) => return Err(fault),
            });
        }
        inputs.extend(handle.is_stopping().then_some(Input::Stop));
        inputs.push_back(Input::Tick);
        while let Some(input) = inputs.pop_front() {
            for command in self.coordinator.handle(job.clock.elapsed(), input) {
                match command {
                    Command::Trigger(barrier) => {
                        self.triggered_at = job.clock.elapsed();
                        self.control.trigger(barrier);
                    }
                    Command::Publish { outcome } => inputs.push_front(self.publish(job, handle, outcome)?),
                    Command::Tolerate(fault) => {
                        handle.record(|figures| figures.checkpoints_failed += 1);
                        tracing::warn!("{fault}");
                    }
                    Command::Abort(fault) => {
                        handle.record(|figures| figures.checkpoints_failed += 1);
                        return Err(fault);
                    }
                    Command::Finish(outcome) => {
                        self.checkpointer.close();
                        return Ok(Some(outcome));
                    }
                }
            }
        }
        Ok(None)
    }

    fn publish(&mut self, job: &Job, handle: &RunHandle, outcome: Option<Outcome>) -> Result<Input, Fault> {
        let written_before = handle.figures().bytes_written;
        let checkpoint = match self.checkpointer.publish(outcome) {
            Ok(checkpoint) => checkpoint,
            Err(Trouble::Fenced(fault)) => return Err(fault),
            Err(Trouble::Failed(fault)) => return Ok(Input::Failed(fault)),
            Err(Trouble::Damaged(damage)) => {
                tracing::warn!("{damage}; all state is written anew");
                return Ok(Input::Damaged);
            }
        };
        self.checkpointer.commit()?;
        let now = job.clock.elapsed();
        self.last_completion = Some(now);
        handle.record(|figures| {
            figures.checkpoints_completed += 1;
            figures.last_checkpoint = Some(checkpoint);
            figures.last_duration = now.saturating_sub(self.triggered_at);
            figures.last_bytes = figures.bytes_written - written_before;
        });
        Ok(Input::Completed)
    }
}
