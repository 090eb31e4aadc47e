//! One start of a job's tasks: steers them through their checkpoints, and carries out requests.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use wasmill_api::{Fault, FaultKind};
use wasmill_checkpoint::Trouble;

use super::checkpointer::Checkpointer;
use super::coordinator::{Command, Coordinator, Input};
use super::request::Answer;
use super::{Applied, Completed, Outcome, Request, RunHandle};
use crate::barrier::{Barrier, Want};
use crate::control::{Control, Event};
use crate::job::{Binding, JobGraph};
use crate::revision::{Rider, Switch, succeed};

/// Why a start of the tasks is over.
pub(super) enum Ending {
    Outcome(Outcome),
    /// A task failed.
    Failed(Fault),
    /// Checkpoints did.
    Aborted(Fault),
    /// The user has ended a probation.
    Rewind(Answer),
}

/// A request that waits for a checkpoint.
pub(super) struct Errand {
    /// Absent for the end of a probation, which nobody asked for.
    pub answer: Option<Answer>,
    pub purpose: Purpose,
    /// Its barrier and when that was sent, once it has been.
    pub sent: Option<(u64, Duration)>,
}

pub(super) enum Purpose {
    Checkpoint(Option<Rider>),
    Rescale(Box<JobGraph>),
    Drain,
}

impl Errand {
    /// The swap that some tasks may have made by now.
    pub fn switch_under_way(&self) -> Option<&Arc<Switch>> {
        match (&self.purpose, self.sent) {
            (Purpose::Checkpoint(Some(Rider::Switch(switch))), Some(_)) => Some(switch),
            _ => None,
        }
    }
}

pub(super) struct Attempt {
    /// As of the last checkpoint.
    pub job: JobGraph,
    pub handle: RunHandle,
    pub inbox: Arc<Mutex<VecDeque<Event>>>,
    pub control: Arc<Control>,
    pub coordinator: Coordinator,
    pub checkpointer: Checkpointer,
    pub errand: Option<Errand>,
    pub triggered_at: Duration,
    pub last_completion: Option<Duration>,
    /// When the job's probation is passed, until its checkpoint has been asked for.
    pub probation_end: Option<Duration>,
    pub input_ended: bool,
    /// A task has asked for one, which has not been demanded yet.
    pub wants_barrier: bool,
}

impl Attempt {
    /// When [`Self::advance`] next has something to do by itself.
    pub fn alarm(&self) -> Option<Duration> {
        self.coordinator.alarm().into_iter().chain(self.probation_end).min()
    }

    /// Deals with the events so far, then with requests and the time.
    pub fn advance(&mut self) -> Result<(), Ending> {
        let mut inputs = VecDeque::new();
        let events = std::mem::take(&mut *self.inbox.lock());
        for event in events {
            inputs.extend(match event {
                Event::Snapshot(snapshot) => {
                    self.checkpointer.gather(*snapshot).map_err(Ending::Aborted)?.map(Input::Gathered)
                }
                Event::Backlog => Some(Input::Backlog(self.control.has_backlog())),
                Event::Wants(Want::EarlyCheckpoint) => Some(Input::Hasten),
                Event::Wants(Want::Barrier) => {
                    self.wants_barrier = true;
                    None
                }
                Event::Ended => {
                    self.input_ended = true;
                    Some(Input::Ended)
                }
                Event::Failed(fault) => return Err(Ending::Failed(fault)),
            });
        }
        // A checkpoint that completes here may begin a probation, which decides what may follow.
        self.coordinate(inputs)?;
        let mut inputs = VecDeque::new();
        if self.handle.is_stopping() {
            if self.probation_end.is_some() && !self.input_ended {
                // Nothing may be committed, so the swap's checkpoint is the one to resume from.
                return Err(Ending::Outcome(Outcome::Stopped));
            }
            inputs.push_back(Input::Stop);
        }
        inputs.extend(self.pass_probation().map_err(Ending::Aborted)?);
        // An errand may be about to begin a probation, which takes no checkpoints.
        if self.errand.is_none() && self.job.probation.is_none() && std::mem::take(&mut self.wants_barrier) {
            inputs.push_back(Input::Demand);
        }
        if let Some((request, answer)) = self.handle.take_request() {
            inputs.extend(self.accept(request, answer)?);
        }
        inputs.push_back(Input::Tick);
        self.coordinate(inputs)
    }

