//! One subtask: spells its rows into parcels, and passes on those that commits have refused.

use std::sync::Arc;
use std::task::Waker;

use wasmill_api::parcel::Stager;
use wasmill_api::text::row_json;
use wasmill_api::{Batch, Fault, Prepared, Reject, RejectKind, Room, SinkWriter, Verdicts, change, display_size};
use wasmill_formats::Intake;

use super::parcel::{DELETE, Reported, Target, UPSERT};
use super::{Input, Shared};
use crate::text::Spelled;

/// As text. Even with every character escaped, a refused row's record fits one message.
const MAX_ROW_BYTES: usize = 32 << 20;
const PARCELS_TO_A_COMMIT: usize = 2;
/// How many refused rows one call passes on.
const VERDICTS_AT_ONCE: usize = 256;

pub struct Writer {
    shared: Arc<Shared>,
    input: Arc<Input>,
    /// For each column: see [`Spelled::new`].
    natives: Vec<bool>,
    target: Target,
    header: Vec<u8>,
    intake: Intake,
    stager: Stager,
    /// Empty, or a header and some lines.
    buffer: Vec<u8>,
    /// It has been given rows since the last barrier.
    has_rows: bool,
    rejects: Vec<Reject>,
    reported: Vec<Reported>,
}

impl Writer {
    pub fn new(shared: Arc<Shared>, input: Arc<Input>, natives: Vec<bool>, target: Target, stager: Stager) -> Self {
        Self {
            header: input.layout.header(),
            intake: Intake::new(&input.schema).pairing_updates(input.layout.key > 0),
            shared,
            input,
            natives,
            target,
            stager,
            buffer: Vec::new(),
            has_rows: false,
            rejects: Vec::new(),
            reported: Vec::new(),
        }
    }

    fn encode(&mut self, batch: &Batch) -> Result<(), Fault> {
        let (Input { layout, order, schema }, out) = (&*self.input, &mut self.buffer);
        let spelled = |(&at, &is_native): (&usize, &bool)| {
            Spelled::new(schema.schema[at].column_type, &batch.columns[at], is_native)
        };
        let columns = Vec::from_iter(order.iter().zip(&self.natives).map(spelled));
        for row in 0..batch.rows {
            if out.is_empty() {
                out.extend_from_slice(&self.header);
            }
            let (start, kind) = (out.len(), batch.change(row));
            let retracts = layout.key > 0 && matches!(kind, change::UPDATE_BEFORE | change::DELETE);
            out.extend((layout.key > 0).then_some(if retracts { DELETE } else { UPSERT }));
            let written = if retracts { &columns[..layout.key] } else { &columns[..] };
            push_line(written, row, out);
            let end = out.len();
            if retracts && kind == change::UPDATE_BEFORE && row + 1 < batch.rows {
                // If the key stays, the row is updated in place, and is left as it was should the new one be refused.
                push_line(written, row + 1, out);
                let keeps_key = batch.change(row + 1) == change::UPDATE_AFTER && out[start + 1..end] == out[end..];
                out.truncate(if keeps_key { start } else { end });
            }
            if end - start > MAX_ROW_BYTES {
                out.truncate(start);
                // No row with so long a key was ever written, so there is none to delete.
                self.rejects.extend((!retracts).then(|| Reject {
                    kind: RejectKind::Output,
                    error: format!("as text it is larger than the limit of {}", display_size(MAX_ROW_BYTES as u64)),
                    location: None,
                    record: Some(row_json(&schema.schema, &batch.columns, row)),
                    raw: None,
                }));
            }
            self.stager.offer(out)?;
        }
        Ok(())
    }
}

#[inline]
fn push_line(columns: &[Spelled<'_>], row: usize, out: &mut Vec<u8>) {
    for column in columns {
        column.push_field(row, out);
        out.push(b'\t');
    }
    out.pop();
    out.push(b'\n');
}

impl SinkWriter for Writer {
    fn write(&mut self, batch: &Batch) -> Result<(), Fault> {
        self.has_rows = true;
        let batch = self.intake.accept(batch)?;
        self.encode(&batch)
    }

    fn take_rejects(&mut self) -> Vec<Reject> {
        std::mem::take(&mut self.rejects)
    }

    fn verdicts(&self) -> Verdicts {
        match self.shared.progress.lock().verdicts() {
            Verdicts::Given if self.has_rows => Verdicts::Awaited,
            verdicts => verdicts,
        }
    }

    fn take_verdicts(&mut self, waker: &Waker) -> (Vec<Reject>, u64) {
        let taken = self.shared.progress.lock().take(VERDICTS_AT_ONCE, waker);
        if let Some((first, last)) = taken.first().zip(taken.last()) {
            match self.reported.last_mut().filter(|reported| reported.last + 1 == first.number) {
                Some(reported) => reported.last = last.number,
                None => {
                    self.reported.push(Reported { target: self.target.clone(), first: first.number, last: last.number })
                }
            }
        }
        let among = taken.iter().fold(0, |sum: u64, refusal| sum.saturating_add(refusal.among));
        (taken.into_iter().map(Reject::from).collect(), among)
    }

    /// The server has nothing to do until the commit.
    fn has_piled_up(&self) -> bool {
        self.stager.parcels() >= PARCELS_TO_A_COMMIT
    }

    fn room(&mut self, waker: &Waker) -> Result<Room, Fault> {
        self.stager.wake_when_stored(waker);
        let is_full = self.stager.is_full(self.buffer.len(), self.shared.committing.wakes(waker));
        Ok(if is_full { Room::Full(None) } else { Room::Free })
    }

    fn prepare(&mut self, checkpoint: u64, close: bool) -> Result<Prepared, Fault> {
        if let Some(held) = self.intake.release() {
            self.encode(&held)?;
        }
        let last = Some(std::mem::take(&mut self.buffer)).filter(|last| last.len() > self.header.len());
        let writer = self.shared.progress.lock().writer;
        let mut prepared = self.stager.prepare(&self.target, writer, checkpoint, last.unwrap_or_default());
        self.shared.progress.lock().note_barrier((!prepared.ready.is_empty()).then_some(checkpoint), close);
        if std::mem::take(&mut self.shared.progress.lock().must_commit) {
            self.reported.push(Reported { target: self.target.clone(), first: 1, last: 0 });
        }
        prepared.ready.extend(self.reported.drain(..).map(|reported| reported.write()));
        self.has_rows = false;
        Ok(prepared)
    }
}
