//! A planned job, and the sources, modules and sinks that its steps stand for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use wasmill_engine::clock::{Clock, SystemClock};
use wasmill_engine::fault::Fault;
use wasmill_engine::job::Part;
use wasmill_plan::{Aggregation, ModuleCall, Plan, Step, StepKind, Text, WindowSpec};
use wasmill_sandbox::Sandbox;

use crate::state_folder::StateFolder;
use crate::{Error, Run, RunOptions, secrets};

/// A job whose file and modules have been checked.
pub struct Job {
    /// The job file's.
    folder: PathBuf,
    plan: Plan,
    pub(crate) sandbox: Arc<Sandbox>,
}

impl Job {
    pub(crate) fn new(folder: PathBuf, plan: Plan, sandbox: Sandbox) -> Self {
        Self { folder, plan, sandbox: Arc::new(sandbox) }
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
        self.assemble().map(drop)
    }

    /// Checks the job and locks its state folder. Nothing runs until [`Run::complete`].
    ///
    /// # Errors
    /// A refusal, if [`Self::check`] gives one or the state folder is in use.
    pub fn prepare(self, options: RunOptions) -> Result<Run, Error> {
        Run::new(self, options)
    }

    #[doc(hidden)]
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    #[doc(hidden)]
    pub fn plan_mut(&mut self) -> &mut Plan {
        &mut self.plan
    }

    pub(crate) fn state_folder(&self, chosen: Option<&Path>) -> Result<StateFolder, Error> {
        StateFolder::new(&self.folder, self.name(), &self.plan.settings, chosen)
    }

    /// The job as the engine takes it. Nothing on disk changes.
    pub(crate) fn assemble(&self) -> Result<wasmill_engine::job::Job, Error> {
        let clock: Arc<dyn Clock> = Arc::new(SystemClock::default());
        let part = |step: &Step| {
            self.part(step, &clock).map_err(|fault| Error::refused(format!("step `{}`: {fault}", step.name)))
        };
        let parts = self.plan.logical.steps.iter().map(part).collect::<Result<_, _>>()?;
        Ok(wasmill_engine::job::Job::new(self.plan.clone(), parts, clock))
    }

    /// The files of the job's modules, by SHA-256.
    pub(crate) fn modules(&self) -> BTreeMap<String, Bytes> {
        let hashes = self.plan.logical.steps.iter().filter_map(module_call).map(|call| &call.manifest.sha256);
        hashes.filter_map(|sha256| Some((sha256.clone(), self.sandbox.module_bytes(sha256)?))).collect()
    }

    fn part(&self, step: &Step, clock: &Arc<dyn Clock>) -> Result<Part, Fault> {
        let (folder, reveal) = (&self.folder, &|text: &Text| secrets::reveal(&self.folder, text));
        Ok(match (&step.kind, module_call(step)) {
            (StepKind::Source(spec), _) => {
                wasmill_connectors::check_source(spec, folder, reveal)?;
                Part::Source(wasmill_connectors::source(spec, folder, reveal)?)
            }
            (StepKind::Sink(_), _) => {
                Part::Sink(wasmill_connectors::sink(self.name(), step, folder, reveal, clock.clone())?)
            }
            (_, Some(call)) => Part::Module(self.sandbox.module(&step.name, call)?),
            (_, None) => Part::None,
        })
    }
}

fn module_call(step: &Step) -> Option<&ModuleCall> {
    match &step.kind {
        StepKind::Operator(call) => Some(call),
        StepKind::Window(WindowSpec { aggregation: Aggregation::Module(call), .. }) => Some(call),
        _ => None,
    }
}
