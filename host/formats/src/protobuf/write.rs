//! Puts values on the wire, as Google's libraries would.

use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};
use wasmill_api::calendar;

use super::schema::{Field, Kind, Role, Schema, Shape};
use super::wire::zigzag;
use crate::names::quote;
use crate::value::number;
use crate::value::scalar::Scalar;
use crate::value::time::MICROS_A_DAY;

/// Of the years 1 to 9999, which is all that Google's types hold.
const DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;

/// An error does not quote the row.
pub type Written = Result<(), String>;

#[cold]
pub fn unfit(schema: &Schema, field: &Field) -> String {
    format!("a value does not fit the field {}, of {}", quote(&field.name), schema.field_type_name(field))
}

/// Appends nothing for a field that has no value, if a reader would not take that for another.
#[inline]
pub fn push_null(field: &Field) -> Written {
    match field.shape {
        Shape::Optional | Shape::Repeated | Shape::Packed | Shape::Map => Ok(()),
        Shape::Required => Err(format!("the field {} cannot hold a null", quote(&field.name))),
        Shape::Implicit => {
            Err(format!("the field {} cannot hold a null, since it is not `optional`", quote(&field.name)))
        }
    }
}

#[cold]
pub fn two_members(first: &Field, second: &Field) -> String {
    format!(
        "the fields {} and {} are of one oneof, so only one may have a value",
        quote(&first.name),
        quote(&second.name)
    )
}

/// Appends what `push` does, after its length.
#[inline]
pub fn push_counted<T>(out: &mut Vec<u8>, push: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    out.push(0);
    let start = out.len();
    let pushed = push(out);
    let length = out.len() - start;
    let more = encoded_len_varint(length as u64) - 1;
    if more > 0 {
        out.resize(out.len() + more, 0);
        out.copy_within(start..start + length, start + more);
    }
    encode_varint(length as u64, &mut &mut out[start - 1..]);
    pushed
}

/// Appends a field whose message, or text, `push` appends.
#[inline]
pub fn push_nested(field: &Field, out: &mut Vec<u8>, push: impl FnOnce(&mut Vec<u8>) -> Written) -> Written {
    encode_key(field.number, field.wire, out);
    if field.wire == WireType::StartGroup {
        return push(out).map(|()| encode_key(field.number, WireType::EndGroup, out));
    }
    push_counted(out, push)
}

/// Appends a packed field whose values `push` appends, unless there are none.
pub fn push_packed(field: &Field, out: &mut Vec<u8>, push: impl FnOnce(&mut Vec<u8>) -> Written) -> Written {
    let start = out.len();
    encode_key(field.number, WireType::LengthDelimited, out);
    let empty = out.len() + 1;
    push_counted(out, push)?;
    if out.len() == empty {
        out.truncate(start);
    }
    Ok(())
}

/// Appends a field with one value, unless that goes without saying. In a packed field it is the bare value.
#[inline(always)]
pub fn push_scalar(schema: &Schema, field: &Field, value: Scalar<'_>, out: &mut Vec<u8>) -> Written {
    let (word, bytes) = match (field.kind, value) {
        (Kind::Message(_), _) => {
            let role = schema.role(field.kind);
            return push_nested(field, out, |out| push_known(role, value, out).ok_or_else(|| unfit(schema, field)));
        }
        (Kind::String, Scalar::Text(text)) => (text.len() as u64, text.as_bytes()),
        (Kind::String | Kind::Bytes, Scalar::Bytes(bytes)) => (bytes.len() as u64, bytes),
        (kind, _) => (word(schema, kind, value).ok_or_else(|| unfit(schema, field))?, &[][..]),
    };
    match field.shape {
        Shape::Implicit if word == 0 => return Ok(()),
        Shape::Packed => {}
        _ => encode_key(field.number, field.wire, out),
    }
    match field.wire {
        WireType::SixtyFourBit => out.extend(word.to_le_bytes()),
        WireType::ThirtyTwoBit => out.extend((word as u32).to_le_bytes()),
        _ => encode_varint(word, out),
    }
    if !bytes.is_empty() {
        out.extend_from_slice(bytes);
    }
    Ok(())
}

