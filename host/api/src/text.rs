//! How values are spelled as text: in JSON, in CSV cells and in folder names.
//!
//! ```
//! use std::sync::Arc;
//! use arrow_array::{ArrayRef, Int64Array};
//! use wasmill_api::{ColumnType, Field};
//!
//! let delays: ArrayRef = Arc::new(Int64Array::from(vec![Some(7), None]));
//! let row = wasmill_api::text::row_json(&[Field::new("delay", ColumnType::Int64)], &[delays], 1);
//! assert_eq!(row, r#"{"delay":null}"#);
//! ```

mod pattern;
mod scalar;
#[cfg(test)]
mod tests;

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, BinaryArray, StringArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};

use crate::{ColumnType, Field};
pub use pattern::TimeFormat;
use scalar::{push_base64, push_float, push_one_line};
pub use scalar::{push_date, push_decimal, push_json_string, push_timestamp};

/// One column of a batch, downcast once so that its values can be spelled one by one.
pub struct Cells<'a> {
    nulls: Option<&'a NullBuffer>,
    values: Typed<'a>,
}

enum Typed<'a> {
    Bool(&'a BooleanBuffer),
    Int(&'a [i64]),
    Float(&'a [f64]),
    Decimal(&'a [i128], u8),
    Timestamp(&'a [i64]),
    String(&'a StringArray),
    Bytes(&'a BinaryArray),
    Json(&'a StringArray),
    Date(&'a [i32]),
    List(&'a [i32], Box<Cells<'a>>),
    /// Each field, after the text that leads up to its value.
    Struct(Vec<(Vec<u8>, Cells<'a>)>),
}

impl<'a> Cells<'a> {
    /// `column` must have the [`crate::arrow_type`] of `column_type`.
    pub fn new(column_type: ColumnType, column: &'a ArrayRef) -> Self {
        let values = match column_type {
            ColumnType::Bool => Typed::Bool(column.as_boolean().values()),
            ColumnType::Int64 => Typed::Int(column.as_primitive::<Int64Type>().values()),
            ColumnType::Float64 => Typed::Float(column.as_primitive::<Float64Type>().values()),
            ColumnType::Decimal { scale, .. } => {
                Typed::Decimal(column.as_primitive::<Decimal128Type>().values(), scale)
            }
            ColumnType::Timestamp => Typed::Timestamp(column.as_primitive::<TimestampMicrosecondType>().values()),
            ColumnType::String => Typed::String(column.as_string()),
            ColumnType::Bytes => Typed::Bytes(column.as_binary()),
            ColumnType::Json => Typed::Json(column.as_string()),
            ColumnType::Date => Typed::Date(column.as_primitive::<Date32Type>().values()),
            ColumnType::List(item) => {
                let lists = column.as_list::<i32>();
                Typed::List(lists.value_offsets(), Box::new(Self::new(*item, lists.values())))
            }
            ColumnType::Struct(fields) => {
                Typed::Struct(leads(&fields).zip(Self::all(&fields, column.as_struct().columns())).collect())
            }
        };
        Self { nulls: column.nulls().filter(|nulls| nulls.null_count() > 0), values }
    }

    /// Binds each column of a batch.
    pub fn all(schema: &[Field], columns: &'a [ArrayRef]) -> Vec<Self> {
        schema.iter().zip(columns).map(|(field, column)| Self::new(field.column_type, column)).collect()
    }

    /// Whether the row has no value.
    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends a value that is not null, without quotes or escapes. It is always UTF-8. A list or struct is JSON.
    #[inline]
    pub fn push_plain(&self, row: usize, out: &mut Vec<u8>) {
        match self.values {
            Typed::Bool(values) => out.extend_from_slice(if values.value(row) { b"true" } else { b"false" }),
            Typed::Int(values) => out.extend_from_slice(itoa::Buffer::new().format(values[row]).as_bytes()),
            Typed::Float(values) => push_float(values[row], out),
            Typed::Decimal(values, scale) => push_decimal(values[row], scale, out),
            Typed::Timestamp(values) => push_timestamp(values[row], out),
            Typed::String(values) => out.extend_from_slice(values.value(row).as_bytes()),
            Typed::Bytes(values) => push_base64(values.value(row), out),
            Typed::Json(values) => push_one_line(values.value(row), out),
            Typed::Date(values) => push_date(values[row], out),
            Typed::List(offsets, ref items) => push_array(items, offsets[row] as usize..offsets[row + 1] as usize, out),
            Typed::Struct(ref fields) => push_struct(fields, row, out),
        }
    }

    /// Appends a value as JSON, on one line.
    #[inline]
    pub fn push_json(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) {
            return out.extend_from_slice(b"null");
        }
        let quoted = match self.values {
            Typed::String(values) => return push_json_string(values.value(row), out),
            Typed::Float(values) => !values[row].is_finite(),
            Typed::Timestamp(_) | Typed::Date(_) | Typed::Bytes(_) => true,
            Typed::Bool(_)
            | Typed::Int(_)
            | Typed::Decimal(..)
            | Typed::Json(_)
            | Typed::List(..)
            | Typed::Struct(_) => false,
        };
        if quoted {
            out.push(b'"');
        }
        self.push_plain(row, out);
        if quoted {
            out.push(b'"');
        }
    }
}

// The two that recurse stay calls, so that the spelling of plain values can be inlined.
#[inline(never)]
fn push_array(items: &Cells<'_>, range: Range<usize>, out: &mut Vec<u8>) {
    out.push(b'[');
    for item in range.clone() {
        if item > range.start {
            out.push(b',');
        }
        items.push_json(item, out);
    }
    out.push(b']');
}

#[inline(never)]
fn push_struct(fields: &[(Vec<u8>, Cells<'_>)], row: usize, out: &mut Vec<u8>) {
    push_object(fields, row, out);
}

#[inline]
fn push_object(fields: &[(impl AsRef<[u8]>, Cells<'_>)], row: usize, out: &mut Vec<u8>) {
    out.push(b'{');
    for (lead, cells) in fields {
        out.extend_from_slice(lead.as_ref());
        cells.push_json(row, out);
    }
    out.push(b'}');
}

/// The text before each field's value: `"name":`, after a comma unless it is first.
fn leads(fields: &[Field]) -> impl Iterator<Item = Vec<u8>> {
    fields.iter().enumerate().map(|(index, field)| {
        let mut lead = if index == 0 { Vec::new() } else { vec![b','] };
        push_json_string(&field.name, &mut lead);
        lead.push(b':');
        lead
    })
}

/// Spells the rows of one schema as JSON objects.
#[derive(Clone, Debug)]
pub struct JsonRows {
    /// Each column's type, and the text before its value.
    fields: Vec<(ColumnType, Vec<u8>)>,
}

impl JsonRows {
    /// Escapes the names, once.
    pub fn new(schema: &[Field]) -> Self {
        Self { fields: schema.iter().map(|field| field.column_type).zip(leads(schema)).collect() }
    }

    /// Binds the columns of one batch, which must be of the schema.
    pub fn bind<'a>(&'a self, columns: &'a [ArrayRef]) -> BoundRows<'a> {
        let fields = self.fields.iter().zip(columns);
        BoundRows(fields.map(|((column_type, lead), column)| (&lead[..], Cells::new(*column_type, column))).collect())
    }
}

/// The rows of one batch, ready to be spelled as JSON.
pub struct BoundRows<'a>(Vec<(&'a [u8], Cells<'a>)>);

impl BoundRows<'_> {
    /// Appends one row as an object, with no line break in it or after it.
    pub fn push(&self, row: usize, out: &mut Vec<u8>) {
        push_object(&self.0, row, out);
    }

    /// One row as an object.
    pub fn string(&self, row: usize) -> String {
        let mut out = Vec::new();
        self.push(row, &mut out);
        String::from_utf8(out).expect("every spelling is UTF-8")
    }
}

/// One row as a JSON object. For many rows, use [`JsonRows`].
pub fn row_json(schema: &[Field], columns: &[ArrayRef], row: usize) -> String {
    JsonRows::new(schema).bind(columns).string(row)
}

/// A count of days since 1970, as [`push_date`] spells it.
pub fn date(days: i32) -> String {
    let mut out = Vec::new();
    push_date(days, &mut out);
    out.into_iter().map(char::from).collect()
}

/// A time in microseconds, as [`push_timestamp`] spells it.
pub fn timestamp(micros: i64) -> String {
    let mut out = Vec::new();
    push_timestamp(micros, &mut out);
    out.into_iter().map(char::from).collect()
}
