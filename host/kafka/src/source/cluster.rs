//! The requests that a source makes beside its fetches. Each waits for its answer, so no task makes one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use wasmill_api::Fault;

use super::config::Selection;
use super::describe::{cluster_id, describe};
use super::partition::{Origin, Partition};
use crate::{Connection, PlainConsumer};

const REQUEST_TIME: Duration = Duration::from_secs(10);
/// The first attempts are short, so that a refused login is told at once.
const CONNECT_TIMES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(7)];
const LISTING_TIME: Duration = Duration::from_secs(4);
const MAX_PARTITIONS: usize = 20_000;

pub struct Listing {
    pub partitions: BTreeMap<Partition, Origin>,
    /// One that cannot be read just now.
    pub leaderless: Option<Partition>,
}

pub struct Brokers {
    pub connection: Connection,
    pub selection: Arc<Selection>,
    pub consumer: PlainConsumer,
    group: Option<String>,
}

fn consumer(connection: &Connection, group: Option<&str>, isolation: &str) -> Result<PlainConsumer, Fault> {
    // These bound how long a commit waits for an answer, and for a coordinator.
    let defaults = [("socket.timeout.ms", "10000"), ("session.timeout.ms", "10000")];
    let mut fixed =
        vec![("isolation.level", isolation), ("enable.auto.commit", "false"), ("allow.auto.create.topics", "false")];
    fixed.extend(group.map(|group| ("group.id", group)));
    connection.consumer(&defaults, &fixed)
}

impl Brokers {
    pub fn new(connection: &Connection, group: Option<&str>, selection: Arc<Selection>) -> Result<Self, Fault> {
        let consumer = consumer(connection, group, "read_committed")?;
        Ok(Self { connection: connection.clone(), selection, consumer, group: group.map(str::to_owned) })
    }

    /// Waits a while for a broker, and fails if it turns the login down.
    pub fn connect(&self) -> Result<(), Fault> {
        for time in CONNECT_TIMES {
            if cluster_id(&self.consumer, time).is_some() {
                break;
            }
            self.consumer.check_login()?;
        }
        Ok(())
    }

    /// The selected partitions that exist now.
    pub fn list(&self) -> Result<Listing, Fault> {
        let unlisted = |error: KafkaError| self.consumer.fault("cannot list topics", &error);
        let names = self.topics().map_err(unlisted)?;
        let topics = if names.is_empty() { Ok(Vec::new()) } else { describe(&self.consumer, &names, LISTING_TIME) };
        let topics = topics.map_err(|code| {
            // That request goes to the broker last known as the controller. This one finds out if it is another now.
            self.consumer.fetch_metadata(Some(&names[0]), CONNECT_TIMES[0]).ok();
            unlisted(KafkaError::MetadataFetch(code))
        })?;
        // Each answer updates it. A server that only speaks Kafka's protocol may have none.
        let cluster = cluster_id(&self.consumer, Duration::ZERO).unwrap_or(0);
        let mut listing = Listing { partitions: BTreeMap::new(), leaderless: None };
        for topic in topics {
            if let Some(code) = topic.error.filter(|code| *code != Code::UnknownTopicOrPartition) {
                let doing = format!("cannot describe the topic {}", topic.name);
                return Err(self.consumer.fault(doing, &KafkaError::MetadataFetch(code)));
            }
            for (number, has_leader) in topic.partitions {
                let partition = Partition { topic: topic.name.clone(), number };
                if !has_leader {
                    listing.leaderless = Some(partition.clone());
                }
                listing.partitions.insert(partition, Origin { cluster, topic: topic.id });
            }
        }
        if listing.partitions.len() > MAX_PARTITIONS {
            return Err(Fault::lasting(format!(
                "a source reads at most {MAX_PARTITIONS} partitions; select fewer topics"
            )));
        }
        Ok(listing)
    }

    fn topics(&self) -> KafkaResult<Vec<String>> {
        if let Selection::Named(names) = &*self.selection {
            return Ok(names.clone());
        }
        let all = self.consumer.fetch_metadata(None, LISTING_TIME)?;
        let names = all.topics().iter().map(|topic| topic.name().to_owned());
        Ok(names.filter(|name| self.selection.includes(name)).collect())
    }

    /// Each partition's first offset at a time in milliseconds, or at either end. Absent if all are earlier.
    ///
    /// It sees nothing behind an open transaction. And it may find a marker, which has the time of its commit.
    pub fn offsets_at(&self, partitions: &[Partition], at: Offset) -> Result<Vec<Option<i64>>, Fault> {
        self.offsets_by(&self.consumer, partitions, at)
    }

    /// Each partition's end, open transactions included.
    pub fn high_watermarks(&self, partitions: &[Partition]) -> Result<Vec<Option<i64>>, Fault> {
        self.offsets_by(&consumer(&self.connection, None, "read_uncommitted")?, partitions, Offset::End)
    }

    fn offsets_by(
        &self,
        consumer: &PlainConsumer,
        partitions: &[Partition],
        at: Offset,
    ) -> Result<Vec<Option<i64>>, Fault> {
        let ask = |list| consumer.offsets_for_times(list, REQUEST_TIME);
        offsets(partitions, at, ask).map_err(|error| self.consumer.fault("cannot look up offsets", &error))
    }

    /// Each partition's offset in the group, if it has one.
    pub fn committed(&self, partitions: &[Partition]) -> Result<Vec<Option<i64>>, Fault> {
        let ask = |list| self.consumer.group_offsets(&list, REQUEST_TIME);
        offsets(partitions, Offset::Invalid, ask)
            .map_err(|error| self.consumer.fault("cannot read the group's offsets", &error))
    }

    /// Commits offsets to the group, and may wait for ever. Nothing rests on them, so a failure is only logged.
    ///
    /// `is_first` holds until one has succeeded, and again after one has failed.
    pub fn commit(&self, offsets: &[(Partition, i64)], is_first: &mut bool) {
        let Some(group) = self.group.as_ref().filter(|_| !offsets.is_empty()) else { return };
        let mut list = TopicPartitionList::with_capacity(offsets.len());
        let mut added =
            offsets.iter().map(|(at, next)| list.add_partition(&at.topic, at.number).set_offset(Offset::Offset(*next)));
        let added = added.try_for_each(|outcome| outcome);
        // Without the right to the group a commit would never end, and this look does.
        let may_commit = |()| {
            if std::mem::take(is_first) { self.consumer.group_offsets(&list, REQUEST_TIME).map(drop) } else { Ok(()) }
        };
        if let Err(error) = added.and_then(may_commit).and_then(|()| self.consumer.commit(&list, CommitMode::Sync)) {
            *is_first = true;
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
