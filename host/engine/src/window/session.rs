//! Session windows: runs of one key's rows with no pause longer than the gap.

use std::collections::VecDeque;
use std::ops::Range;

use arrow_array::{ArrayRef, BinaryArray};
use wasmill_api::guest::CallError;
use wasmill_api::{Fault, TimeDomain};
use wasmill_state::{Encoder, EntryId, PREFETCH_RUN, TimeQueue, Value, prefetch};

use super::aggregate::{Aggregate, blame};
use super::closed::{Closed, closed_end};
use super::shape::{Aside, OnTime, Shape, Triage, Window};
use super::spans::{Span, Spans};
use super::state::{State, at, malformed};
use crate::aggregate::Blobs;
use crate::context::Context;

/// A stored session starts with its end, then a byte that is 1 if it has fired since its last row.
pub(crate) const HEADER_BYTES: usize = 9;
const FIRED_AT: usize = 8;

fn end_of(stored: &[u8]) -> i64 {
    i64::from_le_bytes(*stored.first_chunk().expect("a restore checks each session's length"))
}

/// What is known of a stored session besides its entry.
#[derive(Clone, Copy, Debug, Default)]
struct Open {
    key: EntryId,
    start: i64,
    /// Its one place in the queue that counts. Absent once it is queued or gone.
    visit: Option<i64>,
}

/// A session as it will be once a batch's rows are in it.
struct Cell {
    slot: u32,
    start: i64,
    end: i64,
    /// The stored sessions that it takes in: a range of [`Sessions::absorbed`].
    absorbed: Range<usize>,
}

/// The sessions of one subtask.
#[derive(Default)]
pub(super) struct Sessions {
    gap: i64,
    lateness: i64,
    /// Indexed by the entries of [`State::accumulators`].
    open: Vec<Open>,
    /// When to look at each session. One that grows keeps its place, and moves only when that comes up.
    visits: TimeQueue,
    /// Absent on processing time, where no row is late.
    closed: Option<Closed>,
    cells: Vec<Cell>,
    cell_of_rows: Vec<u32>,
    absorbed: Vec<Span>,
    value: Vec<u8>,
}

impl Sessions {
    pub fn new(gap: i64, lateness: i64, domain: TimeDomain) -> Self {
        let closed = (domain == TimeDomain::Event).then(|| Closed::new(gap.saturating_add(lateness)));
        Self { gap, lateness, closed, ..Self::default() }
    }

    /// Whether, and how far, a row of `key` at `time` is late.
    fn judge(&self, time: i64, key: Option<EntryId>, watermark: i64, state: &State) -> Option<Aside> {
        let reaches = |until| {
            key.and_then(|key| state.spans(key).last_through(until))
                .is_some_and(|(_, id)| time <= end_of(state.value(id)))
        };
        let is_too_old = (time + self.gap).saturating_add(self.lateness) <= watermark;
        if is_too_old && !reaches(time + self.gap) {
            return Some(Aside::Late);
        }
        // A session that such an old row could have joined may be forgotten.
        let may_miss_one = is_too_old && !reaches(time);
        let misses_one = key.and_then(|key| closed_end(key, state)).is_some_and(|end| time <= end);
        (misses_one || may_miss_one).then_some(Aside::PartlyLate)
    }

    /// Removes a session that takes no more rows.
    fn close(&mut self, Window { key, start, end }: Window, state: &mut State) {
        state.retire_span(key, start, end - self.gap);
        match &mut self.closed {
            Some(closed) => closed.note(key, end, state),
            None => state.release_key(key),
        }
    }

    /// Works out the sessions that the rows make, with those stored, and changes none.
    fn assign(&mut self, rows: &OnTime<'_>, keys: &[Option<EntryId>], state: &State) {
        self.cells.clear();
        self.absorbed.clear();
        self.cell_of_rows.resize(rows.times.len(), 0);
        let (mut sorted, ends) = by_slot(rows);
        let (none, mut first) = (Spans::default(), 0);
        for (slot, end) in ends.into_iter().enumerate() {
            let own = &mut sorted[std::mem::replace(&mut first, end)..end];
            own.sort_unstable();
            self.assign_slot(slot as u32, own, keys[slot].map_or(&none, |key| state.spans(key)), state);
        }
    }

