//! A JSON object on each line, or in each message.

pub mod connect;
pub(crate) mod infer;
pub(crate) mod nested;
pub(crate) mod read;

use std::task::Poll;

use arrow_array::ArrayRef;
use wasmill_api::text::{JsonRows, push_json_string};
use wasmill_api::{Batch, Fault};

pub use self::read::{Json, syntax_error};
use crate::avro::AsJson;
use crate::messages::{Bound, FieldReader, Message, MessageDecoding, MessageEncoder, Side, Unread};
use crate::registry::FRAME_BYTES;
use crate::text::{BOM, Decoded, Record, RecordDecoder, Sample};
use crate::value::BatchBuilder;
use crate::{Format, Reader, Records, Spec, TextEncoder, Writer};

impl Format {
    pub const JSONL: Self = Self(&Spec {
        name: "jsonl",
        message_name: Some("json"),
        number: 1,
        extensions: &["jsonl", "ndjson", "json"],
        is_divisible: true,
        reader: Some(Reader::Text(|_, it| Ok(Box::new(Json::new(&it.columns, !it.options.names_envelope)?)))),
        infer: Some(|file, decoding| infer::columns(file, Self::JSONL, decoding)),
        writer: Some(Writer::Text(|layout| Box::new(JsonRows::new(&layout.schema)))),
        decoder: Some(fields),
        encoder: Some(|encoding| Ok(Box::new(JsonRows::new(encoding.fields)))),
        ..Spec::NONE
    });
}

impl RecordDecoder for Json {
    fn start(&mut self, sample: Sample<'_>, _: &mut BatchBuilder) -> Result<Poll<usize>, Fault> {
        read::check_start(sample).map_err(Fault::lasting)
    }

    fn record(&mut self, record: Record<'_>, rows: &mut BatchBuilder) -> Decoded {
        record.one_line(|line| self.decode(line, rows))
    }
}

impl TextEncoder for JsonRows {
    fn records<'a>(&'a self, batch: &'a Batch, rows: &'a [u32]) -> Records<'a> {
        let json = self.bind(&batch.columns);
        Records::new(rows, move |row, _, out| json.push(row, out))
    }
}

impl MessageEncoder for JsonRows {
    fn bind<'a>(&'a self, columns: &'a [ArrayRef]) -> Bound<'a> {
        let json = self.bind(columns);
        Bound::new(None, move |row, out| {
            json.push(row, out);
            Ok(())
        })
    }
}

struct Fields {
    side: Side,
    json: Json,
    rows: BatchBuilder,
    /// Present if the side is Avro, and is read as the JSON that it stands for.
    avro: Option<AsJson>,
}

pub(crate) fn fields(decoding: &MessageDecoding<'_>) -> Result<Box<dyn FieldReader>, Fault> {
    let &MessageDecoding { side, columns, options, .. } = decoding;
    let opens = !if side == Side::Key { options.names_key_envelope } else { options.names_envelope };
    let (json, rows) = (Json::new(columns, opens)?, BatchBuilder::new(columns, options)?);
    Ok(Box::new(Fields { side, json, rows, avro: decoding.as_json(side) }))
}

impl FieldReader for Fields {
    fn push(&mut self, message: &dyn Message, bytes: Option<&[u8]>, _: bool) -> Result<usize, (Side, Unread)> {
        let Self { side, json, rows, avro } = self;
        let pushed = match (bytes, avro) {
            (None, _) => {
                rows.end_row();
                Ok(())
            }
            (Some(bytes), None) => unwrapped(bytes).and_then(|text| json.decode(text, rows)).map_err(Unread::Bad),
            (Some(bytes), Some(avro)) => {
                avro.spell(bytes, message.schema_id(*side), |_| true).and_then(|(text, meanings)| {
                    meanings.iter().for_each(|meanings| json.mean(meanings, None, &mut rows.columns));
                    Ok(json.decode(text, rows)?)
                })
            }
        };
        pushed.map(|()| 1).map_err(|unread| (*side, unread))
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
}

/// JSON without a byte order mark, or the schema's id that Confluent's JSON serializer puts first.
#[inline]
pub(crate) fn unwrapped(bytes: &[u8]) -> Result<&[u8], String> {
    match bytes {
        [0, _, _, _, _, b'{', ..] => Ok(&bytes[FRAME_BYTES..]),
        [0, ..] => {
            Err("the line is not JSON; if it is Avro or Protobuf, set `format` and `schema-registry`".to_owned())
        }
        _ => Ok(bytes.strip_prefix(BOM).unwrap_or(bytes)),
    }
}

/// Appends what comes before an item of the array or object that `out` ends in.
pub(crate) fn push_comma(out: &mut Vec<u8>) {
    if !matches!(out.last(), Some(b'{' | b'[')) {
        out.push(b',');
    }
}

pub(crate) fn push_key(name: &str, out: &mut Vec<u8>) {
    push_comma(out);
    push_json_string(name, out);
    out.push(b':');
}
