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
    part(&mut counted(buffers, column_type)?, column_type, rows, None)
}

/// The buffers, if the type has that many.
fn counted(buffers: Column, column_type: ColumnType) -> Result<Remaining, Malformed> {
    match (buffers.len(), buffer_count(column_type)) {
        (given, needed) if given == needed => Ok(Remaining(buffers.into_iter())),
        (given, needed) => Err(format!("{given} buffers, where its type has {needed}")),
    }
}

fn buffer_count(column_type: ColumnType) -> usize {
    match Layout::of(column_type) {
        Layout::Bits | Layout::Days | Layout::Words | Layout::Floats | Layout::Decimals => 2,
        Layout::Variable => 3,
        Layout::List(item) => 2 + buffer_count(item),
        Layout::Struct(fields) => 1 + fields.iter().map(|field| buffer_count(field.column_type)).sum::<usize>(),
    }
}

/// The buffers of a column that are yet to be read.
struct Remaining(std::vec::IntoIter<Vec<u8>>);

impl Remaining {
    fn take(&mut self) -> Vec<u8> {
        self.0.next().unwrap_or_default()
    }
}

/// A column, or a part of one. A field is made null where its struct is, so that no later step need look at both.
///
/// A guest chooses `rows`, so nothing is done for each row before some buffer is known to be that long.
fn part(
    buffers: &mut Remaining,
    column_type: ColumnType,
    rows: usize,
    struct_nulls: Option<&NullBuffer>,
) -> Result<ArrayRef, Malformed> {
    let nulls = NullBuffer::union(struct_nulls, nulls(buffers.take(), rows)?.as_ref());
    let values = match Layout::of(column_type) {
        Layout::Bits => Buffers::Bits(bits(buffers.take(), rows)?),
        Layout::Days => Buffers::Days(scalars(buffers.take(), rows)?),
        Layout::Words => Buffers::Words(scalars(buffers.take(), rows)?),
        Layout::Floats => Buffers::Floats(scalars(buffers.take(), rows)?),
        Layout::Decimals => Buffers::Decimals(scalars(buffers.take(), rows)?),
        Layout::Variable => {
            let (offsets, data) = spans(buffers, rows)?;
            Buffers::Variable(offsets, data)
        }
        Layout::List(item) => {
            let offsets = offsets(buffers.take(), rows)?;
            let items = part(buffers, item, offsets[rows] as usize, None).map_err(about("items"))?;
            Buffers::List(offsets, items)
        }
        Layout::Struct(fields) => {
            let field = |Field { name, column_type }: &Field| {
                part(buffers, *column_type, rows, nulls.as_ref()).map_err(|error| format!("field {name:?}: {error}"))
            };
            Buffers::Struct(fields.iter().map(field).collect::<Result<_, _>>()?)
        }
    };
    let array = values.into_column(column_type, nulls)?;
    match column_type {
        ColumnType::Decimal { precision, .. } => check_precision(array.as_primitive(), precision)?,
        ColumnType::Json => check_json(array.as_string())?,
        ColumnType::Bool | ColumnType::Int64 | ColumnType::Float64 | ColumnType::Timestamp | ColumnType::Date => {}
        ColumnType::String | ColumnType::Bytes | ColumnType::List(_) | ColumnType::Struct(_) => {}
    }
    Ok(array)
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

fn offsets(bytes: Vec<u8>, rows: usize) -> Result<OffsetBuffer<i32>, Malformed> {
    let offsets = scalars::<i32>(bytes, rows + 1).map_err(about("offsets"))?;
    if offsets[0] != 0 {
        return Err(format!("offsets run from {}, and not from 0", offsets[0]));
    }
    if offsets.iter().zip(&offsets[1..]).fold(false, |falls, (start, end)| falls | (end < start)) {
        return Err("offsets go backwards".into());
    }
    // SAFETY: there is at least one, and they rise from 0.
    Ok(unsafe { OffsetBuffer::new_unchecked(offsets) })
}

/// Offsets, and the bytes that they span.
fn spans(buffers: &mut Remaining, rows: usize) -> Result<(OffsetBuffer<i32>, Buffer), Malformed> {
    let (offsets, data) = (offsets(buffers.take(), rows)?, buffers.take());
    if offsets[rows] as usize != data.len() {
        return Err(format!("offsets run from 0 to {}, where the data runs from 0 to {}", offsets[rows], data.len()));
    }
    Ok((offsets, Buffer::from_vec(data)))
}

/// A `bytes` column of `rows` rows.
pub fn binary(buffers: Column, rows: usize) -> Result<BinaryArray, Malformed> {
    let buffers = &mut counted(buffers, ColumnType::Bytes)?;
    let (nulls, (offsets, data)) = (nulls(buffers.take(), rows)?, spans(buffers, rows)?);
    // SAFETY: there are `rows + 1` offsets, which rise from 0 to the data's length, and `rows` validity bits.
    Ok(unsafe { BinaryArray::new_unchecked(offsets, data, nulls) })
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
