//! Has helpers decode the text that lies ahead, in pieces that are handed on in order.
//!
//! A piece ends with a line, which is a guess at the end of a record. It counts only if the reader comes to stand
//! exactly at its start, so rows, errors and positions are those of reading alone.

use std::collections::VecDeque;

use memchr::memrchr;
use wasmill_api::{Fault, Piece, Read};

use super::input::Input;
use super::{Boundary, Sample, TextReader, count_line_ends};
use crate::{Decoding, Format};

/// A piece and its rows fit a core's cache. Nothing is offered before this much has been read, nor in smaller pieces
/// than the least.
const PIECE_BYTES: usize = 768 << 10;
const LEAST_PIECE_BYTES: usize = 32 << 10;
const MAX_PIECES: usize = 16;

pub(super) struct Pieces {
    format: Format,
    decoding: Decoding,
    /// What the reader's decoder began with, and whether that could still grow.
    start: Option<(Vec<u8>, bool)>,
    ahead: VecDeque<Piece<(TextReader, Result<Read, Fault>)>>,
    /// The offset and line at which the next piece would start.
    next: (u64, u64),
    spare: Vec<TextReader>,
    /// Where the reader was at its last call, and the size of a line since.
    last: (u64, u64),
    line_bytes: usize,
    /// After a wrong guess it reads alone for this many calls, and each time for longer.
    pause: usize,
    misses: u32,
}

impl Pieces {
    pub fn new(format: Format, decoding: &Decoding) -> Option<Box<Self>> {
        // A change may depend on the record before it.
        (decoding.helpers.cores() > 1 && !format.has_changes).then(|| {
            let (start, ahead, next, spare, line_bytes, pause, misses) = Default::default();
            Box::new(Self {
                format,
                decoding: decoding.clone(),
                start,
                ahead,
                next,
                spare,
                last: (u64::MAX, 0),
                line_bytes,
                pause,
                misses,
            })
        })
    }

    pub fn note_start(&mut self, sample: Sample<'_>) {
        self.start = self.format.has_header.then(|| (sample.text.to_vec(), sample.growing));
    }

    /// A reader of the same file that has passed its header.
    fn reader(&mut self, of: &TextReader) -> Result<TextReader, Fault> {
        if let Some(spare) = self.spare.pop() {
            return Ok(spare);
        }
        let mut reader =
            TextReader::new(&of.name, Input::new(Box::new(std::io::empty())), self.format, &self.decoding)?;
        if let Some((text, growing)) = &self.start {
            _ = reader.decoder.start(Sample { text, ended: false, growing: *growing }, &mut reader.rows)?;
        }
        Ok(TextReader { pieces: None, lines_before: of.lines_before.clone(), ..reader })
    }
}

impl TextReader {
    /// The next rows, unless they are to be read in the usual way.
    pub(super) fn read_piece(&mut self, max_rows: usize) -> Result<Option<Read>, Fault> {
        let Some(mut pieces) = self.pieces.take() else { return Ok(None) };
        let read = self.offer_pieces(&mut pieces, max_rows).and_then(|()| self.take_piece(&mut pieces, max_rows));
        self.pieces = Some(pieces);
        read
    }

    fn offer_pieces(&mut self, pieces: &mut Pieces, max_rows: usize) -> Result<(), Fault> {
        let here = (self.input.offset(), self.line);
        let (offset, line) = std::mem::replace(&mut pieces.last, here);
        pieces.line_bytes =
            here.0.saturating_sub(offset).checked_div(here.1 - line).map_or(pieces.line_bytes, |it| it as usize);
        pieces.pause = pieces.pause.saturating_sub(1);
        if pieces.ahead.is_empty() {
            pieces.next = here;
        }
        let (size, helpers) =
            (PIECE_BYTES.min(max_rows.saturating_mul(pieces.line_bytes) / 8 * 7), pieces.decoding.helpers.clone());
        let is_worth_it = size >= LEAST_PIECE_BYTES && here.0 >= PIECE_BYTES as u64 && helpers.are_free();
        while is_worth_it
            && pieces.pause == 0
            && self.boundary == Boundary::LineStart
            && pieces.ahead.len() < MAX_PIECES.min(2 * helpers.cores())
        {
            let from = (pieces.next.0 - here.0) as usize;
            // The last records are left to the reader itself, which knows how the text ends.
            let has_enough = self.input.fill_to(from + size + 1);
            let text = self
                .input
                .data()
                .get(from..from + size)
                .filter(|_| has_enough && pieces.next.0 + (size as u64) < self.limit);
            let Some(text) = text.and_then(|text| Some(&text[..=memrchr(b'\n', text)?])) else { break };
            let mut reader = pieces.reader(self)?;
            reader.input.replace(text, pieces.next.0);
            (reader.line, reader.boundary) = (pieces.next.1, Boundary::LineStart);
            pieces.next = (pieces.next.0 + text.len() as u64, pieces.next.1 + count_line_ends(text));
            pieces.ahead.push_back(helpers.offer(move || {
                let mut rejects = Vec::new();
                reader.row_lines.clear();
                while reader.step(&mut rejects) {}
                let read = reader.rows.finish().map(|batch| Read::Rows(batch, rejects));
                (reader, read)
            }));
        }
        Ok(())
    }

    fn take_piece(&mut self, pieces: &mut Pieces, max_rows: usize) -> Result<Option<Read>, Fault> {
        let Some(piece) = pieces.ahead.pop_front() else { return Ok(None) };
        let (mut reader, read) = piece.wait(&pieces.ahead);
        let is_whole = reader.input.data().is_empty() && reader.boundary == Boundary::LineStart;
        let read = Some(read?).filter(|_| is_whole && reader.row_lines.len() / 2 <= max_rows);
        if read.is_some() {
            self.input.consume((reader.input.offset() - self.input.offset()) as usize);
            self.input.settle();
            self.line = reader.line;
            std::mem::swap(&mut self.row_lines, &mut reader.row_lines);
            pieces.misses = pieces.misses.saturating_sub(1);
        } else {
            pieces.ahead.clear();
            pieces.misses = (pieces.misses + 2).min(12);
            pieces.pause = 1 << pieces.misses;
        }
        pieces.spare.push(reader);
        Ok(read)
    }
}
