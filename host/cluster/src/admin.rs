//! Creates, checks, purges and deletes a job's topics.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use itertools::Itertools;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use wasmill_api::Fault;
use wasmill_kafka::{Client, Connection, Context, PlainConsumer, Transactor};

const REQUEST_TIME: Duration = Duration::from_secs(20);
/// The first attempts are short, so that a refused login is told at once.
const METADATA_TIMES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(3), Duration::from_secs(10)];
/// Managed services allow no more. A batch's header is part of [`Transactor::MAX_MESSAGE_BYTES`].
const MAX_MESSAGE: (&str, &str) = ("max.message.bytes", "8388608");
const _: () = assert!(Transactor::MAX_MESSAGE_BYTES == 8_388_608);

/// A topic's settings. The last only saves time or space, and a policy may forbid it.
type TopicSettings = &'static [(&'static str, &'static str)];

/// Keeps the last message of each key. A joining worker reads all that is not yet compacted, so segments are short.
pub(crate) const COMPACTED: TopicSettings = &[("cleanup.policy", "compact"), MAX_MESSAGE, ("segment.ms", "600000")];

/// Keeps all messages, until they are purged. Only whole segments free any space.
pub(crate) const PURGED: TopicSettings = &[
    ("cleanup.policy", "delete"),
    ("retention.ms", "-1"),
    ("retention.bytes", "-1"),
    MAX_MESSAGE,
    ("segment.bytes", "67108864"),
];

pub(crate) struct Admin {
    client: Client<AdminClient<Context>>,
    /// Unlike `client` it can be polled, which tells why a connection fails.
    pub asker: PlainConsumer,
    replication_factor: Option<u16>,
}

impl Admin {
    pub fn new(connection: &Connection, replication_factor: Option<u16>) -> Result<Self, Fault> {
        let config = connection.config(&[], &[("allow.auto.create.topics", "false")]);
        Ok(Self {
            client: connection.create(&config, connection.context(), AdminClient::inner)?,
            asker: connection.create(&config, connection.context(), BaseConsumer::client)?,
            replication_factor,
        })
    }

    /// How many partitions a topic has, if it exists.
    pub fn partitions(&self, topic: &str) -> Result<Option<usize>, Fault> {
        let mut error = KafkaError::Canceled;
        for time in METADATA_TIMES {
            match self.asker.fetch_metadata(Some(topic), time) {
                Ok(metadata) => match metadata.topics().first().map(|found| (found, found.error().map(Code::from))) {
                    None | Some((_, Some(Code::UnknownTopicOrPartition))) => return Ok(None),
                    Some((found, None)) => return Ok(Some(found.partitions().len())),
                    Some((_, Some(code))) => error = KafkaError::MetadataFetch(code),
                },
                Err(failure) => error = failure,
            }
            self.asker.check_login()?;
        }
        Err(self.asker.fault(format!("cannot describe the topic `{topic}`"), &error))
    }

    /// Creates a topic unless it exists, and waits until it can be seen.
    pub fn create(&self, topic: &str, partitions: usize, all: TopicSettings) -> Result<(), Fault> {
        let doing = format!("cannot create the topic `{topic}`");
        let create = |settings: &[(&str, &str)]| {
            let replicas = TopicReplication::Fixed(self.replication_factor.map_or(-1, i32::from));
            let new = NewTopic::new(topic, partitions as i32, replicas);
            let new = settings.iter().fold(new, |new, (key, value)| new.set(key, value));
            let answers = block_on(self.client.create_topics([&new], &options()));
            let answer = answers.map_err(|error| self.asker.fault(&doing, &error))?.pop();
            Ok::<_, Fault>(answer.and_then(Result::err).map(|(_, code)| code))
        };
        let needed = &all[..all.len() - 1];
        let failure = match create(all)? {
            Some(Code::PolicyViolation | Code::InvalidConfig) => create(needed)?,
            other => other,
        };
        match failure {
            None | Some(Code::TopicAlreadyExists) => {}
            Some(Code::InvalidReplicationFactor) => {
                return Err(Fault::refused(format!(
                    "{doing}: there are too few brokers; lower `cluster.replication-factor`"
                )));
            }
            Some(Code::PolicyViolation | Code::InvalidConfig) => {
                let settings = needed.iter().map(|(key, value)| format!("{key}={value}")).join(", ");
                return Err(Fault::refused(format!(
                    "{doing}: the brokers' policy does not allow its name, its {partitions} partitions, its \
                     `cluster.replication-factor`, or one of {settings}"
                )));
            }
            Some(code) => return Err(self.asker.fault(&doing, &KafkaError::Global(code))),
        }
        let began = Instant::now();
        while self.partitions(topic)?.is_none() {
            if began.elapsed() > REQUEST_TIME {
                return Err(self.asker.fault(&doing, &KafkaError::Global(Code::RequestTimedOut)));
            }
            thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    /// Refuses a run whose topics are not as it made them.
    pub fn verify(&self, topics: &BTreeMap<String, usize>) -> Result<(), Fault> {
        for (topic, &expected) in topics {
            let problem = match self.partitions(topic)? {
                Some(found) if found == expected => continue,
                Some(found) => format!("has {found} partitions, not the {expected} that the job gave it"),
                None => "is gone, and with it a part of the job's state".to_owned(),
            };
            return Err(Fault::refused(format!("the topic `{topic}` {problem}; start again with --fresh")));
        }
        Ok(())
    }

    /// Deletes those of the topics that exist.
    pub fn delete(&self, topics: &[&str]) -> Result<(), Fault> {
        let doing = "cannot delete the topics of the earlier run";
        let answers =
            block_on(self.client.delete_topics(topics, &options())).map_err(|error| self.asker.fault(doing, &error))?;
        let mut codes = answers.into_iter().filter_map(Result::err).map(|(_, code)| code);
        let failure = codes.find(|code| *code != Code::UnknownTopicOrPartition);
        failure.map_or(Ok(()), |code| Err(self.asker.fault(doing, &KafkaError::Global(code))))
    }

    /// Removes what lies before each offset, given with its topic and partition.
    pub fn purge(&self, before: &[(String, usize, i64)]) -> Result<(), Fault> {
        let purge = || {
            let mut list = TopicPartitionList::new();
            for (topic, partition, offset) in before {
                list.add_partition_offset(topic, *partition as i32, Offset::Offset(*offset))?;
            }
            let answers = block_on(self.client.delete_records(&list, &options()))?;
            answers.elements().iter().try_for_each(|answer| answer.error())
        };
        purge().map_err(|error| self.asker.fault("cannot purge a repartition topic", &error))
    }

    /// Whether a group has members.
    pub fn is_in_use(&self, group: &str) -> Result<bool, Fault> {
        let listed = self.asker.fetch_group_list(Some(group), REQUEST_TIME);
        let listed =
            listed.map_err(|error| self.asker.fault(format!("cannot describe the group `{group}`"), &error))?;
        Ok(listed.groups().iter().any(|found| !matches!(found.state(), "Empty" | "Dead" | "")))
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(REQUEST_TIME)).operation_timeout(Some(REQUEST_TIME))
}
