//! The requests that a source makes beside its fetches. Each waits for its answer, so no task makes one.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::metadata::Metadata;
use rdkafka::{Offset, TopicPartitionList};
use regex_lite::Regex;
use wasmill_engine::fault::Fault;
use wasmill_plan::Topics;
use xxhash_rust::xxh3::xxh3_64;

use super::partition::Partition;
use crate::kafka::{Connection, Context, drain};

const REQUEST_TIME: Duration = Duration::from_secs(10);
/// The first attempts are short, so that a refused login is told at once.
const CONNECT_TIMES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(7)];
const LISTING_TIME: Duration = Duration::from_secs(4);
const MAX_PARTITIONS: usize = 20_000;

/// Which topics a source reads.
pub enum Selection {
    Named(Vec<String>),
    Pattern(Regex),
}

impl Selection {
    pub fn new(topics: &Topics) -> Result<Self, Fault> {
        match topics {
            Topics::Named(names) => Ok(Self::Named(names.clone())),
            // Compiled alone first, so that its own brackets cannot close ours.
            Topics::Pattern(pattern) => Regex::new(pattern)
                .and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
                .map(Self::Pattern)
                .map_err(|error| Fault::refused(format!("`topic-pattern` is not a regular expression: {error}"))),
        }
    }

    pub fn includes(&self, topic: &str) -> bool {
        match self {
            Self::Named(names) => names.iter().any(|name| name == topic),
            Self::Pattern(pattern) => !topic.starts_with("__") && pattern.is_match(topic),
        }
    }
}

pub struct Listing {
    /// In order.
    pub partitions: Vec<Partition>,
    /// One that cannot be read just now.
    pub leaderless: Option<Partition>,
}

pub struct Cluster {
    pub connection: Connection,
    pub selection: Arc<Selection>,
    consumer: BaseConsumer<Context>,
    group: Option<String>,
}

impl Cluster {
    pub fn new(connection: &Connection, group: Option<&str>, selection: Arc<Selection>) -> Result<Self, Fault> {
        // These bound how long a commit waits for an answer, and for a coordinator.
        let defaults = [("socket.timeout.ms", "10000"), ("session.timeout.ms", "10000")];
        let mut fixed = vec![
            ("isolation.level", "read_committed"),
            ("enable.auto.commit", "false"),
            ("allow.auto.create.topics", "false"),
        ];
        fixed.extend(group.map(|group| ("group.id", group)));
        let consumer = connection.create(&connection.config(&defaults, &fixed), connection.context())?;
        Ok(Self { connection: connection.clone(), selection, consumer, group: group.map(str::to_owned) })
    }

    /// Hands the client's logs and errors to the reporter.
    pub fn poll(&self) {
        drain(&self.consumer);
    }

    fn fault(&self, doing: impl std::fmt::Display, error: &KafkaError) -> Fault {
        self.poll();
        self.connection.reporter().fault(doing, error)
    }

    /// Waits for a broker, and gives a hash of the cluster's id.
    pub fn connect(&self) -> Result<u64, Fault> {
        for time in CONNECT_TIMES {
            if let Some(id) = self.consumer.client().fetch_cluster_id(time) {
                return Ok(xxh3_64(id.as_bytes()));
            }
            self.poll();
            self.connection.reporter().rejection().map_or(Ok(()), Err)?;
        }
        // A server that only speaks Kafka's protocol may have no id.
        self.list().map(|_| 0)
    }

