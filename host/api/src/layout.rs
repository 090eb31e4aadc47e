//! How each column type lies in memory.
//!
//! Bins, keys, the guests' boundary and its validation all go by these layouts, and match them in full.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, ListArray,
    StringArray, StructArray, TimestampMicrosecondArray,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::{DataType, TimeUnit};

use crate::{ColumnType, Field};

/// The time zone of every timestamp array.
pub const UTC: &str = "UTC";

/// The buffers that hold a column's values, beside its nulls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// A bit for each.
    Bits,
    /// An `i64` for each.
    Words,
    /// An `f64` for each.
    Floats,
    /// An `i128` for each.
    Decimals,
    /// Offsets into bytes.
    Variable,
    /// An `i32` for each.
    Days,
    /// Offsets into a column of this type.
    List(ColumnType),
    /// A column for each of these fields.
    Struct(&'static [Field]),
}

impl Layout {
    /// That of a type.
    pub fn of(column_type: ColumnType) -> Self {
        match column_type {
            ColumnType::Bool => Self::Bits,
            ColumnType::Int64 | ColumnType::Timestamp => Self::Words,
            ColumnType::Float64 => Self::Floats,
            ColumnType::Decimal { .. } => Self::Decimals,
            ColumnType::String | ColumnType::Json | ColumnType::Bytes => Self::Variable,
            ColumnType::Date => Self::Days,
            ColumnType::List(item) => Self::List(*item),
            ColumnType::Struct(fields) => Self::Struct(fields.as_ref()),
        }
    }
}

/// The Arrow type of a column.
pub fn arrow_type(column_type: ColumnType) -> DataType {
    match column_type {
        ColumnType::Bool => DataType::Boolean,
        ColumnType::Int64 => DataType::Int64,
        ColumnType::Float64 => DataType::Float64,
        ColumnType::Decimal { precision, scale } => DataType::Decimal128(precision, scale as i8),
        ColumnType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
        ColumnType::String | ColumnType::Json => DataType::Utf8,
        ColumnType::Bytes => DataType::Binary,
        ColumnType::Date => DataType::Date32,
        ColumnType::List(item) => DataType::new_list(arrow_type(*item), true),
        ColumnType::Struct(fields) => DataType::Struct(fields.iter().map(arrow_field).collect()),
    }
}

/// The Arrow field of a column, or of a struct's field.
pub fn arrow_field(field: &Field) -> arrow_schema::Field {
    arrow_schema::Field::new(&field.name, arrow_type(field.column_type), true)
}

/// The column type that an Arrow type stands for, if any. Text is a `string`, and a timestamp may name any zone.
#[inline]
pub fn column_type(arrow_type: &DataType) -> Option<ColumnType> {
    Some(match *arrow_type {
        DataType::Boolean => ColumnType::Bool,
        DataType::Int64 => ColumnType::Int64,
        DataType::Float64 => ColumnType::Float64,
        DataType::Decimal128(precision, scale) => ColumnType::Decimal { precision, scale: scale.try_into().ok()? },
        DataType::Timestamp(TimeUnit::Microsecond, _) => ColumnType::Timestamp,
        DataType::Utf8 => ColumnType::String,
        DataType::Binary => ColumnType::Bytes,
        DataType::Date32 => ColumnType::Date,
        _ => return nested_type(arrow_type),
    })
}

fn nested_type(arrow_type: &DataType) -> Option<ColumnType> {
    match arrow_type {
        DataType::List(item) => ColumnType::list(column_type(item.data_type())?).ok(),
        DataType::Struct(fields) => {
            let fields = fields.iter().map(|field| Some(Field::new(field.name(), column_type(field.data_type())?)));
            ColumnType::structure(fields.collect::<Option<_>>()?).ok()
        }
        _ => None,
    }
}

/// The type of one of a batch's columns. That of a list or struct is slow to find.
#[inline]
pub fn type_of(column: &dyn Array) -> ColumnType {
    column_type(column.data_type()).expect("a batch holds only column types")
}

