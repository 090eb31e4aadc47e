//! Arrow arrays as the buffers that a guest reads.
//!
//! Buffers are borrowed wherever the array's own bytes will do. An array may be a slice of a larger
//! one, and no bit of the rows around it is let through.

use std::borrow::Cow;

use arrow_array::cast::AsArray;
use arrow_array::types::{ByteArrayType, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, GenericByteArray};
use arrow_buffer::{BooleanBuffer, ToByteSlice};
use arrow_schema::{DataType, TimeUnit};
use wasmill_engine::fault::Fault;

use crate::wire::ColumnRef;

/// The columns of one call.
pub struct Encoded<'a>(Vec<Buffers<'a>>);

struct Buffers<'a> {
    validity: Cow<'a, [u8]>,
    offsets: Option<Cow<'a, [i32]>>,
    data: Cow<'a, [u8]>,
}

impl<'a> Encoded<'a> {
    pub fn new(arrays: impl Iterator<Item = &'a dyn Array>) -> Result<Self, Fault> {
        let mut columns = Vec::with_capacity(arrays.size_hint().0);
        for array in arrays {
            columns.push(Buffers::of(array)?);
        }
        Ok(Self(columns))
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

impl<'a> Buffers<'a> {
    fn of(array: &'a dyn Array) -> Result<Self, Fault> {
        let fixed = |bytes: &'a [u8]| (None, Cow::Borrowed(bytes));
        let (offsets, data) = match array.data_type() {
            DataType::Boolean => (None, bits(array.as_boolean().values())),
            DataType::Int64 => fixed(array.as_primitive::<Int64Type>().values().inner()),
            DataType::Float64 => fixed(array.as_primitive::<Float64Type>().values().inner()),
            DataType::Decimal128(..) => fixed(array.as_primitive::<Decimal128Type>().values().inner()),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                fixed(array.as_primitive::<TimestampMicrosecondType>().values().inner())
            }
            DataType::Utf8 => variable(array.as_string::<i32>()),
            DataType::Binary => variable(array.as_binary::<i32>()),
            other => return Err(Fault::lasting(format!("a column of Arrow type {other} cannot be given to a module"))),
        };
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        Ok(Self { validity: nulls.map(|nulls| bits(nulls.inner())).unwrap_or_default(), offsets, data })
    }

    fn count(&self) -> usize {
        2 + usize::from(self.offsets.is_some())
    }
}

/// Offsets from 0, and only the data between the first and the last.
fn variable<T: ByteArrayType<Offset = i32>>(array: &GenericByteArray<T>) -> (Option<Cow<'_, [i32]>>, Cow<'_, [u8]>) {
    let offsets = array.value_offsets();
    let (first, last) = (offsets[0], offsets[array.len()]);
    let rebased = if first == 0 { offsets.into() } else { offsets.iter().map(|offset| offset - first).collect() };
    (Some(rebased), array.value_data()[first as usize..last as usize].into())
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
