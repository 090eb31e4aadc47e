//! A plan together with the real things that its steps stand for.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use wasmill_api::guest::Module;
use wasmill_api::{Clock, Helpers, Lookup, Sink, Source};
use wasmill_checkpoint::History;
use wasmill_plan::{Plan, StepId};

use crate::backend::{Backend, Lease};
use crate::metrics::{StepMetrics, SubtaskMetrics};
use crate::portion::Portion;
use crate::sizing::Tuning;

/// What one step needs from outside the engine.
#[derive(Clone)]
pub enum Binding {
    /// For a source.
    Source(Arc<dyn Source>),
    /// For an operator, or a window whose aggregate is a module.
    Module(Arc<dyn Module>),
    /// For a lookup.
    Lookup(Arc<dyn Lookup>),
    /// For a sink.
    Sink(Arc<dyn Sink>),
    /// For a step that the engine runs by itself.
    None,
}

impl Binding {
    pub(crate) fn note_end(&self) {
        if let Self::Lookup(lookup) = self {
            lookup.ended();
        }
    }

    /// Lets a subtask's figures say when its server is away. They outlive the connector, so they do not keep it.
    pub(crate) fn show_outage(&self, metrics: &SubtaskMetrics) {
        match self {
            Self::Source(source) => {
                let source = Arc::downgrade(source);
                metrics.show_outage(move || source.upgrade()?.outage());
            }
            Self::Sink(sink) => {
                let sink = Arc::downgrade(sink);
                metrics.show_outage(move || sink.upgrade()?.outage());
            }
            Self::Lookup(_) | Self::Module(_) | Self::None => {}
        }
    }
}

/// Everything needed to run a plan, any number of times.
#[derive(Clone)]
pub struct JobGraph {
    /// What to run.
    pub plan: Arc<Plan>,
    /// One for each step.
    pub bindings: Vec<Binding>,
    /// One for each step. They go on counting across restarts.
    pub metrics: Vec<Arc<StepMetrics>>,
    /// The time.
    pub clock: Arc<dyn Clock>,
    /// Its connectors' helpers, which must know how many workers are busy.
    pub helpers: Helpers,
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

impl JobGraph {
    /// A job with default tuning that has counted nothing yet.
    pub fn new(plan: Plan, bindings: Vec<Binding>, clock: Arc<dyn Clock>) -> Self {
        let metrics = bindings.iter().map(|_| Arc::default()).collect();
        Self {
            plan: Arc::new(plan),
            bindings,
            metrics,
            clock,
            helpers: Helpers::default(),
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
    pub(crate) fn subtasks(&self, step: StepId) -> Range<usize> {
        match &self.portion {
            None => 0..self.parallelism(step),
            Some(own) if own.chain == self.plan.physical.steps[step].chain => own.subtask..own.subtask + 1,
            Some(_) => 0..0,
        }
    }

    /// A subtask's part in the account of memory.
    pub(crate) fn lease(&self) -> Lease {
        let steps = self.plan.logical.steps.iter().enumerate();
        let keyed = steps.filter(|(_, step)| step.inputs.iter().any(|input| input.keyed));
        Lease::new(self.backend.clone(), keyed.map(|(id, _)| self.parallelism(id)).sum())
    }

    pub(crate) fn is_on_probation(&self, step: StepId) -> bool {
        self.probation.as_ref().is_some_and(|probation| probation.step == step)
    }

    /// The number of a step's subtasks.
    pub fn parallelism(&self, step: StepId) -> usize {
        self.plan.parallelism(step)
    }
}

/// A trial of a step's new module, during which no checkpoint is taken and so nothing is committed.
#[derive(Clone)]
pub struct Probation {
    /// The step in which even one failing row ends the trial.
    pub step: StepId,
    /// How long the trial lasts, unless the input ends first.
    pub duration: Duration,
    /// The job's history once it has passed.
    pub passed: History,
    /// What runs, from the swap's checkpoint, if it fails.
    pub fallback: JobGraph,
}
