//! The rows of one call, and how far a form has got with one of them.

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;
use wasmill_api::{Batch, change};
use wasmill_state::{Encoder, Hashed, Place, Slots};

use crate::context::Context;

/// Rows of one side, with their keys found.
pub(super) struct Arrivals<'a> {
    pub side: usize,
    pub batch: &'a Batch,
    pub slots: &'a Slots,
    /// Of the columns that the side stores.
    pub values: Encoder<'a>,
    /// A row at or before it is late.
    pub watermark: i64,
    /// Null where some column of the key is.
    key_nulls: Option<NullBuffer>,
}

impl<'a> Arrivals<'a> {
    pub fn new(
        side: usize,
        batch: &'a Batch,
        keys: &[ArrayRef],
        slots: &'a Slots,
        stored: &'a [ArrayRef],
        cx: &Context,
    ) -> Self {
        let key_nulls = keys.iter().fold(None, |nulls, column| NullBuffer::union(nulls.as_ref(), column.nulls()));
        Self { side, batch, slots, values: Encoder::values(stored), watermark: cx.clocks.watermark, key_nulls }
    }

    #[inline]
    pub fn slot(&self, row: usize) -> usize {
        self.slots.of_rows[row] as usize
    }

    #[inline]
    pub fn key(&self, row: usize) -> Hashed<'a> {
        let (keys, slot) = (&self.slots.keys, self.slot(row));
        Hashed { key: keys.get(slot), hash: keys.hashes()[slot] }
    }

    /// Whether the row can match nothing.
    #[inline]
    pub fn has_null_key(&self, row: usize) -> bool {
        self.key_nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// The event time, in a join on time.
    #[inline]
    pub fn time(&self, row: usize) -> i64 {
        self.batch.times.as_ref().map_or(i64::MIN, |times| times[row])
    }

    #[inline]
    pub fn retracts(&self, row: usize) -> bool {
        matches!(self.batch.change(row), change::UPDATE_BEFORE | change::DELETE)
    }

    /// Whether the row and the next are an update that keeps its key. Any other half is a change of its own.
    #[inline]
    pub fn begins_update(&self, row: usize) -> bool {
        self.batch.change(row) == change::UPDATE_BEFORE
            && row + 1 < self.batch.rows
            && self.batch.change(row + 1) == change::UPDATE_AFTER
            && self.slot(row) == self.slot(row + 1)
    }
}

/// What has become of a row.
pub(super) enum Outcome {
    /// So many rows, from this one on, are done with.
    Taken(usize),
    /// It has more matches than fit in the call, and is not yet stored.
    Unfinished(Cursor),
    /// Its time is not after the watermark.
    Late,
    /// It retracts a row that is not stored.
    Unknown,
}

/// Where an unfinished row goes on. It names no id, since the stores may be evicted meanwhile.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    /// That of its next match.
    pub place: Place,
    /// It was begun together with the next row.
    pub is_update: bool,
}
