//! Turns messages into rows: the fields of the value and of the key by their format, and the rest as it is.

use std::sync::Arc;
use std::task::{Poll, Waker};

use arrow_array::ArrayRef;
use wasmill_api::{Batch, Fault, Reject, change};
use wasmill_plan::{ColumnType, Format, KafkaSource, MessagePart, SourceColumn, SourceSpec, Upserts};

use super::envelope::{Part, Wrapping};
use super::partition::Partition;
use super::queue::Message;
use super::side::{Events, Fields, Side};
use crate::avro::{AsJson, Framed, Frames, Schemas, Unread};
use crate::read::columnar;
use crate::read::message::reject;
use crate::read::text::OVERSIZE_RAW_BYTES;
use crate::read::text::connect::NO_VALUE;
use crate::read::text::debezium::Debezium;
use crate::read::text::json::{Json, NOT_AN_OBJECT};
use crate::read::value::{NOT_UTF8, Rows};

/// One read stops after about this much input.
const READ_BYTES: usize = 4 << 20;

/// Names a message.
pub fn place(partition: &Partition, offset: i64) -> String {
    format!("{partition}@{offset}")
}

/// The text decoders speak of lines and files.
fn reworded(error: &str, side: &str) -> String {
    let error = error.replace(NOT_AN_OBJECT, "the line is not a JSON object").replace(NOT_UTF8, "is not UTF-8 text");
    error.strip_prefix("the line").map_or_else(|| error.clone(), |rest| format!("the {side}{rest}"))
}

/// Which decoder gives a column. Each gives its columns in the job's order.
#[derive(Clone, Copy)]
enum Origin {
    Value,
    Key,
    Envelope,
}

pub struct Decoder {
    value: Fields,
    key: Fields,
    parts: Vec<Part>,
    envelope: Rows,
    origins: Vec<Origin>,
    format: Format,
    /// A message without a value is a delete.
    upsert: bool,
    max_record_bytes: usize,
    /// The offset of each row so far, and of each row of the last batch.
    offsets: Vec<i64>,
    given: Vec<i64>,
    rejects: Vec<Reject>,
    bytes: usize,
    /// For Avro, whose rows may be rejected once their messages are released: the values, and where each ends.
    values: Vec<u8>,
    value_ends: Vec<usize>,
}

impl Decoder {
    pub fn new(
        spec: &SourceSpec,
        declared: &KafkaSource,
        schemas: Option<&Arc<Schemas>>,
        topic: &str,
        waker: &Waker,
    ) -> Result<Self, Fault> {
        let KafkaSource { format, options, .. } = declared;
        let (mut of_value, mut of_key, mut of_envelope) = (Vec::new(), Vec::new(), Vec::new());
        let (mut parts, mut origins) = (Vec::new(), Vec::new());
        let frames = |side: Side| schemas.map(|it| Frames::new(it.clone(), &format!("{topic}-{}", side.name()), waker));
        let as_json = |side: Side| frames(side).map(|frames| AsJson::new(frames, options));
        let mut upsert = spec.upsert.clone().map(|upsert| Upserts { primary_key: Vec::new(), ..upsert });
        for (place, column) in spec.columns.iter().enumerate() {
            let at = |path: Option<&str>| SourceColumn { from: path.map(str::to_owned), ..column.clone() };
            let part =
                MessagePart::of(column, declared).ok_or_else(|| Fault::refused("a column's `from` is not known"))?;
            parts.extend(Part::of(part, |side| match column.field.column_type {
                ColumnType::Bytes => Wrapping::None,
                _ if *format == Format::Raw => Wrapping::None,
                _ => as_json(side).map_or_else(|| Wrapping::Connect(Default::default()), Wrapping::Avro),
            }));
            let (origin, columns, column) = match part {
                MessagePart::ValueField(path) => {
                    let is_key = spec.upsert.as_ref().is_some_and(|upsert| upsert.primary_key.contains(&place));
                    upsert.iter_mut().filter(|_| is_key).for_each(|upsert| upsert.primary_key.push(of_value.len()));
                    (Origin::Value, &mut of_value, at(path))
                }
                MessagePart::KeyField(path) => (Origin::Key, &mut of_key, at(Some(path))),
                _ => (Origin::Envelope, &mut of_envelope, column.clone()),
            };
            origins.push(origin);
            columns.push(column);
        }
        let is_debezium = spec.connector.is_debezium();
        let fields = |side: Side, columns: &[SourceColumn]| -> Result<Fields, Fault> {
            let opens = !if side == Side::Key { options.names_key_envelope } else { options.names_envelope };
            Ok(match frames(side).filter(|_| !is_debezium) {
                Some(frames) => Fields::Avro(Box::new(Framed::new(frames, columns, options)?)),
                None => {
                    Fields::Json(Json::new(columns, opens)?, Rows::new(columns, options)?, as_json(side).map(Box::new))
                }
            })
        };
        Ok(Self {
            value: match format {
                Format::Raw => Fields::Unread,
                _ if is_debezium => Fields::Debezium(Box::new(Events {
                    debezium: Debezium::new(&of_value, upsert)?,
                    rows: Rows::new(&of_value, options)?,
                    avro: as_json(Side::Key).zip(as_json(Side::Value)).map(Into::into),
                    deleted: None,
                    has_begun: false,
                })),
                _ => fields(Side::Value, &of_value)?,
            },
            key: if of_key.is_empty() { Fields::Unread } else { fields(Side::Key, &of_key)? },
            parts,
            envelope: Rows::new(&of_envelope, options)?,
            origins,
            format: *format,
            upsert: spec.upsert.is_some() && !is_debezium,
            max_record_bytes: options.max_record_bytes as usize,
            offsets: Vec::new(),
            given: Vec::new(),
            rejects: Vec::new(),
            bytes: 0,
            values: Vec::new(),
            value_ends: Vec::new(),
        })
    }

