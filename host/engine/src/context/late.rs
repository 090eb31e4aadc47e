//! What becomes of a row that comes after one of its windows has closed, or after a join has passed its time.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use wasmill_api::text::{row_json, timestamp};
use wasmill_api::{Batch, Fault, display_duration};
use wasmill_plan::Port;

use super::{Context, quote};

/// What a subtask knows of its late rows.
pub(crate) struct LateRows {
    /// Its part of those that the step has dropped in this run. A barrier stores it.
    pub dropped: u64,
    /// A restart may begin at a watermark as late as this.
    pub stored_watermark: i64,
    /// Its rows and watermarks come from a topic, where they stay as they are.
    pub in_cluster: bool,
}

impl Default for LateRows {
    fn default() -> Self {
        Self { dropped: 0, stored_watermark: i64::MIN, in_cluster: false }
    }
}

impl Context {
    /// Makes `rows` this subtask's count of dropped rows.
    pub fn count_dropped(&mut self, rows: u64) {
        self.late.dropped = rows;
        self.own.late_dropped.store(rows, Relaxed);
    }
}

/// What the first of some late rows has missed.
pub(crate) struct Missed<'a> {
    /// The input that it came by.
    pub input: usize,
    pub time: i64,
    /// It was late from this watermark on.
    pub closed: i64,
    /// What has happened meanwhile, as a clause.
    pub what: &'a str,
    /// What of the row's a checkpoint may be past.
    pub part: &'a str,
}

/// Gives a window's late rows to their readers, drops them, or fails. The first was late from the watermark `closed` on.
pub(crate) fn dispose(batch: Batch, time: i64, closed: i64, cx: &mut Context) -> Result<(), Fault> {
    let missed = Missed { input: 0, time, closed, what: "a window that it belongs in has closed", part: "window" };
    dispose_with(&batch, missed, cx, |cx| cx.pass(Port::Late, batch.clone()))
}

/// The same for any step. `emit` gives the rows to its late output, which counts them even if nothing reads it.
pub(crate) fn dispose_with(
    batch: &Batch,
    missed: Missed<'_>,
    cx: &mut Context,
    emit: impl FnOnce(&mut Context) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let is_read = cx.step.output(Port::Late).is_some();
    let failure = (!is_read && !cx.step.drops_late_rows()).then(|| describe(batch, missed, cx));
    if cx.step.drops_late_rows() {
        cx.count_dropped(cx.late.dropped.saturating_add(batch.rows as u64));
    }
    emit(cx)?;
    failure.map_or(Ok(()), |message| Err(Fault::lasting(message)))
}

fn describe(batch: &Batch, Missed { input, time, closed, what, part }: Missed<'_>, cx: &Context) -> String {
    let (name, schema, watermark) = (&cx.step.name, &cx.step.inputs[input].schema, cx.clocks.watermark);
    // A watermark is a microsecond short of what `max-out-of-order` allows.
    let lateness = display_duration(Duration::from_micros(watermark.abs_diff(time).saturating_add(1)));
    let (how_late, raise) = match watermark {
        i64::MAX => ("after event time has ended, as it has in the savepoint of a finished job".into(), String::new()),
        _ => (format!("{lateness} late"), format!(" by at least {lateness}")),
    };
    let mut lines = vec![format!("a row has come {how_late}, and {what}")];
    if cx.is_sensitive() {
        lines.push("The row is withheld because the job is sensitive.".into());
    } else {
        let columns = (!schema.is_empty()).then(|| quote(&row_json(schema, &batch.columns, 0)));
        let columns = columns.map(|row| format!(", in the columns that the job uses: {row}")).unwrap_or_default();
        lines.push(format!("The row, whose event time is {}{columns}", timestamp(time)));
    }
    let passed = format!(", and start over with --fresh, since a checkpoint is past this row's {part}");
    let (reopening, widening) = match cx.late {
        LateRows { in_cluster: true, .. } => {
            (", and start over with --fresh", ". If that brings more columns to this step, start over with --fresh")
        }
        LateRows { stored_watermark, .. } if closed <= stored_watermark => (&*passed, ""),
        LateRows { .. } => ("", ""),
    };
    lines.extend([
        "To go on, do one of these and run the job again:".into(),
        format!("- to wait for such rows, raise their source's `event-time.max-out-of-order`{raise}{reopening}"),
        format!("- to set them aside, with all their columns, add a sink with input = \"{name}.late\"{widening}"),
        "- to drop and count them, set late = \"drop\" on the step or the job".into(),
    ]);
    lines.join("\n")
}
