//! Arrow arrays as the buffers that a guest reads.
//!
//! Buffers are borrowed wherever the array's own bytes will do. An array may be a slice of a larger
//! one, and no bit of the rows around it is let through.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::Array;
use arrow_buffer::bit_chunk_iterator::BitChunks;
use arrow_buffer::{BooleanBuffer, NullBuffer, ToByteSlice};
use wasmill_api::Values;

use crate::wire::ColumnRef;

/// The columns of one call.
pub struct Encoded<'a> {
    buffers: Vec<Cow<'a, [u8]>>,
    /// Which of the buffers are each column's.
    columns: Vec<Range<usize>>,
}

impl<'a> Encoded<'a> {
    pub fn new(arrays: impl Iterator<Item = &'a dyn Array>) -> Self {
        let mut buffers = Vec::with_capacity(arrays.size_hint().0 * 3);
        let columns = arrays.map(|array| {
            let first = buffers.len();
            encode(array, 0..array.len(), &mut buffers);
            first..buffers.len()
        });
        Self { columns: columns.collect(), buffers }
    }

    /// How many lists the columns are: each column, and each of its buffers.
    pub fn lists(&self) -> usize {
        self.columns.len() + self.buffers.len()
    }

    /// Shows the columns as nested slices, which is the shape that wasmtime copies from.
    pub fn lend<R>(&self, borrower: impl FnOnce(&[ColumnRef<'_>]) -> R) -> R {
        let buffers: Vec<&[u8]> = self.buffers.iter().map(|buffer| &buffer[..]).collect();
        borrower(&self.columns.iter().map(|own| &buffers[own.clone()]).collect::<Vec<_>>())
    }
}

/// Adds the buffers of some rows of an array, depth first.
fn encode<'a>(array: &'a dyn Array, rows: Range<usize>, buffers: &mut Vec<Cow<'a, [u8]>>) {
    let has_null = |nulls: &&NullBuffer| {
        nulls.null_count() > 0 && (rows.len() == nulls.len() || nulls.slice(rows.start, rows.len()).null_count() > 0)
    };
    buffers.push(array.nulls().filter(has_null).map(|nulls| bits(nulls.inner(), &rows)).unwrap_or_default());
    match Values::of(array) {
        Values::Bits(values) => buffers.push(bits(values, &rows)),
        Values::Days(days) => buffers.push(days[rows].to_byte_slice().into()),
        Values::Words(words) => buffers.push(words[rows].to_byte_slice().into()),
        Values::Floats(floats) => buffers.push(floats[rows].to_byte_slice().into()),
        Values::Decimals(decimals) => buffers.push(decimals[rows].to_byte_slice().into()),
        Values::Variable(offsets, data) => {
            let (offsets, spanned) = from_zero(&offsets[rows.start..=rows.end]);
            buffers.extend([offsets, data[spanned].into()]);
        }
        Values::List(offsets, items) => {
            let (offsets, spanned) = from_zero(&offsets[rows.start..=rows.end]);
            buffers.push(offsets);
            encode(items.as_ref(), spanned, buffers);
        }
        Values::Struct(fields) => fields.iter().for_each(|field| encode(field.as_ref(), rows.clone(), buffers)),
    }
}

/// Offsets that start at 0, and the bytes or items that they spanned.
fn from_zero(offsets: &[i32]) -> (Cow<'_, [u8]>, Range<usize>) {
    let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
    let rebased = match first {
        0 => offsets.to_byte_slice().into(),
        _ => offsets.iter().map(|at| (at - first).to_le_bytes()).collect::<Vec<_>>().into_flattened().into(),
    };
    (rebased, first as usize..last as usize)
}

/// Bits from the start of a byte, with the unused ones of the last byte clear.
fn bits<'a>(bits: &'a BooleanBuffer, rows: &Range<usize>) -> Cow<'a, [u8]> {
    let (start, bytes) = (bits.offset() + rows.start, rows.len().div_ceil(8));
    if start.is_multiple_of(8) && rows.len().is_multiple_of(8) {
        return bits.values()[start / 8..][..bytes].into();
    }
    let mut shifted = Vec::with_capacity(bytes + 8);
    let words = BitChunks::new(bits.values(), start, rows.len());
    words.iter_padded().for_each(|word| shifted.extend_from_slice(&word.to_le_bytes()));
    shifted.truncate(bytes);
    shifted.into()
}
