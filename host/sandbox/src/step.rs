//! A module with one step's config, inputs, grants and limits: all that is needed to make an instance.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use wasmill_api::guest::Failure;
use wasmill_api::{Fault, Scrubber, Text, WITHHELD};
use wasmill_plan::{InputDescription, Limits, Manifest, ModuleSpec};

use crate::compile::Compiled;
use crate::log_allowance::LogAllowance;
use crate::metrics::{Observed, StepMetrics};
use crate::profile::Profile;
use crate::sandbox::SandboxOptions;

/// Shared by all the guests of a step.
#[derive(Clone)]
pub struct StepModule {
    pub name: String,
    pub compiled: Arc<Compiled>,
    /// As the job file gives it.
    pub path: PathBuf,
    pub inputs: Vec<InputDescription>,
    /// Empty while the module is being asked for it.
    pub manifest: Manifest,
    pub limits: Limits,
    /// JSON, with its secrets revealed.
    pub config: String,
    pub variables: Vec<(String, String)>,
    /// The guest's path, and the host's.
    pub folders: Vec<(String, PathBuf)>,
    pub scrubber: Scrubber,
    pub sensitive: bool,
    /// Its guests are no part of the job, so their logs are dropped.
    pub is_private: bool,
    pub metrics: Arc<Mutex<StepMetrics>>,
    pub observed: Arc<Mutex<Observed>>,
    /// Absent if only each call's lines are bounded.
    pub log_allowance: Option<Arc<LogAllowance>>,
    /// Where its guests' stacks are sampled to, if they are.
    pub profile: Option<Profile>,
}

impl StepModule {
    /// Reveals the step's secrets, and remembers them so that they can be hidden again.
    pub fn new(
        name: &str,
        compiled: Arc<Compiled>,
        spec: &ModuleSpec,
        inputs: &[InputDescription],
        options: &SandboxOptions,
    ) -> Result<Self, Fault> {
        let scrubber = RefCell::new(Scrubber::default());
        let reveal = |text: &Text| match text {
            Text::Plain(plain) => Ok(plain.clone()),
            secret => (options.reveal)(secret).inspect(|revealed| scrubber.borrow_mut().hide(revealed)),
        };
        let config = match &spec.config {
            serde_json::Value::Null => "{}".into(),
            config => Text::resolve_in(config, &reveal)?.to_string(),
        };
        let variables = spec.variables.iter().map(|(name, value)| Ok((name.clone(), reveal(value)?)));
        let variables = variables.collect::<Result<_, Fault>>()?;
        Ok(Self {
            name: name.into(),
            compiled,
            path: spec.path.clone(),
            inputs: inputs.to_vec(),
            manifest: Manifest::default(),
            limits: spec.limits,
            config,
            variables,
            folders: spec.folders.iter().map(|(guest, host)| (guest.clone(), options.folder.join(host))).collect(),
            scrubber: scrubber.into_inner(),
            sensitive: options.sensitive,
            is_private: false,
            metrics: Arc::default(),
            observed: Arc::default(),
            log_allowance: None,
            profile: None,
        })
    }

    /// What the guest said in `describe` or `open`, fit for the terminal.
    pub fn quote(&self, text: &str) -> String {
        if self.sensitive { WITHHELD.into() } else { self.scrubber.message(text) }
    }

    /// Why `describe` or `open` did not return, fit for the terminal.
    pub fn explain(&self, failure: Failure) -> String {
        if self.sensitive { format!("{} {WITHHELD}", failure.kind.name()) } else { failure.message }
    }
}
