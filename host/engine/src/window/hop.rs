//! Tumbling and hopping windows. A row is added to one pane, and a window merges its panes.

use std::collections::VecDeque;

use arrow_array::ArrayRef;
use hashbrown::HashMap;
use wasmill_api::Fault;
use wasmill_api::guest::CallError;
use wasmill_state::{EntryId, Slots, Value};

use super::agenda::Agenda;
use super::aggregate::Aggregate;
use super::blocks::{Blocks, Gathering};
use super::grid::{Grid, NoPane, Pane, Panes};
use super::shape::{Aside, OnTime, Shape, Triage, Window};
use super::spans::{Span, Spans};
use super::state::{State, at, malformed};
use crate::aggregate::Blobs;
use crate::context::Context;

/// A run of this many rows in one pane gets a call of its own, which costs less than sorting them into cells.
const RUN_ROWS: usize = 512;

/// Which of a key's windows have fired. It is the value of the key's entry.
#[derive(Clone, Copy, Debug)]
struct Progress {
    /// The key's own watermark: no window fires for the first time if its last instant is at most this.
    fired: i64,
    /// The ends of the first and last window that have yet to fire again for a late row.
    again: Option<(i64, i64)>,
}

impl Progress {
    #[inline]
    fn of(key: EntryId, state: &State) -> Option<Self> {
        let time = i64::from_le_bytes;
        match state.keys.store().get(key).value().bytes.as_chunks() {
            (&[fired], []) => Some(Self { fired: time(fired), again: None }),
            (&[fired, first, last], []) => Some(Self { fired: time(fired), again: Some((time(first), time(last))) }),
            _ => None,
        }
    }

    #[inline]
    fn write(self, key: EntryId, state: &mut State) {
        let store = state.keys.store_mut();
        match self.again {
            None => store.update(key, Value::plain(&self.fired.to_le_bytes())),
            Some((first, last)) => {
                store.update(key, Value::plain([self.fired, first, last].map(i64::to_le_bytes).as_flattened()));
            }
        }
    }
}

/// The distinct keys and panes of a batch.
#[derive(Default)]
struct Cells {
    /// Each row's pane, by its start. Empty if all rows are in one.
    row_panes: Vec<i64>,
    /// Each row's cell, unless all rows are in one pane.
    of_rows: Vec<u32>,
    /// Each cell's slot and pane.
    list: Vec<(u32, i64)>,
    /// Each slot's cells in the first two panes, which are nearly always all.
    near: Vec<[Option<u32>; 2]>,
    far: HashMap<(u32, i64), u32>,
}

impl Cells {
    fn assign(&mut self, slots: &Slots, first_pane: i64) {
        self.list.clear();
        if self.row_panes.is_empty() {
            self.list.extend((0..slots.keys.len() as u32).map(|slot| (slot, first_pane)));
            return;
        }
        let second_pane = self.row_panes.iter().copied().find(|&pane| pane != first_pane);
        self.near.clear();
        self.near.resize(slots.keys.len(), [None; 2]);
        self.far.clear();
        self.of_rows.clear();
        self.of_rows.extend(slots.of_rows.iter().zip(&self.row_panes).map(|(&slot, &pane)| {
            let new = || {
                self.list.push((slot, pane));
                self.list.len() as u32 - 1
            };
            if pane == first_pane || Some(pane) == second_pane {
                *self.near[slot as usize][usize::from(pane != first_pane)].get_or_insert_with(new)
            } else {
                *self.far.entry((slot, pane)).or_insert_with(new)
            }
        }));
    }
}

/// The tumbling or hopping windows of one subtask.
pub(super) struct Hops {
    panes: Panes,
    lateness: i64,
    /// For each key, the end of its next window that holds a pane and is not yet queued.
    next_ends: Vec<Option<i64>>,
    /// Keys by when their next window is due. A key whose next end is another has moved.
    firings: Agenda,
    /// A key for each of its panes, by when no window needs that any more.
    expiries: Agenda,
    blocks: Blocks,
    cells: Cells,
}

impl Hops {
    pub fn new(grid: Grid, lateness: i64) -> Self {
        let (next_ends, firings, expiries, cells) = Default::default();
        Self { panes: Panes::new(grid), lateness, next_ends, firings, expiries, blocks: Blocks::new(&grid), cells }
    }

    /// The watermark from which a window takes no rows.
    fn closes(&self, end: i64) -> i64 {
        (end - 1).saturating_add(self.lateness)
    }

    /// The ends of the first and last of a pane's windows that have fired but still take rows.
    #[inline]
    fn fired_but_open(&self, pane: &Pane, watermark: i64) -> Option<(i64, i64)> {
        if self.lateness == 0 || pane.first_end - 1 > watermark {
            return None;
        }
        let grid = &self.panes.grid;
        let first = grid.end_after(watermark.saturating_sub(self.lateness - 1))?.max(pane.first_end);
        let last_fired = grid.first_open_end(watermark).map_or(i64::MAX, |open| grid.previous_end(open));
        Some((first, last_fired.min(pane.last_end))).filter(|(first, last)| first <= last)
    }

