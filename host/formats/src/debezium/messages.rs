//! Reads events from messages, whose keys say what a tombstone deletes.

use wasmill_api::{Batch, Fault};

use super::read::{Debezium, Event};
use crate::avro::AsJson;
use crate::json::unwrapped;
use crate::messages::{FieldReader, Message, MessageDecoding, Side, Unread};
use crate::registry::is_framed;
use crate::value::BatchBuilder;

struct Events {
    debezium: Debezium,
    rows: BatchBuilder,
    /// For keys, and for values.
    avro: Option<[AsJson; 2]>,
    /// The key of the last message, if that was a delete.
    deleted: Option<Vec<u8>>,
    /// There has been a last message.
    has_begun: bool,
}

pub(super) fn fields(decoding: &MessageDecoding<'_>) -> Result<Box<dyn FieldReader>, Fault> {
    if decoding.side == Side::Key {
        return crate::json::fields(decoding);
    }
    Ok(Box::new(Events {
        debezium: Debezium::new(decoding.columns, decoding.upsert.cloned())?,
        rows: Debezium::rows(decoding.columns, decoding.options)?,
        avro: decoding.as_json(Side::Key).zip(decoding.as_json(Side::Value)).map(Into::into),
        deleted: None,
        has_begun: false,
    }))
}

impl FieldReader for Events {
    fn push(&mut self, message: &dyn Message, _: Option<&[u8]>, follows_gap: bool) -> Result<usize, (Side, Unread)> {
        let before = self.rows.count;
        let event = message.side(Side::Value).map_or(Ok(Event::Tombstone), |value| self.decode(value, message));
        match event.map_err(|unread| (Side::Value, unread))? {
            Event::Tombstone if self.deleted.as_deref() != message.side(Side::Key) => {
                self.bury(message, follows_gap || self.has_begun).map_err(|unread| (Side::Key, unread))?;
            }
            Event::Delete => self.deleted = message.side(Side::Key).map(<[u8]>::to_vec),
            Event::Tombstone | Event::Other => self.deleted = None,
        }
        self.has_begun = true;
        Ok(self.rows.count - before)
    }

    fn is_full(&self) -> bool {
        self.rows.is_full()
    }

    fn truncate(&mut self, count: usize) {
        self.rows.truncate(count);
    }

    fn finish(&mut self, _: &mut Vec<(usize, String)>) -> Result<Batch, Fault> {
        self.rows.finish()
    }

    fn set_alone(&mut self, is_alone: &dyn Fn() -> bool) {
        self.debezium.is_alone = is_alone();
    }
}

impl Events {
    fn decode(&mut self, value: &[u8], message: &dyn Message) -> Result<Event, Unread> {
        let Self { debezium, rows, .. } = self;
        let Some([_, avro]) = &mut self.avro else { return Ok(debezium.decode(unwrapped(value)?, rows)?) };
        let (text, meanings) = avro.spell(value, message.schema_id(Side::Value), |field| debezium.reads(field))?;
        meanings.iter().for_each(|meanings| debezium.mean(meanings, rows));
        Ok(debezium.decode(text, rows)?)
    }

    fn bury(&mut self, message: &dyn Message, may_be_alone: bool) -> Result<(), Unread> {
        let (Self { debezium, rows, avro, .. }, header) = (self, message.schema_id(Side::Key));
        let key = match (message.side(Side::Key), avro) {
            (Some(key), Some([avro, _])) if is_framed(key, header) => {
                let (text, meanings) = avro.spell(key, header, |_| true)?;
                meanings.iter().for_each(|meanings| debezium.mean_keys(meanings, rows));
                Some(text)
            }
            (key, _) => key.map(|key| unwrapped(key).unwrap_or(key)),
        };
        Ok(debezium.bury(key, may_be_alone, rows)?)
    }
}
