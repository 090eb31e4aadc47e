//! The messages of a replication stream whose plugin is `pgoutput`, in version 1 of its protocol.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::connection::Error;

/// A place in the server's log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lsn(pub u64);

impl fmt::Display for Lsn {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

impl FromStr for Lsn {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (high, low) = text.split_once('/').unwrap_or((text, ""));
        Ok(Self(u64::from(u32::from_str_radix(high, 16)?) << 32 | u64::from(u32::from_str_radix(low, 16)?)))
    }
}

pub enum Message<'a> {
    /// Outside a transaction, it says that all which committed before this place have been sent.
    Keepalive(Lsn),
    /// With the place where its commit starts.
    Begin(Lsn),
    /// With the place where it ends.
    Commit(Lsn),
    /// The columns of a table's next changes.
    Relation(u32, Vec<Listed<'a>>),
    Change(u32, Change<'a>),
    Truncate(Vec<u32>),
    /// It says nothing about rows.
    Other,
}

/// A column of a [`Message::Relation`].
pub struct Listed<'a> {
    pub name: &'a [u8],
    /// It is part of the replica identity.
    pub identifies: bool,
}

/// An insert has only `new`, and a delete only `old`. An update lacks `old` if its replica identity is as it was.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub is_update: bool,
    pub old: Option<Tuple<'a>>,
    /// `old` has every column, and not only the replica identity.
    pub is_whole: bool,
    pub new: Option<Tuple<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell<'a> {
    Null,
    /// A large value that the update has left as it was.
    Unchanged,
    Text(&'a [u8]),
}

enum Span {
    Null,
    Unchanged,
    Text(Range<usize>),
}

#[derive(Clone, Copy)]
pub struct Tuple<'a> {
    payload: &'a [u8],
    spans: &'a [Span],
}

impl<'a> Tuple<'a> {
    pub fn width(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn cell(&self, column: usize) -> Cell<'a> {
        match self.spans.get(column) {
            Some(Span::Text(range)) => Cell::Text(&self.payload[range.clone()]),
            Some(Span::Unchanged) => Cell::Unchanged,
            Some(Span::Null) | None => Cell::Null,
        }
    }
}

/// Keeps the room for a change's values from one message to the next.
#[derive(Default)]
pub struct Parser {
    spans: Vec<Span>,
}

impl Parser {
    /// `payload` is that of one `CopyData`.
    pub fn parse<'a>(&'a mut self, payload: &'a [u8]) -> Result<Message<'a>, Error> {
        self.message(&mut Cursor { payload, at: 0 }).ok_or_else(damaged)
    }

    fn message<'a>(&'a mut self, input: &mut Cursor<'a>) -> Option<Message<'a>> {
        match input.byte()? {
            b'k' => return input.lsn().map(Message::Keepalive),
            // Two places and a time come before the plugin's own message.
            b'w' => input.take(24)?,
            _ => return None,
        };
        Some(match input.byte()? {
            b'B' => Message::Begin(input.lsn()?),
            b'C' => Message::Commit(input.take(9).and_then(|_| input.lsn())?),
            b'R' => {
                let (table, _schema, _name, _identity) = (input.word()?, input.name()?, input.name()?, input.byte()?);
                let count = u16::from_be_bytes(input.array()?);
                let column = |_| {
                    let (flags, name, _type) = (input.byte()?, input.name()?, input.take(8)?);
                    Some(Listed { name, identifies: flags & 1 == 1 })
                };
                Message::Relation(table, (0..count).map(column).collect::<Option<_>>()?)
            }
            kind @ (b'I' | b'U' | b'D') => Message::Change(input.word()?, self.change(kind, input)?),
            b'T' => {
                let (count, _options) = (input.word()?, input.byte()?);
                Message::Truncate((0..count).map(|_| input.word()).collect::<Option<_>>()?)
            }
            b'O' | b'Y' | b'M' => Message::Other,
            _ => return None,
        })
    }

    fn change<'a>(&'a mut self, kind: u8, input: &mut Cursor<'a>) -> Option<Change<'a>> {
        self.spans.clear();
        let first = input.byte()?;
        let (has_old, has_new) = (matches!(first, b'K' | b'O'), kind != b'D');
        self.tuple(input)?;
        let old_width = if has_old { self.spans.len() } else { 0 };
        match (kind, first) {
            (b'U', b'K' | b'O') if input.byte()? == b'N' => self.tuple(input)?,
            (b'I' | b'U', b'N') | (b'D', b'K' | b'O') => {}
            _ => return None,
        }
        let (old, new) = self.spans.split_at(old_width);
        let [old, new] = [old, new].map(|spans| Tuple { payload: input.payload, spans });
        let (old, new) = (has_old.then_some(old), has_new.then_some(new));
        (input.at == input.payload.len()).then_some(Change {
            is_update: kind == b'U',
            old,
            is_whole: first == b'O',
            new,
        })
    }

    #[inline]
    fn tuple(&mut self, input: &mut Cursor<'_>) -> Option<()> {
        for _ in 0..u16::from_be_bytes(input.array()?) {
            self.spans.push(match input.byte()? {
                b't' => {
                    let length = input.word()? as usize;
                    input.take(length)?;
                    Span::Text(input.at - length..input.at)
                }
                b'n' => Span::Null,
                b'u' => Span::Unchanged,
                _ => return None,
            });
        }
        Some(())
    }
}

pub fn damaged() -> Error {
    Error::lasting("the server has sent a message that is not in pgoutput's protocol")
}

/// Whether a payload is a [`Message::Relation`].
pub fn is_relation(payload: &[u8]) -> bool {
    payload.first() == Some(&b'w') && payload.get(25) == Some(&b'R')
}

/// A payload without its places in the log and its time.
pub fn body(payload: &[u8]) -> &[u8] {
    payload.get(25..).unwrap_or_default()
}

/// Tells the server how far the stream has been read, and how much of the log it may forget.
pub fn status(read: Lsn, confirmed: Lsn, wants_keepalive: bool) -> Vec<u8> {
    let [read, confirmed, time] = [read.0, confirmed.0, 0].map(u64::to_be_bytes);
    [&b"r"[..], &read, &confirmed, &confirmed, &time, &[wants_keepalive.into()]].concat()
}

struct Cursor<'a> {
    payload: &'a [u8],
    at: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        let taken = self.payload[self.at..].get(..count)?;
        self.at += count;
        Some(taken)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    #[inline]
    fn byte(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    fn word(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    fn lsn(&mut self) -> Option<Lsn> {
        self.array().map(u64::from_be_bytes).map(Lsn)
    }

    fn name(&mut self) -> Option<&'a [u8]> {
        let length = memchr::memchr(0, &self.payload[self.at..])?;
        self.take(length + 1).map(|name| &name[..length])
    }
}
