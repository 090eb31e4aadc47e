//! A job as one worker of a cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use wasmill_api::{Fault, TaskShare};
use wasmill_cluster::{Assembler, Overview, Site, TaskState, Terms, Worker};
use wasmill_control::{ClusterStatus, RestoreStatus, TaskStatus};
use wasmill_engine::job::{Job as Assembled, Part};
use wasmill_engine::revision::{History, succeed};
use wasmill_engine::run::RunHandle;
use wasmill_kafka::Connection;
use wasmill_plan::{ClusterSettings, Step};

use super::Live;
use super::note::Note;
use super::replan::Replan;
use super::resume::choose_swapped;
use crate::observe::overdue_after;
use crate::{Error, Job, JobFile, RunOptions, Start, StateFolder, secrets};

/// The way to a cluster's brokers. It connects to nothing.
pub(crate) fn connection(file: &JobFile, settings: &ClusterSettings) -> Result<Connection, Fault> {
    let client = settings.client.get().ok_or_else(|| Fault::refused("a cluster runs on Kafka"))?;
    let connection = Connection::new(client, file.folder(), &|text| secrets::reveal(file.folder(), text));
    connection.and_then(|it| Site::check(settings, &it).map(|()| it)).map_err(|fault| fault.within("`cluster`"))
}

/// Finds out what the cluster runs, if the job has one, and changes nothing.
pub(crate) fn open_site(file: &JobFile, state: &StateFolder, options: &RunOptions) -> Result<Option<Site>, Error> {
    let Some(settings) = &state.cluster else { return Ok(None) };
    let unfit = [
        ("--from", matches!(options.start, Start::Savepoint(_))),
        ("--from-checkpoint", matches!(options.start, Start::Checkpoint(_))),
        ("--drop-state", !options.drop_state.is_empty()),
        ("--watch", options.watch),
    ];
    if let Some((flag, _)) = unfit.into_iter().find(|(_, is_given)| *is_given) {
        return Err(unavailable(flag));
    }
    let site = Site::open(settings, connection(file, settings)?, state.storage.clone());
    // The job's own problems come first, since they do not pass.
    site.map(Some).map_err(|fault| file.load().err().unwrap_or(fault.into()))
}

pub(crate) fn enrol(
    site: Site,
    (job, assembled): (&Job, &Assembled),
    terms: Terms,
    handle: &RunHandle,
) -> Result<Worker, Error> {
    let parts = Arc::new(Parts(job.with_plan(job.plan().clone())));
    Ok(Worker::enrol(site, assembled.clone(), terms, parts, handle.clone())?)
}

fn unavailable(what: &str) -> Error {
    Error::refused(format!("{what} is not available in a cluster, whose tasks have no checkpoint in common"))
}

struct Parts(Job);

impl Parts {
    fn with_swaps(&self, running: &Assembled, history: History) -> Result<Assembled, Error> {
        let Self(job) = self;
        let mut replan = Replan::of_running(&job.sandbox, &running.plan, BTreeMap::new());
        choose_swapped(&mut replan, &job.file, &job.sandbox, Note::read(&history)?, &history)?;
        let revised = job.with_plan(replan.plan(&job.file)?).assemble_beside(Some(running))?;
        Ok(succeed(running, Assembled { history, ..revised }))
    }
}

impl Assembler for Parts {
    fn revise(&self, running: &Assembled, history: History) -> Result<Assembled, Fault> {
        self.with_swaps(running, history).map_err(|error| Fault::lasting(format!("cannot follow a swap: {error}")))
    }

    fn connector(&self, running: &Assembled, step: &Step, share: &TaskShare) -> Result<Part, Fault> {
        self.0.part(step, Some(share), &running.clock)
    }
}

impl Live {
    /// Refuses what needs one cut through the whole job.
    pub(super) fn need_one_machine(&self, what: &str) -> Result<(), Error> {
        self.worker.as_ref().map_or(Ok(()), |_| Err(unavailable(what)))
    }
}

fn is_open(task: &TaskState) -> bool {
    !task.pointer.as_ref().is_some_and(|pointer| pointer.finished)
}

/// The time of the oldest last commit among this worker's tasks. Absent if one has made none.
pub(super) fn settled(overview: &Overview) -> Option<i64> {
    let is_own = |task: &&TaskState| task.owner.as_ref().is_some_and(|owner| owner.worker == overview.worker);
    let tasks = overview.tasks.iter().flatten().filter(is_own);
    tasks.map(|task| Some(task.pointer.as_ref()?.time)).min().unwrap_or(Some(i64::MAX))
}

/// Names the first task, on any worker, that should have committed by now.
pub(super) fn overdue(overview: &Overview, job: &Assembled) -> Option<String> {
    // The clock starts with the worker.
    let (settings, present) = (&job.plan.settings.checkpoints, job.clock.elapsed());
    let limit = overdue_after(settings.interval.unwrap_or_default(), Duration::ZERO);
    let stages = job.plan.stages.iter().zip(&overview.tasks);
    let tasks =
        stages.flat_map(|(stage, tasks)| tasks.iter().enumerate().map(move |(index, task)| (stage, index, task)));
    tasks.filter(|(.., task)| is_open(task)).find_map(|(stage, index, task)| {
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
        Some(format!("The task {}/{index} has committed nothing for {} s. {advice}.", stage.name, age.as_secs()))
    })
}

pub(super) fn status(overview: &Overview, job: &Assembled) -> ClusterStatus {
    let task = |stage: &str, index: usize, state: &TaskState| {
        let pointer = state.pointer.as_ref().filter(|pointer| pointer.number() > 0);
        TaskStatus {
            name: format!("{stage}/{index}"),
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
    let stages = job.plan.stages.iter().zip(&overview.tasks);
    let tasks = stages
        .flat_map(|(stage, states)| states.iter().enumerate().map(|(index, state)| task(&stage.name, index, state)));
    ClusterStatus {
        run: overview.run.clone(),
        worker: overview.worker.clone(),
        revision: overview.revision,
        tasks: tasks.collect(),
    }
}
