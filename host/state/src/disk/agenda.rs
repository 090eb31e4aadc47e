//! Windows that are on disk, by when each must come back.

use super::layout::{Order, time_name, time_of};
use super::{DiskResult, Overflow, Shelved};
use crate::small::{Small, compare_joined};

/// Items of a time, a key and a start. It is derived from stores, so it is in no snapshot.
#[derive(Debug)]
pub struct DiskAgenda {
    shelved: Shelved,
    /// No item comes before this name. Absent if there are none.
    front: Option<Vec<u8>>,
}

impl DiskAgenda {
    /// An empty agenda.
    pub fn new(overflow: &Overflow) -> Self {
        Self { shelved: Shelved::new(overflow, Order::ByTime), front: None }
    }

    /// About how much memory it takes until the next [`Self::add`].
    pub fn memory_bytes(&self) -> u64 {
        self.shelved.memory_bytes() as u64
    }

    /// Adds items, no two of which are the same.
    pub fn add(&mut self, mut items: Vec<(i64, &[u8], i64)>) -> DiskResult<()> {
        items.sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| compare_joined([a.1, &time_name(a.2)], [b.1, &time_name(b.2)]))
        });
        let first = items.first().map(|&(time, key, start)| name(time, key, start));
        self.front = first.into_iter().chain(self.front.take()).min();
        self.shelved.write(items.len(), |index, out, _| {
            let (time, key, start) = items[index];
            *out = name(time, key, start);
        })
    }

    /// Removes an item, if it is there.
    pub fn remove(&mut self, time: i64, key: &[u8], start: i64) {
        let name = name(time, key, start);
        if self.front.as_ref().is_some_and(|front| *front <= name) {
            self.shelved.remove(&name);
        }
    }

    /// No later than the earliest time.
    pub fn earliest(&self) -> Option<i64> {
        self.front.as_deref().map(time_of)
    }

    /// Removes up to `limit` of the earliest items whose time is at most `until`, and returns their keys and starts.
    pub fn take(&mut self, until: i64, limit: usize) -> DiskResult<Vec<(Small, i64)>> {
        let Some(front) = self.front.take_if(|front| time_of(front) <= until) else { return Ok(Vec::new()) };
        let (mut names, mut scan) = (Vec::<Small>::new(), self.shelved.scan(front, None, false, None));
        while let Some((name, _)) = scan.next()? {
            if names.len() == limit || time_of(name) > until {
                self.front = Some(name.into());
                break;
            }
            names.push(name.into());
        }
        names.iter().for_each(|name| self.shelved.remove(name));
        let parts = names.iter().filter_map(|name| name.get(size_of::<i64>()..)?.split_last_chunk::<8>());
        Ok(parts.map(|(key, start)| (key.into(), time_of(start))).collect())
    }
}

fn name(time: i64, key: &[u8], start: i64) -> Vec<u8> {
    [&time_name(time), key, &time_name(start)].concat()
}
