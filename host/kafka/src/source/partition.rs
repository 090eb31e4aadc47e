//! A partition's name as a split, and its saved position. docs/kafka.md describes both.

use wasmill_api::Fault;
use wasmill_formats::position::{self, Kind};

/// What Kafka calls the oldest offset of a partition, whatever that is.
pub const OLDEST: i64 = -2;
pub const NO_END: i64 = i64::MAX;

/// The way on for a job whose saved offsets cannot be used.
pub const MOVE_OFFSETS: &str = "To go on with all the job's state, run once with `lost-offsets` on this step set to \
     \"earliest\", \"latest\", or \"committed\" for the group's offsets; or start again with --fresh";

/// One partition of a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
#[display("{topic}/{number}")]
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

/// Whose offsets a partition's are: hashes of its cluster's id and its topic's, each 0 if it is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub cluster: u64,
    pub topic: u64,
}

impl Origin {
    pub fn is_of_other_cluster(self, other: Self) -> bool {
        differ(self.cluster, other.cluster)
    }

    /// Says why the offsets that `partition` had here mean nothing `now`.
    pub fn change(self, now: Self, partition: &Partition) -> Option<String> {
        let why = match () {
            () if self.is_of_other_cluster(now) => "are from another cluster; check `brokers`",
            () if differ(self.topic, now.topic) => {
                "are from another topic of that name: it was deleted and made anew, or this is another cluster"
            }
            () => return None,
        };
        Some(format!("the saved offsets of {partition} {why}"))
    }
}

fn differ(a: u64, b: u64) -> bool {
    a != b && a != 0 && b != 0
}

#[derive(Clone, Copy, Debug)]
pub struct Position {
    /// The next offset to read, or [`OLDEST`].
    pub next: i64,
    /// The first offset not to read, or [`NO_END`]. A topic that was read to its end and then deleted has one too.
    pub end: i64,
    pub origin: Origin,
    /// The leader epoch of the last message, and the offset after that one. With them a broker tells a truncation.
    pub epoch: Option<(i32, i64)>,
    /// Until it meets a message of this time in milliseconds, or this offset, it passes messages over.
    pub seeks: Option<(i64, i64)>,
}

impl Position {
    /// Where a partition that has appeared while the job runs begins.
    pub fn oldest(origin: Origin) -> Self {
        Self { next: OLDEST, end: NO_END, origin, epoch: None, seeks: None }
    }

    pub fn has_ended(&self) -> bool {
        self.next >= self.end
    }

    pub fn encode(self) -> Vec<u8> {
        let ((epoch, after), (time, until)) = (self.epoch.unwrap_or((-1, -1)), self.seeks.unwrap_or((-1, -1)));
        let Origin { cluster, topic } = self.origin;
        let [next, end, epoch, after, time, until] =
            [self.next, self.end, epoch.into(), after, time, until].map(i64::cast_unsigned);
        position::encode(Kind::Kafka, &[next, end, cluster, topic, epoch, after, time, until])
    }

    pub fn decode(saved: &[u8]) -> Result<Self, Fault> {
        // The first release stored only three fields.
        let short =
            position::decode(Kind::Kafka, saved).map(|[next, end, cluster]| [next, end, cluster, 0, !0, !0, !0, !0]);
        let [next, end, cluster, topic, rest @ ..] = short.or_else(|_| position::decode::<8>(Kind::Kafka, saved))?;
        let [epoch, after, time, until] = rest.map(u64::cast_signed);
        let (epoch, seeks) = ((epoch >= 0).then_some((epoch as i32, after)), (time >= 0).then_some((time, until)));
        Ok(Self { next: next as i64, end: end as i64, origin: Origin { cluster, topic }, epoch, seeks })
    }
}
