//! Where a cluster's job lives, and how a worker comes to be part of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use wasmill_api::{EarlierOutput, Fault, Storage, Subfolder, display_duration};
use wasmill_checkpoint::{History, Outline, is_stored_name, read_module};
use wasmill_engine::job::JobGraph;
use wasmill_kafka::{Connection, Fetcher, Transactor};
use wasmill_plan::{ClusterSettings, Plan};

use crate::admin::{Admin, COMPACTED, PURGED};
use crate::control::{ControlTopic, TRANSACTION_TIME};
use crate::group::Group;
use crate::job_record::JobRecord;
use crate::task_id::TaskId;
use crate::task_table::{TaskState, TaskTable};
use crate::topology::Topology;

/// In a run's folder. It shows that a worker has the right store.
const MARKER: &str = "run";

/// A job's brokers and store.
pub struct Cluster {
    pub(crate) settings: ClusterSettings,
    pub(crate) connection: Connection,
    pub(crate) admin: Admin,
    store: Arc<dyn Storage>,
    control: Option<ControlTopic>,
    /// The job record when the cluster was opened.
    found: Option<JobRecord>,
}

/// What the user has asked of one worker's start.
#[derive(Clone, Debug)]
pub struct WorkerOptions {
    /// Begin a new run.
    pub fresh: bool,
    /// The steps whose input has changed on purpose.
    pub keep_state: Vec<String>,
    /// What to do about another run's output.
    pub earlier_output: Option<EarlierOutput>,
    /// An empty folder for a standby's copies.
    pub standby_folder: Option<PathBuf>,
}

impl Cluster {
    /// Refuses the properties that a worker's clients would. It connects to nothing.
    pub fn check(settings: &ClusterSettings, connection: &Connection) -> Result<(), Fault> {
        Transactor::check(connection, TRANSACTION_TIME)?;
        Fetcher::new(&connection.rehearsal(), 1)?;
        Group::check(connection, settings.session_timeout)
    }

    /// Reads the control topic, if there is one. It changes nothing.
    pub fn open(settings: &ClusterSettings, connection: Connection, store: Arc<dyn Storage>) -> Result<Self, Fault> {
        let (admin, topic) = (Admin::new(&connection, settings.replication_factor)?, settings.control_topic());
        let control = admin.partitions(&topic)?.map(|_| ControlTopic::follow(&connection, topic)).transpose()?;
        let found = control.as_ref().map(|control| control.read(|record| record.cloned())).transpose()?.flatten();
        Ok(Self { settings: settings.clone(), connection, admin, store, control, found })
    }

    /// The swaps that the run has had.
    pub fn history(&self) -> Result<History, Fault> {
        let Some(record) = &self.found else { return Ok(History::default()) };
        self.check_store(record)?;
        self.history_of(record)
    }

    pub(crate) fn history_of(&self, record: &JobRecord) -> Result<History, Fault> {
        let store = self.store_of(&record.run);
        let modules = record.modules.iter().map(|hash| Ok((hash.clone(), read_module(&*store, hash)?)));
        Ok(History { note: record.history.clone(), modules: modules.collect::<Result<_, Fault>>()? })
    }

    /// Stores the modules of a history, and returns their hashes.
    pub(crate) fn keep_modules(
        &self,
        run: &str,
        history: &History,
        kept: &BTreeSet<String>,
    ) -> Result<BTreeSet<String>, Fault> {
        for (hash, module) in history.modules.iter().filter(|(hash, _)| !kept.contains(*hash)) {
            self.store_of(run).create(&format!("modules/{hash}.wasm"), vec![module.clone()])?;
        }
        Ok(history.modules.keys().cloned().collect())
    }

    fn store_of(&self, run: &str) -> Arc<dyn Storage> {
        Arc::new(Subfolder::new(self.store.clone(), run))
    }

    pub(crate) fn task_store(&self, run: &str, task: &TaskId) -> Arc<dyn Storage> {
        Arc::new(Subfolder::new(self.store_of(run), &format!("tasks/{task}")))
    }

