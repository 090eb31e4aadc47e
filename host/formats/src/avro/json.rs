//! Spells Avro as Kafka Connect spells the same value in JSON, so that one decoder reads Debezium's events in both.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use wasmill_api::text::push_json_string;

use super::frame::Frames;
use super::records::Refusal;
use super::schema::{Kind, Schema, TypeId};
use super::walk::{Walk, long};
use crate::ReadOptions;
use crate::decoding::room_bytes;
use crate::json::{push_comma, push_key};
use crate::messages::Unread;
use crate::registry::SchemaId;
use crate::value::meaning::Meanings;

/// Replaces `out` with the value at the start of `input`, and takes that. Of a record it spells the `wanted` fields.
pub fn spell(
    schema: &Schema,
    room_bytes: usize,
    input: &mut &[u8],
    wanted: impl Fn(&str) -> bool,
    out: &mut Vec<u8>,
) -> Result<(), Refusal> {
    let (mut walk, is_record) =
        (Walk::new(schema, input, room_bytes), matches!(schema.types[schema.root].kind, Kind::Record(_)));
    out.clear();
    out.extend(is_record.then_some(b'{'));
    for (name, id) in &schema.fields {
        let mut field = walk.rest;
        walk.value(*id, 0).map_err(Refusal::Frame)?;
        if walk.flaw.is_none() && (!is_record || wanted(name)) {
            if is_record {
                push_key(name, out);
            }
            value(schema, *id, &mut field, out).ok_or(Refusal::Frame("does not fit its schema"))?;
        }
    }
    out.extend(is_record.then_some(b'}'));
    *input = &input[input.len() - walk.rest.len()..];
    walk.flaw.map_or(Ok(()), |why| Err(Refusal::Value(why)))
}

fn counted<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = long(input).ok()?.try_into().ok()?;
    input.split_off(..length)
}

fn push_float(float: impl ryu::Float, out: &mut Vec<u8>) {
    match ryu::Buffer::new().format(float) {
        special @ ("NaN" | "inf" | "-inf") => push_json_string(&special.replace("inf", "Infinity"), out),
        number => out.extend_from_slice(number.as_bytes()),
    }
}

/// A walk has passed the value, so it is valid and within the limits.
fn value(schema: &Schema, id: TypeId, input: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    let index = |input: &mut &[u8]| usize::try_from(long(input).ok()?).ok();
    match &schema.types[id].kind {
        Kind::Null => out.extend_from_slice(b"null"),
        Kind::Boolean => write!(out, "{}", *input.split_off_first()? == 1).ok()?,
        Kind::Int | Kind::Long => out.extend_from_slice(itoa::Buffer::new().format(long(input).ok()?).as_bytes()),
        Kind::Float => push_float(f32::from_le_bytes(*input.split_off(..4)?.first_chunk()?), out),
        Kind::Double => push_float(f64::from_le_bytes(*input.split_off(..8)?.first_chunk()?), out),
        Kind::String => push_json_string(str::from_utf8(counted(input)?).ok()?, out),
        Kind::Bytes => push_json_string(&STANDARD.encode(counted(input)?), out),
        Kind::Fixed(size) => push_json_string(&STANDARD.encode(input.split_off(..*size)?), out),
        Kind::Enum(symbols) => push_json_string(symbols.get(index(input)?)?, out),
        Kind::Union(branches) => value(schema, *branches.get(index(input)?)?, input, out)?,
        Kind::Record(fields) => {
            out.push(b'{');
            for (name, id) in fields {
                push_key(name, out);
                value(schema, *id, input, out)?;
            }
            out.push(b'}');
        }
        kind @ (Kind::Array(items) | Kind::Map(items)) => {
            let is_map = matches!(kind, Kind::Map(_));
            out.push(if is_map { b'{' } else { b'[' });
            while let count @ (..=-1 | 1..) = long(input).ok()? {
                // A negative count is followed by the block's size.
                if count < 0 {
                    long(input).ok()?;
                }
                for _ in 0..count.unsigned_abs() {
                    if is_map {
                        push_key(str::from_utf8(counted(input)?).ok()?, out)
                    } else {
                        push_comma(out)
                    }
                    value(schema, *items, input, out)?;
                }
            }
            out.push(if is_map { b'}' } else { b']' });
        }
    }
    Some(())
}

/// Spells the keys or the values of one partition.
pub struct AsJson {
    frames: Frames,
    room_bytes: usize,
    last: Option<SchemaId>,
    text: Vec<u8>,
}

impl AsJson {
    pub fn new(frames: Frames, options: &ReadOptions) -> Self {
        Self { frames, room_bytes: room_bytes(options), last: None, text: Vec::new() }
    }

    /// The text, with the schema's meanings if that is another than the last one's. See [`Frames::open`] and [`spell`].
    pub fn spell(
        &mut self,
        bytes: &[u8],
        header: Option<&[u8]>,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<(&[u8], Option<Meanings>), Unread> {
        let (id, schema, mut rest) = self.frames.open(bytes, header)?;
        match spell(schema, self.room_bytes, &mut rest, wanted, &mut self.text) {
            Err(Refusal::Value(why) | Refusal::Frame(why)) => Err(id.refuse(why)),
            Ok(()) if !rest.is_empty() => Err(id.refuse("goes on after its schema has ended")),
            Ok(()) => Ok((&self.text, (self.last.replace(id) != Some(id)).then(|| schema.meanings()))),
        }
    }
}
