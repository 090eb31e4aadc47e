//! The `join` step: what its three forms share. `docs/joins.md` has the rules.

mod arrivals;
mod as_of;
mod late;
mod lookup;
mod results;
mod side;
mod tables;
mod within;

use std::sync::Arc;

use wasmill_api::guest::{Failure, Guest};
use wasmill_api::{Batch, Fault, RejectKind, change};
use wasmill_plan::{JoinForm, JoinSpec, Step, StepKind};
use wasmill_state::{MAX_ROWS, Overflow, PREFETCH_RUN, Ranked, Scope, Slots, Store};

use self::arrivals::{Arrivals, Cursor, Outcome};
use self::results::Results;
use self::side::Side;
use crate::context::Context;
use crate::operator::Operator;

/// The names of the two stores.
const STORES: [&str; 2] = ["left-rows", "right-rows"];
/// A call looks at no fewer rows, if it is offered them.
const LEAST_STRIDE: usize = 16;

/// One subtask of a join.
pub(crate) fn operator(step: &Arc<Step>, spec: &JoinSpec, scope: Scope) -> Box<dyn Operator> {
    match spec.form {
        JoinForm::Within { before_micros, after_micros } => {
            Join::boxed(within::Within::new(before_micros, after_micros), step, spec, scope)
        }
        JoinForm::AsOf => Join::boxed(as_of::AsOf::default(), step, spec, scope),
        JoinForm::Tables => Join::boxed(tables::Tables::default(), step, spec, scope),
    }
}

/// How a join finds a row's matches. All that lasts is in the sides' stores.
trait Form: Send + 'static {
    /// A call is about to take these rows. Returns how many of the first it has dealt with all at once.
    fn begin(&mut self, _: &Arrivals<'_>, _: &[Side; 2], _: &mut Context) -> Result<usize, Fault> {
        Ok(0)
    }

    /// Takes a row, or goes on with one that was unfinished at `cursor`.
    fn take(
        &mut self,
        arrivals: &Arrivals<'_>,
        row: usize,
        cursor: Option<Cursor>,
        sides: &mut [Side; 2],
        results: &mut Results,
    ) -> Result<Outcome, Fault>;

    /// Whether the watermark has left something to settle.
    fn has_due(&self, _sides: &[Side; 2], _watermark: i64) -> bool {
        false
    }

    /// Deals with some of the stored rows that are due, at most `limit`, and returns how many.
    fn settle(&mut self, _limit: usize, _: &mut [Side; 2], _: &mut Results, _: &mut Context) -> Result<usize, Fault> {
        Ok(0)
    }

    /// See [`Operator::watermark_lag`].
    fn watermark_lag(&self, _sides: &[Side; 2]) -> i64 {
        0
    }
}

struct Join<F> {
    form: F,
    sides: [Side; 2],
    slots: Slots,
    results: Results,
    /// Present while the next row has given only some of its results.
    cursor: Option<Cursor>,
    /// How many rows the next call looks at. Finding the keys of rows that it will not reach is wasted.
    stride: usize,
}

impl<F: Form> Join<F> {
    fn boxed(form: F, step: &Step, spec: &JoinSpec, scope: Scope) -> Box<dyn Operator> {
        let sides = [JoinSpec::LEFT, JoinSpec::RIGHT].map(|side| {
            let (name, scope) = (STORES[side], scope.clone());
            let rows = if spec.is_timed() { Ranked::timed(name, scope) } else { Ranked::new(name, scope) };
            Side::new(step, spec, side, rows)
        });
        let (slots, results) = (Slots::new(scope.hasher()), Results::new(&sides));
        Box::new(Self { form, sides, slots, results, cursor: None, stride: MAX_ROWS })
    }
}

fn unknown_row() -> Failure {
    let message = "it retracts a row that the join does not have. Each retraction must equal a row that came before it, \
                   in the columns that the join uses; for a change feed, give the source a `primary-key`. If the join \
                   is newer than its input's state, start over with --fresh";
    Failure { kind: RejectKind::Decode, message: message.into(), row: None }
}

