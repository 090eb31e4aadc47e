//! A producer, and the count of what it has yet to deliver.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, Message as _, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use wasmill_api::Fault;
use wasmill_api::parcel::malformed;

use super::pace::Pace;
use super::parcel::Message;
use super::topic::Rules;
use crate::{Client, Connection, Context};

/// How long a question to the cluster may go unanswered before the job restarts.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
/// A longer wait is logged, since librdkafka says nothing of a broker that is silent or hangs up.
const SLOW: Duration = Duration::from_secs(5);
/// Messages are counted in lanes, so that those before a barrier can be awaited while later ones flow.
pub(super) const LANES: usize = 64;
/// About what librdkafka keeps for each message, beside its bytes.
const MESSAGE_OVERHEAD_BYTES: usize = 256;
/// About how much is queued between two polls.
const RUN_BYTES: usize = 128 << 10;

pub(super) struct Deliveries {
    context: Context,
    /// The memory of the messages that are neither delivered nor failed.
    undelivered_bytes: [AtomicUsize; LANES],
    delivered_bytes: AtomicUsize,
    /// With its message's topic.
    first_failure: Mutex<Option<(String, KafkaError)>>,
}

impl ClientContext for Deliveries {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.context.log(level, facility, message);
    }

    fn stats_raw(&self, statistics: &[u8]) {
        self.context.stats_raw(statistics);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            // A fatal error is not tried again, and comes back as a fault.
            Some(Code::Fatal | Code::Fenced | Code::TransactionalIdAuthorizationFailed) => self.context.count_event(),
            _ => self.context.error(error, reason),
        }
    }
}

impl ProducerContext for Deliveries {
    /// The message's memory times [`LANES`], plus its lane.
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, tag: usize) {
        if let Err((error, message)) = result {
            self.first_failure.lock().get_or_insert_with(|| (message.topic().into(), error.clone()));
        }
        // After the failure, which whoever finds the lane empty must see.
        self.undelivered_bytes[tag % LANES].fetch_sub(tag / LANES, Ordering::Release);
        self.delivered_bytes.fetch_add(tag / LANES, Ordering::Relaxed);
        self.context.count_event();
    }
}

pub(super) struct Sender {
    pub producer: Client<BaseProducer<Deliveries>>,
    connection: Connection,
    rules: Rules,
    pace: Mutex<Pace>,
}

/// How long a transaction may last: as the job says, or else `usual`, or what librdkafka needs for the job's other times.
pub(super) fn transaction_time(connection: &Connection, usual: Duration) -> Duration {
    let time = |name: &str| connection.number(name).map(Duration::from_millis);
    let others = ["socket.timeout.ms", "message.timeout.ms"].into_iter().filter_map(time);
    time("transaction.timeout.ms").unwrap_or_else(|| others.fold(usual, Duration::max))
}

impl Sender {
    /// One that writes in transactions under this id, each of which may last `time`.
    pub fn transactional(
        connection: &Connection,
        rules: Rules,
        id: &str,
        time: Duration,
        more: &[(&str, &str)],
    ) -> Result<Self, Fault> {
        let fixed = [("transactional.id", id), ("transaction.timeout.ms", &time.as_millis().to_string())];
        Self::new(connection, rules, &[&fixed, more].concat())
    }

    /// `fixed` are properties that the job cannot change.
    pub fn new(connection: &Connection, rules: Rules, fixed: &[(&str, &str)]) -> Result<Self, Fault> {
        let queue_kib = (rules.max_bytes / 512).max(64 << 10).to_string();
        let defaults = [
            ("enable.idempotence", "true"),
            ("partitioner", "murmur2_random"),
            ("allow.auto.create.topics", "false"),
            ("queue.buffering.max.messages", "200000"),
            ("queue.buffering.max.kbytes", &queue_kib),
        ];
        let mut config = connection.config(&defaults, fixed);
        // librdkafka never splits a batch that a broker finds too large. It makes none larger than this.
        config.set("message.max.bytes", rules.max_bytes.max(1000).to_string());
        let asked_bytes = config.get("batch.size").and_then(|bytes| bytes.parse().ok());
        config.set("batch.size", rules.max_bytes.min(asked_bytes.unwrap_or(1_000_000)).max(1).to_string());
        // A message that is larger than the whole queue would find it full for ever.
        let least_kib = rules.max_bytes.div_ceil(1024);
        let asked_kib = config.get("queue.buffering.max.kbytes").and_then(|kib| kib.parse::<usize>().ok());
        if asked_kib.is_some_and(|kib| kib < least_kib) {
            config.set("queue.buffering.max.kbytes", least_kib.to_string());
        }
        if config.get("transactional.id").is_none() && config.get("message.timeout.ms").is_none() {
            config.set("message.timeout.ms", "60000");
        }
        let deliveries = Deliveries {
            context: connection.context(),
            undelivered_bytes: std::array::from_fn(|_| AtomicUsize::new(0)),
            delivered_bytes: AtomicUsize::new(0),
            first_failure: Mutex::default(),
        };
        let producer = connection.create(&config, deliveries, BaseProducer::client)?;
        Ok(Self { producer, connection: connection.clone(), rules, pace: Mutex::new(Pace::new(Instant::now())) })
    }

