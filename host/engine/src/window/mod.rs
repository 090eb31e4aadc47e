//! The window step: rows are added to accumulators, which the clock turns into results.
//!
//! A [`Shape`] decides which accumulator takes a row and when a window is due. This file drives it,
//! and deals with clocks, failures and output. The rules are in `docs/windows.md`.

mod agenda;
mod aggregate;
mod blocks;
mod changelog;
mod closed;
mod grid;
mod hop;
mod migrating;
mod paging;
mod results;
mod session;
mod shape;
mod spans;
mod state;
#[cfg(test)]
mod tests;
mod wall;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_buffer::ScalarBuffer;
use wasmill_api::guest::{CallError, Failure, Guest};
use wasmill_api::text::timestamp;
use wasmill_api::{Batch, Fault, RejectKind, Schema, TimeDomain, gather, take_column};
use wasmill_plan::{Aggregation, Step, StepKind, WindowShape, WindowSpec};
use wasmill_state::{Overflow, Scope, Slots, Store, decode};

use self::aggregate::Aggregate;
use self::grid::Grid;
use self::hop::Hops;
use self::paging::Paging;
use self::results::{Results, emit};
pub(crate) use self::session::HEADER_BYTES as SESSION_HEADER_BYTES;
use self::session::Sessions;
use self::shape::{Aside, OnTime, Shape, Triage, Window};
use self::state::State;
use self::wall::Wall;
use crate::aggregate::{Blobs, BuiltIns, Finished, Ledger, Owner, Sets, Usage};
use crate::context::Context;
use crate::migration::Migration;
use crate::operator::Operator;
use crate::sizing::{Narrowed, Narrowing};

/// A call takes no further window once it has this many bytes of accumulators.
const CALL_BYTES: usize = 8 << 20;

/// The rows of a call, and its result.
type Tried = (usize, Result<(), CallError>);

/// One subtask of a window step. `guest` is present if its aggregate is a module.
pub(crate) fn window(step: &Step, spec: &WindowSpec, scope: Scope, guest: Option<Box<dyn Guest>>) -> Box<dyn Operator> {
    let lateness = if spec.domain == TimeDomain::Event { spec.allowed_lateness_micros } else { 0 };
    let hops = |grid: Grid| (Box::new(Hops::new(grid, lateness)) as Box<dyn Shape>, lateness - 1, grid.reach());
    let (shape, kept_past_end, reach) = match spec.shape {
        WindowShape::Hop { size_micros, slide_micros, offset_micros } => {
            hops(Grid::new(size_micros, slide_micros, offset_micros))
        }
        WindowShape::Calendar(calendar) => hops(Grid::of_calendar(calendar)),
        WindowShape::Session { gap_micros } => {
            (Box::new(Sessions::new(gap_micros, lateness, spec.domain)) as _, lateness, i64::MAX)
        }
    };
    let usage = Usage { retracts: spec.identity.is_some(), is_running: false, reach };
    let aggregate = Aggregate::new(&spec.aggregation, &step.inputs[0].schema, usage, guest);
    let keeps_values = matches!(&spec.aggregation, Aggregation::BuiltIn(all) if BuiltIns::need_sets(all, false));
    let sets = Sets::new(&scope, Owner::Window, keeps_values || usage.retracts);
    let results = (lateness > 0).then(|| Results::new(scope.clone(), aggregate.fields.clone(), kept_past_end));
    Box::new(WindowOperator {
        key_columns: step.inputs[0].key.clone(),
        key_fields: step.key_fields(),
        identity: spec.identity.clone(),
        ledger: Ledger::default(),
        uncounted: Vec::new(),
        shape,
        state: State::new(&scope, aggregate.version, sets, results),
        slots: Slots::new(scope.hasher()),
        wall: (spec.domain == TimeDomain::Processing).then(|| Wall::new(scope)),
        aggregate,
        migration: None,
        paging: None,
        due: VecDeque::new(),
        row_narrowing: Narrowing::default(),
        window_narrowing: Narrowing::default(),
        has_warned_of_gaps: false,
    })
}

