//! The Kafka source. Each partition is a split, whose position is the offset of its next message.
//!
//! No consumer group is joined: the engine deals the partitions, and checkpoints hold the offsets.

mod assignment;
mod cluster;
mod committer;
pub(crate) mod config;
mod decode;
mod describe;
mod envelope;
mod keeper;
mod partition;
mod queue;
mod reader;
mod start;

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use wasmill_api::{
    Admits, Environment, Fault, Footprint, Source, SourceAbilities, SourceConfig, SourceSpec, SplitChange, SplitReader,
    SplitState,
};
use wasmill_formats::protobuf::Protos;
use wasmill_formats::registry::Schemas;

use self::assignment::{Assignment, Presence};
use self::cluster::Brokers;
use self::config::Selection;
use self::decode::Decoder;
use self::keeper::Keeper;
use self::partition::Position;
pub use self::partition::{OLDEST, Partition};
pub use self::queue::{Fetcher, Item, Message, Queue};
use self::reader::{PartitionReader, Terms};
use crate::registry::Registry;
use crate::{Connection, KafkaSource, TopicEnd, TopicStart, Topics};

/// How often subtasks ask for what the keeper has found. That costs no request.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

impl SourceConfig for KafkaSource {
    fn abilities(&self) -> SourceAbilities {
        let (is_bounded, is_change_feed) = (self.end.is_some(), self.format.has_changes);
        SourceAbilities { is_bounded, is_change_feed, ..SourceAbilities::default() }
    }

    fn summary(&self) -> Vec<String> {
        let topics = match &self.topics {
            Topics::Named(names) => names.join(" "),
            Topics::Pattern(pattern) => format!("/{pattern}/"),
        };
        let topics = format!("kafka {topics} at {}", self.client.brokers.label());
        [topics].into_iter().chain(self.end.map(|_| "bounded".to_owned())).chain([self.format.name.into()]).collect()
    }

    fn footprint(&self) -> Footprint {
        let places = match &self.topics {
            Topics::Named(names) => names.iter().cloned().collect(),
            Topics::Pattern(pattern) => [pattern.clone()].into(),
        };
        let end = match self.end {
            None => "unset".into(),
            Some(TopicEnd::Latest) => "latest".into(),
            Some(TopicEnd::TimeMillis(millis)) => format!("{millis} ms since 1970"),
        };
        Footprint { places, layout: vec![("end", end)], path: None }
    }

    fn open(&self, spec: &SourceSpec, environment: &Environment<'_>) -> Result<Arc<dyn Source>, Fault> {
        Ok(Arc::new(TopicSource::new(spec, self, environment)?))
    }

    /// Refuses the properties that its clients would. It connects to nothing.
    fn check(&self, spec: &SourceSpec, environment: &Environment<'_>) -> Result<(), Fault> {
        let source = TopicSource::new(spec, self, environment)?;
        let connection = source.connection.rehearsal();
        Brokers::new(&connection, None, source.selection)?;
        Fetcher::of_source(&connection, 1, self.lost_offsets).map(drop)
    }
}

struct TopicSource {
    spec: SourceSpec,
    declared: KafkaSource,
    connection: Connection,
    selection: Arc<Selection>,
    schemas: Option<Arc<Schemas>>,
    protos: Option<Protos>,
    admits: Mutex<Option<Admits>>,
    /// Each start of the job's tasks has its own, and so its own clients.
    keeper: Mutex<Option<Arc<Keeper>>>,
    /// For each split, the offsets that lay ahead of it at that start.
    sizes: Mutex<HashMap<String, u64>>,
}

impl TopicSource {
    /// Checks all that can be checked without a connection.
    pub fn new(
        spec: &SourceSpec,
        declared: &KafkaSource,
        &Environment { folder, reveal, .. }: &Environment<'_>,
    ) -> Result<Self, Fault> {
        let registry =
            declared.registry.as_ref().map(|registry| Registry::new(registry, folder, reveal)).transpose()?;
        let topics = Self {
            spec: spec.clone(),
            declared: declared.clone(),
            connection: Connection::new(&declared.client, folder, reveal)?,
            selection: Arc::new(Selection::new(&declared.topics).map_err(Fault::refused)?),
            schemas: registry.map(|registry| Schemas::new(Arc::new(registry))),
            protos: declared.protobuf.as_ref().map(|it| it.load(folder)).transpose()?,
            admits: Mutex::default(),
            keeper: Mutex::default(),
            sizes: Mutex::default(),
        };
        topics.decoder("", Waker::noop())?;
        Ok(topics)
    }

    fn decoder(&self, topic: &str, waker: &Waker) -> Result<Decoder, Fault> {
        Decoder::new(&self.spec, &self.declared, self.schemas.as_ref(), self.protos.as_ref(), topic, waker)
    }

