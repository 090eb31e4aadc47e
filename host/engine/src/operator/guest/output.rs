//! Turns the rows that a guest gives into batches.

use arrow_array::ArrayRef;
use arrow_buffer::ScalarBuffer;
use wasmill_api::guest::{CallError, Failure, OutputRows};
use wasmill_api::{Batch, Fault, Field, RejectKind, Values, gather};
use wasmill_plan::{Input, OutputChanges, Port};

use super::GuestOperator;
use crate::context::{Context, Sources};

/// What a call's output rows may take from the rows or timers that it was given.
pub(super) struct Parents<'a> {
    pub batch: &'a Batch,
    pub keys: &'a [ArrayRef],
    /// The fields of `batch`, if an output may take its columns by name.
    pub named: &'a [Field],
}

impl<'a> Parents<'a> {
    /// Rows of `input`, with their key's columns.
    pub fn of(input: &'a Input, batch: &'a Batch, keys: &'a [ArrayRef]) -> Self {
        Self { batch, keys, named: if input.broadcast { &[] } else { &input.schema } }
    }

    fn sources(&self) -> Sources<'_> {
        Sources { input: &self.batch.columns, named: self.named, keys: self.keys, ..Sources::default() }
    }
}

/// Rows for one output, with their times and change kinds, but only the columns that the guest made.
pub(super) struct Made {
    output: usize,
    batch: Batch,
    parents: Option<ScalarBuffer<u32>>,
}

impl Made {
    pub fn emit(self, parents: &Parents<'_>, cx: &mut Context) -> Result<(), Fault> {
        let Batch { rows, columns, times, changes } = self.batch;
        let sources = Sources { parents: self.parents.as_ref(), made: &columns, ..parents.sources() };
        cx.emit(port_of(self.output), rows, sources, times, changes)
    }
}

/// The output of several calls on rows of one batch, in which each row names its parent.
#[derive(Default)]
pub(super) struct Held {
    /// By output: each call's rows, and the parents of them all.
    outputs: Vec<(Vec<Batch>, Vec<u32>)>,
    /// What they will take once they have the columns that they keep.
    pub bytes: u64,
}

impl Held {
    pub fn add(&mut self, made: Vec<Made>, carried_bytes: usize) {
        self.bytes += carried_bytes as u64;
        for Made { output, batch, parents } in made.into_iter().filter(|made| made.batch.rows > 0) {
            self.outputs.resize_with(self.outputs.len().max(output + 1), Default::default);
            self.bytes += batch.bytes() as u64;
            self.outputs[output].0.push(batch);
            self.outputs[output].1.extend(parents.iter().flatten());
        }
    }

    /// Emits them in the order of their parents, as one call would have.
    pub fn emit(self, parents: &Parents<'_>, cx: &mut Context) -> Result<(), Fault> {
        for (output, (parts, at)) in self.outputs.iter().enumerate().filter(|(_, (parts, _))| !parts.is_empty()) {
            let mut order: Vec<u32> = (0..at.len() as u32).collect();
            order.sort_by_key(|&row| at[row as usize]);
            let at = Some(gather(at, &order));
            Made { output, batch: Batch::concat(parts)?.take(&order.into())?, parents: at }.emit(parents, cx)?;
        }
        Ok(())
    }
}

impl GuestOperator {
    /// Gives rows the times and change kinds that they take from their parents in `batch`.
    pub(super) fn complete(&self, rows: OutputRows, batch: &Batch, cx: &Context) -> Made {
        let OutputRows { output, count, parents, columns, times, changes } = rows;
        let timed = self.step.output(port_of(output)).is_some_and(|output| output.timed);
        let times = timed.then(|| {
            let earliest_on_time = || vec![cx.clocks.watermark.saturating_add(1); count].into();
            times.or_else(|| inherit(&batch.times, parents.as_ref())).unwrap_or_else(earliest_on_time)
        });
        let changes = match self.call.manifest.outputs[output].changes {
            OutputChanges::InsertOnly => None,
            _ => changes.or_else(|| inherit(&batch.changes, parents.as_ref())),
        };
        Made { output, batch: Batch { rows: count, columns, times, changes }, parents }
    }

    /// Four bytes from a guest make the host copy a whole row, so the copies count as output too.
    /// Returns their size, or fails the call if they are too large.
    pub(super) fn carried_bytes(&self, outputs: &[OutputRows], parents: &Parents<'_>) -> Result<usize, CallError> {
        let (mut total, mut growth) = (0, 0);
        for rows in outputs {
            let (Some(at), Some(output)) = (&rows.parents, self.step.output(port_of(rows.output))) else { continue };
            let sources = parents.sources();
            for column in (0..output.origins.len()).filter_map(|column| sources.carried(output, column)) {
                let copied = copied_bytes(column, at);
                total += copied;
                growth += copied.saturating_sub(Values::of(column).bytes()) as u64;
            }
        }
        let limit = self.call.module.limits.output_bytes;
        if growth <= limit {
            return Ok(total);
        }
        let message = format!(
            "the call's rows come to {growth} bytes with the columns they keep, past `limits.output` of {limit}"
        );
        Err(CallError::Failed(Failure { kind: RejectKind::Output, message, row: None }))
    }
}

/// The size of a copy of the rows `at`, or for lists and structs at least that.
fn copied_bytes(column: &ArrayRef, at: &[u32]) -> usize {
    match Values::of(column) {
        Values::Variable(ends, _) => {
            at.iter().map(|&row| 4 + (ends[row as usize + 1] - ends[row as usize]) as usize).sum()
        }
        nested @ (Values::List(..) | Values::Struct(_)) if at.is_sorted_by(|a, b| a < b) => nested.bytes(),
        Values::List(..) | Values::Struct(_) => {
            at.chunk_by(u32::eq).map(|run| Values::of(&column.slice(run[0] as usize, 1)).bytes() * run.len()).sum()
        }
        fixed => fixed.bytes() / column.len() * at.len(),
    }
}

fn port_of(output: usize) -> Port {
    if output == 0 { Port::Main } else { Port::Side(output) }
}

fn inherit<T: arrow_buffer::ArrowNativeType>(
    values: &Option<ScalarBuffer<T>>,
    parents: Option<&ScalarBuffer<u32>>,
) -> Option<ScalarBuffer<T>> {
    values.as_ref().map(|values| parents.map_or_else(|| values.clone(), |at| gather(values, at)))
}