    /// The selected partitions that exist now.
    pub fn list(&self) -> Result<Listing, Fault> {
        let fetch = |topic: Option<&str>| {
            self.consumer.fetch_metadata(topic, LISTING_TIME).map_err(|error| self.fault("cannot list topics", &error))
        };
        let answers: Vec<Metadata> = match &*self.selection {
            Selection::Named(names) => names.iter().map(|name| fetch(Some(name))).collect::<Result<_, _>>()?,
            Selection::Pattern(_) => vec![fetch(None)?],
        };
        let mut listing = Listing { partitions: Vec::new(), leaderless: None };
        for topic in answers.iter().flat_map(Metadata::topics).filter(|topic| self.selection.includes(topic.name())) {
            match topic.error().map(Code::from) {
                None => {}
                Some(Code::UnknownTopicOrPartition) => continue,
                Some(code) => {
                    let doing = format!("cannot describe the topic {}", topic.name());
                    return Err(self.fault(doing, &KafkaError::MetadataFetch(code)));
                }
            }
            for described in topic.partitions() {
                let partition = Partition { topic: topic.name().to_owned(), number: described.id() };
                if described.leader() < 0 {
                    listing.leaderless = Some(partition.clone());
                }
                listing.partitions.push(partition);
            }
        }
        if listing.partitions.len() > MAX_PARTITIONS {
            return Err(Fault::lasting(format!(
                "a source reads at most {MAX_PARTITIONS} partitions; select fewer topics"
            )));
        }
        listing.partitions.sort();
        Ok(listing)
    }

    /// Each partition's first offset at a time in milliseconds, or at either end. Absent if all are earlier.
    pub fn offsets_at(&self, partitions: &[Partition], at: Offset) -> Result<Vec<Option<i64>>, Fault> {
        let ask = |list| self.consumer.offsets_for_times(list, REQUEST_TIME);
        offsets(partitions, at, ask).map_err(|error| self.fault("cannot look up offsets", &error))
    }

    /// Each partition's offset in the group, if it has one.
    pub fn committed(&self, partitions: &[Partition]) -> Result<Vec<Option<i64>>, Fault> {
        let ask = |list| self.consumer.committed_offsets(list, REQUEST_TIME);
        offsets(partitions, Offset::Invalid, ask).map_err(|error| self.fault("cannot read the group's offsets", &error))
    }

    /// Commits offsets to the group, and may wait for ever. Nothing rests on them, so a failure is only logged.
    pub fn commit(&self, offsets: &[(Partition, i64)]) {
        let Some(group) = self.group.as_ref().filter(|_| !offsets.is_empty()) else { return };
        let mut list = TopicPartitionList::with_capacity(offsets.len());
        let mut added =
            offsets.iter().map(|(at, next)| list.add_partition(&at.topic, at.number).set_offset(Offset::Offset(*next)));
        let added = added.try_for_each(|outcome| outcome);
        if let Err(error) = added.and_then(|()| self.consumer.commit(&list, CommitMode::Sync)) {
            let why = match error.rdkafka_error_code() {
                Some(Code::UnknownMemberId) => "other consumers are in it".to_owned(),
                code => code.map_or_else(|| error.to_string(), |code| code.to_string()),
            };
            let message = format!("cannot commit offsets to the group {group:?}: {why}; only lag monitors miss them");
            self.connection.reporter().warn("commit", message);
        }
    }
}

fn offsets(
    partitions: &[Partition],
    asked: Offset,
    ask: impl FnOnce(TopicPartitionList) -> KafkaResult<TopicPartitionList>,
) -> KafkaResult<Vec<Option<i64>>> {
    if partitions.is_empty() {
        return Ok(Vec::new());
    }
    let mut list = TopicPartitionList::with_capacity(partitions.len());
    for partition in partitions {
        list.add_partition(&partition.topic, partition.number).set_offset(asked)?;
    }
    // librdkafka may have sorted the list.
    let answer = ask(list)?;
    let mut elements = answer.elements();
    elements.sort_by(|a, b| (a.topic(), a.partition()).cmp(&(b.topic(), b.partition())));
    debug_assert!(partitions.is_sorted() && partitions.len() == elements.len());
    let offset = |offset| if let Offset::Offset(offset) = offset { Some(offset) } else { None };
    elements.iter().map(|element| element.error().map(|()| offset(element.offset()))).collect()
}