/// A number as it is on the wire. Only a float is rounded.
#[inline(always)]
fn word(schema: &Schema, kind: Kind, value: Scalar<'_>) -> Option<u64> {
    let integer = match (kind, value) {
        (Kind::Float | Kind::Double, _) => return float(kind, value),
        (Kind::Bool, Scalar::Bool(value)) => return Some(value.into()),
        (Kind::Enum(id), Scalar::Text(name)) => {
            schema.enums[id].numbers.get(name).copied().or_else(|| name.parse().ok())?.into()
        }
        (_, Scalar::Integer(value)) => value,
        (_, Scalar::Decimal(unscaled, scale)) => {
            10_i128.checked_pow(scale.into()).filter(|unit| unscaled % unit == 0).map(|unit| unscaled / unit)?
        }
        _ => return None,
    };
    Some(match kind {
        Kind::Int64 | Kind::Sfixed64 => i64::try_from(integer).ok()? as u64,
        Kind::Int32 | Kind::Sfixed32 | Kind::Enum(_) => i32::try_from(integer).ok()? as u64,
        Kind::Sint64 => zigzag(integer.try_into().ok()?),
        Kind::Sint32 => zigzag(i32::try_from(integer).ok()?.into()),
        Kind::Uint64 | Kind::Fixed64 => integer.try_into().ok()?,
        Kind::Uint32 | Kind::Fixed32 => u32::try_from(integer).ok()?.into(),
        Kind::Bool | Kind::Float | Kind::Double | Kind::String | Kind::Bytes | Kind::Message(_) => return None,
    })
}

fn float(kind: Kind, value: Scalar<'_>) -> Option<u64> {
    let float = match value {
        Scalar::Float(value) => value,
        Scalar::Integer(value) => value as f64,
        // By its text, since a division would round twice.
        Scalar::Decimal(unscaled, scale) => {
            use std::io::Write;
            let mut text = std::io::Cursor::new([0; 48]);
            write!(text, "{unscaled}e-{scale}").ok()?;
            number::float(&text.get_ref()[..text.position() as usize]).ok()?
        }
        _ => return None,
    };
    match kind {
        Kind::Double => Some(float.to_bits()),
        _ => (float.is_finite() == (float as f32).is_finite()).then(|| (float as f32).to_bits().into()),
    }
}

/// Appends the fields of a message that stands for a time or a decimal.
fn push_known(role: Role, value: Scalar<'_>, out: &mut Vec<u8>) -> Option<()> {
    let numbers: [i64; 3] = match (role, value) {
        (Role::Timestamp | Role::Date, Scalar::Time(micros, _)) => {
            let micros = i64::try_from(micros).ok().filter(|micros| DAYS.contains(&micros.div_euclid(MICROS_A_DAY)))?;
            if role == Role::Timestamp {
                [micros.div_euclid(1_000_000), micros.rem_euclid(1_000_000) * 1000, 0]
            } else {
                let (year, month, day) = calendar::date(micros.div_euclid(MICROS_A_DAY));
                (micros % MICROS_A_DAY == 0).then_some([year, month.into(), day.into()])?
            }
        }
        (Role::Decimal, _) => {
            let (unscaled, scale) = match value {
                Scalar::Decimal(unscaled, scale) => (unscaled, scale),
                Scalar::Integer(value) => (value, 0),
                Scalar::Text(text) => decimal(text.as_bytes())?,
                _ => return None,
            };
            let bytes = &unscaled.to_be_bytes()[16 - number::signed_bytes(unscaled)..];
            encode_key(1, WireType::LengthDelimited, out);
            push_counted(out, |out| out.extend_from_slice(bytes));
            [0, unscaled.unsigned_abs().checked_ilog10().map_or(1, |log| log + 1).into(), scale.into()]
        }
        _ => return None,
    };
    for (value, number) in numbers.into_iter().zip(1..).filter(|(value, _)| *value != 0) {
        encode_key(number, WireType::Varint, out);
        encode_varint(value as u64, out);
    }
    Some(())
}

/// The digits of a number, and as many places as it is spelled with or needs.
pub fn decimal(text: &[u8]) -> Option<(i128, u8)> {
    let spelled = memchr::memchr(b'.', text).map_or(0, |point| number::digits(&text[point + 1..]).0.len());
    let at_scale = |scale: u8| match number::scaled(text, scale.into()) {
        Ok((_, false)) => None,
        scaled => Some(scaled.ok().map(|(unscaled, _)| (unscaled, scale))),
    };
    (spelled.try_into().ok()?..=u8::MAX).find_map(at_scale)?
}