struct WindowOperator {
    key_columns: Vec<usize>,
    key_fields: Schema,
    /// Present over a changelog: see [`WindowSpec::identity`].
    identity: Option<Vec<usize>>,
    ledger: Ledger,
    /// The rows of the last call that no window took, if it set any aside.
    uncounted: Vec<u32>,
    shape: Box<dyn Shape>,
    state: State,
    /// Present on processing time.
    wall: Option<Wall>,
    aggregate: Aggregate,
    /// Present while accumulators of an old layout may be left.
    migration: Option<Box<Migration>>,
    /// Present with a disk.
    paging: Option<Paging>,
    slots: Slots,
    /// Windows about to fire, in order. The stores count one as unfired until it leaves the queue.
    due: VecDeque<Window>,
    row_narrowing: Narrowing,
    window_narrowing: Narrowing,
    has_warned_of_gaps: bool,
}

impl WindowOperator {
    /// The time up to which the step's own clock has run.
    fn until(&self, watermark: i64) -> i64 {
        self.wall.as_ref().map_or(watermark, Wall::watermark)
    }

    /// Tries some of the first `limit` rows, unless they are not ready.
    fn try_rows(&mut self, batch: &Batch, limit: usize, cx: &mut Context) -> Result<Option<Tried>, Fault> {
        self.page_in_rows(batch, limit, cx.clocks.now)?;
        let limit @ 1.. = self.ready_rows(batch, limit, cx)? else { return Ok(None) };
        let taken = self.take_rows(&batch.slice(0, limit), cx);
        Ok(Some(taken.map_or_else(|(rows, error)| (rows, Err(error)), |rows| (rows, Ok(())))))
    }

    /// Takes some of the first rows of `batch`, or none of them if the aggregate fails.
    fn take_rows(&mut self, batch: &Batch, cx: &mut Context) -> Result<usize, (usize, CallError)> {
        let times: ScalarBuffer<i64> = match &mut self.wall {
            Some(wall) => vec![wall.read(cx.clocks.now); batch.rows].into(),
            None => batch.times.clone().expect("the planner refuses event-time windows on a stream without times"),
        };
        let watermark = self.until(cx.clocks.watermark);
        let keys = batch.project(&self.key_columns).columns;
        let Triage { rows, aside } = self.shape.triage(&times, &keys, watermark, &self.state);
        let added = if aside.is_empty() {
            self.add(&batch.slice(0, rows), &times[..rows], watermark, cx)
        } else {
            self.uncounted = aside.iter().filter(|(_, why)| *why != Aside::PartlyLate).map(|&(row, _)| row).collect();
            let mut skipped = self.uncounted.iter().peekable();
            let kept: ScalarBuffer<u32> = (0..rows as u32).filter(|row| skipped.next_if_eq(&row).is_none()).collect();
            let added = batch.take(&kept).map_err(CallError::from);
            added
                .and_then(|batch| self.add(&batch, &gather(&times, &kept), watermark, cx))
                .map_err(|error| aggregate::blame(error, |row| Some(kept[row] as usize)))
        };
        added.and_then(|()| Ok(self.set_aside(batch, &times, &aside, cx)?)).map_err(|error| (rows, error))?;
        Ok(rows)
    }

    fn add(&mut self, batch: &Batch, times: &[i64], watermark: i64, cx: &mut Context) -> Result<(), CallError> {
        if batch.rows == 0 {
            return Ok(());
        }
        self.slots.assign(&batch.project(&self.key_columns).columns, batch.rows);
        let rows =
            OnTime { columns: &batch.columns, times, changes: batch.changes.as_deref(), slots: &self.slots, watermark };
        self.shape.add(&rows, &mut self.state, &mut self.aggregate, &mut self.due, cx)?;
        if let Some(results) = &mut self.state.results {
            results.flush(&self.key_fields, cx)?;
        }
        Ok(())
    }

    fn set_aside(
        &mut self,
        batch: &Batch,
        times: &[i64],
        rows: &[(u32, Aside)],
        cx: &mut Context,
    ) -> Result<(), Fault> {
        let mut late = Vec::new();
        for &(row, why) in rows {
            match why {
                Aside::Late | Aside::PartlyLate => late.push(row),
                Aside::BetweenWindows => {
                    cx.metrics.between_windows.add(1);
                    if !std::mem::replace(&mut self.has_warned_of_gaps, true) {
                        let step = &cx.step.name;
                        tracing::warn!("{step}: `slide` exceeds `size`, so rows between windows are left out");
                    }
                }
                Aside::OutOfRange => {
                    let message = format!(
                        "a window for the time {} would reach past the range of timestamps; check the time's unit",
                        timestamp(times[row as usize])
                    );
                    cx.reject_row(0, batch, row as usize, Failure { kind: RejectKind::EventTime, message, row: None });
                }
            }
        }
        let Some(time) = late.first().map(|&row| times[row as usize]) else { return Ok(()) };
        crate::context::late::dispose(batch.take(&late.into())?, time, self.shape.late_from(time), cx)
    }

