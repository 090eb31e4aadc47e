//! What a schema says that a number or a string stands for, as Kafka Connect and Debezium name it.

use arrow_buffer::i256;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use wasmill_api::{ColumnType, MAX_DECIMAL_PRECISION, TimeUnit};

use super::number::{OUT_OF_RANGE, with_point};
use super::{Column, Why};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Meaning {
    #[default]
    Plain,
    /// The big-endian bytes of an integer, which is to be divided by ten so many times.
    Decimal { scale: i16, precision: Option<u8> },
    /// A record of such a `value` and its `scale`.
    VariableDecimal,
    /// A count of a unit since 1970, and whether that is in local time.
    Time(TimeUnit, bool),
    /// JSON within a string.
    Json,
    /// Base64 within a string.
    Bytes,
}

/// Leads from an array to its items, in a path of [`Meanings`].
pub const ITEMS: &str = "[]";

/// Each field of a schema that is not plain, with the names that lead to it.
pub type Meanings = Vec<(Vec<String>, Meaning)>;

impl Meaning {
    /// By Connect's name of a type, or Avro's. The numbers are a decimal's.
    pub fn named(name: &str, scale: Option<i64>, precision: Option<i64>) -> Self {
        match name {
            "org.apache.kafka.connect.data.Decimal" | "decimal" if let Ok(scale) = scale.unwrap_or(0).try_into() => {
                Self::Decimal { scale, precision: precision.and_then(|digits| digits.try_into().ok()) }
            }
            "io.debezium.data.VariableScaleDecimal" => Self::VariableDecimal,
            "io.debezium.time.Date" | "org.apache.kafka.connect.data.Date" | "date" => Self::Time(TimeUnit::D, true),
            "io.debezium.time.Timestamp" | "local-timestamp-millis" => Self::Time(TimeUnit::Ms, true),
            "io.debezium.time.MicroTimestamp" | "local-timestamp-micros" => Self::Time(TimeUnit::Us, true),
            "io.debezium.time.NanoTimestamp" | "local-timestamp-nanos" => Self::Time(TimeUnit::Ns, true),
            "org.apache.kafka.connect.data.Timestamp" | "timestamp-millis" => Self::Time(TimeUnit::Ms, false),
            "timestamp-micros" => Self::Time(TimeUnit::Us, false),
            "timestamp-nanos" => Self::Time(TimeUnit::Ns, false),
            "io.debezium.data.Json" => Self::Json,
            _ => Self::Plain,
        }
    }

    /// The type that holds all such values.
    pub fn column_type(self) -> Option<ColumnType> {
        Some(match self {
            Self::Plain => return None,
            Self::Decimal { scale, precision: Some(precision @ 1..=MAX_DECIMAL_PRECISION) }
                if (0..=precision.into()).contains(&scale) =>
            {
                ColumnType::Decimal { precision, scale: scale as u8 }
            }
            Self::Decimal { .. } | Self::VariableDecimal => ColumnType::String,
            Self::Time(TimeUnit::D, _) => ColumnType::Date,
            Self::Time(..) => ColumnType::Timestamp,
            Self::Json => ColumnType::Json,
            Self::Bytes => ColumnType::Bytes,
        })
    }
}

impl Column {
    /// Reads what follows by this meaning, where the column's type can hold that.
    pub fn mean(&mut self, meaning: Meaning) {
        self.times.count_in(if let Meaning::Time(unit, is_local) = meaning { Some((unit, is_local)) } else { None });
        self.meaning = match (meaning, self.column_type) {
            (Meaning::Json, ColumnType::Json) => meaning,
            (Meaning::Time(..) | Meaning::Json | Meaning::Bytes, _)
            | (_, ColumnType::Bytes | ColumnType::List(_) | ColumnType::Struct(_)) => Meaning::Plain,
            _ => meaning,
        };
    }

    /// Adds the value of a [`Meaning::Decimal`], from base64.
    pub fn push_unscaled(&mut self, base64: &[u8], scale: i16) -> Result<(), Why> {
        let (mut bytes, mut wide) = ([0; 48], [0; 32]);
        let length = STANDARD.decode_slice(base64, &mut bytes).ok().filter(|length| (1..=wide.len()).contains(length));
        let length = length.ok_or("is not a decimal of at most 32 bytes in base64, which its schema says it is")?;
        wide.fill(if bytes[0] < 0x80 { 0 } else { 0xff });
        wide[32 - length..].copy_from_slice(&bytes[..length]);
        let unscaled = i256::from_be_bytes(wide);
        match self.column_type {
            ColumnType::Decimal { precision, scale: own } if i16::from(own) == scale => {
                self.push_digits(unscaled.to_i128().ok_or(OUT_OF_RANGE)?, precision)
            }
            _ if scale < 0 => self.push_number(format!("{unscaled}e{}", scale.unsigned_abs()).as_bytes()),
            _ => self.push_number(with_point(&unscaled.to_string(), scale as usize).as_bytes()),
        }
    }
}
