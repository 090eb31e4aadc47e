//! One run of a job: how it starts, and how it is watched and stopped.

use std::path::PathBuf;
use std::sync::Arc;

use wasmill_engine::metrics::StepMetrics;
use wasmill_engine::run::{self as engine, RunHandle, StartFrom};
use wasmill_engine::sink;
use wasmill_sandbox::Sandbox;

use crate::state_folder::StateLock;
use crate::{Error, Job, Outcome, Summary};

/// How to run a job. The default resumes it from its latest checkpoint.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// The state to start from.
    pub start: Start,
    /// Steps whose stored state is let go.
    pub drop_state: Vec<String>,
    /// What to do about output that another run left in a sink's folder. Default: refuse to start.
    pub earlier_output: Option<EarlierOutput>,
    /// The state folder. Default: `.wasmill/NAME` beside the job file.
    pub state_folder: Option<PathBuf>,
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
    /// The savepoint in this folder.
    Savepoint(PathBuf),
    /// The retained checkpoint of this number, which repeats the output committed since.
    Checkpoint(u64),
}

/// What to do about another run's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EarlierOutput {
    /// Write beside it.
    Keep,
    /// Delete the files that the same sink of the same job committed, and nothing else.
    Delete,
}

/// A job that is ready to run, and holds the lock on its state folder.
pub struct Run {
    handle: Handle,
    options: engine::RunOptions,
    _lock: StateLock,
}

/// Watches and stops a [`Run`] from any thread.
#[derive(Clone)]
pub struct Handle {
    job: Arc<wasmill_engine::job::Job>,
    sandbox: Arc<Sandbox>,
    engine: RunHandle,
}

impl Run {
    pub(crate) fn new(job: Job, options: RunOptions) -> Result<Self, Error> {
        let assembled = Arc::new(job.assemble()?);
        let start = match options.start {
            Start::Latest => StartFrom::Latest,
            Start::Fresh => StartFrom::Fresh,
            Start::Checkpoint(number) => StartFrom::Checkpoint(number),
            Start::Savepoint(folder) if folder.is_dir() => {
                StartFrom::Savepoint(wasmill_connectors::local_storage(&folder)?)
            }
            Start::Savepoint(folder) => {
                return Err(Error::refused(format!("the savepoint {folder:?} is not a folder")));
            }
        };
        let state = job.state_folder(options.state_folder.as_deref())?;
        Ok(Self {
            _lock: state.lock()?,
            options: engine::RunOptions {
                storage: state.storage,
                start,
                drop_state: options.drop_state,
                earlier_output: options.earlier_output.map(|choice| match choice {
                    EarlierOutput::Keep => sink::EarlierOutput::Keep,
                    EarlierOutput::Delete => sink::EarlierOutput::Delete,
                }),
                new_run: format!("{:016x}", fastrand::u64(..)),
                modules: job.modules(),
            },
            handle: Handle { job: assembled, sandbox: job.sandbox, engine: RunHandle::default() },
        })
    }

    /// A handle on this run.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Runs the job until its input ends or it is stopped. It blocks, so do not call it on an async worker.
    ///
    /// # Errors
    /// A refusal, if the stored state or earlier output does not suit the job; or why the job failed.
    pub fn complete(self) -> Result<Summary, Error> {
        let outcome = match engine::run(&self.handle.job, self.options, &self.handle.engine)? {
            engine::Outcome::Finished => Outcome::Finished,
            engine::Outcome::Stopped => Outcome::Stopped,
            engine::Outcome::AlreadyFinished => Outcome::AlreadyFinished,
        };
        Ok(Summary { outcome: Some(outcome), ..self.handle.summary() })
    }
}

impl Handle {
    /// Asks the run to stop at a checkpoint, and returns at once.
    pub fn stop(&self) {
        self.engine.stop();
    }

    /// What the run has done so far. It has no [`Summary::outcome`].
    pub fn summary(&self) -> Summary {
        Summary::new(&self.job, self.engine.figures(), self.sandbox.metrics())
    }

    /// One for each step of the plan.
    #[doc(hidden)]
    pub fn step_metrics(&self) -> &[Arc<StepMetrics>] {
        &self.job.metrics
    }
}
