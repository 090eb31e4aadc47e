//! One run of a job: how it starts, and how it is watched and stopped.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use wasmill_api;
use wasmill_api::Fault;
use wasmill_cluster::Terms;
use wasmill_control::{Endpoint, Served};
use wasmill_engine::checkpoint::{check_start, stored_history};
use wasmill_engine::metrics::StepMetrics;
use wasmill_engine::revision::History;
use wasmill_engine::run::{self as engine, RunHandle, StartFrom};
use wasmill_plan::Plan;

use crate::backend::{self, WorkingFolder};
use crate::closed_pipe::Pipe;
use crate::live::{self, Live};
use crate::state_folder::{StateFolder, StateLock};
use crate::{EarlierOutput, Error, Job, JobFile, Outcome, Summary};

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
    pipe: Arc<Pipe>,
    watches: bool,
    is_served: bool,
    /// Before the lock, since they may lie in the state folder.
    _working_folders: [Option<WorkingFolder>; 2],
    lock: StateLock,
    /// Last, so that whoever waits for the end finds the state folder free.
    ending: Ending,
}

/// Tells those who wait how a run ended, even one that panicked or never began.
struct Ending(Arc<Live>, Result<Outcome, Error>);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.end(self.1.clone());
    }
}

/// Watches and stops a [`Run`] from any thread.
#[derive(Clone)]
pub struct Handle(Arc<Live>);

impl Run {
    /// `planned` is the job of `file`, if that has been loaded.
    pub(crate) fn new(
        file: &JobFile,
        planned: Option<Job>,
        state: StateFolder,
        options: RunOptions,
    ) -> Result<Self, Error> {
        let site = live::open_site(file, &state, &options)?;
        let start = match options.start {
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
        let stored = match &site {
            Some(_) if fresh => History::default(),
            Some(site) => site.history()?,
            None => stored_history(&*state.storage, &start)?,
        };
        let failed_calls = (!options.forget_failed_calls).then_some(&*state.path);
        let (job, mut assembled) = live::resume(file, planned, &stored, &options.drop_swap, failed_calls)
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
        let terms = Terms {
            fresh,
            keep_state: options.keep_state.clone(),
            earlier_output,
            standby_folder: standby.as_ref().map(|folder| folder.path.clone()),
        };
        let engine = RunHandle::default();
        let worker = site.map(|site| live::enrol(site, (&job, &assembled), terms, &engine)).transpose()?;
        let pipe = job.pipe.clone();
        let live = Arc::new(Live::new(job, assembled, state, engine, worker));
        Ok(Self {
            is_served: false,
            _working_folders: [working_folder, standby],
            lock,
            options: engine::RunOptions {
                storage,
                start,
                drop_state: options.drop_state,
                keep_state: options.keep_state,
                place: Some(place),
                earlier_output,
                new_run: format!("{:016x}", fastrand::u64(..)),
                modules,
            },
            pipe,
            watches: options.watch,
            ending: Ending(live.clone(), Err(Fault::lasting("the run was abandoned").into())),
            handle: Handle(live),
        })
    }

    /// A handle on this run.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Leaves the address of its control API in the state folder, until the run ends.
    #[doc(hidden)]
    pub fn publish(&mut self, endpoint: &Endpoint) -> std::io::Result<()> {
        self.is_served = true;
        self.lock.publish(endpoint)
    }

    /// Runs the job until its input ends or it is stopped. It blocks, so do not call it on an async worker.
    ///
    /// # Errors
    /// A refusal, if the stored state or earlier output does not suit the job; or why the job failed.
    pub fn complete(mut self) -> Result<Summary, Error> {
        let live = &self.handle.0;
        let helpers =
            [(self.watches, "module-watch", Live::watch as fn(&Live)), (self.is_served, "monitor", Live::monitor)];
        for (_, name, work) in helpers.into_iter().filter(|(is_wanted, ..)| *is_wanted) {
            let live = live.clone();
            // It is not joined: the end of a run need not wait for a compilation.
            let started = thread::Builder::new().name(name.into()).spawn(move || work(&live));
            started.map_err(|error| Fault::io("cannot start a thread", &error))?;
        }
        let ended = self.pipe.attend(&live.started.plan, &live.engine, || match &live.worker {
            Some(worker) => worker.run(),
            None => engine::run(&live.started, self.options, &live.engine),
        });
        self.ending.1 = ended.map_err(Error::from);
        Ok(Summary { outcome: Some(self.ending.1.clone()?), ..self.handle.summary() })
    }
}

impl Handle {
    /// Asks the run to stop at a checkpoint, and returns at once.
    pub fn stop(&self) {
        self.0.engine.stop();
    }

    /// What the run has done so far. It has no [`Summary::outcome`].
    pub fn summary(&self) -> Summary {
        self.0.summary()
    }

    /// One for each step of the plan.
    #[doc(hidden)]
    pub fn step_metrics(&self) -> &[Arc<StepMetrics>] {
        &self.0.started.metrics
    }

    /// The plan as it now runs.
    #[doc(hidden)]
    pub fn plan(&self) -> Arc<Plan> {
        self.0.job().plan
    }

    /// The run, as the control API acts on it.
    #[doc(hidden)]
    pub fn served(&self) -> Arc<dyn Served> {
        self.0.clone()
    }
}
