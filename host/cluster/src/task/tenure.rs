//! One owner's hold on a task, from its claim to its release or its first fault.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wasmill_api::{EarlierOutput, Fault, FaultKind};
use wasmill_engine::checkpoint::Outline;
use wasmill_engine::job::Job;
use wasmill_engine::metrics::Reading;
use wasmill_engine::portion::{Awaited, Latch};
use wasmill_engine::run::{self as engine, RunHandle, RunOptions, StartFrom};
use wasmill_kafka::{Fetcher, KafkaSink, Partition, Postbag, Transactor};
use wasmill_plan::StepId;

use super::claim::{Claim, TRANSACTION_SLACK, claim, offsets};
use super::courier::{Bell, Courier};
use super::outbound::Outbound;
use super::share::{REVISION_KEY, job_of};
use super::storage::TaskStorage;
use super::ties::Ties;
use super::{Reins, TaskId};
use crate::group::Member;
use crate::ledger::{OWNER_KEY, Owner, POINTER_KEY, Pointer, Restore};
use crate::repartition::Position;
use crate::worker::Cluster;

/// Sizes what an inlet fetches ahead, as if it shared a source's allowance among this many.
const INLETS_IN_ALLOWANCE: usize = 8;

pub(super) struct Tenure {
    pub cluster: Arc<Cluster>,
    pub task: TaskId,
    pub epoch: i64,
    /// The pointer that the claim found.
    pub inherited: Pointer,
    pub outbound: Mutex<Outbound>,
    pub bags: BTreeMap<StepId, Arc<Postbag>>,
    pub latches: Mutex<Vec<(Awaited, Arc<Latch>)>>,
    /// The last barrier that has been sent.
    pub announced: AtomicU64,
    pub bell: Arc<Bell>,
    /// Absent in a source's stage.
    pub fetcher: Option<Arc<Fetcher>>,
    owner: Owner,
    member: Member,
    reins: Arc<Reins>,
    began: Instant,
    restore: Mutex<Option<Restore>>,
    /// What this worker had counted for the task before.
    counted: BTreeMap<String, Reading>,
}

impl Tenure {
    pub fn claim(
        cluster: &Arc<Cluster>,
        task: &TaskId,
        member: &Member,
        reins: &Arc<Reins>,
    ) -> Result<Arc<Self>, Fault> {
        let (began, bell, job) = (Instant::now(), Arc::<Bell>::default(), cluster.current().job);
        let bags = postbags(cluster, task, &job, &bell);
        let all_bags: Vec<_> = bags.values().cloned().collect();
        let has_topic = job.plan.stages[task.chain].topic.is_some();
        let fetcher = has_topic.then(|| Fetcher::new(&cluster.site.connection, INLETS_IN_ALLOWANCE)).transpose()?;
        let Claim { transactor, owner, epoch, pointer } = claim(cluster, task, (member, reins), &all_bags)?;
        Ok(Arc::new(Self {
            cluster: cluster.clone(),
            task: task.clone(),
            epoch,
            inherited: pointer,
            outbound: Mutex::new(Outbound::new(transactor, all_bags)),
            bags,
            latches: Mutex::default(),
            announced: AtomicU64::new(0),
            bell,
            fetcher: fetcher.map(Arc::new),
            owner,
            member: member.clone(),
            reins: reins.clone(),
            began,
            restore: Mutex::default(),
            counted: readings(&job, task).collect(),
        }))
    }

    /// Runs the task until it finishes or is stopped, and then lets go of it.
    pub fn run(self: Arc<Self>, handle: &RunHandle) -> Result<(), Fault> {
        let outcome = self.run_engine(handle);
        let mut outbound = self.outbound.lock();
        let Err(fault) = outcome else { return self.record_owner(&mut outbound.transactor, None) };
        outbound.transactor.abort();
        // A stale owner finds files deleted and rows purged, which is no fault of the job's.
        if fault.kind != FaultKind::Passing && self.record_owner(&mut outbound.transactor, Some(&self.owner)).is_err() {
            return Err(Fault::passing(fault.message));
        }
        Err(fault)
    }

