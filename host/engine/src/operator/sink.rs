//! Drives a sink's writer.

use wasmill_api::{Batch, Fault, Prepared, Room, SinkWriter};

use super::Operator;
use crate::barrier::Barrier;
use crate::context::Context;

/// One subtask of a sink step.
pub(crate) struct SinkOperator(pub Box<dyn SinkWriter>);

impl Operator for SinkOperator {
    fn process(&mut self, _input: usize, batch: &Batch, cx: &mut Context) -> Result<usize, Fault> {
        self.0.write(batch)?;
        let rejects = self.0.take_rejects();
        cx.count_out(batch.rows.saturating_sub(rejects.len()));
        rejects.into_iter().for_each(|reject| cx.reject(reject));
        Ok(batch.rows)
    }

    fn resume(&mut self, cx: &mut Context) -> Result<(), Fault> {
        self.0.resume()?;
        self.0.take_rejects().into_iter().for_each(|reject| cx.reject(reject));
        Ok(())
    }

    fn room(&mut self, cx: &mut Context) -> Result<Room, Fault> {
        self.0.room(&cx.waker)
    }

    fn prepare(&mut self, barrier: Barrier) -> Result<Prepared, Fault> {
        self.0.prepare(barrier.checkpoint, barrier.last)
    }
}
