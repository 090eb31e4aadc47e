//! Starts a job's tasks, and decides what follows when they end: a restart, a rewind, a rescale or nothing.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use wasmill_api::{Fault, FaultKind, Storage};
use wasmill_checkpoint::{StartFrom, stored_history};

use super::attempt::{Attempt, Ending, Errand, Purpose};
use super::coordinator::Coordinator;
use super::recovery::{Recovered, Recovery};
use super::request::Answer;
use super::{Applied, Outcome, RunHandle, RunOptions};
use crate::barrier::Want;
use crate::control::{Event, Events};
use crate::job::{Binding, JobGraph};
use crate::revision::succeed;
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
    /// Another step after a task has reported or something was asked of the handle, or at this time of the
    /// job's clock. An earlier one does no harm.
    Wait(Option<Duration>),
    /// Nothing: the run is over, and its tasks are halted.
    Done(Result<Outcome, Fault>),
}

/// One run of a job, in steps. Dropping it between two steps is a crash.
pub struct Supervisor {
    job: JobGraph,
    handle: RunHandle,
    storage: Arc<dyn Storage>,
    recovery: Recovery,
    phase: Phase,
    /// A drain that no checkpoint holds yet, which goes on across restarts.
    errand: Option<Errand>,
    /// An answer that becomes true once the tasks run again.
    owed: Option<(Answer, Owed)>,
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

const AT_ONCE: Phase = Phase::Waiting { until: Duration::ZERO, stoppable: false };

enum Owed {
    /// A rewind or a rescale, which halted the tasks at this time. A rescale has a job to go back to.
    Success {
        since: Duration,
        fallback: Option<Box<JobGraph>>,
    },
    Failure(Fault),
}

impl Supervisor {
    /// A run that has done nothing yet.
    pub fn new(job: JobGraph, options: RunOptions, handle: RunHandle) -> Self {
        handle.show_job(&job);
        Self {
            storage: options.storage.clone(),
            recovery: Recovery::new(options, handle.clone()),
            job,
            handle,
            phase: AT_ONCE,
            errand: None,
            owed: None,
            restarts_in_a_row: 0,
            last_completion: None,
        }
    }

    /// Does all that is due. It blocks only in calls to storage, sinks and `executor`.
    pub fn step(&mut self, executor: &mut dyn Executor) -> Progress {
        loop {
            self.phase = match &mut self.phase {
                Phase::Done(result) => return Progress::Done(result.clone()),
                Phase::Waiting { stoppable: true, .. } if self.handle.is_stopping() => {
                    Phase::Done(Ok(Outcome::Stopped))
                }
                Phase::Waiting { until, .. } if self.job.clock.elapsed() < *until => {
                    return Progress::Wait(Some(*until));
                }
                Phase::Waiting { .. } => {
                    let started = self.start(executor);
                    if !matches!(started, Ok(Phase::Running(_))) {
                        executor.halt();
                    }
                    started.unwrap_or_else(|fault| self.after_failed_start(fault))
                }
                Phase::Running(attempt) => {
                    let advanced = attempt.advance();
                    if let Some(completion) = attempt.last_completion.take() {
                        (self.last_completion, self.restarts_in_a_row) = (Some(completion), 0);
                    }
                    let Err(ending) = advanced else { return Progress::Wait(attempt.alarm()) };
                    executor.halt();
                    self.job = attempt.job.clone();
                    let errand = attempt.errand.take();
                    self.after_ending(ending, errand)
                }
            };
            self.handle.show_job(&self.job);
            self.handle.show_running(matches!(self.phase, Phase::Running(_)));
        }
    }

