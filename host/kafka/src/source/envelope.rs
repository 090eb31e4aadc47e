//! The columns that need no format: a message's whole key and value, its headers and its place.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};
use wasmill_formats::messages;
use wasmill_formats::messages::{Side, Unread, Wrapping, push_bytes};
use wasmill_formats::value::Column;
use wasmill_formats::value::number::OUT_OF_RANGE;

use super::partition::Partition;
use super::queue::Message;

impl messages::Message for Message<'_> {
    #[inline]
    fn side(&self, side: Side) -> Option<&[u8]> {
        if side == Side::Key { self.key() } else { self.value() }
    }

    /// Confluent's serializers may put it there.
    #[inline]
    fn schema_id(&self, side: Side) -> Option<&[u8]> {
        self.last_header(if side == Side::Key { "__key_schema_id" } else { "__value_schema_id" })
    }
}

pub enum MessageField {
    /// The bytes of the key or the value.
    Whole(Side),
    /// All, as a JSON object.
    Headers,
    /// The last of this name.
    Header(String),
    Topic,
    Partition,
    Offset,
    /// The time that the producer or the broker gave it.
    Timestamp,
}

impl MessageField {
    /// Adds one value, or none for null. `wrapping` is that of a whole key or value.
    #[inline]
    pub fn push(
        &self,
        partition: &Partition,
        message: &Message<'_>,
        wrapping: &mut Wrapping,
        column: &mut Column,
    ) -> Result<(), Unread> {
        let word = match self {
            Self::Whole(side) => return wrapping.push(*side, message, column),
            Self::Topic => return push_bytes(Some(partition.topic.as_bytes()), column),
            Self::Headers => return push_bytes(Some(all_headers(message).as_bytes()), column),
            Self::Header(wanted) => return push_bytes(message.last_header(wanted), column),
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

fn all_headers(message: &Message<'_>) -> String {
    let value =
        |bytes: &[u8]| str::from_utf8(bytes).map_or_else(|_| json!({"base64": STANDARD.encode(bytes)}), Value::from);
    let entry = |(name, bytes): (&[u8], Option<&[u8]>)| {
        (String::from_utf8_lossy(name).into_owned(), bytes.map_or(Value::Null, value))
    };
    Value::Object(message.headers().map(entry).collect::<Map<_, _>>()).to_string()
}