    pub(crate) fn task_table(&self, run: &str, tasks: usize) -> Result<TaskTable, Fault> {
        TaskTable::start(&self.connection, &self.settings.tasks_topic(run), tasks, vec![TaskState::default(); tasks])
    }

    pub(crate) fn control(&self) -> &ControlTopic {
        self.control.as_ref().expect("registering makes the control topic")
    }

    /// Makes `job` what the cluster runs, unless it is already, and returns the job record that says so.
    pub(crate) fn register(&mut self, job: &JobGraph, options: &WorkerOptions) -> Result<JobRecord, Fault> {
        let topology = Topology::of(&job.plan);
        if self.found.is_none() && !options.fresh && !self.store.list("")?.is_empty() && !self.is_starting()? {
            return Err(Fault::refused(format!(
                "{} is not empty, but the topic `{}` names no run, so the pointers to any state there are missing; \
                 check `cluster.brokers` and `cluster.prefix`, or start from nothing with --fresh",
                self.store.locate(""),
                self.settings.control_topic()
            )));
        }
        if self.control.is_none() {
            self.admin.create(&self.settings.control_topic(), 1, COMPACTED)?;
            self.control = Some(ControlTopic::follow(&self.connection, self.settings.control_topic())?);
        }
        let change = |current: Option<&JobRecord>| self.change(current, job, &topology, options);
        let current = match change(self.found.as_ref())? {
            None => self.found.clone(),
            Some(_) => self.control().update(change)?,
        };
        let record = current.expect("without a job record there is always a change");
        if record.ready {
            self.check_store(&record)?;
            return self.admin.verify(&record.topics).map(|()| record);
        }
        self.prepare(&record)?;
        let is_same = |current: &&JobRecord| current.run == record.run && !current.ready;
        let made_ready = |current: &JobRecord| JobRecord { ready: true, replaces: BTreeMap::new(), ..current.clone() };
        self.control().update(|current| Ok(current.filter(is_same).map(made_ready)))?;
        Ok(record)
    }

    /// Whether another worker has begun the first run since the cluster was opened.
    fn is_starting(&self) -> Result<bool, Fault> {
        Ok(Self::open(&self.settings, self.connection.clone(), self.store.clone())?.found.is_some())
    }

    fn change(
        &self,
        current: Option<&JobRecord>,
        job: &JobGraph,
        topology: &Topology,
        options: &WorkerOptions,
    ) -> Result<Option<JobRecord>, Fault> {
        let is_found_run = |current: &JobRecord| self.found.as_ref().is_some_and(|found| found.run == current.run);
        // A run that has begun since this worker looked is as fresh as one of its own.
        let Some(current) = current.filter(|current| !(options.fresh && is_found_run(current))) else {
            return self.new_run(current, &job.plan, topology, options).map(Some);
        };
        if let Some(mismatch) = topology.mismatch(&current.topology) {
            return Err(Fault::refused(format!(
                "this worker has a different job: {mismatch}. That is fixed for the life of a run, so put it back; or \
                 stop all workers, and start one with --fresh; or give this job another `cluster.prefix`"
            )));
        }
        let mut changed = current.clone();
        if let Some(part) = topology.change(&current.topology) {
            if self.found.as_ref().is_some_and(|found| is_found_run(current) && found.revision != current.revision) {
                return Err(Fault::refused("the job has changed while this worker started; start it again"));
            }
            self.refuse_in_use(
                current,
                &format!("this worker has a different job: {part} is not as the others run it"),
            )?;
            self.check_state(current, &job.plan, options)?;
            // A choice was made for the sinks as they were.
            changed.earlier_output = EarlierOutput::Refuse;
            changed.modules = self.keep_modules(&current.run, &job.history, &current.modules)?;
            (changed.revision, changed.topology, changed.history) =
                (current.revision + 1, topology.clone(), job.history.note.clone());
        }
        changed.earlier_output = options.earlier_output.unwrap_or(changed.earlier_output);
        Ok(Some(changed).filter(|changed| changed != current))
    }

