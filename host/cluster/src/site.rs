//! Where a cluster's job lives, and how a worker comes to be part of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use wasmill_api::{EarlierOutput, Fault, Storage, Subfolder, display_duration};
use wasmill_engine::checkpoint::{Outline, is_stored_name, read_module};
use wasmill_engine::job::Job;
use wasmill_engine::revision::History;
use wasmill_kafka::{Connection, Fetcher, Transactor};
use wasmill_plan::{ClusterSettings, Plan};

use crate::admin::{Admin, Keeping};
use crate::charter::{Charter, Design};
use crate::control::{Control, TRANSACTION_TIME};
use crate::group::Group;
use crate::ledger::{Ledger, TaskState};
use crate::task::{TaskId, manifest_file};

/// In a run's folder. It shows that a worker has the right store.
const MARKER: &str = "run";

/// A job's brokers and store.
pub struct Site {
    pub(crate) settings: ClusterSettings,
    pub(crate) connection: Connection,
    pub(crate) admin: Admin,
    store: Arc<dyn Storage>,
    control: Option<Control>,
    /// The charter when the site was opened.
    found: Option<Charter>,
}

/// What the user has asked of one worker's start.
#[derive(Clone, Debug)]
pub struct Terms {
    /// Begin a new run.
    pub fresh: bool,
    /// The steps whose input has changed on purpose.
    pub keep_state: Vec<String>,
    /// What to do about another run's output.
    pub earlier_output: Option<EarlierOutput>,
    /// An empty folder for a standby's copies.
    pub standby_folder: Option<PathBuf>,
}

impl Site {
    /// Refuses the properties that a worker's clients would. It connects to nothing.
    pub fn check(settings: &ClusterSettings, connection: &Connection) -> Result<(), Fault> {
        Transactor::check(connection, TRANSACTION_TIME)?;
        Fetcher::new(&connection.rehearsal(), 1)?;
        Group::check(connection, settings.session_timeout)
    }

    /// Reads the control topic, if there is one. It changes nothing.
    pub fn open(settings: &ClusterSettings, connection: Connection, store: Arc<dyn Storage>) -> Result<Self, Fault> {
        let (admin, topic) = (Admin::new(&connection, settings.replication_factor)?, settings.control_topic());
        let control = admin.partitions(&topic)?.map(|_| Control::follow(&connection, topic)).transpose()?;
        let found = control.as_ref().map(|control| control.read(|charter| charter.cloned())).transpose()?.flatten();
        Ok(Self { settings: settings.clone(), connection, admin, store, control, found })
    }

    /// The swaps that the run has had.
    pub fn history(&self) -> Result<History, Fault> {
        let Some(charter) = &self.found else { return Ok(History::default()) };
        self.check_store(charter)?;
        self.history_of(charter)
    }

    pub(crate) fn history_of(&self, charter: &Charter) -> Result<History, Fault> {
        let store = self.store_of(&charter.run);
        let modules = charter.modules.iter().map(|hash| Ok((hash.clone(), read_module(&*store, hash)?)));
        Ok(History { note: charter.history.clone(), modules: modules.collect::<Result<_, Fault>>()? })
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
        Arc::new(Subfolder::new(self.store_of(run), &task.folder()))
    }

    pub(crate) fn ledger(&self, run: &str, tasks: usize) -> Result<Ledger, Fault> {
        Ledger::start(&self.connection, &self.settings.tasks_topic(run), tasks, vec![TaskState::default(); tasks])
    }

    pub(crate) fn control(&self) -> &Control {
        self.control.as_ref().expect("enrolment makes the control topic")
    }

    /// Makes `job` what the cluster runs, unless it is already, and returns the charter that says so.
    pub(crate) fn enrol(&mut self, job: &Job, terms: &Terms) -> Result<Charter, Fault> {
        let design = Design::of(&job.plan);
        if self.found.is_none() && !terms.fresh && !self.store.list("")?.is_empty() && !self.is_starting()? {
            return Err(Fault::refused(format!(
                "{} is not empty, but the topic `{}` names no run, so the pointers to any state there are missing; \
                 check `cluster.brokers` and `cluster.prefix`, or start from nothing with --fresh",
                self.store.locate(""),
                self.settings.control_topic()
            )));
        }
        if self.control.is_none() {
            self.admin.create(&self.settings.control_topic(), 1, Keeping::Latest)?;
            self.control = Some(Control::follow(&self.connection, self.settings.control_topic())?);
        }
        let change = |standing: Option<&Charter>| self.change(standing, job, &design, terms);
        let standing = match change(self.found.as_ref())? {
            None => self.found.clone(),
            Some(_) => self.control().amend(change)?,
        };
        let charter = standing.expect("without a charter there is always a change");
        if charter.ready {
            self.check_store(&charter)?;
            return self.admin.verify(&charter.topics).map(|()| charter);
        }
        self.prepare(&charter)?;
        let is_same = |standing: &&Charter| standing.run == charter.run && !standing.ready;
        let made_ready = |standing: &Charter| Charter { ready: true, replaces: BTreeMap::new(), ..standing.clone() };
        self.control().amend(|standing| Ok(standing.filter(is_same).map(made_ready)))?;
        Ok(charter)
    }

    /// Whether another worker has begun the first run since the site was opened.
    fn is_starting(&self) -> Result<bool, Fault> {
        Ok(Self::open(&self.settings, self.connection.clone(), self.store.clone())?.found.is_some())
    }

