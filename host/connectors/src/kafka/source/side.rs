//! Reads the fields of one side of messages, their keys or their values, by its format.

use wasmill_api::{Batch, Fault};

use super::queue::Message;
use crate::avro::{AsJson, FRAME_BYTES, Framed, Unread};
use crate::read::text::BOM;
use crate::read::text::debezium::{Debezium, Event};
use crate::read::text::json::Json;
use crate::read::value::Rows;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Key,
    Value,
}

impl Side {
    pub fn name(self) -> &'static str {
        if self == Self::Key { "key" } else { "value" }
    }

    #[inline]
    pub fn of<'a>(self, message: &Message<'a>) -> Option<&'a [u8]> {
        if self == Self::Key { message.key() } else { message.value() }
    }

    /// The header in which Confluent's serializers may put the id of this side's schema.
    #[inline]
    pub fn schema_header<'a>(self, message: &Message<'a>) -> Option<&'a [u8]> {
        message.last_header(if self == Self::Key { "__key_schema_id" } else { "__value_schema_id" })
    }
}

/// Where [`AsJson`] is present, the side is Avro and is read as the JSON that it stands for.
pub enum Fields {
    /// None are read, and nothing is checked.
    Unread,
    Json(Json, Rows, Option<Box<AsJson>>),
    Debezium(Box<Events>),
    Avro(Box<Framed>),
}

pub struct Events {
    pub debezium: Debezium,
    pub rows: Rows,
    /// For keys, and for values.
    pub avro: Option<[AsJson; 2]>,
    /// The key of the last message, if that was a delete.
    pub deleted: Option<Vec<u8>>,
    /// There has been a last message.
    pub has_begun: bool,
}

impl Fields {
    /// Returns how many rows it has added. Absent bytes give a row of nulls.
    #[inline]
    pub fn push(
        &mut self,
        side: Side,
        message: &Message<'_>,
        bytes: Option<&[u8]>,
        follows_gap: bool,
    ) -> Result<usize, (Side, Unread)> {
        match (self, bytes) {
            (Self::Unread, _) => Ok(()),
            (Self::Json(_, rows, _), None) => {
                rows.end_row();
                Ok(())
            }
            (Self::Json(json, rows, None), Some(bytes)) => {
                unwrapped(bytes).and_then(|text| json.decode(text, rows)).map_err(Unread::Bad)
            }
            (Self::Json(json, rows, Some(avro)), Some(bytes)) => {
                avro.spell(bytes, side.schema_header(message), |_| true).and_then(|(text, meanings)| {
                    meanings.iter().for_each(|meanings| json.mean(meanings, None, &mut rows.columns));
                    Ok(json.decode(text, rows)?)
                })
            }
            (Self::Debezium(events), _) => return events.push(message, follows_gap),
            (Self::Avro(avro), bytes) => avro.push(bytes, side.schema_header(message)),
        }
        .map(|()| 1)
        .map_err(|unread| (side, unread))
    }

    pub fn truncate(&mut self, count: usize) {
        match self {
            Self::Unread => {}
            Self::Json(_, rows, _) => rows.truncate(count),
            Self::Debezium(events) => events.rows.truncate(count),
            Self::Avro(avro) => avro.truncate(count),
        }
    }

    pub fn is_full(&self) -> bool {
        matches!(self, Self::Avro(avro) if avro.is_full())
    }

    /// Rows whose values turn out not to fit their columns are added to `errors`.
    pub fn finish(&mut self, errors: &mut Vec<(usize, String)>) -> Result<Batch, Fault> {
        match self {
            Self::Unread => Ok(Batch::default()),
            Self::Json(_, rows, _) => rows.finish(),
            Self::Debezium(events) => events.rows.finish(),
            Self::Avro(avro) => avro.finish(errors),
        }
    }
}

impl Events {
    /// `follows_gap` says that offsets before the message are missing, as after a compaction.
    fn push(&mut self, message: &Message<'_>, follows_gap: bool) -> Result<usize, (Side, Unread)> {
        let before = self.rows.count;
        let event = message.value().map_or(Ok(Event::Tombstone), |value| self.decode(value, message));
        match event.map_err(|unread| (Side::Value, unread))? {
            Event::Tombstone if self.deleted.as_deref() != message.key() => {
                self.bury(message, follows_gap || self.has_begun).map_err(|unread| (Side::Key, unread))?;
            }
            Event::Delete => self.deleted = message.key().map(<[u8]>::to_vec),
            Event::Tombstone | Event::Other => self.deleted = None,
        }
        self.has_begun = true;
        Ok(self.rows.count - before)
    }

    fn decode(&mut self, value: &[u8], message: &Message<'_>) -> Result<Event, Unread> {
        let Self { debezium, rows, .. } = self;
        let Some([_, avro]) = &mut self.avro else { return Ok(debezium.decode(unwrapped(value)?, rows)?) };
        let (text, meanings) = avro.spell(value, Side::Value.schema_header(message), |field| debezium.reads(field))?;
        meanings.iter().for_each(|meanings| debezium.mean(meanings, rows));
        Ok(debezium.decode(text, rows)?)
    }

    fn bury(&mut self, message: &Message<'_>, may_be_alone: bool) -> Result<(), Unread> {
        let (Self { debezium, rows, avro, .. }, header) = (self, Side::Key.schema_header(message));
        let key = match (message.key(), avro) {
            (Some(key), Some([avro, _])) if crate::avro::Frames::is_framed(key, header) => {
                let (text, meanings) = avro.spell(key, header, |_| true)?;
                meanings.iter().for_each(|meanings| debezium.mean_keys(meanings, rows));
                Some(text)
            }
            (key, _) => key.map(|key| unwrapped(key).unwrap_or(key)),
        };
        Ok(debezium.bury(key, may_be_alone, rows)?)
    }
}

/// JSON without a byte order mark, or the schema's id that Confluent's JSON serializer puts first.
#[inline]
fn unwrapped(bytes: &[u8]) -> Result<&[u8], String> {
    match bytes {
        [0, _, _, _, _, b'{', ..] => Ok(&bytes[FRAME_BYTES..]),
        [0, ..] => Err("the line is not JSON; if it is Avro, set `format` and `schema-registry`".to_owned()),
        _ => Ok(bytes.strip_prefix(BOM).unwrap_or(bytes)),
    }
}
