//! Entries to come back to, each at a time of its own.

use crate::ordered::{Ordered, Position};
use crate::store::EntryId;

/// Ids in the order of their times. Those mostly come in order, for which a heap would miss the cache at every level.
#[derive(Debug, Default)]
pub struct TimeQueue(Ordered<(i64, EntryId)>);

impl TimeQueue {
    /// Adds an id, after any others of its time.
    #[inline]
    pub fn push(&mut self, time: i64, id: EntryId) {
        let place = self.0.search(|known| known.0.cmp(&time).then(std::cmp::Ordering::Less));
        self.0.insert(place.unwrap_or_else(|at| at), (time, id));
    }

    /// The first time.
    #[inline]
    pub fn earliest(&self) -> Option<i64> {
        self.0.first().map(|(time, _)| time)
    }

    /// The ids whose time is at most `until`, in order.
    #[inline]
    pub fn due(&self, until: i64) -> impl Iterator<Item = EntryId> {
        self.0.iter().take_while(move |&(time, _)| time <= until).map(|(_, id)| id)
    }

    /// Removes the first of those, and returns it with its time.
    #[inline]
    pub fn pop(&mut self, until: i64) -> Option<(i64, EntryId)> {
        self.0.first().filter(|&(time, _)| time <= until).inspect(|_| self.0.remove(Position::default()))
    }
}