    /// Takes up what the job or an earlier start leaves to be done.
    pub fn resume(&mut self) {
        let now = self.job.clock.elapsed();
        self.probation_end = self.job.probation.as_ref().map(|probation| now.saturating_add(probation.duration));
        if let Some(Errand { purpose: Purpose::Drain, sent, .. }) = &mut self.errand {
            *sent = None;
            self.control.drain();
            self.coordinator.handle(now, Input::Demand);
        }
        self.coordinator.handle(now, Input::Hold(self.probation_end.is_some()));
    }

    /// A probation ends with a barrier of its own, so that each row is either on trial or not.
    fn pass_probation(&mut self) -> Result<Option<Input>, Fault> {
        let now = self.job.clock.elapsed();
        let is_over = self.probation_end.take_if(|end| *end <= now || self.input_ended).is_some();
        let Some(probation) = self.job.probation.as_ref().filter(|_| is_over) else { return Ok(None) };
        let passed = JobGraph { history: probation.passed.clone(), probation: None, ..self.job.clone() };
        let rider = Rider::Switch(Arc::new(Switch::prepare(&self.job, passed)?));
        self.errand = Some(Errand { answer: None, purpose: Purpose::Checkpoint(Some(rider)), sent: None });
        Ok(Some(Input::Demand))
    }

    fn accept(&mut self, request: Request, answer: Answer) -> Result<Option<Input>, Ending> {
        let purpose = match (self.objection(&request), request) {
            (Some(objection), _) => {
                answer.give(Err(Fault::refused(objection)));
                return Ok(None);
            }
            (_, Request::Rewind) => return Err(Ending::Rewind(answer)),
            (_, Request::Checkpoint) => Purpose::Checkpoint(None),
            (_, Request::Swap(switch)) => Purpose::Checkpoint(Some(Rider::Switch(Arc::new(switch)))),
            (_, Request::Tap { step, tap }) => Purpose::Checkpoint(Some(Rider::Tap(step, tap))),
            (_, Request::Rescale(job)) => Purpose::Rescale(Box::new(succeed(&self.job, *job))),
            (_, Request::Drain) => Purpose::Drain,
        };
        let input = match purpose {
            Purpose::Checkpoint(_) => Input::Demand,
            Purpose::Rescale(_) => Input::Stop,
            Purpose::Drain => {
                self.control.drain();
                Input::Demand
            }
        };
        self.errand = Some(Errand { answer: Some(answer), purpose, sent: None });
        Ok(Some(input))
    }

    fn objection(&self, request: &Request) -> Option<String> {
        let names = |job: &JobGraph| job.plan.logical.steps.iter().map(|step| step.name.clone()).collect::<Vec<_>>();
        Some(match (request, &self.job.probation) {
            (Request::Rewind, Some(_)) => return None,
            (Request::Rewind, None) => "no step is on probation".into(),
            (_, Some(probation)) => format!(
                "step `{}` is on probation; wait for that to end, or roll it back",
                self.job.plan.logical.steps[probation.step].name
            ),
            _ if self.handle.is_stopping() => "the job is stopping".into(),
            (Request::Swap(switch), _) if !Arc::ptr_eq(&switch.base, &self.job.plan) => {
                "the job has changed since the swap was checked; try again".into()
            }
            (Request::Swap(switch), _) => self.checkpointer.unreadable_state(&switch.job.plan)?,
            (Request::Rescale(job), _) if names(job) != names(&self.job) => {
                "a rescale cannot change the job's steps".into()
            }
            (Request::Rescale(_), _) => {
                let (step, input) = self.job.plan.cannot_replay()?;
                format!("step `{step}` cannot read {input} again after a rescale")
            }
            _ => return None,
        })
    }

    fn coordinate(&mut self, mut inputs: VecDeque<Input>) -> Result<(), Ending> {
        while let Some(input) = inputs.pop_front() {
            for command in self.coordinator.handle(self.job.clock.elapsed(), input) {
                match command {
                    Command::Trigger(barrier) => self.trigger(barrier),
                    Command::Publish { outcome } => inputs.push_front(self.publish(outcome).map_err(Ending::Aborted)?),
                    Command::Tolerate(fault) => {
                        self.handle.note_failed(self.job.clock.now_micros(), &fault);
                        self.abandon_errand(&fault).map_err(Ending::Aborted)?;
                        tracing::warn!("{fault}");
                    }
                    Command::Abort(fault) => {
                        self.handle.note_failed(self.job.clock.now_micros(), &fault);
                        return Err(Ending::Aborted(fault));
                    }
                    Command::Finish(outcome) => {
                        self.checkpointer.close();
                        self.job.bindings.iter().for_each(Binding::note_end);
                        return Err(Ending::Outcome(outcome));
                    }
                }
            }
        }
        Ok(())
    }

