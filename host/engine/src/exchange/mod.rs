//! Channels between tasks: routing at the sender, credit in between, merging at the receiver.

mod ancestry;
mod bin;
mod frontier;
mod gate;
mod inbox;
mod lane;
mod partition;
mod writer;

use std::time::Duration;

use wasmill_api::Batch;

pub(crate) use self::ancestry::Ancestries;
pub(crate) use self::frontier::Succession;
pub(crate) use self::gate::{Arrival, ChannelSpec, Gate, number_channels};
pub(crate) use self::inbox::{Credit, Inbox};
pub use self::lane::Lane;
pub use self::partition::Partitioner;
pub(crate) use self::writer::{Writer, consumers_of};
use crate::barrier::Barrier;

/// Rows are gathered into one batch up to this size, however few they are.
const COALESCED_BYTES: usize = 1 << 20;

/// Copying a batch that is large already would cost more than it saves.
fn is_small(rows: usize, batch_rows: usize) -> bool {
    rows < batch_rows.div_ceil(4)
}

/// What flows along an edge, in order.
#[derive(Clone, Debug)]
pub enum Message {
    /// Some rows.
    Rows(Rows),
    /// No row at or before this time is still to come, unless it is late.
    Watermark(i64),
    /// The sender holds no watermark back until it next sends rows or a watermark.
    Idle,
    /// Everything that the sources upstream held at the start has been sent.
    Loaded,
    /// The cut of a checkpoint.
    Barrier(Barrier),
    /// No more rows. Barriers still follow.
    End,
}

impl Message {
    pub(crate) fn rows(&self) -> usize {
        if let Self::Rows(rows) = self { rows.batch.rows } else { 0 }
    }
}

/// A batch on its way.
#[derive(Clone, Debug)]
pub struct Rows {
    /// The rows.
    pub batch: Batch,
    /// When a source read the oldest of the rows that these came from.
    pub read_at: Option<Duration>,
    /// This is a whole lookup table, which replaces the last.
    pub is_table: bool,
}

impl Rows {
    pub(crate) fn new(batch: Batch, read_at: Option<Duration>) -> Self {
        Self { batch, read_at, is_table: false }
    }

    fn with(&self, batch: Batch) -> Message {
        Message::Rows(Self { batch, read_at: self.read_at, is_table: self.is_table })
    }
}
