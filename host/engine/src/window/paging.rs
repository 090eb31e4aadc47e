//! Moves a window step's keys to disk and back.
//!
//! A key is in memory with all its accumulators, or on disk with all of them. What a shape knows of
//! it follows from those, so bringing it back is a restore of that one key. Meanwhile an agenda on
//! disk says when it next has something to do.

use wasmill_api::{Batch, Fault};
use wasmill_state::{DiskAgenda, EntryId, Order, Overflow, Sweep};

use super::WindowOperator;
use super::results::Results;

/// What a window step has if it may use a disk.
pub(super) struct Paging {
    agenda: DiskAgenda,
    /// A restore has left keys on disk that the agenda does not know yet.
    has_unlisted_keys: bool,
}

impl WindowOperator {
    pub(super) fn start_paging(&mut self, overflow: &Overflow) {
        self.state.keys.store_mut().use_disk(overflow, Order::ByKey);
        self.state.accumulators.use_disk(overflow, Order::ByKey);
        self.state.results.iter_mut().for_each(|results| results.store_mut().use_disk(overflow, Order::ByTime));
        self.paging.get_or_insert_with(|| Paging { agenda: DiskAgenda::new(overflow), has_unlisted_keys: false });
    }

    /// About how much memory its state takes.
    pub(super) fn cached_bytes(&self) -> u64 {
        self.state.memory_bytes() + self.paging.as_ref().map_or(0, |paging| paging.agenda.memory_bytes())
    }

    /// A restore fills each store by itself. If that has split keys from their accumulators, all go to disk.
    pub(super) fn page_out_restored(&mut self) -> Result<(), Fault> {
        let is_split = self.state.keys.store().has_shelved() || self.state.accumulators.has_shelved();
        if let Some(paging) = self.paging.as_mut().filter(|_| is_split) {
            paging.has_unlisted_keys = true;
            self.state.evict()?;
        }
        Ok(())
    }

    /// Moves every key to disk, unless a queued window names one.
    pub(super) fn page_out(&mut self) -> Result<(), Fault> {
        let Some(paging) = self.paging.as_mut().filter(|_| self.due.is_empty()) else { return Ok(()) };
        let keys = self.state.keys.store().iter();
        let times = keys.filter_map(|(key, entry)| Some((self.shape.wake_time(key, &self.state)?, entry.key())));
        paging.agenda.add(times.collect())?;
        self.shape.forget_keys();
        self.state.evict()?;
        self.state.results.as_mut().map_or(Ok(()), Results::evict)
    }

    /// No later than when a key on disk has something to do.
    pub(super) fn next_page_in(&self) -> Option<i64> {
        self.paging.as_ref().and_then(|paging| match paging.has_unlisted_keys {
            true => Some(i64::MIN),
            false => paging.agenda.earliest(),
        })
    }

    /// Brings back the keys of the first `rows` rows.
    pub(super) fn page_in_rows(&mut self, batch: &Batch, rows: usize) -> Result<(), Fault> {
        if !self.state.keys.store().has_shelved() {
            return Ok(());
        }
        self.slots.assign(&batch.slice(0, rows).project(&self.key_columns).columns, rows);
        let keys = self.state.keys.fetch_all(&self.slots.keys)?;
        keys.into_iter().try_for_each(|key| self.adopt(key))
    }

    /// Brings back up to `limit` keys that have something to do at `until`, once those in memory have not.
    pub(super) fn page_in_due(&mut self, until: i64, limit: usize) -> Result<(), Fault> {
        let Some(paging) = &mut self.paging else { return Ok(()) };
        if [self.shape.next_due(), self.shape.next_expiry()].into_iter().flatten().any(|time| time <= until) {
            return Ok(());
        }
        if !paging.has_unlisted_keys {
            return paging.agenda.take(until, limit)?.iter().try_for_each(|key| self.page_in(key).map(drop));
        }
        let (entries, is_done) = self.state.keys.store_mut().sweep_shelved(Sweep::Restore, limit, limit, |_| true)?;
        paging.has_unlisted_keys = !is_done;
        entries.into_iter().try_for_each(|entry| self.state.keys.admit(entry).map_or(Ok(()), |key| self.adopt(key)))
    }

    /// Brings back one key, and returns its entry if it was on disk.
    pub(super) fn page_in(&mut self, key: &[u8]) -> Result<Option<EntryId>, Fault> {
        let fetched = self.state.keys.fetch(self.state.keys.hash(key, &[]), key, &[])?;
        fetched.map(|key| self.adopt(key).map(|()| key)).transpose()
    }

    /// Completes a key whose own entry has just come from disk.
    fn adopt(&mut self, key: EntryId) -> Result<(), Fault> {
        self.state.fetch_spans(key)?;
        self.shape.adopt(key, &self.state, &mut self.due)?;
        if let Some((paging, time)) = self.paging.as_mut().zip(self.shape.wake_time(key, &self.state)) {
            paging.agenda.remove(time, self.state.key(key));
        }
        Ok(())
    }
}
