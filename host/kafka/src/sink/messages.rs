//! Turns rows and their change kinds into messages, and rejects those that the topic would refuse.

use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{Array, ArrayRef, TimestampMicrosecondArray};
use wasmill_api::text::row_json;
use wasmill_api::{Batch, Changes, Fault, Reject, RejectKind, SinkStep, change};
use wasmill_formats::debezium::push_event;
use wasmill_formats::messages::{Bound, MessageEncoder, MessageEncoding, Side};
use wasmill_formats::registry::SchemaRegistry;
use wasmill_formats::{Format, Intake, SinkSchema};

use super::parcel::{flag, push_field};
use super::topic::Rules;
use crate::KafkaSink;

/// Some of the sink's columns, and how they are spelled.
struct EncodedColumns {
    columns: Vec<usize>,
    encoder: Box<dyn MessageEncoder>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// A message for each row.
    Unencoded,
    /// A key's newest row, or a tombstone.
    Upserts,
    /// An event for each change.
    Events,
}

/// How one sink's rows become messages.
pub(super) struct Messages {
    layout: SinkSchema,
    style: Style,
    /// The value, the key if there is one, and then the headers.
    parts: Vec<EncodedColumns>,
    pub has_key: bool,
    header_names: Vec<String>,
    timestamp: Option<usize>,
}

impl Messages {
    /// `folder` is the job file's.
    pub fn new(step: SinkStep<'_>, folder: &Path, registry: Option<&Arc<dyn SchemaRegistry>>) -> Result<Self, Fault> {
        let spec: &KafkaSink = step.spec.connector.get().ok_or_else(|| Fault::refused("it is not a Kafka sink"))?;
        let layout = SinkSchema::new(step, spec.format)?;
        let protos = spec.protobuf.as_ref().map(|it| it.load(folder)).transpose()?;
        let part = |format: Format, columns: &[usize], side| {
            let fields = &Vec::from_iter(columns.iter().map(|&column| layout.schema[column].clone()));
            let schema = if side == Side::Key { &spec.key_schema } else { &spec.value_schema }.as_ref();
            let encoder =
                format.encoder.ok_or_else(|| Fault::refused(format!("messages cannot be `{}`", format.name)))?;
            let encoder = encoder(&MessageEncoding {
                side,
                fields,
                topic: &spec.topic,
                registry,
                schema,
                protos: protos.as_ref(),
            })?;
            Ok(EncodedColumns { columns: columns.to_vec(), encoder })
        };
        // The change column, if there is one, follows the input's.
        let value: Vec<usize> = spec.value.iter().copied().chain(step.schema.len()..layout.schema.len()).collect();
        let key = spec.key.iter().map(|key| part(key.format, &key.columns, Side::Key));
        let headers = spec.headers.iter().map(|header| part(Format::RAW, &[header.column], Side::Value));
        let style = match step.changes {
            _ if spec.format.has_changes => Style::Events,
            Changes::Retract | Changes::Upsert if step.spec.change_column.is_none() => Style::Upserts,
            _ => Style::Unencoded,
        };
        let parts = [part(spec.format, &value, Side::Value)].into_iter().chain(key).chain(headers);
        Ok(Self {
            parts: parts.collect::<Result<_, Fault>>()?,
            layout,
            style,
            has_key: spec.key.is_some(),
            header_names: spec.headers.iter().map(|header| header.name.clone()).collect(),
            timestamp: spec.timestamp,
        })
    }

    /// Waits for the ids of its schemas, if it has any.
    pub fn register(&self) -> Result<(), Fault> {
        self.parts.iter().try_for_each(|part| part.encoder.register())
    }

    pub fn intake(&self) -> Intake {
        Intake::new(&self.layout).pairing_updates(self.style != Style::Unencoded)
    }

    /// Whether no row of a batch would be rejected.
    pub fn can_write(&self, batch: &Batch, (rules, now): (Rules, i64)) -> bool {
        let (columns, mut rejects) = (self.columns(batch), Vec::new());
        self.bind(batch, &columns, rules, now).fill(usize::MAX, &mut Vec::new(), &mut rejects);
        rejects.is_empty()
    }

    /// Each part's columns, for [`Self::bind`].
    pub fn columns(&self, batch: &Batch) -> Vec<Vec<ArrayRef>> {
        self.parts.iter().map(|part| batch.project(&part.columns).columns).collect()
    }

    pub fn bind<'a>(&'a self, batch: &'a Batch, columns: &'a [Vec<ArrayRef>], rules: Rules, now: i64) -> Unencoded<'a> {
        let mut bound: Vec<_> = self.parts.iter().zip(columns).map(|(part, own)| part.encoder.bind(own)).collect();
        Unencoded {
            value: bound.remove(0),
            key: self.has_key.then(|| bound.remove(0)),
            headers: bound,
            times: self.timestamp.map(|column| batch.columns[column].as_primitive::<TimestampMicrosecondType>()),
            messages: self,
            batch,
            rules,
            now_millis: now / 1000,
            next: 0,
        }
    }
}

