//! Reads the formats whose records end with a line.

pub mod input;
mod pieces;
pub mod stream;

use std::sync::Arc;
use std::task::Poll;

use memchr::memchr2;
use wasmill_api::{Fault, Read, Reject, SplitReader};

use self::input::Input;
use self::pieces::Pieces;
use crate::debezium::read::Debezium;
use crate::names::reject;
use crate::position::{self, Kind};
use crate::value::BatchBuilder;
use crate::{Decoding, Format, Reader};

pub const BOM: &[u8] = b"\xef\xbb\xbf";
/// One read stops after about this much input.
const READ_BYTES: u64 = 4 << 20;
/// How much of a file's start tells its layout.
pub const SAMPLE_BYTES: usize = 1 << 20;
/// How much of a record past the size limit is kept in its reject.
pub const OVERSIZE_RAW_BYTES: usize = 4096;

/// The start of the input.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub text: &'a [u8],
    /// The input ends with it.
    pub ended: bool,
    /// It can still grow, if the decoder waits.
    pub growing: bool,
}

/// The input from a record's start on.
pub struct Record<'a> {
    /// All that is at hand, up to the limit of a record's size.
    pub text: &'a [u8],
    /// The first line of it.
    pub line: &'a [u8],
    /// The input ends with it.
    pub ended: bool,
    /// The limit, if the text has passed it.
    pub passed_bytes: Option<usize>,
    /// It may be the rest of the last line's end, as in CR CR LF.
    pub follows_return: bool,
}

/// A record's length, and whether it has given its rows.
pub type Decoded = Poll<(usize, Result<(), String>)>;

impl Record<'_> {
    /// For a format with a record on each line that is not blank.
    #[inline]
    pub fn one_line(&self, decode: impl FnOnce(&[u8]) -> Result<(), String>) -> Decoded {
        Poll::Ready((self.line.len(), if self.line.trim_ascii_start().is_empty() { Ok(()) } else { decode(self.line) }))
    }
}

/// One format's way from a record to rows.
pub trait RecordDecoder: Send {
    /// The length of what comes before the first record.
    fn start(&mut self, _sample: Sample<'_>, _rows: &mut BatchBuilder) -> Result<Poll<usize>, Fault> {
        Ok(Poll::Ready(0))
    }

    fn record(&mut self, record: Record<'_>, rows: &mut BatchBuilder) -> Decoded;

    /// The input of this name has ended.
    fn end(&mut self, _name: &str) {}
}

/// How the byte before the offset leaves things. The numbers are stored in positions.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Boundary {
    LineStart = 0,
    /// A line feed that comes next belongs to the last line's end.
    AfterReturn = 1,
    /// The rest of this line is to be passed over.
    Skipping = 2,
    /// The last line had no line end.
    Unterminated = 3,
}

/// Gives the number of lines before the start of a part, unless the file can no longer be read.
pub type LinesBefore = Arc<dyn Fn() -> Option<u64> + Send + Sync>;

pub struct TextReader {
    name: String,
    input: Input,
    decoder: Box<dyn RecordDecoder>,
    has_header: bool,
    rows: BatchBuilder,
    max_record_bytes: usize,
    started: bool,
    boundary: Boundary,
    /// The line at the offset, and that of each row of the last read, from the split's first.
    line: u64,
    row_lines: Vec<u64>,
    lines_before: Option<LinesBefore>,
    /// Records that start here or later belong to the next split.
    limit: u64,
    /// Present if helpers may decode what lies ahead.
    pieces: Option<Box<Pieces>>,
}

impl TextReader {
    pub fn new(name: &str, input: Input, format: Format, decoding: &Decoding) -> Result<Self, Fault> {
        let Some(Reader::Text(decoder)) = format.reader else {
            return Err(Fault::refused(format!("{} is not a stream; read it with type = \"file\"", format.title())));
        };
        let rows = if format.has_changes { Debezium::rows } else { BatchBuilder::new };
        Ok(Self {
            name: name.to_owned(),
            input,
            decoder: decoder(name, decoding)?,
            has_header: format.has_header,
            rows: rows(&decoding.columns, &decoding.options)?,
            max_record_bytes: decoding.options.max_record_bytes as usize,
            started: false,
            boundary: Boundary::LineStart,
            line: 1,
            row_lines: Vec::new(),
            lines_before: None,
            limit: u64::MAX,
            pieces: Pieces::new(format, decoding),
        })
    }

