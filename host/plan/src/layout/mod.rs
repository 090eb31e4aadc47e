//! What a state's stored bytes mean. Checkpoints keep the text, so its words are part of their format.

mod compare;
mod parse;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use wasmill_api::ColumnType;

pub(crate) use self::compare::{Rule, difference};

/// The layouts of one version of a state, as far as its module has declared them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateLayout {
    /// Of its values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Arc<StoredType>>,
    /// Of a map's keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Arc<StoredType>>,
}

impl StateLayout {
    /// Nothing is declared.
    pub fn is_unknown(&self) -> bool {
        self.value.is_none() && self.key.is_none()
    }

    /// Takes what a module that has taken the state over declares, unless that says less.
    pub fn update(&mut self, newer: &Self) {
        for (own, newer) in [(&mut self.value, &newer.value), (&mut self.key, &newer.key)] {
            if own.is_none() || newer.as_ref().is_some_and(|newer| !matches!(newer.shape, Shape::Opaque(_))) {
                own.clone_from(newer);
            }
        }
    }
}

/// A type of stored values. With `{:#}` it is written without its defaults.
#[derive(Clone, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct StoredType {
    shape: Shape,
    /// The bytes of the value that it starts as.
    default: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Shape {
    Scalar(&'static Scalar),
    /// The precision and scale, if the language's type has them.
    Decimal(Option<(u8, u8)>),
    Option(Box<StoredType>),
    List(Box<StoredType>),
    Set(Box<StoredType>),
    /// Its keys and values.
    Map(Box<[StoredType; 2]>),
    Array(Box<StoredType>, u32),
    Tuple(Vec<StoredType>),
    Struct(Vec<(String, StoredType)>),
    /// Bytes that the SDK cannot describe, with their number if that is fixed.
    Opaque(Option<u32>),
}

#[derive(Debug, PartialEq, Eq)]
struct Scalar {
    name: &'static str,
    /// Scalars with the same name here have the same bytes.
    stored_as: &'static str,
    /// Absent for a count and then that many bytes.
    bytes: Option<u64>,
}

const fn number(name: &'static str, bytes: u64) -> Scalar {
    Scalar { name, stored_as: name, bytes: Some(bytes) }
}

const BYTES: Scalar = Scalar { name: "bytes", stored_as: "bytes", bytes: None };
const UINT8: Scalar = number("uint8", 1);
const INT128: Scalar = number("int128", 16);
const SCALARS: [Scalar; 19] = [
    number("bool", 1),
    number("int8", 1),
    number("int16", 2),
    number("int32", 4),
    number("int64", 8),
    INT128,
    UINT8,
    number("uint16", 2),
    number("uint32", 4),
    number("uint64", 8),
    number("uint128", 16),
    number("float32", 4),
    number("float64", 8),
    Scalar { name: "timestamp", ..number("int64", 8) },
    Scalar { name: "duration", ..number("int64", 8) },
    Scalar { name: "date", ..number("int32", 4) },
    Scalar { name: "string", ..BYTES },
    Scalar { name: "json", ..BYTES },
    BYTES,
];

impl StoredType {
    /// The types directly within it.
    fn inner(&self) -> Vec<&Self> {
        match &self.shape {
            Shape::Scalar(_) | Shape::Decimal(_) | Shape::Opaque(_) => Vec::new(),
            Shape::Option(item) | Shape::List(item) | Shape::Set(item) | Shape::Array(item, _) => vec![item],
            Shape::Map(pair) => pair.iter().collect(),
            Shape::Tuple(items) => items.iter().collect(),
            Shape::Struct(fields) => fields.iter().map(|(_, field)| field).collect(),
        }
    }

    /// How often [`Self::inner`] repeats, if a value is only those, one after another.
    fn repeats(&self) -> Option<u32> {
        match self.shape {
            Shape::Array(_, count) => Some(count),
            Shape::Tuple(_) | Shape::Struct(_) => Some(1),
            _ => None,
        }
    }

    /// The size of every value, if all have the same.
    fn fixed_bytes(&self) -> Option<u64> {
        match self.shape {
            Shape::Scalar(scalar) => scalar.bytes,
            Shape::Decimal(_) => INT128.bytes,
            Shape::Opaque(bytes) => bytes.map(u64::from),
            _ => Some(
                u64::from(self.repeats()?) * self.inner().into_iter().map(Self::fixed_bytes).sum::<Option<u64>>()?,
            ),
        }
    }

    /// Some of its bytes are of no known length.
    fn is_open(&self) -> bool {
        self.shape == Shape::Opaque(None) || self.inner().into_iter().any(Self::is_open)
    }
}

fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl fmt::Display for StoredType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = match &self.shape {
            Shape::Scalar(scalar) => scalar.name,
            Shape::Decimal(None) => "decimal",
            &Shape::Decimal(Some((precision, scale))) => &ColumnType::Decimal { precision, scale }.to_string(),
            Shape::Opaque(None) => "opaque",
            Shape::Opaque(Some(bytes)) => &format!("opaque<{bytes}>"),
            Shape::Option(_) => "option<",
            Shape::List(_) => "list<",
            Shape::Set(_) => "set<",
            Shape::Map(_) => "map<",
            Shape::Array(..) => "array<",
            Shape::Tuple(_) => "tuple<",
            Shape::Struct(_) => "struct<",
        };
        f.write_str(word)?;
        for (index, inner) in self.inner().into_iter().enumerate() {
            f.write_str(if index > 0 { ", " } else { "" })?;
            if let Shape::Struct(fields) = &self.shape {
                match &fields[index].0 {
                    name if !name.is_empty() && name.chars().all(is_name_char) => write!(f, "{name}: ")?,
                    name => write!(f, "{}: ", serde_json::Value::from(&**name))?,
                }
            }
            inner.fmt(f)?;
        }
        if let Shape::Array(_, count) = self.shape {
            write!(f, ", {count}")?;
        }
        f.write_str(if word.ends_with('<') { ">" } else { "" })?;
        if let Some(default) = self.default.as_ref().filter(|_| !f.alternate()) {
            write!(f, " = 0x{}", hex::encode(default))?;
        }
        Ok(())
    }
}
