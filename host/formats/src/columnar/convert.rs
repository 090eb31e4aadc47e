//! Turns the arrays of a Parquet or Avro file into the declared types, exactly or not at all.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Decimal256Type, DurationMicrosecondType, DurationMillisecondType,
    DurationNanosecondType, DurationSecondType, Float16Type, Float32Type, Float64Type, Int32Type, Int64Type,
    Time32MillisecondType, Time64MicrosecondType, Time64NanosecondType, TimestampMicrosecondType,
    TimestampMillisecondType, TimestampNanosecondType,
};
use arrow_array::{Array, ArrayRef, RecordBatch, downcast_integer_array, new_null_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, Fields, TimeUnit};
use uuid::Uuid;
use wasmill_api::{ColumnType, Fault, UTC, arrow_type};

use super::nested::by_parts;
use super::types::is_uuid;
use crate::value::nested::Unfit;
use crate::value::scalar::{NOT_THIS_TYPE, Scalar, write_string};
use crate::value::{Column, Why};

/// The rows whose value does not fit, each with the reason.
pub type Errors = Vec<(usize, Unfit)>;

/// The column at `path`, or nulls if the data lacks it. A value that does not fit is null, and its row is added to `errors`.
pub fn column(
    batch: &RecordBatch,
    rows: usize,
    path: Option<&[usize]>,
    column: &mut Column,
    errors: &mut Vec<(usize, String)>,
) -> Result<ArrayRef, Fault> {
    let missing = || Fault::lasting("a file's data does not fit its schema; get a whole copy");
    let Some([root, inner @ ..]) = path else { return Ok(new_null_array(&arrow_type(column.column_type), rows)) };
    let mut array = batch.columns().get(*root).ok_or_else(missing)?;
    let mut field = batch.schema_ref().field(*root);
    let mut outer = None;
    for &place in inner {
        let parent = array.as_struct_opt().filter(|parent| place < parent.num_columns()).ok_or_else(missing)?;
        outer = NullBuffer::union(outer.as_ref(), parent.nulls());
        (array, field) = (parent.column(place), &parent.fields()[place]);
    }
    let mut unfit = Vec::new();
    let array = converted(field, array, outer.as_ref(), column, &mut unfit)?;
    errors.extend(unfit.into_iter().map(|(row, unfit)| (row, unfit.in_column(column))));
    Ok(array)
}

/// One array as a column, or as a part of one. `outer` has the nulls of the structs around it.
pub fn converted(
    field: &Field,
    array: &ArrayRef,
    outer: Option<&NullBuffer>,
    column: &mut Column,
    errors: &mut Errors,
) -> Result<ArrayRef, Fault> {
    let nulls = NullBuffer::union(outer, array.logical_nulls().as_ref());
    let whole = match nulls.as_ref().map_or(0, NullBuffer::null_count) {
        _ if column.column_type.is_nested() => by_parts(array, nulls.as_ref(), column, errors)?,
        count if count == array.null_count() => all_at_once(array, column),
        _ => None,
    };
    if let Some(whole) = whole {
        return Ok(whole);
    }
    let mut text = Vec::new();
    for row in 0..array.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            column.push_null();
        } else if let Err(why) = push(column, field, array, row, &mut text) {
            errors.push((row, refuse(column, field, array, row, why)));
            column.push_null();
        }
    }
    column.finish()
}

#[cold]
pub fn refuse(column: &mut Column, field: &Field, array: &dyn Array, row: usize, why: Why) -> Unfit {
    let mut text = Vec::new();
    write_json(field, array, row, &mut text);
    column.nest.unfit.take().unwrap_or_else(|| column.unfit(&text, why))
}

/// The conversions that no value can fail.
fn all_at_once(array: &ArrayRef, column: &Column) -> Option<ArrayRef> {
    Some(match (array.data_type(), column.column_type) {
        (_, ColumnType::Json) => return None,
        (DataType::Int32, ColumnType::Int64) => {
            Arc::new(array.as_primitive::<Int32Type>().unary::<_, Int64Type>(i64::from))
        }
        (DataType::Float32, ColumnType::Float64) => {
            Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float64Type>(f64::from))
        }
        (DataType::Timestamp(TimeUnit::Microsecond, zone), ColumnType::Timestamp)
            if zone.is_some() || column.times.is_utc() =>
        {
            Arc::new(array.as_primitive::<TimestampMicrosecondType>().clone().with_timezone(UTC))
        }
        (DataType::Decimal128(precision, _), _)
            if array.as_primitive::<Decimal128Type>().validate_decimal_precision(*precision).is_err() =>
        {
            return None;
        }
        (stored, declared) if *stored == arrow_type(declared) => array.clone(),
        _ => return None,
    })
}

/// Where the value of a union, or the symbol of an enum, is kept.
fn innermost<'a>(field: &'a Field, array: &'a dyn Array, row: usize) -> (&'a Field, &'a dyn Array, usize) {
    match array.data_type() {
        DataType::Union(branches, _) => {
            let (union, id) = (array.as_union(), array.as_union().type_id(row));
            let branch = branches.iter().find(|(branch, _)| *branch == id).map_or(field, |(_, branch)| branch);
            innermost(branch, union.child(id), union.value_offset(row))
        }
        DataType::Dictionary(..)
            if let Some(symbols) = array.as_dictionary_opt::<Int32Type>()
                && let Some(key) = symbols.key(row) =>
        {
            (field, symbols.values(), key)
        }
        _ => (field, array, row),
    }
}