    fn run_engine(self: &Arc<Self>, handle: &RunHandle) -> Result<(), Fault> {
        // Letting go of a finished task says that all its output is committed, which only a start makes sure of.
        let may_skip = !self.inherited.finished;
        let Some(revision) = self.cluster.revision_from(self.inherited.revision, || self.reins.is_ending()) else {
            return if may_skip { Ok(()) } else { Err(Fault::passing("its last output may be uncommitted")) };
        };
        let job = job_of((&self.cluster, &self.task), &revision, (Arc::new(Ties(self.clone())), &self.bags), None)?;
        let earlier_output = self.cluster.charter(|charter| charter.earlier_output)?;
        let options = RunOptions {
            storage: Arc::new(TaskStorage::new(self.clone())),
            start: StartFrom::Latest,
            drop_state: Vec::new(),
            keep_state: Vec::new(),
            place: None,
            earlier_output: Some(earlier_output).filter(|choice| *choice != EarlierOutput::Refuse),
            new_run: format!("{:x}", self.epoch),
            modules: BTreeMap::new(),
        };
        if !self.reins.attach(handle) && may_skip {
            return Ok(());
        }
        thread::scope(|scope| {
            let courier = Courier::new(self, handle, revision.number);
            let started = crate::builder("courier").spawn_scoped(scope, || courier.run());
            started.map_err(|error| Fault::io("cannot start a thread", &error))?;
            let _closing = self.bell.close_on_drop();
            engine::run(&job, options, handle).map(drop)
        })
    }

    fn record_owner(&self, transactor: &mut Transactor, owner: Option<&Owner>) -> Result<(), Fault> {
        let value = owner.map(crate::to_json);
        transactor.send((&self.cluster.tasks_topic, self.task.number), OWNER_KEY, value.as_deref())?;
        transactor.commit()
    }

    /// Commits the output up to a manifest's barrier, with the pointer to it and its input's offset.
    pub fn commit(
        &self,
        manifest: (u64, i64),
        outline: Outline,
        [store_bytes, standby_bytes]: [u64; 2],
    ) -> Result<(), Fault> {
        self.reins.check()?;
        let (barrier, job) = (outline.barrier, self.cluster.current().job);
        let restore = Restore { seconds: self.began.elapsed().as_secs_f64(), store_bytes, standby_bytes };
        let pointer = Pointer {
            manifest: Some(manifest),
            revision: outline.history[REVISION_KEY].as_u64().unwrap_or(0),
            time: job.clock.now_micros(),
            finished: outline.finished,
            bootstrapped: outline.is_bootstrapped,
            versions: outline.versions,
            layouts: outline.layouts,
            offset: outline.inlet.map(|saved| Position::decode(&saved)).transpose()?.map(|position| position.offset),
            restore: Some(*self.restore.lock().get_or_insert(restore)),
            readings: readings(&job, &self.task).map(|(step, now)| self.carried_on(step, now)).collect(),
        };
        let committed = self.outbound.lock().attempt(|outbound| {
            // A barrier is sent on a moment after its last snapshot is reported.
            let began = Instant::now();
            while outbound.committed.is_some_and(|last| last < barrier) && !outbound.flush(barrier)? {
                if began.elapsed() > TRANSACTION_SLACK {
                    return Err(Fault::passing("a barrier has not left its task"));
                }
                thread::sleep(Duration::from_micros(200));
            }
            let transactor = &mut outbound.transactor;
            transactor.send(
                (&self.cluster.tasks_topic, self.task.number),
                POINTER_KEY,
                Some(&crate::to_json(&pointer)),
            )?;
            if let Some(offset) = pointer.offset {
                transactor.add_offsets(offsets(&self.partition(), offset), || Ok(self.member.group()))?;
            }
            transactor.commit()?;
            outbound.committed = Some(barrier);
            Ok(())
        });
        self.bell.ring();
        committed
    }

    /// A step's counts over all the task's owners.
    fn carried_on(&self, step: String, now: Reading) -> (String, Reading) {
        let [inherited, counted] =
            [&self.inherited.readings, &self.counted].map(|all| all.get(&step).cloned().unwrap_or_default());
        // A finished task is not restored, so only its pointer has this.
        let late_dropped = if self.inherited.finished { inherited.late_dropped } else { now.late_dropped };
        (step, Reading { late_dropped, ..now.since(&counted).after(&inherited) })
    }

    /// The one that the task reads.
    pub fn partition(&self) -> Partition {
        Partition { topic: self.cluster.stage_topic(&self.task.stage), number: self.task.index as i32 }
    }
}

fn readings<'a>(job: &'a Job, task: &'a TaskId) -> impl Iterator<Item = (String, Reading)> + 'a {
    let steps = job.plan.stages[task.chain].steps.iter();
    steps.map(|&id| {
        (job.plan.logical.steps[id].name.clone(), job.metrics[id].subtask(task.index).read_fully(job.clock.elapsed()))
    })
}

fn postbags(cluster: &Cluster, task: &TaskId, job: &Job, bell: &Arc<Bell>) -> BTreeMap<StepId, Arc<Postbag>> {
    let bag = |&id: &StepId| {
        let sink = job.plan.logical.steps[id].sink().filter(|sink| cluster.site.settings.client.carries(sink.spec))?;
        Some((id, Arc::new(Postbag::new(&sink.spec.connector.get::<KafkaSink>()?.topic, bell.clone().into()))))
    };
    job.plan.stages[task.chain].steps.iter().filter_map(bag).collect()
}
