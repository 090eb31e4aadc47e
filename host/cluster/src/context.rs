//! What a worker's threads share.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use wasmill_api::{Fault, Storage, TaskShare};
use wasmill_checkpoint::History;
use wasmill_engine::job::{Binding, JobGraph};
use wasmill_engine::run::{Outcome, RunHandle};
use wasmill_plan::Step;

use crate::cluster::Cluster;
use crate::job_record::JobRecord;
use crate::standby::Standby;
use crate::task_id::TaskId;
use crate::task_table::{TaskState, TaskTable};

pub(crate) const POLL: Duration = Duration::from_millis(50);

/// Makes the real things that a plan's steps stand for.
pub trait Assembler: Send + Sync {
    /// The job that `running` has become by the swaps in `history`.
    fn revise(&self, running: &JobGraph, history: History) -> Result<JobGraph, Fault>;

    /// A source or sink for one task alone.
    fn connector(&self, running: &JobGraph, step: &Step, share: &TaskShare) -> Result<Binding, Fault>;
}

/// The whole job, as a job record has had it.
#[derive(Clone)]
pub(crate) struct Revision {
    pub number: u64,
    pub job: JobGraph,
}

pub(crate) struct WorkerContext {
    pub cluster: Cluster,
    pub run: String,
    /// The worker's.
    pub name: String,
    pub tasks: Vec<TaskId>,
    pub tasks_topic: String,
    pub task_table: TaskTable,
    pub assembler: Arc<dyn Assembler>,
    /// Sums the tasks' figures, and takes this worker's own stop.
    pub handle: RunHandle,
    pub current: Mutex<Revision>,
    pub standby_folder: Option<PathBuf>,
    /// The job record's when the worker joined.
    pub stops: u64,
    /// The first fault that ends the worker.
    pub failure: Mutex<Option<Fault>>,
    /// It was asked to stop the cluster, and so stays for the answer.
    pub awaits_others: AtomicBool,
    pub has_joined: AtomicBool,
    pub has_ended: AtomicBool,
}

impl WorkerContext {
    pub fn current(&self) -> Revision {
        self.current.lock().clone()
    }

    /// Waits until this worker has loaded the job record's revision, and at least `least`.
    pub fn revision_from(&self, least: u64, gives_up: impl Fn() -> bool) -> Option<Revision> {
        let least = self.record(|record| record.revision).unwrap_or(0).max(least);
        while self.current.lock().number < least {
            if gives_up() {
                return None;
            }
            thread::sleep(POLL);
        }
        Some(self.current())
    }

    /// Looks at the job record, which must still be this run's.
    pub fn record<R>(&self, look: impl FnOnce(&JobRecord) -> R) -> Result<R, Fault> {
        self.cluster.control().read(|record| self.own(record).map(look))?
    }

    pub fn own<'a>(&self, record: Option<&'a JobRecord>) -> Result<&'a JobRecord, Fault> {
        let own = record.filter(|record| record.run == self.run);
        own.ok_or_else(|| {
            Fault::lasting("another worker has begun a new run with --fresh; start this one again to join it")
        })
    }

    pub fn stage_topic(&self, stage: &str) -> String {
        self.cluster.settings.stage_topic(&self.run, stage)
    }

    pub fn store_of(&self, task: &TaskId) -> Arc<dyn Storage> {
        self.cluster.task_store(&self.run, task)
    }

    pub fn standby_of(&self, task: &TaskId) -> Option<Standby> {
        let opened = Standby::open(self.standby_folder.as_ref()?, task.number);
        opened.inspect_err(|error| tracing::warn!("the standby cannot keep copies for task {task}: {error}")).ok()
    }

    pub fn fail(&self, fault: Fault) {
        self.failure.lock().get_or_insert(fault);
    }

    pub fn is_done(&self) -> Result<bool, Fault> {
        self.task_table.read(|tasks| tasks.iter().all(TaskState::is_done))
    }

    /// How the worker ends, once it is to.
    pub fn ending(&self) -> Result<Option<Outcome>, Fault> {
        self.failure.lock().clone().map_or(Ok(()), Err)?;
        let is_stopped = self.record(|record| record.stops > self.stops)? || self.handle.is_stopping();
        Ok(self.is_done()?.then_some(Outcome::Finished).or(is_stopped.then_some(Outcome::Stopped)))
    }
}
