//! A job file as it was read, with its overrides.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, thread};

use wasmill_plan::{JobText, MAX_JOB_BYTES};
use wasmill_sandbox::{Sandbox, SandboxOptions};

use crate::state_folder::StateFolder;
use crate::{Error, Job, secrets};

/// A job file that has been read, but not checked.
#[derive(Clone, Debug)]
pub struct JobFile {
    path: PathBuf,
    text: String,
    overrides: Vec<String>,
}

impl JobFile {
    /// Reads the file. The paths in it are relative to its folder.
    ///
    /// # Errors
    /// A refusal, if it cannot be read, is not UTF-8 or is too large.
    pub fn read(path: impl Into<PathBuf>) -> Result<Self, Error> {
        let path = path.into();
        match secrets::read_text(&path, MAX_JOB_BYTES as u64) {
            Ok(text) => Ok(Self { path, text, overrides: Vec::new() }),
            Err(problem) => Err(Error::refused(format!("cannot read the job file {path:?}: {problem}"))),
        }
    }

    /// Overrides one key, as `--set` does: `path.to.key=value`. A later override wins.
    #[must_use]
    pub fn set(mut self, assignment: impl Into<String>) -> Self {
        self.overrides.push(assignment.into());
        self
    }

    /// Plans the job, which compiles its modules. It reads none of the job's data.
    ///
    /// # Errors
    /// A refusal that gives each problem with its line.
    pub fn load(&self) -> Result<Job, Error> {
        // A job with a faulty header is still planned, to report its other problems too.
        let sensitive = self.with_text(wasmill_plan::locate).map_or(true, |(_, settings)| settings.sensitive);
        let folder = self.folder().to_owned();
        let sandbox = Sandbox::new(SandboxOptions {
            folder: folder.clone(),
            cache: wasmill_sandbox::default_cache_folder(),
            reveal: Arc::new(move |text| secrets::reveal(&folder, text)),
            sensitive,
        })?;
        let plan = self.with_text(|text| wasmill_plan::plan(text, &sandbox))?;
        Ok(Job::new(self.folder().to_owned(), plan, sandbox))
    }

    /// Finds the job's state without checking its steps. `chosen` is the value of `--state-dir`.
    #[doc(hidden)]
    pub fn state_folder(&self, chosen: Option<&Path>) -> Result<StateFolder, Error> {
        let (name, settings) = self.with_text(wasmill_plan::locate)?;
        StateFolder::new(self.folder(), &name, &settings, chosen)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    fn with_text<T>(&self, work: impl FnOnce(&JobText) -> T) -> T {
        work(&JobText {
            file_name: &self.path.to_string_lossy(),
            text: &self.text,
            overrides: &self.overrides,
            variable: &|name| env::var(name).ok(),
            cores: thread::available_parallelism().map_or(1, usize::from),
        })
    }
}
