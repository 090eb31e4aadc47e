//! Decides where each partition begins and ends, when a job's tasks start.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rdkafka::Offset;
use wasmill_engine::control::SplitState;
use wasmill_engine::fault::Fault;
use wasmill_plan::{KafkaSource, SourceSpec, TopicEnd, TopicStart};

use super::cluster::{Cluster, Selection};
use super::partition::{MOVE_OFFSETS, NO_END, OLDEST, Partition, Position};

/// A finished split, which records that `start` was applied while a pattern had no topic.
const BEGUN_EMPTY: &str = "(no topic)";

pub struct Begun {
    pub splits: Vec<SplitState>,
    /// For each split, the offsets that lie ahead of it now.
    pub sizes: HashMap<String, u64>,
    pub cluster_id: u64,
}

/// `start` applies only to a source without state. A partition that is new to any other is read whole.
pub fn begin(
    cluster: &Cluster,
    spec: &SourceSpec,
    declared: &KafkaSource,
    restored: Vec<SplitState>,
) -> Result<Begun, Fault> {
    let cluster_id = cluster.connect()?;
    let start = if restored.is_empty() { declared.start } else { TopicStart::Earliest };
    let mut partitions = cluster.list()?.partitions;
    let mut restored = still_selected(&cluster.selection, restored);
    check_present(&cluster.selection, declared, &partitions, &restored)?;
    if declared.end.is_some() {
        let topics: BTreeSet<&str> = restored.keys().map(|partition| &*partition.topic).collect();
        partitions.retain(|partition| restored.contains_key(partition) || !topics.contains(&*partition.topic));
    }

    let present = |at| {
        let offsets: Option<Vec<i64>> = cluster.offsets_at(&partitions, at)?.into_iter().collect();
        offsets.ok_or_else(|| Fault::passing("a broker has left out a partition's offsets"))
    };
    // A time after every message stands for this end, so it is looked up first: no message can fall between.
    let (oldest, newest) = (present(Offset::Beginning)?, present(Offset::End)?);
    let at_time = |millis| Ok::<_, Fault>(or_else(cluster.offsets_at(&partitions, Offset::Offset(millis))?, &newest));
    let starts = match start {
        TopicStart::Earliest => oldest.clone(),
        TopicStart::Latest => newest.clone(),
        TopicStart::Committed => or_else(cluster.committed(&partitions)?, &oldest),
        TopicStart::TimeMillis(millis) => at_time(millis)?,
    };
    let ends = match declared.end {
        None => vec![NO_END; partitions.len()],
        Some(TopicEnd::Latest) => newest.clone(),
        Some(TopicEnd::TimeMillis(millis)) => at_time(millis)?,
    };

    let mut begun = Begun { splits: Vec::new(), sizes: HashMap::new(), cluster_id };
    for (index, partition) in partitions.iter().enumerate() {
        let mut split = restored.remove(partition).unwrap_or_else(|| unread(partition.to_string()));
        let first = Position { next: starts[index], end: ends[index], cluster_id };
        let mut position = split.position.as_deref().map_or(Ok(first), Position::decode)?;
        if position.cluster_id != cluster_id && position.cluster_id != 0 && cluster_id != 0 {
            return Err(Fault::refused(format!(
                "the saved offsets of {partition} are from another cluster; check `brokers`. {MOVE_OFFSETS}"
            )));
        }
        if position.next == OLDEST {
            position.next = oldest[index];
        }
        split.position = Some(position.encode());
        let ahead = position.end.min(newest[index]).saturating_sub(position.next);
        begun.sizes.insert(split.name.clone(), ahead.max(0) as u64);
        begun.splits.push(split);
    }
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

fn or_else(offsets: Vec<Option<i64>>, others: &[i64]) -> Vec<i64> {
    offsets.into_iter().zip(others).map(|(offset, &other)| offset.unwrap_or(other)).collect()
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

fn check_present(
    selection: &Selection,
    declared: &KafkaSource,
    partitions: &[Partition],
    restored: &BTreeMap<Partition, SplitState>,
) -> Result<(), Fault> {
    if let Some(gone) = restored.keys().find(|partition| partitions.binary_search(partition).is_err()) {
        return Err(Fault::refused(format!(
            "the partition {gone} is gone, and may have had messages that were not read. If its topic was deleted on \
             purpose, take that out of `topic` or `topic-pattern`. {MOVE_OFFSETS}"
        )));
    }
    let topics: BTreeSet<&str> = partitions.iter().map(|partition| &*partition.topic).collect();
    match selection {
        Selection::Named(names) => match names.iter().find(|name| !topics.contains(name.as_str())) {
            Some(name) => Err(Fault::refused(format!("there is no topic {name}; create it, or correct `topic`"))),
            None => Ok(()),
        },
        Selection::Pattern(_) if topics.is_empty() && declared.end.is_some() => {
            Err(Fault::refused("no topic fits `topic-pattern`, which is a regular expression for a whole name"))
        }
        Selection::Pattern(_) => Ok(()),
    }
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
