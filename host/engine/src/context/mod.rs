//! What a subtask is told in a call, and where it leaves its results.

pub(crate) mod late;

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use arrow_array::{ArrayRef, BinaryArray, StringArray, new_null_array};
use arrow_buffer::ScalarBuffer;
use wasmill_api::guest::{Clocks, Failure};
use wasmill_api::text::row_json;
use wasmill_api::{Batch, Changes, Clock, Fault, Field, Reject, arrow_type, take_column};
use wasmill_plan::{Origin, Output, Port, Step};

use self::late::LateRows;
use crate::barrier::Want;
use crate::metrics::{MAX_RECENT_ERRORS, Phase, RecentError, StepMetrics, SubtaskMetrics};

/// How much of a row a job's last words quote.
const QUOTED_CHARS: usize = 1000;

/// The columns from which an output is put together.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sources<'a> {
    /// The parents' columns.
    pub input: &'a [ArrayRef],
    /// The columns of each of several inputs, a value for each output row.
    pub sides: &'a [&'a [ArrayRef]],
    /// The names of those, for an output that finds them by name.
    pub named: &'a [Field],
    /// The parents' keys.
    pub keys: &'a [ArrayRef],
    /// Each output row's parent. Absent if they are one to one.
    pub parents: Option<&'a ScalarBuffer<u32>>,
    /// What the step made, a value for each output row.
    pub made: &'a [ArrayRef],
}

impl Sources<'_> {
    /// The columns of `output`, for `rows` rows.
    pub fn compose(&self, output: &Output, rows: usize) -> Result<Vec<ArrayRef>, Fault> {
        let carry = |column: &ArrayRef| self.parents.map_or_else(|| Ok(column.clone()), |at| take_column(column, at));
        let column = |(at, origin): (usize, &Origin)| match (*origin, self.carried(output, at)) {
            (_, Some(column)) => carry(column),
            (Origin::Made(index), _) => Ok(self.made[index].clone()),
            (Origin::Of(input, index), _) => Ok(self.sides[input][index].clone()),
            _ => Ok(new_null_array(&arrow_type(output.schema[at].column_type), rows)),
        };
        output.origins.iter().enumerate().map(column).collect()
    }

    /// The parents' column that an output's column is copied from, if it is.
    pub fn carried(&self, output: &Output, column: usize) -> Option<&ArrayRef> {
        match output.origins[column] {
            Origin::Input(index) => Some(&self.input[index]),
            Origin::Parent => self.named.iter().position(|it| *it == output.schema[column]).map(|at| &self.input[at]),
            Origin::Key(index) => Some(&self.keys[index]),
            Origin::Made(_) | Origin::Of(..) => None,
        }
    }
}

/// One subtask's surroundings.
pub(crate) struct Context {
    /// The step.
    pub step: Arc<Step>,
    /// The step's clocks. The wall clock stands still while `advance` catches up, so that it does.
    pub clocks: Clocks,
    /// No earlier than the last watermark that has gone on to later steps.
    pub passed_watermark: i64,
    /// Set by a step that makes the watermark in `clocks` itself, to have it sent on: whether it is then idle.
    pub announces: Option<bool>,
    pub late: LateRows,
    /// All input has ended, so what waits for the wall clock is due now.
    pub ending: bool,
    /// Set by a step that asks for a checkpoint.
    pub wants: Option<Want>,
    /// For a join, no row will come on the other side than that of the present rows.
    pub has_other_side_finished: bool,
    /// For a step with timers, the latest event time that its input is known to have reached before its end.
    pub latest_time: i64,
    /// How many rows or timers one call should handle to stay brief.
    pub max_rows: usize,
    /// The step is on probation, so no row may fail.
    pub is_on_trial: bool,
    /// The step's figures.
    pub metrics: Arc<StepMetrics>,
    /// This subtask's.
    pub own: Arc<SubtaskMetrics>,
    pub clock: Arc<dyn Clock>,
    /// When the source read the rows of this call, if that is known. A step that gives earlier rows sets it.
    pub read_at: Option<Duration>,
    /// Gives its task a turn.
    pub waker: Waker,
    emitted: Vec<(Port, Batch)>,
    rejects: Vec<Reject>,
    sensitive: bool,
    lap_start: Duration,
    /// The rows seen, and those that failed, in the present stretch of the error ceiling.
    stretch: (u64, u64),
}

impl Context {
    pub fn new(step: Arc<Step>, metrics: Arc<StepMetrics>, clock: Arc<dyn Clock>, sensitive: bool) -> Self {
        Self {
            step,
            clocks: Clocks { watermark: i64::MIN, now: clock.now_micros() },
            passed_watermark: i64::MIN,
            announces: None,
            late: LateRows::default(),
            ending: false,
            wants: None,
            has_other_side_finished: false,
            latest_time: i64::MIN,
            max_rows: 1,
            is_on_trial: false,
            metrics,
            own: Arc::default(),
            clock,
            read_at: None,
            waker: Waker::noop().clone(),
            emitted: Vec::new(),
            rejects: Vec::new(),
            sensitive,
            lap_start: Duration::ZERO,
            stretch: (0, 0),
        }
    }