    /// Reads only the records that start before `limit`.
    pub fn end_at(&mut self, limit: u64) {
        self.limit = limit;
    }

    /// Leaves the line in which the input starts to the part before.
    pub fn start_within(&mut self, lines_before: LinesBefore) {
        (self.started, self.boundary, self.lines_before) = (true, Boundary::Skipping, Some(lines_before));
    }

    /// The file's [`position::stamp`] when a position was saved.
    pub fn stamp_in(position: &[u8]) -> Result<u64, Fault> {
        position::decode(Kind::Text, position).map(|[_, _, _, _, stamp]| stamp)
    }

    /// How far into the text a position is, if it is one of text.
    pub fn offset_in(position: &[u8]) -> Option<u64> {
        position::decode(Kind::Text, position).ok().map(|[offset, _, _, _, _]| offset)
    }

    /// Moves on to a saved position. `reopen` gives the input again, for its header.
    pub fn resume(&mut self, position: &[u8], reopen: impl FnOnce() -> Result<Input, Fault>) -> Result<(), Fault> {
        let [offset, line, boundary, digest, _] = position::decode(Kind::Text, position)?;
        let boundaries = [Boundary::LineStart, Boundary::AfterReturn, Boundary::Skipping, Boundary::Unterminated];
        let boundary = boundaries.into_iter().find(|&known| known as u64 == boundary).ok_or_else(position::foreign)?;
        if !self.input.skip_to(offset).map_err(|error| stream::fault(&self.name, &error))? {
            return Err(position::changed(&self.name, "it is shorter than what was read"));
        }
        if self.input.digest() != digest {
            return Err(position::changed(&self.name, "the part that was read is different"));
        }
        if offset > 0 && self.has_header {
            let resumed = std::mem::replace(&mut self.input, reopen()?);
            self.start()?;
            self.input = resumed;
        }
        (self.started, self.line, self.boundary) = (self.started || offset > 0, line, boundary);
        Ok(())
    }

    fn fill(&mut self) -> Result<bool, Fault> {
        self.input.fill().map_err(|error| stream::fault(&self.name, &error))
    }

    /// Reads what comes before the first record. False if more input must arrive first.
    fn start(&mut self) -> Result<bool, Fault> {
        let most = if self.has_header { SAMPLE_BYTES } else { 4096 };
        let mut wanted = most.min(64 << 10);
        while !self.started {
            let mut paused = false;
            while self.input.data().len() <= wanted && !self.input.ended && !paused {
                paused = !self.fill()?;
            }
            let data = self.input.data();
            let (seen, ended) = (&data[..data.len().min(wanted)], self.input.ended && data.len() <= wanted);
            let text = seen.strip_prefix(BOM).unwrap_or(seen);
            let sample = Sample { text, ended, growing: !ended && seen.len() < most };
            self.pieces.iter_mut().for_each(|pieces| pieces.note_start(sample));
            match self.decoder.start(sample, &mut self.rows).map_err(|fault| fault.within(&self.name))? {
                Poll::Ready(0) => self.started = true,
                Poll::Ready(length) => {
                    let length = seen.len() - text.len() + length;
                    self.line += count_line_ends(&data[..length]);
                    self.end_record(length);
                    self.started = true;
                }
                Poll::Pending if paused && data.len() <= wanted => return Ok(false),
                Poll::Pending => wanted = most,
            }
        }
        Ok(true)
    }

    /// Consumes `length` bytes and the line end that follows them.
    #[inline]
    fn end_record(&mut self, length: usize) {
        let (line_end, boundary) = match self.input.data()[length..] {
            [b'\n', ..] => (1, Boundary::LineStart),
            [b'\r', b'\n', ..] => (2, Boundary::LineStart),
            [_, ..] => (1, Boundary::AfterReturn),
            [] => (0, Boundary::Unterminated),
        };
        self.input.consume(length + line_end);
        self.line += u64::from(line_end > 0);
        self.boundary = boundary;
    }

