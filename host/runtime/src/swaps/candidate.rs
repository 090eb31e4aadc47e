//! What a step is asked to go over to: an upload, the job file's own module, or the one before.

use serde_json::Value;
use wasmill_engine::job::JobGraph;
use wasmill_plan::{ModuleCall, ModuleSpec};
use wasmill_sandbox::{Cores, Loaded, ModuleFile};

use super::Swaps;
use super::note::{Choice, InFile, StepSwaps};
use super::replan::{about_module, check_secrets, load_stored};
use crate::Error;
use crate::running::step_id;

/// A compiled module with its config.
pub(crate) struct Candidate {
    pub choice: Choice,
    /// Absent for a transform.
    pub loaded: Option<Loaded>,
    /// What it overrules in the job file.
    pub file: InFile,
}

/// The step that a request names, as it runs.
pub(crate) struct Target<'a> {
    pub job: &'a JobGraph,
    pub name: &'a str,
    pub call: &'a ModuleCall,
    pub swaps: StepSwaps,
}

impl Swaps {
    pub(crate) fn target<'a>(&self, job: &'a JobGraph, name: &'a str) -> Result<Target<'a>, Error> {
        let step = &job.plan.logical.steps[step_id(&job.plan, name)?];
        let call = step.module_call().filter(|_| !step.is_added()).ok_or_else(|| {
            Error::refused(format!(
                "step `{name}` is no transform and has no module to swap; to change it, edit the job file and restart"
            ))
        })?;
        let swaps = self.note(job)?.steps.remove(name).unwrap_or_else(|| StepSwaps {
            file: InFile::of(&call.module, call.manifest.sha256.clone()),
            settled: Choice::of(call),
            previous: None,
            savepoint: None,
            trial: None,
        });
        Ok(Target { job, name, call, swaps })
    }

    /// A module, a config or both from outside the job file, which still binds them.
    pub(crate) fn offered(
        &self,
        target: &Target,
        module: Option<(String, ModuleFile)>,
        config: Option<Value>,
    ) -> Result<Candidate, Error> {
        let (mut choice, mut file) = (Choice::of(target.call), target.swaps.file.clone());
        let now = self.declared_now(target.name).ok();
        // An edit of the part that this swap leaves alone is still news to the next restart.
        if let Some(config) = config {
            self.check_secrets(target, &config, now.as_ref())?;
            choice.config = config;
            file.config = now.as_ref().map_or(file.config, |now| now.config.clone());
        }
        let Some((name, module)) = module else {
            let loaded = load_stored(&self.run.planned.sandbox, &choice, &target.job.history.modules, Cores::Half)?;
            return Ok(Candidate { choice, loaded, file });
        };
        if choice.is_transform() {
            return Err(Error::refused(format!(
                "step `{}` is a transform, which takes no module; give --config, or edit it in the job file",
                target.name
            )));
        }
        if choice.pinned && module.sha256 != choice.sha256 {
            return Err(about_module(&name)(format!(
                "has SHA-256 {}, but the step's `sha256` is {}; change `module` and `sha256` in the job file, and \
                 swap without naming a module",
                module.sha256, choice.sha256
            )));
        }
        file = InFile { config: file.config.clone(), ..self.overruled(file, now.as_ref()) };
        let loaded = self.run.planned.sandbox.load_file(module, Cores::Half).map_err(about_module(&name))?;
        Ok(Candidate {
            choice: Choice { module: name, sha256: loaded.file().sha256.clone(), ..choice },
            loaded: Some(loaded),
            file,
        })
    }

    /// The step's module, pin and config in the job file as it now is.
    pub(crate) fn in_job_file(&self, target: &Target) -> Result<Candidate, Error> {
        let spec = self.declared_now(target.name)?;
        let name = spec.path.to_string_lossy().into_owned();
        if spec.is_transform() {
            let choice = Choice { module: name, sha256: String::new(), pinned: false, config: spec.config.clone() };
            return Ok(Candidate { choice, loaded: None, file: InFile::of(&spec, String::new()) });
        }
        let load = || {
            let module = ModuleFile::read(&self.run.planned.file.folder().join(&spec.path))?;
            if let Some(pin) = spec.sha256.as_ref().filter(|pin| **pin != module.sha256) {
                return Err(format!("has SHA-256 {}, but the step's `sha256` is {pin}", module.sha256));
            }
            self.run.planned.sandbox.load_file(module, Cores::Half)
        };
        let loaded = load().map_err(about_module(&name))?;
        let sha256 = loaded.file().sha256.clone();
        let file = InFile::of(&spec, sha256.clone());
        let choice = Choice { module: name, sha256, pinned: spec.sha256.is_some(), config: spec.config };
        Ok(Candidate { choice, loaded: Some(loaded), file })
    }

    /// What the step ran before its last swap.
    pub(crate) fn previous(&self, target: &Target) -> Result<Candidate, Error> {
        let choice = target.swaps.previous.clone();
        let choice =
            choice.ok_or_else(|| Error::refused(format!("step `{}` has no swap to roll back", target.name)))?;
        let now = self.declared_now(target.name).ok();
        self.check_secrets(target, &choice.config, now.as_ref())?;
        let loaded = load_stored(&self.run.planned.sandbox, &choice, &target.job.history.modules, Cores::Half)?;
        Ok(Candidate { choice, loaded, file: self.overruled(target.swaps.file.clone(), now.as_ref()) })
    }

    fn declared_now(&self, step: &str) -> Result<ModuleSpec, Error> {
        let spec = self.run.planned.file.read_again()?.declared_modules()?.remove(step);
        spec.ok_or_else(|| Error::refused(format!("the job file no longer has a step `{step}` with a module")))
    }

    /// What the job file says of the step now. Where it cannot be read, `known` stands.
    fn overruled(&self, known: InFile, now: Option<&ModuleSpec>) -> InFile {
        let Some(spec) = now else { return known };
        InFile::of(spec, self.run.planned.file.hash_of(spec).unwrap_or(known.sha256))
    }

    fn check_secrets(&self, target: &Target, config: &Value, now: Option<&ModuleSpec>) -> Result<(), Error> {
        let at_start = self.run.planned.file.declared_modules()?.remove(target.name);
        let given = [Some(&target.call.module), at_start.as_ref(), now];
        check_secrets(target.name, config, &Vec::from_iter(given.into_iter().flatten()))
    }
}
