//! Debezium's change events, as JSON or Avro. docs/debezium.md states the rules.

mod messages;
pub(crate) mod read;

use std::task::Poll;

use wasmill_api::text::JsonRows;
use wasmill_api::{Batch, ColumnType, Fault, SourceColumn, TimeUnit, change};

use self::read::Debezium;
use crate::text::{Decoded, Record, RecordDecoder, Sample};
use crate::value::BatchBuilder;
use crate::{Format, Reader, Records, Spec, TextEncoder, Writer, json};

impl Format {
    pub const DEBEZIUM_JSON: Self = Self(&Spec {
        name: "debezium-json",
        number: 3,
        extensions: &["jsonl"],
        has_changes: true,
        reader: Some(Reader::Text(|_, decoding| Ok(decoding.debezium()?))),
        infer: Some(|file, decoding| json::infer::columns(file, Self::DEBEZIUM_JSON, decoding)),
        writer: Some(Writer::Text(|layout| Box::new(Encoder(JsonRows::new(&layout.schema), layout.retracts)))),
        decoder: Some(messages::fields),
        encoder: Self::JSONL.0.encoder,
        ..Spec::NONE
    });

    pub const DEBEZIUM_AVRO: Self = Self(&Spec {
        name: "debezium-avro",
        stored_name: Some("avro"),
        read_keys: |_, options| {
            options.avro_events = true;
            Ok(())
        },
        has_changes: true,
        writer: None,
        decoder: Some(messages::fields),
        encoder: None,
        ..*Self::AVRO.0
    });
}

/// The path in a Debezium event, if `from` leads there and not into the row.
pub fn in_event(column: &SourceColumn) -> Option<&str> {
    const FIELDS: [&str; 8] = ["source", "op", "ts_ms", "ts_us", "ts_ns", "transaction", "before", "after"];
    column.from.as_ref()?.strip_prefix('$').filter(|path| path.split('.').next().is_some_and(|it| FIELDS.contains(&it)))
}

/// The times of a Debezium event have their unit in their name.
pub(crate) fn imply_unit(column: &mut SourceColumn) {
    let implied = match in_event(column).and_then(|path| path.rsplit('.').next()) {
        _ if column.field.column_type != ColumnType::Timestamp || column.pattern.is_some() => None,
        Some("ts_ms") => Some(TimeUnit::Ms),
        Some("ts_us") => Some(TimeUnit::Us),
        Some("ts_ns") => Some(TimeUnit::Ns),
        _ => None,
    };
    column.unit = column.unit.or(implied);
}

impl RecordDecoder for Debezium {
    fn start(&mut self, sample: Sample<'_>, _: &mut BatchBuilder) -> Result<Poll<usize>, Fault> {
        json::read::check_start(sample).map_err(Fault::lasting)
    }

    fn record(&mut self, record: Record<'_>, rows: &mut BatchBuilder) -> Decoded {
        record.one_line(|line| self.decode(line, rows).map(drop))
    }
}

/// With whether every update has both halves.
struct Encoder(JsonRows, bool);

impl TextEncoder for Encoder {
    fn records<'a>(&'a self, batch: &'a Batch, rows: &'a [u32]) -> Records<'a> {
        let json = self.0.bind(&batch.columns);
        Records::new(rows, move |row, rest, out| {
            // Rows that are neighbours only because a partition left out those between them are no pair.
            let is_update = batch.change(row) == change::UPDATE_BEFORE
                && rest.first() == Some(&(row as u32 + 1))
                && batch.change(row + 1) == change::UPDATE_AFTER;
            *rest = &rest[usize::from(is_update)..];
            let (before, row) = (is_update.then_some(row), row + usize::from(is_update));
            _ = push_event(batch, before, row, self.1, out, |row, out| {
                json.push(row, out);
                Ok(())
            });
        })
    }
}

/// Appends the event of a row, with the first half of its update if it has one. Where the stream `retracts`, an
/// update-after alone adds a row and replaces none.
#[inline]
pub fn push_event(
    batch: &Batch,
    before: Option<usize>,
    row: usize,
    retracts: bool,
    out: &mut Vec<u8>,
    push_row: impl Fn(usize, &mut Vec<u8>) -> Result<(), String>,
) -> Result<(), String> {
    let (before, after, op) = match batch.change(row) {
        change::UPDATE_BEFORE | change::DELETE => (Some(row), None, b'd'),
        change::UPDATE_AFTER if before.is_some() || !retracts => (before, Some(row), b'u'),
        _ => (None, Some(row), b'c'),
    };
    for (lead, image) in [(&br#"{"before":"#[..], before), (br#","after":"#, after)] {
        out.extend_from_slice(lead);
        match image {
            Some(row) => push_row(row, out)?,
            None => out.extend_from_slice(b"null"),
        }
    }
    out.extend_from_slice(br#","op":""#);
    out.extend_from_slice(&[op, b'"', b'}']);
    Ok(())
}