impl<F: Form> Operator for Join<F> {
    fn process(&mut self, input: usize, batch: &Batch, cx: &mut Context) -> Result<usize, Fault> {
        let mut rows = self.stride.min(batch.rows);
        if rows < batch.rows && batch.change(rows - 1) == change::UPDATE_BEFORE {
            rows -= 1;
        }
        let batch = &batch.slice(0, rows);
        let keys = batch.project(&cx.step.inputs[input].key).columns;
        let stored = batch.project(&self.sides[input].columns).columns;
        self.slots.assign(&keys, rows);
        let arrivals = Arrivals::new(input, batch, &keys, &self.slots, &stored, cx);
        let mut row = self.form.begin(&arrivals, &self.sides, cx)?;
        self.results.begin(cx);

        let (end, mut prefetched, mut late) = (if row > 0 { row } else { rows }, 0, Vec::new());
        while row < end && !self.results.is_full() {
            // Slots are numbered in the order of their first rows.
            if arrivals.slot(row) >= prefetched {
                let hashes = &self.slots.keys.hashes()[prefetched..];
                let hashes = &hashes[..hashes.len().min(PREFETCH_RUN)];
                self.sides.iter().for_each(|side| side.rows.prefetch(hashes));
                prefetched += hashes.len();
            }
            row += match self.form.take(&arrivals, row, self.cursor.take(), &mut self.sides, &mut self.results)? {
                Outcome::Taken(rows) => rows,
                Outcome::Unfinished(cursor) => {
                    self.cursor = Some(cursor);
                    break;
                }
                Outcome::Late => {
                    late.push(row as u32);
                    1
                }
                Outcome::Unknown => {
                    cx.reject_row(input, batch, row, unknown_row());
                    1
                }
            };
        }
        self.stride = if row < rows { row * 2 } else { self.stride * 2 }.clamp(LEAST_STRIDE, MAX_ROWS);
        self.results.emit(&self.sides, cx)?;
        if !late.is_empty() {
            late::set_aside(input, batch.take(&late.into())?, cx)?;
        }
        Ok(row)
    }

    fn advance(&mut self, cx: &mut Context) -> Result<bool, Fault> {
        let (watermark, mut budget) = (cx.clocks.watermark, cx.max_rows.max(1));
        while budget > 0 && self.form.has_due(&self.sides, watermark) && !self.results.has_emitted() {
            let settled = self.form.settle(budget, &mut self.sides, &mut self.results, cx)?;
            budget -= settled.max(1);
        }
        self.results.emit(&self.sides, cx)?;
        Ok(!self.form.has_due(&self.sides, watermark))
    }

    fn is_mid_batch(&self) -> bool {
        self.cursor.is_some()
    }

    fn watermark_lag(&self) -> i64 {
        self.form.watermark_lag(&self.sides)
    }

    fn rebind(&mut self, step: &Arc<Step>, _guest: Option<Box<dyn Guest>>) {
        let StepKind::Join(spec) = &step.kind else { unreachable!("a swap keeps each step's kind") };
        // A swap that would change the stored columns is refused, but they may have moved.
        self.sides.iter_mut().enumerate().for_each(|(index, side)| side.columns = spec.stored_columns(step, index));
    }

    fn stores(&mut self) -> Vec<&mut Store> {
        self.sides.iter_mut().map(|side| side.rows.store_mut()).collect()
    }

    fn restored(&mut self, _watermark: i64) -> Result<(), Fault> {
        Ok(self.sides.iter_mut().try_for_each(|side| side.rows.reindex())?)
    }

    fn use_disk(&mut self, overflow: &Overflow) {
        self.sides.iter_mut().for_each(|side| side.rows.use_disk(overflow));
    }

    fn memory_bytes(&mut self) -> u64 {
        self.sides.iter().map(|side| side.rows.memory_bytes()).sum()
    }

    fn evict(&mut self) -> Result<(), Fault> {
        Ok(self.sides.iter_mut().try_for_each(|side| side.rows.evict())?)
    }
}