    /// Fires some of the first due windows, or learns which of them fails.
    fn fire(&mut self, cx: &mut Context) -> Result<(), Fault> {
        let available = self.page_in_windows(self.due.len().min(cx.max_rows))?;
        let narrowed = Narrowing::attempt(
            self,
            |own| &mut own.window_narrowing,
            available,
            |own, limit| {
                let limit @ 1.. = own.ready_windows(limit, cx)? else { return Ok(None) };
                let (parts, targets, count) = own.gather(limit, cx)?;
                let result =
                    own.aggregate.results(parts, &targets, count, cx).and_then(|made| Ok(own.emit(count, made, cx)?));
                Ok(Some((count, result.inspect(|()| own.settle(count)))))
            },
        )?;
        if let Narrowed::Guilty(failure) = narrowed {
            let Window { key, start, end } = self.due[0];
            let keys = decode(&self.key_fields, std::iter::once(self.state.key(key)))?;
            cx.reject_key(format!("the window from {} to {}", timestamp(start), timestamp(end)), &keys, 0, failure);
            self.settle(1);
        }
        Ok(())
    }

    /// The accumulators of up to `limit` due windows, the window of each, and the number of windows.
    fn gather(&mut self, limit: usize, cx: &mut Context) -> Result<(Blobs, Vec<u32>, usize), Fault> {
        let (mut parts, mut targets) = (Blobs::with_capacity(limit * 2), Vec::with_capacity(limit * 2));
        let mut count = 0;
        for window in self.due.iter().take(limit) {
            self.shape.gather(window, &self.state, &mut self.aggregate, &mut parts, cx)?;
            targets.resize(parts.len(), count as u32);
            count += 1;
            if parts.bytes() > CALL_BYTES {
                break;
            }
        }
        Ok((parts, targets, count))
    }

    fn emit(&mut self, count: usize, made: Finished, cx: &mut Context) -> Result<(), Fault> {
        let windows = self.due.range(..count);
        let keys = windows.clone().map(|window| self.state.keys.store().get(window.key).key());
        match &mut self.state.results {
            Some(results) => {
                results.revise(keys.zip(windows), &made)?;
                results.flush(&self.key_fields, cx)
            }
            None if made.rows.is_none() => emit(&decode(&self.key_fields, keys)?, windows, made.columns, None, cx),
            None => {
                let shown: ScalarBuffer<u32> = (0..count as u32).filter(|&at| !made.is_void(at as usize)).collect();
                let windows = shown.iter().map(|&at| &self.due[at as usize]);
                let keys = decode(&self.key_fields, windows.clone().map(|window| self.state.key(window.key)))?;
                let made = made.columns.iter().map(|column| take_column(column, &shown)).collect::<Result<_, _>>()?;
                emit(&keys, windows, made, None, cx)
            }
        }
    }

    /// Records that the first `count` due windows are done with.
    fn settle(&mut self, count: usize) {
        for window in self.due.drain(..count) {
            if let Some(wall) = &mut self.wall {
                wall.record(self.state.key(window.key));
            }
            self.shape.settle(&window, &mut self.state);
        }
    }

    fn has_windows_due(&self, until: i64) -> bool {
        !self.due.is_empty() || self.shape.next_due().is_some_and(|time| time <= until)
    }

    /// When something next fires or expires.
    fn next_work(&self) -> Option<i64> {
        let results = self.state.results.as_ref().and_then(Results::next_expiry);
        let spent = self.state.sets.has_spent().then_some(i64::MIN);
        [self.shape.next_due(), self.shape.next_expiry(), results, spent, self.next_page_in()]
            .into_iter()
            .flatten()
            .min()
    }

    fn has_work(&self, until: i64) -> bool {
        !self.due.is_empty() || self.next_work().is_some_and(|time| time <= until)
    }
}

