//! The marker, which says how far a run's output is committed.
//!
//! It is the metadata of an offset, in a group that no consumer joins. An offset can be part of a
//! transaction, so the marker moves if and only if the messages beside it are committed.

use rdkafka::consumer::{Consumer, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use wasmill_api::Fault;
use wasmill_api::parcel::{Destination, Position};

use super::sender::PATIENCE;
use crate::Connection;

/// Where one run's output goes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Target {
    /// The transactional id.
    pub id: String,
    pub topic: String,
    pub run: String,
}

impl Target {
    /// Each run has its own, so that none can overwrite the marker of another, or of a savepoint.
    pub fn group(&self) -> String {
        let suffix = format!(".{}", self.run);
        format!("{}{suffix}", self.id.strip_suffix(&suffix).unwrap_or(&self.id))
    }
}

impl Destination for Target {
    /// librdkafka takes names as C strings.
    fn is_valid(&self) -> bool {
        [&self.id, &self.topic, &self.run].iter().all(|name| !name.is_empty() && !name.contains('\0'))
    }
}

#[derive(Serialize, Deserialize)]
struct Marker {
    run: String,
    #[serde(flatten)]
    position: Position,
}

/// The offsets that store a marker at `position`.
pub(super) fn offsets(target: &Target, position: Position) -> KafkaResult<TopicPartitionList> {
    let marker = Marker { run: target.run.clone(), position };
    let mut offsets = TopicPartitionList::new();
    let mut offset = offsets.add_partition(&target.topic, 0);
    offset.set_offset(Offset::Offset(0))?;
    offset.set_metadata(serde_json::to_string(&marker).expect("a marker holds only strings and numbers"));
    Ok(offsets)
}

/// The marker, if there is one. It changes nothing, and does not wait for an open transaction.
pub(super) fn peek(connection: &Connection, target: &Target) -> Result<Option<Position>, Fault> {
    fetch(connection, target, "read_uncommitted").map(|(position, _)| position)
}

/// The marker, and what a transaction needs to move it. With `read_committed` it waits until none still can.
pub(super) fn fetch(
    connection: &Connection,
    target: &Target,
    isolation: &str,
) -> Result<(Option<Position>, ConsumerGroupMetadata), Fault> {
    let group = target.group();
    let fixed = [("group.id", &*group), ("enable.auto.commit", "false"), ("isolation.level", isolation)];
    let consumer = connection.consumer(&[], &fixed)?;
    let mut wanted = TopicPartitionList::new();
    wanted.add_partition(&target.topic, 0);
    let found = consumer.group_offsets(&wanted, PATIENCE);
    let position = found.and_then(|found| {
        let Some(offset) = found.find_partition(&target.topic, 0) else { return Ok(None) };
        match offset.error() {
            Err(KafkaError::OffsetFetch(Code::UnknownTopicOrPartition)) => return Ok(None),
            other => other?,
        }
        let marker = serde_json::from_str::<Marker>(offset.metadata()).ok();
        Ok(marker.filter(|marker| marker.run == target.run).map(|marker| marker.position))
    });
    let doing = format!("cannot read the marker in the group `{group}`");
    let position = position.map_err(|error| connection.reporter().fault(&doing, &error))?;
    Ok((position, consumer.group_metadata().ok_or_else(|| Fault::passing(doing))?))
}
