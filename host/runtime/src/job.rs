//! A planned job, and the sources, modules and sinks that its steps stand for.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use wasmill_api::{Clock, Environment, Fault, Helpers, SystemClock, TaskShare, Text};
use wasmill_engine::job::{Binding, JobGraph};
use wasmill_plan::{Plan, Step, StepKind};
use wasmill_sandbox::Sandbox;
use wasmill_sandbox::saved_call::{self, FailedCalls};

use crate::closed_pipe::Pipe;
use crate::state_folder::StateFolder;
use crate::{Error, JobFile, Run, RunOptions};

/// A job whose file and modules have been checked.
pub struct Job {
    pub(crate) file: JobFile,
    plan: Plan,
    pub(crate) sandbox: Arc<Sandbox>,
    /// Absent until the job is to run, and if it is not to save them.
    pub(crate) failed_calls: Option<Arc<FailedCalls>>,
    pub(crate) pipe: Arc<Pipe>,
    helpers: Helpers,
    substitute: Option<Arc<Substitute>>,
}

/// Gives what stands for a step, in place of its usual part.
type Substitute = dyn Fn(&Step, Binding) -> Binding + Send + Sync;

impl Job {
    pub(crate) fn new(file: JobFile, plan: Plan, sandbox: Arc<Sandbox>) -> Self {
        Self {
            helpers: Helpers::new(plan.settings.workers),
            file,
            plan,
            sandbox,
            failed_calls: None,
            pipe: Arc::default(),
            substitute: None,
        }
    }

    /// The same job, planned in another way.
    pub(crate) fn with_plan(&self, plan: Plan) -> Self {
        let (failed_calls, substitute) = (self.failed_calls.clone(), self.substitute.clone());
        Self {
            file: self.file.clone(),
            plan,
            sandbox: self.sandbox.clone(),
            failed_calls,
            pipe: self.pipe.clone(),
            helpers: self.helpers.clone(),
            substitute,
        }
    }

    /// The job's name.
    pub fn name(&self) -> &str {
        &self.plan.logical.name
    }

    /// What the user should know, though the job can run.
    pub fn warnings(&self) -> &[String] {
        &self.plan.warnings
    }

    /// Checks what planning cannot: secrets, the header of each source's first file, and the sinks' folders.
    ///
    /// # Errors
    /// A refusal that names the step.
    pub fn check(&self) -> Result<(), Error> {
        self.state_folder(None)?;
        crate::cluster::check(self)?;
        self.assemble().map(drop)
    }

    /// Checks the job and locks its state folder. Nothing runs until [`Run::complete`].
    /// A module or config that an earlier run swapped in takes the place of the job file's.
    ///
    /// # Errors
    /// A refusal, if [`Self::check`] gives one or the state folder is in use.
    pub fn prepare(self, options: RunOptions) -> Result<Run, Error> {
        let state = self.state_folder(options.state_dir.as_deref())?;
        Run::new(&self.file.clone(), Some(self), state, options)
    }

    #[doc(hidden)]
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    #[doc(hidden)]
    pub fn plan_mut(&mut self) -> &mut Plan {
        &mut self.plan
    }

    /// Lets a benchmark replace or wrap each source, module and sink.
    #[doc(hidden)]
    pub fn substitute_bindings(&mut self, substitute: impl Fn(&Step, Binding) -> Binding + Send + Sync + 'static) {
        self.substitute = Some(Arc::new(substitute));
    }

    pub(crate) fn state_folder(&self, chosen: Option<&Path>) -> Result<StateFolder, Error> {
        StateFolder::new(self.file.folder(), self.name(), &self.plan.settings, chosen)
    }

    /// From now on its modules save their failed calls in the state folder, unless the job is sensitive.
    pub(crate) fn save_failed_calls(&mut self, state_folder: &Path) {
        let saved = FailedCalls::new(self.name(), self.file.folder(), state_folder);
        self.failed_calls = (!self.plan.settings.sensitive).then(|| Arc::new(saved));
    }

    /// The job as the engine takes it. Nothing on disk changes.
    pub(crate) fn assemble(&self) -> Result<JobGraph, Error> {
        self.assemble_beside(None)
    }

    /// As [`Self::assemble`], but with the parts of `running` that are the same, whose files may be gone by now.
    pub(crate) fn assemble_beside(&self, running: Option<&JobGraph>) -> Result<JobGraph, Error> {
        let clock = running.map_or_else(|| Arc::new(SystemClock::default()) as Arc<dyn Clock>, |job| job.clock.clone());
        let binding = |(id, step): (usize, &Step)| {
            let binding = match running.and_then(|job| job.plan.logical.steps.get(id).zip(job.bindings.get(id))) {
                Some((old, binding)) if old.has_same_binding(step) => Ok(binding.clone()),
                Some((old, Binding::Sink(sink)))
                    if old.name == step.name
                        && let Some(successor) = step.sink().and_then(|step| sink.successor(step)) =>
                {
                    successor.map(Binding::Sink)
                }
                _ => self.binding(step, None, &clock),
            };
            binding.map_err(|fault| Error::refused(format!("step `{}`: {fault}", step.name)))
        };
        let bindings = self.plan.logical.steps.iter().enumerate().map(binding).collect::<Result<_, _>>()?;
        Ok(JobGraph { helpers: self.helpers.clone(), ..JobGraph::new(self.plan.clone(), bindings, clock) })
    }

    /// The files of the job's modules, by SHA-256.
    pub(crate) fn modules(&self) -> BTreeMap<String, Bytes> {
        let hashes = self.plan.logical.steps.iter().filter_map(Step::module_hash);
        hashes.filter_map(|sha256| Some((sha256.to_owned(), self.sandbox.module_bytes(sha256)?))).collect()
    }

    /// `share` is given if it is for one task of a cluster, which has the job checked already.
    pub(crate) fn binding(
        &self,
        step: &Step,
        share: Option<&TaskShare>,
        clock: &Arc<dyn Clock>,
    ) -> Result<Binding, Fault> {
        let (folder, reveal) = (self.file.folder(), &|text: &Text| wasmill_api::reveal(self.file.folder(), text));
        let (job, object_store) = (self.name(), &self.plan.settings.object_store);
        let environment = &Environment {
            job,
            folder,
            reveal,
            object_store,
            clock: clock.clone(),
            helpers: self.helpers.clone(),
            share,
        };
        let usual = if let Some(source) = step.source() {
            share.map_or_else(|| source.connector.check(source, environment), |_| Ok(()))?;
            Binding::Source(source.connector.open(source, environment)?)
        } else if let Some(sink) = step.sink() {
            Binding::Sink(self.pipe.guard(&self.plan, sink, sink.spec.connector.open(sink, environment)?))
        } else if let Some(lookup) = step.lookup() {
            lookup.connector.check(lookup.step(&step.name), environment)?;
            Binding::Lookup(lookup.connector.open(lookup.step(&step.name), environment)?)
        } else if let StepKind::Transform(call) = &step.kind {
            Binding::Module(wasmill_relational::module(call)?)
        } else if let Some(call) = step.module_call() {
            Binding::Module(saved_call::module(&self.sandbox, self.failed_calls.as_ref(), &step.name, call)?)
        } else {
            Binding::None
        };
        Ok(match &self.substitute {
            Some(substitute) => substitute(step, usual),
            None => usual,
        })
    }
}