impl Operator for WindowOperator {
    fn process(&mut self, input: usize, batch: &Batch, cx: &mut Context) -> Result<usize, Fault> {
        let narrowed = Narrowing::attempt(
            self,
            |own| &mut own.row_narrowing,
            batch.rows,
            |own, limit| match own.identity {
                None => own.try_rows(batch, limit, cx),
                Some(_) => own.try_changes(&batch.slice(0, limit), cx),
            },
        )?;
        Ok(match narrowed {
            Narrowed::Took(rows) => rows,
            Narrowed::Again => 0,
            Narrowed::Guilty(failure) => {
                cx.reject_row(input, batch, 0, failure);
                1
            }
        })
    }

    fn advance(&mut self, cx: &mut Context) -> Result<bool, Fault> {
        if let Some(wall) = &mut self.wall {
            wall.read(cx.clocks.now);
        }
        let until = if cx.ending { i64::MAX } else { self.until(cx.clocks.watermark) };
        // This comes first, so that few ranges ever wait for it.
        if self.due.is_empty() && self.state.sets.has_spent() {
            self.state.sets.clear_spent(cx.max_rows)?;
            return Ok(!self.has_work(until));
        }
        if self.due.is_empty() {
            self.page_in_due(until, cx.max_rows)?;
        }
        let next_page_in = self.next_page_in().filter(|&time| time <= until);
        let reached = next_page_in.unwrap_or(until);
        if self.due.is_empty() {
            self.shape.plan(reached, cx.max_rows, &mut self.state, &mut self.due);
        }
        if !self.due.is_empty() {
            self.fire(cx)?;
        }
        // Nothing expires while a window that may need it has yet to fire.
        if !self.has_windows_due(reached) {
            self.shape.expire(reached, cx.max_rows, &mut self.state);
            if let Some(results) = self.state.results.as_mut().filter(|_| next_page_in.is_none()) {
                results.expire(until, cx.max_rows)?;
            }
        }
        self.release_unsure()?;
        self.migrate_if_due(cx)?;
        Ok(!self.has_work(until))
    }

    fn is_behind(&self, watermark: i64) -> bool {
        self.has_work(self.until(watermark))
    }

    fn wake_at(&self) -> Option<i64> {
        let work = self.wall.as_ref().and(self.next_work()).map(|time| time.saturating_add(1));
        work.into_iter().chain(self.migration.as_ref().map(|migration| migration.next_sweep())).min()
    }

    fn watermark_lag(&self) -> i64 {
        if self.wall.is_some() { 0 } else { self.shape.watermark_lag() }
    }

    fn rebind(&mut self, step: &Arc<Step>, guest: Option<Box<dyn Guest>>) {
        let StepKind::Window(spec) = &step.kind else { unreachable!("a swap keeps each step's kind") };
        let has_new_module = guest.is_some();
        self.key_columns.clone_from(&step.inputs[0].key);
        self.identity.clone_from(&spec.identity);
        self.aggregate.rebind(&spec.aggregation, &step.inputs[0].schema, guest);
        if has_new_module {
            (self.state.version, self.row_narrowing, self.window_narrowing) =
                (self.aggregate.version, Narrowing::default(), Narrowing::default());
            self.plan_migration();
        }
    }

    fn stores(&mut self) -> Vec<&mut Store> {
        self.state.stores().chain(self.wall.as_mut().map(Wall::store_mut)).collect()
    }

    fn restored(&mut self, _watermark: i64) -> Result<(), Fault> {
        self.page_out_restored()?;
        self.state.reindex()?;
        self.plan_migration();
        self.wall.as_mut().map_or(Ok(()), Wall::reindex)?;
        for (key, _) in self.state.keys.store().iter() {
            self.state
                .spans(key)
                .iter()
                .try_for_each(|span| self.shape.adopt_span(key, span, &self.state).map(drop))?;
            self.shape.adopt_key(key, &self.state, &mut self.due)?;
        }
        Ok(())
    }

    fn use_disk(&mut self, overflow: &Overflow) {
        self.start_paging(overflow);
    }

    fn memory_bytes(&mut self) -> u64 {
        self.cached_bytes()
    }

    fn evict(&mut self) -> Result<(), Fault> {
        self.page_out()
    }
}
