//! One attempt to run a task, from its claim to its release or its first fault.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wasmill_api::Fault;
use wasmill_checkpoint::Outline;
use wasmill_engine::job::JobGraph;
use wasmill_engine::metrics::Reading;
use wasmill_engine::portion::{Awaited, Inlet, Lane, Latch, Links};
use wasmill_kafka::{Fetcher, KafkaSink, Partition, SendBuffer, Transactor};
use wasmill_plan::{Input, StepId};

use super::Tenure;
use super::claim::{Claim, TRANSACTION_SLACK, claim, offsets};
use super::outbound::{Destination, Outbound};
use super::stop::StopSignal;
use crate::context::WorkerContext;
use crate::group::Member;
use crate::repartition::{FrameBuilder, FrameSchema, InletPosition, TopicInlet};
use crate::task_id::{ManifestId, TaskId};
use crate::task_table::{OWNER_KEY, Owner, POINTER_KEY, Pointer, Restore};
use crate::wakeup::Wakeup;

/// In a task's history, which needs nothing else.
pub(super) const REVISION_KEY: &str = "revision";
/// Sizes what an inlet fetches ahead, as if it shared a source's allowance among this many.
const INLETS_IN_ALLOWANCE: usize = 8;

/// Where the state came from.
#[derive(Default)]
pub(super) struct BytesRead {
    pub store: AtomicU64,
    pub standby: AtomicU64,
}

pub(super) struct Attempt {
    pub cx: Arc<WorkerContext>,
    pub task: TaskId,
    pub epoch: i64,
    /// The pointer that the claim found.
    pub inherited: Pointer,
    pub outbound: Mutex<Outbound>,
    pub buffers: BTreeMap<StepId, Arc<SendBuffer>>,
    pub latches: Mutex<Vec<(Awaited, Arc<Latch>)>>,
    /// The last barrier that has been sent.
    pub announced: AtomicU64,
    pub wakeup: Arc<Wakeup>,
    /// Absent in a source's stage.
    pub fetcher: Option<Arc<Fetcher>>,
    pub owner: Owner,
    member: Member,
    pub signal: Arc<StopSignal>,
    began: Instant,
    restore: Mutex<Option<Restore>>,
    /// What this worker had counted for the task before.
    counted: BTreeMap<String, Reading>,
}

impl Attempt {
    pub fn claim(tenure: &Tenure) -> Result<Arc<Self>, Fault> {
        let Tenure { cx, task, member, signal } = tenure;
        let (began, wakeup, job) = (Instant::now(), Arc::<Wakeup>::default(), cx.current().job);
        let buffers = send_buffers(cx, task, &job, &wakeup);
        let all_buffers: Vec<_> = buffers.values().cloned().collect();
        let has_topic = job.plan.stages[task.chain].topic.is_some();
        let fetcher = has_topic.then(|| Fetcher::new(&cx.cluster.connection, INLETS_IN_ALLOWANCE)).transpose()?;
        let Claim { transactor, owner, epoch, pointer } = claim(tenure, &all_buffers)?;
        Ok(Arc::new(Self {
            cx: cx.clone(),
            task: task.clone(),
            epoch,
            inherited: pointer,
            outbound: Mutex::new(Outbound::new(transactor, all_buffers)),
            buffers,
            latches: Mutex::default(),
            announced: AtomicU64::new(0),
            wakeup,
            fetcher: fetcher.map(Arc::new),
            owner,
            member: member.clone(),
            signal: signal.clone(),
            began,
            restore: Mutex::default(),
            counted: readings(&job, task).collect(),
        }))
    }

    pub fn record_owner(&self, transactor: &mut Transactor, owner: Option<&Owner>) -> Result<(), Fault> {
        let value = owner.map(crate::to_json);
        transactor.send(&self.cx.tasks_topic, self.task.number, OWNER_KEY, value.as_deref())?;
        transactor.commit()
    }

