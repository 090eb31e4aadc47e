//! The modules of a job: each read and compiled once, described for the planner and bound for the engine.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmill_api::guest::Module;
use wasmill_api::{Fault, Text};
use wasmill_plan::{Describe, InputDescription, Manifest, ModuleCall, ModuleSpec};

use crate::compile::{CompileLimits, Compiled, Compiler};
use crate::file::ModuleFile;
use crate::guest::WasmModule;
use crate::instance::Instance;
use crate::log_allowance::LogAllowance;
use crate::metrics::{Observed, StepMetrics};
use crate::profile::Profile;
use crate::step::StepModule;

/// Each takes memory, within the one limit, and more would gain little.
const MAX_COMPILER_THREADS: usize = 64;

/// Gives the value of a secret. It is never asked for plain text.
pub type Reveal = Arc<dyn Fn(&Text) -> Result<String, Fault> + Send + Sync>;

/// What a [`Sandbox`] needs to know of its job.
#[derive(Clone)]
pub struct SandboxOptions {
    /// The job file's folder, which modules and granted folders are relative to. Default: the current one.
    pub folder: PathBuf,
    /// Where compiled modules are kept, usually [`crate::default_cache_folder`]. Default: nowhere.
    pub cache: Option<PathBuf>,
    /// Reveals the secrets in configs and variables. Default: refuses them all.
    pub reveal: Reveal,
    /// Keeps guests' text out of logs, metrics and the errors of `describe` and `open`. Default: false.
    pub sensitive: bool,
    /// Gives backtraces the source lines in a module's DWARF, which makes each trap far slower. Default: false.
    pub source_lines: bool,
}

impl Default for SandboxOptions {
    fn default() -> Self {
        let reveal = |_: &Text| Err(Fault::refused("the job names a secret, but nothing is set up to reveal secrets"));
        Self { folder: PathBuf::new(), cache: None, reveal: Arc::new(reveal), sensitive: false, source_lines: false }
    }
}

/// How much of the machine a compilation takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cores {
    /// Every core, while no job runs.
    All,
    /// Half of them, and at least one, so that a running job keeps its pace.
    Half,
}

/// Keeps a compiled module in its [`Sandbox`], as a module bound to a step and a guest also do.
#[derive(Clone)]
pub struct Loaded(Arc<Compiled>);

impl Loaded {
    /// What was compiled.
    pub fn file(&self) -> &ModuleFile {
        &self.0.file
    }
}

/// Loads modules and makes their guests.
///
/// Call it, and its guests, from plain threads with at least 2 MiB of stack: WASI blocks, which a
/// tokio worker does not allow.
pub struct Sandbox {
    options: SandboxOptions,
    compiler: Compiler,
    /// Held while a module compiles, so that none compiles twice.
    files: Mutex<HashMap<PathBuf, ModuleFile>>,
    /// By SHA-256.
    compiled: Mutex<HashMap<String, Weak<Compiled>>>,
    /// Likewise, those that were loaded by path, which last as long as the sandbox.
    kept: Mutex<HashMap<String, Loaded>>,
    metrics: Mutex<BTreeMap<String, Arc<Mutex<StepMetrics>>>>,
    observed: Mutex<BTreeMap<String, Arc<Mutex<Observed>>>>,
    log_allowances: Mutex<BTreeMap<String, Arc<LogAllowance>>>,
    bounds_logs: AtomicBool,
    profile: Option<Profile>,
}

impl Sandbox {
    /// A sandbox with no modules yet. A cache that cannot be used is only warned of.
    ///
    /// # Errors
    ///
    /// If this machine cannot run WebAssembly, or start a thread; or if a variable that sets a limit of
    /// compiling is malformed.
    pub fn new(options: SandboxOptions) -> Result<Self, Fault> {
        let limits = CompileLimits::from_environment().map_err(Fault::refused)?;
        let compiler = Compiler::new(options.cache.as_deref(), options.source_lines, limits)
            .map_err(|error| Fault::lasting(format!("cannot start the Wasm runtime: {error:#}")))?;
        let (files, compiled, kept, metrics, observed, log_allowances) = Default::default();
        Ok(Self {
            options,
            compiler,
            files,
            compiled,
            kept,
            metrics,
            observed,
            log_allowances,
            bounds_logs: true.into(),
            profile: None,
        })
    }

    /// Has the guests of [`Self::module`] sampled. A subtask's samples are all of the first module that it is given.
    #[must_use]
    pub fn with_profile(self, profile: Option<Profile>) -> Self {
        Self { profile, ..self }
    }

    /// Leaves the guests of modules that are bound from now on only each call's limit on logs.
    pub fn lift_log_bound(&self) {
        self.bounds_logs.store(false, Ordering::Relaxed);
    }

    /// Compiles a module that has no path, unless it is loaded. It is freed once nothing uses it.
    ///
    /// # Errors
    ///
    /// Words that go on from "the module NAME", if it is not a valid operator or aggregate, or passes a
    /// limit of compiling.
    pub fn load_file(&self, file: ModuleFile, cores: Cores) -> Result<Loaded, String> {
        self.load_named("a module", file, cores)
    }

