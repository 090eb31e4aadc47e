//! Decides where each partition begins and ends, when a job's tasks start.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rdkafka::Offset;
use wasmill_api::{Fault, SourceSpec, SplitState};

use super::cluster::Brokers;
use super::config::Selection;
use super::partition::{MOVE_OFFSETS, NO_END, OLDEST, Origin, Partition, Position};
use crate::{KafkaSource, TopicEnd, TopicStart, Topics};

/// A finished split, which records that `start` was applied while a pattern had no topic.
const BEGUN_EMPTY: &str = "(no topic)";

pub struct Begun {
    pub splits: Vec<SplitState>,
    /// For each split, the offsets that lie ahead of it now.
    pub sizes: HashMap<String, u64>,
    pub partitions: BTreeMap<Partition, Origin>,
}

/// One partition's offsets now.
struct Extent {
    origin: Origin,
    oldest: i64,
    /// Where its first open transaction starts, or else its end.
    stable: i64,
    /// Its end, if that is needed; or else the same.
    high: i64,
    committed: Option<i64>,
    /// No message of the time `start`, or `end`, or later, lies before these. Absent if there is none yet.
    at_start: Option<i64>,
    at_end: Option<i64>,
}

fn extents(
    cluster: &Brokers,
    listed: &BTreeMap<Partition, Origin>,
    start: TopicStart,
    declared: &KafkaSource,
) -> Result<Vec<Extent>, Fault> {
    let partitions: Vec<Partition> = listed.keys().cloned().collect();
    let whole = |offsets: Vec<Option<i64>>| {
        let offsets: Option<Vec<i64>> = offsets.into_iter().collect();
        offsets.ok_or_else(|| Fault::passing("a broker has left out a partition's offsets"))
    };
    let none = || Ok(vec![None; partitions.len()]);
    let at_time =
        |millis: Option<i64>| millis.map_or_else(none, |it| cluster.offsets_at(&partitions, Offset::Offset(it)));
    let start_time = if let TopicStart::TimeMillis(millis) = start { Some(millis) } else { None };
    // A time after every message stands for the end, so that is looked up first: no message can fall between.
    let oldest = whole(cluster.offsets_at(&partitions, Offset::Beginning)?)?;
    let stable = whole(cluster.offsets_at(&partitions, Offset::End)?)?;
    let needs_high = start_time.is_some() || declared.end.is_some() || declared.lost_offsets.is_some();
    let high = if needs_high { whole(cluster.high_watermarks(&partitions)?)? } else { stable.clone() };
    let needs_group = [Some(start), declared.lost_offsets].contains(&Some(TopicStart::Committed));
    let committed = if needs_group { cluster.committed(&partitions)? } else { none()? };
    let (at_start, at_end) = (at_time(start_time)?, at_time(end_millis(declared))?);
    let extent = |(at, &origin): (usize, _)| Extent {
        origin,
        oldest: oldest[at],
        stable: stable[at],
        high: high[at],
        committed: committed[at],
        at_start: at_start[at],
        at_end: at_end[at],
    };
    Ok(listed.values().enumerate().map(extent).collect())
}

pub fn end_millis(declared: &KafkaSource) -> Option<i64> {
    if let Some(TopicEnd::TimeMillis(millis)) = declared.end { Some(millis) } else { None }
}

impl Extent {
    /// The reader itself meets the times of `start` and `end`.
    fn position(&self, start: TopicStart, declared: &KafkaSource) -> Position {
        let (next, seeks) = match start {
            TopicStart::Earliest => (self.oldest, None),
            TopicStart::Latest => (self.stable, None),
            TopicStart::Committed => (self.committed.unwrap_or(self.oldest), None),
            TopicStart::TimeMillis(millis) => (self.at_start.unwrap_or(self.stable), Some((millis, self.high))),
        };
        Position { next, end: declared.end.map_or(NO_END, |_| self.high), origin: self.origin, epoch: None, seeks }
    }

    /// Where a partition goes on from `saved`.
    fn resume(&self, partition: &Partition, mut saved: Position, declared: &KafkaSource) -> Result<Position, Fault> {
        if let Some(change) = saved.origin.change(self.origin, partition) {
            let start = declared.lost_offsets.ok_or_else(|| Fault::refused(format!("{change}. {MOVE_OFFSETS}")))?;
            let position = self.position(start, declared);
            tracing::warn!("{change}. By `lost-offsets` it goes on at offset {}", position.next);
            return Ok(position);
        }
        if saved.next == OLDEST {
            saved.next = self.oldest;
        }
        if let Some(start) = declared.lost_offsets.filter(|_| !(self.oldest..=self.high).contains(&saved.next)) {
            let next = self.position(start, declared).next;
            if !(self.oldest..=self.high).contains(&next) {
                return Err(Fault::refused(format!(
                    "{partition} no longer has offset {}, nor the group's, which is {next}. Give the group one from {} \
                     to {}, or set `lost-offsets` to \"earliest\" or \"latest\"",
                    saved.next, self.oldest, self.high
                )));
            }
            tracing::warn!("{partition} no longer has offset {}. By `lost-offsets` it goes on at {next}", saved.next);
            (saved.next, saved.epoch) = (next, None);
        }
        // The first release ended at what the look-up gave, which may be a marker.
        if saved.origin.topic == 0 && self.at_end == Some(saved.end) {
            saved.end = self.high;
        }
        Ok(Position { origin: self.origin, epoch: saved.epoch.filter(|&(_, after)| after >= self.oldest), ..saved })
    }
}

