//! A partition's name as a split, and its saved position. docs/kafka.md describes both.

use std::fmt;

use wasmill_engine::fault::Fault;

use crate::read::position::{self, Kind};

/// What Kafka calls the oldest offset of a partition, whatever that is.
pub const OLDEST: i64 = -2;
pub const NO_END: i64 = i64::MAX;

/// The way on for a job whose saved offsets cannot be used.
pub const MOVE_OFFSETS: &str = "To go on with the other steps' state, set the group's offsets to where reading should \
     resume, and run once with `start = \"committed\"` and `--drop-state` for this step; or start again with --fresh";

/// One partition of a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    /// The topic's name.
    pub topic: String,
    /// From 0.
    pub number: i32,
}

impl Partition {
    /// The partition that a split's name stands for.
    pub fn named(split: &str) -> Option<Self> {
        let (topic, number) = split.rsplit_once('/')?;
        Some(Self { topic: topic.to_owned(), number: number.parse().ok().filter(|number| *number >= 0)? })
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.number)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Position {
    /// The next offset to read, or [`OLDEST`].
    pub next: i64,
    /// The first offset not to read, or [`NO_END`].
    pub end: i64,
    /// A hash of the id of the cluster whose offsets these are, or 0 if that is not known.
    pub cluster_id: u64,
}

impl Position {
    /// Where a partition that has appeared while the job runs begins.
    pub fn oldest(cluster_id: u64) -> Self {
        Self { next: OLDEST, end: NO_END, cluster_id }
    }

    pub fn encode(self) -> Vec<u8> {
        position::encode(Kind::Kafka, &[self.next as u64, self.end as u64, self.cluster_id])
    }

    pub fn decode(saved: &[u8]) -> Result<Self, Fault> {
        let [next, end, cluster_id] = position::decode(Kind::Kafka, saved)?;
        Ok(Self { next: next as i64, end: end as i64, cluster_id })
    }
}
