//! Entries to come back to, where many share each time.

use std::collections::{BTreeMap, VecDeque};

use wasmill_state::EntryId;

/// A bucket of ids for each time, in the order of their arrival.
#[derive(Debug, Default)]
pub(super) struct Agenda {
    /// None is empty.
    buckets: BTreeMap<i64, VecDeque<EntryId>>,
    /// The latest arrivals, all for `recent_time`, so that a run of them touches the tree once.
    recent: Vec<EntryId>,
    recent_time: i64,
}

impl Agenda {
    #[inline]
    pub fn push(&mut self, time: i64, id: EntryId) {
        if time != self.recent_time {
            self.file_recent();
            self.recent_time = time;
        }
        self.recent.push(id);
    }

    pub fn earliest(&self) -> Option<i64> {
        let recent = (!self.recent.is_empty()).then_some(self.recent_time);
        self.buckets.keys().next().copied().into_iter().chain(recent).min()
    }

    /// Removes ids of the earliest time, if that is at most `until`, and takes them off `budget`.
    pub fn take(&mut self, until: i64, budget: &mut usize) -> Option<(i64, VecDeque<EntryId>)> {
        self.earliest().filter(|&time| time <= until && *budget > 0)?;
        self.file_recent();
        let mut first = self.buckets.first_entry()?;
        let (time, ids) = match first.get().len() <= *budget {
            true => first.remove_entry(),
            false => (*first.key(), first.get_mut().drain(..*budget).collect()),
        };
        *budget -= ids.len();
        Some((time, ids))
    }

    fn file_recent(&mut self) {
        if !self.recent.is_empty() {
            self.buckets.entry(self.recent_time).or_default().extend(&self.recent);
            self.recent.clear();
        }
    }
}
