//! A worker's membership of the consumer group, whose partitions stand for tasks.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, ConsumerGroupMetadata, Rebalance};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext};
use wasmill_api::{Fault, FaultKind};
use wasmill_kafka::{Client, Connection, Context};

const MAX_HEARTBEAT: Duration = Duration::from_millis(500);
/// Leaving is a courtesy, which spares the others a session's wait.
const LEAVE_TIME: Duration = Duration::from_secs(3);

/// Told of assignments, on the thread that polls.
pub(crate) trait RebalanceListener: Send + Sync {
    fn assigned(&self, tasks: &[usize], member: &Member);

    /// Others take the tasks once this returns, or if `is_lost` may have done so already.
    fn revoked(&self, tasks: &[usize], is_lost: bool);
}

struct GroupContext {
    context: Context,
    listener: Arc<dyn RebalanceListener>,
    member: std::sync::OnceLock<Member>,
}

impl ClientContext for GroupContext {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.context.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.context.error(error, reason);
    }
}

impl ConsumerContext for GroupContext {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Revoke(partitions) = rebalance {
            self.listener.revoked(&numbers(partitions), consumer.assignment_lost());
        }
    }

    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let (Rebalance::Assign(partitions), Some(member)) = (rebalance, self.member.get()) {
            // The task table reads these partitions. If they cannot be paused, they are only read twice.
            consumer.pause(partitions).ok();
            self.listener.assigned(&numbers(partitions), member);
        }
    }
}

fn numbers(partitions: &rdkafka::TopicPartitionList) -> Vec<usize> {
    partitions.elements().iter().filter_map(|element| element.partition().try_into().ok()).collect()
}

/// What a transaction needs to commit offsets to the group.
#[derive(Clone)]
pub(crate) struct Member {
    consumer: Weak<Client<BaseConsumer<GroupContext>>>,
    nameless: Arc<ConsumerGroupMetadata>,
}

impl Member {
    /// The brokers take this only from a member of the present generation.
    pub fn credentials(&self) -> Result<Arc<ConsumerGroupMetadata>, Fault> {
        let metadata = self.consumer.upgrade().and_then(|consumer| consumer.group_metadata());
        metadata.map(Arc::new).ok_or_else(|| Fault::passing("the worker has left the group"))
    }

    /// Names the group alone, and so outlasts a rebalance.
    pub fn group(&self) -> Arc<ConsumerGroupMetadata> {
        self.nameless.clone()
    }
}

pub(crate) struct Group {
    consumer: Arc<Client<BaseConsumer<GroupContext>>>,
    connection: Connection,
}

fn config(connection: &Connection, session_timeout: Duration) -> ClientConfig {
    let [session, heartbeat] =
        [session_timeout, MAX_HEARTBEAT.min(session_timeout / 5)].map(|time| time.as_millis().to_string());
    let fixed = [
        ("group.protocol", "classic"),
        ("partition.assignment.strategy", "cooperative-sticky"),
        ("session.timeout.ms", &session),
        ("enable.auto.commit", "false"),
        ("allow.auto.create.topics", "false"),
        // An assignment must not wait for a dead worker's open transaction.
        ("isolation.level", "read_uncommitted"),
    ];
    connection.config(&[("heartbeat.interval.ms", &heartbeat)], &fixed)
}

impl Group {
    /// Refuses the properties that [`Self::join`] would. It connects to nothing.
    pub fn check(connection: &Connection, session_timeout: Duration) -> Result<(), Fault> {
        let connection = connection.rehearsal();
        connection.create(&config(&connection, session_timeout), connection.context(), BaseConsumer::client).map(drop)
    }

    /// The group has the name of its topic.
    pub fn join(
        connection: &Connection,
        topic: &str,
        session_timeout: Duration,
        listener: Arc<dyn RebalanceListener>,
    ) -> Result<Self, Fault> {
        let mut config = config(connection, session_timeout);
        config.set("group.id", topic);
        let context = GroupContext { context: connection.context(), listener, member: Default::default() };
        let consumer = Arc::new(connection.create(&config, context, BaseConsumer::client)?);
        let nameless = consumer.group_metadata().ok_or_else(|| Fault::lasting("a Kafka consumer has no group"))?;
        let member = Member { consumer: Arc::downgrade(&consumer), nameless: Arc::new(nameless) };
        consumer.context().member.get_or_init(|| member);
        consumer.subscribe(&[topic]).map_err(|error| connection.reporter().fault("cannot join the group", &error))?;
        Ok(Self { consumer, connection: connection.clone() })
    }

    /// Carries out a rebalance, or else waits for about this long.
    pub fn poll(&self, wait: Duration) -> Result<(), Fault> {
        let Some(Err(error)) = self.consumer.poll(wait) else { return Ok(()) };
        let fault = self.connection.reporter().fault("cannot stay in the group", &error);
        match error.rdkafka_error_code() {
            Some(Code::InvalidSessionTimeout) => Err(Fault::refused(
                "the brokers do not allow this `cluster.session-timeout`; see their `group.min.session.timeout.ms`",
            )),
            Some(Code::InconsistentGroupProtocol) => Err(Fault::lasting(format!("{fault}; other consumers are in it"))),
            _ if fault.kind != FaultKind::Passing || matches!(error, KafkaError::MessageConsumptionFatal(_)) => {
                Err(fault)
            }
            _ => Ok(()),
        }
    }

    /// Without a broker, closing would wait for one.
    pub fn leave(self) {
        let Ok(closing) = crate::spawn("leave", move || drop(self.consumer)) else { return };
        let began = Instant::now();
        while !closing.is_finished() && began.elapsed() < LEAVE_TIME {
            thread::sleep(Duration::from_millis(5));
        }
    }
}
