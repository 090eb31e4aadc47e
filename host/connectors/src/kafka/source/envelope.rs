//! The columns that need no format: a message's whole key and value, its headers and its place.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};
use wasmill_plan::{ColumnType, MessagePart};

use super::partition::Partition;
use super::queue::Message;
use crate::read::value::Column;
use crate::read::value::number::OUT_OF_RANGE;

pub enum Part {
    Value,
    Key,
    Headers,
    Header(String),
    Topic,
    Partition,
    Offset,
    Timestamp,
}

impl Part {
    /// Absent for a field, which only a format can find.
    pub fn of(part: MessagePart<'_>) -> Option<Self> {
        Some(match part {
            MessagePart::ValueField(_) | MessagePart::KeyField(_) => return None,
            MessagePart::Value => Self::Value,
            MessagePart::Key => Self::Key,
            MessagePart::Headers => Self::Headers,
            MessagePart::Header(name) => Self::Header(name.to_owned()),
            MessagePart::Topic => Self::Topic,
            MessagePart::Partition => Self::Partition,
            MessagePart::Offset => Self::Offset,
            MessagePart::Timestamp => Self::Timestamp,
        })
    }

    /// Adds one value, or none for null.
    #[inline]
    pub fn push(&self, partition: &Partition, message: &Message<'_>, column: &mut Column) -> Result<(), String> {
        let word = match self {
            Self::Value => return push_bytes(message.value(), column),
            Self::Key => return push_bytes(message.key(), column),
            Self::Topic => return push_bytes(Some(partition.topic.as_bytes()), column),
            Self::Headers => return push_bytes(Some(all_headers(message).as_bytes()), column),
            Self::Header(wanted) => {
                let last = message.headers().filter(|(name, _)| *name == wanted.as_bytes()).last();
                return push_bytes(last.and_then(|(_, value)| value), column);
            }
            Self::Partition => partition.number.into(),
            Self::Offset => message.offset,
            Self::Timestamp => {
                let Some(millis) = message.timestamp_millis() else { return Ok(()) };
                millis.checked_mul(1000).ok_or_else(|| column.refusal(millis.to_string().as_bytes(), OUT_OF_RANGE))?
            }
        };
        column.push_word(word);
        Ok(())
    }
}

/// Bytes stay as they are, and for any other type they are its text.
#[inline]
fn push_bytes(bytes: Option<&[u8]>, column: &mut Column) -> Result<(), String> {
    let Some(bytes) = bytes else { return Ok(()) };
    let pushed = if column.column_type == ColumnType::Bytes { column.push_raw(bytes) } else { column.push_text(bytes) };
    pushed.map_err(|why| column.refusal(bytes, why))
}

fn all_headers(message: &Message<'_>) -> String {
    let value =
        |bytes: &[u8]| str::from_utf8(bytes).map_or_else(|_| json!({"base64": STANDARD.encode(bytes)}), Value::from);
    let entry = |(name, bytes): (&[u8], Option<&[u8]>)| {
        (String::from_utf8_lossy(name).into_owned(), bytes.map_or(Value::Null, value))
    };
    Value::Object(message.headers().map(entry).collect::<Map<_, _>>()).to_string()
}
