//! One run of a job: how it starts, and how it is watched and stopped.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use wasmill_api::Fault;
use wasmill_checkpoint::{History, StartFrom, check_start, stored_history};
use wasmill_control::{Module, Server, SwapMode, SwapRequest};
use wasmill_engine::metrics::StepMetrics;
use wasmill_engine::run::{self as engine, RunHandle};
use wasmill_plan::Plan;
use wasmill_sandbox::ModuleFile;

use crate::backend::{self, WorkingFolder};
use crate::controls::Controls;
use crate::running::Running;
use crate::state_folder::{StateFolder, StateLock};
use crate::swaps::replan::about_module;
use crate::swaps::resume::resume;
use crate::{EarlierOutput, Error, Job, JobFile, Outcome, Summary, cluster};

/// How to run a job. The default resumes it from its latest checkpoint.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// The state to start from.
    pub start: Start,
    /// Steps whose stored state is let go.
    pub drop_state: Vec<String>,
    /// Steps that go on with their state, though they read, write or key by something else than when it was stored.
    pub keep_state: Vec<String>,
    /// Steps that go back to the job file's module and config, with their state, whatever was swapped in.
    pub drop_swap: Vec<String>,
    /// What to do about output that another run left in a sink's folder. Default: refuse to start.
    pub earlier_output: Option<EarlierOutput>,
    /// The state folder. Default: `.wasmill/NAME` beside the job file.
    pub state_dir: Option<PathBuf>,
    /// Do not save failed calls for `wasmill replay`. A sensitive job never saves them.
    pub forget_failed_calls: bool,
    /// Swap a module in whenever its file changes.
    pub watch: bool,
}

/// The state that a run starts from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// The latest checkpoint, or nothing if there is none.
    #[default]
    Latest,
    /// Nothing.
    Fresh,
    /// The savepoint in this folder, or at this URL of an object store.
    Savepoint(PathBuf),
    /// The retained checkpoint of this number, which repeats the output committed since.
    Checkpoint(u64),
}

/// A job that is ready to run, and holds the lock on its state folder.
pub struct Run {
    handle: Handle,
    options: engine::RunOptions,
    watches: bool,
    /// Before the lock, since they may lie in the state folder.
    _working_folders: [Option<WorkingFolder>; 2],
    lock: StateLock,
    /// After the lock, so that whoever waits for the end finds the state folder free.
    ending: Ending,
    /// Last, so that it can pass the ending on.
    server: Option<Server>,
}

/// Where a run's control API is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Serving {
    /// What it listens on.
    pub address: SocketAddr,
    /// The dashboard's link, with a token that can only read.
    pub dashboard: String,
}

/// Tells those who wait how a run ended, even one that panicked or never began.
struct Ending(Arc<Running>, Result<Outcome, Error>);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.planned.file.embedded.iter().for_each(|part| part.release());
        self.0.end(self.1.clone());
    }
}

/// Watches, changes and stops a [`Run`] from any thread.
#[derive(Clone)]
pub struct Handle(Arc<Controls>);

impl Run {
    /// `planned` is the job of `file`, if that has been loaded.
    pub(crate) fn new(
        file: &JobFile,
        planned: Option<Job>,
        state: StateFolder,
        options: RunOptions,
    ) -> Result<Self, Error> {
        let cluster = cluster::open(file, &state, &options)?;
        let start = match options.start.clone() {
            Start::Latest => StartFrom::Latest,
            Start::Fresh => StartFrom::Fresh,
            Start::Checkpoint(number) => StartFrom::Checkpoint(number),
            Start::Savepoint(folder) if folder.is_dir() || StateFolder::url_in(&folder).is_some() => {
                StartFrom::Savepoint(state.savepoint(&folder)?)
            }
            Start::Savepoint(folder) => {
                return Err(Error::refused(format!("the savepoint {folder:?} is not a folder")));
            }
        };
        let lock = state.lock()?;
        let fresh = matches!(start, StartFrom::Fresh);
        let stored = match &cluster {
            Some(_) if fresh => History::default(),
            Some(cluster) => cluster.history()?,
            None => stored_history(&*state.storage, &start)?,
        };
        let failed_calls = (!options.forget_failed_calls).then_some(&*state.path);
        let (job, mut assembled) = resume(file, planned, &stored, &options.drop_swap, failed_calls)
            // A manifest that cannot be read may hold the swap without which the file does not plan.
            .map_err(|error| check_start(&state.storage, &start).err().map_or(error, Error::from))?;
        let (backend, working_folder) =
            backend::open(&job.plan().settings.state, job.name(), file.folder(), &state.path)?;
        assembled.backend = Arc::new(backend);
        let place = file.place(&*state.storage);
        let (storage, modules) = (state.storage.clone(), job.modules());
        let earlier_output = options.earlier_output;
        let is_standby = state.cluster.as_ref().is_some_and(|cluster| cluster.standby);
        let standby = is_standby.then(|| WorkingFolder::take(state.path.join("standby.wasmill-copies"))).transpose()?;
        let (engine, copies) = (RunHandle::default(), standby.as_ref().map(|folder| folder.path.clone()));
        let worker =
            cluster.map(|cluster| cluster.register(&job, &assembled, &options, copies, &engine)).transpose()?;
        let run = Arc::new(Running {
            engine,
            worker,
            started: assembled,
            planned: job,
            state,
            lifecycle: Default::default(),
        });
        Ok(Self {
            server: None,
            _working_folders: [working_folder, standby],
            lock,
            options: engine::RunOptions {
                storage,
                committer: None,
                start,
                drop_state: options.drop_state,
                keep_state: options.keep_state,
                place: Some(place),
                earlier_output,
                new_run: format!("{:016x}", fastrand::u64(..)),
                modules,
            },
            watches: options.watch,
            ending: Ending(run.clone(), Err(Fault::lasting("the run was abandoned").into())),
            handle: Handle(Arc::new(Controls::new(run))),
        })
    }

