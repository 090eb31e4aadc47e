//! The Kafka sink. `docs/kafka-sink.md` states what it promises.
//!
//! librdkafka cannot take up a transaction that another process left open. So for exactly-once,
//! subtasks only fill [parcels](parcel), which the checkpoint keeps. Once that is complete, one
//! producer writes them in a transaction together with a [marker] that says how far it got.

mod carried;
pub(crate) mod config;
mod direct;
mod marker;
mod messages;
mod pace;
mod parcel;
mod reclaim;
mod sender;
mod session;
mod staged;
#[cfg(test)]
mod tests;
mod topic;
mod transactor;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use std::task::Waker;
use wasmill_api::parcel::Busy;
use wasmill_api::{
    Batch, Clock, Delivery, Environment, Fault, FaultKind, Field, Footprint, Prepared, Reject, Room, Sink,
    SinkAbilities, SinkConfig, SinkStep, SinkWriter, Start, Storage, Takes, refusal,
};
use wasmill_formats::Intake;
use wasmill_formats::registry::SchemaRegistry;

use self::carried::Carried;
pub use self::carried::SendBuffer;
use self::direct::Direct;
use self::marker::Target;
use self::messages::Messages;
use self::parcel::Receipt;
use self::reclaim::Reclaimed;
use self::sender::Sender;
use self::session::Session;
use self::staged::Staged;
use self::topic::Rules;
pub use self::transactor::Transactor;
use crate::registry::Registry;
use crate::{Connection, KafkaSink};

impl SinkConfig for KafkaSink {
    fn abilities(&self) -> SinkAbilities {
        let key = self.key.as_ref().map(|key| key.columns.clone());
        SinkAbilities { takes: Takes::Upserts(key.unwrap_or_default()), rejects_rows: true, ..SinkAbilities::default() }
    }

    fn summary(&self, schema: &[Field]) -> Vec<String> {
        let names = |columns: &[usize]| columns.iter().map(|&at| &*schema[at].name).collect::<Vec<_>>().join(", ");
        let key = self.key.iter().map(|key| format!("key ({})", names(&key.columns)));
        [format!("kafka topic {}", self.topic)].into_iter().chain(key).chain([self.format.name.into()]).collect()
    }

    fn footprint(&self) -> Footprint {
        Footprint { places: [self.topic.clone()].into(), ..Footprint::default() }
    }

    fn open(&self, step: SinkStep<'_>, environment: &Environment<'_>) -> Result<Arc<dyn Sink>, Fault> {
        Ok(Arc::new(TopicSink::new(self, step, environment)?))
    }
}

struct TopicSink {
    shared: Arc<Shared>,
    messages: Arc<Messages>,
}

/// What outlasts a swap of the sink's columns.
struct Shared {
    step: String,
    /// The job file's.
    folder: PathBuf,
    connection: Connection,
    registry: Option<Arc<dyn SchemaRegistry>>,
    topic: String,
    transactional_id: String,
    /// The user has not chosen that id, so each run adds its own to it: jobs of one name then do not fence each other.
    has_id_for_each_run: AtomicBool,
    delivery: Delivery,
    /// Present if its messages are part of a task's own transaction.
    buffer: Option<Arc<SendBuffer>>,
    clock: Arc<dyn Clock>,
    storage: OnceLock<Arc<dyn Storage>>,
    /// As of the last check.
    rules: Mutex<Rules>,
    /// The number of this start's parcels: see [`wasmill_api::parcel::Position::writer`].
    writer: Mutex<u64>,
    /// Present from a start until a fault, if delivery is exactly-once.
    session: Mutex<Option<Session>>,
    committing: Arc<Busy>,
    reclaimed: Mutex<Reclaimed>,
    /// Each subtask's producer since the last start, if delivery is at-least-once.
    senders: Mutex<BTreeMap<usize, Weak<Sender>>>,
}

