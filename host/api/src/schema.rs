//! Column types and schemas.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// The most digits that a decimal holds.
pub const MAX_DECIMAL_PRECISION: u8 = 38;

/// The type of a column. Every column may hold nulls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, SerializeDisplay, DeserializeFromStr)]
#[strum(serialize_all = "lowercase")]
pub enum ColumnType {
    /// True or false.
    Bool,
    /// A signed 64-bit integer.
    Int64,
    /// An IEEE 754 double.
    Float64,
    /// An exact number.
    #[strum(to_string = "decimal({precision},{scale})")]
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
}

impl FromStr for ColumnType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = [Self::Bool, Self::Int64, Self::Float64, Self::Timestamp, Self::String, Self::Bytes, Self::Json];
        plain.into_iter().find(|plain| plain.to_string() == text).map_or_else(|| parse_decimal(text), Ok)
    }
}

fn parse_decimal(text: &str) -> Result<ColumnType, String> {
    let Some(arguments) = text.strip_prefix("decimal") else {
        return Err(format!(
            "unknown type {text:?}; the types are bool, int64, float64, decimal(p,s), timestamp, string, bytes and json"
        ));
    };
    let digits = || {
        let (precision, scale) = arguments.strip_prefix('(')?.strip_suffix(')')?.split_once(',')?;
        Some((precision.trim().parse().ok()?, scale.trim().parse().ok()?))
    };
    match digits() {
        Some((precision @ 1..=MAX_DECIMAL_PRECISION, scale)) if scale <= precision => {
            Ok(ColumnType::Decimal { precision, scale })
        }
        _ => Err(format!(
            "{text:?} is not a valid decimal; write decimal(p,s) with p from 1 to {MAX_DECIMAL_PRECISION} and s at most p"
        )),
    }
}

/// A column's name and type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