    /// See [`Debezium::is_alone`].
    pub fn set_alone(&mut self, is_alone: impl FnOnce() -> bool) {
        if let Fields::Debezium(events) = &mut self.value {
            events.debezium.is_alone = is_alone();
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes >= READ_BYTES || self.value.is_full() || self.key.is_full()
    }

    /// Adds a message's rows, or its reject. While its schema is being fetched it adds nothing.
    /// `follows_gap` says that offsets before it are missing.
    #[inline]
    pub fn push(&mut self, partition: &Partition, message: &Message<'_>, follows_gap: bool) -> Result<Poll<()>, Fault> {
        let (count, value) = (self.offsets.len(), message.value().unwrap_or_default());
        let bytes = value.len() + message.key().map_or(0, <[u8]>::len);
        if bytes > self.max_record_bytes {
            let error =
                format!("the message has {bytes} bytes, more than {}; raise `max-record-size`", self.max_record_bytes);
            let start = &value[..value.len().min(OVERSIZE_RAW_BYTES)];
            self.rejects.push(reject(error, place(partition, message.offset), start));
            return Ok(Poll::Ready(()));
        }
        if let Err((side, unread)) = self.decode(partition, message, follows_gap) {
            self.value.truncate(count);
            self.key.truncate(count);
            self.envelope.truncate(count);
            self.offsets.truncate(count);
            match unread {
                Unread::Pending => return Ok(Poll::Pending),
                Unread::Fault(fault) => return Err(fault),
                Unread::Bad(error) => {
                    self.rejects.push(reject(reworded(&error, side), place(partition, message.offset), value));
                }
            }
        } else if matches!(self.value, Fields::Avro(_)) {
            self.values.extend_from_slice(value);
            self.value_ends.push(self.values.len());
        }
        self.bytes += bytes;
        Ok(Poll::Ready(()))
    }

    /// An error comes with the side of the message that it is about.
    #[inline]
    fn decode(
        &mut self,
        partition: &Partition,
        message: &Message<'_>,
        follows_gap: bool,
    ) -> Result<(), (&'static str, Unread)> {
        let value = message.value().filter(|value| *value != NO_VALUE || self.format == Format::Raw);
        if value.is_none() && !self.upsert && matches!(self.value, Fields::Json(..) | Fields::Avro(_)) {
            let error = "the message is a tombstone; to read it as a delete, set `upsert = true` and `primary-key`";
            return Err(("value", Unread::Bad(error.to_owned())));
        }
        let named = |(side, unread): (Side, Unread)| (side.name(), unread);
        for _ in 0..self.value.push(Side::Value, message, value, follows_gap).map_err(named)? {
            self.key.push(Side::Key, message, message.key(), follows_gap).map_err(named)?;
            for (part, column) in self.parts.iter_mut().zip(&mut self.envelope.columns) {
                part.push(partition, message, column).map_err(|unread| ("message", unread))?;
            }
            self.envelope.end_row();
            self.offsets.push(message.offset);
        }
        if self.upsert {
            self.envelope.changes.push(if value.is_some() { change::UPDATE_AFTER } else { change::DELETE });
        }
        Ok(())
    }

    /// Takes the rows and rejects so far.
    pub fn finish(&mut self, partition: &Partition) -> Result<(Batch, Vec<Reject>), Fault> {
        let mut errors = Vec::new();
        let (value, key, envelope) =
            (self.value.finish(&mut errors)?, self.key.finish(&mut errors)?, self.envelope.finish()?);
        let mut made = [value.columns, key.columns, envelope.columns].map(Vec::into_iter);
        let columns: Vec<ArrayRef> = self.origins.iter().filter_map(|&origin| made[origin as usize].next()).collect();
        let mut batch =
            Batch { changes: value.changes.or(envelope.changes), ..Batch::new(self.offsets.len(), columns) };
        let mut rejects = std::mem::take(&mut self.rejects);
        std::mem::swap(&mut self.given, &mut self.offsets);
        if let Some(kept) = columnar::rows_without(&mut errors, batch.rows) {
            for (row, error) in errors {
                let start = row.checked_sub(1).map_or(0, |before| self.value_ends[before]);
                let raw = &self.values[start..self.value_ends[row]];
                rejects.push(reject(reworded(&error, "message"), place(partition, self.given[row]), raw));
            }
            self.given = kept.iter().map(|&row| self.given[row as usize]).collect();
            batch = batch.take(&kept.into())?;
        }
        self.offsets.clear();
        self.values.clear();
        self.value_ends.clear();
        self.bytes = 0;
        Ok((batch, rejects))
    }

    /// The offset of a row of the last batch.
    pub fn offset_of(&self, row: usize) -> Option<i64> {
        self.given.get(row).copied()
    }
}
