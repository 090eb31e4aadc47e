//! A job file as it was read, with its overrides.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, thread};

use wasmill_api::{Connectors, Storage};
use wasmill_checkpoint::JobPlace;
use wasmill_plan::{JobText, MAX_JOB_BYTES, ModuleSpec, Plan};
use wasmill_sandbox::{ModuleFile, Profile, Sandbox, SandboxOptions};

use crate::embedded::{self, Release};
use crate::state_folder::StateFolder;
use crate::swaps::replan::Replan;
use crate::{Error, Job, Run, RunOptions, Sink, Source};

/// A job file that has been read, but not checked.
#[derive(Clone, derive_more::Debug)]
#[debug("JobFile({path:?})")]
pub struct JobFile {
    path: PathBuf,
    text: String,
    overrides: Vec<String>,
    /// Counted once, so that the text plans the same way for a swap as it did at the start.
    cores: usize,
    profile: Option<Profile>,
    connectors: Connectors,
    pub(crate) embedded: Vec<Arc<dyn Release>>,
}

impl JobFile {
    /// Reads the file. The paths in it are relative to its folder.
    ///
    /// # Errors
    /// A refusal, if it cannot be read, is not UTF-8 or is too large.
    pub fn read(path: impl Into<PathBuf>) -> Result<Self, Error> {
        let path = path.into();
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let text = wasmill_api::read_text(&path, MAX_JOB_BYTES as u64)
            .map_err(|problem| Error::refused(format!("cannot read the job file {path:?}: {problem}")))?;
        let connectors = crate::connectors::connectors_in(path.parent().unwrap_or(Path::new("")));
        Ok(Self { path, text, overrides: Vec::new(), cores, profile: None, connectors, embedded: Vec::new() })
    }

    /// Overrides one key, as `--set` does: `path.to.key=value`. A later override wins.
    #[must_use]
    pub fn set(mut self, assignment: impl Into<String>) -> Self {
        self.overrides.push(assignment.into());
        self
    }

    /// Lets one step have `type = "NAME"` and read `source`. It serves one run, and is dropped when that ends.
    #[must_use]
    pub fn source(mut self, name: &str, source: impl Source) -> Self {
        self.embedded.push(embedded::source::register(&mut self.connectors, name, Box::new(source)));
        self
    }

    /// Lets one step have `type = "NAME"` and write to `sink`. It serves one run, and is dropped when that ends.
    #[must_use]
    pub fn sink(mut self, name: &str, sink: impl Sink) -> Self {
        self.embedded.push(embedded::sink::register(&mut self.connectors, name, Box::new(sink)));
        self
    }

    /// Has the job's guests sampled into `profile`.
    #[doc(hidden)]
    #[must_use]
    pub fn profiled(self, profile: Profile) -> Self {
        Self { profile: Some(profile), ..self }
    }

    /// Plans the job, which compiles its modules. It reads none of the job's data.
    ///
    /// # Errors
    /// A refusal that gives each problem with its line.
    pub fn load(&self) -> Result<Job, Error> {
        let sandbox = self.sandbox()?;
        let plan = self.plan(&sandbox)?;
        Ok(Job::new(self.clone(), plan, sandbox))
    }

    #[doc(hidden)]
    pub fn plan(&self, sandbox: &Sandbox) -> Result<Plan, Error> {
        Replan::new(self, sandbox).plan()
    }

    /// As [`Self::load`] and then [`Job::prepare`], but a module that a swap has replaced is not loaded, and so
    /// need not fit the job any more.
    ///
    /// # Errors
    /// A refusal, as from those two.
    pub fn prepare(&self, options: RunOptions) -> Result<Run, Error> {
        // Loading reports the file's other problems too.
        let state = self.state_folder(options.state_dir.as_deref());
        Run::new(self, None, state.map_err(|error| self.load().err().unwrap_or(error))?, options)
    }

    /// The file as it is now, with the same overrides.
    pub(crate) fn read_again(&self) -> Result<Self, Error> {
        Ok(Self { text: Self::read(&self.path)?.text, ..self.clone() })
    }

    /// The file without what follows this byte, which starts a line.
    #[doc(hidden)]
    pub fn up_to(mut self, end: usize) -> Self {
        self.text.truncate(end);
        self
    }

    /// The modules that it names, and its transforms, by step.
    pub(crate) fn declared_modules(&self) -> Result<BTreeMap<String, ModuleSpec>, Error> {
        Ok(self.with_text(wasmill_plan::declared_modules)?)
    }

    /// The SHA-256 of a module's file as it is now. That of a transform is empty.
    pub(crate) fn hash_of(&self, module: &ModuleSpec) -> Result<String, String> {
        if module.is_transform() {
            Ok(String::new())
        } else {
            Ok(ModuleFile::read(&self.folder().join(&module.path))?.sha256)
        }
    }

    #[doc(hidden)]
    pub fn sandbox(&self) -> Result<Arc<Sandbox>, Error> {
        // A job with a faulty header is still planned, to report its other problems too.
        let sensitive = self.with_text(wasmill_plan::locate).map_or(true, |(_, settings)| settings.sensitive);
        let folder = self.folder().to_owned();
        let sandbox = Sandbox::new(SandboxOptions {
            folder: folder.clone(),
            cache: wasmill_sandbox::default_cache_folder(),
            reveal: Arc::new(move |text| wasmill_api::reveal(&folder, text)),
            sensitive,
            source_lines: false,
        })?;
        Ok(Arc::new(sandbox.with_profile(self.profile.clone())))
    }

    /// Finds the job's state without checking its steps. `chosen` is the value of `--state-dir`.
    #[doc(hidden)]
    pub fn state_folder(&self, chosen: Option<&Path>) -> Result<StateFolder, Error> {
        let (name, settings) = self.with_text(wasmill_plan::locate)?;
        StateFolder::new(self.folder(), &name, &settings, chosen)
    }

    /// Where the state folder is without `--state-dir`. It needs no secret, as the checkpoints' store may.
    #[doc(hidden)]
    pub fn default_state_folder(&self) -> Result<PathBuf, Error> {
        Ok(StateFolder::default_path(self.folder(), &self.with_text(wasmill_plan::locate)?.0))
    }

    pub(crate) fn place(&self, storage: &dyn Storage) -> JobPlace {
        let [file, state] = [self.path.clone(), storage.locate("").into()].map(|path: PathBuf| {
            // A store may be yet to be made, or be a URL.
            let resolved = path
                .ancestors()
                .find_map(|start| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?)));
            resolved.unwrap_or(path).to_string_lossy().trim_end_matches('/').to_owned()
        });
        JobPlace { file, state, exists: |path| Path::new(path).exists() }
    }

    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    #[doc(hidden)]
    pub fn with_text<T>(&self, work: impl FnOnce(&JobText) -> T) -> T {
        work(&JobText {
            file_name: &self.path.to_string_lossy(),
            text: &self.text,
            overrides: &self.overrides,
            variable: &|name| env::var(name).ok(),
            cores: self.cores,
            connectors: &self.connectors,
        })
    }
}
