//! Fits columns to what an expression takes, and its results to what a batch holds.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_array::{Array, ArrayRef, ListArray, StructArray, UInt32Array, make_array};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use arrow_select::take::take;
use datafusion_common::{Result, exec_datafusion_err, internal_datafusion_err};
use wasmill_api::items_within;

/// A column with only the fields that `wanted` has. Those of a null struct become null, since they mean nothing.
pub(crate) fn narrow(column: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    Ok(match wanted {
        DataType::List(item) if item.data_type().is_nested() => {
            let lists = column.as_list::<i32>();
            let items = narrow(lists.values(), item.data_type())?;
            Arc::new(ListArray::try_new(item.clone(), lists.offsets().clone(), items, lists.nulls().cloned())?)
        }
        DataType::Struct(fields) => {
            let parts = fields.iter().map(|field| {
                let part = column.as_struct().column_by_name(field.name());
                let part = part.ok_or_else(|| internal_datafusion_err!("the field {} was pruned", field.name()))?;
                if column.null_count() == 0 {
                    return narrow(part, field.data_type());
                }
                let data = part.to_data().into_builder().nulls(NullBuffer::union(column.nulls(), part.nulls()));
                narrow(&make_array(data.build()?), field.data_type())
            });
            Arc::new(StructArray::try_new(fields.clone(), parts.collect::<Result<_>>()?, column.nulls().cloned())?)
        }
        _ => column.clone(),
    })
}

/// A result as exactly the type `wanted`, unless a value does not fit that.
pub(crate) fn conform(result: ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    let options = CastOptions { safe: false, ..CastOptions::default() };
    let result = if result.data_type() == wanted { result } else { cast_with_options(&result, wanted, &options)? };
    check_digits(&result).map(|()| result)
}

/// Arrow's arithmetic fails only past 128 bits, which is more than 38 digits.
fn check_digits(column: &ArrayRef) -> Result<()> {
    match *column.data_type() {
        DataType::Decimal128(precision, scale) => {
            let checked = column.as_primitive::<Decimal128Type>().validate_decimal_precision(precision);
            checked.map_err(|_| exec_datafusion_err!("the result does not fit in decimal({precision},{scale})"))
        }
        DataType::List(_) => {
            let lists = column.as_list::<i32>();
            check_digits(&items_within(lists.value_offsets(), lists.values()))
        }
        DataType::Struct(_) => column.as_struct().columns().iter().try_for_each(check_digits),
        _ => Ok(()),
    }
}

/// The items of a list column, and the row of each.
pub(crate) fn unnest(column: &ArrayRef) -> Result<(ArrayRef, ScalarBuffer<u32>)> {
    let lists = column.as_list::<i32>();
    let (offsets, items) = (lists.value_offsets(), items_within(lists.value_offsets(), lists.values()));
    let range = |row: usize| offsets[row] as u32..offsets[row + 1] as u32;
    let (rows, mut parents) = ((0..lists.len()).filter(|&row| lists.is_valid(row)), Vec::with_capacity(items.len()));
    rows.clone().for_each(|row| parents.extend(range(row).map(|_| row as u32)));
    if parents.len() == items.len() {
        return Ok((items, parents.into()));
    }
    Ok((take(lists.values(), &UInt32Array::from_iter_values(rows.flat_map(range)), None)?, parents.into()))
}
