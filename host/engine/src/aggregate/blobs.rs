//! Many byte strings in one buffer.

use arrow_array::BinaryArray;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use wasmill_api::RejectKind;
use wasmill_api::guest::{CallError, Failure};
use wasmill_state::append_bytes;

/// A list of byte strings, which may be cut back.
#[derive(Debug, Default)]
pub(crate) struct Blobs {
    data: Vec<u8>,
    ends: Vec<usize>,
}

impl Blobs {
    pub fn with_capacity(count: usize) -> Self {
        Self { data: Vec::with_capacity(count * 16), ends: Vec::with_capacity(count) }
    }

    #[inline(always)]
    pub fn push(&mut self, blob: &[u8]) {
        self.push_with(|data| append_bytes(data, blob));
    }

    /// Adds whatever `write` appends.
    #[inline(always)]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.data);
        self.ends.push(self.data.len());
    }

    /// Adds some of another list's, with one copy.
    #[inline]
    pub fn extend_from(&mut self, other: &Self, range: std::ops::Range<usize>) {
        let (from, to) = (other.start(range.start), self.data.len());
        self.data.extend_from_slice(&other.data[from..other.start(range.end)]);
        self.ends.extend(other.ends[range].iter().map(|end| end - from + to));
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.data.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.data[self.start(index)..self.ends[index]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.iter_from(0)
    }

    pub fn iter_from(&self, first: usize) -> impl Iterator<Item = &[u8]> {
        (first..self.len()).map(|index| self.get(index))
    }

    pub fn truncate(&mut self, len: usize) {
        self.data.truncate(self.start(len));
        self.ends.truncate(len);
    }

    /// The list as a column, unless it is too large for one.
    pub fn into_array(self, nulls: Option<NullBuffer>) -> Result<BinaryArray, CallError> {
        if i32::try_from(self.data.len()).is_err() {
            let message = "the accumulators come to more than 2 GiB; keep less in each".into();
            return Err(CallError::Failed(Failure { kind: RejectKind::Output, message, row: None }));
        }
        let offsets: Vec<i32> = std::iter::once(0).chain(self.ends.iter().map(|&end| end as i32)).collect();
        Ok(BinaryArray::new(OffsetBuffer::new(offsets.into()), self.data.into(), nulls))
    }

    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before])
    }
}

impl<'a> FromIterator<&'a [u8]> for Blobs {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(blobs: I) -> Self {
        let mut list = Self::default();
        blobs.into_iter().for_each(|blob| list.push(blob));
        list
    }
}
