//! The splits that wait their turn. There may be very many, so nothing that a read asks goes through them all.

use std::collections::{BTreeMap, VecDeque};

use wasmill_api::Fault;

use super::splits::Split;

/// How many looks at first rows may wait for a server at once.
const MAX_PROBES: usize = 16;

#[derive(Default)]
pub(super) struct Queue {
    splits: VecDeque<Split>,
    /// So many at the front have been probed.
    probed: usize,
    /// How many have each greatest time.
    times: BTreeMap<i64, usize>,
    /// How many count as backlog, and how many are loading.
    pub backlog: usize,
    pub loading: usize,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.splits.is_empty()
    }

    pub fn slowest_time(&self) -> Option<i64> {
        self.times.keys().next().copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Split> {
        self.splits.iter()
    }

    pub fn push(&mut self, split: Split) {
        *self.times.entry(split.state.greatest_time).or_default() += 1;
        self.backlog += usize::from(split.backlog);
        self.loading += usize::from(split.loading);
        self.splits.push_back(split);
    }

    pub fn pop(&mut self) -> Option<Split> {
        self.take(0)
    }

    pub fn remove(&mut self, name: &str) {
        self.splits.iter().position(|split| split.state.name == name).map(|index| self.take(index));
    }

    pub fn close_all(&mut self) {
        self.splits.iter_mut().for_each(Split::close);
    }

    /// Has `look` try the next splits that are not probed, until it settles one. Absent if there are none.
    pub fn probe(&mut self, mut look: impl FnMut(&mut Split) -> Result<(), Fault>) -> Result<Option<bool>, Fault> {
        while self.splits.get(self.probed).is_some_and(|split| split.probed) {
            self.probed += 1;
        }
        for split in self.splits.range_mut(self.probed..).filter(|split| !split.probed).take(MAX_PROBES) {
            let before = split.state.greatest_time;
            look(split)?;
            if split.probed {
                *self.times.entry(split.state.greatest_time).or_default() += 1;
                self.forget_time(before);
                return Ok(Some(true));
            }
        }
        Ok((self.probed < self.splits.len()).then_some(false))
    }

    fn take(&mut self, index: usize) -> Option<Split> {
        let split = self.splits.remove(index)?;
        self.probed -= usize::from(index < self.probed);
        self.backlog -= usize::from(split.backlog);
        self.loading -= usize::from(split.loading);
        self.forget_time(split.state.greatest_time);
        Some(split)
    }

    fn forget_time(&mut self, time: i64) {
        match self.times.get_mut(&time) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.times.remove(&time)),
        }
    }
}
