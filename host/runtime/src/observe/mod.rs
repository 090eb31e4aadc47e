//! Makes sense of a running job's figures. docs/operations.md says what each means.

mod activity;
mod diagnosis;
mod families;
mod health;
mod monitor;
mod results;
mod stall;
mod status;
mod window;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use wasmill_control::{Cause, ClusterStatus, Family, Health, HealthState, JobState, Status, Verdict};
use wasmill_engine::job::JobGraph;

use self::activity::activity;
use self::diagnosis::diagnose;
use self::families::families;
pub(crate) use self::health::overdue_after;
use self::health::{Checkup, Commits, log_change};
use self::monitor::Monitor;
use self::status::{edges, steps};
pub(crate) use self::window::Readings;
use self::window::Window;
use crate::Error;
use crate::cluster::ClusterView;
use crate::running::{Running, step_id};
use crate::swaps::Swaps;

const SAMPLE_EVERY: Duration = Duration::from_secs(1);
/// A task that has missed this many commits, and a few seconds, counts as not running.
const MISSED_COMMITS: f64 = 3.0;
const LATE_SECONDS: f64 = 5.0;

/// The job at one moment.
struct Look<'a> {
    view: Option<ClusterView>,
    window: Window<'a>,
    health: Health,
}

pub(crate) struct Observer {
    run: Arc<Running>,
    monitor: Monitor,
    /// Hold it while reading the figures that it is to judge, so that it gets them in order.
    checkup: Mutex<Checkup>,
}

impl Observer {
    pub fn new(run: Arc<Running>) -> Self {
        Self { run, monitor: Monitor::default(), checkup: Mutex::default() }
    }

    /// Takes samples and logs each change of health, until the run ends.
    pub fn monitor(&self) {
        // A cluster's figures move only at its commits.
        let interval = self.run.started.plan.settings.checkpoints.interval.filter(|_| self.run.worker.is_some());
        let (mut sampled_at, mut logged) = (self.run.started.clock.elapsed(), Health::default());
        // The first look finds the counts that this worker has no part in.
        drop(self.look(&self.run.job(), false));
        while !self.run.ends_within(SAMPLE_EVERY) {
            let (job, now) = (self.run.job(), self.run.started.clock.elapsed());
            let Ok(Look { window, health, .. }) = self.look(&job, false) else { continue };
            if now.saturating_sub(sampled_at) >= interval.unwrap_or_default() {
                self.monitor.sample(&job, window.totals);
                sampled_at = now;
            }
            log_change(&logged, &health);
            logged = health;
        }
    }

    /// Health is judged at every look, so that it agrees with the figures beside it.
    fn look<'a>(&self, job: &'a JobGraph, is_full: bool) -> Result<Look<'a>, Error> {
        let mut checkup = self.checkup.lock();
        let view = self.run.cluster_view(job)?;
        let window = self.monitor.window(job, readings(job, view.as_ref(), is_full));
        let health = checkup.examine(&window, &self.commits(job, view.as_ref()));
        Ok(Look { view, window, health })
    }

    fn commits(&self, job: &JobGraph, view: Option<&ClusterView>) -> Commits {
        let (engine, interval) = (&self.run.engine, job.plan.settings.checkpoints.interval);
        // Read before what settles them, these cannot seem to stand when they no longer do.
        let (failed, restarts, is_running) = (engine.failed(), engine.restarts(), engine.is_running());
        let (settled, overdue) = match view {
            Some(view) => {
                let is_ending = view.is_ending || engine.is_stopping();
                (view.settled, view.overdue.clone().filter(|_| !is_ending))
            }
            None => (engine.completed().last().map(|last| last.time), self.overdue(job)),
        };
        let (now, is_periodic) = (job.clock.now_micros(), interval.is_some());
        Commits { now, settled, is_periodic, is_running, failed, restarts, overdue }
    }

    /// None is begun during a probation, or while checkpoints are off, so none is overdue then.
    fn overdue(&self, job: &JobGraph) -> Option<String> {
        let waited = job.clock.elapsed().saturating_sub(self.run.engine.awaited_since()?);
        let limit = overdue_after(job.plan.settings.checkpoints.interval?, self.run.engine.figures().last_duration);
        (waited > limit).then(|| {
            format!(
                "A checkpoint has been under way for {} s, and nothing is committed meanwhile. Look for a slow step, \
                 or a sink or `checkpoints.store` that does not answer.",
                waited.as_secs()
            )
        })
    }

    pub fn status(&self, swaps: &Swaps) -> Result<Status, Error> {
        let (job, figures) = (self.run.job(), self.run.engine.figures());
        let Look { view, window, health } = self.look(&job, true)?;
        let cluster = view.as_ref().map(|view| view.status.clone());
        let state = match job.probation {
            _ if self.run.engine.is_stopping() || view.is_some_and(|view| view.is_ending) => JobState::Stopping,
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
            verdict: not_running.unwrap_or_else(|| diagnose(&window, &health)),
            health,
            checkpoint: last.or(figures.restored.filter(|_| cluster.is_none()).map(|restored| restored.checkpoint)),
            checkpoint_seconds: last.map(|_| figures.last_duration.as_secs_f64()),
            steps: steps(&window),
            edges: edges(&window),
            swaps: swaps.records(&job)?,
            cluster,
        })
    }

    pub fn metrics(&self) -> Vec<Family> {
        let job = self.run.job();
        let (window, health) = match self.look(&job, false) {
            Ok(Look { window, health, .. }) => (window, health),
            // A worker that cannot follow its cluster is about to end.
            Err(_) => {
                let health = Health { state: HealthState::Stalled, reasons: Vec::new() };
                (self.monitor.window(&job, readings(&job, None, false)), health)
            }
        };
        families(&window, &health, self.run.engine.figures(), &self.run.planned.sandbox)
    }

    pub fn unreadiness(&self) -> Option<&'static str> {
        match &self.run.worker {
            _ if self.run.engine.is_stopping() => Some("stopping"),
            Some(worker) => (!worker.has_joined()).then_some("joining the group"),
            None => (!self.run.engine.is_running()).then_some("restoring"),
        }
    }

    pub fn activity(&self, step: Option<&str>, swaps: &Swaps) -> Result<Value, Error> {
        let job = self.run.job();
        let view = self.run.cluster_view(&job)?;
        let step = step.map(|step| step_id(&job.plan, step)).transpose()?;
        let window = self.monitor.window(&job, readings(&job, view.as_ref(), true));
        Ok(activity(&window, step, &self.monitor, &swaps.trials(), &self.run))
    }
}

fn absent_task(cluster: &ClusterStatus, job: &JobGraph) -> Option<String> {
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
fn readings(job: &JobGraph, view: Option<&ClusterView>, is_full: bool) -> Readings {
    if let Some(view) = view {
        return view.readings.clone();
    }
    let now = job.clock.elapsed();
    let of_step = |id: usize| {
        let subtasks = (0..job.parallelism(id)).map(|index| job.metrics[id].subtask(index));
        subtasks.map(|subtask| if is_full { subtask.read_fully(now) } else { subtask.read(now) }).collect()
    };
    (0..job.metrics.len()).map(of_step).collect()
}
