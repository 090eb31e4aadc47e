//! What the bits of a value mean, by the type of its field.

use super::schema::{Field, Kind, MessageId, Role};
use super::wire::{Chain, Held, Walk, Walked, refuse_field, unzigzag};
use crate::value::scalar::Scalar;
use crate::value::time::MICROS_A_DAY;

impl<'a> Walk<'a> {
    /// A value that is not a message, or one that stands for a time or a decimal. An enum is its number.
    #[inline(always)]
    pub fn scalar(&mut self, field: &Field, held: Held<'a>) -> Walked<Scalar<'a>> {
        let word = held.word;
        // The libraries cut what a writer with a wider type has sent, which would be a wrong value.
        let narrow = |fits: bool| if fits { Ok(()) } else { Err(refuse_field(field, "has more than 32 bits")) };
        let is_short = word <= u32::MAX.into();
        Ok(Scalar::Integer(match field.kind {
            Kind::Int64 | Kind::Sfixed64 => (word as i64).into(),
            Kind::Sint64 => unzigzag(word).into(),
            Kind::Uint64 | Kind::Fixed64 | Kind::Fixed32 => word.into(),
            Kind::Int32 | Kind::Sfixed32 | Kind::Enum(_) => {
                narrow(is_short || i32::try_from(word as i64).is_ok()).map(|()| (word as i32).into())?
            }
            Kind::Sint32 => narrow(is_short).map(|()| unzigzag(word).into())?,
            Kind::Uint32 => narrow(is_short).map(|()| word.into())?,
            Kind::Bool => return Ok(Scalar::Bool(word != 0)),
            Kind::Float => return Ok(Scalar::Float(f32::from_bits(word as u32).into())),
            Kind::Double => return Ok(Scalar::Float(f64::from_bits(word))),
            Kind::Bytes => return Ok(Scalar::Bytes(held.bytes)),
            Kind::String => {
                let text = simdutf8::basic::from_utf8(held.bytes);
                return text.map(Scalar::Text).map_err(|_| refuse_field(field, "is not UTF-8 text"));
            }
            Kind::Message(id) => return self.known(field, id, held.chain),
        }))
    }

    fn known(&mut self, field: &Field, id: MessageId, chain: Chain) -> Walked<Scalar<'a>> {
        let message = &self.schema.messages[id];
        let level = self.enter(message, &message.all, chain)?;
        let word = |slot: usize| self.last_word(level, slot);
        let scalar = match message.role {
            Role::Timestamp => timestamp(word(0) as i64, word(1)),
            Role::Date => date([0, 1, 2].map(|slot| word(slot) as i64)),
            _ => decimal(self.bytes(word(0)), word(2) as i32),
        };
        self.leave(level);
        scalar.map_err(|why| refuse_field(field, why))
    }
}

fn timestamp(seconds: i64, nanos: u64) -> Result<Scalar<'static>, &'static str> {
    let micros = (nanos < 1_000_000_000).then_some(nanos / 1000).ok_or("has nanos outside 0 to 999,999,999")?;
    Ok(Scalar::Time(i128::from(seconds) * 1_000_000 + i128::from(micros), true))
}

fn date([year, month, day]: [i64; 3]) -> Result<Scalar<'static>, &'static str> {
    let days = (1..=9999).contains(&year).then(|| wasmill_api::calendar::days(year, month, day)).flatten();
    Ok(Scalar::Time((days.ok_or("is not a whole date that exists; read it as a struct")? * MICROS_A_DAY).into(), false))
}

/// `bytes` are big-endian, in two's complement.
fn decimal(bytes: &[u8], scale: i32) -> Result<Scalar<'static>, &'static str> {
    let sign = if bytes.first().is_some_and(|&first| first >= 0x80) { -1_i128 } else { 0 };
    let unscaled = bytes.iter().try_fold(sign, |sum, &byte| Some(sum.checked_mul(256)? | i128::from(byte)));
    let scaled = unscaled.and_then(|unscaled| match scale {
        0.. => Some(Scalar::Decimal(unscaled, scale.try_into().ok()?)),
        _ => Some(Scalar::Decimal(unscaled.checked_mul(10_i128.checked_pow(scale.unsigned_abs())?)?, 0)),
    });
    scaled.ok_or("is a decimal of more than 38 digits; read it as a struct")
}