    /// Refuses a plan that some task's state does not fit, while the history of swaps is still whole.
    fn check_state(&self, current: &JobRecord, plan: &Plan, options: &WorkerOptions) -> Result<(), Fault> {
        if !current.ready {
            return Ok(());
        }
        self.admin.verify(&current.topics)?;
        let tasks = TaskId::all(&plan.stages);
        for (task, state) in tasks.iter().zip(self.task_table(&current.run, tasks.len())?.read(Vec::clone)?) {
            let Some(manifest) = state.pointer.and_then(|pointer| pointer.manifest) else { continue };
            // The task's own start reports one that is missing.
            let Some(bytes) = self.task_store(&current.run, task).read(&manifest.file(), None)? else {
                continue;
            };
            Outline::check_heir(&bytes, manifest.number, plan, &options.keep_state).map_err(|fault| {
                Fault::refused(format!("task {task}: {fault}. A cluster cannot drop one step's state"))
            })?;
        }
        Ok(())
    }

    fn new_run(
        &self,
        old: Option<&JobRecord>,
        plan: &Plan,
        topology: &Topology,
        options: &WorkerOptions,
    ) -> Result<JobRecord, Fault> {
        let run = crate::random_token();
        let later_stages = plan.stages.iter().filter(|stage| stage.topic.is_some());
        let topics = later_stages.map(|stage| (self.settings.stage_topic(&run, &stage.name), stage.tasks));
        let tasks = (self.settings.tasks_topic(&run), plan.stages.iter().map(|stage| stage.tasks).sum());
        let mut record = JobRecord::new(run.clone(), topics.chain([tasks]).collect(), topology.clone());
        record.earlier_output = options.earlier_output.unwrap_or_default();
        if let Some(old) = old {
            self.refuse_in_use(old, "--fresh would take the job from its workers; to join them, leave it out")?;
            record.replaces = old.replaces.clone();
            record.replaces.insert(old.run.clone(), old.topics.keys().cloned().collect());
        }
        Ok(record)
    }

    fn refuse_in_use(&self, current: &JobRecord, why: &str) -> Result<(), Fault> {
        if !current.ready || !self.admin.is_in_use(&self.settings.tasks_topic(&current.run))? {
            return Ok(());
        }
        Err(Fault::refused(format!(
            "{why}. To change the job, first stop them all with `wasmill stop`; one that was killed counts for {} more",
            display_duration(self.settings.session_timeout)
        )))
    }

    /// Makes a new run's topics and folder, and clears the earlier runs away. It can be repeated.
    fn prepare(&self, record: &JobRecord) -> Result<(), Fault> {
        self.store_of(&record.run).create(MARKER, vec![record.run.clone().into()])?;
        for (topic, &partitions) in &record.topics {
            let is_tasks = *topic == self.settings.tasks_topic(&record.run);
            self.admin.create(topic, partitions, if is_tasks { COMPACTED } else { PURGED })?;
        }
        for (run, topics) in &record.replaces {
            let own = format!("{}.{run}.", self.settings.prefix);
            self.admin.delete(
                &topics.iter().map(String::as_str).filter(|topic| topic.starts_with(&own)).collect::<Vec<_>>(),
            )?;
            let is_own = |name: &&String| is_stored_name(name) || **name == format!("{run}/{MARKER}");
            self.store.list(run)?.iter().filter(is_own).try_for_each(|name| self.store.delete(name))?;
        }
        Ok(())
    }

    fn check_store(&self, record: &JobRecord) -> Result<(), Fault> {
        if !record.ready || self.store_of(&record.run).read(MARKER, None)?.is_some() {
            return Ok(());
        }
        Err(Fault::refused(format!(
            "{} does not hold the state of the run {}; give every worker the same `checkpoints.store`, or if the \
             state is lost, start again with --fresh",
            self.store.locate(""),
            record.run
        )))
    }
}
