//! Turns messages into rows: the fields of the value and of the key by their format, and the rest as it is.

use std::sync::Arc;
use std::task::{Poll, Waker};

use arrow_array::ArrayRef;
use wasmill_engine::batch::{Batch, change};
use wasmill_engine::fault::{Fault, Reject};
use wasmill_plan::{Format, KafkaSource, MessagePart, SourceColumn, SourceSpec};

use super::envelope::Part;
use super::partition::Partition;
use super::queue::Message;
use crate::avro::{FRAME_BYTES, Framed, Schemas, Unread};
use crate::read::columnar;
use crate::read::message::reject;
use crate::read::text::debezium::Debezium;
use crate::read::text::json::{Json, NOT_AN_OBJECT};
use crate::read::text::{BOM, OVERSIZE_RAW_BYTES};
use crate::read::value::{NOT_UTF8, Rows};

/// One read stops after about this much input.
const READ_BYTES: usize = 4 << 20;

/// Names a message.
pub fn place(partition: &Partition, offset: i64) -> String {
    format!("{partition}@{offset}")
}

/// Reads the fields of keys, or of values.
enum Fields {
    /// None are read, and nothing is checked.
    Unread,
    Json(Json, Rows),
    Debezium(Debezium, Rows),
    Avro(Box<Framed>),
}

impl Fields {
    /// Returns how many rows it has added. Absent bytes give a row of nulls.
    #[inline]
    fn push(&mut self, bytes: Option<&[u8]>) -> Result<usize, Unread> {
        match (self, bytes) {
            (Self::Unread, _) => {}
            (Self::Json(_, rows), None) => rows.end_row(),
            (Self::Json(json, rows), Some(bytes)) => json.decode(unwrapped(bytes)?, rows)?,
            (Self::Debezium(..), None) => return Ok(0),
            (Self::Debezium(debezium, rows), Some(bytes)) => {
                let before = rows.count;
                debezium.decode(unwrapped(bytes)?, rows)?;
                return Ok(rows.count - before);
            }
            (Self::Avro(avro), bytes) => avro.push(bytes)?,
        }
        Ok(1)
    }

    fn truncate(&mut self, count: usize) {
        match self {
            Self::Unread => {}
            Self::Json(_, rows) | Self::Debezium(_, rows) => rows.truncate(count),
            Self::Avro(avro) => avro.truncate(count),
        }
    }

    fn is_full(&self) -> bool {
        matches!(self, Self::Avro(avro) if avro.is_full())
    }

    /// Rows whose values turn out not to fit their columns are added to `errors`.
    fn finish(&mut self, errors: &mut Vec<(usize, String)>) -> Result<Batch, Fault> {
        match self {
            Self::Unread => Ok(Batch::default()),
            Self::Json(_, rows) | Self::Debezium(_, rows) => rows.finish(),
            Self::Avro(avro) => avro.finish(errors),
        }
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
        waker: &Waker,
    ) -> Result<Self, Fault> {
        let KafkaSource { format, options, .. } = declared;
        let (mut of_value, mut of_key, mut of_envelope) = (Vec::new(), Vec::new(), Vec::new());
        let (mut parts, mut origins) = (Vec::new(), Vec::new());
        for column in &spec.columns {
            let at = |path: Option<&str>| SourceColumn { from: path.map(str::to_owned), ..column.clone() };
            let part =
                MessagePart::of(column, *format).ok_or_else(|| Fault::refused("a column's `from` is not known"))?;
            let (origin, columns, column) = match part {
                MessagePart::ValueField(path) => (Origin::Value, &mut of_value, at(path)),
                MessagePart::KeyField(path) => (Origin::Key, &mut of_key, at(Some(path))),
                _ => (Origin::Envelope, &mut of_envelope, column.clone()),
            };
            origins.push(origin);
            columns.push(column);
            parts.extend(Part::of(part));
        }
        let fields = |columns: &[SourceColumn]| -> Result<Fields, Fault> {
            Ok(match schemas {
                Some(schemas) => Fields::Avro(Box::new(Framed::new(schemas.clone(), columns, options, waker)?)),
                None => Fields::Json(Json::new(columns)?, Rows::new(columns, options)?),
            })
        };
        Ok(Self {
            value: match format {
                Format::Raw => Fields::Unread,
                Format::DebeziumJson => {
                    Fields::Debezium(Debezium::new(&of_value, spec.upsert)?, Rows::new(&of_value, options)?)
                }
                _ => fields(&of_value)?,
            },
            key: if of_key.is_empty() { Fields::Unread } else { fields(&of_key)? },
            parts,
            envelope: Rows::new(&of_envelope, options)?,
            origins,
            format: *format,
            upsert: spec.upsert,
            max_record_bytes: options.max_record_bytes as usize,
            offsets: Vec::new(),
            given: Vec::new(),
            rejects: Vec::new(),
            bytes: 0,
            values: Vec::new(),
            value_ends: Vec::new(),
        })
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes >= READ_BYTES || self.value.is_full() || self.key.is_full()
    }

    /// Adds a message's rows, or its reject. While its schema is being fetched it adds nothing.
    #[inline]
    pub fn push(&mut self, partition: &Partition, message: &Message<'_>) -> Result<Poll<()>, Fault> {
        let (count, value) = (self.offsets.len(), message.value().unwrap_or_default());
        let bytes = value.len() + message.key().map_or(0, <[u8]>::len);
        if bytes > self.max_record_bytes {
            let error =
                format!("the message has {bytes} bytes, more than {}; raise `max-record-size`", self.max_record_bytes);
            let start = &value[..value.len().min(OVERSIZE_RAW_BYTES)];
            self.rejects.push(reject(error, place(partition, message.offset), start));
            return Ok(Poll::Ready(()));
        }
        if let Err((side, unread)) = self.decode(partition, message) {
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
        } else if self.format == Format::Avro {
            self.values.extend_from_slice(value);
            self.value_ends.push(self.values.len());
        }
        self.bytes += bytes;
        Ok(Poll::Ready(()))
    }

    /// An error comes with the side of the message that it is about.
    #[inline]
    fn decode(&mut self, partition: &Partition, message: &Message<'_>) -> Result<(), (&'static str, Unread)> {
        let value = message.value();
        if value.is_none() && !self.upsert && matches!(self.format, Format::Jsonl | Format::Avro) {
            let error = "the message is a tombstone; to read it as a delete, set `upsert = true` and `primary-key`";
            return Err(("value", Unread::Bad(error.to_owned())));
        }
        for _ in 0..self.value.push(value).map_err(|unread| ("value", unread))? {
            self.key.push(message.key()).map_err(|unread| ("key", unread))?;
            for (part, column) in self.parts.iter().zip(&mut self.envelope.columns) {
                part.push(partition, message, column).map_err(|error| ("message", Unread::Bad(error)))?;
            }
            self.envelope.end_row();
            self.offsets.push(message.offset);
        }
        if self.upsert && self.format != Format::DebeziumJson {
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
