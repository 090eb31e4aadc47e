//! Runs a job to its end: restores it, takes its checkpoints, and restarts it after passing faults.
//!
//! All of that is in [`Supervisor`], which has no thread and never sleeps. [`run`] drives it beside
//! a [`Pool`]; a simulation drives it with an [`Executor`] of its own.

mod attempt;
mod checkpointer;
mod coordinator;
mod freshness;
mod handle;
mod recovery;
mod request;
mod supervisor;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;

use bytes::Bytes;
use serde::Serialize;
use wasmill_api::{EarlierOutput, Fault, Storage};
use wasmill_checkpoint::{Committer, JobPlace, StartFrom};

pub use self::handle::{Completed, Figures, Pin, Restored, RunHandle, Setback};
pub use self::request::{Applied, Request, Ticket};
pub use self::supervisor::{Executor, Progress, Supervisor};
use crate::control::Events;
use crate::job::JobGraph;
use crate::pool::Pool;
use crate::task::Task;

/// How to run a job.
#[derive(Clone)]
pub struct RunOptions {
    /// Where its checkpoints are kept.
    pub storage: Arc<dyn Storage>,
    /// Present if manifests are published by other means than their names there.
    pub committer: Option<Arc<dyn Committer>>,
    /// The state to start from.
    pub start: StartFrom,
    /// Steps whose stored state is let go.
    pub drop_state: Vec<String>,
    /// Steps that go on with their state, though they read, write or key by something else.
    pub keep_state: Vec<String>,
    /// By which a copy of the job file is told from the one that stored the state.
    pub place: Option<JobPlace>,
    /// What the user said to do about another run's output.
    pub earlier_output: Option<EarlierOutput>,
    /// Random lower-case hex, new for each call. It names the run if this is a new one, and tells
    /// this process's manifests from another's.
    pub new_run: String,
    /// The files of the job's modules, by their SHA-256 in lower-case hex.
    pub modules: BTreeMap<String, Bytes>,
}

/// How a run ended well.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// The input ended, and all output is committed.
    Finished,
    /// It was asked to stop, and can resume from its latest checkpoint.
    Stopped,
    /// An earlier run had finished, so nothing was read.
    AlreadyFinished,
}

/// Runs a job until it finishes, is stopped or fails. Checkpoints are written on the calling thread.
pub fn run(job: &JobGraph, options: RunOptions, handle: &RunHandle) -> Result<Outcome, Fault> {
    let mut supervisor = Supervisor::new(job.clone(), options, handle.clone());
    let mut threads = Threads { job, pool: None };
    loop {
        handle.aborted().map_or(Ok(()), Err)?;
        match supervisor.step(&mut threads) {
            Progress::Wait(until) => handle.wait(until.map(|until| until.saturating_sub(job.clock.elapsed()))),
            Progress::Done(result) => return result,
        }
    }
}

struct Threads<'a> {
    job: &'a JobGraph,
    pool: Option<Pool>,
}

impl Executor for Threads<'_> {
    fn prepare(&mut self, tasks: usize) -> Vec<Waker> {
        self.pool.insert(Pool::new(tasks, self.job.clock.clone(), self.job.helpers.clone())).wakers()
    }

    fn start(&mut self, tasks: Vec<Task>, events: &Events) -> Result<(), Fault> {
        let pool = self.pool.as_mut().expect("the supervisor prepares before it starts");
        pool.start(tasks, self.job.plan.settings.workers, events)
    }

    fn halt(&mut self) {
        self.pool = None;
    }
}