impl TopicSink {
    /// It connects to nothing.
    fn new(spec: &KafkaSink, step: SinkStep<'_>, environment: &Environment<'_>) -> Result<Self, Fault> {
        let (&Environment { job, folder, reveal, share, .. }, delivery) = (environment, step.spec.delivery);
        let connection = Connection::new(&spec.client, folder, reveal)?;
        let registry = spec.registry.as_ref().map(|it| Registry::new(it, folder, reveal)).transpose()?;
        // A task of a cluster has had the job checked.
        match delivery {
            _ if share.is_some() => {}
            Delivery::ExactlyOnce => Transactor::check(&connection, session::USUAL_TIMEOUT)?,
            Delivery::AtLeastOnce => _ = Sender::new(&connection.rehearsal(), Rules::default(), &[])?,
        }
        let usual_id = || format!("wasmill.{job}.{}.{}", step.name, spec.topic);
        let id = spec.transactional_id.clone().unwrap_or_else(usual_id);
        let shared = Shared {
            step: step.name.into(),
            folder: folder.into(),
            connection,
            registry: registry.map(|it| Arc::new(it) as _),
            topic: spec.topic.clone(),
            transactional_id: share.map_or(id.clone(), |share| format!("{id}.{}", share.subtask)),
            has_id_for_each_run: spec.transactional_id.is_none().into(),
            delivery,
            buffer: share.and_then(|share| share.transaction.clone()?.downcast().ok()),
            clock: environment.clock.clone(),
            storage: OnceLock::new(),
            rules: Mutex::default(),
            writer: Mutex::default(),
            session: Mutex::default(),
            committing: Arc::default(),
            reclaimed: Mutex::default(),
            senders: Mutex::default(),
        };
        Ok(Self {
            messages: Arc::new(Messages::new(step, folder, shared.registry.as_ref())?),
            shared: Arc::new(shared),
        })
    }

    fn check_cluster(&self, start: &Start<'_>) -> Result<(), Fault> {
        let shared = &*self.shared;
        let rules = Rules::fetch(&shared.connection, &shared.topic)?;
        if rules.needs_key && !self.messages.has_key {
            return Err(Fault::refused(format!(
                "the topic `{}` is compacted, so the sink needs a `key`",
                shared.topic
            )));
        }
        if !rules.is_known {
            tracing::warn!(
                "the settings of the topic `{}` may not be read, so a row is refused if its key is null, or if Kafka's \
                 defaults would refuse or delete it; give this client's user the right to DescribeConfigs",
                shared.topic
            );
        }
        *shared.rules.lock() = rules;
        for receipts in Receipt::read_all(start.recovered)?.chunk_by(|a, b| a.target == b.target) {
            if marker::peek(&shared.connection, &receipts[0].target)?.is_none() {
                shared.do_without_marker(&receipts[0].target)?;
            }
        }
        Ok(())
    }
}

impl Shared {
    fn target(&self, run: &str) -> Target {
        let id = &self.transactional_id;
        let id = if self.has_id_for_each_run.load(Ordering::Relaxed) { format!("{id}.{run}") } else { id.clone() };
        Target { id, topic: self.topic.clone(), run: run.into() }
    }

    /// What a row is held to: the topic's rules, and the time.
    fn judge(&self) -> (Rules, i64) {
        (*self.rules.lock(), self.clock.now_micros())
    }

    fn storage(&self) -> Result<&Arc<dyn Storage>, Fault> {
        self.storage.get().ok_or_else(|| Fault::lasting("the sink has no storage for its pending output"))
    }

    /// Without its marker, pending output can only be written at the risk of repeating it.
    fn do_without_marker(&self, target: &Target) -> Result<(), Fault> {
        if self.delivery == Delivery::AtLeastOnce {
            return Ok(());
        }
        Err(Fault::refused(format!(
            "the checkpoint holds output for the topic `{}`, and the marker that says whether it was committed is \
             missing from the group `{}`. It has expired or been deleted, or this is another cluster. If the topic \
             has that output, pass `--drop-state {step}`. To write it, perhaps again, start once with `--set \
             sink.{step}.delivery=at-least-once`",
            target.topic,
            target.group(),
            step = self.step
        )))
    }

