//! Column types, as a job file spells them.

use std::fmt;

/// The type of a column. It prints as a job file spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
    /// Any number of items of one type.
    List(&'static ColumnType),
    /// Fields, each with its name and type.
    Struct(&'static [(&'static str, ColumnType)]),
}

impl ColumnType {
    /// `None` for a type that is newer than this SDK. Its parts are never freed, so this is for set-up.
    pub(crate) fn parse(mut text: &str) -> Option<Self> {
        Self::take(&mut text).filter(|_| text.is_empty())
    }

    fn take(text: &mut &str) -> Option<Self> {
        Some(match take_word(text) {
            "decimal" => {
                let (arguments, rest) = text.strip_prefix('(')?.split_once(')')?;
                let (precision, scale) = arguments.split_once(',')?;
                *text = rest;
                Self::Decimal { precision: precision.parse().ok()?, scale: scale.parse().ok()? }
            }
            "list" => {
                skip(text, "<")?;
                let item = Self::take(text)?;
                skip(text, ">")?;
                Self::List(Box::leak(Box::new(item)))
            }
            "struct" => {
                let mut fields = Vec::new();
                while skip(text, if fields.is_empty() { "<" } else { ", " }).is_some() {
                    let name = take_name(text)?;
                    skip(text, ": ")?;
                    fields.push((&*name.leak(), Self::take(text)?));
                }
                skip(text, ">")?;
                Self::Struct(fields.leak())
            }
            word => {
                use ColumnType::{Bool, Bytes, Date, Float64, Int64, Json, String, Timestamp};
                let plain = [Bool, Int64, Float64, Timestamp, Date, String, Bytes, Json];
                plain.into_iter().find(|candidate| candidate.to_string() == word)?
            }
        })
    }

    /// The bytes that a value takes before bools are packed; `None` if that varies.
    #[inline(always)]
    pub(crate) const fn width(self) -> Option<usize> {
        match self {
            Self::Bool => Some(1),
            Self::Date => Some(4),
            Self::Int64 | Self::Float64 | Self::Timestamp => Some(8),
            Self::Decimal { .. } => Some(16),
            Self::String | Self::Bytes | Self::Json | Self::List(_) | Self::Struct(_) => None,
        }
    }

    /// A list's item, whose name is empty, or a struct's fields. Each comes with the index of its first buffer.
    pub(crate) fn parts(self) -> Vec<(&'static str, Self, usize)> {
        match self {
            Self::List(&item) => vec![("", item, 2)],
            Self::Struct(fields) => {
                let place = |next: &mut usize, &(name, field): &(_, Self)| {
                    Some((name, field, std::mem::replace(next, *next + field.buffers())))
                };
                fields.iter().scan(1, place).collect()
            }
            _ => Vec::new(),
        }
    }

    fn buffers(self) -> usize {
        match self {
            Self::List(item) => 2 + item.buffers(),
            Self::Struct(fields) => 1 + fields.iter().map(|(_, field)| field.buffers()).sum::<usize>(),
            _ => 2 + usize::from(self.width().is_none()),
        }
    }
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn skip(text: &mut &str, mark: &str) -> Option<()> {
    text.strip_prefix(mark).map(|rest| *text = rest)
}

fn take_word<'t>(text: &mut &'t str) -> &'t str {
    let word;
    (word, *text) = text.split_at(text.find(|c| !is_word_char(c)).unwrap_or(text.len()));
    word
}

fn take_name(text: &mut &str) -> Option<String> {
    if !text.starts_with('"') {
        return Some(take_word(text).to_owned());
    }
    let mut strings = serde_json::Deserializer::from_str(text).into_iter();
    let name = strings.next()?.ok()?;
    *text = &text[strings.byte_offset()..];
    Some(name)
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bool => "bool",
            Self::Int64 => "int64",
            Self::Float64 => "float64",
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
            Self::Timestamp => "timestamp",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::Json => "json",
            Self::Date => "date",
            Self::List(item) => return write!(f, "list<{item}>"),
            Self::Struct(fields) => {
                let fields: Vec<_> = fields.iter().map(|(name, field)| format!("{}: {field}", spell(name))).collect();
                return write!(f, "struct<{}>", fields.join(", "));
            }
        })
    }
}

/// A field's name, in quotes if it needs them.
fn spell(name: &str) -> String {
    let is_bare = !name.is_empty() && name.chars().all(is_word_char);
    if is_bare { name.to_owned() } else { serde_json::to_string(name).expect("any text is a JSON string") }
}