    /// The end of the first window that holds one of `spans` and is not before the one given.
    #[inline]
    fn next_end(&self, spans: &Spans, (start, end): (i64, i64)) -> Option<i64> {
        let (pane, _) = spans.first_from(start)?;
        if pane < end { Some(end) } else { self.panes.grid.end_after(pane) }
    }

    /// The end of the first of a pane's windows that has yet to fire.
    fn unfired_end(&self, pane: &Pane, progress: Progress) -> Option<i64> {
        let end = self.panes.grid.first_open_end(progress.fired).filter(|&end| end <= pane.last_end)?;
        Some(end.max(pane.first_end))
    }

    /// Makes the window that ends at `end` the key's next, unless an earlier one is.
    #[inline]
    fn schedule(&mut self, key: EntryId, end: i64) {
        let next = at(&mut self.next_ends, key);
        if next.is_none_or(|next| end < next) {
            *next = Some(end);
            self.firings.push(end - 1, key);
        }
    }

    fn queue_again(&self, key: EntryId, (first, last): (i64, i64), due: &mut VecDeque<Window>) {
        let grid = &self.panes.grid;
        let ends = std::iter::successors(Some(first), |&end| grid.next_end(end)).take_while(|&end| end <= last);
        due.extend(ends.map(|end| Window { key, start: grid.start_of(end), end }));
    }

    fn pane_of_kept_row(&mut self, time: i64) -> Pane {
        self.panes.of(time).expect("triage keeps only rows that have a pane")
    }
}

impl Shape for Hops {
    fn triage(&mut self, times: &[i64], _: &[ArrayRef], watermark: i64, _: &State) -> Triage {
        self.cells.row_panes.clear();
        let mut aside = Vec::new();
        let open_pane = self.panes.of(times[0]).ok().filter(|pane| pane.first_end - 1 > watermark);
        let rows = open_pane.map_or(0, |pane| pane.leading(times));
        if rows == times.len() || rows >= RUN_ROWS {
            return Triage { rows, aside };
        }
        for (row, &time) in times.iter().enumerate() {
            let why = match self.panes.of(time) {
                Ok(pane) if self.closes(pane.last_end) > watermark => {
                    self.cells.row_panes.push(pane.start);
                    if self.closes(pane.first_end) <= watermark {
                        aside.push((row as u32, Aside::PartlyLate));
                    }
                    if self.fired_but_open(&pane, watermark).is_some() {
                        return Triage { rows: row + 1, aside };
                    }
                    continue;
                }
                Err(NoPane::OutOfRange) => Aside::OutOfRange,
                Err(NoPane::BetweenWindows) => Aside::BetweenWindows,
                Ok(_) => Aside::Late,
            };
            aside.push((row as u32, why));
        }
        Triage { rows: times.len(), aside }
    }

    fn late_from(&mut self, time: i64) -> i64 {
        self.panes.of(time).map_or(time, |pane| self.closes(pane.first_end))
    }

    fn add(
        &mut self,
        rows: &OnTime<'_>,
        state: &mut State,
        aggregate: &mut Aggregate,
        due: &mut VecDeque<Window>,
        cx: &mut Context,
    ) -> Result<(), CallError> {
        let OnTime { times, slots, watermark, .. } = *rows;
        let first_pane = self.pane_of_kept_row(times[0]).start;
        self.cells.assign(slots, first_pane);
        let mut keys = state.find_all(&slots.keys);
        state.prefetch_latest(&keys);
        let find = |&(slot, pane): &(u32, i64)| state.spans(keys[slot as usize]?).get(pane);
        let known: Vec<Option<EntryId>> = self.cells.list.iter().map(find).collect();
        let of_rows = if self.cells.row_panes.is_empty() { &slots.of_rows } else { &self.cells.of_rows };
        let accumulators = known.iter().map(|id| id.map(|id| state.accumulators.get(id).value().bytes));
        let added = aggregate.add(&rows.in_cells(of_rows, &self.cells.list), accumulators, &mut state.sets, cx)?;

        let first_open_end = self.panes.grid.first_open_end(watermark);
        for (cell, id) in known.into_iter().enumerate() {
            let (slot, start) = self.cells.list[cell];
            let new_key = || state.insert_key(&slots.keys, slot as usize, &i64::MIN.to_le_bytes());
            let key = *keys[slot as usize].get_or_insert_with(new_key);
            self.blocks.forget(key, start);
            if let Some(id) = id {
                state.update_span(id, added.value(cell));
                continue;
            }
            state.insert_span(key, start, added.value(cell));
            let pane = self.pane_of_kept_row(start);
            self.expiries.push(self.closes(pane.last_end), key);
            if let Some(end) = first_open_end.filter(|&end| end <= pane.last_end) {
                self.schedule(key, end.max(pane.first_end));
            }
            if pane.first_end - 1 <= watermark {
                // Its earlier windows have had their turn, and a restore must not give them another.
                Progress { fired: watermark, again: None }.write(key, state);
            }
        }

        let last_row = times.len() - 1;
        let last_pane = self.pane_of_kept_row(times[last_row]);
        if let Some(again) = self.fired_but_open(&last_pane, watermark)
            && let Some(key) = keys[slots.of_rows[last_row] as usize]
        {
            Progress { fired: watermark, again: Some(again) }.write(key, state);
            self.queue_again(key, again, due);
        }
        Ok(())
    }