    /// Whether a new partition's rows could be late.
    fn is_timed(&self) -> bool {
        self.spec.event_time.is_some() && self.declared.end.is_none()
    }

    fn keeper(&self) -> Result<Arc<Keeper>, Fault> {
        self.keeper.lock().clone().ok_or_else(|| Fault::passing("the source has not begun"))
    }
}

impl Source for TopicSource {
    fn restrict(&self, admits: Admits) {
        *self.admits.lock() = Some(admits);
    }

    fn begin(&self, restored: Vec<SplitState>) -> Result<Vec<SplitState>, Fault> {
        self.keeper.lock().take().into_iter().for_each(|keeper| keeper.stop());
        let KafkaSource { group, start, lost_offsets, end, .. } = &self.declared;
        let group = group.as_deref().filter(|_| [Some(*start), *lost_offsets].contains(&Some(TopicStart::Committed)));
        let cluster = Brokers::new(&self.connection, group, self.selection.clone())?;
        let begun = start::begin(&cluster, &self.spec, &self.declared, restored)?;
        let assignment = Assignment {
            partitions: begun.partitions.into_iter().map(|(it, origin)| (it, Presence::Listed(origin))).collect(),
            adds: end.is_none(),
            is_timed: self.is_timed(),
            admits: self.admits.lock().clone(),
            ..Assignment::default()
        };
        *self.sizes.lock() = begun.sizes;
        *self.keeper.lock() = Some(Keeper::start(cluster, &self.declared, assignment)?);
        Ok(begun.splits)
    }

    fn splits(&self, _parallelism: usize, _known: &[&str]) -> Result<Vec<String>, Fault> {
        Ok(self.keeper()?.assignment().partitions.keys().map(Partition::to_string).collect())
    }

    fn changes(&self) -> Result<Option<Vec<SplitChange>>, Fault> {
        Ok(Some(std::mem::take(&mut self.keeper()?.assignment().changes)))
    }

    fn memory(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        Some(self.keeper.lock().clone()?)
    }

    fn take_over(&self, memory: Arc<dyn Any + Send + Sync>) {
        *self.keeper.lock() = memory.downcast().ok();
    }

    fn open(&self, split: &str, position: Option<&[u8]>, waker: &Waker) -> Result<Box<dyn SplitReader>, Fault> {
        let partition = Partition::named(split).ok_or_else(wasmill_formats::position::foreign)?;
        let (keeper, is_endless) = (self.keeper()?, self.declared.end.is_none());
        // An endless source's partition has an end once its topic was deleted, and is opened again if that is back.
        let saved = position.map(Position::decode).transpose()?.filter(|saved| !(is_endless && saved.has_ended()));
        let position = saved.unwrap_or_else(|| match keeper.assignment().partitions.get(&partition) {
            Some(&Presence::Listed(origin)) => Position::oldest(origin),
            _ => Position::oldest(Default::default()),
        });
        let (end_millis, may_go) =
            (start::end_millis(&self.declared), is_endless && matches!(self.declared.topics, Topics::Pattern(_)));
        let (terms, decoder) =
            (Terms { end_millis, is_gated: self.is_timed(), may_go }, self.decoder(&partition.topic, waker)?);
        let size = self.size(split).unwrap_or(0);
        Ok(Box::new(PartitionReader::open(partition, position, size, terms, decoder, keeper, waker)?))
    }

    /// Neighbouring partitions go to neighbouring tasks.
    fn home(&self, split: &str) -> u64 {
        let place = |it: Partition| (xxhash_rust::xxh3::xxh3_64(it.topic.as_bytes()) >> 32) + it.number as u64;
        Partition::named(split).map_or(0, place)
    }

    fn interleaves(&self) -> bool {
        true
    }

    fn prefetches(&self) -> bool {
        true
    }

    fn watch_interval(&self) -> Option<Duration> {
        self.declared.end.is_none().then(|| self.declared.watch.min(LOOK_INTERVAL))
    }

    fn size(&self, split: &str) -> Option<u64> {
        self.sizes.lock().get(split).copied()
    }

    fn checkpointed(&self, splits: &mut dyn Iterator<Item = SplitState>, is_last: bool) {
        let Some(keeper) = self.keeper.lock().clone() else { return };
        let offset = |split: SplitState| {
            let position = Position::decode(split.position.as_ref()?).ok()?;
            let is_deleted = self.declared.end.is_none() && position.has_ended();
            Some((Partition::named(&split.name)?, position)).filter(|_| position.next >= 0 && !is_deleted)
        };
        if self.declared.group.is_some() {
            keeper.commit(splits.filter_map(offset).collect());
        }
        if is_last {
            keeper.stop();
        }
    }
}
