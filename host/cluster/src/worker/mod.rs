//! One process of a cluster.

mod chores;
mod commands;
mod roster;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wasmill_api::{Fault, Storage};
use wasmill_engine::job::Job;
use wasmill_engine::run::{Outcome, RunHandle};

pub use self::commands::Overview;
use self::roster::Roster;
use crate::charter::Charter;
use crate::group::Group;
use crate::ledger::{Ledger, TaskState};
use crate::mirror::Mirror;
use crate::task::TaskId;
use crate::{Assembler, Site, Terms};

const POLL: Duration = Duration::from_millis(50);

/// The whole job, as a charter has had it.
#[derive(Clone)]
pub(crate) struct Revision {
    pub number: u64,
    pub job: Job,
}

/// What a worker's threads share.
pub(crate) struct Cluster {
    pub site: Site,
    pub run: String,
    /// The worker's.
    pub name: String,
    pub tasks: Vec<TaskId>,
    pub tasks_topic: String,
    pub ledger: Ledger,
    pub assembler: Arc<dyn Assembler>,
    /// Sums the tasks' figures, and takes this worker's own stop.
    pub handle: RunHandle,
    current: Mutex<Revision>,
    standby_folder: Option<PathBuf>,
    /// The charter's when the worker joined.
    stops: u64,
    /// The first fault that ends the worker.
    failure: Mutex<Option<Fault>>,
    /// It was asked to stop the cluster, and so stays for the answer.
    awaits_others: AtomicBool,
    has_joined: AtomicBool,
    has_ended: AtomicBool,
}

impl Cluster {
    pub fn current(&self) -> Revision {
        self.current.lock().clone()
    }

    /// Waits until this worker has loaded the charter's revision, and at least `least`.
    pub fn revision_from(&self, least: u64, gives_up: impl Fn() -> bool) -> Option<Revision> {
        let least = self.charter(|charter| charter.revision).unwrap_or(0).max(least);
        while self.current.lock().number < least {
            if gives_up() {
                return None;
            }
            thread::sleep(POLL);
        }
        Some(self.current())
    }

    /// Looks at the charter, which must still be this run's.
    pub fn charter<R>(&self, look: impl FnOnce(&Charter) -> R) -> Result<R, Fault> {
        self.site.control().read(|charter| self.own(charter).map(look))?
    }

    fn own<'a>(&self, charter: Option<&'a Charter>) -> Result<&'a Charter, Fault> {
        let own = charter.filter(|charter| charter.run == self.run);
        own.ok_or_else(|| {
            Fault::lasting("another worker has begun a new run with --fresh; start this one again to join it")
        })
    }

    pub fn stage_topic(&self, stage: &str) -> String {
        self.site.settings.stage_topic(&self.run, stage)
    }

    pub fn store_of(&self, task: &TaskId) -> Arc<dyn Storage> {
        self.site.task_store(&self.run, task)
    }

    pub fn mirror_of(&self, task: &TaskId) -> Option<Mirror> {
        self.standby_folder.as_ref().map(|folder| Mirror::new(folder, task.number))
    }

    fn fail(&self, fault: Fault) {
        self.failure.lock().get_or_insert(fault);
    }

    fn is_done(&self) -> Result<bool, Fault> {
        self.ledger.read(|tasks| tasks.iter().all(TaskState::is_done))
    }

    /// How the worker ends, once it is to.
    fn ending(&self) -> Result<Option<Outcome>, Fault> {
        self.failure.lock().clone().map_or(Ok(()), Err)?;
        let is_stopped = self.charter(|charter| charter.stops > self.stops)? || self.handle.is_stopping();
        Ok(self.is_done()?.then_some(Outcome::Finished).or(is_stopped.then_some(Outcome::Stopped)))
    }
}

/// One process's part in a cluster. Its clones share everything.
#[derive(Clone)]
pub struct Worker(Arc<Cluster>);

impl Worker {
    /// Makes the run and its topics if there is none, and refuses a job that the others do not run. `job` has the
    /// [`Site::history`], as the job file has left it. `handle` stops this worker alone.
    pub fn enrol(
        mut site: Site,
        job: Job,
        terms: Terms,
        assembler: Arc<dyn Assembler>,
        handle: RunHandle,
    ) -> Result<Self, Fault> {
        let Charter { run, revision, stops, .. } = site.enrol(&job, &terms)?;
        let (tasks, tasks_topic) = (TaskId::all(&job.plan.stages), site.settings.tasks_topic(&run));
        let ledger = site.ledger(&run, tasks.len())?;
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_else(|_| "worker".into());
        Ok(Self(Arc::new(Cluster {
            site,
            run,
            name: format!("{}:{}", host.trim(), std::process::id()),
            tasks,
            tasks_topic,
            ledger,
            assembler,
            handle,
            current: Mutex::new(Revision { number: revision, job }),
            standby_folder: terms.standby_folder,
            stops,
            failure: Mutex::default(),
            awaits_others: AtomicBool::new(false),
            has_joined: AtomicBool::new(false),
            has_ended: AtomicBool::new(false),
        })))
    }

    /// The whole job, as this worker has it.
    pub fn job(&self) -> Job {
        self.0.current().job
    }

    /// Whether the group has given it an assignment, even an empty one.
    pub fn has_joined(&self) -> bool {
        self.0.has_joined.load(Ordering::Relaxed)
    }

    /// Takes part until the job finishes, or it or this worker is stopped, or one of its tasks fails for good.
    pub fn run(&self) -> Result<Outcome, Fault> {
        let cluster = &self.0;
        if cluster.is_done()? {
            return Ok(Outcome::AlreadyFinished);
        }
        tracing::info!("joining run {} as worker {}", cluster.run, cluster.name);
        let roster = Arc::new(Roster::new(cluster.clone()));
        let group = Group::join(
            &cluster.site.connection,
            &cluster.tasks_topic,
            cluster.site.settings.session_timeout,
            roster.clone(),
        )?;
        let attend = || {
            chores::start(cluster)?;
            loop {
                group.poll(POLL)?;
                if let Some(outcome) = cluster.ending()? {
                    return Ok(outcome);
                }
            }
        };
        let outcome: Result<Outcome, Fault> = attend();
        cluster.has_ended.store(true, Ordering::Relaxed);
        roster.stop_all();
        group.leave();
        if outcome.is_ok() {
            chores::purge(cluster, |_| true);
            self.await_others()?;
        }
        cluster.failure.lock().clone().map_or(outcome, Err)
    }

    /// A killed worker never lets go, so the wait has a limit.
    fn await_others(&self) -> Result<(), Fault> {
        let (cluster, began) = (&self.0, Instant::now());
        while cluster.awaits_others.load(Ordering::Relaxed)
            && began.elapsed() < roster::STOP_TIME
            && cluster.ledger.read(|tasks| tasks.iter().any(|task| task.owner.is_some()))?
        {
            thread::sleep(POLL);
        }
        Ok(())
    }
}
