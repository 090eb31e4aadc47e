//! A private copy of a subtask, with the running module or the candidate.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use wasmill_api::guest::{Clocks, Failure, Module};
use wasmill_api::{Batch, Clock, Fault, Field};
use wasmill_checkpoint::Fork;
use wasmill_plan::{Input, Step, StepId};
use wasmill_state::{Scope, Store, hash_key};

use super::watched::Watched;
use crate::context::Context;
use crate::job::{Binding, JobGraph};
use crate::metrics::StepMetrics;
use crate::operator::Operator;

/// What all the copies with one module share.
pub(super) struct Version {
    pub step: Arc<Step>,
    /// Its own, not the job's.
    pub metrics: Arc<StepMetrics>,
    pub last_failure: Arc<Mutex<Option<Failure>>>,
    /// For each input, where its columns are among those that arrive.
    pub columns: Vec<Vec<usize>>,
    module: Arc<dyn Module>,
    parallelism: usize,
    clock: Arc<dyn Clock>,
    sensitive: bool,
    is_over: Arc<AtomicBool>,
}

impl Version {
    /// The step of `job`, fed with what reaches that of `running`.
    pub fn new(job: &JobGraph, running: &JobGraph, id: StepId, is_over: &Arc<AtomicBool>) -> Result<Self, Fault> {
        let (Some(step), Some(Binding::Module(module))) = (job.plan.logical.steps.get(id), job.bindings.get(id)) else {
            return Err(Fault::refused("only a step with a module can be shadowed"));
        };
        let inputs = step.inputs.iter().zip(&running.plan.logical.steps[id].inputs);
        Ok(Self {
            step: Arc::new(step.clone()),
            metrics: Arc::default(),
            last_failure: Arc::default(),
            columns: inputs.map(|(wanted, given)| find_columns(&step.name, wanted, given)).collect::<Result<_, _>>()?,
            module: module.clone(),
            parallelism: running.parallelism(id),
            clock: running.clock.clone(),
            sensitive: running.plan.settings.sensitive,
            is_over: is_over.clone(),
        })
    }

    /// An operator whose stores `load` has filled.
    fn operator(
        &self,
        subtask: usize,
        scope: Scope,
        watermark: i64,
        load: impl FnMut(&mut Store) -> Result<(), Fault>,
    ) -> Result<Box<dyn Operator>, Fault> {
        let mut guest = self.module.private_guest(subtask, self.parallelism);
        guest.warm_up().map_err(|fault| Fault::refused(format!("step `{}`: {fault}", self.step.name)))?;
        let (is_over, last_failure) = (self.is_over.clone(), self.last_failure.clone());
        let guest = Box::new(Watched { guest, is_over, last_failure, guest_time: Duration::ZERO });
        let mut operator = crate::build::operator(&self.step, scope, Some(guest))?;
        operator.stores().into_iter().try_for_each(load)?;
        operator.restored(watermark)?;
        Ok(operator)
    }
}

fn find_columns(step: &str, wanted: &Input, given: &Input) -> Result<Vec<usize>, Fault> {
    let find = |field: &Field| {
        given.schema.iter().position(|arriving| arriving == field).ok_or_else(|| {
            Fault::refused(format!(
                "step `{step}`: the candidate needs the column `{}`, which the running job prunes, and a shadow leaves \
                 the job as it is. To keep every column, restart with a sink that has input = \"{step}.errors\"; or try \
                 the candidate with --probation",
                field.name
            ))
        })
    };
    wanted.schema.iter().map(find).collect()
}

pub(super) struct Replica {
    pub cx: Context,
    pub operator: Box<dyn Operator>,
    /// The operator has timers or windows due.
    is_behind: bool,
    /// The rows that it has yet to take, and their input.
    pub waiting: Option<(usize, Batch)>,
}

impl Replica {
    pub fn fork(version: &Version, subtask: usize, scope: Scope, fork: &Fork) -> Result<Self, Fault> {
        let mut cx =
            Context::new(version.step.clone(), version.metrics.clone(), version.clock.clone(), version.sensitive);
        cx.clocks = Clocks { watermark: fork.watermark(subtask, version.parallelism), now: i64::MIN };
        let operator = version.operator(subtask, scope, cx.clocks.watermark, |store| fork.load(store))?;
        Ok(Self { cx, operator, is_behind: false, waiting: None })
    }

    /// Lets go of the state outside `scope`, or its timers and windows would fire on rows that are missing.
    pub fn narrow(&mut self, version: &Version, subtask: usize, scope: Scope) -> Result<(), Fault> {
        let old = self.operator.stores();
        self.operator = version.operator(subtask, scope, self.cx.clocks.watermark, |store| {
            let Scope { groups, owned, .. } = store.scope().clone();
            let Some(old) = old.iter().find(|old| old.name() == store.name()) else { return Ok(()) };
            for (_, entry) in old.iter().filter(|(_, entry)| owned.contains(&groups.group(hash_key(entry.key())))) {
                store.load(entry.key(), entry.subkey(), entry.value());
            }
            Ok(())
        })?;
        Ok(())
    }

    /// About how much memory its state takes.
    pub fn state_bytes(&mut self) -> u64 {
        self.operator.stores().iter().map(|store| store.memory_bytes()).sum()
    }

    pub fn pass_time(&mut self, now: i64) {
        self.cx.clocks.now = self.cx.clocks.now.max(now);
        self.is_behind |= self.operator.wake_at().is_some_and(|time| time <= self.cx.clocks.now);
    }

    pub fn pass_watermark(&mut self, watermark: i64) {
        (self.cx.clocks.watermark, self.is_behind) = (self.cx.clocks.watermark.max(watermark), true);
    }

    pub fn is_busy(&self) -> bool {
        self.is_behind || self.waiting.is_some()
    }

    /// Makes one call, as a task would, and returns how many rows it took.
    pub fn call(&mut self, max_rows: usize) -> Result<usize, Fault> {
        self.cx.start_lap();
        self.cx.max_rows = max_rows;
        let Some((input, batch)) = self.waiting.take_if(|_| !self.is_behind) else {
            self.is_behind = !self.operator.advance(&mut self.cx)?;
            return Ok(0);
        };
        let used = self.operator.process(input, &batch, &mut self.cx)?;
        self.is_behind = self.operator.is_behind(self.cx.clocks.watermark);
        self.waiting = (used < batch.rows).then(|| (input, batch.slice(used, batch.rows - used)));
        Ok(used)
    }
}
