//! Counts the rows that reach a job's sinks, or sums a column of them, less those that are taken back.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::task::Waker;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use wasmill_api::{Batch, Fault, Prepared, Reject, Room, Sink, SinkWriter, Start, Storage, change};

/// Its clones share one count.
#[derive(Clone, Default)]
pub struct Tally(Arc<AtomicI64>);

impl Tally {
    /// The same sink, with its rows counted, or else the int64 column at `summed` added up.
    pub fn watch(&self, sink: Arc<dyn Sink>, summed: Option<usize>) -> Arc<dyn Sink> {
        Arc::new(Watched(sink, self.clone(), summed))
    }

    /// Inserts and update-afters, less update-befores and deletes.
    pub fn net(&self) -> i64 {
        self.0.load(Ordering::Relaxed)
    }

    fn add(&self, batch: &Batch, summed: Option<usize>) {
        let changes = batch.changes.as_deref().unwrap_or_default();
        let retractions = changes.iter().map(|&kind| matches!(kind, change::UPDATE_BEFORE | change::DELETE));
        let (all, retracted): (i64, i64) = match summed {
            None => (batch.rows as i64, retractions.map(i64::from).sum()),
            Some(column) => {
                let values = batch.columns[column].as_primitive::<Int64Type>();
                let retracted = retractions.zip(values).filter_map(|(retracts, value)| value.filter(|_| retracts));
                (values.iter().flatten().sum(), retracted.sum())
            }
        };
        self.0.fetch_add(all - 2 * retracted, Ordering::Relaxed);
    }
}

struct Watched<T>(T, Tally, Option<usize>);

impl Sink for Watched<Arc<dyn Sink>> {
    fn attach(&self, storage: &Arc<dyn Storage>) {
        self.0.attach(storage);
    }

    fn check(&self, start: &Start<'_>) -> Result<(), Fault> {
        self.0.check(start)
    }

    fn start(&self, start: &Start<'_>) -> Result<(), Fault> {
        self.0.start(start)
    }

    fn writer(&self, run: &str, subtask: usize, checkpoint: u64) -> Result<Box<dyn SinkWriter>, Fault> {
        Ok(Box::new(Watched(self.0.writer(run, subtask, checkpoint)?, self.1.clone(), self.2)))
    }

    fn commit(&self, ready: &[String]) -> Result<(), Fault> {
        self.0.commit(ready)
    }
}

impl SinkWriter for Watched<Box<dyn SinkWriter>> {
    fn write(&mut self, batch: &Batch) -> Result<(), Fault> {
        self.1.add(batch, self.2);
        self.0.write(batch)
    }

    fn take_rejects(&mut self) -> Vec<Reject> {
        self.0.take_rejects()
    }

    fn room(&mut self, waker: &Waker) -> Result<Room, Fault> {
        self.0.room(waker)
    }

    fn prepare(&mut self, checkpoint: u64, close: bool) -> Result<Prepared, Fault> {
        self.0.prepare(checkpoint, close)
    }
}
