//! Moves a window step's keys and spans to disk and back.
//!
//! A key comes back with its latest spans, and the others as rows and windows need them. What a shape knows of a
//! span follows from the stores, so bringing it back is a restore of that one span. Meanwhile an agenda on disk
//! says when it next has something to do, and nothing later than that is done before it is back.

use wasmill_api::{Batch, Fault};
use wasmill_state::{DiskAgenda, Entry, EntryId, Order, Overflow, Sweep, sort_for_disk};

use super::WindowOperator;
use super::results::Results;
use super::shape::Window;
use super::spans::Span;
use super::state::malformed;

/// In the agenda, the start of a key that has no span.
const NO_SPAN: i64 = i64::MIN;
/// A call takes no further window once it has brought in this many spans for each that it may take.
const SPANS_A_WINDOW: usize = 4;

/// What a window step has if it may use a disk.
pub(super) struct Paging {
    agenda: DiskAgenda,
    /// A restore has left these on disk, and the agenda does not know them yet.
    has_unlisted_keys: bool,
    has_unlisted_spans: bool,
}

impl WindowOperator {
    pub(super) fn start_paging(&mut self, overflow: &Overflow) {
        self.state.keys.store_mut().use_disk(overflow, Order::ByKey);
        self.state.accumulators.use_disk(overflow, Order::ByKeyAndTime);
        self.state.sets.use_disk(overflow);
        self.state.results.iter_mut().for_each(|results| results.store_mut().use_disk(overflow, Order::ByTime));
        self.paging.get_or_insert_with(|| Paging {
            agenda: DiskAgenda::new(overflow),
            has_unlisted_keys: false,
            has_unlisted_spans: false,
        });
    }

    /// About how much memory its state takes.
    pub(super) fn cached_bytes(&self) -> u64 {
        self.state.memory_bytes() + self.paging.as_ref().map_or(0, |paging| paging.agenda.memory_bytes())
    }

    /// A restore fills each store by itself. If that has split keys from their accumulators, all go to disk.
    pub(super) fn page_out_restored(&mut self) -> Result<(), Fault> {
        let is_split = self.state.keys.store().has_shelved() || self.state.accumulators.has_shelved();
        if let Some(paging) = self.paging.as_mut().filter(|_| is_split) {
            (paging.has_unlisted_keys, paging.has_unlisted_spans) = (true, true);
            self.state.evict()?;
        }
        Ok(())
    }

    /// Moves everything to disk, unless a queued window names a key.
    pub(super) fn page_out(&mut self) -> Result<(), Fault> {
        let Some(paging) = self.paging.as_mut().filter(|_| self.due.is_empty()) else { return Ok(()) };
        let (state, mut items) = (&self.state, Vec::with_capacity(self.state.accumulators.len_in_memory()));
        for (key, entry) in state.keys.store().iter() {
            for span in state.spans(key).iter().map(Some).chain((state.spans(key).len() == 0).then_some(None)) {
                let start = span.map_or(NO_SPAN, |(start, _)| start);
                items.extend(self.shape.wake(key, span, state).map(|time| (time, entry.key(), start)));
            }
        }
        paging.agenda.add(items)?;
        self.shape.forget_keys();
        self.state.evict()?;
        self.state.sets.evict()?;
        self.state.results.as_mut().map_or(Ok(()), Results::evict)
    }

    /// No later than when something on disk has something to do.
    pub(super) fn next_page_in(&self) -> Option<i64> {
        self.paging
            .as_ref()
            .and_then(|paging| if paging.has_unlisted_spans { Some(i64::MIN) } else { paging.agenda.earliest() })
    }

    /// Brings back what the first `rows` rows need.
    pub(super) fn page_in_rows(&mut self, batch: &Batch, rows: usize, now: i64) -> Result<(), Fault> {
        if !self.state.keys.store().has_shelved() && !self.state.accumulators.has_shelved() {
            return Ok(());
        }
        self.slots.assign(&batch.slice(0, rows).project(&self.key_columns).columns, rows);
        for key in self.state.keys.fetch_all(&self.slots.keys)? {
            self.adopt(key)?;
        }
        let (keys, wall_time) = (self.state.find_all(&self.slots.keys), self.wall.as_mut().map(|wall| wall.read(now)));
        for row in 0..rows {
            let key = keys[self.slots.of_rows[row] as usize];
            if let (Some(key), Some(time)) = (key, wall_time.or_else(|| Some(batch.times.as_ref()?[row])))
                && time < self.state.loaded_from(key)
            {
                let spans = self.shape.fetch_for_row(key, time, &mut self.state)?;
                self.adopt_spans(key, spans)?;
            }
        }
        Ok(())
    }

