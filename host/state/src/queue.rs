//! Entries to come back to, each at a time of its own.

use std::collections::VecDeque;

use crate::store::EntryId;

type Item = (i64, EntryId);

/// A stretch is split at this size.
const STRETCH_ITEMS: usize = 4096;
/// The first is split at this size if an id comes into it, since that moves the others.
const FIRST_ITEMS: usize = 256;

/// Ids in the order of their times. A heap or a tree would miss the cache at every level, so an id is only appended
/// to its stretch of time, which is sorted when it becomes the first.
#[derive(Debug, Default)]
pub struct TimeQueue {
    /// Sorted, and empty only if there is no other.
    first: VecDeque<Item>,
    later: VecDeque<Vec<Item>>,
    /// The time from which each of those takes ids.
    starts: VecDeque<i64>,
}

impl TimeQueue {
    /// Adds an id, after any others of its time.
    #[inline]
    pub fn push(&mut self, time: i64, id: EntryId) {
        let is_last = self.starts.back().is_some_and(|&start| start <= time);
        let next = if is_last { self.starts.len() } else { self.starts.partition_point(|&start| start <= time) };
        let upper = if let Some(stretch) = next.checked_sub(1).map(|index| &mut self.later[index]) {
            stretch.push((time, id));
            if stretch.len() < STRETCH_ITEMS {
                return;
            }
            stretch.sort_by_key(|&(time, _)| time);
            let upper = stretch.split_off(STRETCH_ITEMS / 2);
            stretch.shrink_to_fit();
            upper
        } else {
            self.first.insert(self.first.partition_point(|&(known, _)| known <= time), (time, id));
            if self.first.len() < FIRST_ITEMS {
                return;
            }
            self.first.split_off(self.first.len() / 2).into()
        };
        self.starts.insert(next, upper[0].0);
        self.later.insert(next, upper);
    }

    /// The first time.
    #[inline]
    pub fn earliest(&self) -> Option<i64> {
        self.first.front().map(|&(time, _)| time)
    }

    /// The first few ids whose time is at most `until`, in order.
    #[inline]
    pub fn due_soon(&self, until: i64) -> impl Iterator<Item = EntryId> {
        self.first.iter().take_while(move |&&(time, _)| time <= until).map(|&(_, id)| id)
    }

    /// Removes the first id if its time is at most `until`, and returns it with that time.
    #[inline]
    pub fn pop(&mut self, until: i64) -> Option<Item> {
        let item = self.first.pop_front_if(|&mut (time, _)| time <= until)?;
        if self.first.is_empty()
            && let Some((mut stretch, _)) = self.later.pop_front().zip(self.starts.pop_front())
        {
            stretch.sort_by_key(|&(time, _)| time);
            self.first = stretch.into();
        }
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn ids_leave_by_time_and_then_by_arrival() {
        for spread in [1, 50, 100_000] {
            let (mut rng, mut queue, mut tree) = (fastrand::Rng::with_seed(1), TimeQueue::default(), BTreeSet::new());
            for id in 0..100_000 {
                let time = i64::from(id / 100) + rng.i64(0..spread);
                if rng.u32(..10) < if id < 40_000 { 8 } else { 2 } {
                    queue.push(time, id);
                    tree.insert((time, id));
                } else {
                    let first = tree.first().copied().filter(|first| first.0 <= time);
                    assert_eq!(queue.pop(time), first.inspect(|first| _ = tree.remove(first)));
                }
                assert_eq!(queue.earliest(), tree.first().map(|first| first.0));
            }
        }
    }
}