/// A column's values as plain slices: a variant for each [`Layout`].
#[expect(missing_docs, reason = "`Layout` describes each")]
pub enum Values<'a> {
    Bits(&'a BooleanBuffer),
    Words(&'a [i64]),
    Floats(&'a [f64]),
    Decimals(&'a [i128]),
    Variable(&'a [i32], &'a [u8]),
    Days(&'a [i32]),
    /// As with bytes, the offsets need not start at the first item, nor end at the last.
    List(&'a [i32], &'a ArrayRef),
    Struct(&'a [ArrayRef]),
}

impl<'a> Values<'a> {
    /// Those of one of a batch's columns.
    pub fn of(column: &'a dyn Array) -> Self {
        match column.data_type() {
            DataType::Boolean => Self::Bits(column.as_boolean().values()),
            DataType::Int64 => Self::Words(column.as_primitive::<Int64Type>().values()),
            DataType::Timestamp(..) => Self::Words(column.as_primitive::<TimestampMicrosecondType>().values()),
            DataType::Float64 => Self::Floats(column.as_primitive::<Float64Type>().values()),
            DataType::Decimal128(..) => Self::Decimals(column.as_primitive::<Decimal128Type>().values()),
            DataType::Utf8 => {
                let text = column.as_string::<i32>();
                Self::Variable(text.value_offsets(), text.value_data())
            }
            DataType::Binary => {
                let bytes = column.as_binary::<i32>();
                Self::Variable(bytes.value_offsets(), bytes.value_data())
            }
            DataType::Date32 => Self::Days(column.as_primitive::<Date32Type>().values()),
            DataType::List(_) => {
                let lists = column.as_list::<i32>();
                Self::List(lists.value_offsets(), lists.values())
            }
            DataType::Struct(_) => Self::Struct(column.as_struct().columns()),
            other => unreachable!("a batch holds only column types, and not {other}"),
        }
    }

    /// Their size, whatever larger buffer they are a slice of. A bit counts as a byte.
    pub fn bytes(&self) -> usize {
        match *self {
            Self::Bits(bits) => bits.len(),
            Self::Words(words) => size_of_val(words),
            Self::Floats(floats) => size_of_val(floats),
            Self::Decimals(decimals) => size_of_val(decimals),
            Self::Variable(offsets, _) => {
                size_of_val(&offsets[1..]) + (offsets[offsets.len() - 1] - offsets[0]) as usize
            }
            Self::Days(days) => size_of_val(days),
            Self::List(offsets, items) => {
                size_of_val(&offsets[1..]) + Values::of(&items_within(offsets, items)).bytes()
            }
            Self::Struct(fields) => fields.iter().map(|field| Values::of(field).bytes()).sum(),
        }
    }
}

/// The items from the first of a list column's `offsets` to the last.
pub fn items_within(offsets: &[i32], items: &ArrayRef) -> ArrayRef {
    items.slice(offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize)
}

/// The offsets and data of a column of text or bytes.
pub fn variable(column: &ArrayRef) -> Option<(&[i32], &[u8])> {
    if let Values::Variable(offsets, data) = Values::of(column) { Some((offsets, data)) } else { None }
}

/// Each column's values, and its nulls if it has any.
pub fn with_nulls(columns: &[ArrayRef]) -> Vec<(Values<'_>, Option<&NullBuffer>)> {
    columns.iter().map(|column| (Values::of(column), column.nulls().filter(|nulls| nulls.null_count() > 0))).collect()
}

/// The owned form of [`Values`].
#[expect(missing_docs, reason = "`Layout` describes each")]
pub enum Buffers {
    Bits(BooleanBuffer),
    Words(ScalarBuffer<i64>),
    Floats(ScalarBuffer<f64>),
    Decimals(ScalarBuffer<i128>),
    Variable(OffsetBuffer<i32>, Buffer),
    Days(ScalarBuffer<i32>),
    List(OffsetBuffer<i32>, ArrayRef),
    Struct(Vec<ArrayRef>),
}

impl Buffers {
    /// A column of a type that has this layout. An error says why the bytes are not text, or the parts do not fit.
    pub fn into_column(self, column_type: ColumnType, nulls: Option<NullBuffer>) -> Result<ArrayRef, String> {
        Ok(match (self, arrow_type(column_type)) {
            (Self::Bits(bits), DataType::Boolean) => Arc::new(BooleanArray::new(bits, nulls)),
            (Self::Words(words), DataType::Int64) => Arc::new(Int64Array::new(words, nulls)),
            (Self::Words(words), exact @ DataType::Timestamp(..)) => {
                Arc::new(TimestampMicrosecondArray::new(words, nulls).with_data_type(exact))
            }
            (Self::Floats(floats), DataType::Float64) => Arc::new(Float64Array::new(floats, nulls)),
            (Self::Decimals(units), exact @ DataType::Decimal128(..)) => {
                Arc::new(Decimal128Array::new(units, nulls).with_data_type(exact))
            }
            (Self::Variable(offsets, data), DataType::Binary) => Arc::new(BinaryArray::new(offsets, data, nulls)),
            (Self::Variable(offsets, data), DataType::Utf8) => Arc::new(text(BinaryArray::new(offsets, data, nulls))?),
            (Self::Days(days), DataType::Date32) => Arc::new(Date32Array::new(days, nulls)),
            (Self::List(offsets, items), DataType::List(item)) => {
                Arc::new(ListArray::try_new(item, offsets, items, nulls).map_err(|error| error.to_string())?)
            }
            (Self::Struct(columns), DataType::Struct(fields)) => {
                Arc::new(StructArray::try_new(fields, columns, nulls).map_err(|error| error.to_string())?)
            }
            _ => return Err(format!("the buffers are not those of a {column_type} column")),
        })
    }
}

fn text(array: BinaryArray) -> Result<StringArray, String> {
    let (offsets, data, nulls) = array.into_parts();
    if !data.is_ascii() {
        let text = simdutf8::basic::from_utf8(&data).map_err(|_| "the data is not UTF-8")?;
        if let Some(row) = offsets.iter().position(|&offset| !text.is_char_boundary(offset as usize)) {
            return Err(format!("row {row} starts inside a UTF-8 character"));
        }
    }
    // SAFETY: the parts are those of a valid binary array, whose data is UTF-8 and cut only between characters.
    Ok(unsafe { StringArray::new_unchecked(offsets, data, nulls) })
}
