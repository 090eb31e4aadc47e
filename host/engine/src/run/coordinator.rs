//! When checkpoints are taken, and what follows when one fails: a pure state machine.

use std::time::Duration;

use wasmill_api::Fault;
use wasmill_plan::{CheckpointMode, CheckpointSettings};

use super::Outcome;
use crate::barrier::Barrier;

/// The wait before the last checkpoint is written again, as no barrier can follow it.
const REWRITE_DELAY: Duration = Duration::from_secs(1);

/// What has happened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Input {
    /// Time has passed. Only this starts or times out a checkpoint, so it follows any run of others.
    Tick,
    /// Whether a source now reports backlog.
    Backlog(bool),
    /// All input has been processed.
    Ended,
    /// The user wants the job stopped.
    Stop,
    /// An aligned checkpoint is wanted as soon as the one under way is over, whatever the clocks say.
    Demand,
    /// The next periodic one need not wait for its interval.
    Hasten,
    /// Whether periodic checkpoints are suspended.
    Hold(bool),
    /// Every subtask has answered this barrier.
    Gathered(u64),
    /// An answer to [`Command::Publish`]: it is stored and committed.
    Completed,
    /// An answer: it may not be stored, but nothing is lost.
    Failed(Fault),
    /// An answer: it would build on a damaged file.
    Damaged,
}

/// What to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Command {
    /// Send this barrier.
    Trigger(Barrier),
    /// Store and commit what was gathered, and answer at once. The last checkpoint has an outcome.
    Publish { outcome: Option<Outcome> },
    /// A checkpoint has failed, and the job goes on.
    Tolerate(Fault),
    /// One too many has.
    Abort(Fault),
    /// The last checkpoint is complete.
    Finish(Outcome),
}

/// The one checkpoint that is under way.
struct Pending {
    barrier: u64,
    outcome: Option<Outcome>,
    /// When it times out or, once gathered, is written again.
    deadline: Duration,
    gathered: bool,
}

/// Schedules the checkpoints of one start of a job's tasks.
pub(crate) struct Coordinator {
    settings: CheckpointSettings,
    next_barrier: u64,
    pending: Option<Pending>,
    backlog: bool,
    /// When the last barrier was sent, or else the tasks started.
    last_trigger: Duration,
    /// When the interval calls for the next one.
    due: Option<Duration>,
    /// Before this, `initial-delay` or `min-pause` holds a periodic one back.
    not_before: Duration,
    /// The next one is the last, and waits for no clock.
    ending: Option<Outcome>,
    /// No checkpoint has completed since damage was found.
    repairing: bool,
    demanded: bool,
    held: bool,
    failures_in_a_row: u32,
}

impl Coordinator {
    /// `last_completion` is that of an earlier start in this process.
    pub fn new(
        settings: CheckpointSettings,
        next_barrier: u64,
        now: Duration,
        backlog: bool,
        last_completion: Option<Duration>,
    ) -> Self {
        let pause_end = last_completion.map_or(now, |completion| completion.saturating_add(settings.min_pause));
        let mut coordinator = Self {
            next_barrier,
            pending: None,
            backlog,
            last_trigger: now,
            due: settings.pause_sources_until_first.then_some(now),
            not_before: pause_end.max(now.saturating_add(settings.initial_delay)),
            ending: None,
            repairing: false,
            demanded: false,
            held: false,
            failures_in_a_row: 0,
            settings,
        };
        coordinator.pull_due_earlier();
        coordinator
    }

    /// When a tick next has something to do.
    pub fn alarm(&self) -> Option<Duration> {
        match &self.pending {
            Some(pending) => Some(pending.deadline),
            None if self.ending.is_some() || self.demanded => Some(Duration::ZERO),
            None if self.held => None,
            None => self.due.map(|due| due.max(self.not_before)),
        }
    }

