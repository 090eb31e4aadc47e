//! Arrow arrays as the buffers that a guest reads.
//!
//! Borrowed are borrowed wherever the array's own bytes will do. An array may be a slice of a larger
//! one, and no bit of the rows around it is let through.

use std::borrow::Cow;

use arrow_array::Array;
use arrow_buffer::{BooleanBuffer, ToByteSlice};
use wasmill_api::Values;

use crate::wire::ColumnRef;

/// The columns of one call.
pub struct Encoded<'a>(Vec<Borrowed<'a>>);

struct Borrowed<'a> {
    validity: Cow<'a, [u8]>,
    offsets: Option<Cow<'a, [i32]>>,
    data: Cow<'a, [u8]>,
}

impl<'a> Encoded<'a> {
    pub fn new(arrays: impl Iterator<Item = &'a dyn Array>) -> Self {
        Self(arrays.map(Borrowed::of).collect())
    }

    /// How many lists the columns are: each column, and each of its buffers.
    pub fn lists(&self) -> usize {
        self.0.iter().map(|column| 1 + column.count()).sum()
    }

    /// Shows the columns as nested slices, which is the shape that wasmtime copies from.
    pub fn lend<R>(&self, borrower: impl FnOnce(&[ColumnRef<'_>]) -> R) -> R {
        let mut buffers: Vec<&[u8]> = Vec::with_capacity(self.0.len() * 3);
        for column in &self.0 {
            buffers.push(&column.validity);
            buffers.extend(column.offsets.as_deref().map(ToByteSlice::to_byte_slice));
            buffers.push(&column.data);
        }
        let mut rest = buffers.as_slice();
        let columns = self.0.iter().map(|column| {
            let (own, others) = rest.split_at(column.count());
            rest = others;
            own
        });
        borrower(&columns.collect::<Vec<_>>())
    }
}

impl<'a> Borrowed<'a> {
    fn of(array: &'a dyn Array) -> Self {
        let (offsets, data) = match Values::of(array) {
            Values::Bits(values) => (None, bits(values)),
            Values::Words(words) => (None, words.to_byte_slice().into()),
            Values::Floats(floats) => (None, floats.to_byte_slice().into()),
            Values::Decimals(decimals) => (None, decimals.to_byte_slice().into()),
            // Offsets start at 0, and only the data between the first and the last is shown.
            Values::Variable(offsets, data) => {
                let (first, last) = (offsets[0], offsets[array.len()]);
                let rebased = if first == 0 { offsets.into() } else { offsets.iter().map(|at| at - first).collect() };
                (Some(rebased), data[first as usize..last as usize].into())
            }
            _ => todo!("TODO(types)"),
        };
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        Self { validity: nulls.map(|nulls| bits(nulls.inner())).unwrap_or_default(), offsets, data }
    }

    fn count(&self) -> usize {
        2 + usize::from(self.offsets.is_some())
    }
}

/// Bits from the start of a byte, with the unused ones of the last byte clear.
fn bits(bits: &BooleanBuffer) -> Cow<'_, [u8]> {
    let bytes = bits.len().div_ceil(8);
    if bits.offset().is_multiple_of(8) && bits.len().is_multiple_of(8) {
        return bits.values()[bits.offset() / 8..][..bytes].into();
    }
    let mut shifted = Vec::with_capacity(bytes + 8);
    bits.bit_chunks().iter_padded().for_each(|word| shifted.extend_from_slice(&word.to_le_bytes()));
    shifted.truncate(bytes);
    shifted.into()
}
