//! One step on its own, driven by hand: the operator, state and timers of a job, without tasks.

use std::sync::Arc;

use arrow_array::BinaryArray;
use wasmill_api::guest::{Call, CallError, Guest, Keyed, NoMaps};
use wasmill_api::{Batch, Fault, Reject};
use wasmill_plan::{Port, StateKind, Step, StepId, StepKind};
use wasmill_state::{KeyGroups, Scope};

use crate::context::Context;
use crate::job::{Binding, JobGraph};
use crate::operator::Operator;
use crate::revision::Switch;

/// Nothing can stop a step that is driven by hand, and all its output is held.
const MAX_TIMER_CALLS: usize = 1_000_000;

/// The only subtask of an operator or a window.
pub struct Solo {
    job: JobGraph,
    step: StepId,
    operator: Box<dyn Operator>,
    cx: Context,
    given: Given,
    /// The transform that works out its aggregates' arguments, if it has one.
    arguments: Option<Box<Solo>>,
}

/// What a step has emitted and rejected.
#[derive(Default)]
pub struct Given {
    /// In order.
    pub batches: Vec<(Port, Batch)>,
    /// The rows, timers and windows that failed.
    pub rejects: Vec<Reject>,
}

impl Solo {
    /// `step` of `job`, with no state and its wall clock at `now`. The job's other parts are not used.
    pub fn new(job: JobGraph, step: StepId, now: i64) -> Result<Self, Fault> {
        let planned = Arc::new(job.plan.logical.steps[step].clone());
        let is_arguments = |&from: &StepId| matches!(job.plan.logical.steps[from].kind, StepKind::Transform(_));
        let arguments = planned.inputs.first().map(|input| input.edges[0].from).filter(is_arguments);
        let arguments = arguments.map(|from| Self::new(job.clone(), from, now).map(Box::new)).transpose()?;
        let scope = Scope { seed: job.seed, ..Scope::keyed(KeyGroups::new(1), 0, 1) };
        let mut operator = crate::build::operator(&planned, scope, guest_of(&job, step)?)?;
        let mut cx = Context::new(planned, Arc::default(), job.clock.clone(), false);
        (cx.clocks.now, cx.max_rows) = (now, job.tuning.batch_rows);
        operator.restored(cx.clocks.watermark)?;
        Ok(Self { job, step, operator, cx, given: Given::default(), arguments })
    }

    /// The job as it now is.
    pub fn job(&self) -> &JobGraph {
        &self.job
    }

    /// The step whose inputs [`Self::push`] takes.
    pub fn entry(&self) -> &Step {
        &self.arguments.as_deref().unwrap_or(self).cx.step
    }

    /// Goes over to the module of `revised`, or refuses as a swap would.
    pub fn swap(&mut self, revised: JobGraph) -> Result<(), Fault> {
        Switch::prepare(&self.job, revised.clone())?;
        self.cx.step = Arc::new(revised.plan.logical.steps[self.step].clone());
        self.job = revised;
        self.renew_guest()
    }

    /// Takes a fresh instance, as a job may between any two calls.
    pub fn renew_guest(&mut self) -> Result<(), Fault> {
        self.operator.rebind(&self.cx.step, guest_of(&self.job, self.step)?);
        Ok(())
    }

    /// Runs rows of one input, and whatever they make due. An operator is called even if there are none.
    pub fn push(&mut self, input: usize, batch: &Batch) -> Result<(), Fault> {
        let Some(arguments) = &mut self.arguments else { return self.take(input, batch) };
        arguments.push(input, batch)?;
        let (Given { batches, rejects }, step) = (arguments.take_given(), self.cx.step.clone());
        self.given.rejects.extend(rejects);
        batches.iter().try_for_each(|(_, batch)| self.take(input, &batch.project(&step.inputs[input].edges[0].columns)))
    }

    fn take(&mut self, input: usize, batch: &Batch) -> Result<(), Fault> {
        let mut taken = 0;
        while taken < batch.rows {
            let rest = batch.slice(taken, (batch.rows - taken).min(self.cx.max_rows));
            taken += self.operator.process(input, &rest, &mut self.cx)?;
            self.collect()?;
            if self.operator.is_behind(self.cx.clocks.watermark) {
                self.catch_up()?;
            }
        }
        if batch.rows == 0 {
            self.call_on_no_rows(input, batch)?;
        }
        self.catch_up()
    }

    /// Moves the watermark, if that is forwards, and fires what is due.
    pub fn pass_watermark(&mut self, watermark: i64) -> Result<(), Fault> {
        self.cx.clocks.watermark = self.cx.clocks.watermark.max(watermark);
        self.catch_up()
    }

    /// The same for the wall clock.
    pub fn pass_time(&mut self, now: i64) -> Result<(), Fault> {
        self.cx.clocks.now = self.cx.clocks.now.max(now);
        self.catch_up()
    }

    /// All that the step has given since this was last called.
    pub fn take_given(&mut self) -> Given {
        std::mem::take(&mut self.given)
    }

    /// A task makes no such call today, but the boundary allows it.
    fn call_on_no_rows(&self, input: usize, batch: &Batch) -> Result<(), Fault> {
        let step = &self.cx.step;
        let (StepKind::Operator(call), Some(mut guest)) = (&step.kind, guest_of(&self.job, self.step)?) else {
            return Ok(());
        };
        let values = call.manifest.states.iter().filter(|state| state.kind == StateKind::Value);
        let values: Vec<_> = values.map(|_| BinaryArray::new_null(0)).collect();
        let keys = batch.project(if call.manifest.reads_key { &step.inputs[input].key } else { &[] }).columns;
        let keyed = Keyed { keys: &keys, values: &values, ..Keyed::default() };
        let columns = &batch.project(&call.reads[input]).columns;
        match guest.process(&Call { input, columns, keyed, clocks: self.cx.clocks, ..Call::default() }, &NoMaps) {
            Ok(_) => Ok(()),
            Err(CallError::Fatal(fault)) => Err(fault),
            Err(CallError::Failed(failure)) => Err(Fault::lasting(format!("a call on no rows: {}", failure.message))),
        }
    }

    fn catch_up(&mut self) -> Result<(), Fault> {
        for _ in 0..MAX_TIMER_CALLS {
            let caught_up = self.operator.advance(&mut self.cx)?;
            self.collect()?;
            if caught_up {
                return Ok(());
            }
        }
        Err(Fault::lasting(format!("timers are still due after {MAX_TIMER_CALLS} calls; does each set another?")))
    }

    fn collect(&mut self) -> Result<(), Fault> {
        self.given.rejects.extend(self.cx.take_rejects());
        self.given.batches.extend(self.cx.finish_call(0)?);
        Ok(())
    }
}

fn guest_of(job: &JobGraph, step: StepId) -> Result<Option<Box<dyn Guest>>, Fault> {
    let Binding::Module(module) = &job.bindings[step] else { return Ok(None) };
    let mut guest = module.guest(0, 1);
    guest.warm_up()?;
    Ok(Some(guest))
}