    fn change(
        &self,
        standing: Option<&Charter>,
        job: &Job,
        design: &Design,
        terms: &Terms,
    ) -> Result<Option<Charter>, Fault> {
        let is_found_run = |standing: &Charter| self.found.as_ref().is_some_and(|found| found.run == standing.run);
        // A run that has begun since this worker looked is as fresh as one of its own.
        let Some(standing) = standing.filter(|standing| !(terms.fresh && is_found_run(standing))) else {
            return self.new_run(standing, &job.plan, design, terms).map(Some);
        };
        if let Some(misfit) = design.misfit(&standing.design) {
            return Err(Fault::refused(format!(
                "this worker has a different job: {misfit}. That is fixed for the life of a run, so put it back; or \
                 stop all workers, and start one with --fresh; or give this job another `cluster.prefix`"
            )));
        }
        let mut changed = standing.clone();
        if let Some(part) = design.change(&standing.design) {
            if self.found.as_ref().is_some_and(|found| is_found_run(standing) && found.revision != standing.revision) {
                return Err(Fault::refused("the job has changed while this worker started; start it again"));
            }
            self.refuse_in_use(
                standing,
                &format!("this worker has a different job: {part} is not as the others run it"),
            )?;
            self.check_state(standing, &job.plan, terms)?;
            // A choice was made for the sinks as they were.
            changed.earlier_output = EarlierOutput::Refuse;
            changed.modules = self.keep_modules(&standing.run, &job.history, &standing.modules)?;
            (changed.revision, changed.design, changed.history) =
                (standing.revision + 1, design.clone(), job.history.note.clone());
        }
        changed.earlier_output = terms.earlier_output.unwrap_or(changed.earlier_output);
        Ok(Some(changed).filter(|changed| changed != standing))
    }

    /// Refuses a plan that some task's state does not fit, while the history of swaps is still whole.
    fn check_state(&self, standing: &Charter, plan: &Plan, terms: &Terms) -> Result<(), Fault> {
        if !standing.ready {
            return Ok(());
        }
        self.admin.verify(&standing.topics)?;
        let tasks = TaskId::all(&plan.stages);
        for (task, state) in tasks.iter().zip(self.ledger(&standing.run, tasks.len())?.read(Vec::clone)?) {
            let Some(manifest) = state.pointer.and_then(|pointer| pointer.manifest) else { continue };
            // The task's own start reports one that is missing.
            let Some(bytes) = self.task_store(&standing.run, task).read(&manifest_file(manifest), None)? else {
                continue;
            };
            Outline::check_heir(&bytes, manifest.0, plan, &terms.keep_state).map_err(|fault| {
                Fault::refused(format!("task {task}: {fault}. A cluster cannot drop one step's state"))
            })?;
        }
        Ok(())
    }

    fn new_run(&self, old: Option<&Charter>, plan: &Plan, design: &Design, terms: &Terms) -> Result<Charter, Fault> {
        let run = crate::random_token();
        let later_stages = plan.stages.iter().filter(|stage| stage.topic.is_some());
        let topics = later_stages.map(|stage| (self.settings.stage_topic(&run, &stage.name), stage.tasks));
        let tasks = (self.settings.tasks_topic(&run), plan.stages.iter().map(|stage| stage.tasks).sum());
        let mut charter = Charter::new(run.clone(), topics.chain([tasks]).collect(), design.clone());
        charter.earlier_output = terms.earlier_output.unwrap_or_default();
        if let Some(old) = old {
            self.refuse_in_use(old, "--fresh would take the job from its workers; to join them, leave it out")?;
            charter.replaces = old.replaces.clone();
            charter.replaces.insert(old.run.clone(), old.topics.keys().cloned().collect());
        }
        Ok(charter)
    }

    fn refuse_in_use(&self, standing: &Charter, why: &str) -> Result<(), Fault> {
        if !standing.ready || !self.admin.is_in_use(&self.settings.tasks_topic(&standing.run))? {
            return Ok(());
        }
        Err(Fault::refused(format!(
            "{why}. To change the job, first stop them all with `wasmill stop`; one that was killed counts for {} more",
            display_duration(self.settings.session_timeout)
        )))
    }

    /// Makes a new run's topics and folder, and clears the earlier runs away. It can be repeated.
    fn prepare(&self, charter: &Charter) -> Result<(), Fault> {
        self.store_of(&charter.run).create(MARKER, vec![charter.run.clone().into()])?;
        for (topic, &partitions) in &charter.topics {
            let is_tasks = *topic == self.settings.tasks_topic(&charter.run);
            self.admin.create(topic, partitions, if is_tasks { Keeping::Latest } else { Keeping::UntilPurged })?;
        }
        for (run, topics) in &charter.replaces {
            let own = format!("{}.{run}.", self.settings.prefix);
            self.admin.delete(
                &topics.iter().map(String::as_str).filter(|topic| topic.starts_with(&own)).collect::<Vec<_>>(),
            )?;
            let is_own = |name: &&String| is_stored_name(name) || **name == format!("{run}/{MARKER}");
            self.store.list(run)?.iter().filter(is_own).try_for_each(|name| self.store.delete(name))?;
        }
        Ok(())
    }

    fn check_store(&self, charter: &Charter) -> Result<(), Fault> {
        if !charter.ready || self.store_of(&charter.run).read(MARKER, None)?.is_some() {
            return Ok(());
        }
        Err(Fault::refused(format!(
            "{} does not hold the state of the run {}; give every worker the same `checkpoints.store`, or if the \
             state is lost, start again with --fresh",
            self.store.locate(""),
            charter.run
        )))
    }
}
