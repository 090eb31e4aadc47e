//! Column types and schemas.

mod spelling;

use internment::Intern;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

pub use self::spelling::field_spelling;
use crate::config::MAX_COLUMNS;
use crate::{quoted, repeated};

/// The most lists and structs that a value may lie in.
pub const MAX_NESTING: usize = 16;

/// The most digits that a decimal holds.
pub const MAX_DECIMAL_PRECISION: u8 = 38;

/// The type of a column. Every column, item and field may hold nulls.
///
/// The parts of lists and structs are interned, so that a type is copied and compared as a few words. They are never freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, SerializeDisplay, DeserializeFromStr)]
pub enum ColumnType {
    /// True or false.
    Bool,
    /// A signed 64-bit integer.
    Int64,
    /// An IEEE 754 double.
    Float64,
    /// An exact number.
    Decimal {
        /// Digits in all.
        precision: u8,
        /// Digits after the point.
        scale: u8,
    },
    /// Microseconds since 1970, UTC.
    Timestamp,
    /// UTF-8 text.
    String,
    /// Any bytes.
    Bytes,
    /// One JSON value, as text.
    Json,
    /// Days since 1970.
    Date,
    /// Any number of items of one type. [`Self::list`] makes one.
    List(Intern<ColumnType>),
    /// Named fields. [`Self::structure`] makes one.
    Struct(Intern<Schema>),
}

impl ColumnType {
    /// A list of `item`, unless that passes a limit.
    pub fn list(item: Self) -> Result<Self, String> {
        check_size(&[item])?;
        Ok(Self::List(Intern::new(item)))
    }

    /// A struct of `fields`, unless their names clash or it passes a limit.
    pub fn structure(fields: Schema) -> Result<Self, String> {
        if fields.is_empty() || fields.iter().any(|field| field.name.is_empty()) {
            return Err("a struct needs at least one field, and each needs a name".into());
        }
        if let Some(Field { name, .. }) = repeated(&fields, |field| &field.name) {
            return Err(format!("a struct has two fields named {}", quoted(name)));
        }
        check_size(&Vec::from_iter(fields.iter().map(|field| field.column_type)))?;
        Ok(Self::Struct(Intern::new(fields)))
    }

    /// Whether it is a list or a struct.
    pub fn is_nested(self) -> bool {
        matches!(self, Self::List(_) | Self::Struct(_))
    }

    /// How many lists and structs its deepest value lies in, and how many plain types it is made of.
    fn size(self) -> (usize, usize) {
        match self {
            Self::List(item) => size_around([*item]),
            Self::Struct(fields) => size_around(fields.iter().map(|field| field.column_type)),
            _ => (0, 1),
        }
    }
}

fn size_around(parts: impl IntoIterator<Item = ColumnType>) -> (usize, usize) {
    parts.into_iter().map(ColumnType::size).fold((1, 0), |all, part| (all.0.max(part.0 + 1), all.1 + part.1))
}

fn check_size(parts: &[ColumnType]) -> Result<(), String> {
    match size_around(parts.iter().copied()) {
        (depth, _) if depth > MAX_NESTING => Err(too_deep()),
        (_, width) if width > MAX_COLUMNS => Err(format!("a type may have at most {MAX_COLUMNS} fields in all")),
        _ => Ok(()),
    }
}

fn too_deep() -> String {
    format!("lists and structs may be nested at most {MAX_NESTING} deep")
}

/// A column's name and type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    /// Unique in its schema.
    pub name: String,
    /// What the column holds.
    #[serde(rename = "type")]
    pub column_type: ColumnType,
}

impl Field {
    /// A field of this name and type.
    pub fn new(name: impl Into<String>, column_type: ColumnType) -> Self {
        Self { name: name.into(), column_type }
    }
}

/// The columns of a stream, in order.
pub type Schema = Vec<Field>;

/// The columns that a step makes for its `errors` output.
pub fn error_schema() -> Schema {
    let text = ["step", "kind", "error", "location", "record"].map(|name| Field::new(name, ColumnType::String));
    text.into_iter().chain([Field::new("raw", ColumnType::Bytes)]).collect()
}
