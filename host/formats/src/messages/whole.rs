//! Reads a message's whole key or value as one column.

use serde_json::value::RawValue;
use wasmill_api::{ColumnType, Fault, SourceColumn};

use super::{Message, MessageDecoding, Side, Unread};
use crate::Format;
use crate::avro::AsJson;
use crate::json::connect::Envelope;
use crate::json::read::push_value;
use crate::protobuf::Whole;
use crate::registry::is_framed;
use crate::value::Column;

/// What may lie around a key or a value that is one plain value.
pub enum Wrapping {
    None,
    Connect(Envelope),
    Avro(AsJson),
    Protobuf(Box<Whole>),
}

impl Wrapping {
    pub fn new(format: Format, decoding: &MessageDecoding<'_>, column: &SourceColumn) -> Result<Self, Fault> {
        Ok(match decoding.as_json(decoding.side) {
            _ if column.field.column_type == ColumnType::Bytes || format.sole_column.is_some() => Self::None,
            _ if let Some(whole) = Whole::new(decoding, column)? => Self::Protobuf(Box::new(whole)),
            Some(avro) => Self::Avro(avro),
            None => Self::Connect(Envelope::default()),
        })
    }

    #[inline]
    pub fn push(&mut self, side: Side, message: &dyn Message, column: &mut Column) -> Result<(), Unread> {
        let bytes = message.side(side);
        let (json, meanings) = match (self, bytes) {
            (Self::Connect(envelope), Some(bytes @ [b'{', ..])) => match envelope.open(bytes) {
                Some((payload, is_new)) if !matches!(payload, [b'{' | b'[', ..]) || column.column_type.is_nested() => {
                    (payload, is_new.then(|| envelope.meanings.clone()))
                }
                _ => return push_bytes(Some(bytes), column),
            },
            // Keys are often plain text beside values in Avro.
            (Self::Avro(avro), Some(bytes)) if is_framed(bytes, message.schema_id(side)) => {
                avro.spell(bytes, message.schema_id(side), |_| true)?
            }
            (Self::Protobuf(whole), Some(bytes)) => return whole.push(bytes, message.schema_id(side), column),
            _ => return push_bytes(bytes, column),
        };
        if let Some(meanings) = meanings {
            column.mean_nothing();
            meanings.iter().rev().for_each(|(path, meaning)| column.mean_at(path, *meaning));
        }
        if matches!(json, [b'{' | b'[', ..]) {
            return push_bytes(Some(json), column);
        }
        // The envelope's payload has only been cut out.
        let checked = serde_json::from_slice::<&RawValue>(json).map_err(|_| "is not JSON");
        Ok(checked.and_then(|_| push_value(column, json, &mut Vec::new())).map_err(|why| column.refusal(json, why))?)
    }
}

/// Bytes stay as they are, and for any other type they are its text.
#[inline]
pub fn push_bytes(bytes: Option<&[u8]>, column: &mut Column) -> Result<(), Unread> {
    let Some(bytes) = bytes else { return Ok(()) };
    let pushed = if column.column_type == ColumnType::Bytes { column.push_raw(bytes) } else { column.push_text(bytes) };
    Ok(pushed.map_err(|why| column.refusal(bytes, why))?)
}
