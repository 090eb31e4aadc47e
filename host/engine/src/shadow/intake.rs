//! The only part of a shadow that the data path touches: a bounded queue.

use std::sync::Arc;

use parking_lot::Mutex;
use wasmill_api::{Batch, Clock};

use crate::revision::{Tap, Tapped};

/// About what an item, and each of its columns, takes beside the rows.
const OVERHEAD_BYTES: usize = 160;

/// One thing that reached a subtask.
pub(super) struct Item {
    pub subtask: usize,
    /// The wall clock when it did.
    pub now: i64,
    pub event: Event,
}

#[derive(Clone)]
pub(super) enum Event {
    Rows {
        input: usize,
        batch: Batch,
    },
    ForgetTable {
        input: usize,
    },
    Watermark(i64),
    End,
    /// Only time has passed, for all subtasks.
    Tick,
}

impl Item {
    pub fn bytes(&self) -> usize {
        match &self.event {
            Event::Rows { batch, .. } => batch.bytes() + OVERHEAD_BYTES * (1 + batch.columns.len()),
            _ => OVERHEAD_BYTES,
        }
    }
}

#[derive(Default)]
struct Queue {
    items: Vec<Item>,
    bytes: usize,
    is_closed: bool,
}

/// The job's end of the queue. Only the job holds it, so it is dropped when the job's tasks are.
struct Inlet {
    queue: Arc<Mutex<Queue>>,
    clock: Arc<dyn Clock>,
    limit_bytes: usize,
}

impl Tap for Inlet {
    fn offer(&self, subtask: usize, item: Tapped<'_>) -> bool {
        let event = match item {
            Tapped::Watermark(watermark) => Event::Watermark(watermark),
            Tapped::Rows { input, is_table: true, .. } => Event::ForgetTable { input },
            Tapped::Rows { input, batch, .. } => Event::Rows { input, batch: batch.clone() },
            Tapped::End => Event::End,
        };
        let item = Item { subtask, now: self.clock.now_micros(), event };
        let (bytes, mut queue) = (item.bytes(), self.queue.lock());
        // After a gap nothing that follows could be compared.
        queue.is_closed |= queue.bytes + bytes > self.limit_bytes;
        if !queue.is_closed {
            queue.bytes += bytes;
            queue.items.push(item);
        }
        !queue.is_closed
    }
}

/// The shadow's end of the queue. Dropping it ends the tap.
pub(super) struct Intake(Arc<Mutex<Queue>>);

/// Whether more will come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    Open,
    Overflowed,
    /// The tapped tasks are gone.
    Abandoned,
}

impl Intake {
    pub fn open(clock: Arc<dyn Clock>, limit_bytes: usize) -> (Self, Arc<dyn Tap>) {
        let queue = Arc::<Mutex<Queue>>::default();
        (Self(queue.clone()), Arc::new(Inlet { queue, clock, limit_bytes }))
    }

    /// All that has been queued.
    pub fn take(&self) -> (Vec<Item>, Flow) {
        let (is_abandoned, mut queue) = (Arc::strong_count(&self.0) == 1, self.0.lock());
        let flow = match (queue.is_closed, is_abandoned) {
            (true, _) => Flow::Overflowed,
            (_, true) => Flow::Abandoned,
            _ => Flow::Open,
        };
        queue.bytes = 0;
        (std::mem::take(&mut queue.items), flow)
    }
}

impl Drop for Intake {
    fn drop(&mut self) {
        self.0.lock().is_closed = true;
        self.take();
    }
}