    fn start(&mut self, executor: &mut dyn Executor) -> Result<Phase, Fault> {
        self.notice_passed_probation()?;
        let inbox = Arc::<Mutex<VecDeque<Event>>>::default();
        let (queue, handle) = (inbox.clone(), self.handle.clone());
        let events: Events = Arc::new(move |event| {
            queue.lock().push_back(event);
            handle.wake();
        });
        let wakers = executor.prepare(self.job.task_count());
        let Some(Recovered { tasks, control, checkpointer }) = self.recovery.recover(&self.job, &events, &wakers)?
        else {
            self.answer_drain();
            self.answer_owed(self.job.clock.elapsed());
            let outcome = if self.recovery.has_claimed { Outcome::Finished } else { Outcome::AlreadyFinished };
            return Ok(Phase::Done(Ok(outcome)));
        };
        for part in &self.job.bindings {
            let events = events.clone();
            match part {
                Binding::Source(source) => source.urge_with(Arc::new(move || events(Event::Wants(Want::Barrier)))),
                Binding::Sink(sink) => sink.resumes_from(checkpointer.checkpoint()),
                _ => {}
            }
        }
        let now = self.job.clock.elapsed();
        let coordinator = Coordinator::new(
            self.job.plan.settings.checkpoints.clone(),
            checkpointer.next_barrier(),
            now,
            control.has_backlog(),
            self.last_completion,
        );
        executor.start(tasks, &events)?;
        let mut attempt = Attempt {
            job: self.job.clone(),
            handle: self.handle.clone(),
            inbox,
            control,
            coordinator,
            checkpointer,
            errand: self.errand.take(),
            triggered_at: now,
            last_completion: None,
            probation_end: None,
            input_ended: false,
            wants_barrier: false,
        };
        attempt.resume();
        self.handle.show_job(&self.job);
        self.answer_owed(now);
        Ok(Phase::Running(Box::new(attempt)))
    }

    fn answer_owed(&mut self, now: Duration) {
        match self.owed.take() {
            Some((answer, Owed::Success { since, .. })) => answer.give(Ok(self.applied(now.saturating_sub(since)))),
            Some((answer, Owed::Failure(fault))) => answer.give(Err(fault)),
            None => {}
        }
    }

    /// The checkpoint that ends a probation may have been stored although the storage reported an error.
    fn notice_passed_probation(&mut self) -> Result<(), Fault> {
        let Some(probation) = self.job.probation.clone().filter(|_| self.recovery.has_claimed) else { return Ok(()) };
        let stored = stored_history(&*self.storage, &StartFrom::Latest)?.note;
        if stored == probation.passed.note && stored != self.job.history.note {
            (self.job.history, self.job.probation) = (probation.passed.clone(), None);
        }
        Ok(())
    }

    fn after_ending(&mut self, ending: Ending, errand: Option<Errand>) -> Phase {
        let now = self.job.clock.elapsed();
        let swap_is_lost =
            errand.as_ref().is_some_and(|errand| errand.answer.is_some() && errand.switch_under_way().is_some());
        match (ending, errand) {
            (
                Ending::Outcome(Outcome::Stopped),
                Some(Errand { answer: Some(answer), purpose: Purpose::Rescale(job), sent }),
            ) if !self.handle.is_stopping() => {
                let fallback = Some(Box::new(std::mem::replace(&mut self.job, *job)));
                self.owed = Some((answer, Owed::Success { since: sent.map_or(now, |(_, at)| at), fallback }));
                AT_ONCE
            }
            (Ending::Outcome(outcome), errand) => {
                match errand {
                    Some(Errand { purpose: Purpose::Drain, .. }) => self.errand = errand,
                    Some(Errand { answer: Some(answer), .. }) => answer.give(Err(Fault::refused("the job is ending"))),
                    _ => {}
                }
                self.answer_drain();
                Phase::Done(Ok(outcome))
            }
            (Ending::Rewind(answer), _) => {
                self.owed = Some((answer, Owed::Success { since: now, fallback: None }));
                self.rewind(Fault::lasting("it was rolled back"))
            }
            (Ending::Failed(fault), _) if fault.kind != FaultKind::Passing && self.job.probation.is_some() => {
                self.rewind(fault)
            }
            (Ending::Failed(fault) | Ending::Aborted(fault), errand) => {
                match errand {
                    Some(drain @ Errand { purpose: Purpose::Drain, .. }) => self.errand = Some(drain),
                    Some(Errand { answer: Some(answer), .. }) => {
                        let failure =
                            Fault::lasting(format!("{fault}\nThe job goes on as it was, from its last checkpoint."));
                        self.owed = Some((answer, Owed::Failure(failure)));
                    }
                    _ => {}
                }
                // Whatever the new module brought about need not repeat under the old one.
                self.after(if swap_is_lost { Fault::passing(fault.message) } else { fault })
            }
        }
    }