    fn open(&self, target: &Target) -> Result<Session, Fault> {
        let is_own = target.topic == self.topic;
        let rules = if is_own { *self.rules.lock() } else { Rules::fetch(&self.connection, &target.topic)? };
        Session::open(&self.connection, target, rules)
    }

    /// A right is often to one exact id, which no run's own can be. The marker's group is the same under both.
    fn open_own(&self, run: &str) -> Result<Session, Fault> {
        let is_denied = |fault: &Fault| fault.message.contains("TransactionalIdAuthorizationFailed");
        match self.open(&self.target(run)) {
            Err(fault) if is_denied(&fault) && self.has_id_for_each_run.swap(false, Ordering::Relaxed) => {
                self.open(&self.target(run))
            }
            opened => opened,
        }
    }

    /// Commits what is newer than the marker. A fault ends the session.
    fn commit(&self, mut session: Session, receipts: &[Receipt]) -> Result<Session, Fault> {
        let Err(fault) = session.commit(receipts, &**self.storage()?) else { return Ok(session) };
        if fault.kind == FaultKind::Passing {
            return Err(fault);
        }
        // No restart follows, and an open transaction would hold the topic's readers up until it timed out.
        session.abandon();
        Err(Fault::lasting(format!(
            "{fault}\nThe checkpoint keeps this output. Put that right and run the job again, or pass `--drop-state \
             {}` to let all of it go.",
            self.step
        )))
    }
}

impl Sink for TopicSink {
    fn attach(&self, storage: &Arc<dyn Storage>) {
        self.shared.storage.get_or_init(|| storage.clone());
    }

    fn successor(&self, step: SinkStep<'_>) -> Option<Result<Arc<dyn Sink>, Fault>> {
        let shared = self.shared.clone();
        let messages =
            Messages::new(step, &shared.folder, shared.registry.as_ref()).and_then(|it| it.register().map(|()| it));
        Some(messages.map(|messages| Arc::new(Self { shared, messages: Arc::new(messages) }) as _))
    }

    fn newest_commit(&self, run: &str) -> Result<Option<u64>, Fault> {
        let shared = &*self.shared;
        if shared.delivery != Delivery::ExactlyOnce {
            return Ok(None);
        }
        Ok(marker::peek(&shared.connection, &shared.target(run)).map_err(refusal)?.map(|marker| marker.checkpoint))
    }

    fn reclaim(&self, run: &str, recovered: &[String]) -> Result<bool, Fault> {
        self.shared.reclaim(run, recovered).map_err(refusal)
    }

    fn check(&self, start: &Start<'_>) -> Result<(), Fault> {
        self.check_cluster(start).map_err(refusal)
    }

    fn start(&self, start: &Start<'_>) -> Result<(), Fault> {
        let shared = &*self.shared;
        *shared.session.lock() = None;
        shared.senders.lock().clear();
        self.messages.register()?;
        let mut last = None;
        // A new run first finishes what the runs before it left, each under its own marker.
        for receipts in Receipt::read_all(start.recovered)?.chunk_by(|a, b| a.target == b.target) {
            let session = shared.open(&receipts[0].target)?;
            if session.marker.is_none() {
                shared.do_without_marker(&receipts[0].target)?;
            }
            last =
                Some(if shared.hand_over(&session, receipts) { session } else { shared.commit(session, receipts)? });
        }
        if shared.delivery == Delivery::ExactlyOnce && shared.buffer.is_none() {
            let target = shared.target(start.run);
            let mut session =
                last.filter(|last| last.target == target).map_or_else(|| shared.open_own(start.run), Ok)?;
            *shared.writer.lock() = session.begin_writing(shared.clock.now_micros())?;
            *shared.session.lock() = Some(session);
        }
        Ok(())
    }

