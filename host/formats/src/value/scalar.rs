//! The values of formats that have types, and how each becomes one of a declared type: exactly or not at all.

use std::io::Write;

use arrow_buffer::i256;
use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, SecondsFormat};
use uuid::Uuid;
use wasmill_api::ColumnType;
use wasmill_api::text::push_decimal;

use super::number::{OUT_OF_RANGE, with_point};
use super::time::date_at;
use super::{Column, NOT_UTF8, Why};

pub const NOT_THIS_TYPE: Why = "is not of this type";

/// One value that has no parts.
#[derive(Clone, Copy)]
pub enum Scalar<'a> {
    Bool(bool),
    Integer(i128),
    Float(f64),
    /// Its digits, and how many of them follow the point.
    Decimal(i128, u8),
    WideDecimal(&'a i256, u8),
    /// Microseconds, and whether they count from 1970 in UTC and not in local time.
    Time(i128, bool),
    Text(&'a str),
    Bytes(&'a [u8]),
    Uuid(Uuid),
}

impl Scalar<'_> {
    pub fn push_json(self, out: &mut Vec<u8>) {
        match self {
            Self::Bool(value) => _ = write!(out, "{value}"),
            Self::Integer(value) => out.extend(itoa::Buffer::new().format(value).bytes()),
            Self::Float(value) if value.is_finite() => out.extend(ryu::Buffer::new().format(value).bytes()),
            Self::Float(value) => write_string(&value.to_string().replace("inf", "Infinity"), out),
            Self::Decimal(unscaled, scale) => push_decimal(unscaled, scale, out),
            Self::WideDecimal(unscaled, scale) => out.extend(with_point(&unscaled.to_string(), scale.into()).bytes()),
            Self::Time(micros, _) => match micros.try_into().ok().and_then(DateTime::from_timestamp_micros) {
                Some(time) => write_string(&time.to_rfc3339_opts(SecondsFormat::AutoSi, true), out),
                None => _ = write!(out, "{micros}"),
            },
            Self::Text(value) => write_string(value, out),
            Self::Bytes(value) => _ = write!(out, "\"{}\"", Base64Display::new(value, &STANDARD)),
            Self::Uuid(value) => _ = write!(out, "\"{value}\""),
        }
    }
}

pub fn write_string(text: &str, out: &mut Vec<u8>) {
    // Writing to memory cannot fail.
    _ = serde_json::to_writer(out, text);
}

/// Whether a column of the type `declared` can take scalars that `natural` holds all of.
pub fn converts(natural: ColumnType, declared: ColumnType) -> bool {
    match natural {
        _ if natural == declared || declared == ColumnType::Json => true,
        ColumnType::String => true,
        ColumnType::Int64 | ColumnType::Float64 | ColumnType::Decimal { .. } => {
            declared != ColumnType::Bytes && !declared.is_nested()
        }
        ColumnType::Bool | ColumnType::Bytes => declared == ColumnType::String,
        ColumnType::Timestamp | ColumnType::Date => matches!(declared, ColumnType::Timestamp | ColumnType::Date),
        ColumnType::Json | ColumnType::List(_) | ColumnType::Struct(_) => false,
    }
}

impl Column {
    /// Adds a value. Text is read as a CSV cell is, so for `json` it must hold JSON. `text` is scratch.
    #[inline]
    pub(crate) fn push_scalar(&mut self, value: Scalar<'_>, text: &mut Vec<u8>) -> Result<(), Why> {
        let word = match (value, self.column_type) {
            (Scalar::Text(value), ColumnType::Bytes) => return self.push_raw(value.as_bytes()),
            (Scalar::Text(value), _) => return self.push_cell(value.as_bytes()),
            (Scalar::Bytes(value), ColumnType::Bytes) => return self.push_raw(value),
            (Scalar::Uuid(value), ColumnType::Bytes) => return self.push_raw(value.as_bytes()),
            (Scalar::Uuid(value), ColumnType::String) => return self.push_raw(value.to_string().as_bytes()),
            (Scalar::Bytes(value), ColumnType::String) => {
                let advice = |why| if why == NOT_UTF8 { "is not UTF-8 text; declare the column as bytes" } else { why };
                return self.push_raw(value).map_err(advice);
            }
            (_, ColumnType::Json) => return self.push_raw(spelled(value, text)),
            (Scalar::Time(micros, is_utc), ColumnType::Timestamp) => {
                self.times.instant(micros, is_utc.then_some(0))?.into()
            }
            (Scalar::Time(micros, _), ColumnType::Date) => date_at(micros)?.into(),
            (Scalar::Bytes(_) | Scalar::Uuid(_) | Scalar::Time(..), _) | (_, ColumnType::Bytes) => {
                return Err(NOT_THIS_TYPE);
            }
            (Scalar::Bool(value), ColumnType::Bool) => value.into(),
            (Scalar::Bool(value), _) => return self.push_text(if value { b"true" } else { b"false" }),
            (Scalar::Integer(value), ColumnType::Int64) => value,
            (Scalar::Integer(value), ColumnType::Decimal { precision, scale: 0 }) => {
                return self.push_digits(value, precision);
            }
            (Scalar::Integer(value), ColumnType::Timestamp)
                if value.try_into().is_ok_and(|count| self.push_integer(count)) =>
            {
                return Ok(());
            }
            (Scalar::Float(value), ColumnType::Float64) => (value.to_bits() as i64).into(),
            (Scalar::Float(value), ColumnType::Int64) if value.fract() == 0.0 => value as i128,
            (Scalar::Float(value), _) => return self.push_number(ryu::Buffer::new().format(value).as_bytes()),
            (Scalar::Decimal(unscaled, own), ColumnType::Decimal { precision, scale }) if own == scale => {
                return self.push_digits(unscaled, precision);
            }
            (Scalar::Integer(_) | Scalar::Decimal(..) | Scalar::WideDecimal(..), _) => {
                return self.push_number(spelled(value, text));
            }
        };
        self.push_word(word.try_into().map_err(|_| OUT_OF_RANGE)?);
        Ok(())
    }

    /// Adds a decimal that has this column's scale.
    #[inline]
    pub(super) fn push_digits(&mut self, unscaled: i128, precision: u8) -> Result<(), Why> {
        let fits = unscaled.unsigned_abs() < 10_u128.pow(precision.into());
        fits.then(|| self.decimals.push(unscaled)).ok_or(OUT_OF_RANGE)
    }
}

fn spelled<'t>(value: Scalar<'_>, text: &'t mut Vec<u8>) -> &'t [u8] {
    text.clear();
    value.push_json(text);
    text
}
