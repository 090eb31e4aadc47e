//! Writes the value of a `json` column into a field. It takes what [`super::to_json`] gives.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use jiter::{Jiter, JiterError, Peek};

use super::schema::{Field, Kind, MAX_DEPTH, Message, Role, Schema, Shape};
use super::to_json::NULL_VALUE;
use super::write::{Written, decimal, push_nested, push_null, push_packed, push_scalar, two_members, unfit};
use crate::names::quote;
use crate::value::number::{self, Mark};
use crate::value::scalar::Scalar;
use crate::value::time::Times;

/// What one value leaves for the next, so that none allocates.
#[derive(Default)]
pub struct Scratch {
    tape: Vec<u8>,
    bytes: Vec<u8>,
    /// For each field of the objects that are open, whether it has had a value.
    given: Vec<bool>,
}

struct Writer<'a> {
    schema: &'a Schema,
    times: &'a Times,
    json: Jiter<'a>,
    scratch: &'a mut Scratch,
    depth: usize,
}

pub fn push_json(
    schema: &Schema,
    times: &Times,
    field: &Field,
    json: &[u8],
    scratch: &mut Scratch,
    out: &mut Vec<u8>,
) -> Written {
    scratch.given.clear();
    let json = Jiter::with_tape(json, std::mem::take(&mut scratch.tape));
    let mut writer = Writer { schema, times, json, scratch, depth: 1 };
    let written = writer.field(field, out);
    writer.scratch.tape = writer.json.into_tape();
    written
}

fn not_json(_: JiterError) -> String {
    "a json value is not valid JSON".into()
}

