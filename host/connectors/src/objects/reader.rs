//! Reads one version of an object as a file is read, fetching ahead while the reads are in order.

use std::collections::VecDeque;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use bytes::Bytes;
use wasmill_formats::{Content, RemoteFile, Stored};

use super::{Bucket, Entry, Errand, Trouble};

/// Ranges start small, since often only a header is wanted, and double.
const FIRST_RANGE_BYTES: u64 = 256 << 10;
const MAX_RANGE_BYTES: u64 = 4 << 20;
const MAX_RANGES_AHEAD: usize = 3;

#[derive(Clone)]
pub(crate) struct Object {
    pub bucket: Bucket,
    pub entry: Entry,
    /// Nothing from here on is fetched before it is asked for.
    pub wanted_end: u64,
}

impl Object {
    pub fn new(bucket: Bucket, entry: Entry) -> Self {
        Self { bucket, wanted_end: entry.bytes, entry }
    }

    /// What stands under its key now.
    pub fn refreshed(&self) -> io::Result<Option<Self>> {
        let entry = super::wait(self.bucket.head(&self.entry.key))?;
        Ok(entry.map(|entry| Self::new(self.bucket.clone(), entry)))
    }
}

pub(crate) struct ObjectReader {
    object: Object,
    offset: u64,
    /// The range in hand, and where it starts.
    held: Bytes,
    held_at: u64,
    /// The ranges that follow it, and where the last of them ends.
    ahead: VecDeque<Errand<Bytes>>,
    asked_to: u64,
    range_bytes: u64,
}

impl ObjectReader {
    pub fn new(object: Object, offset: u64) -> Self {
        let (held, ahead) = (Bytes::new(), VecDeque::new());
        Self { object, offset, held, held_at: offset, ahead, asked_to: offset, range_bytes: FIRST_RANGE_BYTES }
    }

    /// Starts to fetch one more range, if there is one.
    pub fn ask(&mut self) {
        let Object { bucket, entry, wanted_end } = self.object.clone();
        let end = match self.asked_to < wanted_end {
            true => self.asked_to.saturating_add(self.range_bytes).min(wanted_end),
            false => self.asked_to.saturating_add(FIRST_RANGE_BYTES),
        };
        let range = self.asked_to..end.min(entry.bytes);
        if range.is_empty() {
            return;
        }
        (self.asked_to, self.range_bytes) = (range.end, (self.range_bytes * 2).min(MAX_RANGE_BYTES));
        self.ahead.push_back(Errand::start(async move {
            // A restart lists it again, and then finds out whether a saved position still holds.
            let changed = || Trouble::passing("it was replaced or deleted while it was being read").into();
            match bucket.get(&entry.key, Some(range)).await {
                Ok(Some((found, bytes))) if found.version == entry.version => Ok(bytes),
                Ok(_) => Err(changed()),
                // The range may lie past the end of what is there now.
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                    Err(if bucket.head(&entry.key).await?.as_ref() == Some(&entry) { error } else { changed() })
                }
                Err(error) => Err(error),
            }
        }));
    }

    /// Takes in hand the range that starts at the offset.
    fn advance(&mut self) -> io::Result<()> {
        if self.offset != self.held_at + self.held.len() as u64 {
            *self = Self::new(self.object.clone(), self.offset);
        }
        if self.ahead.is_empty() {
            self.ask();
        }
        let wanted_end = self.object.wanted_end.min(self.object.entry.bytes);
        while !self.held.is_empty() && self.ahead.len() <= MAX_RANGES_AHEAD && self.asked_to < wanted_end {
            self.ask();
        }
        match self.ahead.pop_front().map_or(Ok(Bytes::new()), Errand::wait) {
            Ok(bytes) => (self.held, self.held_at) = (bytes, self.offset),
            Err(error) => {
                *self = Self::new(self.object.clone(), self.offset);
                return Err(error);
            }
        }
        Ok(())
    }
}

impl Read for ObjectReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if into.is_empty() || self.offset >= self.object.entry.bytes {
            return Ok(0);
        }
        if !(self.held_at..self.held_at + self.held.len() as u64).contains(&self.offset) {
            self.advance()?;
        }
        let count = (&self.held[(self.offset - self.held_at) as usize..]).read(into)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Seek for ObjectReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(by) => self.offset.checked_add_signed(by),
            SeekFrom::End(by) => self.object.entry.bytes.checked_add_signed(by),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

impl Content for ObjectReader {
    fn length(&self) -> io::Result<u64> {
        Ok(self.object.bytes())
    }

    fn stamp(&self) -> io::Result<u64> {
        Ok(self.object.version())
    }
}

impl RemoteFile for Object {
    fn bytes(&self) -> u64 {
        self.entry.bytes
    }

    fn version(&self) -> u64 {
        self.entry.version
    }

    fn fetch(&self, range: Range<u64>) -> Stored {
        let mut reader = ObjectReader::new(Self { wanted_end: range.end, ..self.clone() }, range.start);
        reader.ask();
        Stored::new(reader)
    }
}