fn scalar<'a>(field: &Field, array: &'a dyn Array, row: usize) -> Option<Scalar<'a>> {
    macro_rules! at {
        ($type:ty) => {
            array.as_primitive::<$type>().value(row).into()
        };
    }
    Some(match array.data_type() {
        DataType::Boolean => Scalar::Bool(array.as_boolean().value(row)),
        whole if whole.is_integer() => downcast_integer_array!(
            array => Scalar::Integer(array.value(row).into()),
            _ => return None
        ),
        DataType::Time32(TimeUnit::Millisecond) => Scalar::Integer(at!(Time32MillisecondType)),
        DataType::Time64(TimeUnit::Microsecond) => Scalar::Integer(at!(Time64MicrosecondType)),
        DataType::Time64(TimeUnit::Nanosecond) => Scalar::Integer(at!(Time64NanosecondType)),
        DataType::Duration(unit) => Scalar::Integer(match unit {
            TimeUnit::Second => i128::saturating_mul(at!(DurationSecondType), 1_000_000),
            TimeUnit::Millisecond => i128::saturating_mul(at!(DurationMillisecondType), 1000),
            TimeUnit::Microsecond => at!(DurationMicrosecondType),
            TimeUnit::Nanosecond => i128::div_euclid(at!(DurationNanosecondType), 1000),
        }),
        DataType::Float16 => Scalar::Float(at!(Float16Type)),
        DataType::Float32 => Scalar::Float(at!(Float32Type)),
        DataType::Float64 => Scalar::Float(at!(Float64Type)),
        DataType::Decimal128(_, scale) => Scalar::Decimal(at!(Decimal128Type), scale.unsigned_abs()),
        DataType::Decimal256(_, scale) => {
            Scalar::WideDecimal(&array.as_primitive::<Decimal256Type>().values()[row], scale.unsigned_abs())
        }
        DataType::Date32 => Scalar::Time(i128::saturating_mul(at!(Date32Type), 86_400_000_000), false),
        DataType::Timestamp(unit, zone) => {
            let micros = match unit {
                TimeUnit::Millisecond => i128::saturating_mul(at!(TimestampMillisecondType), 1000),
                TimeUnit::Microsecond => at!(TimestampMicrosecondType),
                TimeUnit::Nanosecond => i128::div_euclid(at!(TimestampNanosecondType), 1000),
                TimeUnit::Second => return None,
            };
            Scalar::Time(micros, zone.is_some())
        }
        DataType::Utf8 => Scalar::Text(array.as_string::<i32>().value(row)),
        DataType::Binary => Scalar::Bytes(array.as_binary::<i32>().value(row)),
        DataType::FixedSizeBinary(_) if is_uuid(field) => {
            Scalar::Uuid(Uuid::from_slice(array.as_fixed_size_binary().value(row)).ok()?)
        }
        DataType::FixedSizeBinary(_) => Scalar::Bytes(array.as_fixed_size_binary().value(row)),
        _ => return None,
    })
}

fn push(column: &mut Column, field: &Field, array: &dyn Array, row: usize, text: &mut Vec<u8>) -> Result<(), Why> {
    let is_plain = array.data_type() == &DataType::Utf8;
    let (field, array, row) = innermost(field, array, row);
    match (scalar(field, array, row), column.column_type) {
        (Some(value @ Scalar::Text(_)), _) if is_plain => column.push_scalar(value, text),
        (_, ColumnType::Json) => {
            text.clear();
            write_json(field, array, row, text);
            column.push_raw(text)
        }
        (value, _) => column.push_scalar(value.ok_or(NOT_THIS_TYPE)?, text),
    }
}

/// The columns that were read of one row, for its reject.
pub fn row_as_json(batch: &RecordBatch, row: usize) -> Vec<u8> {
    let mut text = Vec::new();
    write_object(batch.schema_ref().fields(), batch.columns(), row, &mut text);
    text
}

fn write_json(field: &Field, array: &dyn Array, row: usize, out: &mut Vec<u8>) {
    let (field, array, row) = innermost(field, array, row);
    match array.data_type() {
        _ if array.is_null(row) => out.extend(b"null"),
        DataType::Struct(fields) => write_object(fields, array.as_struct().columns(), row, out),
        DataType::List(field) => {
            let items = array.as_list::<i32>().value(row);
            write_all(*b"[]", items.len(), out, |item, out| write_json(field, &items, item, out));
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            write_all(*b"{}", entries.len(), out, |entry, out| {
                let mut key = Vec::new();
                write_json(&entries.fields()[0], entries.column(0), entry, &mut key);
                if key.starts_with(b"\"") {
                    out.extend(key)
                } else {
                    write_string(&String::from_utf8_lossy(&key), out)
                }
                out.push(b':');
                write_json(&entries.fields()[1], entries.column(1), entry, out);
            });
        }
        _ => match scalar(field, array, row) {
            None => out.extend(b"null"),
            Some(value) => value.push_json(out),
        },
    }
}

fn write_object(fields: &Fields, columns: &[ArrayRef], row: usize, out: &mut Vec<u8>) {
    write_all(*b"{}", fields.len(), out, |index, out| {
        write_string(fields[index].name(), out);
        out.push(b':');
        write_json(&fields[index], &columns[index], row, out);
    });
}

fn write_all([open, close]: [u8; 2], count: usize, out: &mut Vec<u8>, write: impl Fn(usize, &mut Vec<u8>)) {
    out.push(open);
    for index in 0..count {
        out.extend((index > 0).then_some(b','));
        write(index, out);
    }
    out.push(close);
}
