//! Plans the job file's text again, with the modules that swaps chose.

use std::cell::RefCell;
use std::collections::BTreeMap;

use bytes::Bytes;
use wasmill_api::{Field, Text};
use wasmill_checkpoint::History;
use wasmill_plan::{
    Describe, InputDescription, Manifest, Mistake, ModuleRevision, ModuleSpec, Plan, Revisions, Signature, Transform,
};
use wasmill_sandbox::{Cores, Loaded, ModuleFile, Sandbox};

use super::note::{Choice, Note};
use crate::{Error, Job, JobFile};

/// The modules to plan with. A step that has none here takes the file that the job names.
pub(crate) struct Replan<'a> {
    file: &'a JobFile,
    sandbox: &'a Sandbox,
    revisions: Revisions,
    loaded: BTreeMap<String, Loaded>,
    running: Option<&'a Plan>,
}

impl<'a> Replan<'a> {
    pub fn new(file: &'a JobFile, sandbox: &'a Sandbox) -> Self {
        Self { file, sandbox, revisions: Revisions::default(), loaded: BTreeMap::new(), running: None }
    }

    /// Starts from the modules that are running, whatever has become of their files.
    pub fn of_running(job: &'a Job, running: &'a Plan, parallelism: BTreeMap<String, usize>) -> Self {
        let mut replan = Self { running: Some(running), ..Self::new(&job.file, &job.sandbox) };
        replan.revisions.parallelism = parallelism;
        for step in &running.logical.steps {
            if let Some(call) = step.module_call().filter(|_| !step.is_added()) {
                let loaded =
                    step.module_hash().map(|it| job.sandbox.loaded(it).expect("a job keeps its modules loaded"));
                replan.choose(&step.name, &Choice::of(call), loaded);
            }
        }
        replan
    }

    /// A transform has nothing `loaded`.
    pub fn choose(&mut self, step: &str, choice: &Choice, loaded: Option<Loaded>) {
        let revision = ModuleRevision {
            path: choice.module.clone().into(),
            sha256: choice.pinned.then(|| choice.sha256.clone()),
            config: choice.config.clone(),
        };
        self.revisions.modules.insert(step.into(), revision);
        self.loaded.extend(loaded.map(|loaded| (step.into(), loaded)));
    }

    /// With the modules that run by this note.
    pub fn swapped(mut self, note: Note, stored: &History) -> Result<Self, Error> {
        let declared = self.file.declared_modules()?;
        for (step, mut swaps) in note.steps {
            let choice = swaps.active();
            check_secrets(&step, &choice.config, &Vec::from_iter(declared.get(&step)))?;
            self.choose(&step, choice, load_stored(self.sandbox, choice, &stored.modules, Cores::All)?);
        }
        Ok(self)
    }

    /// Keep `self` until the job is assembled, as nothing else holds a new module.
    pub fn plan(&self) -> Result<Plan, Error> {
        Ok(self.file.with_text(|text| wasmill_plan::replan(text, &self.revisions, self))?)
    }
}

impl Describe for Replan<'_> {
    fn describe(&self, step: &str, module: &ModuleSpec, inputs: &[InputDescription]) -> Result<Manifest, String> {
        let Some(loaded) = self.loaded.get(step) else { return self.sandbox.describe(step, module, inputs) };
        let running = self.running.and_then(|plan| plan.logical.steps.iter().find(|other| other.name == step));
        // Asked again, a module might answer otherwise, or miss a secret's file that has gone.
        match running.and_then(|step| step.module_call()) {
            Some(call)
                if (&call.manifest.sha256, &call.module, &*call.inputs) == (&loaded.file().sha256, module, inputs) =>
            {
                Ok(call.manifest.clone())
            }
            _ => self.sandbox.describe_loaded(step, loaded, module, inputs),
        }
    }

    fn check(&self, transform: &Transform, input: &[Field]) -> Result<Signature, Mistake> {
        wasmill_relational::check(transform, input)
    }
}

/// A refusal, from words that go on from "the module NAME".
pub(crate) fn about_module(name: &str) -> impl Fn(String) -> Error {
    move |problem| Error::refused(format!("the module {name:?} {problem}"))
}

/// Compiles a module of the history, unless it is loaded. A transform has none.
pub(crate) fn load_stored(
    sandbox: &Sandbox,
    choice: &Choice,
    stored: &BTreeMap<String, Bytes>,
    cores: Cores,
) -> Result<Option<Loaded>, Error> {
    if choice.is_transform() {
        return Ok(None);
    }
    let bytes = stored.get(&choice.sha256).ok_or_else(|| "is no longer stored".to_owned());
    let load = || sandbox.load_file(ModuleFile::new(bytes?.clone())?, cores);
    sandbox.loaded(&choice.sha256).map_or_else(load, Ok).map(Some).map_err(about_module(&choice.module))
}

/// Refuses a config that names a secret which none of `given` has in its config or variables.
pub(crate) fn check_secrets(step: &str, config: &serde_json::Value, given: &[&ModuleSpec]) -> Result<(), Error> {
    let mut allowed = Vec::new();
    for spec in given {
        allowed.extend(secrets_in(&spec.config));
        allowed.extend(spec.variables.values().cloned());
    }
    match secrets_in(config).into_iter().find(|secret| !allowed.contains(secret)).as_ref().and_then(Text::secret) {
        Some(name) => Err(Error::refused(format!(
            "the config names the secret {name:?}, which the job file does not give step `{step}`; put it in that \
             step's `config` there"
        ))),
        _ => Ok(()),
    }
}

fn secrets_in(config: &serde_json::Value) -> Vec<Text> {
    let found = RefCell::new(Vec::new());
    // The walk that reveals secrets finds them here too, so that the two cannot disagree.
    let Ok(_) = Text::resolve_in::<std::convert::Infallible>(config, &|secret| {
        found.borrow_mut().push(secret.clone());
        Ok(String::new())
    });
    found.into_inner()
}
