//! Drives a sink's writer.

use wasmill_api::{Batch, Fault, Prepared, Room, SinkWriter, Verdicts};

use super::Operator;
use crate::barrier::{Barrier, Want};
use crate::context::Context;

/// One subtask of a sink step.
pub(crate) struct SinkOperator {
    writer: Box<dyn SinkWriter>,
    /// It has not advanced since it was made, or since a barrier that it may have been waiting for.
    is_due: bool,
    /// The input has ended, but a commit may still refuse rows, which must reach `errors` first.
    holds_end: bool,
}

impl SinkOperator {
    pub fn new(writer: Box<dyn SinkWriter>) -> Self {
        Self { writer, is_due: true, holds_end: false }
    }
}

impl Operator for SinkOperator {
    fn process(&mut self, _input: usize, batch: &Batch, cx: &mut Context) -> Result<usize, Fault> {
        let had_piled_up = self.writer.has_piled_up();
        self.writer.write(batch)?;
        if !had_piled_up && self.writer.has_piled_up() {
            cx.wants = Some(Want::EarlyCheckpoint);
        }
        let rejects = self.writer.take_rejects();
        cx.count_out(batch.rows.saturating_sub(rejects.len()));
        rejects.into_iter().for_each(|reject| cx.reject(reject));
        Ok(batch.rows)
    }

    fn resume(&mut self, cx: &mut Context) -> Result<(), Fault> {
        self.writer.resume()?;
        self.writer.take_rejects().into_iter().for_each(|reject| cx.reject(reject));
        Ok(())
    }

    fn room(&mut self, cx: &mut Context) -> Result<Room, Fault> {
        self.writer.room(&cx.waker)
    }

    fn advance(&mut self, cx: &mut Context) -> Result<bool, Fault> {
        let (rejects, among) = self.writer.take_verdicts(&cx.waker);
        self.writer.fault().map_or(Ok(()), Err)?;
        cx.reject_earlier(rejects, among);
        let (verdicts, has_asked) = (self.writer.verdicts(), self.holds_end && !self.is_due);
        (self.is_due, self.holds_end) = (false, cx.ending && verdicts != Verdicts::Given);
        if self.holds_end && !has_asked && verdicts != Verdicts::Coming {
            cx.wants = Some(Want::Barrier);
        }
        Ok(verdicts != Verdicts::Ready)
    }

    fn wake_at(&self) -> Option<i64> {
        let verdicts = self.writer.verdicts();
        let has_news = verdicts == Verdicts::Ready || (self.holds_end && verdicts == Verdicts::Given);
        (self.is_due || has_news).then_some(i64::MIN)
    }

    fn held_watermark(&self) -> Option<i64> {
        self.holds_end.then_some(i64::MIN)
    }

    fn prepare(&mut self, barrier: Barrier) -> Result<Prepared, Fault> {
        self.is_due |= self.holds_end;
        self.writer.prepare(barrier.checkpoint, barrier.last)
    }
}
