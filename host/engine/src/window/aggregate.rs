//! One face for built-in aggregates and those in modules: pure calls on lists of accumulators.

use arrow_array::{ArrayRef, BinaryArray};
use wasmill_api::guest::{CallError, Failure, Guest};
use wasmill_api::{Field, Schema};
use wasmill_plan::{Aggregation, StateManifest};

use crate::aggregate::{Blobs, BuiltIns, Finished, Rows, Sets, Usage};
use crate::context::Context;
use crate::metrics::Phase;

/// Renumbers the row that a failure names.
pub(super) fn blame(error: CallError, renumber: impl FnOnce(usize) -> Option<usize>) -> CallError {
    match error {
        CallError::Failed(failure) => CallError::Failed(Failure { row: failure.row.and_then(renumber), ..failure }),
        fatal => fatal,
    }
}

/// What a window step computes.
pub(super) struct Aggregate {
    /// The columns of a result.
    pub fields: Schema,
    /// The layout of the accumulators that it writes.
    pub version: u32,
    usage: Usage,
    code: Code,
}

enum Code {
    BuiltIn(BuiltIns),
    Module { guest: Box<dyn Guest>, reads: Vec<usize>, declared: StateManifest },
}

impl Aggregate {
    pub fn new(aggregation: &Aggregation, input: &[Field], usage: Usage, guest: Option<Box<dyn Guest>>) -> Self {
        match aggregation {
            Aggregation::BuiltIn(specs) => Self {
                fields: specs.iter().map(|spec| spec.field.clone()).collect(),
                version: 0,
                usage,
                code: Code::BuiltIn(BuiltIns::new(specs, input, usage)),
            },
            Aggregation::Module(call) => Self {
                fields: call.manifest.outputs[0].fields.clone(),
                version: call.manifest.states[0].version,
                usage,
                code: Code::Module {
                    guest: guest.expect("a step with a module is given its guest"),
                    reads: call.reads[0].clone(),
                    declared: call.manifest.states[0].clone(),
                },
            },
        }
    }

    /// Goes over to `aggregation`, and to a new module's `guest` if given.
    pub fn rebind(&mut self, aggregation: &Aggregation, input: &[Field], guest: Option<Box<dyn Guest>>) {
        let running = match std::mem::replace(&mut self.code, Code::BuiltIn(BuiltIns::new(&[], input, self.usage))) {
            Code::Module { guest, .. } => Some(guest),
            Code::BuiltIn(_) => None,
        };
        *self = Self::new(aggregation, input, self.usage, guest.or(running));
    }

    /// A module's accumulator, as its manifest has it.
    pub fn declared(&self) -> Option<&StateManifest> {
        if let Code::Module { declared, .. } = &self.code { Some(declared) } else { None }
    }

    pub fn guest(&mut self) -> Option<&mut dyn Guest> {
        if let Code::Module { guest, .. } = &mut self.code { Some(guest.as_mut()) } else { None }
    }

    /// Adds row `i` to accumulator `rows.cells[i]`. An absent one starts empty.
    pub fn add<'a>(
        &mut self,
        rows: &Rows<'_>,
        accumulators: impl ExactSizeIterator<Item = Option<&'a [u8]>>,
        sets: &mut Sets,
        cx: &mut Context,
    ) -> Result<BinaryArray, CallError> {
        match &mut self.code {
            Code::BuiltIn(built_ins) => {
                built_ins.add(rows, accumulators.map(Option::unwrap_or_default).collect(), sets)
            }
            Code::Module { guest, reads, .. } => {
                let mut blobs = Blobs::with_capacity(accumulators.len());
                let present: Vec<bool> =
                    accumulators.inspect(|known| blobs.push(known.unwrap_or_default())).map(|k| k.is_some()).collect();
                let accumulators = blobs.into_array(Some(present.into()))?;
                let read: Vec<ArrayRef> = reads.iter().map(|&column| rows.columns[column].clone()).collect();
                timed(guest.as_mut(), cx, |guest| guest.add(&read, rows.cells, &accumulators))
            }
        }
    }

    /// Merges part `i` into new accumulator `targets[i]` of `count`.
    pub fn merge(
        &mut self,
        parts: Blobs,
        targets: &[u32],
        count: usize,
        cx: &mut Context,
    ) -> Result<BinaryArray, CallError> {
        match &mut self.code {
            Code::BuiltIn(built_ins) => built_ins.merge(parts.iter().collect(), targets, count),
            Code::Module { guest, .. } => {
                let parts = parts.into_array(None)?;
                timed(guest.as_mut(), cx, |guest| guest.merge(&parts, targets, count))
            }
        }
    }

    /// The results of `count` windows, where part `i` belongs to window `targets[i]`. Those ascend.
    pub fn results(
        &mut self,
        parts: Blobs,
        targets: &[u32],
        count: usize,
        cx: &mut Context,
    ) -> Result<Finished, CallError> {
        let guest = match &mut self.code {
            Code::BuiltIn(built_ins) => return built_ins.results(parts.iter().collect(), targets, count),
            Code::Module { guest, .. } => guest.as_mut(),
        };
        let wholes = if targets.len() == count { parts } else { merge_several(guest, &parts, targets, count, cx)? };
        let wholes = wholes.into_array(None)?;
        Ok(Finished { columns: timed(guest, cx, |guest| guest.finish(&wholes))?, rows: None })
    }
}

/// An accumulator for each of `count` windows. One of a single part is never merged, whatever
/// other windows fire with it.
fn merge_several(
    guest: &mut dyn Guest,
    parts: &Blobs,
    targets: &[u32],
    count: usize,
    cx: &mut Context,
) -> Result<Blobs, CallError> {
    let (mut several, mut renumbered) = (Blobs::with_capacity(targets.len()), Vec::with_capacity(targets.len()));
    // The windows that are merged, and for every window its only part, if it is not one of them.
    let (mut merged_windows, mut only_parts) = (Vec::with_capacity(count), Vec::with_capacity(count));
    let mut end = 0;
    for run in targets.chunk_by(u32::eq) {
        let first = end;
        end += run.len();
        if run.len() == 1 {
            only_parts.push(parts.iter_from(first).next());
        } else {
            several.extend_from(parts, first..end);
            renumbered.resize(several.len(), merged_windows.len() as u32);
            merged_windows.push(only_parts.len());
            only_parts.push(None);
        }
    }
    let several = several.into_array(None)?;
    let merged = timed(guest, cx, |guest| guest.merge(&several, &renumbered, merged_windows.len()))
        .map_err(|error| blame(error, |target| Some(merged_windows[target])))?;
    let (mut merged, mut wholes) = (merged.iter().flatten(), Blobs::with_capacity(count));
    only_parts.into_iter().filter_map(|only| only.or_else(|| merged.next())).for_each(|whole| wholes.push(whole));
    Ok(wholes)
}

fn timed<T>(guest: &mut dyn Guest, cx: &mut Context, call: impl FnOnce(&mut dyn Guest) -> T) -> T {
    cx.lap(Phase::State);
    let result = call(guest);
    cx.lap_call(guest.take_guest_time());
    result
}