    /// Brings back the spans of up to `limit` queued windows, and returns of how many.
    pub(super) fn page_in_windows(&mut self, limit: usize) -> Result<usize, Fault> {
        if !self.state.accumulators.has_shelved() {
            return Ok(limit);
        }
        let mut fetched = 0;
        for index in 0..limit {
            let Window { key, start, end } = self.due[index];
            let spans = self.state.fetch_within(key, start, if self.shape.shares_spans() { end - 1 } else { start })?;
            fetched += spans.len();
            self.adopt_spans(key, spans)?;
            if fetched >= limit * SPANS_A_WINDOW {
                return Ok(index + 1);
            }
        }
        Ok(limit)
    }

    /// Brings back up to `limit` spans that have something to do at `until`, once none in memory comes before them.
    pub(super) fn page_in_due(&mut self, until: i64, limit: usize) -> Result<(), Fault> {
        let next = self.next_page_in().filter(|&time| time <= until);
        let (Some(paging), Some(next)) = (&mut self.paging, next) else { return Ok(()) };
        if paging.has_unlisted_keys {
            let (keys, is_done) = self.state.keys.store_mut().sweep_shelved(Sweep::Restore, limit, limit, |_| true)?;
            paging.has_unlisted_keys = !is_done;
            return keys
                .into_iter()
                .try_for_each(|key| self.state.keys.admit(key).map_or(Ok(()), |key| self.adopt(key)));
        }
        if paging.has_unlisted_spans {
            let (copies, is_done) = self.state.accumulators.sweep_shelved(Sweep::Restore, limit, limit, |_| true)?;
            paging.has_unlisted_spans = !is_done;
            return copies.into_iter().try_for_each(|copy| self.page_in_copy(copy).map(drop));
        }
        if [self.shape.next_due(), self.shape.next_expiry()].into_iter().flatten().any(|time| time <= next) {
            return Ok(());
        }
        let mut items = paging.agenda.take(until, limit)?;
        let mut order = Vec::from_iter(0..items.len());
        sort_for_disk(&mut order, |&index| &items[index].0);
        for (key, start) in order.into_iter().map(|index| std::mem::take(&mut items[index])) {
            // An item may have outlived its span, or its key.
            if let Some(key) = self.page_in(&key)? {
                let spans = self.state.fetch_within(key, start, start)?;
                self.adopt_spans(key, spans)?;
            }
        }
        Ok(())
    }

    /// Removes the keys whose last span in memory has gone, unless they have one on disk.
    pub(super) fn release_unsure(&mut self) -> Result<(), Fault> {
        while let Some(key) = self.state.unsure.pop() {
            if self.state.keys.store().is_live(key) && self.state.spans(key).len() == 0 {
                let spans = self.state.fetch_latest(key)?;
                self.adopt_spans(key, spans)?;
                self.state.release_key(key);
            }
        }
        Ok(())
    }

    /// Takes in a span that was just read from disk, with its key, and returns its accumulator.
    pub(super) fn page_in_copy(&mut self, copy: Entry) -> Result<Option<EntryId>, Fault> {
        let (key, start) =
            (self.page_in(copy.key())?.ok_or_else(malformed)?, super::state::stored_time(copy.subkey())?);
        let spans = self.state.admit(key, [copy])?;
        self.adopt_spans(key, spans).map(|()| self.state.spans(key).get(start))
    }

    /// The entry of a key, wherever it was.
    fn page_in(&mut self, key: &[u8]) -> Result<Option<EntryId>, Fault> {
        let hash = self.state.keys.hash(key, &[]);
        match self.state.keys.fetch(hash, key, &[])? {
            Some(key) => self.adopt(key).map(|()| Some(key)),
            None => Ok(self.state.keys.find(hash, key, &[])),
        }
    }

    /// Completes a key whose own entry has just come from disk.
    fn adopt(&mut self, key: EntryId) -> Result<(), Fault> {
        let spans = self.state.fetch_latest(key)?;
        self.adopt_spans(key, spans)?;
        if let Some((paging, wake)) = self.paging.as_mut().zip(self.shape.wake(key, None, &self.state)) {
            paging.agenda.remove(wake, self.state.key(key), NO_SPAN);
        }
        self.shape.adopt_key(key, &self.state, &mut self.due)
    }

    fn adopt_spans(&mut self, key: EntryId, spans: Vec<Span>) -> Result<(), Fault> {
        for span in spans {
            let wake = self.shape.adopt_span(key, span, &self.state)?;
            self.paging.iter_mut().for_each(|paging| paging.agenda.remove(wake, self.state.key(key), span.0));
        }
        Ok(())
    }
}