    fn writer(&self, run: &str, subtask: usize, checkpoint: u64) -> Result<Box<dyn SinkWriter>, Fault> {
        let shared = self.shared.clone();
        let outlet: Box<dyn Outlet> = match (shared.buffer.clone(), shared.delivery) {
            (Some(buffer), _) => Box::new(Carried { buffer, next_barrier: checkpoint }),
            (None, Delivery::ExactlyOnce) => Box::new(Staged::new(shared.clone(), run, subtask)?),
            (None, Delivery::AtLeastOnce) => Box::new(Direct::new(shared.clone(), subtask, checkpoint)),
        };
        let (intake, messages) = (self.messages.intake(), self.messages.clone());
        Ok(Box::new(Writer { shared, messages, intake, outlet, buffer: Vec::new(), rejects: Vec::new() }))
    }

    fn commit(&self, ready: &[String]) -> Result<(), Fault> {
        let (shared, receipts) = (&*self.shared, Receipt::read_all(ready)?);
        let session = shared.session.lock().take().ok_or_else(|| Fault::passing("the sink has lost its producer"))?;
        let _work = shared.committing.begin();
        let committed = shared.commit(session, &receipts);
        committed.map(|session| *shared.session.lock() = Some(session))
    }
}

/// Where a subtask's encoded messages go.
trait Outlet: Send {
    /// How much it would like at once.
    fn enough_bytes(&self) -> usize;

    /// Takes all the messages in `buffer`, or leaves them there for later.
    fn offer(&mut self, buffer: &mut Vec<u8>) -> Result<(), Fault>;

    /// See [`SinkWriter::room`].
    fn room(&mut self, buffered_bytes: usize, waker: &Waker) -> Result<Room, Fault>;

    /// Takes what is left at a barrier.
    fn prepare(&mut self, checkpoint: u64, buffer: &mut Vec<u8>) -> Result<Prepared, Fault>;
}

struct Writer {
    shared: Arc<Shared>,
    messages: Arc<Messages>,
    intake: Intake,
    outlet: Box<dyn Outlet>,
    buffer: Vec<u8>,
    rejects: Vec<Reject>,
}

impl Writer {
    fn encode(&mut self, batch: &Batch) -> Result<(), Fault> {
        let (rules, now) = self.shared.judge();
        let columns = self.messages.columns(batch);
        let mut rows = self.messages.bind(batch, &columns, rules, now);
        while !rows.is_empty() {
            rows.fill(self.outlet.enough_bytes(), &mut self.buffer, &mut self.rejects);
            self.outlet.offer(&mut self.buffer)?;
        }
        Ok(())
    }
}

impl SinkWriter for Writer {
    fn write(&mut self, batch: &Batch) -> Result<(), Fault> {
        let batch = self.intake.accept(batch)?;
        self.encode(&batch)?;
        // A barrier cannot reject a row, so one that would fail there does not wait for the rest of its update.
        match self.intake.release_if(|held| !self.messages.can_write(held, self.shared.judge())) {
            Some(held) => self.encode(&held),
            None => Ok(()),
        }
    }

    fn resume(&mut self) -> Result<(), Fault> {
        self.stage_reclaimed()
    }

    fn take_rejects(&mut self) -> Vec<Reject> {
        std::mem::take(&mut self.rejects)
    }

    fn room(&mut self, waker: &Waker) -> Result<Room, Fault> {
        self.outlet.room(self.buffer.len(), waker)
    }

    fn prepare(&mut self, checkpoint: u64, _close: bool) -> Result<Prepared, Fault> {
        if let Some(held) = self.intake.release() {
            self.encode(&held)?;
        }
        match self.rejects.pop() {
            Some(reject) => Err(Fault::lasting(format!("a retraction cannot be written: {}", reject.error))),
            None => self.outlet.prepare(checkpoint, &mut self.buffer),
        }
    }
}