    /// Consumes one record, or some bytes between records. False if that needs more input.
    #[inline]
    fn step(&mut self, rejects: &mut Vec<Reject>) -> bool {
        let data = self.input.data();
        match (data.first(), self.boundary) {
            (None, _) => return false,
            (Some(b'\n'), Boundary::AfterReturn) => {
                self.input.consume(1);
                self.boundary = Boundary::LineStart;
                return true;
            }
            (Some(next), Boundary::Unterminated) if !matches!(next, b'\n' | b'\r') => {
                let error = "the line went on after it was read as the file's last, so its row was cut short; if its \
                             writer pauses for so long, raise `settle`";
                let rest = memchr2(b'\n', b'\r', data).unwrap_or(data.len()).min(OVERSIZE_RAW_BYTES);
                rejects.push(reject(error.into(), self.place(self.line), &data[..rest]));
                self.boundary = Boundary::Skipping;
                return true;
            }
            (_, Boundary::Skipping) => {
                match memchr2(b'\n', b'\r', data) {
                    Some(length) => self.end_record(length),
                    None => self.input.consume(data.len()),
                }
                return true;
            }
            _ => {}
        }
        let full = data.len() > self.max_record_bytes;
        let window = if full { &data[..=self.max_record_bytes] } else { data };
        let ended = self.input.ended && !full;
        let line_length = match memchr2(b'\n', b'\r', window) {
            Some(length) => length,
            None if ended => window.len(),
            None if full => {
                let error =
                    format!("the record is longer than {} bytes; raise `max-record-size`", self.max_record_bytes);
                rejects.push(reject(error, self.place(self.line), &window[..window.len().min(OVERSIZE_RAW_BYTES)]));
                self.input.consume(window.len());
                self.boundary = Boundary::Skipping;
                return true;
            }
            None => return false,
        };
        // Files that were joined together have a mark at the start of each.
        let mark = if window.starts_with(BOM) { BOM.len() } else { 0 };
        let (count, follows_return) = (self.rows.count, self.boundary != Boundary::LineStart);
        let passed_bytes = full.then_some(self.max_record_bytes);
        let record =
            Record { text: &window[mark..], line: &window[mark..line_length], ended, passed_bytes, follows_return };
        let Poll::Ready((length, outcome)) = self.decoder.record(record, &mut self.rows) else { return false };
        let length = mark + length;
        match outcome {
            Ok(()) => (count..self.rows.count).for_each(|_| self.row_lines.push(self.line)),
            Err(error) => {
                self.rows.truncate(count);
                rejects.push(reject(error, self.place(self.line), &window[..length]));
            }
        }
        if length > line_length {
            self.line += count_line_ends(&window[line_length..length]);
        }
        self.end_record(length);
        true
    }

    fn place(&self, line: u64) -> String {
        let before = self.lines_before.as_ref().map_or(Some(0), |count| count());
        before.map_or_else(|| self.name.clone(), |before| format!("{}:{}", self.name, before + line))
    }
}

impl SplitReader for TextReader {
    fn read(&mut self, max_rows: usize) -> Result<Read, Fault> {
        if !self.start()? {
            return Ok(Read::Pending(None));
        }
        if let Some(read) = self.read_piece(max_rows)? {
            return Ok(read);
        }
        self.row_lines.clear();
        let mut rejects = Vec::new();
        let stop = self.limit.min(self.input.offset() + READ_BYTES);
        let mut dry = false;
        while self.rows.count + rejects.len() < max_rows.max(1)
            && self.input.offset() < stop
            && !dry
            && !self.rows.is_full()
        {
            dry = !self.step(&mut rejects) && (self.input.ended || !self.fill()?);
        }
        self.input.settle();
        if self.rows.count == 0 && rejects.is_empty() {
            if self.input.offset() >= self.limit || (dry && self.input.ended) {
                self.decoder.end(&self.name);
                return Ok(Read::End);
            } else if dry {
                return Ok(Read::Pending(None));
            }
        }
        Ok(Read::Rows(self.rows.finish()?, rejects))
    }

    fn position(&self) -> Vec<u8> {
        let input = &self.input;
        position::encode(Kind::Text, &[input.offset(), self.line, self.boundary as u64, input.digest(), input.stamp])
    }

    fn locate(&self, row: usize) -> String {
        self.row_lines.get(row).map_or_else(|| self.name.clone(), |&line| self.place(line))
    }

    fn progress(&self) -> u64 {
        self.input.progress()
    }
}

/// Counts line feeds, and carriage returns that no line feed follows.
pub fn count_line_ends(text: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', text).filter(|&at| text.get(at + 1) != Some(&b'\n')).count();
    (memchr::memchr_iter(b'\n', text).count() + lone_returns) as u64
}
