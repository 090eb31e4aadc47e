//! What a run asks of a cluster. A build without Kafka has none, and its planner refuses `[cluster]`.

#[cfg(feature = "kafka")]
mod kafka;

use std::path::PathBuf;

use wasmill_api::Fault;
use wasmill_checkpoint::History;
use wasmill_control::ClusterStatus;
use wasmill_engine::job::JobGraph;
use wasmill_engine::run::RunHandle;

use crate::observe::Readings;
use crate::{Error, Job, JobFile, Outcome, RunOptions, StateFolder};

/// A cluster that this process has yet to join.
pub(crate) trait Cluster {
    /// The swaps that its run has had.
    fn history(&self) -> Result<History, Fault>;

    /// `standby` is an empty folder for a standby's copies.
    fn register(
        self: Box<Self>,
        job: &Job,
        graph: &JobGraph,
        options: &RunOptions,
        standby: Option<PathBuf>,
        handle: &RunHandle,
    ) -> Result<Box<dyn Worker>, Fault>;
}

/// This process, in a cluster.
pub(crate) trait Worker: Send + Sync {
    fn run(&self) -> Result<Outcome, Fault>;
    fn job(&self) -> JobGraph;
    fn has_joined(&self) -> bool;
    fn view(&self, job: &JobGraph) -> Result<ClusterView, Fault>;
    fn swap(&self, running: &JobGraph, revised: &JobGraph, is_return: bool) -> Result<(), Fault>;
    fn stop_all(&self, drain: bool) -> Result<(), Fault>;
}

/// A cluster, as of its tasks' last commits.
pub(crate) struct ClusterView {
    pub status: ClusterStatus,
    /// It has been told to stop or to drain.
    pub is_ending: bool,
    /// The time of the oldest last commit among this worker's tasks. Absent if one has made none.
    pub settled: Option<i64>,
    /// Names the first task, on any worker, that should have committed by now.
    pub overdue: Option<String>,
    pub readings: Readings,
}

/// Refuses the settings that a worker's clients would. It connects to nothing.
#[cfg_attr(not(feature = "kafka"), expect(unused_variables, reason = "the job has no cluster"))]
pub(crate) fn check(job: &Job) -> Result<(), Fault> {
    #[cfg(feature = "kafka")]
    if let Some(settings) = &job.plan().settings.cluster {
        kafka::connection(&job.file, settings)?;
    }
    Ok(())
}

/// Finds out what the cluster runs, if the job has one, and changes nothing.
#[cfg_attr(not(feature = "kafka"), expect(unused_variables, reason = "the job has no cluster"))]
pub(crate) fn open(
    file: &JobFile,
    state: &StateFolder,
    options: &RunOptions,
) -> Result<Option<Box<dyn Cluster>>, Error> {
    #[cfg(feature = "kafka")]
    if let Some(settings) = &state.cluster {
        return Ok(Some(Box::new(kafka::open(file, settings, state, options)?)));
    }
    Ok(None)
}

pub(crate) fn unavailable(what: &str) -> Error {
    Error::refused(format!("{what} is not available in a cluster, whose tasks have no checkpoint in common"))
}