    /// Commits the output up to a manifest's barrier, with the pointer to it and its input's offset.
    pub fn commit(&self, number: u64, outline: Outline, read: &BytesRead) -> Result<(), Fault> {
        self.signal.check()?;
        let (barrier, job) = (outline.barrier, self.cx.current().job);
        let [store_bytes, standby_bytes] = [&read.store, &read.standby].map(|bytes| bytes.load(Ordering::Relaxed));
        let restore = Restore { seconds: self.began.elapsed().as_secs_f64(), store_bytes, standby_bytes };
        let position = outline.inlet.as_deref().map(InletPosition::decode).transpose()?;
        let pointer = Pointer {
            manifest: Some(ManifestId { number, epoch: self.epoch }),
            revision: outline.history[REVISION_KEY].as_u64().unwrap_or(0),
            time: job.clock.now_micros(),
            finished: outline.finished,
            bootstrapped: outline.is_bootstrapped,
            versions: outline.versions,
            layouts: outline.layouts,
            offset: position.map(|position| position.offset),
            restore: Some(*self.restore.lock().get_or_insert(restore)),
            readings: readings(&job, &self.task).map(|(step, now)| self.carried_on(step, now)).collect(),
        };
        let committed = self.outbound.lock().unless_failed(|outbound| {
            // A barrier is sent on a moment after its last snapshot is reported.
            let began = Instant::now();
            while outbound.committed.is_some_and(|last| last < barrier) && !outbound.flush(barrier)? {
                if began.elapsed() > TRANSACTION_SLACK {
                    return Err(Fault::passing("a barrier has not left its task"));
                }
                thread::sleep(Duration::from_micros(200));
            }
            let transactor = &mut outbound.transactor;
            transactor.send(&self.cx.tasks_topic, self.task.number, POINTER_KEY, Some(&crate::to_json(&pointer)))?;
            if let Some(offset) = pointer.offset {
                transactor.add_offsets(offsets(&self.partition(), offset), || Ok(self.member.group()))?;
            }
            transactor.commit()?;
            outbound.committed = Some(barrier);
            Ok(())
        });
        self.wakeup.notify();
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
    fn partition(&self) -> Partition {
        Partition { topic: self.cx.stage_topic(&self.task.stage), number: self.task.index as i32 }
    }
}

impl Links for Attempt {
    fn inlet(&self, channels: &[&Input], position: Option<&[u8]>, waker: &Waker) -> Result<Box<dyn Inlet>, Fault> {
        let fetcher = self.fetcher.clone().expect("a stage with inputs has a topic");
        let position = position.map(InletPosition::decode).transpose()?.unwrap_or_default();
        let layouts = channels.iter().map(|input| FrameSchema::of(input)).collect();
        let connection = &self.cx.cluster.connection;
        Ok(Box::new(TopicInlet::open(connection, fetcher, self.partition(), layouts, position, waker)?))
    }

    fn sender(&self) -> Waker {
        self.wakeup.clone().into()
    }

    fn add_lane(&self, lane: Lane) {
        let plan = self.cx.current().job.plan;
        let step = &plan.logical.steps[lane.step];
        let (topic, layout) = (self.cx.stage_topic(&step.name).into(), FrameSchema::of(&step.inputs[lane.input]));
        let builder = FrameBuilder::new(lane.channel, plan.stages[plan.physical.steps[lane.step].chain].tasks);
        self.outbound.lock().routes.push(Destination { lane, topic, layout, builder });
    }

    fn add_latch(&self, awaited: Awaited, latch: Arc<Latch>) {
        self.latches.lock().push((awaited, latch));
    }

    fn announce(&self, barrier: u64) {
        self.announced.store(barrier, Ordering::Release);
        self.wakeup.notify();
    }
}

fn readings<'a>(job: &'a JobGraph, task: &'a TaskId) -> impl Iterator<Item = (String, Reading)> + 'a {
    let steps = job.plan.stages[task.chain].steps.iter();
    steps.map(|&id| {
        (job.plan.logical.steps[id].name.clone(), job.metrics[id].subtask(task.index).read_fully(job.clock.elapsed()))
    })
}

fn send_buffers(
    cx: &WorkerContext,
    task: &TaskId,
    job: &JobGraph,
    wakeup: &Arc<Wakeup>,
) -> BTreeMap<StepId, Arc<SendBuffer>> {
    let buffer = |&id: &StepId| {
        let sink = job.plan.logical.steps[id].sink().filter(|sink| cx.cluster.settings.client.carries(sink.spec))?;
        Some((id, Arc::new(SendBuffer::new(&sink.spec.connector.get::<KafkaSink>()?.topic, wakeup.clone().into()))))
    };
    job.plan.stages[task.chain].steps.iter().filter_map(buffer).collect()
}
