//! How a running job shows itself: its status, its metrics and its dashboard.

use std::time::Duration;

use serde_json::Value;
use wasmill_cluster::{Overview, Worker};
use wasmill_control::{Cause, ClusterStatus, ControlError, Family, JobState, Served, Status, Verdict};
use wasmill_engine::job::Job as Assembled;
use wasmill_engine::metrics::Reading;

use super::{Live, cluster, reported, step_id};
use crate::Error;
use crate::observe::{self, Readings};

const SAMPLE_EVERY: Duration = Duration::from_secs(1);
/// A task that has missed this many commits, and a few seconds, counts as not running.
const MISSED_COMMITS: f64 = 3.0;
const LATE_SECONDS: f64 = 5.0;

impl Live {
    /// Takes samples until the run ends.
    pub fn monitor(&self) {
        // A cluster's figures move only at its commits.
        let interval = self.started.plan.settings.checkpoints.interval.filter(|_| self.worker.is_some());
        while !self.ends_within(interval.unwrap_or_default().max(SAMPLE_EVERY)) {
            let job = self.job();
            if let Ok(overview) = self.overview() {
                self.monitor.sample(&job, readings(&job, overview.as_ref(), false));
            }
        }
    }

    fn overview(&self) -> Result<Option<Overview>, Error> {
        Ok(self.worker.as_ref().map(Worker::overview).transpose()?)
    }

    pub(super) fn current_status(&self) -> Result<Status, Error> {
        let (job, overview, figures) = (self.job(), self.overview()?, self.engine.figures());
        let window = self.monitor.window(&job, readings(&job, overview.as_ref(), true));
        let cluster = overview.as_ref().map(|overview| cluster::status(overview, &job));
        let state = match job.probation {
            _ if self.engine.is_stopping() || overview.is_some_and(|overview| overview.is_ending) => JobState::Stopping,
            Some(_) => JobState::Probation,
            None if self.unreadiness().is_some() => JobState::Starting,
            None => JobState::Running,
        };
        let not_running = match &cluster {
            Some(cluster) => absent_task(cluster, &job),
            None => (state == JobState::Starting).then(|| "Its tasks are not running: see its log.".to_owned()),
        };
        let not_running = not_running.map(|text| Verdict { cause: Cause::Starting, step: None, text });
        let last = figures.last_checkpoint.filter(|_| cluster.is_none());
        Ok(Status {
            job: job.plan.logical.name.clone(),
            state,
            verdict: not_running.unwrap_or_else(|| observe::diagnose(&window)),
            checkpoint: last.or(figures.restored.filter(|_| cluster.is_none()).map(|restored| restored.checkpoint)),
            checkpoint_seconds: last.map(|_| figures.last_duration.as_secs_f64()),
            steps: observe::steps(&window),
            edges: observe::edges(&window),
            swaps: self.swaps(&job)?,
            cluster,
        })
    }
}

fn absent_task(cluster: &ClusterStatus, job: &Assembled) -> Option<String> {
    let interval = job.plan.settings.checkpoints.interval.unwrap_or_default().as_secs_f64();
    cluster.tasks.iter().filter(|task| !task.finished).find_map(|task| {
        let name = &task.name;
        match (&task.worker, task.checkpoint_age_seconds) {
            (None, _) => Some(format!("No worker runs the task {name} just now.")),
            (Some(worker), None) => Some(format!("The task {name} is starting on {worker}.")),
            (Some(worker), Some(age)) => (age > MISSED_COMMITS * interval + LATE_SECONDS)
                .then(|| format!("The task {name} has not committed for {age:.0} s: see the log of {worker}.")),
        }
    })
}

/// In a cluster they are every task's, and otherwise have hot keys only if `is_full`.
fn readings(job: &Assembled, overview: Option<&Overview>, is_full: bool) -> Readings {
    let now = job.clock.elapsed();
    let of_step = |(id, step): (usize, &wasmill_plan::Step)| match overview {
        Some(overview) => {
            let pointers = overview.tasks[job.plan.physical.steps[id].chain].iter().map(|state| state.pointer.as_ref());
            let stored = pointers.map(|it| it.and_then(|it| it.readings.get(&step.name)).cloned().unwrap_or_default());
            // A commit may be from before the job was made sensitive.
            let shown =
                |it: Reading| if job.plan.settings.sensitive { Reading { hot_keys: Vec::new(), ..it } } else { it };
            stored.map(shown).collect()
        }
        None => {
            let subtasks = (0..job.parallelism(id)).map(|index| job.metrics[id].subtask(index));
            subtasks.map(|subtask| if is_full { subtask.read_fully(now) } else { subtask.read(now) }).collect()
        }
    };
    job.plan.logical.steps.iter().enumerate().map(of_step).collect()
}

impl Served for Live {
    fn metrics(&self) -> Vec<Family> {
        let job = self.job();
        let overview = self.overview().ok().flatten();
        let window = self.monitor.window(&job, readings(&job, overview.as_ref(), false));
        observe::families(&window, self.engine.figures(), &self.planned.sandbox)
    }

    fn unreadiness(&self) -> Option<&'static str> {
        match &self.worker {
            _ if self.engine.is_stopping() => Some("stopping"),
            Some(worker) => (!worker.has_joined()).then_some("joining the group"),
            None => (!self.engine.is_running()).then_some("restoring"),
        }
    }

    fn activity(&self, step: Option<&str>) -> Result<Value, ControlError> {
        let (job, overview) = (self.job(), self.overview().map_err(reported)?);
        let step = step.map(|step| step_id(&job.plan, step)).transpose().map_err(reported)?;
        let window = self.monitor.window(&job, readings(&job, overview.as_ref(), true));
        Ok(observe::activity(&window, step, &self.monitor, &self.engine, &self.planned.sandbox))
    }
}
