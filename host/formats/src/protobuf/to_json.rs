//! Spells the value of a field as JSON, for a `json` column. Its values are spelled as a sink spells their columns.

use wasmill_api::text::{push_date, push_json_string, push_timestamp};

use super::schema::{Field, Kind, Message, Role, Shape};
use super::wire::{Chain, Held, Level, Walk, Walked, refuse_field};
use crate::json::{push_comma, push_key};
use crate::value::scalar::Scalar;
use crate::value::time::MICROS_A_DAY;

/// Its one value is JSON's null.
pub const NULL_VALUE: &str = "google.protobuf.NullValue";

impl<'a> Walk<'a> {
    /// Appends one value.
    pub fn spell(&mut self, field: &Field, held: Held<'a>, out: &mut Vec<u8>) -> Walked<()> {
        let schema = self.schema;
        match (field.kind, schema.role(field.kind)) {
            (Kind::Enum(id), _) if schema.enums[id].name == NULL_VALUE => out.extend(b"null"),
            (Kind::Enum(id), _) => {
                self.scalar(field, held)?;
                push_json_string(schema.enums[id].spell(held.word as i32, &mut itoa::Buffer::new()), out);
            }
            (Kind::Message(id), Role::Plain | Role::Entry | Role::Wrapper | Role::Value | Role::Collection) => {
                self.spell_message(&schema.messages[id], held.chain, out)?;
            }
            _ => match self.scalar(field, held)? {
                Scalar::Time(micros, is_instant) => {
                    let micros =
                        i64::try_from(micros).map_err(|_| refuse_field(field, "is out of a timestamp's range"))?;
                    out.push(b'"');
                    if is_instant {
                        push_timestamp(micros, out)
                    } else {
                        push_date((micros / MICROS_A_DAY) as i32, out)
                    }
                    out.push(b'"');
                }
                scalar => scalar.push_json(out),
            },
        }
        // The text is paid for once it is whole, but must not grow past that meanwhile.
        if out.len() > self.room { self.spend(out.len()) } else { Ok(()) }
    }

    /// A field that is null is left out.
    fn spell_message(&mut self, message: &'a Message, chain: Chain, out: &mut Vec<u8>) -> Walked<()> {
        let level = self.enter(message, &message.all, chain)?;
        let (is_object, start) = (matches!(message.role, Role::Plain | Role::Entry), out.len());
        out.extend(is_object.then_some(b'{'));
        for (slot, field) in message.fields.iter().enumerate() {
            let chain = self.chain(level, slot);
            let held = if field.is_repeated() { Some(Held::default()) } else { self.value(field, chain)? };
            let Some(held) = held else { continue };
            if is_object {
                push_key(&field.name, out);
            }
            if field.is_repeated() { self.spell_items(field, chain, out)? } else { self.spell(field, held, out)? }
        }
        out.extend(is_object.then_some(b'}'));
        if out.len() == start {
            out.extend(b"null");
        }
        self.leave(level);
        Ok(())
    }

    /// Appends the values of a repeated field: an object for a map, and else an array.
    pub fn spell_items(&mut self, field: &Field, chain: Chain, out: &mut Vec<u8>) -> Walked<()> {
        let (mut items, [open, close]) =
            (self.items(field, chain)?, *if field.shape == Shape::Map { b"{}" } else { b"[]" });
        out.push(open);
        while let Some(held) = self.next_item(field, &mut items)? {
            push_comma(out);
            match (field.shape, field.kind) {
                (Shape::Map, Kind::Message(id)) => {
                    let entry = &self.schema.messages[id];
                    let level = self.enter(entry, &entry.all, held.chain)?;
                    self.spell_entry(entry, level, out)?;
                    self.leave(level);
                }
                _ => self.spell(field, held, out)?,
            }
        }
        out.push(close);
        Ok(())
    }

    fn spell_entry(&mut self, entry: &'a Message, level: Level, out: &mut Vec<u8>) -> Walked<()> {
        let (key, value) = (&entry.fields[0], &entry.fields[1]);
        let quote = (key.kind != Kind::String).then_some(b'"');
        out.extend(quote);
        self.spell(key, self.value(key, self.chain(level, 0))?.unwrap_or_default(), out)?;
        out.extend(quote.into_iter().chain(*b":"));
        self.spell(value, self.value(value, self.chain(level, 1))?.unwrap_or_default(), out)
    }
}