impl Writer<'_> {
    /// Appends the next value as all of a field.
    fn field(&mut self, field: &Field, out: &mut Vec<u8>) -> Written {
        match (self.json.peek().map_err(not_json)?, field.shape, field.kind) {
            (_, Shape::Implicit | Shape::Optional | Shape::Required, _) => self.value(field, out),
            (Peek::Null, ..) => self.json.known_null().map_err(not_json),
            (Peek::Object, Shape::Map, Kind::Message(id)) => self.entries(field, &self.schema.messages[id], out),
            (Peek::Array, Shape::Packed, _) => push_packed(field, out, |out| self.items(field, out)),
            (Peek::Array, ..) => self.items(field, out),
            _ => Err(unfit(self.schema, field)),
        }
    }

    fn items(&mut self, field: &Field, out: &mut Vec<u8>) -> Written {
        let mut next = self.json.known_array().map_err(not_json)?;
        while next.is_some() {
            self.value(field, out)?;
            next = self.json.array_step().map_err(not_json)?;
        }
        Ok(())
    }

    fn entries(&mut self, field: &Field, entry: &Message, out: &mut Vec<u8>) -> Written {
        let (schema, key_field) = (self.schema, &entry.fields[0]);
        for is_first in std::iter::once(true).chain(std::iter::repeat(false)) {
            let mut has_ended = false;
            let start = out.len();
            push_nested(field, out, |out| {
                let key = if is_first { self.json.known_object() } else { self.json.next_key() };
                let key = match (key.map_err(not_json)?, key_field.kind) {
                    (None, _) => {
                        has_ended = true;
                        return Ok(());
                    }
                    (Some(text), Kind::String) => Some(Scalar::Text(text)),
                    (Some(text), Kind::Bool) => text.parse().ok().map(Scalar::Bool),
                    (Some(text), _) => text.parse().ok().map(Scalar::Integer),
                };
                push_scalar(schema, key_field, key.ok_or_else(|| unfit(schema, field))?, out)?;
                self.deeper(|writer| writer.value(&entry.fields[1], out))
            })?;
            if has_ended {
                out.truncate(start);
                break;
            }
        }
        Ok(())
    }

    fn deeper(&mut self, write: impl FnOnce(&mut Self) -> Written) -> Written {
        if self.depth == MAX_DEPTH {
            return Err(format!("a json value would be nested more than {MAX_DEPTH} messages deep"));
        }
        self.depth += 1;
        write(self).map(|()| self.depth -= 1)
    }

    /// Appends the next value as one of a field's.
    fn value(&mut self, field: &Field, out: &mut Vec<u8>) -> Written {
        let (schema, peek) = (self.schema, self.json.peek().map_err(not_json)?);
        let (message, role) = match field.kind {
            Kind::Enum(id) if peek == Peek::Null && schema.enums[id].name == NULL_VALUE => {
                self.json.known_null().map_err(not_json)?;
                return push_scalar(schema, field, Scalar::Integer(0), out);
            }
            kind if peek == Peek::Null && schema.role(kind) != Role::Value => {
                self.json.known_null().map_err(not_json)?;
                return if field.is_repeated() { push_null(&field.item()) } else { push_null(field) };
            }
            Kind::Message(id) => (&schema.messages[id], schema.messages[id].role),
            _ => return self.scalar(field, peek, out),
        };
        let place = match (role, peek) {
            (Role::Timestamp | Role::Date | Role::Decimal, _) => return self.scalar(field, peek, out),
            (Role::Plain | Role::Entry, Peek::Object) => {
                return push_nested(field, out, |out| self.deeper(|writer| writer.object(message, out)));
            }
            (Role::Plain | Role::Entry, _) => return Err(unfit(schema, field)),
            (Role::Wrapper | Role::Collection, _) | (Role::Value, Peek::Null) => 0,
            (Role::Value, Peek::String) => 2,
            (Role::Value, Peek::True | Peek::False) => 3,
            (Role::Value, Peek::Object) => 4,
            (Role::Value, Peek::Array) => 5,
            (Role::Value, _) => 1,
        };
        push_nested(field, out, |out| self.deeper(|writer| writer.field(&message.fields[place], out)))
    }

    fn object(&mut self, message: &Message, out: &mut Vec<u8>) -> Written {
        let (fields, base) = (&message.fields, self.scratch.given.len());
        self.scratch.given.resize(base + fields.len(), false);
        let mut key = self.json.known_object().map_err(not_json)?;
        while let Some(name) = key {
            let place = *message
                .places
                .get(name)
                .ok_or_else(|| format!("a json value has a field that {} lacks", message.name))?;
            let (field, start) = (&fields[place], out.len());
            self.field(field, out)?;
            let given = &mut self.scratch.given[base..];
            if given[place] {
                return Err(format!("a json value has the field {} twice", quote(&field.name)));
            }
            let rival = |&other: &usize| given[other] && fields[other].oneof == field.oneof;
            if let Some(other) =
                field.oneof.filter(|_| out.len() > start).and_then(|first| (first..fields.len()).find(rival))
            {
                return Err(two_members(&fields[other], field));
            }
            given[place] = out.len() > start;
            key = self.json.next_key().map_err(not_json)?;
        }
        let mut given = fields.iter().zip(self.scratch.given.drain(base..));
        given
            .find(|(field, is_given)| field.shape == Shape::Required && !is_given)
            .map_or(Ok(()), |(field, _)| push_null(field))
    }

    fn scalar(&mut self, field: &Field, peek: Peek, out: &mut Vec<u8>) -> Written {
        let (schema, is_float) = (self.schema, matches!(field.kind, Kind::Float | Kind::Double));
        let number = |text: &[u8]| match is_float {
            true => number::float(text).ok().map(Scalar::Float),
            false => decimal(text).map(|(unscaled, scale)| Scalar::Decimal(unscaled, scale)),
        };
        let value = match peek {
            Peek::True | Peek::False => Some(Scalar::Bool(self.json.known_bool(peek).map_err(not_json)?)),
            Peek::Array | Peek::Object => None,
            Peek::String => {
                let (text, bytes) = (self.json.known_str().map_err(not_json)?, &mut self.scratch.bytes);
                match (field.kind, schema.role(field.kind)) {
                    (Kind::String | Kind::Enum(_), _) => Some(Scalar::Text(text)),
                    (Kind::Bytes, _) => {
                        bytes.clear();
                        STANDARD_PAD_INDIFFERENT.decode_vec(text, bytes).ok().map(|()| Scalar::Bytes(bytes))
                    }
                    (_, Role::Timestamp | Role::Date) => {
                        self.times.parse(text.as_bytes(), Mark::Unstated).ok().map(|it| Scalar::Time(it.into(), true))
                    }
                    // Google's own JSON has the integers of 64 bits in quotes.
                    _ => number(text.as_bytes()),
                }
            }
            _ => number(self.json.known_number_bytes(peek).map_err(not_json)?),
        };
        push_scalar(schema, field, value.ok_or_else(|| unfit(schema, field))?, out)
    }
}
