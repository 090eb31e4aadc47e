//! Turns messages into rows: the fields of the value and of the key by their format, and the rest as it is.

use std::sync::Arc;
use std::task::{Poll, Waker};

use arrow_array::ArrayRef;
use wasmill_api::{Batch, Fault, Reject, SourceColumn, SourceSpec, Upserts, change};
use wasmill_formats::json::connect::NO_VALUE;
use wasmill_formats::messages::{FieldReader, MessageDecoding, Side, Unread, Wrapping, reworded};
use wasmill_formats::names::reject;
use wasmill_formats::protobuf::Protos;
use wasmill_formats::registry::Schemas;
use wasmill_formats::text::OVERSIZE_RAW_BYTES;
use wasmill_formats::value::BatchBuilder;
use wasmill_formats::{Format, columnar};

use super::config::MessagePart;
use super::envelope::MessageField;
use super::partition::Partition;
use super::queue::Message;
use crate::KafkaSource;

/// One read stops after about this much input.
const READ_BYTES: usize = 4 << 20;

/// Names a message.
pub fn place(partition: &Partition, offset: i64) -> String {
    format!("{partition}@{offset}")
}

/// Which decoder gives a column. Each gives its columns in the job's order.
#[derive(Clone, Copy)]
enum Origin {
    Value,
    Key,
    Envelope,
}

pub struct Decoder {
    /// Absent where no field is read, and so nothing is checked.
    value: Option<Box<dyn FieldReader>>,
    key: Option<Box<dyn FieldReader>>,
    parts: Vec<(MessageField, Wrapping)>,
    envelope: BatchBuilder,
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
    /// Where rows may be rejected once their messages are released: the values, and where each ends.
    values: Vec<u8>,
    value_ends: Vec<usize>,
}

impl Decoder {
    pub fn new(
        spec: &SourceSpec,
        declared: &KafkaSource,
        schemas: Option<&Arc<Schemas>>,
        protos: Option<&Protos>,
        topic: &str,
        waker: &Waker,
    ) -> Result<Self, Fault> {
        let KafkaSource { format, options, .. } = declared;
        let (mut of_value, mut of_key, mut of_envelope) = (Vec::new(), Vec::new(), Vec::new());
        let (mut parts, mut origins) = (Vec::new(), Vec::new());
        let decoding =
            |side| MessageDecoding { side, columns: &[], options, upsert: None, topic, schemas, protos, waker };
        let mut upsert = spec.upsert.clone().map(|upsert| Upserts { primary_key: Vec::new(), ..upsert });
        for (place, column) in spec.columns.iter().enumerate() {
            let at = |path: Option<&str>| SourceColumn { from: path.map(str::to_owned), ..column.clone() };
            let part =
                MessagePart::of(column, declared).ok_or_else(|| Fault::refused("a column's `from` is not known"))?;
            let (origin, columns, column) = match part {
                MessagePart::ValueField(path) => {
                    let is_key = spec.upsert.as_ref().is_some_and(|upsert| upsert.primary_key.contains(&place));
                    upsert.iter_mut().filter(|_| is_key).for_each(|upsert| upsert.primary_key.push(of_value.len()));
                    (Origin::Value, &mut of_value, at(path))
                }
                MessagePart::KeyField(path) => (Origin::Key, &mut of_key, at(Some(path))),
                MessagePart::Envelope(field) => {
                    let wrapping = match field {
                        MessageField::Whole(side) => Wrapping::new(*format, &decoding(side), column)?,
                        _ => Wrapping::None,
                    };
                    parts.push((field, wrapping));
                    (Origin::Envelope, &mut of_envelope, column.clone())
                }
            };
            origins.push(origin);
            columns.push(column);
        }
        let decoder =
            format.decoder.ok_or_else(|| Fault::refused(format!("messages cannot be read as `{}`", format.name)))?;
        let fields = |side, columns| decoder(&MessageDecoding { columns, upsert: upsert.as_ref(), ..decoding(side) });
        Ok(Self {
            value: format.sole_column.is_none().then(|| fields(Side::Value, &of_value)).transpose()?,
            key: (!of_key.is_empty()).then(|| fields(Side::Key, &of_key)).transpose()?,
            parts,
            envelope: BatchBuilder::new(&of_envelope, options)?,
            origins,
            format: *format,
            upsert: spec.upsert.is_some() && !format.has_changes,
            max_record_bytes: options.max_record_bytes as usize,
            offsets: Vec::new(),
            given: Vec::new(),
            rejects: Vec::new(),
            bytes: 0,
            values: Vec::new(),
            value_ends: Vec::new(),
        })
    }

    /// See [`FieldReader::set_alone`].
    pub fn set_alone(&mut self, is_alone: impl Fn() -> bool) {
        self.value.iter_mut().for_each(|value| value.set_alone(&is_alone));
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes >= READ_BYTES || self.value.iter().chain(&self.key).any(|fields| fields.is_full())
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
            self.value.iter_mut().chain(&mut self.key).for_each(|fields| fields.truncate(count));
            self.envelope.truncate(count);
            self.offsets.truncate(count);
            match unread {
                Unread::Pending => return Ok(Poll::Pending),
                Unread::Fault(fault) => return Err(fault),
                Unread::Bad(error) => {
                    self.rejects.push(reject(reworded(&error, side), place(partition, message.offset), value));
                }
            }
        } else if self.value.as_ref().is_some_and(|fields| fields.rejects_late()) {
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
        let value = message.value().filter(|value| *value != NO_VALUE || self.value.is_none());
        if value.is_none() && !self.upsert && self.value.is_some() && !self.format.has_changes {
            let error = "the message is a tombstone; to read it as a delete, set `upsert = true` and `primary-key`";
            return Err(("value", Unread::Bad(error.to_owned())));
        }
        let push = |fields: &mut Option<Box<dyn FieldReader>>, bytes| {
            let pushed = fields.as_mut().map_or(Ok(1), |fields| fields.push(message, bytes, follows_gap));
            pushed.map_err(|(side, unread)| (side.into(), unread))
        };
        for _ in 0..push(&mut self.value, value)? {
            push(&mut self.key, message.key())?;
            for ((part, wrapping), column) in self.parts.iter_mut().zip(&mut self.envelope.columns) {
                part.push(partition, message, wrapping, column).map_err(|unread| ("message", unread))?;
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
        let [value, key] = [&mut self.value, &mut self.key]
            .map(|it| it.as_mut().map_or(Ok(Batch::default()), |it| it.finish(&mut errors)));
        let (value, key, envelope) = (value?, key?, self.envelope.finish()?);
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
