//! A column's values as plain slices, for loops that take every type.

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;

pub(crate) enum Values<'a> {
    Bits(&'a BooleanBuffer),
    Words(&'a [i64]),
    Floats(&'a [f64]),
    Decimals(&'a [i128]),
    Variable(&'a [i32], &'a [u8]),
}

impl<'a> Values<'a> {
    pub fn of(column: &'a ArrayRef) -> Self {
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
            _ => {
                let bytes = column.as_binary::<i32>();
                Self::Variable(bytes.value_offsets(), bytes.value_data())
            }
        }
    }
}

/// Each column's values, and its nulls if it has any.
pub(crate) fn with_nulls(columns: &[ArrayRef]) -> Vec<(Values<'_>, Option<&NullBuffer>)> {
    columns.iter().map(|column| (Values::of(column), column.nulls().filter(|nulls| nulls.null_count() > 0))).collect()
}
