//! A job as one worker of a cluster.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use wasmill_api::{Fault, TaskShare};
use wasmill_checkpoint::History;
use wasmill_cluster::{Assembler, Cluster, Overview, TaskState, Worker, WorkerOptions};
use wasmill_control::{ClusterStatus, RestoreStatus, TaskStatus};
use wasmill_engine::job::{Binding, JobGraph};
use wasmill_engine::metrics::Reading;
use wasmill_engine::revision::succeed;
use wasmill_engine::run::RunHandle;
use wasmill_kafka::Connection;
use wasmill_plan::{ClusterSettings, Step};

use super::{ClusterView, unavailable};
use crate::observe::{Readings, overdue_after};
use crate::swaps::note::Note;
use crate::swaps::replan::Replan;
use crate::{Error, Job, JobFile, Outcome, RunOptions, Start, StateFolder};

/// The way to a cluster's brokers. It connects to nothing.
pub(crate) fn connection(file: &JobFile, settings: &ClusterSettings) -> Result<Connection, Fault> {
    let client = settings.client.get().ok_or_else(|| Fault::refused("a cluster runs on Kafka"))?;
    let connection = Connection::new(client, file.folder(), &|text| wasmill_api::reveal(file.folder(), text));
    connection.and_then(|it| Cluster::check(settings, &it).map(|()| it)).map_err(|fault| fault.within("`cluster`"))
}

pub(super) fn open(
    file: &JobFile,
    settings: &ClusterSettings,
    state: &StateFolder,
    options: &RunOptions,
) -> Result<Cluster, Error> {
    let unfit = [
        ("--from", matches!(options.start, Start::Savepoint(_))),
        ("--from-checkpoint", matches!(options.start, Start::Checkpoint(_))),
        ("--drop-state", !options.drop_state.is_empty()),
        ("--watch", options.watch),
    ];
    if let Some((flag, _)) = unfit.into_iter().find(|(_, is_given)| *is_given) {
        return Err(unavailable(flag));
    }
    let cluster = Cluster::open(settings, connection(file, settings)?, state.storage.clone());
    // The job's own problems come first, since they do not pass.
    cluster.map_err(|fault| file.load().err().unwrap_or(fault.into()))
}

impl super::Cluster for Cluster {
    fn history(&self) -> Result<History, Fault> {
        self.history()
    }

    fn register(
        self: Box<Self>,
        job: &Job,
        graph: &JobGraph,
        options: &RunOptions,
        standby_folder: Option<PathBuf>,
        handle: &RunHandle,
    ) -> Result<Box<dyn super::Worker>, Fault> {
        let (fresh, keep_state) = (options.start == Start::Fresh, options.keep_state.clone());
        let options = WorkerOptions { fresh, keep_state, earlier_output: options.earlier_output, standby_folder };
        let assembler = Arc::new(JobAssembler(job.with_plan(job.plan().clone())));
        Ok(Box::new(Worker::register(*self, graph.clone(), options, assembler, handle.clone())?))
    }
}

impl super::Worker for Worker {
    delegate::delegate! {
        to self {
            fn run(&self) -> Result<Outcome, Fault>;
            fn job(&self) -> JobGraph;
            fn has_joined(&self) -> bool;
            fn swap(&self, running: &JobGraph, revised: &JobGraph, is_return: bool) -> Result<(), Fault>;
            fn stop_all(&self, drain: bool) -> Result<(), Fault>;
        }
    }

    fn view(&self, job: &JobGraph) -> Result<ClusterView, Fault> {
        let overview = &self.overview()?;
        Ok(ClusterView {
            status: status(overview, job),
            is_ending: overview.is_ending,
            settled: settled(overview),
            overdue: overdue(overview, job),
            readings: readings(overview, job),
        })
    }
}

struct JobAssembler(Job);

impl JobAssembler {
    fn with_swaps(&self, running: &JobGraph, history: History) -> Result<JobGraph, Error> {
        let Self(job) = self;
        let replan =
            Replan::of_running(job, &running.plan, BTreeMap::new()).swapped(Note::read(&history)?, &history)?;
        let revised = job.with_plan(replan.plan()?).assemble_beside(Some(running))?;
        Ok(succeed(running, JobGraph { history, ..revised }))
    }
}

