//! The text formats, in which a record ends with a line feed.

use std::collections::VecDeque;
use std::sync::Arc;

use wasmill_api::{Batch, Helpers, Piece, change};

/// How much text is gathered before it is passed on.
pub const CHUNK_BYTES: usize = 64 << 10;
/// A helper spells about this much of a batch at a time.
const PIECE_BYTES: usize = 96 << 10;

/// A text format for one schema.
pub trait TextEncoder: Send + Sync {
    /// Appends what comes before the first record.
    fn push_header(&self, _out: &mut Vec<u8>) {}

    /// The rows that it cannot hold, in order, each with the cause.
    fn unfit(&self, _batch: &Batch) -> Vec<(usize, String)> {
        Vec::new()
    }

    /// The records of some rows, of which none is unfit. `rows` ascends.
    fn records<'a>(&'a self, batch: &'a Batch, rows: &'a [u32]) -> Records<'a>;
}

type Fill<'a> = Box<dyn FnMut(&mut &'a [u32], usize, &mut Vec<u8>) + 'a>;

/// Rows that are still to be spelled.
pub struct Records<'a>(&'a [u32], Fill<'a>);

impl<'a> Records<'a> {
    /// `push` appends a row's record, less its line feed. It may take more of the rows that follow.
    pub(crate) fn new(rows: &'a [u32], push: impl Fn(usize, &mut &'a [u32], &mut Vec<u8>) + 'a) -> Self {
        let fill = move |rows: &mut &'a [u32], enough_bytes, out: &mut Vec<u8>| {
            while let Some(&row) = rows.split_off_first() {
                push(row as usize, rows, out);
                out.push(b'\n');
                if out.len() >= enough_bytes {
                    break;
                }
            }
        };
        Self(rows, Box::new(fill))
    }

    /// The same as [`TextEncoder::records`], with idle cores spelling the rows ahead.
    pub fn shared(encoder: &'a Arc<dyn TextEncoder>, batch: &'a Batch, rows: &'a [u32], helpers: &'a Helpers) -> Self {
        let piece_rows = (PIECE_BYTES * batch.rows / batch.bytes().max(1)).max(1);
        if rows.len() < 2 * piece_rows || !helpers.are_free() {
            return encoder.records(batch, rows);
        }
        let (mut unoffered, mut ahead, mut spelled) = (rows, VecDeque::new(), Spelled::default());
        let fill = move |rows: &mut &'a [u32], enough_bytes: usize, out: &mut Vec<u8>| loop {
            if spelled.is_used_up() {
                while !unoffered.is_empty() && ahead.len() < 2 * helpers.cores() {
                    // The halves of an update may be one record.
                    let is_last = |&row: &u32| batch.change(row as usize) != change::UPDATE_BEFORE;
                    let further = unoffered.iter().skip(piece_rows).position(is_last);
                    let count = further.map_or(unoffered.len(), |further| piece_rows + further + 1);
                    let (encoder, batch, own) = (encoder.clone(), batch.clone(), unoffered[..count].to_vec());
                    unoffered = &unoffered[count..];
                    ahead.push_back(helpers.offer(move || Spelled::of(encoder.records(&batch, &own))));
                }
                let Some(piece) = ahead.pop_front() else { return };
                spelled = Piece::wait(piece, &ahead);
            }
            spelled.give(enough_bytes, out);
            *rows = &rows[if spelled.is_used_up() { spelled.rows } else { 0 }..];
            if out.len() >= enough_bytes {
                return;
            }
        };
        Self(rows, Box::new(fill))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Appends one record if any is left, then more until `out` holds `enough_bytes`.
    pub fn fill(&mut self, enough_bytes: usize, out: &mut Vec<u8>) {
        (self.1)(&mut self.0, enough_bytes, out);
    }
}

/// The records of so many rows.
#[derive(Default)]
struct Spelled {
    rows: usize,
    text: Vec<u8>,
    ends: Vec<usize>,
    given_bytes: usize,
}

impl Spelled {
    fn of(mut records: Records<'_>) -> Self {
        let (rows, mut text) = (records.0.len(), Vec::with_capacity(2 * PIECE_BYTES));
        let mut ends = Vec::with_capacity(rows);
        while !records.is_empty() {
            records.fill(0, &mut text);
            ends.push(text.len());
        }
        Self { rows, text, ends, given_bytes: 0 }
    }

    fn is_used_up(&self) -> bool {
        self.given_bytes == self.text.len()
    }

    /// As [`Records::fill`].
    fn give(&mut self, enough_bytes: usize, out: &mut Vec<u8>) {
        let least_end = self.given_bytes + enough_bytes.saturating_sub(out.len()).max(1);
        let end = self.ends.get(self.ends.partition_point(|&end| end < least_end)).map_or(self.text.len(), |&end| end);
        out.extend_from_slice(&self.text[std::mem::replace(&mut self.given_bytes, end)..end]);
    }
}
