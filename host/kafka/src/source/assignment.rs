//! What the listings have shown of a source's partitions.
//!
//! A partition may be added at any moment, with rows as old as that moment. So where rows move a watermark, one is
//! given only after a listing that began later than its arrival, and after each new partition has given its first.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;
use std::time::{Duration, Instant};

use wasmill_api::{Admits, SplitChange};

use super::committer::Offsets;
use super::partition::{Origin, Partition, Position};

/// A broker that has just started may not know every topic.
const GONE_AFTER: Duration = Duration::from_secs(5);
/// The time that another task gets to find its new partition, and to commit the first rows.
const FOREIGN_START: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub enum Presence {
    Listed(Origin),
    /// Since when.
    Missing(Instant),
}

impl Presence {
    pub fn is_gone(self) -> bool {
        matches!(self, Self::Missing(since) if since.elapsed() >= GONE_AFTER)
    }
}

#[derive(Default)]
pub struct Assignment {
    pub partitions: BTreeMap<Partition, Presence>,
    /// Whether new partitions are to be read, and whether the others wait for them.
    pub adds: bool,
    pub is_timed: bool,
    /// Present if other tasks read some of the partitions.
    pub admits: Option<Admits>,
    /// What the engine has yet to hear.
    pub changes: Vec<SplitChange>,
    /// The new ones that have given nothing yet, or until when those of other tasks count as such.
    pub newcomers: BTreeSet<Partition>,
    pub held_until: Option<Instant>,
    /// How many listings have begun, and the number of the last that has succeeded.
    pub begun: u64,
    pub listed: u64,
    /// A reader waits for one that has not begun.
    pub is_wanted: bool,
    pub waiting: Vec<Waker>,
}

impl Assignment {
    /// Takes the answer to the listing that began last.
    pub fn record(&mut self, mut listed: BTreeMap<Partition, Origin>) {
        for (partition, presence) in &mut self.partitions {
            *presence = match (listed.remove(partition), *presence) {
                (Some(origin), _) => Presence::Listed(origin),
                (None, Presence::Listed(_)) => Presence::Missing(Instant::now()),
                (None, missing) => missing,
            };
        }
        for (partition, origin) in listed.into_iter().filter(|_| self.adds) {
            let name = partition.to_string();
            match self.admits.as_ref().is_none_or(|admits| admits(&name)) {
                _ if !self.is_timed => {}
                true => _ = self.newcomers.insert(partition.clone()),
                false => self.held_until = Some(Instant::now() + FOREIGN_START),
            }
            // It is known already if its topic was deleted and is back.
            self.changes.extend([SplitChange::Add { name: name.clone(), beside: None }, SplitChange::Reopen(name)]);
            self.partitions.insert(partition, Presence::Listed(origin));
        }
        self.listed = self.begun;
        self.waiting.drain(..).for_each(Waker::wake);
    }

    pub fn is_whole(&self) -> bool {
        self.partitions.values().all(|presence| matches!(presence, Presence::Listed(_)))
    }

    /// The offsets of those positions whose topics are still the ones that were read.
    pub fn still_valid(&self, positions: Vec<(Partition, Position)>) -> Offsets {
        let is_valid = |(partition, position): &(Partition, Position)| matches!(self.partitions.get(partition), Some(&Presence::Listed(now)) if position.origin.change(now, partition).is_none());
        positions.into_iter().filter(is_valid).map(|(partition, position)| (partition, position.next)).collect()
    }

    /// Asks for a listing, and gives its number.
    pub fn ask(&mut self) -> u64 {
        self.is_wanted = true;
        self.begun + 1
    }

    /// Whether the rows that `partition` had before that listing may be given. If not, `waker` hears of a change.
    pub fn vouches(&mut self, listing: u64, partition: &Partition, waker: &Waker) -> bool {
        let is_settled = self.newcomers.is_empty() && self.held_until.is_none_or(|until| until <= Instant::now());
        let vouches = self.listed >= listing && (is_settled || self.newcomers.contains(partition));
        if !vouches && !self.waiting.iter().any(|known| known.data() == waker.data()) {
            self.waiting.push(waker.clone());
        }
        vouches
    }

    /// A partition has given its first rows, or has none.
    pub fn welcome(&mut self, partition: &Partition) {
        if self.newcomers.remove(partition) {
            self.waiting.drain(..).for_each(Waker::wake);
        }
    }
}
