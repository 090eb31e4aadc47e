//! Keys whose state is on disk, by when each must come back.

use super::layout::{Order, time_name, time_of};
use super::{Blob, DiskResult, Overflow, Shelved};
use crate::small::Small;

/// Pairs of a time and a key. It is derived from stores, so it is in no snapshot.
#[derive(Debug)]
pub struct DiskAgenda {
    shelved: Shelved,
    /// No pair comes before this name. Absent if there are none.
    front: Option<Small>,
}

impl DiskAgenda {
    /// An empty agenda.
    pub fn new(overflow: &Overflow) -> Self {
        Self { shelved: Shelved::new(overflow.disk.clone()), front: None }
    }

    /// About how much memory it takes until the next [`Self::add`].
    pub fn memory_bytes(&self) -> u64 {
        self.shelved.memory_bytes() as u64
    }

    /// Adds pairs, no two of which are the same.
    pub fn add(&mut self, mut pairs: Vec<(i64, &[u8])>) -> DiskResult<()> {
        pairs.iter().try_for_each(|(_, key)| Order::ByKey.check(key, &[]))?;
        pairs.sort_unstable();
        let first = pairs.first().map(|&(time, key)| name(time, key));
        self.front = first.into_iter().chain(self.front.take()).min();
        self.shelved.write(pairs.into_iter().map(|(time, key)| (Blob::new(&name(time, key)), Blob::empty())))
    }

    /// Removes a pair, if it is there.
    pub fn remove(&mut self, time: i64, key: &[u8]) {
        let name = name(time, key);
        if self.front.as_ref().is_some_and(|front| *front <= name) {
            self.shelved.remove(name);
        }
    }

    /// No later than the earliest time.
    pub fn earliest(&self) -> Option<i64> {
        self.front.as_deref().map(time_of)
    }

    /// Removes up to `limit` of the earliest pairs whose time is at most `until`, and returns their keys.
    pub fn take(&mut self, until: i64, limit: usize) -> DiskResult<Vec<Small>> {
        let Some(front) = self.front.take_if(|front| time_of(front) <= until) else { return Ok(Vec::new()) };
        let mut names = Vec::new();
        for pair in self.shelved.scan(&front, None) {
            let name = Small::from(&pair?.0[..]);
            if names.len() == limit || time_of(&name) > until {
                self.front = Some(name);
                break;
            }
            names.push(name);
        }
        let keys = names.iter().map(|name| name.get(size_of::<i64>()..).unwrap_or_default().into()).collect();
        names.into_iter().for_each(|name| self.shelved.remove(name));
        Ok(keys)
    }
}

fn name(time: i64, key: &[u8]) -> Small {
    Small::concat(&time_name(time), key)
}