/// Rows that are still to be encoded.
pub(super) struct Unencoded<'a> {
    messages: &'a Messages,
    batch: &'a Batch,
    value: Bound<'a>,
    key: Option<Bound<'a>>,
    headers: Vec<Bound<'a>>,
    times: Option<&'a TimestampMicrosecondArray>,
    rules: Rules,
    now_millis: i64,
    next: usize,
}

impl Unencoded<'_> {
    pub fn is_empty(&self) -> bool {
        self.next == self.batch.rows
    }

    /// Appends messages to a parcel until it holds `enough_bytes`. It takes at least one row.
    pub fn fill(&mut self, enough_bytes: usize, out: &mut Vec<u8>, rejects: &mut Vec<Reject>) {
        while !self.is_empty() {
            let (before, row) = self.take_change(out);
            let start = out.len();
            if let Err(error) = self.push(before, row, out) {
                out.truncate(start);
                let record = Some(row_json(&self.messages.layout.schema, &self.batch.columns, row));
                rejects.push(Reject { kind: RejectKind::Output, error, location: None, record, raw: None });
            }
            if out.len() >= enough_bytes {
                break;
            }
        }
    }

    /// The next row; or both halves of an update, if that leaves the key as it is.
    fn take_change(&mut self, scratch: &mut Vec<u8>) -> (Option<usize>, usize) {
        let row = self.next;
        self.next += 1;
        let is_update = self.messages.style != Style::Unencoded
            && self.batch.change(row) == change::UPDATE_BEFORE
            && !self.is_empty()
            && self.batch.change(row + 1) == change::UPDATE_AFTER;
        if is_update && self.key.as_ref().is_none_or(|key| is_same(key, row, row + 1, scratch)) {
            self.next += 1;
            return (Some(row), row + 1);
        }
        (None, row)
    }

    fn push(&self, before: Option<usize>, row: usize, out: &mut Vec<u8>) -> Result<(), String> {
        let (start, style) = (out.len(), self.messages.style);
        out.push(0);
        if let Some(times) = self.times.filter(|times| times.is_valid(row)) {
            let millis = times.value(row).div_euclid(1000);
            self.rules.check_time(millis, self.now_millis)?;
            out[start] |= flag::TIMESTAMP;
            out.extend_from_slice(&millis.to_le_bytes());
        }
        if let Some(key) = self.key.as_ref().filter(|key| !key.is_absent(row)) {
            out[start] |= flag::KEY;
            push_field(out, |out| key.push(row, out))?;
        } else if self.rules.needs_key
            || (self.key.is_some() && self.batch.changes.is_some() && style != Style::Unencoded)
        {
            return Err(
                "its key is null, and a table's message needs one; `key-format = \"json\"` can hold null".into()
            );
        } else if self.key.is_some() && !self.rules.is_known {
            return Err("its key is null, which a compacted topic refuses; to let the sink see whether this is one, \
                        give its user the right to DescribeConfigs"
                .into());
        }
        let retracts = matches!(self.batch.change(row), change::UPDATE_BEFORE | change::DELETE);
        if style == Style::Events {
            out[start] |= flag::VALUE;
            let (retracts, push) = (self.messages.layout.retracts, |row, out: &mut _| self.value.push(row, out));
            push_field(out, |out| push_event(self.batch, before, row, retracts, out, push))?;
        } else if !(self.value.is_absent(row) || (retracts && style == Style::Upserts)) {
            out[start] |= flag::VALUE;
            push_field(out, |out| self.value.push(row, out))?;
        }
        if self.headers.iter().any(|header| !header.is_absent(row)) {
            out[start] |= flag::HEADERS;
            push_field(out, |out| self.push_headers(row, out))?;
        }
        self.rules.check_size(out.len() - start)
    }

    fn push_headers(&self, row: usize, out: &mut Vec<u8>) -> Result<(), String> {
        for (name, value) in self.messages.header_names.iter().zip(&self.headers) {
            if !value.is_absent(row) {
                out.extend_from_slice(&(name.len() as u32).to_le_bytes());
                out.extend_from_slice(name.as_bytes());
                push_field(out, |out| value.push(row, out))?;
            }
        }
        Ok(())
    }
}

/// Whether two rows are spelled alike. It leaves `scratch` as it was.
fn is_same(encoder: &Bound<'_>, first: usize, second: usize, scratch: &mut Vec<u8>) -> bool {
    let start = scratch.len();
    let mut spell = |row| (!encoder.is_absent(row) && encoder.push(row, scratch).is_ok()).then_some(scratch.len());
    let ends = spell(first).zip(spell(second));
    let is_same = ends.is_some_and(|(middle, end)| scratch[start..middle] == scratch[middle..end]);
    scratch.truncate(start);
    is_same
}