    /// A handle on this run.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Serves the control API, metrics and dashboard on `HOST:PORT` until the run ends. Port 0 is any free one. The
    /// address and token are left in the state folder, where `wasmill status`, `swap` and `stop` find them.
    ///
    /// # Errors
    /// A refusal, if the address is malformed or cannot be had.
    pub fn serve(&mut self, address: &str) -> Result<Serving, Error> {
        let started = Server::start(address, self.handle.0.clone());
        let server = started
            .and_then(|server| self.lock.publish(server.endpoint()).map(|()| server))
            .map_err(|error| Error::refused(format!("cannot serve the control API on {address:?}: {error}")))?;
        let serving = Serving { address: server.address(), dashboard: server.dashboard() };
        if !serving.address.ip().to_canonical().is_loopback() {
            tracing::warn!(
                "traffic to {} is not encrypted, so whoever can read it gets the token and with it the job; on a \
                 network that you do not trust, listen on loopback and use an SSH tunnel",
                serving.address
            );
        }
        self.server = Some(server);
        Ok(serving)
    }

    /// Runs the job until its input ends or it is stopped. It blocks, so do not call it on an async worker.
    ///
    /// # Errors
    /// A refusal, if the stored state or earlier output does not suit the job; or why the job failed.
    pub fn complete(mut self) -> Result<Summary, Error> {
        let run = &self.handle.0.run;
        let help = |name: &str, work: fn(&Controls)| {
            let controls = self.handle.0.clone();
            // It is not joined: the end of a run need not wait for a compilation.
            let started = thread::Builder::new().name(name.into()).spawn(move || work(&controls));
            started.map_err(|error| Fault::io("cannot start a thread", &error))
        };
        self.watches.then(|| help("module-watch", |controls| controls.swaps.watch())).transpose()?;
        self.server.is_some().then(|| help("monitor", |controls| controls.observer.monitor())).transpose()?;
        let ended = run.planned.pipe.attend(&run.started.plan, &run.engine, || match &run.worker {
            Some(worker) => worker.run(),
            None => engine::run(&run.started, self.options, &run.engine),
        });
        self.ending.1 = ended.map_err(Error::from);
        Ok(Summary { outcome: Some(self.ending.1.clone()?), ..self.handle.summary() })
    }
}

impl Handle {
    /// Asks the run to stop at a checkpoint, and returns at once.
    pub fn stop(&self) {
        self.0.run.engine.stop();
    }

    /// Swaps a step's module for the one in this file, as `wasmill swap` does, and returns once that is durable.
    /// Before the run has begun, it waits.
    ///
    /// # Errors
    /// A refusal, if the module does not fit the step or its state, or the run has ended.
    pub fn swap(&self, step: &str, module: impl AsRef<Path>) -> Result<(), Error> {
        let path = module.as_ref();
        let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned();
        let bytes = ModuleFile::read(path).map_err(about_module(&path.to_string_lossy()))?.bytes.to_vec();
        while self.0.observer.unreadiness().is_some() && !self.0.run.ends_within(Duration::from_millis(5)) {}
        let (module, mode) = (Some(Module { name, bytes }), SwapMode::Apply { probation: None, wait: false });
        self.0.swaps.swap(SwapRequest { step: step.into(), module, config: None, mode }).map(drop)
    }

    /// What the run has done so far. It has no [`Summary::outcome`].
    pub fn summary(&self) -> Summary {
        self.0.run.summary()
    }

    /// One for each step of the plan.
    #[doc(hidden)]
    pub fn step_metrics(&self) -> &[Arc<StepMetrics>] {
        &self.0.run.started.metrics
    }

    /// The plan as it now runs.
    #[doc(hidden)]
    pub fn plan(&self) -> Arc<Plan> {
        self.0.run.job().plan
    }
}