impl Assembler for JobAssembler {
    fn revise(&self, running: &JobGraph, history: History) -> Result<JobGraph, Fault> {
        self.with_swaps(running, history).map_err(|error| Fault::lasting(format!("cannot follow a swap: {error}")))
    }

    fn connector(&self, running: &JobGraph, step: &Step, share: &TaskShare) -> Result<Binding, Fault> {
        self.0.binding(step, Some(share), &running.clock)
    }
}

/// Each with its `STAGE/SUBTASK`.
fn named_tasks<'a>(overview: &'a Overview, job: &'a JobGraph) -> impl Iterator<Item = (String, &'a TaskState)> {
    job.plan.stages.iter().zip(&overview.tasks).flat_map(|(stage, tasks)| {
        tasks.iter().enumerate().map(move |(index, task)| (format!("{}/{index}", stage.name), task))
    })
}

fn is_open(task: &TaskState) -> bool {
    !task.pointer.as_ref().is_some_and(|pointer| pointer.finished)
}

fn settled(overview: &Overview) -> Option<i64> {
    let is_own = |task: &&TaskState| task.owner.as_ref().is_some_and(|owner| owner.worker == overview.worker);
    let tasks = overview.tasks.iter().flatten().filter(is_own);
    tasks.map(|task| Some(task.pointer.as_ref()?.time)).min().unwrap_or(Some(i64::MAX))
}

fn overdue(overview: &Overview, job: &JobGraph) -> Option<String> {
    // The clock starts with the worker.
    let (settings, present) = (&job.plan.settings.checkpoints, job.clock.elapsed());
    let limit = overdue_after(settings.interval.unwrap_or_default(), Duration::ZERO);
    named_tasks(overview, job).filter(|(_, task)| is_open(task)).find_map(|(name, task)| {
        let micros = task.pointer.as_ref().map(|pointer| job.clock.now_micros().saturating_sub(pointer.time));
        let age = micros.map_or(present, |micros| Duration::from_micros(micros.try_into().unwrap_or(0)));
        // What came before this worker may have been a stop, and a restore may take long.
        let is_starting = age >= present && !task.is_established();
        if age.min(present) <= if is_starting { settings.timeout.max(limit) } else { limit } {
            return None;
        }
        let advice = match &task.owner {
            Some(owner) => {
                format!("See the log of {}; if that worker is gone, another takes the task over", owner.worker)
            }
            None => "No worker runs it: see the workers' logs".to_owned(),
        };
        Some(format!("The task {name} has committed nothing for {} s. {advice}.", age.as_secs()))
    })
}

fn status(overview: &Overview, job: &JobGraph) -> ClusterStatus {
    let task = |(name, state): (String, &TaskState)| {
        let pointer = state.pointer.as_ref().filter(|pointer| pointer.number() > 0);
        TaskStatus {
            name,
            worker: state.owner.as_ref().map(|owner| owner.worker.clone()),
            revision: pointer.map_or(0, |pointer| pointer.revision),
            checkpoint: pointer.map_or(0, |pointer| pointer.number()),
            checkpoint_age_seconds: pointer
                .map(|it| job.clock.now_micros().saturating_sub(it.time).max(0) as f64 / 1e6),
            finished: pointer.is_some_and(|pointer| pointer.finished),
            restore: pointer.and_then(|pointer| pointer.restore).map(|restore| RestoreStatus {
                seconds: restore.seconds,
                store_bytes: restore.store_bytes,
                standby_bytes: restore.standby_bytes,
            }),
        }
    };
    let (run, worker) = (overview.run.clone(), overview.worker.clone());
    ClusterStatus { run, worker, revision: overview.revision, tasks: named_tasks(overview, job).map(task).collect() }
}

fn readings(overview: &Overview, job: &JobGraph) -> Readings {
    let of_step = |(id, step): (usize, &Step)| {
        let pointers = overview.tasks[job.plan.physical.steps[id].chain].iter().map(|state| state.pointer.as_ref());
        let stored = pointers.map(|it| it.and_then(|it| it.readings.get(&step.name)).cloned().unwrap_or_default());
        // A commit may be from before the job was made sensitive.
        let shown = |it: Reading| if job.plan.settings.sensitive { Reading { hot_keys: Vec::new(), ..it } } else { it };
        stored.map(shown).collect()
    };
    job.plan.logical.steps.iter().enumerate().map(of_step).collect()
}
