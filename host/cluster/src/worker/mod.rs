//! One process of a cluster.

mod assignment;
mod background;
mod commands;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use parking_lot::Mutex;
use wasmill_api::Fault;
use wasmill_engine::job::JobGraph;
use wasmill_engine::run::{Outcome, RunHandle};

use self::assignment::Assignment;
pub use self::commands::Overview;
use crate::cluster::{Cluster, WorkerOptions};
use crate::context::{Assembler, POLL, Revision, WorkerContext};
use crate::group::Group;
use crate::job_record::JobRecord;
use crate::task_id::TaskId;

/// One process's part in a cluster. Its clones share everything.
#[derive(Clone)]
pub struct Worker(Arc<WorkerContext>);

impl Worker {
    /// Makes the run and its topics if there is none, and refuses a job that the others do not run. `job` has the
    /// [`Cluster::history`], as the job file has left it. `handle` stops this worker alone.
    pub fn register(
        mut cluster: Cluster,
        job: JobGraph,
        options: WorkerOptions,
        assembler: Arc<dyn Assembler>,
        handle: RunHandle,
    ) -> Result<Self, Fault> {
        let JobRecord { run, revision, stops, .. } = cluster.register(&job, &options)?;
        let (tasks, tasks_topic) = (TaskId::all(&job.plan.stages), cluster.settings.tasks_topic(&run));
        let task_table = cluster.task_table(&run, tasks.len())?;
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_else(|_| "worker".into());
        Ok(Self(Arc::new(WorkerContext {
            cluster,
            run,
            name: format!("{}:{}", host.trim(), std::process::id()),
            tasks,
            tasks_topic,
            task_table,
            assembler,
            handle,
            current: Mutex::new(Revision { number: revision, job }),
            standby_folder: options.standby_folder,
            stops,
            failure: Mutex::default(),
            awaits_others: AtomicBool::new(false),
            has_joined: AtomicBool::new(false),
            has_ended: AtomicBool::new(false),
        })))
    }

    /// The whole job, as this worker has it.
    pub fn job(&self) -> JobGraph {
        self.0.current().job
    }

    /// Whether the group has given it an assignment, even an empty one.
    pub fn has_joined(&self) -> bool {
        self.0.has_joined.load(Ordering::Relaxed)
    }

    /// Takes part until the job finishes, or it or this worker is stopped, or one of its tasks fails for good.
    pub fn run(&self) -> Result<Outcome, Fault> {
        let cx = &self.0;
        if cx.is_done()? {
            return Ok(Outcome::AlreadyFinished);
        }
        tracing::info!("joining run {} as worker {}", cx.run, cx.name);
        let assignment = Arc::new(Assignment::new(cx.clone()));
        let Cluster { connection, settings, .. } = &cx.cluster;
        let group = Group::join(connection, &cx.tasks_topic, settings.session_timeout, assignment.clone())?;
        let attend = || {
            background::start(cx)?;
            loop {
                group.poll(POLL)?;
                if let Some(outcome) = cx.ending()? {
                    return Ok(outcome);
                }
            }
        };
        let outcome: Result<Outcome, Fault> = attend();
        cx.has_ended.store(true, Ordering::Relaxed);
        assignment.stop_all();
        group.leave();
        if outcome.is_ok() {
            background::purge(cx, |_| true);
            self.await_others()?;
        }
        cx.failure.lock().clone().map_or(outcome, Err)
    }

    /// A killed worker never lets go, so the wait has a limit.
    fn await_others(&self) -> Result<(), Fault> {
        let (cx, began) = (&self.0, Instant::now());
        while cx.awaits_others.load(Ordering::Relaxed)
            && began.elapsed() < assignment::STOP_TIME
            && cx.task_table.read(|tasks| tasks.iter().any(|task| task.owner.is_some()))?
        {
            thread::sleep(POLL);
        }
        Ok(())
    }
}