    fn plan(&mut self, until: i64, mut limit: usize, state: &mut State, due: &mut VecDeque<Window>) {
        while let Some((time, keys)) = self.firings.take(until, &mut limit) {
            let (start, following) = (self.panes.grid.start_of(time + 1), self.panes.grid.next_end(time + 1));
            let following = following.map(|end| (self.panes.grid.start_of(end), end));
            for key in keys {
                let Some(end) = self.next_ends[key as usize].take_if(|end| *end - 1 == time) else { continue };
                // A pane that came from disk while this window was queued has asked for it again.
                if !state.accumulators.uses_disk()
                    || Progress::of(key, state).is_none_or(|progress| progress.fired < time)
                {
                    due.push_back(Window { key, start, end });
                }
                if let Some(next) = following.and_then(|next| self.next_end(state.spans(key), next)) {
                    self.schedule(key, next);
                }
            }
        }
    }

    fn gather(
        &mut self,
        window: &Window,
        state: &State,
        aggregate: &mut Aggregate,
        parts: &mut Blobs,
        cx: &mut Context,
    ) -> Result<(), Fault> {
        self.blocks.gather(Gathering { window, state, aggregate, parts, cx })
    }

    fn settle(&mut self, window: &Window, state: &mut State) {
        let progress = match Progress::of(window.key, state) {
            Some(Progress { fired, again: Some((_, last)) }) => {
                let next = self.panes.grid.next_end(window.end).filter(|&next| next <= last);
                Progress { fired, again: next.map(|next| (next, last)) }
            }
            _ => Progress { fired: window.end - 1, again: None },
        };
        progress.write(window.key, state);
    }

    fn next_due(&self) -> Option<i64> {
        self.firings.earliest()
    }

    fn expire(&mut self, until: i64, mut limit: usize, state: &mut State) {
        while let Some((_, keys)) = self.expiries.take(until, &mut limit) {
            for key in keys {
                let (oldest, _) = state.spans(key).first_from(i64::MIN).expect("each expiry stands for one pane");
                self.blocks.forget(key, oldest);
                let last = if state.sets.is_used() { self.pane_of_kept_row(oldest).last } else { oldest };
                state.retire_span(key, oldest, last);
                state.release_key(key);
            }
        }
    }

    fn next_expiry(&self) -> Option<i64> {
        self.expiries.earliest()
    }

    fn forget_merged(&mut self) {
        self.blocks.clear();
    }

    fn adopt_key(&mut self, key: EntryId, state: &State, due: &mut VecDeque<Window>) -> Result<(), Fault> {
        if let Some(again) = Progress::of(key, state).ok_or_else(malformed)?.again {
            self.queue_again(key, again, due);
        }
        Ok(())
    }

    fn adopt_span(&mut self, key: EntryId, span: Span, state: &State) -> Result<i64, Fault> {
        let pane = self.panes.of(span.0).ok().filter(|pane| pane.start == span.0).ok_or_else(malformed)?;
        self.expiries.push(self.closes(pane.last_end), key);
        if let Some(end) = self.unfired_end(&pane, Progress::of(key, state).ok_or_else(malformed)?) {
            self.schedule(key, end);
        }
        self.wake(key, Some(span), state).ok_or_else(malformed)
    }

    fn wake(&self, key: EntryId, span: Option<Span>, state: &State) -> Option<i64> {
        let pane = self.panes.grid.pane(span?.0).ok()?;
        Some(self.unfired_end(&pane, Progress::of(key, state)?).map_or(self.closes(pane.last_end), |end| end - 1))
    }

    fn fetch_for_row(&mut self, key: EntryId, time: i64, state: &mut State) -> Result<Vec<Span>, Fault> {
        self.panes.of(time).map_or(Ok(Vec::new()), |pane| state.fetch_within(key, pane.start, pane.start))
    }

    fn shares_spans(&self) -> bool {
        self.panes.grid.reach() > 0
    }

    fn forget_keys(&mut self) {
        *self = Self::new(self.panes.grid, self.lateness);
    }
}
