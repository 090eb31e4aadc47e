//! A source that a program pushes batches into.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::task::{Poll, Waker};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parking_lot::Mutex;

use super::{BoxError, Source};
use crate::Error;

const QUEUED_BATCHES: usize = 4;

/// A source of this schema, and the sender that feeds it. The input ends when the sender is dropped.
///
/// It cannot be read again, so batches that no checkpoint covers are lost in a crash, and queued ones at a stop.
pub fn channel(schema: SchemaRef) -> (BatchSender, impl Source) {
    let ((sender, batches), waker) = (sync_channel(QUEUED_BATCHES), Arc::new(Mutex::new(Waker::noop().clone())));
    (BatchSender { sender, waker: WakeOnDrop(waker.clone()) }, Channel { schema, batches, waker })
}

/// Pushes batches into a job: see [`channel`].
pub struct BatchSender {
    sender: SyncSender<RecordBatch>,
    /// After the sender, so that the woken job finds the end.
    waker: WakeOnDrop,
}

struct WakeOnDrop(Arc<Mutex<Waker>>);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.lock().wake_by_ref();
    }
}

impl BatchSender {
    /// Queues a batch, and blocks while four are waiting. So run the job on another thread.
    ///
    /// # Errors
    /// A refusal, if the run has ended.
    pub fn send(&self, batch: RecordBatch) -> Result<(), Error> {
        self.sender.send(batch).map_err(|_| Error::refused("the run has ended, so it takes no more rows"))?;
        self.waker.0.lock().wake_by_ref();
        Ok(())
    }
}

struct Channel {
    schema: SchemaRef,
    batches: Receiver<RecordBatch>,
    waker: Arc<Mutex<Waker>>,
}

impl Source for Channel {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn poll(&mut self, waker: &Waker) -> Result<Poll<Option<RecordBatch>>, BoxError> {
        self.waker.lock().clone_from(waker);
        Ok(match self.batches.try_recv() {
            Err(TryRecvError::Empty) => Poll::Pending,
            received => Poll::Ready(received.ok()),
        })
    }
}