    /// Gives `rows` rows to an output, if some step reads it.
    pub fn emit(
        &mut self,
        port: Port,
        rows: usize,
        sources: Sources<'_>,
        times: Option<ScalarBuffer<i64>>,
        changes: Option<ScalarBuffer<u8>>,
    ) -> Result<(), Fault> {
        match port {
            Port::Main => self.count_out(rows),
            Port::Late => [&self.metrics.late, &self.own.late].into_iter().for_each(|late| late.add(rows as u64)),
            Port::Side(_) | Port::Errors => {}
        }
        if let Some(output) = self.step.output(port).filter(|_| rows > 0) {
            let times = times.filter(|_| output.timed);
            debug_assert_eq!(times.is_some(), output.timed, "{}: a timed output needs times", self.step.name);
            self.emitted.push((port, Batch { rows, columns: sources.compose(output, rows)?, times, changes }));
        }
        Ok(())
    }

    /// Makes event times of wall-clock `times`, none of which is late for a later step.
    pub fn on_time(&self, times: &[i64]) -> ScalarBuffer<i64> {
        let earliest = self.passed_watermark.checked_add(1).unwrap_or(i64::MIN);
        times.iter().map(|&time| time.max(earliest)).collect()
    }

    /// Counts rows of the main output.
    pub fn count_out(&self, rows: usize) {
        self.metrics.rows_out.add(rows as u64);
        self.own.rows_out.add(rows as u64);
    }

    /// Gives input rows, as they are, to an output.
    pub fn pass(&mut self, port: Port, batch: Batch) -> Result<(), Fault> {
        self.emit(port, batch.rows, Sources { input: &batch.columns, ..Sources::default() }, batch.times, batch.changes)
    }

    /// Sends a row to `errors`, or fails the job once the call is over if nothing reads them.
    pub fn reject(&mut self, reject: Reject) {
        self.rejects.push(reject);
    }

    /// Rejects one row of an input.
    pub fn reject_row(&mut self, input: usize, batch: &Batch, row: usize, failure: Failure) {
        let record = row_json(&self.step.inputs[input].schema, &batch.columns, row);
        self.reject(rejection(failure, None, Some(record)));
    }

    /// Rejects a timer or a window, `what`, by one row of the key's columns.
    pub fn reject_key(&mut self, what: String, keys: &[ArrayRef], row: usize, failure: Failure) {
        self.reject(rejection(failure, Some(what), Some(row_json(&self.step.key_fields(), keys, row))));
    }

    /// Hands over the rejected rows, which then neither go to `errors` nor fail the job.
    pub fn take_rejects(&mut self) -> Vec<Reject> {
        std::mem::take(&mut self.rejects)
    }

    /// Whether messages must quote neither rows nor guests.
    pub fn is_sensitive(&self) -> bool {
        self.sensitive
    }

    /// Starts timing, and returns the time.
    pub fn start_lap(&mut self) -> Duration {
        self.lap_start = self.clock.elapsed();
        self.lap_start
    }

    /// Puts the time since the last lap down to `phase`, and returns the time.
    pub fn lap(&mut self, phase: Phase) -> Duration {
        let start = self.lap_start;
        let now = self.start_lap();
        self.spend(phase, now.saturating_sub(start));
        now
    }

    /// Puts some time down to `phase`.
    pub fn spend(&self, phase: Phase, time: Duration) {
        self.metrics.spend(phase, time);
        self.own.spend(phase, time);
    }

    /// Ends a lap that was a call to a guest, of which `guest_time` was its own code's.
    pub fn lap_call(&mut self, guest_time: Duration) {
        self.spend(Phase::Guest, guest_time);
        self.lap_start += guest_time;
        self.lap(Phase::Boundary);
    }

    /// Closes a call that took `rows` rows, and hands over what it emitted, errors included.
    pub fn finish_call(&mut self, rows: usize) -> Result<Vec<(Port, Batch)>, Fault> {
        self.metrics.rows_in.add(rows as u64);
        self.own.rows_in.add(rows as u64);
        let rejects = std::mem::take(&mut self.rejects);
        self.stretch.0 += rows.max(rejects.len()) as u64;
        if let Some(first) = rejects.first() {
            self.metrics.errors.add(rejects.len() as u64);
            self.own.errors.add(rejects.len() as u64);
            rejects.iter().rev().take(MAX_RECENT_ERRORS).rev().for_each(|reject| self.remember(reject));
            self.check_tolerated(first, rejects.len() as u64)?;
            let made = error_columns(self.declared_name(), &rejects);
            self.emit(Port::Errors, rejects.len(), Sources { made: &made, ..Sources::default() }, None, None)?;
        }
        if self.stretch.0 >= self.step.error_ceiling.rows {
            self.stretch = (0, 0);
        }
        Ok(std::mem::take(&mut self.emitted))
    }