    /// Sweeps through one key's rows, in order of time, and its stored sessions together.
    fn assign_slot(&mut self, slot: u32, mut rows: &[(i64, u32)], spans: &Spans, state: &State) {
        while let Some(&(first, _)) = rows.first() {
            let absorbed_from = self.absorbed.len();
            let (mut start, mut end) = (first, first + self.gap);
            let earlier = spans.last_through(first).filter(|&(_, id)| first <= end_of(state.value(id)));
            let mut stored = earlier.or_else(|| spans.first_from(first));
            loop {
                while let Some((&(time, row), rest)) = rows.split_first().filter(|((time, _), _)| *time <= end) {
                    self.cell_of_rows[row as usize] = self.cells.len() as u32;
                    (end, rows) = (end.max(time + self.gap), rest);
                }
                let Some((stored_start, id)) = stored.filter(|&(stored_start, _)| stored_start <= end) else { break };
                self.absorbed.push((stored_start, id));
                (start, end) = (start.min(stored_start), end.max(end_of(state.value(id))));
                stored = spans.first_from(stored_start + 1);
            }
            self.cells.push(Cell { slot, start, end, absorbed: absorbed_from..self.absorbed.len() });
        }
    }

    /// An accumulator for each cell that takes in several sessions, if any does.
    fn merge(
        &self,
        state: &State,
        aggregate: &mut Aggregate,
        cx: &mut Context,
    ) -> Result<Option<BinaryArray>, CallError> {
        let (mut parts, mut targets, mut count) = (Blobs::default(), Vec::new(), 0);
        for cell in self.cells.iter().filter(|cell| cell.absorbed.len() > 1) {
            for &(_, id) in &self.absorbed[cell.absorbed.clone()] {
                parts.push(&state.value(id)[HEADER_BYTES..]);
                targets.push(count as u32);
            }
            count += 1;
        }
        // A failure names a cell, which says nothing of the row that joins its sessions.
        (count > 0).then(|| aggregate.merge(parts, &targets, count, cx)).transpose().map_err(|e| blame(e, |_| None))
    }

    /// Stores a cell in place of the sessions that it takes in.
    fn commit(&mut self, cell: usize, key: EntryId, accumulator: &[u8], state: &mut State) -> Result<(), Fault> {
        let Cell { start, end, ref absorbed, .. } = self.cells[cell];
        let mut reused = None;
        for &(old_start, id) in &self.absorbed[absorbed.clone()] {
            let old = Window { key, start: old_start, end: end_of(state.value(id)) };
            if let Some(results) = state.results.as_mut().filter(|_| (old.start, old.end) != (start, end)) {
                results.retract(state.keys.store().get(key).key(), &old)?;
            }
            if old_start == start {
                reused = Some(id);
            } else {
                self.open[id as usize].visit = None;
                state.remove_span(key, old_start);
            }
        }
        self.value.clear();
        self.value.extend_from_slice(&end.to_le_bytes());
        self.value.push(0);
        wasmill_state::append_bytes(&mut self.value, accumulator);
        let id = reused.inspect(|&id| state.update_span(id, &self.value)).unwrap_or_else(|| {
            let id = state.insert_span(key, start, &self.value);
            *at(&mut self.open, id) = Open { key, start, visit: None };
            id
        });
        self.visit_by(id, end);
        Ok(())
    }

    /// Makes sure that a session is looked at no later than `time`.
    fn visit_by(&mut self, id: EntryId, time: i64) {
        let visit = &mut self.open[id as usize].visit;
        if visit.is_none_or(|visit| time < visit) {
            *visit = Some(time);
            self.visits.push(time, id);
        }
    }

