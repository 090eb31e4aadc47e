//! Reads a layout's text, which comes from a guest.

use std::str::FromStr;

use wasmill_api::ColumnType;

use super::{BYTES, SCALARS, Shape, StoredType, UINT8, is_name_char};

const MAX_BYTES: usize = 1 << 20;
/// Of types within types.
const MAX_DEPTH: usize = 32;
/// With each item of an array counted. It bounds the time that a comparison takes.
const MAX_PARTS: u64 = 1 << 24;

impl FromStr for StoredType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("it has {} bytes, and the limit is {MAX_BYTES}", text.len()));
        }
        let mut parser = Parser { rest: text };
        let layout = parser.layout(0).and_then(|layout| match parser.rest.trim_start() {
            "" => Ok(layout),
            _ => Err("expected its end".into()),
        });
        let layout = layout.map_err(|error| format!("{error}, at byte {}", text.len() - parser.rest.len()))?;
        if layout.parts() > MAX_PARTS {
            return Err(format!("it has more than {MAX_PARTS} parts"));
        }
        layout.check_defaults().map(|()| layout)
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn layout(&mut self, depth: usize) -> Result<StoredType, String> {
        if depth > MAX_DEPTH {
            return Err(format!("it is nested more than {MAX_DEPTH} deep"));
        }
        let shape = match self.word() {
            "decimal" => Shape::Decimal(self.digits()?),
            "opaque" if !self.rest.starts_with('<') => Shape::Opaque(None),
            word => match SCALARS.iter().find(|scalar| scalar.name == word) {
                Some(scalar) => Shape::Scalar(scalar),
                None => self.compound(word, depth + 1)?,
            },
        };
        Ok(StoredType { shape, default: self.take('=').then(|| self.hex()).transpose()? })
    }

    fn compound(&mut self, word: &str, depth: usize) -> Result<Shape, String> {
        let opened = self.expect('<');
        let shape = match word {
            "option" => Shape::Option(opened.and_then(|()| self.layout(depth))?.into()),
            "set" => Shape::Set(opened.and_then(|()| self.layout(depth))?.into()),
            "list" => match opened.and_then(|()| self.layout(depth))? {
                StoredType { shape: Shape::Scalar(&UINT8), .. } => Shape::Scalar(&BYTES),
                item => Shape::List(item.into()),
            },
            "map" => {
                let key = opened.and_then(|()| self.layout(depth))?;
                Shape::Map([key, self.expect(',').and_then(|()| self.layout(depth))?].into())
            }
            "array" => {
                let item = opened.and_then(|()| self.layout(depth))?;
                Shape::Array(item.into(), self.expect(',').and_then(|()| self.count())?)
            }
            "opaque" => Shape::Opaque(Some(self.count()?)),
            "tuple" => Shape::Tuple(opened.and_then(|()| self.items(|parser| parser.layout(depth)))?),
            "struct" => Shape::Struct(opened.and_then(|()| self.items(|parser| parser.field(depth)))?),
            _ => return Err(format!("unknown type {:?}", word.chars().take(40).collect::<String>())),
        };
        self.expect('>').map(|()| shape)
    }

    fn items<T>(&mut self, item: impl Fn(&mut Self) -> Result<T, String>) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        while if items.is_empty() { !self.rest.trim_start().starts_with('>') } else { self.take(',') } {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn field(&mut self, depth: usize) -> Result<(String, StoredType), String> {
        let name = match self.word() {
            "" => {
                let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
                let name = strings.next().and_then(Result::ok).ok_or("expected a field's name")?;
                self.rest = &self.rest[strings.byte_offset()..];
                name
            }
            word => word.to_owned(),
        };
        self.expect(':')?;
        Ok((name, self.layout(depth)?))
    }

    /// A decimal's precision and scale, if they follow.
    fn digits(&mut self) -> Result<Option<(u8, u8)>, String> {
        let Some((arguments, rest)) = self.rest.split_once(')').filter(|_| self.rest.starts_with('(')) else {
            return Ok(None);
        };
        match format!("decimal{arguments})").parse() {
            Ok(ColumnType::Decimal { precision, scale }) => {
                self.rest = rest;
                Ok(Some((precision, scale)))
            }
            _ => Err("expected a decimal's precision and scale".into()),
        }
    }

    fn count(&mut self) -> Result<u32, String> {
        self.word().parse().map_err(|_| "expected a count".into())
    }

    fn hex(&mut self) -> Result<Vec<u8>, String> {
        let bytes = self.word().strip_prefix("0x").and_then(|digits| hex::decode(digits).ok());
        bytes.ok_or_else(|| "expected a default's bytes, in hex after `0x`".into())
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let (word, rest) = text.split_at(text.find(|c| !is_name_char(c)).unwrap_or(text.len()));
        self.rest = rest;
        word
    }

    fn take(&mut self, mark: char) -> bool {
        self.rest.trim_start().strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, mark: char) -> Result<(), String> {
        if self.take(mark) { Ok(()) } else { Err(format!("expected `{mark}`")) }
    }
}

impl StoredType {
    fn parts(&self) -> u64 {
        let inner = self.inner().into_iter().map(Self::parts).fold(0, u64::saturating_add);
        inner.saturating_mul(self.repeats().unwrap_or(1).max(1).into()).saturating_add(1)
    }

    fn check_defaults(&self) -> Result<(), String> {
        let mut steps = MAX_PARTS;
        let mut pending = vec![self];
        while let Some(layout) = pending.pop() {
            let default = layout.default.as_ref().filter(|_| !layout.is_open());
            if default.is_some_and(|bytes| layout.skip(bytes, &mut steps) != Some(&[])) {
                return Err("a default's bytes are not one value of its type".into());
            }
            pending.extend(layout.inner());
        }
        Ok(())
    }

    /// What follows the value at the front of `bytes`, if one is found in so many `steps`.
    fn skip<'a>(&self, bytes: &'a [u8], steps: &mut u64) -> Option<&'a [u8]> {
        *steps = steps.checked_sub(1)?;
        let counted = || bytes.split_first_chunk().map(|(count, rest)| (u32::from_le_bytes(*count), rest));
        let (count, mut rest) = match &self.shape {
            Shape::Scalar(scalar) if scalar.bytes.is_none() => {
                return counted().and_then(|(count, rest)| rest.get(count as usize..));
            }
            Shape::Scalar(_) | Shape::Decimal(_) | Shape::Opaque(_) => {
                return bytes.get(self.fixed_bytes()? as usize..);
            }
            Shape::Option(_) => {
                bytes.split_first().filter(|(flag, _)| **flag <= 1).map(|(&flag, rest)| (flag.into(), rest))?
            }
            Shape::List(_) | Shape::Set(_) | Shape::Map(_) => counted()?,
            Shape::Array(..) | Shape::Tuple(_) | Shape::Struct(_) => (self.repeats()?, bytes),
        };
        let inner = self.inner();
        for _ in 0..count {
            rest = inner.iter().try_fold(rest, |rest, inner| inner.skip(rest, steps))?;
        }
        Some(rest)
    }
}
