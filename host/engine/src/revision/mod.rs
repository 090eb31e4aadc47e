//! Changes a running job at a barrier.
//!
//! A swap is a second plan with the same graph. It rides on one barrier, and each subtask goes over
//! to it as that barrier passes: rows before it have the old columns and meet the old modules, and
//! rows after it the new. State stays where it is, so the pause does not grow with it.

pub(crate) mod compatible;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use wasmill_api::guest::Guest;
use wasmill_api::{Batch, Fault};
use wasmill_plan::{Plan, Step, StepId};

use crate::job::{Binding, JobGraph};

/// Sees all that reaches one step, from a barrier on.
pub trait Tap: Send + Sync {
    /// Called on the data path, in order for each subtask, so it must only queue. False ends the tap
    /// for that subtask, and so does a swap.
    fn offer(&self, subtask: usize, item: Tapped<'_>) -> bool;
}

/// One thing that reached a tapped subtask.
#[derive(Clone, Copy, Debug)]
pub enum Tapped<'a> {
    /// Rows of the input's schema.
    Rows {
        /// Which input.
        input: usize,
        /// The rows.
        batch: &'a Batch,
        /// There are none: the input's lookup table is forgotten, and the rows that follow replace it.
        is_table: bool,
    },
    /// A watermark. The first is the subtask's at the barrier whose checkpoint holds the state to go on from.
    Watermark(i64),
    /// The end of the input.
    End,
}

/// What a barrier carries beside its number.
#[derive(Clone)]
pub(crate) enum Rider {
    Switch(Arc<Switch>),
    Tap(StepId, Arc<dyn Tap>),
}

/// A checked swap, with its guests ready.
pub struct Switch {
    /// The plan against which it was checked.
    pub(crate) base: Arc<Plan>,
    pub(crate) job: JobGraph,
    steps: Vec<Revised>,
    longest_pause_nanos: AtomicU64,
}

struct Revised {
    step: Arc<Step>,
    /// The step's source, module or sink is a new one.
    is_renewed: bool,
    /// For a new module, one for each subtask until it is taken.
    guests: Mutex<BTreeMap<usize, Box<dyn Guest>>>,
}

impl Switch {
    /// Checks that `running` can go over to `revised`, and opens the new guests. It blocks.
    pub fn prepare(running: &JobGraph, revised: JobGraph) -> Result<Self, Fault> {
        Self::check(&running.plan, &revised, false)?;
        Self::open(running, revised)
    }

    /// As the checks of [`Self::prepare`] alone, or for a rollback those of [`Self::prepare_return`].
    pub fn check(running: &Plan, revised: &JobGraph, is_return: bool) -> Result<(), Fault> {
        let check = if is_return { compatible::check_return } else { compatible::check };
        check(running, revised).map_err(Fault::refused)
    }

    /// As [`Self::prepare`], for a rollback: sinks may lose the columns that the swap gave them.
    pub fn prepare_return(running: &JobGraph, revised: JobGraph) -> Result<Self, Fault> {
        Self::check(&running.plan, &revised, true)?;
        Self::open(running, revised)
    }

    fn open(running: &JobGraph, revised: JobGraph) -> Result<Self, Fault> {
        let job = succeed(running, revised);
        let revise = |(id, (old, step)): (StepId, (&Step, &Step))| {
            let (is_renewed, mut guests) = (!old.has_same_binding(step), BTreeMap::new());
            if let (true, Binding::Module(module)) = (is_renewed, &job.bindings[id]) {
                for subtask in job.subtasks(id) {
                    let mut guest = module.guest(subtask, job.parallelism(id));
                    guest.warm_up().map_err(|fault| Fault::refused(format!("step `{}`: {fault}", step.name)))?;
                    guests.insert(subtask, guest);
                }
            }
            Ok(Revised { step: Arc::new(step.clone()), is_renewed, guests: Mutex::new(guests) })
        };
        let pairs = running.plan.logical.steps.iter().zip(&job.plan.logical.steps);
        let steps = pairs.enumerate().map(revise).collect::<Result<_, Fault>>()?;
        Ok(Self { base: running.plan.clone(), job, steps, longest_pause_nanos: AtomicU64::new(0) })
    }

    pub(crate) fn step(&self, step: StepId) -> &Arc<Step> {
        &self.steps[step].step
    }

    /// The step's part, if it is a new one.
    pub(crate) fn new_part(&self, step: StepId) -> Option<&Binding> {
        self.steps[step].is_renewed.then(|| &self.job.bindings[step])
    }

    pub(crate) fn take_guest(&self, step: StepId, subtask: usize) -> Option<Box<dyn Guest>> {
        self.steps[step].guests.lock().remove(&subtask)
    }

    pub(crate) fn note_pause(&self, pause: Duration) {
        self.longest_pause_nanos.fetch_max(pause.as_nanos() as u64, Ordering::Relaxed);
    }

    pub(crate) fn longest_pause(&self) -> Duration {
        Duration::from_nanos(self.longest_pause_nanos.load(Ordering::Relaxed))
    }
}

/// Gives `next` whatever of `running` it can go on using.
pub fn succeed(running: &JobGraph, mut next: JobGraph) -> JobGraph {
    let before = running.plan.logical.steps.iter().zip(&running.bindings);
    for ((old, old_part), (step, part)) in before.zip(next.plan.logical.steps.iter().zip(&mut next.bindings)) {
        if old.has_same_binding(step) {
            *part = old_part.clone();
        }
    }
    JobGraph {
        metrics: running.metrics.clone(),
        clock: running.clock.clone(),
        tuning: running.tuning,
        backend: running.backend.clone(),
        portion: running.portion.clone(),
        ..next
    }
}
