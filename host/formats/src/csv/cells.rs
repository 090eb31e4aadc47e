//! Divides a CSV record into cells.
//!
//! csv-core never fails: it reads `"a"b` as `ab`, lets an unclosed quote run to the end of the file,
//! and takes a quote after padding for text. We must tell each of these, so the scanner is our own.
//! The tests check it against csv-core on well-formed input.

use memchr::{memchr, memchr2, memchr3};

use crate::Quotes;
use crate::value::number::leading_integer;

/// Why a record could not be divided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// The text stops before the record does.
    Incomplete,
    /// A quote is not closed, or text follows the one that closes it.
    Quote,
    /// It has more cells than were allowed.
    Wide,
}

/// The cells of the last record divided.
pub struct Cells {
    pub delimiter: u8,
    quotes: Quotes,
    /// Where each cell starts, and one past where the last ends.
    starts: Vec<usize>,
    unescaped: Vec<u8>,
}

impl Cells {
    pub fn new(delimiter: u8, quotes: Option<Quotes>) -> Self {
        Self { delimiter, quotes: quotes.unwrap_or(Quotes::Doubled), starts: vec![0], unescaped: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// Divides a line, eight bytes at a time. False if it has a quote, and so needs [`Self::split`].
    #[inline]
    pub fn split_unquoted(&mut self, line: &[u8]) -> bool {
        self.starts.truncate(1);
        let (words, tail) = line.as_chunks::<8>();
        let mut scan = |at: usize, word: u64, within: u64| {
            let mut found = bytes_equal(word, self.delimiter) & within;
            while found != 0 {
                self.starts.push(at + found.trailing_zeros() as usize / 8 + 1);
                found &= found - 1;
            }
            bytes_equal(word, b'"') == 0
        };
        let last = match line.last_chunk::<8>() {
            Some(word) => u64::from_le_bytes(*word).unbounded_shr(64 - 8 * tail.len() as u32),
            None => tail.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        if !words.iter().enumerate().all(|(index, word)| scan(index * 8, u64::from_le_bytes(*word), u64::MAX))
            || !scan(words.len() * 8, last, (1 << (8 * tail.len())) - 1)
        {
            return false;
        }
        self.starts.push(line.len() + 1);
        true
    }

    /// Divides the record at the start of `text`, and gives its length without the line end.
    pub fn split(&mut self, text: &[u8], ended: bool, max_cells: usize) -> Result<usize, Flaw> {
        self.starts.truncate(1);
        let delimiter = self.delimiter;
        let is_padding = |&&byte: &&u8| matches!(byte, b' ' | b'\t') && byte != delimiter;
        let past_padding = |at: usize| at + text[at..].iter().take_while(is_padding).count();
        let mut at = 0;
        loop {
            at = past_padding(at);
            if text.get(at) == Some(&b'"') && self.quotes != Quotes::None {
                // A doubled quote closes the cell and opens it again.
                while text.get(at) == Some(&b'"') {
                    at +=
                        2 + self.closing(&text[at + 1..]).ok_or(if ended { Flaw::Quote } else { Flaw::Incomplete })?;
                }
                at = past_padding(at);
            } else {
                at += memchr3(delimiter, b'\n', b'\r', &text[at..]).unwrap_or(text.len() - at);
            }
            self.starts.push(at + 1);
            match text.get(at) {
                None if !ended => return Err(Flaw::Incomplete),
                None | Some(b'\n' | b'\r') => return Ok(at),
                Some(&byte) if byte != delimiter => return Err(Flaw::Quote),
                Some(_) if self.count() >= max_cells => return Err(Flaw::Wide),
                Some(_) => at += 1,
            }
        }
    }

    /// Where the next quote is that no backslash escapes.
    #[inline]
    fn closing(&self, text: &[u8]) -> Option<usize> {
        if self.quotes != Quotes::Backslash {
            return memchr(b'"', text);
        }
        let mut at = 0;
        loop {
            at += memchr2(b'"', b'\\', text.get(at..)?)?;
            if text[at] == b'"' {
                return Some(at);
            }
            at += 2;
        }
    }

    /// A cell of the record at the start of `text`, as it is written.
    #[inline]
    pub fn raw<'a>(&self, text: &'a [u8], index: usize) -> &'a [u8] {
        &text[self.starts[index]..self.starts[index + 1] - 1]
    }

    /// A cell without its quotes, or if it has none and `trims`, without its padding.
    #[inline]
    pub fn get<'a>(&'a mut self, text: &'a [u8], index: usize, trims: bool) -> &'a [u8] {
        let cell = self.raw(text, index);
        match cell.trim_ascii() {
            [b'"', inner @ .., b'"'] if self.quotes != Quotes::None => self.unescape(inner),
            bare if trims => bare,
            _ => cell,
        }
    }

    /// The value of a cell that is a plain integer. Looking past the cell lets it load eight bytes at once.
    #[inline]
    pub fn integer(&self, text: &[u8], index: usize) -> Option<i64> {
        let start = self.starts[index];
        let (value, length) = leading_integer(&text[start..])?;
        (start + length + 1 == self.starts[index + 1]).then_some(value)
    }

    pub fn is_quoted(&self, text: &[u8], index: usize) -> bool {
        self.quotes != Quotes::None && self.raw(text, index).trim_ascii_start().starts_with(b"\"")
    }

    pub fn are_all_quoted(&self, text: &[u8]) -> bool {
        (0..self.count()).all(|index| self.is_quoted(text, index))
    }

    /// Whether there are delimiters, and each has a space beside it.
    pub fn are_padded(&self, text: &[u8]) -> bool {
        let is_padded = |next| self.raw(text, next - 1).ends_with(b" ") || self.raw(text, next).starts_with(b" ");
        self.count() > 1 && (1..self.count()).all(is_padded)
    }

    fn unescape<'a>(&'a mut self, mut inner: &'a [u8]) -> &'a [u8] {
        self.unescaped.clear();
        let escape = if self.quotes == Quotes::Backslash { b'\\' } else { b'"' };
        while let Some(at) = memchr2(b'"', escape, inner) {
            let (kept, length) = match inner.get(at + 1) {
                Some(&next) if next == b'"' || next == escape => (next, 2),
                _ => (inner[at], 1),
            };
            self.unescaped.extend_from_slice(&inner[..at]);
            self.unescaped.push(kept);
            inner = &inner[at + length..];
        }
        if self.unescaped.is_empty() {
            return inner;
        }
        self.unescaped.extend_from_slice(inner);
        &self.unescaped
    }
}

/// Sets the top bit of each byte of `word` that equals `byte`.
#[inline]
fn bytes_equal(word: u64, byte: u8) -> u64 {
    const LOW: u64 = u64::from_ne_bytes([0x7f; 8]);
    let difference = word ^ u64::from_ne_bytes([byte; 8]);
    !(((difference & LOW) + LOW) | difference | LOW)
}