    /// When a stored session fires or, if it has, closes.
    fn due_time(&self, stored: &[u8]) -> i64 {
        end_of(stored).saturating_add(if stored[FIRED_AT] == 0 { 0 } else { self.lateness })
    }
}

/// Each row's time and index, grouped by slot, and where each slot's group ends.
fn by_slot(rows: &OnTime<'_>) -> (Vec<(i64, u32)>, Vec<usize>) {
    let mut places = vec![0; rows.slots.keys.len()];
    rows.slots.of_rows.iter().for_each(|&slot| places[slot as usize] += 1);
    let mut total = 0;
    for place in &mut places {
        total += std::mem::replace(place, total);
    }
    let mut sorted = vec![(0, 0); total];
    for (row, (&slot, &time)) in rows.slots.of_rows.iter().zip(rows.times).enumerate() {
        sorted[places[slot as usize]] = (time, row as u32);
        places[slot as usize] += 1;
    }
    (sorted, places)
}

fn entry_of(window: &Window, state: &State) -> EntryId {
    state.spans(window.key).get(window.start).expect("a queued session stays until it is settled")
}

impl Shape for Sessions {
    fn triage(&mut self, times: &[i64], keys: &[ArrayRef], watermark: i64, state: &State) -> Triage {
        let (encoder, mut key) = (Encoder::keys(keys), Vec::new());
        let (mut aside, mut earliest_kept) = (Vec::new(), None::<i64>);
        for (row, &time) in times.iter().enumerate() {
            let Some(end) = time.checked_add(self.gap) else {
                aside.push((row as u32, Aside::OutOfRange));
                continue;
            };
            if time.saturating_add(self.lateness) <= watermark {
                encoder.encode(row, &mut key);
                if let Some(why) = self.judge(time, state.find(&key), watermark, state) {
                    if earliest_kept.is_some_and(|earliest| earliest <= end) {
                        // An earlier row of the batch may give it a session to join.
                        return Triage { rows: row, aside };
                    }
                    aside.push((row as u32, why));
                    if why == Aside::Late {
                        continue;
                    }
                }
            }
            if self.lateness > 0 && time <= watermark {
                return Triage { rows: row + 1, aside };
            }
            earliest_kept = Some(earliest_kept.map_or(time, |earliest| earliest.min(time)));
        }
        Triage { rows: times.len(), aside }
    }

    fn late_from(&mut self, time: i64) -> i64 {
        time.saturating_add(self.lateness)
    }

    fn add(
        &mut self,
        rows: &OnTime<'_>,
        state: &mut State,
        aggregate: &mut Aggregate,
        _: &mut VecDeque<Window>,
        cx: &mut Context,
    ) -> Result<(), CallError> {
        let mut keys = state.find_all(&rows.slots.keys);
        for id in state.prefetch_latest(&keys) {
            prefetch(&self.open[id as usize]);
        }
        self.assign(rows, &keys, state);
        let merged = self.merge(state, aggregate, cx)?;
        let mut merged = merged.iter().flatten().flatten();
        let known = self.cells.iter().map(|cell| match self.absorbed[cell.absorbed.clone()] {
            [] => None,
            [(_, id)] => Some(&state.accumulators.get(id).value().bytes[HEADER_BYTES..]),
            _ => merged.next(),
        });
        let homed = if state.sets.is_used() { &self.cells[..] } else { &[] };
        let homes = Vec::from_iter(homed.iter().map(|cell| (cell.slot, cell.start)));
        let added = aggregate.add(&rows.in_cells(&self.cell_of_rows, &homes), known, &mut state.sets, cx)?;
        for cell in 0..self.cells.len() {
            let slot = self.cells[cell].slot as usize;
            let key = *keys[slot].get_or_insert_with(|| state.insert_key(&rows.slots.keys, slot, &[]));
            self.commit(cell, key, added.value(cell), state)?;
        }
        Ok(())
    }