    fn load_named(&self, name: &str, file: ModuleFile, cores: Cores) -> Result<Loaded, String> {
        if let Some(loaded) = self.loaded(&file.sha256) {
            return Ok(loaded);
        }
        let all = thread::available_parallelism().map_or(1, usize::from);
        let threads = if cores == Cores::All { all } else { all / 2 }.clamp(1, MAX_COMPILER_THREADS);
        let compiled = Arc::new(self.compiler.compile(name, file, threads)?);
        let mut all = self.compiled.lock();
        all.retain(|_, compiled| compiled.strong_count() > 0);
        all.insert(compiled.file.sha256.clone(), Arc::downgrade(&compiled));
        Ok(Loaded(compiled))
    }

    /// The module with this hash, if it is loaded.
    pub fn loaded(&self, sha256: &str) -> Option<Loaded> {
        self.compiled.lock().get(sha256).and_then(Weak::upgrade).map(Loaded)
    }

    /// As [`Describe::describe`], of `loaded` whatever the path and the pin in `module`.
    ///
    /// # Errors
    ///
    /// A sentence for the user, if a secret cannot be revealed or the guest fails.
    pub fn describe_loaded(
        &self,
        step: &str,
        loaded: &Loaded,
        module: &ModuleSpec,
        inputs: &[InputDescription],
    ) -> Result<Manifest, String> {
        let step =
            StepModule::new(step, loaded.0.clone(), module, inputs, &self.options).map_err(|fault| fault.message)?;
        Instance::describe(Arc::new(step))
    }

    /// The module that gave `call` its manifest, ready to make guests for `step`.
    ///
    /// # Errors
    ///
    /// A refusal, if a secret cannot be revealed, or if this sandbox did not describe the module and
    /// its file is not the one that was described.
    pub fn module(&self, step: &str, call: &ModuleCall) -> Result<Arc<dyn Module>, Fault> {
        let sha256 = &call.manifest.sha256;
        let Loaded(compiled) = match self.loaded(sha256) {
            Some(loaded) => loaded,
            None => self.load(&call.module, Some((sha256, "the job was planned with"))).map_err(Fault::refused)?,
        };
        let observed = self.observed.lock().entry(step.into()).or_default().clone();
        let new_allowance = || LogAllowance::new(step, observed.clone());
        let log_allowance = self.log_allowances.lock().entry(step.into()).or_insert_with(new_allowance).clone();
        let bound = StepModule {
            manifest: call.manifest.clone(),
            metrics: self.metrics.lock().entry(step.into()).or_default().clone(),
            log_allowance: self.bounds_logs.load(Ordering::Relaxed).then_some(log_allowance),
            observed,
            profile: self.profile.clone(),
            ..StepModule::new(step, compiled, &call.module, &call.inputs, &self.options)?
        };
        Ok(Arc::new(WasmModule(Arc::new(bound))))
    }

    /// The file of a module that this sandbox has loaded, as it was when read.
    pub fn module_bytes(&self, sha256: &str) -> Option<Bytes> {
        self.loaded(sha256).map(|loaded| loaded.file().bytes.clone())
    }

    /// The guests' counters and gauges, for each step that has any.
    pub fn metrics(&self) -> BTreeMap<String, StepMetrics> {
        let steps = self.metrics.lock();
        let copies = steps.iter().map(|(step, metrics)| (step.clone(), metrics.lock().clone()));
        copies.filter(|(_, metrics)| *metrics != StepMetrics::default()).collect()
    }

    /// The memory and the last log lines of each step's guests.
    pub fn observed(&self) -> BTreeMap<String, Observed> {
        self.observed.lock().iter().map(|(step, observed)| (step.clone(), observed.lock().clone())).collect()
    }

    /// `pin` is a hash that the file must have, and what demands it.
    fn load(&self, spec: &ModuleSpec, pin: Option<(&String, &str)>) -> Result<Loaded, String> {
        let about_module = |problem: String| format!("the module {:?} {problem}", spec.path);
        let mut files = self.files.lock();
        let file = match files.entry(self.options.folder.join(&spec.path)) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let file = ModuleFile::read(entry.key()).map_err(about_module)?;
                entry.insert(file)
            }
        };
        if let Some((wanted, source)) = pin.filter(|(wanted, _)| !wanted.eq_ignore_ascii_case(&file.sha256)) {
            return Err(about_module(format!(
                "has SHA-256 {}, but {source} {wanted}; check where the file came from",
                file.sha256
            )));
        }
        let name = format!("{:?}", spec.path);
        let loaded = self.load_named(&name, file.clone(), Cores::All).map_err(about_module)?;
        self.kept.lock().insert(file.sha256.clone(), loaded.clone());
        Ok(loaded)
    }
}

impl Describe for Sandbox {
    fn describe(&self, step: &str, module: &ModuleSpec, inputs: &[InputDescription]) -> Result<Manifest, String> {
        let loaded = self.load(module, module.sha256.as_ref().map(|pin| (pin, "the step's `sha256` is")))?;
        self.describe_loaded(step, &loaded, module, inputs)
    }
}
