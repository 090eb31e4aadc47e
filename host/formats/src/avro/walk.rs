//! Walks a record's bytes, to find where it ends and that it is safe to decode.

use super::schema::{Kind, Logical, MAX_DEPTH, Schema, TypeId};
use crate::decoding::VALUE_BYTES;

/// It completes a sentence that starts with "the record".
pub type Why = &'static str;

const CUT_SHORT: Why = "ends before its schema does";
const TOO_LARGE: Why = "would decode to more than 16 times `max-record-size`; raise that";

pub struct Walk<'a> {
    schema: &'a Schema,
    pub rest: &'a [u8],
    /// What the record may still cost once it is decoded. Values without bytes cost too, so it also bounds time.
    pub room: usize,
    /// The first value that is not valid, though its end can be told.
    pub flaw: Option<Why>,
    /// How many bytes follow each value that has none here, but a zero byte in the plain schema.
    pub gaps: Vec<usize>,
}

/// Takes a zigzag number off the start of `bytes`.
#[inline]
pub fn long(bytes: &mut &[u8]) -> Result<i64, Why> {
    let mut bits = 0;
    for (index, &byte) in bytes.iter().enumerate() {
        if index == 9 && byte > 1 {
            return Err("has a number of more than 64 bits");
        }
        bits |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Ok((bits >> 1) as i64 ^ -((bits & 1) as i64));
        }
    }
    Err(CUT_SHORT)
}

impl<'a> Walk<'a> {
    pub fn new(schema: &'a Schema, bytes: &'a [u8], room: usize) -> Self {
        Self { schema, rest: bytes, room, flaw: None, gaps: Vec::new() }
    }

    /// Passes one value. After an error, where it ends is not known.
    pub fn value(&mut self, id: TypeId, depth: usize) -> Result<(), Why> {
        if depth > MAX_DEPTH {
            return Err("is nested more than 64 levels deep");
        }
        self.spend(VALUE_BYTES)?;
        let schema = self.schema;
        match &schema.types[id].kind {
            Kind::Null if depth > 0 => self.gaps.push(self.rest.len()),
            Kind::Fixed(0) => self.gaps.push(self.rest.len()),
            Kind::Null => {}
            Kind::Boolean => {
                let byte = self.take(1)?[0];
                self.check(byte < 2, "has a boolean that is neither 0 nor 1");
            }
            Kind::Int => {
                let number = long(&mut self.rest)?;
                self.check(i32::try_from(number).is_ok(), "has an int of more than 32 bits");
            }
            Kind::Long => _ = long(&mut self.rest)?,
            Kind::Float => _ = self.take(4)?,
            Kind::Double => _ = self.take(8)?,
            Kind::String => self.string()?,
            Kind::Bytes => {
                let bytes = self.counted()?;
                self.check_decimal(id, bytes);
            }
            Kind::Fixed(size) => {
                let bytes = self.take(*size)?;
                self.check_decimal(id, bytes);
            }
            Kind::Enum(symbols) => match self.choose(symbols)? {
                Some(symbol) => self.spend(symbol.len())?,
                None => self.check(false, "has a symbol that its enum lacks"),
            },
            Kind::Array(items) => self.blocks(|walk| walk.value(*items, depth + 1))?,
            Kind::Map(values) => self.blocks(|walk| walk.string().and_then(|()| walk.value(*values, depth + 1)))?,
            Kind::Union(branches) => {
                let branch = *self.choose(branches)?.ok_or("has a branch that its union lacks")?;
                match schema.types[branch].kind {
                    Kind::Null => self.spend(schema.types[id].null_bytes)?,
                    _ => self.value(branch, depth + 1)?,
                }
            }
            Kind::Record(fields) => {
                for (name, field) in fields {
                    self.spend(name.len())?;
                    self.value(*field, depth + 1)?;
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn spend(&mut self, bytes: usize) -> Result<(), Why> {
        self.room = self.room.checked_sub(bytes).ok_or(TOO_LARGE)?;
        Ok(())
    }

    #[inline]
    fn check(&mut self, is_valid: bool, flaw: Why) {
        if !is_valid {
            self.flaw.get_or_insert(flaw);
        }
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8], Why> {
        let bytes = self.rest.split_off(..length).ok_or(CUT_SHORT)?;
        self.spend(length).map(|()| bytes)
    }

    #[inline]
    fn counted(&mut self) -> Result<&'a [u8], Why> {
        let length = long(&mut self.rest)?.try_into().map_err(|_| "has a negative length")?;
        self.take(length)
    }

    #[inline]
    fn string(&mut self) -> Result<(), Why> {
        let bytes = self.counted()?;
        self.check(bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok(), "has a string that is not UTF-8");
        Ok(())
    }

    fn choose<T>(&mut self, among: &'a [T]) -> Result<Option<&'a T>, Why> {
        Ok(usize::try_from(long(&mut self.rest)?).ok().and_then(|index| among.get(index)))
    }

    /// Bytes beyond those that Arrow keeps may only repeat the sign.
    fn check_decimal(&mut self, id: TypeId, bytes: &[u8]) {
        let Some(Logical::Decimal { precision, .. }) = self.schema.types[id].logical else { return };
        let (extra, kept) = bytes.split_at(bytes.len().saturating_sub(if precision <= 38 { 16 } else { 32 }));
        let sign = kept.first().map(|first| if *first < 0x80 { 0 } else { 0xff });
        self.check(
            sign.is_some_and(|sign| extra.iter().all(|&byte| byte == sign)),
            "has a decimal that does not fit its precision",
        );
    }

    fn blocks(&mut self, mut item: impl FnMut(&mut Self) -> Result<(), Why>) -> Result<(), Why> {
        loop {
            let count = long(&mut self.rest)?;
            if count == 0 {
                return Ok(());
            }
            if count < 0 && long(&mut self.rest)? < 0 {
                return Err("has a negative length");
            }
            (0..count.unsigned_abs()).try_for_each(|_| item(self))?;
        }
    }
}

/// Appends a zigzag number.
pub fn push_long(number: i64, out: &mut Vec<u8>) {
    let mut bits = (number << 1 ^ number >> 63) as u64;
    while bits >= 0x80 {
        out.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    out.push(bits as u8);
}