    fn after_failed_start(&mut self, fault: Fault) -> Phase {
        if fault.kind != FaultKind::Passing
            && let Some((_, owed)) = &mut self.owed
            && let Owed::Success { fallback, .. } = owed
            && let Some(job) = fallback.take()
        {
            (self.job, *owed) = (*job, Owed::Failure(Fault::refused(fault.message)));
            return AT_ONCE;
        }
        self.after(fault)
    }

    /// The swap's checkpoint is still the latest, and holds the state from before the new module ran.
    fn rewind(&mut self, why: Fault) -> Phase {
        if let Some(probation) = self.job.probation.clone() {
            let step = &self.job.plan.logical.steps[probation.step].name;
            tracing::warn!("the probation of step `{step}` has failed, so its module and state go back: {why}");
            self.job = succeed(&self.job, probation.fallback.clone());
            self.handle.note_rewind(why);
        }
        AT_ONCE
    }

    fn answer_drain(&mut self) {
        if let Some(answer) = self.errand.take().and_then(|errand| errand.answer) {
            answer.give(Ok(self.applied(Duration::ZERO)));
        }
    }

    fn applied(&self, pause: Duration) -> Applied {
        let figures = self.handle.figures();
        let checkpoint = figures.last_checkpoint.or(figures.restored.map(|restored| restored.checkpoint));
        Applied { checkpoint: checkpoint.unwrap_or(0), pause }
    }

    /// What follows a fault.
    fn after(&mut self, fault: Fault) -> Phase {
        let settings = &self.job.plan.settings.restart;
        let give_up = |why: String| Phase::Done(Err(Fault::lasting(format!("{fault}\n{why}"))));
        match fault.kind {
            // A refusal promises that nothing has changed.
            FaultKind::Refused if !self.recovery.has_claimed => return Phase::Done(Err(fault)),
            FaultKind::Refused | FaultKind::Lasting => return Phase::Done(Err(Fault::lasting(fault.message))),
            // Its owner may have changed meanwhile, so a restart is not this run's to make.
            FaultKind::Passing if self.job.portion.is_some() => return Phase::Done(Err(fault)),
            FaultKind::Passing => {}
        }
        if let Some((step, input)) = self.job.plan.cannot_replay() {
            return give_up(format!("The job is not restarted, because `{step}` cannot read {input} again."));
        }
        if self.restarts_in_a_row >= settings.attempts {
            return give_up(format!(
                "The job is not restarted, because `restart.attempts` allows {} in a row. Run it again to resume.",
                settings.attempts
            ));
        }
        let delay = settings.delay_after(self.restarts_in_a_row);
        self.restarts_in_a_row += 1;
        self.handle.note_restart(self.job.clock.now_micros(), &fault);
        tracing::warn!("{fault}; restart {} of {} follows in {delay:?}", self.restarts_in_a_row, settings.attempts);
        // A stop that was under way has failed, and must be made good with a checkpoint, unless no task has ever run.
        // A request is settled only by the next start: a swap that failed may be in the storage until then.
        let owes_checkpoint = self.handle.is_stopping() && self.recovery.has_claimed;
        let stoppable = !owes_checkpoint && self.owed.is_none() && self.errand.is_none();
        Phase::Waiting { until: self.job.clock.elapsed().saturating_add(delay), stoppable }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        for part in &self.job.bindings {
            match part {
                Binding::Source(source) => source.release(),
                Binding::Sink(sink) => sink.release(),
                _ => {}
            }
        }
        self.handle.close();
    }
}