    /// Queues the first messages of a parcel, and leaves the rest. It blocks while the queue is full.
    pub fn send_some(&self, topic: &str, parcel: &mut &[u8], lane: usize) -> Result<(), Fault> {
        let mut memory = 0;
        while !parcel.is_empty() && memory < RUN_BYTES {
            let rest_bytes = parcel.len();
            let message = Message::take(parcel).ok_or_else(malformed)?;
            self.send_one(topic, None, message, rest_bytes - parcel.len(), lane)?;
            memory += rest_bytes - parcel.len() + MESSAGE_OVERHEAD_BYTES;
        }
        self.poll();
        self.check()
    }

    /// How much may be on its way: see [`Pace`].
    pub fn room_bytes(&self) -> usize {
        self.pace.lock().room(self.producer.context().delivered_bytes.load(Ordering::Relaxed), Instant::now())
    }

    /// Waits until no more than that is.
    pub fn keep_pace(&self) -> Result<(), Fault> {
        let began = Instant::now();
        while self.undelivered_bytes() > self.room_bytes() {
            self.wait(began)?;
        }
        Ok(())
    }

    /// Queues one message of this many bytes. Without a partition, its key chooses one.
    #[inline]
    pub fn send_one(
        &self,
        topic: &str,
        partition: Option<i32>,
        Message { timestamp, key, value, headers }: Message<'_>,
        bytes: usize,
        lane: usize,
    ) -> Result<(), Fault> {
        self.rules.check_size(bytes).map_err(Fault::lasting)?;
        let headers = (!headers.is_empty()).then(|| {
            let all = OwnedHeaders::new_with_capacity(headers.len());
            headers.iter().fold(all, |all, &(key, value)| all.insert(Header { key, value: Some(value) }))
        });
        let memory = bytes + MESSAGE_OVERHEAD_BYTES;
        let delivery_opaque = memory * LANES + lane;
        let mut record = BaseRecord { topic, partition, payload: value, key, timestamp, headers, delivery_opaque };
        self.producer.context().undelivered_bytes[lane].fetch_add(memory, Ordering::Relaxed);
        let mut began = None;
        while let Err((error, unsent)) = self.producer.send(record) {
            if error.rdkafka_error_code() != Some(Code::QueueFull) {
                self.poll();
                self.producer.context().first_failure.lock().get_or_insert((topic.into(), error));
            }
            self.wait(*began.get_or_insert_with(Instant::now))?;
            record = unsent;
        }
        Ok(())
    }

    pub fn begin(&self) -> Result<(), Fault> {
        self.producer.begin_transaction().map_err(|error| self.fault("cannot begin a transaction", &error))
    }

    /// Waits until a lane's messages are delivered. Each fails in the end, at `message.timeout.ms`.
    pub fn drain(&self, lane: usize) -> Result<(), Fault> {
        let began = Instant::now();
        while self.producer.context().undelivered_bytes[lane].load(Ordering::Acquire) > 0 {
            self.wait(began)?;
        }
        self.check()
    }

    pub fn undelivered_bytes(&self) -> usize {
        self.producer.context().undelivered_bytes.iter().map(|bytes| bytes.load(Ordering::Relaxed)).sum()
    }

    /// Takes the delivery reports, logs and errors that are waiting.
    pub fn poll(&self) {
        self.producer.context().context.drain(|| self.producer.poll(Duration::ZERO));
    }

    /// Fails once any message has.
    pub fn check(&self) -> Result<(), Fault> {
        let failure = self.producer.context().first_failure.lock().clone();
        failure
            .map_or(Ok(()), |(topic, error)| Err(self.fault(&format!("cannot write to the topic `{topic}`"), &error)))
    }

    pub fn warn_if_slow(&self, waiting_since: Instant) {
        let waited = waiting_since.elapsed();
        if waited > SLOW {
            let message = format_args!(
                "the sink has waited {} s for an answer, by an outage or a quota; trying again",
                waited.as_secs()
            );
            self.connection.reporter().warn("slow sink", message);
        }
    }

    fn wait(&self, since: Instant) -> Result<(), Fault> {
        self.check()?;
        self.warn_if_slow(since);
        // The library's own wait lasts its whole timeout, and spins for the last millisecond.
        thread::sleep(Duration::from_millis(1));
        self.poll();
        Ok(())
    }

    pub fn fault(&self, doing: &str, error: &KafkaError) -> Fault {
        // Once it has failed for good, its other errors only follow from that.
        let fatal = self.producer.client().fatal_error().map(|(code, _)| KafkaError::MessageProduction(code));
        let error = fatal.as_ref().unwrap_or(error);
        let fault = self.connection.reporter().fault(doing, error);
        match error.rdkafka_error_code() {
            // After a restart, a stale process finds that it has lost the checkpoints too, and stops.
            Some(Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch) => Fault::passing(format!(
                "{doing}: the producer was fenced, either because a transaction timed out or by another process with \
                 the same `transactional-id`"
            )),
            // The topic's limit may have been lowered, and a restart reads it again.
            Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge) => Fault::passing(fault.message),
            _ => fault,
        }
    }
}

/// Makes a call that blocks, and meanwhile polls its client, so that the cause of a long wait is logged.
pub(super) fn while_polling<T>(poll: impl Fn() + Sync, call: impl FnOnce() -> T) -> T {
    let is_over = AtomicBool::new(false);
    let result = thread::scope(|scope| {
        let poller = thread::Builder::new().name("kafka-poll".into()).spawn_scoped(scope, || {
            while !is_over.load(Ordering::Acquire) {
                poll();
                thread::park_timeout(Duration::from_millis(10));
            }
        });
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(call));
        is_over.store(true, Ordering::Release);
        // Without the thread, the cause is only logged later.
        poller.iter().for_each(|poller| poller.thread().unpark());
        result
    });
    poll();
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
