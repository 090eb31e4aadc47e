//! What the threads around a run share: the job as it now is, the right to change it, and how it ended.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use wasmill_control::Stopped;
use wasmill_engine::job::JobGraph;
use wasmill_engine::run::{Applied, Request, RunHandle};
use wasmill_plan::{Plan, StepId};

use crate::cluster::{self, ClusterView, Worker};
use crate::{Error, Job, Outcome, StateFolder, Summary};

pub(crate) struct Running {
    pub engine: RunHandle,
    /// Present in a cluster, where `engine` stands for all this process's tasks.
    pub worker: Option<Box<dyn Worker>>,
    /// The job that the engine is given.
    pub started: JobGraph,
    /// What `started` was assembled from.
    pub planned: Job,
    pub state: StateFolder,
    pub lifecycle: Lifecycle,
}

#[derive(Default)]
pub(crate) struct Lifecycle {
    /// The request that has the turn.
    under_way: Mutex<Option<&'static str>>,
    ending: Mutex<Option<Result<Outcome, Error>>>,
    ended: Condvar,
}

impl Running {
    /// Says how the run ended.
    pub fn end(&self, ending: Result<Outcome, Error>) {
        *self.lifecycle.ending.lock() = Some(ending);
        self.lifecycle.ended.notify_all();
    }

    pub fn ending(&self) -> Option<Result<Outcome, Error>> {
        self.lifecycle.ending.lock().clone()
    }

    pub fn summary(&self) -> Summary {
        let job = self.job();
        let view = self.cluster_view(&job).ok().flatten();
        let dropped = |id: StepId| match &view {
            Some(view) => view.readings[id].iter().map(|reading| reading.late_dropped).fold(0, u64::saturating_add),
            None => job.metrics[id].late_dropped(),
        };
        Summary::new(&job, self.engine.figures(), dropped, self.planned.sandbox.metrics())
    }

    pub fn cluster_view(&self, job: &JobGraph) -> Result<Option<ClusterView>, Error> {
        Ok(self.worker.as_ref().map(|worker| worker.view(job)).transpose()?)
    }

    /// Refuses what needs one cut through the whole job.
    pub fn need_one_machine(&self, what: &str) -> Result<(), Error> {
        self.worker.as_ref().map_or(Ok(()), |_| Err(cluster::unavailable(what)))
    }

    /// The job as it now runs.
    pub fn job(&self) -> JobGraph {
        let of_cluster = self.worker.as_ref().map(|worker| worker.job());
        of_cluster.or_else(|| self.engine.job()).unwrap_or_else(|| self.started.clone())
    }

    /// The job, if only the holder of the turn can change it.
    pub fn settled_job(&self) -> Result<JobGraph, Error> {
        let job = self.job();
        let Some(probation) = &job.probation else { return Ok(job) };
        let step = &job.plan.logical.steps[probation.step].name;
        Err(Error::refused(format!("step `{step}` is in probation; wait for its end, or roll it back")))
    }

    /// The right to change the job, until it is dropped.
    pub fn take_turn(&self, request: &'static str) -> Result<impl Drop, Error> {
        let mut under_way = self.lifecycle.under_way.lock();
        if let Some(other) = *under_way {
            return Err(Error::refused(format!("the job is busy with {other}; try again when that has ended")));
        }
        *under_way = Some(request);
        Ok(scopeguard::guard(self, |run| *run.lifecycle.under_way.lock() = None))
    }

    pub fn ask(&self, request: Request) -> Result<Applied, Error> {
        Ok(self.engine.request(request).wait()?)
    }

    pub fn ends_within(&self, time: Duration) -> bool {
        let mut ending = self.lifecycle.ending.lock();
        self.lifecycle.ended.wait_while_for(&mut ending, |ending| ending.is_none(), time);
        ending.is_some()
    }

    pub fn stop(&self, drain: bool) -> Result<Stopped, Error> {
        if let Some(worker) = &self.worker {
            worker.stop_all(drain)?;
        } else if drain {
            let _turn = self.take_turn("a drain")?;
            self.settled_job()?;
            self.ask(Request::Drain)?;
        } else {
            self.engine.stop();
        }
        let mut ending = self.lifecycle.ending.lock();
        self.lifecycle.ended.wait_while(&mut ending, |ending| ending.is_none());
        let outcome = ending.clone().expect("the wait is for it")?;
        let Summary { job, checkpoints, .. } = self.summary();
        Ok(Stopped {
            job,
            checkpoint: checkpoints.last.or(checkpoints.restored).filter(|_| self.worker.is_none()),
            finished: outcome != Outcome::Stopped,
        })
    }
}

pub(crate) fn step_id(plan: &Plan, name: &str) -> Result<StepId, Error> {
    /// A job may have thousands.
    const MAX_LISTED: usize = 20;
    let steps = &plan.logical.steps;
    steps.iter().position(|step| step.name == name).ok_or_else(|| {
        let names: Vec<_> = steps.iter().take(MAX_LISTED).map(|step| format!("`{}`", step.name)).collect();
        let more = if steps.len() > MAX_LISTED { " and more" } else { "" };
        Error::refused(format!("the running job has no step {name:?}; its steps are {}{more}", names.join(", ")))
    })
}
