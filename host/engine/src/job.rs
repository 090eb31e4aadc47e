//! A plan together with the real things that its steps stand for.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use wasmill_api::guest::Module;
use wasmill_api::{Clock, Sink, Source};
use wasmill_plan::Plan;

use crate::backend::Backend;
use crate::control::{Events, Restore};
use crate::metrics::StepMetrics;
use crate::portion::Portion;
use crate::revision::{History, Probation};

/// What one step needs from outside the engine.
#[derive(Clone)]
pub enum Part {
    /// For a source.
    Source(Arc<dyn Source>),
    /// For an operator, or a window whose aggregate is a module.
    Module(Arc<dyn Module>),
    /// For a sink.
    Sink(Arc<dyn Sink>),
    /// For a step that the engine runs by itself.
    None,
}

/// Sizes that change how fast a job runs, and never its result. The simulation varies them.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The rows in a full batch; at most [`wasmill_state::MAX_ROWS`].
    pub batch_rows: usize,
    /// The most calls in one turn of a task.
    pub calls_in_turn: usize,
    /// The entries that a task encodes for a snapshot between two calls.
    pub snapshot_entries: usize,
    /// No more rows wait for a task than it takes in this time.
    pub drain_time: Duration,
    /// The rows that may wait for a task until its speed is known; at least 1.
    pub first_credit_rows: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            batch_rows: wasmill_state::MAX_ROWS,
            calls_in_turn: 256,
            snapshot_entries: 4096,
            drain_time: Duration::from_millis(200),
            first_credit_rows: 32,
        }
    }
}

/// Everything needed to run a plan, any number of times.
#[derive(Clone)]
pub struct Job {
    /// What to run.
    pub plan: Arc<Plan>,
    /// One for each step.
    pub parts: Vec<Part>,
    /// One for each step. They go on counting across restarts.
    pub metrics: Vec<Arc<StepMetrics>>,
    /// The time.
    pub clock: Arc<dyn Clock>,
    /// Batch and slice sizes.
    pub tuning: Tuning,
    /// Seeds the hash by which keys are found in memory. It is a secret, random by default, and changes no result.
    pub seed: u64,
    /// Where its state is kept. By default that is in memory, without a limit.
    pub backend: Arc<Backend>,
    /// Stored with every checkpoint.
    pub history: History,
    /// Present while a step's module is on trial.
    pub probation: Option<Arc<Probation>>,
    /// Present if it stands for only one of the plan's tasks.
    pub portion: Option<Portion>,
}

impl Job {
    /// A job with default tuning that has counted nothing yet.
    pub fn new(plan: Plan, parts: Vec<Part>, clock: Arc<dyn Clock>) -> Self {
        let metrics = parts.iter().map(|_| Arc::default()).collect();
        Self {
            plan: Arc::new(plan),
            parts,
            metrics,
            clock,
            tuning: Tuning::default(),
            seed: RandomState::new().hash_one(()),
            backend: Arc::new(Backend::memory(u64::MAX)),
            history: History::default(),
            probation: None,
            portion: None,
        }
    }

    /// The number of tasks that run here.
    pub fn task_count(&self) -> usize {
        self.plan.physical.chains.iter().map(|chain| self.subtasks(chain.steps[0]).len()).sum()
    }

    /// Those of a step's subtasks that run here.
    pub(crate) fn subtasks(&self, step: wasmill_plan::StepId) -> Range<usize> {
        match &self.portion {
            None => 0..self.parallelism(step),
            Some(own) if own.chain == self.plan.physical.steps[step].chain => own.subtask..own.subtask + 1,
            Some(_) => 0..0,
        }
    }

    pub(crate) fn is_on_probation(&self, step: wasmill_plan::StepId) -> bool {
        self.probation.as_ref().is_some_and(|probation| probation.step == step)
    }

    /// The number of a step's subtasks.
    pub fn parallelism(&self, step: wasmill_plan::StepId) -> usize {
        self.plan.physical.chains[self.plan.physical.steps[step].chain].parallelism
    }
}

/// What is particular to one start of a job's tasks.
pub struct Launch<'a> {
    /// The run's name, for sinks.
    pub run: &'a str,
    /// The number that the first barrier will have.
    pub first_checkpoint: u64,
    /// The state to start from.
    pub restore: &'a dyn Restore,
    /// Where tasks report.
    pub events: Events,
    /// For each task, what gets it another turn.
    pub wakers: &'a [Waker],
}
