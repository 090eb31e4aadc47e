//! An open file of this machine, which its writer may be extending or starting anew.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use wasmill_formats::{Content, position};

use super::identity::{HEAD_BYTES, Head};

/// So many of the bytes that were last read must still be there after the next read.
const GUARD_BYTES: usize = 256;
const NO_END: u64 = u64::MAX;

pub struct Local {
    pub file: File,
    /// How its text starts, if it is followed.
    head: Option<Head>,
    /// Where reading ends. Without one, a reader that has caught up is told to wait.
    end: AtomicU64,
    is_cut: AtomicBool,
}

impl Local {
    pub fn new(file: File, head: Option<Head>) -> Self {
        Self { file, head, end: AtomicU64::new(NO_END - 1), is_cut: AtomicBool::new(false) }
    }

    pub fn follow(&self) {
        self.end.store(NO_END, Relaxed);
    }

    pub fn end_at(&self, length: u64) {
        self.end.store(length, Relaxed);
    }

    /// It was cut back under a reader, so what it holds now is another file's text.
    pub fn is_cut(&self) -> bool {
        self.is_cut.load(Relaxed)
    }

    /// Up to `count` bytes from `offset`.
    pub fn bytes_at(&self, offset: u64, count: usize) -> io::Result<Vec<u8>> {
        let (mut bytes, mut filled) = (vec![0; count], 0);
        while let more @ 1.. = self.file.read_at(&mut bytes[filled..], offset + filled as u64)? {
            filled += more;
        }
        bytes.truncate(filled);
        Ok(bytes)
    }
}

pub struct Cursor {
    local: Arc<Local>,
    offset: u64,
    /// The bytes just before the offset, if the file is followed.
    behind: Vec<u8>,
}

impl Cursor {
    pub fn new(local: Arc<Local>) -> Self {
        Self { local, offset: 0, behind: Vec::new() }
    }

    /// Asked after a read, this vouches for what that read gave.
    fn is_whole(&self, head: &Head) -> io::Result<bool> {
        if self.behind.is_empty() {
            return Ok(head.starts(&self.local.bytes_at(0, HEAD_BYTES)?));
        }
        Ok(self.local.bytes_at(self.offset - self.behind.len() as u64, self.behind.len())? == self.behind)
    }
}

impl Read for Cursor {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let end = self.local.end.load(Relaxed);
        let wanted = end.saturating_sub(self.offset).min(into.len() as u64) as usize;
        let count = self.local.file.read_at(&mut into[..wanted], self.offset)?;
        if let Some(head) = &self.local.head {
            if self.local.is_cut() || !self.is_whole(head)? {
                self.local.is_cut.store(true, Relaxed);
                // A follower still gives the lines that it has in hand.
                return Err(if end == NO_END { ErrorKind::WouldBlock } else { ErrorKind::UnexpectedEof }.into());
            }
            self.behind.extend_from_slice(&into[count.saturating_sub(GUARD_BYTES)..count]);
            self.behind.drain(..self.behind.len().saturating_sub(GUARD_BYTES));
        }
        self.offset += count as u64;
        if count == 0 && end == NO_END && wanted > 0 { Err(ErrorKind::WouldBlock.into()) } else { Ok(count) }
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.offset.checked_add_signed(step),
            SeekFrom::End(step) => self.local.file.metadata()?.len().checked_add_signed(step),
        };
        self.offset = offset.ok_or(ErrorKind::InvalidInput)?;
        self.behind.clear();
        Ok(self.offset)
    }
}

impl Content for Cursor {
    fn length(&self) -> io::Result<u64> {
        Ok(self.local.file.metadata()?.len())
    }

    fn stamp(&self) -> io::Result<u64> {
        Ok(position::stamp(&self.local.file.metadata()?))
    }
}
