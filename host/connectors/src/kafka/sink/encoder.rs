//! Spells some of a row's columns as a message's key, value or header. A new format is a variant here.

use arrow_array::ArrayRef;
use wasmill_api::text::{BoundRows, Cells, JsonRows};
use wasmill_api::{Fault, variable};
use wasmill_plan::{ColumnType, Field, Format};

use crate::avro::{AvroMessages, BoundAvro};

pub(super) enum Encoder {
    /// One column: strings and bytes as they are, and other types as text. Null is absent.
    Raw(ColumnType),
    /// An object. `debezium-json` puts such objects in an envelope.
    Json(JsonRows),
    /// A record, after the id of its schema.
    Avro(AvroMessages),
}

impl Encoder {
    pub fn new(format: Format, fields: &[Field]) -> Result<Self, Fault> {
        match (format, fields) {
            (Format::Raw, [only]) => Ok(Self::Raw(only.column_type)),
            (Format::Jsonl | Format::DebeziumJson, _) => Ok(Self::Json(JsonRows::new(fields))),
            _ => Err(Fault::refused(format!("these columns cannot be written to Kafka as `{}`", format.name()))),
        }
    }

    /// Does what may wait for a server. It must come before any row.
    pub fn register(&self) -> Result<(), Fault> {
        if let Self::Avro(avro) = self { avro.register() } else { Ok(()) }
    }

    /// `columns` are those of the fields that it was made for.
    pub fn bind<'a>(&'a self, columns: &'a [ArrayRef]) -> Bound<'a> {
        match self {
            Self::Json(json) => Bound::Json(json.bind(columns)),
            Self::Avro(avro) => Bound::Avro(avro.bind(columns)),
            &Self::Raw(column_type) => Bound::Raw(Cells::new(column_type, &columns[0]), variable(&columns[0])),
        }
    }
}

/// An encoder with the columns of one batch.
pub(super) enum Bound<'a> {
    /// With the offsets and data of a column of strings or bytes.
    Raw(Cells<'a>, Option<(&'a [i32], &'a [u8])>),
    Json(BoundRows<'a>),
    Avro(Result<BoundAvro<'a>, String>),
}

impl Bound<'_> {
    /// Whether the row has no bytes at all, which is not the same as zero bytes.
    #[inline]
    pub fn is_absent(&self, row: usize) -> bool {
        matches!(self, Self::Raw(cells, _) if cells.is_null(row))
    }

    /// Appends a row that is not absent. An error rejects the row, and must not quote it.
    #[inline]
    pub fn push(&self, row: usize, out: &mut Vec<u8>) -> Result<(), String> {
        match self {
            Self::Raw(_, Some((ends, data))) => {
                out.extend_from_slice(&data[ends[row] as usize..ends[row + 1] as usize])
            }
            Self::Raw(cells, None) => cells.push_plain(row, out),
            Self::Json(json) => json.push(row, out),
            Self::Avro(rows) => rows.as_ref().map_err(String::clone)?.push(row, out)?,
        }
        Ok(())
    }
}
