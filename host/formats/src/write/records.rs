//! The text formats, in which a record ends with a line feed.

use wasmill_api::Batch;

/// How much text is gathered before it is passed on.
pub const CHUNK_BYTES: usize = 64 << 10;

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

type Fill<'a> = Box<dyn Fn(&mut &'a [u32], usize, &mut Vec<u8>) + 'a>;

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

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Appends one record if any is left, then more until `out` holds `enough_bytes`.
    pub fn fill(&mut self, enough_bytes: usize, out: &mut Vec<u8>) {
        (self.1)(&mut self.0, enough_bytes, out);
    }
}
