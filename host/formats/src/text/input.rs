//! A window on a stream of text, which knows its offset and the fingerprint of what is behind it.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs::Encoding;
use wasmill_api::Fault;

use super::stream::{self, Stream};
use crate::position::{Fingerprint, HEAD_BYTES};
use crate::{DataFile, Decoding, Stored};

const BUFFER_BYTES: usize = 128 << 10;

pub struct Input {
    stream: Stream,
    /// The stream's own file, if the text is the file's bytes, so that it can seek.
    plain: Option<Stored>,
    stored_bytes_read: Arc<AtomicU64>,
    buffer: Vec<u8>,
    /// `buffer[..hashed]` is in the fingerprint, and `buffer[start..end]` is yet to be consumed.
    hashed: usize,
    start: usize,
    end: usize,
    /// The offsets in the text of the first byte read, and of `buffer[0]`.
    origin: u64,
    base: u64,
    fingerprint: Fingerprint,
    /// Met while reading ahead. It waits until the text before it has been used.
    failure: Option<io::Error>,
    /// Nothing will follow [`Self::data`].
    pub ended: bool,
    /// The file's [`Stored::stamp`] when it was opened.
    pub stamp: u64,
}

impl Input {
    /// Reads text from a stream, which may pause by failing with `WouldBlock`.
    pub fn new(stream: Stream) -> Self {
        Self {
            stream,
            plain: None,
            stored_bytes_read: Arc::default(),
            buffer: Vec::new(),
            hashed: 0,
            start: 0,
            end: 0,
            origin: 0,
            base: 0,
            fingerprint: Fingerprint::default(),
            failure: None,
            ended: false,
            stamp: 0,
        }
    }

    /// As [`Self::open`], with faults that name the file.
    pub fn of(file: &dyn DataFile, decoding: &Decoding, origin: u64) -> Result<Self, Fault> {
        let input = file.open().and_then(|stored| {
            // Without its first bytes an archive would pass for plain text.
            if file.looks_packed() && stored.length()? < stream::MAGIC_BYTES {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            Self::open(stored, decoding.encoding, origin)
        });
        input.map_err(|error| stream::fault(file.name(), &error))
    }

    /// Reads a file. `origin` applies only to one that [is plain](Self::is_plain).
    pub fn open(mut file: Stored, encoding: Option<&'static Encoding>, origin: u64) -> io::Result<Self> {
        let stamp = file.stamp()?;
        let count = Arc::<AtomicU64>::default();
        let (stream, plain) = stream::unwrap(Box::new(Counted(file.clone(), count.clone())), encoding)?;
        if !plain {
            return Ok(Self { stored_bytes_read: count, stamp, ..Self::new(stream) });
        }
        file.seek(SeekFrom::Start(origin))?;
        Ok(Self { plain: Some(file.clone()), origin, base: origin, stamp, ..Self::new(Box::new(file)) })
    }

    /// Passes over the text before `origin`, in a newly opened file that is not plain.
    pub fn start_at(&mut self, origin: u64) -> io::Result<()> {
        io::copy(&mut (&mut self.stream).take(origin), &mut io::sink())?;
        (self.origin, self.base) = (origin, origin);
        Ok(())
    }

    /// Whether the file is neither compressed nor transcoded.
    pub fn is_plain(&self) -> bool {
        self.plain.is_some()
    }

    #[inline]
    pub fn data(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    #[inline]
    pub fn consume(&mut self, bytes: usize) {
        self.start += bytes;
    }

    /// Where [`Self::data`] starts in the text.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.base + self.start as u64
    }

    /// How many of the file's stored bytes have been used.
    pub fn progress(&self) -> u64 {
        if self.is_plain() { self.offset() - self.origin } else { self.stored_bytes_read.load(Ordering::Relaxed) }
    }

    /// Brings the fingerprint up to the offset.
    pub fn settle(&mut self) {
        self.fingerprint.update(&self.buffer[self.hashed..self.start]);
        self.hashed = self.start;
    }

    /// The fingerprint as of the last [`Self::settle`].
    pub fn digest(&self) -> u64 {
        self.fingerprint.digest()
    }

    /// Adds to the data or finds its end. False if the stream has nothing yet.
    pub fn fill(&mut self) -> io::Result<bool> {
        self.failure.take().map_or(Ok(()), Err)?;
        // Moving the data costs no more than what has been consumed.
        if self.start > 0 && self.start >= self.end - self.start {
            self.settle();
            self.buffer.copy_within(self.start..self.end, 0);
            self.base = self.offset();
            (self.hashed, self.start, self.end) = (0, 0, self.end - self.start);
        }
        if self.end == self.buffer.len() {
            self.buffer.resize((self.end * 2).max(BUFFER_BYTES), 0);
        }
        loop {
            match self.stream.read(&mut self.buffer[self.end..]) {
                Ok(count) => {
                    self.end += count;
                    self.ended = count == 0;
                    return Ok(true);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(false),
                Err(error) => return Err(error),
            }
        }
    }

    /// Reads ahead until the data has `bytes`, and returns whether it does.
    pub(super) fn fill_to(&mut self, bytes: usize) -> bool {
        while self.data().len() < bytes && !self.ended {
            match self.fill() {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => self.failure = Some(error),
            }
            break;
        }
        self.data().len() >= bytes
    }

    /// Makes the data a copy of `text`, which is at `offset`.
    pub(super) fn replace(&mut self, text: &[u8], offset: u64) {
        text.clone_into(&mut self.buffer);
        (self.hashed, self.start, self.end, self.base) = (0, 0, text.len(), offset);
    }

    /// Moves a newly opened file on to `offset`. False if it ends before that.
    pub fn skip_to(&mut self, offset: u64) -> io::Result<bool> {
        let head_end = self.origin + HEAD_BYTES;
        if let Some(mut file) = self.plain.clone().filter(|_| offset > head_end) {
            if file.length()? < offset || !self.read_to(head_end)? {
                return Ok(false);
            }
            self.base = head_end + self.fingerprint.leap(offset - self.origin);
            (self.hashed, self.start, self.end) = (0, 0, 0);
            file.seek(SeekFrom::Start(self.base))?;
        }
        self.read_to(offset)
    }

    fn read_to(&mut self, offset: u64) -> io::Result<bool> {
        while self.offset() < offset && !self.ended {
            if self.data().is_empty() {
                self.fill()?;
            }
            self.consume((offset - self.offset()).min(self.data().len() as u64) as usize);
        }
        self.settle();
        Ok(self.offset() == offset)
    }
}

/// Counts the bytes that a decompressor takes from a file.
struct Counted(Stored, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(into)?;
        self.1.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}