    pub fn handle(&mut self, now: Duration, input: Input) -> Vec<Command> {
        match input {
            Input::Tick => return self.tick(now),
            Input::Backlog(backlog) => {
                self.backlog = backlog;
                self.pull_due_earlier();
            }
            Input::Ended => self.ending = Some(Outcome::Finished),
            Input::Stop => self.ending = self.ending.or(Some(Outcome::Stopped)),
            Input::Demand => self.demanded = true,
            Input::Hasten => self.due = self.due.map(|due| due.min(now)),
            Input::Hold(held) => self.held = held,
            Input::Gathered(barrier) => {
                // One that timed out is left for the next to carry.
                if let Some(pending) = self.pending.as_mut().filter(|pending| pending.barrier == barrier) {
                    pending.gathered = true;
                    return vec![Command::Publish { outcome: pending.outcome }];
                }
            }
            Input::Completed => {
                (self.failures_in_a_row, self.repairing) = (0, false);
                self.not_before = now.saturating_add(self.settings.min_pause);
                return self.pending.take().and_then(|done| done.outcome).map(Command::Finish).into_iter().collect();
            }
            Input::Failed(fault) => return vec![self.fail(fault, now.saturating_add(REWRITE_DELAY))],
            Input::Damaged => (self.pending, self.repairing, self.due) = (None, true, Some(now)),
        }
        Vec::new()
    }

    fn tick(&mut self, now: Duration) -> Vec<Command> {
        let is_due = |coordinator: &Self| coordinator.alarm().is_some_and(|alarm| alarm <= now);
        let mut commands = Vec::new();
        if let Some(pending) = self.pending.as_ref().filter(|_| is_due(self)) {
            if pending.gathered {
                return vec![Command::Publish { outcome: pending.outcome }];
            }
            let timeout = self.settings.timeout;
            let fault = Fault::passing(format!(
                "its barrier did not pass through the job within {timeout:?}; look for a slow step, or raise \
                 `checkpoints.timeout`"
            ));
            commands.push(self.fail(fault, now.saturating_add(timeout)));
        }
        if self.pending.is_none() && is_due(self) && !matches!(commands[..], [Command::Abort(_)]) {
            commands.push(self.trigger(now));
        }
        commands
    }

    fn trigger(&mut self, now: Duration) -> Command {
        let last = self.ending.is_some();
        // Whoever demands a checkpoint needs one cut through the input, with no rows between steps.
        let overtakes = self.settings.mode == CheckpointMode::Unaligned && !last && !self.demanded;
        let overtakes_at = overtakes.then(|| now.saturating_add(self.settings.aligned_timeout));
        let barrier = Barrier { checkpoint: self.next_barrier, complete: self.repairing, last, overtakes_at };
        let deadline = now.saturating_add(self.settings.timeout);
        self.pending = Some(Pending { barrier: barrier.checkpoint, outcome: self.ending, deadline, gathered: false });
        (self.next_barrier, self.last_trigger, self.due) = (self.next_barrier + 1, now, None);
        self.demanded = false;
        self.pull_due_earlier();
        Command::Trigger(barrier)
    }

    /// Tasks halt behind the last barrier, so that checkpoint stays pending, until `retry_at`.
    fn fail(&mut self, fault: Fault, retry_at: Duration) -> Command {
        let last = self.pending.take().filter(|pending| pending.outcome.is_some());
        self.pending = last.map(|pending| Pending { deadline: retry_at, ..pending });
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        let (failures, tolerable) = (self.failures_in_a_row, self.settings.tolerable_failures);
        let fault = fault.within(format_args!(
            "a checkpoint failed ({failures} in a row; `checkpoints.tolerable-failures` is {tolerable})"
        ));
        if failures > tolerable { Command::Abort(fault) } else { Command::Tolerate(fault) }
    }

    fn pull_due_earlier(&mut self) {
        let interval = if self.backlog { self.settings.interval_during_backlog } else { self.settings.interval };
        let by_interval = interval.map(|interval| self.last_trigger.saturating_add(interval));
        self.due = self.due.into_iter().chain(by_interval).min();
    }
}
