//! Which column types the fields of a Parquet or Avro file can give.

use arrow_schema::{DataType, Field, Fields};
use wasmill_api::{ColumnType, MAX_DECIMAL_PRECISION, MAX_NESTING, Schema, field_spelling};

use super::nested::field_names;
use crate::names::quote;
use crate::value::scalar::converts;

/// The metadata of a field whose 16 bytes are a UUID, as arrow-avro sets it.
pub const UUID: (&str, &str) = ("logicalType", "uuid");

pub fn is_uuid(field: &Field) -> bool {
    field.data_type() == &DataType::FixedSizeBinary(16) && field.metadata().get(UUID.0).is_some_and(|it| it == UUID.1)
}

/// The type without parts that holds all values of a stored column.
fn plain_type(field: &Field) -> Option<ColumnType> {
    let data_type = field.data_type();
    Some(match *data_type {
        _ if is_uuid(field) => ColumnType::String,
        DataType::Boolean => ColumnType::Bool,
        DataType::UInt64 => ColumnType::Decimal { precision: 20, scale: 0 },
        DataType::Time32(_) | DataType::Time64(_) | DataType::Duration(_) => ColumnType::Int64,
        _ if data_type.is_integer() => ColumnType::Int64,
        _ if data_type.is_floating() => ColumnType::Float64,
        DataType::Decimal128(precision @ ..=MAX_DECIMAL_PRECISION, scale @ 0..) => {
            ColumnType::Decimal { precision, scale: scale as u8 }
        }
        DataType::Timestamp(..) => ColumnType::Timestamp,
        DataType::Date32 => ColumnType::Date,
        DataType::Utf8 | DataType::Null | DataType::Decimal256(..) | DataType::Dictionary(..) => ColumnType::String,
        DataType::Union(..) => ColumnType::Json,
        DataType::Binary | DataType::FixedSizeBinary(_) => ColumnType::Bytes,
        DataType::Struct(ref fields) if fields.iter().all(|field| plain_type(field).is_some()) => ColumnType::Json,
        DataType::List(ref item) | DataType::Map(ref item, _) => plain_type(item).and(Some(ColumnType::Json))?,
        _ => return None,
    })
}

/// The columns that stored fields stand for. `left_out` is told the path and type of each part that has no type here.
pub fn natural_columns(fields: &Fields, left_out: &mut dyn FnMut(&str, &DataType)) -> Schema {
    natural_fields(fields, "", 0, left_out)
}

fn natural_fields(fields: &Fields, lead: &str, depth: usize, left_out: &mut dyn FnMut(&str, &DataType)) -> Schema {
    let natural = |field: &arrow_schema::FieldRef| {
        let column_type = natural_type(field, &format!("{lead}{}", field.name()), depth, left_out)?;
        Some(wasmill_api::Field::new(field.name(), column_type))
    };
    fields.iter().filter_map(natural).collect()
}

/// What is too deep or too wide for a list or struct is `json`.
fn natural_type(
    field: &Field,
    path: &str,
    depth: usize,
    left_out: &mut dyn FnMut(&str, &DataType),
) -> Option<ColumnType> {
    let nested = match field.data_type() {
        _ if depth == MAX_NESTING => None,
        DataType::List(item) => ColumnType::list(natural_type(item, path, depth + 1, left_out)?).ok(),
        DataType::Struct(fields) => {
            ColumnType::structure(natural_fields(fields, &format!("{path}."), depth + 1, left_out)).ok()
        }
        _ => None,
    };
    let natural = nested.or_else(|| plain_type(field));
    if natural.is_none() {
        left_out(path, field.data_type());
    }
    natural
}

/// Why values of a stored column cannot be of the declared type: the path to the part that cannot, and its cause.
pub fn misfit(field: &Field, declared: ColumnType) -> Option<(String, String)> {
    match (field.data_type(), declared) {
        (DataType::List(item) | DataType::Map(item, _), ColumnType::List(declared)) => {
            misfit(item, *declared).map(|(path, cause)| (format!("[]{path}"), cause))
        }
        (DataType::Struct(fields), ColumnType::Struct(declared)) => {
            let names = field_names(fields);
            declared.iter().find_map(|part| {
                let (path, cause) = match names.find(&part.name) {
                    Ok(place) => misfit(&fields[place?], part.column_type)?,
                    Err(_) => (String::new(), "matches two fields; spell its name exactly".to_owned()),
                };
                Some((format!(".{}{path}", field_spelling(&part.name)), cause))
            })
        }
        _ if can_read(field, declared) => None,
        (held, _) => {
            let advice = match natural_type(field, "", 0, &mut |_, _| {}) {
                Some(natural) => format!("declare it as {natural}"),
                None => "wasmill has no type for it, so leave it out".to_owned(),
            };
            Some((String::new(), format!("holds {}, not {declared}; {advice}", quote(held.to_string()))))
        }
    }
}

/// Whether values can be of the declared type, each taken whole.
fn can_read(field: &Field, declared: ColumnType) -> bool {
    // Each value of a union is tried by itself.
    matches!(field.data_type(), DataType::Union(..)) || plain_type(field).is_some_and(|it| converts(it, declared))
}

/// The path to the first declared field that a stored column lacks.
pub fn absent_field(field: &Field, declared: ColumnType) -> Option<String> {
    match (field.data_type(), declared) {
        (DataType::List(item) | DataType::Map(item, _), ColumnType::List(declared)) => {
            absent_field(item, *declared).map(|path| format!("[]{path}"))
        }
        (DataType::Struct(fields), ColumnType::Struct(declared)) => {
            let names = field_names(fields);
            declared.iter().find_map(|part| {
                let path = match names.matches(&part.name) {
                    [] => String::new(),
                    [place, ..] => absent_field(&fields[*place], part.column_type)?,
                };
                Some(format!(".{}{path}", field_spelling(&part.name)))
            })
        }
        _ => None,
    }
}
