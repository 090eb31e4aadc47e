//! Postgres's types as column types, and its values, which come as text, in columns.

use wasmill_api::{ColumnType, MAX_DECIMAL_PRECISION};
use wasmill_formats::value::{Column, Why};

const BOOL: u32 = 16;
const BYTEA: u32 = 17;
const INT8: u32 = 20;
const INT2: u32 = 21;
const INT4: u32 = 23;
const OID: u32 = 26;
const JSON: u32 = 114;
const FLOAT4: u32 = 700;
const FLOAT8: u32 = 701;
const DATE: u32 = 1082;
const TIMESTAMP: u32 = 1114;
const TIMESTAMPTZ: u32 = 1184;
const NUMERIC: u32 = 1700;
const JSONB: u32 = 3802;

const NO_ARRAY: Why = "is not an array";

/// How the server writes the values of a type, or the items of an array of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// As a person would.
    Text,
    /// As a program would.
    Number,
    /// In ISO 8601, or as a word such as `infinity`.
    Time,
    /// In hexadecimal, after `\x`.
    Bytes,
    /// As JSON that the server has checked.
    Json,
}

/// How a built-in type with this modifier is read. What has no exact column type stays text.
pub fn of_builtin(oid: u32, modifier: i32) -> (Spelling, ColumnType) {
    match oid {
        BOOL => (Spelling::Text, ColumnType::Bool),
        BYTEA => (Spelling::Bytes, ColumnType::Bytes),
        INT2 | INT4 | INT8 | OID => (Spelling::Number, ColumnType::Int64),
        FLOAT4 | FLOAT8 => (Spelling::Number, ColumnType::Float64),
        NUMERIC => (Spelling::Number, decimal(modifier).unwrap_or(ColumnType::String)),
        DATE => (Spelling::Time, ColumnType::Date),
        TIMESTAMP | TIMESTAMPTZ => (Spelling::Time, ColumnType::Timestamp),
        JSON | JSONB => (Spelling::Json, ColumnType::Json),
        _ => (Spelling::Text, ColumnType::String),
    }
}

/// The least decimal that holds every value of a `numeric` with this modifier.
fn decimal(modifier: i32) -> Option<ColumnType> {
    let bits = modifier.checked_sub(4).filter(|&bits| bits >= 0)?;
    // The scale has eleven bits and a sign, and may exceed the precision.
    let (precision, scale) = (bits >> 16, ((bits & 0x7ff) ^ 1024) - 1024);
    let digits = u8::try_from((precision - scale.min(0)).max(scale)).ok()?;
    (digits <= MAX_DECIMAL_PRECISION).then_some(ColumnType::Decimal { precision: digits, scale: scale.max(0) as u8 })
}

impl Spelling {
    /// Adds a value to a column of any type. After an error, truncate the column.
    #[inline]
    pub fn push(self, column: &mut Column, text: &[u8]) -> Result<(), Why> {
        match (self, column.column_type) {
            (_, ColumnType::String) | (Self::Json, ColumnType::Json) => column.push_raw(text),
            (Self::Number, ColumnType::Float64 | ColumnType::Decimal { .. }) => column.push_number(text),
            (Self::Time, ColumnType::Timestamp | ColumnType::Date) if text.ends_with(b"y") || text.ends_with(b"C") => {
                Err("is outside this type's range; declare the column as a string")
            }
            (Self::Bytes, ColumnType::Bytes) => push_hex(column, text),
            (_, ColumnType::Bytes) => column.push_raw(text),
            (Self::Json, ColumnType::List(_)) if !text.starts_with(b"{") => column.push_text(text),
            (_, ColumnType::List(_)) => self.push_array(column, text),
            _ => column.push_text(text),
        }
    }

    fn push_array(self, column: &mut Column, text: &[u8]) -> Result<(), Why> {
        // Bounds other than from 1 come first, as in `[0:1]={7,8}`.
        let start = if text.starts_with(b"[") { memchr::memchr(b'=', text).ok_or(NO_ARRAY)? + 1 } else { 0 };
        if self.push_items(column, &text[start..])?.is_empty() { Ok(()) } else { Err(NO_ARRAY) }
    }

    /// Adds the array at the start of `text` to a column of lists, and returns what follows it.
    fn push_items<'a>(self, column: &mut Column, text: &'a [u8]) -> Result<&'a [u8], Why> {
        let mut rest = text.strip_prefix(b"{").ok_or("has fewer dimensions than its column, or is not an array")?;
        let nest = &mut *column.nest;
        let items = &mut nest.parts[0];
        while !rest.starts_with(b"}") {
            rest = match (rest, items.column_type) {
                ([b'{', ..], ColumnType::List(_)) => self.push_items(items, rest)?,
                ([b'{', ..], _) => {
                    return Err("has more dimensions than its column; declare that as list<list<...>>, or as a string");
                }
                ([b'"', quoted @ ..], _) => {
                    let rest = unquote(quoted, &mut nest.tape)?;
                    self.push(items, &nest.tape)?;
                    rest
                }
                _ => {
                    let (item, rest) = rest.split_at(memchr::memchr2(b',', b'}', rest).ok_or(NO_ARRAY)?);
                    if item == b"NULL" {
                        items.push_null()
                    } else {
                        self.push(items, item)?
                    }
                    rest
                }
            };
            rest = rest.strip_prefix(b",").unwrap_or(rest);
        }
        column.end_list().map(|()| &rest[1..])
    }
}

/// Puts an array's quoted item in `item`, and returns what follows its closing quote.
fn unquote<'a>(mut text: &'a [u8], item: &mut Vec<u8>) -> Result<&'a [u8], Why> {
    item.clear();
    loop {
        let (plain, rest) = text.split_at(memchr::memchr2(b'"', b'\\', text).ok_or(NO_ARRAY)?);
        item.extend_from_slice(plain);
        let [b'\\', escaped, rest @ ..] = rest else { return Ok(&rest[1..]) };
        item.push(*escaped);
        text = rest;
    }
}

fn push_hex(column: &mut Column, text: &[u8]) -> Result<(), Why> {
    const NOT_HEX: Why = "is not in hexadecimal";
    let digits = text.strip_prefix(b"\\x").ok_or(NOT_HEX)?;
    let mut bytes = std::mem::take(&mut column.nest.tape);
    bytes.resize(digits.len() / 2, 0);
    let pushed = hex::decode_to_slice(digits, &mut bytes).map_err(|_| NOT_HEX).and_then(|()| column.push_raw(&bytes));
    column.nest.tape = bytes;
    pushed
}
