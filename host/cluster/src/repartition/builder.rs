//! Gathers one channel's messages into frames that are worth sending.

use wasmill_api::{Batch, Fault, change};
use wasmill_engine::portion::{Message, Rows};

use super::frame::{Frame, Head};

/// What the unsent frames of one edge may hold in one task.
const EDGE_BYTES: usize = 32 << 20;
/// The upper end fits one Kafka batch.
const FRAME_BYTES: std::ops::RangeInclusive<usize> = 32 << 10..=512 << 10;
/// Larger batches are halved, which leaves a message room for Arrow's padding.
const MAX_FRAME_BYTES: usize = 4 << 20;
/// The halves of an update are parted rather than make a frame larger than this, which might not fit a message.
const MAX_UPDATE_BYTES: usize = 7 << 20;

/// The next frame of one channel.
pub(crate) struct FrameBuilder {
    head: Head,
    parts: Vec<Batch>,
    bytes: usize,
    enough_bytes: usize,
}

impl FrameBuilder {
    /// `builders` counts those of its edge.
    pub fn new(channel: usize, builders: usize) -> Self {
        let enough_bytes = (EDGE_BYTES / builders).clamp(*FRAME_BYTES.start(), *FRAME_BYTES.end());
        Self { head: Head { channel, ..Head::default() }, parts: Vec::new(), bytes: 0, enough_bytes }
    }

    /// Takes a message, and adds the frames that it completes to `out`.
    pub fn push(&mut self, message: Message, out: &mut Vec<Frame>) -> Result<(), Fault> {
        match message {
            Message::Rows(Rows { batch, is_table, .. }) => {
                if is_table || !self.can_take(&batch) {
                    self.flush(out)?;
                }
                (self.head.table, self.head.idle, self.bytes) = (is_table, false, self.bytes + batch.bytes());
                self.parts.push(batch);
                if is_table || self.bytes >= self.enough_bytes {
                    self.flush(out)?;
                }
            }
            Message::Watermark(watermark) => (self.head.watermark, self.head.idle) = (Some(watermark), false),
            Message::Idle => self.head.idle = true,
            Message::Loaded => self.head.loaded = true,
            Message::End => self.head.end = true,
            Message::Barrier(_) => {}
        }
        Ok(())
    }

    /// The size of the rows that it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Rows may go ahead of a watermark only if it makes none of them late.
    fn can_take(&self, batch: &Batch) -> bool {
        let is_on_time = |watermark: i64| batch.times.iter().flatten().all(|&time| time > watermark);
        !self.head.end && self.bytes + batch.bytes() <= MAX_FRAME_BYTES && self.head.watermark.is_none_or(is_on_time)
    }

    /// Adds what it holds to `out`.
    pub fn flush(&mut self, out: &mut Vec<Frame>) -> Result<(), Fault> {
        let plain = Head { channel: self.head.channel, ..Head::default() };
        let (head, mut parts) = (std::mem::replace(&mut self.head, plain), std::mem::take(&mut self.parts));
        self.bytes = 0;
        let mut batch = if parts.len() > 1 { Some(Batch::concat(&parts)?) } else { parts.pop() };
        while let Some(whole) = batch.as_mut().filter(|_| !head.table)
            && let Some(first) = split_off_first(whole)
        {
            out.push(Frame { head: plain, batch: Some(first) });
        }
        if batch.is_some() || head != plain {
            out.push(Frame { head, batch });
        }
        Ok(())
    }
}

/// Takes a first piece from a batch that is too large, unless it cannot be divided.
fn split_off_first(batch: &mut Batch) -> Option<Batch> {
    let mut rows = batch.rows;
    while rows > 1 && batch.slice(0, rows).bytes() > MAX_FRAME_BYTES {
        rows /= 2;
    }
    let whole = whole_updates(batch, rows);
    let rows = if batch.slice(0, whole).bytes() <= MAX_UPDATE_BYTES { whole } else { rows };
    (rows < batch.rows).then(|| {
        let first = batch.slice(0, rows);
        *batch = batch.slice(rows, batch.rows - rows);
        first
    })
}

/// At least `rows`, or one more if that would part the halves of an update.
pub(super) fn whole_updates(batch: &Batch, rows: usize) -> usize {
    let is_parted = (1..batch.rows).contains(&rows) && batch.change(rows - 1) == change::UPDATE_BEFORE;
    rows + usize::from(is_parted)
}
