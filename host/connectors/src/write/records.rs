//! The text formats, in which a record ends with a line feed.

use arrow_array::BinaryArray;
use arrow_array::cast::AsArray;
use wasmill_api::text::{BoundRows, Cells, JsonRows};
use wasmill_api::{Batch, change};
use wasmill_plan::{ColumnType, Format};

use super::changes::Layout;
use super::csv::Csv;

/// How much text is gathered before it is passed on.
pub(super) const CHUNK_BYTES: usize = 64 << 10;

/// A text format for one schema.
pub(super) enum TextFormat {
    Jsonl(JsonRows),
    /// With the `op` of an update-after that comes alone.
    Debezium(JsonRows, u8),
    Csv(Csv),
    Lines(ColumnType),
}

impl TextFormat {
    /// Absent for Parquet.
    pub fn new(layout: &Layout) -> Option<Self> {
        Some(match layout.format {
            Format::Jsonl => Self::Jsonl(JsonRows::new(&layout.schema)),
            Format::DebeziumJson => {
                Self::Debezium(JsonRows::new(&layout.schema), if layout.retracts { b'c' } else { b'u' })
            }
            Format::Csv | Format::ExcelCsv => {
                Self::Csv(Csv { schema: layout.schema.clone(), for_spreadsheets: layout.format == Format::ExcelCsv })
            }
            Format::Lines => Self::Lines(layout.schema[0].column_type),
            Format::Parquet | Format::Avro | Format::Raw => return None,
        })
    }

    /// Appends what comes before the first record.
    pub fn push_header(&self, out: &mut Vec<u8>) {
        if let Self::Csv(csv) = self {
            csv.push_header(out);
        }
    }

    /// The records of some rows of a batch that has passed a [`super::sieve::Sieve`]. `rows` ascends.
    pub fn records<'a>(&'a self, batch: &'a Batch, rows: &'a [u32]) -> Records<'a> {
        let columns = &batch.columns;
        let spelling = match self {
            Self::Jsonl(json) => Spelling::Jsonl(json.bind(columns)),
            Self::Debezium(json, lone_op) => Spelling::Debezium(json.bind(columns), batch, *lone_op),
            Self::Csv(csv) => Spelling::Csv(csv, Cells::all(&csv.schema, columns)),
            Self::Lines(kind) => Spelling::Lines(Cells::new(*kind, &columns[0]), columns[0].as_binary_opt()),
        };
        Records { spelling, rows }
    }
}

/// Rows that are still to be spelled.
pub(super) struct Records<'a> {
    spelling: Spelling<'a>,
    rows: &'a [u32],
}

enum Spelling<'a> {
    Jsonl(BoundRows<'a>),
    Debezium(BoundRows<'a>, &'a Batch, u8),
    Csv(&'a Csv, Vec<Cells<'a>>),
    Lines(Cells<'a>, Option<&'a BinaryArray>),
}

impl Records<'_> {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Appends one record if any is left, then more until `out` holds `enough_bytes`.
    pub fn fill(&mut self, enough_bytes: usize, out: &mut Vec<u8>) {
        while let Some(&row) = self.rows.split_off_first() {
            match &self.spelling {
                Spelling::Jsonl(json) => json.push(row as usize, out),
                Spelling::Debezium(json, batch, lone_op) => push_event(json, batch, *lone_op, row, &mut self.rows, out),
                Spelling::Csv(csv, columns) => csv.push_row(columns, row as usize, out),
                Spelling::Lines(_, Some(raw)) => out.extend_from_slice(raw.value(row as usize)),
                Spelling::Lines(cells, None) => cells.push_plain(row as usize, out),
            }
            out.push(b'\n');
            if out.len() >= enough_bytes {
                break;
            }
        }
    }
}

/// Takes the next row from `rest` too, if it is the other half of an update.
fn push_event(json: &BoundRows<'_>, batch: &Batch, lone_op: u8, row: u32, rest: &mut &[u32], out: &mut Vec<u8>) {
    let next = row + 1;
    let (before, after, op) = match batch.change(row as usize) {
        change::INSERT => (None, Some(row), b'c'),
        change::UPDATE_AFTER => (None, Some(row), lone_op),
        // Rows that are neighbours only because a partition left out those between them are no pair.
        change::UPDATE_BEFORE if rest.first() == Some(&next) && batch.change(next as usize) == change::UPDATE_AFTER => {
            *rest = &rest[1..];
            (Some(row), Some(next), b'u')
        }
        _ => (Some(row), None, b'd'),
    };
    for (lead, image) in [(&br#"{"before":"#[..], before), (br#","after":"#, after)] {
        out.extend_from_slice(lead);
        match image {
            Some(row) => json.push(row as usize, out),
            None => out.extend_from_slice(b"null"),
        }
    }
    out.extend_from_slice(br#","op":""#);
    out.extend_from_slice(&[op, b'"', b'}']);
}