    fn trigger(&mut self, barrier: Barrier) {
        self.triggered_at = self.job.clock.elapsed();
        self.handle.note_begun(self.triggered_at);
        let has_rider =
            |errand: &Errand| matches!(errand.purpose, Purpose::Checkpoint(Some(_))) && errand.answer.is_some();
        if let Some(errand) = self.errand.take_if(|errand| barrier.last && errand.sent.is_none() && has_rider(errand)) {
            errand.answer.into_iter().for_each(|answer| answer.give(Err(Fault::refused("the job is ending"))));
        }
        if let Some(errand) = self.errand.as_mut().filter(|errand| errand.sent.is_none()) {
            errand.sent = Some((barrier.checkpoint, self.triggered_at));
            match &errand.purpose {
                Purpose::Checkpoint(Some(rider)) => self.control.set_rider(Some((barrier.checkpoint, rider.clone()))),
                Purpose::Drain => self.checkpointer.note_drain(),
                _ => {}
            }
        }
        self.job.portion.iter().for_each(|portion| portion.links.announce(barrier.checkpoint));
        self.control.trigger(barrier);
    }

    /// The checkpoint that is under way has failed. Tasks cannot take a swap back, so they are restarted.
    fn abandon_errand(&mut self, fault: &Fault) -> Result<(), Fault> {
        if self.errand.as_ref().is_some_and(|errand| errand.switch_under_way().is_some()) {
            return Err(Fault { kind: FaultKind::Passing, ..fault.clone() });
        }
        let errand =
            self.errand.take_if(|errand| errand.sent.is_some() && matches!(errand.purpose, Purpose::Checkpoint(_)));
        if let Some(answer) = errand.and_then(|errand| errand.answer) {
            self.control.set_rider(None);
            answer.give(Err(Fault::lasting(fault.to_string())));
        }
        Ok(())
    }

    fn publish(&mut self, outcome: Option<Outcome>) -> Result<Input, Fault> {
        let written_before = self.handle.figures().bytes_written;
        let switch = self.errand.as_ref().and_then(Errand::switch_under_way).cloned();
        let revised = switch.as_ref().map_or(Ok(()), |switch| self.checkpointer.revise(&switch.job));
        let checkpoint = match revised.map_err(Trouble::Failed).and_then(|()| self.checkpointer.publish(outcome)) {
            Ok(checkpoint) => checkpoint,
            Err(Trouble::Fenced(fault)) => return Err(fault),
            Err(Trouble::Failed(fault)) => return Ok(Input::Failed(fault)),
            Err(Trouble::Damaged(damage)) => {
                tracing::warn!("{damage}; all state is written anew");
                self.abandon_errand(&Fault::lasting(damage.to_string()))?;
                return Ok(Input::Damaged);
            }
        };
        let errand =
            self.errand.take_if(|errand| errand.sent.is_some() && !matches!(errand.purpose, Purpose::Rescale(_)));
        self.control.set_rider(None);
        if let Some(switch) = &switch {
            self.job = switch.job.clone();
            self.handle.show_job(&self.job);
            self.resume();
        }
        let committed = self.checkpointer.commit();
        let now = self.job.clock.elapsed();
        self.last_completion = Some(now);
        self.handle.note_completed(Completed {
            checkpoint,
            time: self.job.clock.now_micros(),
            duration: now.saturating_sub(self.triggered_at),
            alignment: self.job.metrics.iter().map(|step| step.take_alignment()).max().unwrap_or_default(),
            bytes: self.handle.figures().bytes_written - written_before,
        });
        // The change is durable, whatever became of the commit.
        if let Some(answer) = errand.and_then(|errand| errand.answer) {
            let pause = switch.map(|switch| switch.longest_pause()).unwrap_or_default();
            answer.give(Ok(Applied { checkpoint, pause }));
        }
        committed.map(|()| Input::Completed)
    }
}
