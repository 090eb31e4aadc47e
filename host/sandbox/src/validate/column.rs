//! Buffers and columns.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, Decimal128Array, StringArray};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use wasmill_api::{Buffers, ColumnType, Field, Layout};

use super::{Malformed, about, first_bad};
use crate::wire::Column;

/// Exactly `count` values. The bytes are copied only if they are not aligned for `T`.
pub fn scalars<T: ArrowNativeType>(bytes: Vec<u8>, count: usize) -> Result<ScalarBuffer<T>, Malformed> {
    let needed = count * size_of::<T>();
    if bytes.len() != needed {
        return Err(format!("{} bytes, where {count} values need {needed}", bytes.len()));
    }
    let aligned = bytes.as_ptr().cast::<T>().is_aligned();
    Ok(if aligned { Buffer::from_vec(bytes) } else { Buffer::from_slice_ref(bytes) }.into())
}

/// Exactly `count` indices, each below `bound`.
pub fn indices(bytes: Vec<u8>, count: usize, bound: usize) -> Result<ScalarBuffer<u32>, Malformed> {
    let indices = scalars::<u32>(bytes, count)?;
    let narrow_bound = u32::try_from(bound).unwrap_or(u32::MAX);
    match first_bad(&indices, |index| index >= narrow_bound) {
        Some(at) => Err(format!("number {at} is {}, but the call has only {bound}", indices[at])),
        None => Ok(indices),
    }
}

/// A column of `rows` rows for each of `fields`.
pub fn columns(columns: Vec<Column>, fields: &[Field], rows: usize) -> Result<Vec<ArrayRef>, Malformed> {
    if columns.len() != fields.len() {
        return Err(format!("{} columns, where the manifest declares {}", columns.len(), fields.len()));
    }
    let mut arrays = Vec::with_capacity(fields.len());
    for (buffers, field) in columns.into_iter().zip(fields) {
        let array = column(buffers, field.column_type, rows);
        arrays.push(array.map_err(|error| format!("column {:?}: {error}", field.name))?);
    }
    Ok(arrays)
}

fn column(buffers: Column, column_type: ColumnType, rows: usize) -> Result<ArrayRef, Malformed> {
    let fixed = |buffers, values: fn(Vec<u8>, usize) -> Result<Buffers, Malformed>| {
        let [validity, bytes] = exactly(buffers)?;
        Ok::<_, Malformed>((values(bytes, rows)?, nulls(validity, rows)?))
    };
    let (values, nulls) = match Layout::of(column_type) {
        Layout::Bits => fixed(buffers, |bytes, rows| bits(bytes, rows).map(Buffers::Bits))?,
        Layout::Words => fixed(buffers, |bytes, rows| scalars(bytes, rows).map(Buffers::Words))?,
        Layout::Floats => fixed(buffers, |bytes, rows| scalars(bytes, rows).map(Buffers::Floats))?,
        Layout::Decimals => fixed(buffers, |bytes, rows| scalars(bytes, rows).map(Buffers::Decimals))?,
        Layout::Variable => {
            let (offsets, data, nulls) = binary(buffers, rows)?.into_parts();
            (Buffers::Variable(offsets, data), nulls)
        }
        _ => todo!("TODO(types)"),
    };
    let array = values.into_column(column_type, nulls)?;
    match column_type {
        ColumnType::Decimal { precision, .. } => check_precision(array.as_primitive(), precision)?,
        ColumnType::Json => check_json(array.as_string())?,
        ColumnType::Bool | ColumnType::Int64 | ColumnType::Float64 => {}
        ColumnType::Timestamp | ColumnType::String | ColumnType::Bytes => {}
        _ => todo!("TODO(types)"),
    }
    Ok(array)
}

fn exactly<const N: usize>(buffers: Column) -> Result<[Vec<u8>; N], Malformed> {
    buffers.try_into().map_err(|buffers: Column| format!("{} buffers, where its type has {N}", buffers.len()))
}

fn bits(bytes: Vec<u8>, rows: usize) -> Result<BooleanBuffer, Malformed> {
    if bytes.len() != rows.div_ceil(8) {
        return Err(format!("{} bytes, where {rows} bits need {}", bytes.len(), rows.div_ceil(8)));
    }
    Ok(BooleanBuffer::new(Buffer::from_vec(bytes), 0, rows))
}

fn nulls(validity: Vec<u8>, rows: usize) -> Result<Option<NullBuffer>, Malformed> {
    if validity.is_empty() {
        return Ok(None);
    }
    let nulls = NullBuffer::new(bits(validity, rows).map_err(about("validity"))?);
    Ok((nulls.null_count() > 0).then_some(nulls))
}

/// A `bytes` column of `rows` rows.
pub fn binary(buffers: Column, rows: usize) -> Result<BinaryArray, Malformed> {
    let [validity, offsets, data] = exactly(buffers)?;
    let offsets = scalars::<i32>(offsets, rows + 1).map_err(about("offsets"))?;
    let (first, last) = (offsets[0], offsets[rows]);
    if first != 0 || usize::try_from(last) != Ok(data.len()) {
        return Err(format!("offsets run from {first} to {last}, where the data runs from 0 to {}", data.len()));
    }
    if offsets.iter().zip(&offsets[1..]).fold(false, |falls, (start, end)| falls | (end < start)) {
        return Err("offsets go backwards".into());
    }
    let nulls = nulls(validity, rows)?;
    // SAFETY: there are `rows + 1` offsets, which rise from 0 to the data's length, and `rows` validity bits.
    Ok(unsafe { BinaryArray::new_unchecked(OffsetBuffer::new_unchecked(offsets), Buffer::from_vec(data), nulls) })
}

/// A `bytes` column of `rows` rows, none null.
pub fn full_binary(buffers: Column, rows: usize) -> Result<BinaryArray, Malformed> {
    let array = binary(buffers, rows)?;
    match array.null_count() {
        0 => Ok(array),
        nulls => Err(format!("{nulls} are null, and none may be")),
    }
}

fn check_precision(array: &Decimal128Array, precision: u8) -> Result<(), Malformed> {
    let bound = 10u128.pow(precision.into());
    let too_long = |value: i128| value.unsigned_abs() >= bound;
    // What lies under a null does not matter.
    let row = first_bad(array.values(), too_long).and_then(|_| array.iter().position(|row| row.is_some_and(too_long)));
    row.map_or(Ok(()), |row| Err(format!("row {row} has more than {precision} digits")))
}

/// The tokenizer refuses nesting past 200 levels.
fn check_json(array: &StringArray) -> Result<(), Malformed> {
    for (row, text) in array.iter().enumerate() {
        let Some(text) = text else { continue };
        let mut tokens = jiter::Jiter::new(text.as_bytes());
        if let Err(error) = tokens.next_skip().and_then(|()| tokens.finish()) {
            return Err(format!("row {row} is not one JSON value of at most 200 levels: {error}"));
        }
    }
    Ok(())
}
