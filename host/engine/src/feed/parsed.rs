//! The step that gives rows their event time after a transform or operator has parsed it.
//!
//! In its source's chain it tells the source how far each split has got, and the source makes the watermark as
//! usual. Anywhere else rows have no split, so each subtask makes its own.

use std::sync::Arc;

use parking_lot::Mutex;
use wasmill_api::config::micros;
use wasmill_api::guest::Failure;
use wasmill_api::{Batch, Changes, EventTime, Fault, change};
use wasmill_plan::{Port, StepKind};

use super::event_time::{assign_times, cuts, idle_tick, watermark_of};
use super::flaws::Flaws;
use crate::context::Context;
use crate::operator::Operator;

/// The split whose rows are passing through a chain.
#[derive(Clone, Copy)]
pub(crate) struct Passing {
    /// Its greatest event time.
    pub(super) greatest: i64,
    /// The least watermark of the subtask's other splits.
    pub(super) ceiling: i64,
}

impl Default for Passing {
    fn default() -> Self {
        Self { greatest: i64::MIN, ceiling: i64::MAX }
    }
}

/// How long a subtask has had no rows.
#[derive(Clone, Copy)]
struct Quiet {
    micros: i64,
    /// When that was last counted, by the wall clock.
    counted_at: i64,
}

/// One subtask.
pub(crate) struct ParsedTime {
    rule: EventTime,
    passing: Arc<Mutex<Passing>>,
    has_source: bool,
    quiet: Option<Quiet>,
    /// How many rows to look at, which follows how far apart bad and late ones are.
    stride: usize,
}

impl ParsedTime {
    /// `passing` is shared with its source, if that makes the watermark.
    pub fn new(rule: &EventTime, passing: Option<Arc<Mutex<Passing>>>) -> Self {
        let has_source = passing.is_some();
        Self { rule: rule.clone(), passing: passing.unwrap_or_default(), has_source, quiet: None, stride: usize::MAX }
    }

    fn idle_after(&self) -> Option<i64> {
        self.rule.idle_after.filter(|_| !self.has_source).map(micros)
    }
}

impl Operator for ParsedTime {
    fn process(&mut self, input: usize, batch: &Batch, cx: &mut Context) -> Result<usize, Fault> {
        let step = cx.step.clone();
        let StepKind::EventTime(rule) = &step.kind else { unreachable!("a swap keeps each step's kind") };
        let rows = batch.rows.min(self.stride);
        let rows = rows + usize::from(rows < batch.rows && batch.change(rows - 1) == change::UPDATE_BEFORE);
        let (mut timed, mut flaws, mut passing) = (batch.slice(0, rows), Flaws::new(), self.passing.lock());
        let of_changes = (step.inputs[input].changes != Changes::InsertOnly).then_some(passing.greatest);
        assign_times(rule, cx.clocks.now, of_changes, &step.inputs[input].schema, &mut timed, &mut flaws);

        let (sound, times) = (flaws.keys().next().map_or(rows, |&row| row), timed.times.as_deref().unwrap_or_default());
        let Passing { mut greatest, ceiling } = *passing;
        let cut = cuts(rule, &times[..sound], &mut greatest, cx.clocks.watermark, ceiling).first().map(|cut| cut.0);
        let mut taken = cut.unwrap_or(sound);
        passing.greatest = cut.map_or(greatest, |row| times[..row].iter().fold(passing.greatest, |a, &b| a.max(b)));
        self.stride = if taken < rows { taken * 2 + 16 } else { self.stride.saturating_mul(2) };
        cx.pass(Port::Main, timed.slice(0, taken))?;
        if let Some((kind, message)) = flaws.remove(&taken) {
            cx.reject_row(input, batch, taken, Failure { kind, message, row: None });
            taken += 1;
        }

        let watermark = watermark_of(rule, passing.greatest).min(ceiling);
        let was_idle = self.quiet.zip(self.idle_after()).is_some_and(|(quiet, after)| quiet.micros >= after);
        if watermark > cx.clocks.watermark || was_idle {
            (cx.clocks.watermark, cx.announces) = (watermark.max(cx.clocks.watermark), Some(false));
        }
        self.quiet = Some(Quiet { micros: 0, counted_at: cx.clocks.now });
        Ok(taken)
    }

    fn advance(&mut self, cx: &mut Context) -> Result<bool, Fault> {
        if cx.ending {
            cx.announces = (cx.passed_watermark < i64::MAX).then_some(false);
        } else if let Some(after) = self.idle_after() {
            let Quiet { micros: before, counted_at } =
                self.quiet.unwrap_or(Quiet { micros: 0, counted_at: cx.clocks.now });
            // A long gap means that the task was held up, and rows may be waiting.
            let quiet = before + (cx.clocks.now - counted_at).clamp(0, 2 * micros(idle_tick(&self.rule)));
            self.quiet = Some(Quiet { micros: quiet, counted_at: cx.clocks.now });
            let reached = watermark_of(&self.rule, self.passing.lock().greatest);
            if self.rule.advances_when_idle && quiet > after && reached > i64::MIN {
                cx.clocks.watermark = cx.clocks.watermark.max(reached.saturating_add(quiet - after));
            }
            cx.announces = (quiet >= after && (before < after || self.rule.advances_when_idle)).then_some(true);
        }
        Ok(true)
    }

    fn wake_at(&self) -> Option<i64> {
        let (quiet, after) = self.quiet.zip(self.idle_after())?;
        (quiet.micros < after || self.rule.advances_when_idle).then(|| quiet.counted_at + micros(idle_tick(&self.rule)))
    }
}