/// `start` applies only to a source without state. A partition that is new to any other is read whole.
pub fn begin(
    cluster: &Brokers,
    spec: &SourceSpec,
    declared: &KafkaSource,
    restored: Vec<SplitState>,
) -> Result<Begun, Fault> {
    cluster.connect()?;
    let start = if restored.is_empty() { declared.start } else { TopicStart::Earliest };
    let mut partitions = cluster.list()?.partitions;
    let mut restored = still_selected(&cluster.selection, restored);
    forget_gone(declared, &partitions, &mut restored)?;
    check_present(declared, &partitions)?;
    if declared.end.is_some() {
        let topics: BTreeSet<&str> = restored.keys().map(|partition| &*partition.topic).collect();
        partitions.retain(|partition, _| restored.contains_key(partition) || !topics.contains(&*partition.topic));
    }
    let extents = extents(cluster, &partitions, start, declared)?;
    let (mut splits, mut sizes) = (Vec::new(), HashMap::new());
    for (partition, extent) in partitions.keys().zip(extents) {
        let mut split = restored.remove(partition).unwrap_or_else(|| unread(partition.to_string()));
        let position = match split.position.as_deref().map(Position::decode).transpose()? {
            Some(saved) if !saved.has_ended() => extent.resume(partition, saved, declared)?,
            Some(saved) if declared.end.is_some() => saved,
            // Without state, or of a topic that was deleted and is back.
            _ => extent.resume(partition, extent.position(start, declared), declared)?,
        };
        (split.position, split.finished) = (Some(position.encode()), split.finished && position.has_ended());
        let ahead = position.end.min(extent.at_end.unwrap_or(extent.high)).saturating_sub(position.next);
        sizes.insert(split.name.clone(), ahead.max(0) as u64);
        splits.push(split);
    }
    let mut begun = Begun { splits, sizes, partitions };
    warn_of_quiet(spec, declared, &begun);
    if begun.splits.is_empty() {
        tracing::warn!("no topic fits `topic-pattern` yet; one that appears is read from its start");
        begun.splits.push(SplitState { finished: true, ..unread(BEGUN_EMPTY.to_owned()) });
    }
    Ok(begun)
}

fn unread(name: String) -> SplitState {
    SplitState { name, position: None, finished: false, greatest_time: i64::MIN }
}

/// Forgets the partitions of topics that the job no longer names.
fn still_selected(selection: &Selection, restored: Vec<SplitState>) -> BTreeMap<Partition, SplitState> {
    let splits = restored.into_iter().filter_map(|split| Some((Partition::named(&split.name)?, split)));
    let (kept, dropped): (BTreeMap<_, _>, _) = splits.partition(|(partition, _)| selection.includes(&partition.topic));
    for topic in dropped.keys().map(|partition| &partition.topic).collect::<BTreeSet<_>>() {
        tracing::warn!("the topic {topic} is no longer read, so its offsets are forgotten");
    }
    kept
}

/// Refuses to forget a partition that was not read to its end, unless the job allows it.
fn forget_gone(
    declared: &KafkaSource,
    partitions: &BTreeMap<Partition, Origin>,
    restored: &mut BTreeMap<Partition, SplitState>,
) -> Result<(), Fault> {
    for (gone, split) in restored.extract_if(.., |partition, _| !partitions.contains_key(partition)) {
        let loss = format!("the partition {gone} is gone, and may have had messages that were not read");
        match split.position.as_deref().map(Position::decode).transpose()? {
            Some(position) if position.has_ended() => {}
            _ if declared.lost_offsets.is_some() => tracing::warn!("{loss}. By `lost-offsets` it is forgotten"),
            _ => {
                return Err(Fault::refused(format!(
                    "{loss}. If its topic was deleted on purpose, take that out of `topic` or `topic-pattern`. {MOVE_OFFSETS}"
                )));
            }
        }
    }
    Ok(())
}

fn check_present(declared: &KafkaSource, partitions: &BTreeMap<Partition, Origin>) -> Result<(), Fault> {
    let topics: BTreeSet<&str> = partitions.keys().map(|partition| &*partition.topic).collect();
    if let Topics::Named(names) = &declared.topics
        && let Some(name) = names.iter().find(|name| !topics.contains(name.as_str()))
    {
        return Err(Fault::refused(format!("there is no topic {name}; create it, or correct `topic`")));
    }
    if topics.is_empty() && declared.end.is_some() {
        return Err(Fault::refused("no topic fits `topic-pattern`, which is a regular expression for a whole name"));
    }
    Ok(())
}

/// The commonest reason why a job on Kafka fires no window.
fn warn_of_quiet(spec: &SourceSpec, declared: &KafkaSource, begun: &Begun) {
    let waits_for_all = declared.end.is_none() && spec.event_time.as_ref().is_some_and(|it| it.idle_after.is_none());
    let is_quiet = |split: &&SplitState| split.greatest_time == i64::MIN && begun.sizes[&split.name] == 0;
    let has_others = begun.sizes.values().any(|&size| size > 0);
    if let Some(quiet) = begun.splits.iter().find(is_quiet).filter(|_| waits_for_all && has_others) {
        tracing::warn!(
            "{} has no message yet, and holds event time back until it has one; if it may stay quiet, set \
             `event-time.idle-after`",
            quiet.name
        );
    }
}