    fn plan(&mut self, until: i64, limit: usize, state: &mut State, due: &mut VecDeque<Window>) {
        self.closed.iter_mut().for_each(|closed| closed.watermark = until);
        for index in 0..limit {
            if index % PREFETCH_RUN == 0 {
                let soon = Vec::from_iter(self.visits.due_soon(until).take(PREFETCH_RUN));
                soon.iter().for_each(|&id| prefetch(&self.open[id as usize]));
                state.accumulators.prefetch_all(&soon);
                state.prefetch_keys(soon.iter().map(|&id| self.open[id as usize].key));
            }
            let Some((time, id)) = self.visits.pop(until) else { return };
            if self.open[id as usize].visit.take_if(|visit| *visit == time).is_none() {
                continue;
            }
            let (Open { key, start, .. }, stored) = (self.open[id as usize], state.value(id));
            if self.due_time(stored) > time {
                self.visit_by(id, self.due_time(stored));
            } else if stored[FIRED_AT] == 0 {
                due.push_back(Window { key, start, end: time });
            } else {
                self.close(Window { key, start, end: end_of(stored) }, state);
            }
        }
    }

    fn gather(
        &mut self,
        window: &Window,
        state: &State,
        _: &mut Aggregate,
        parts: &mut Blobs,
        _: &mut Context,
    ) -> Result<(), Fault> {
        parts.push(&state.value(entry_of(window, state))[HEADER_BYTES..]);
        Ok(())
    }

    fn settle(&mut self, window: &Window, state: &mut State) {
        if self.lateness == 0 {
            return self.close(*window, state);
        }
        let id = entry_of(window, state);
        // The accumulator is not written anew, so it keeps its version.
        let Value { bytes, version, expires } = state.accumulators.get(id).value();
        bytes.clone_into(&mut self.value);
        self.value[FIRED_AT] = 1;
        state.accumulators.update(id, Value { bytes: &self.value, version, expires });
        self.visit_by(id, self.due_time(&self.value));
    }

    fn next_due(&self) -> Option<i64> {
        self.visits.earliest()
    }

    fn expire(&mut self, until: i64, limit: usize, state: &mut State) {
        self.closed.iter_mut().for_each(|closed| closed.forget(until, limit, state));
    }

    fn next_expiry(&self) -> Option<i64> {
        self.closed.as_ref()?.next_forgetting()
    }

    fn watermark_lag(&self) -> i64 {
        1
    }

    fn header_bytes(&self) -> usize {
        HEADER_BYTES
    }

    fn reach(&self) -> i64 {
        self.gap
    }

    fn adopt_key(&mut self, key: EntryId, state: &State, _: &mut VecDeque<Window>) -> Result<(), Fault> {
        self.closed.iter_mut().for_each(|closed| closed.adopt(key, state));
        Ok(())
    }

    fn adopt_span(&mut self, key: EntryId, (start, id): Span, state: &State) -> Result<i64, Fault> {
        let stored = Some(state.value(id)).filter(|stored| stored.len() >= HEADER_BYTES).ok_or_else(malformed)?;
        *at(&mut self.open, id) = Open { key, start, visit: None };
        let time = self.due_time(stored);
        self.visit_by(id, time);
        Ok(time)
    }

    fn wake(&self, key: EntryId, span: Option<Span>, state: &State) -> Option<i64> {
        let time = span.map(|(_, id)| self.due_time(state.value(id)));
        time.or_else(|| self.closed.as_ref()?.kept_until(key, state))
    }

    fn fetch_for_row(&mut self, key: EntryId, time: i64, state: &mut State) -> Result<Vec<Span>, Fault> {
        state.fetch_around(key, time, time.saturating_add(self.gap))
    }

    fn forget_keys(&mut self) {
        let domain = if self.closed.is_some() { TimeDomain::Event } else { TimeDomain::Processing };
        *self = Self::new(self.gap, self.lateness, domain);
    }
}