    /// Rejects rows of earlier calls. They come together, so `max-errors` must know among how many rows they were.
    pub fn reject_earlier(&mut self, rejects: Vec<Reject>, among: u64) {
        self.stretch.0 = self.stretch.0.saturating_add(among.saturating_sub(rejects.len() as u64));
        rejects.into_iter().for_each(|reject| self.reject(reject));
    }

    fn remember(&self, reject: &Reject) {
        let details = (!self.sensitive).then(|| (quote(&reject.error), quoted_row(reject).unwrap_or_default()));
        let location = reject.location.as_deref().map(quote);
        self.metrics.note_error(RecentError { time: self.clocks.now, kind: reject.kind.name(), location, details });
    }

    /// The errors of a step that the planner has added come with those of the step that it is named after.
    fn declared_name(&self) -> &str {
        self.step.name.split('.').next().unwrap_or_default()
    }

    fn check_tolerated(&mut self, first: &Reject, count: u64) -> Result<(), Fault> {
        let name = self.declared_name();
        if self.is_on_trial {
            return Err(Fault::lasting(self.describe(first)));
        }
        if self.step.output(Port::Errors).is_none() {
            let own = self.step.output(Port::Main).filter(|_| self.step.inputs.is_empty()).map(|output| output.changes);
            let mut changes = self.step.inputs.iter().map(|input| input.changes).chain(own);
            let is_on_changelog = changes.any(|changes| changes != Changes::InsertOnly);
            let more = if is_on_changelog { ", and set errors-on-changelog = true on the step" } else { "" };
            return Err(Fault::lasting(format!(
                "{}\nTo set such rows aside, with all their columns, and go on, add a sink with input = \"{name}.errors\"{more}.",
                self.describe(first)
            )));
        }
        self.stretch.1 += count;
        let ((seen, failed), ceiling) = (self.stretch, self.step.error_ceiling);
        if failed as f64 > ceiling.share * seen.max(ceiling.rows) as f64 {
            return Err(Fault::lasting(format!(
                "{failed} of the last {seen} rows failed, more than the share of {} that `max-errors` allows; one of them: {}",
                ceiling.share,
                self.describe(first)
            )));
        }
        Ok(())
    }

    fn describe(&self, reject: &Reject) -> String {
        let place = reject.location.as_deref().unwrap_or("a row");
        let failed = format!("{place} failed ({})", reject.kind.name());
        if self.sensitive {
            return format!("{failed}; the details are withheld because the job is sensitive");
        }
        match quoted_row(reject) {
            Some(row) => {
                // Only a row without a place has to be found by its columns, of which some may be pruned.
                let label =
                    if reject.location.is_none() { "The row, in the columns that the job uses" } else { "The row" };
                format!("{failed}: {}\n{label}: {row}", reject.error)
            }
            None => format!("{failed}: {}", reject.error),
        }
    }
}

pub(crate) fn rejection(failure: Failure, location: Option<String>, record: Option<String>) -> Reject {
    Reject { kind: failure.kind, error: failure.message, location, record, raw: None }
}

fn quoted_row(reject: &Reject) -> Option<String> {
    let raw =
        || reject.raw.as_deref().map(|raw| quote(&String::from_utf8_lossy(&raw[..raw.len().min(2 * QUOTED_CHARS)])));
    reject.record.as_deref().map(quote).or_else(raw)
}

pub(crate) fn quote(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(QUOTED_CHARS)];
    format!("{}{}", kept.trim_end(), if kept.len() < text.len() { "…" } else { "" })
}

/// The columns of [`wasmill_api::error_schema`].
fn error_columns(step: &str, rejects: &[Reject]) -> Vec<ArrayRef> {
    fn text<'a>(values: impl Iterator<Item = Option<&'a str>>) -> ArrayRef {
        Arc::new(values.collect::<StringArray>())
    }
    vec![
        text(rejects.iter().map(|_| Some(step))),
        text(rejects.iter().map(|reject| Some(reject.kind.name()))),
        text(rejects.iter().map(|reject| Some(reject.error.as_str()))),
        text(rejects.iter().map(|reject| reject.location.as_deref())),
        text(rejects.iter().map(|reject| reject.record.as_deref())),
        Arc::new(rejects.iter().map(|reject| reject.raw.as_deref()).collect::<BinaryArray>()),
    ]
}
