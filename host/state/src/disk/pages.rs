//! Many strips of bytes in one file, so that a shelf takes one descriptor and uses freed space again.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{DiskResult, Tape};

#[derive(Debug)]
pub(super) struct Pages {
    tape: Box<dyn Tape>,
    pub page_bytes: usize,
    /// The pages that no strip has, and how many there are in all.
    free: Mutex<(Vec<u64>, u64)>,
}

impl Pages {
    pub fn new(tape: Box<dyn Tape>, page_bytes: usize) -> Arc<Self> {
        Arc::new(Self { tape, page_bytes, free: Mutex::default() })
    }
}

/// Bytes that are written once, in order. Its pages are free once it is dropped.
#[derive(Debug)]
pub(super) struct Strip {
    file: Arc<Pages>,
    pages: Vec<u64>,
    /// What is not written yet.
    pub tail: Vec<u8>,
}

impl Strip {
    pub fn new(file: Arc<Pages>) -> Self {
        Self { file, pages: Vec::new(), tail: Vec::new() }
    }

    pub fn page_bytes(&self) -> usize {
        self.file.page_bytes
    }

    /// With the tail, until the last has been written.
    pub fn len(&self) -> u64 {
        (self.pages.len() * self.file.page_bytes + self.tail.len()) as u64
    }

    /// Writes the whole pages of the tail, or all of it if it `is_last`.
    pub fn write(&mut self, is_last: bool) -> DiskResult<()> {
        let size = self.file.page_bytes;
        let end = if is_last { self.tail.len() } else { self.tail.len() / size * size };
        for bytes in self.tail[..end].chunks(size) {
            let (free, count) = &mut *self.file.free.lock();
            let page = free.pop().unwrap_or_else(|| std::mem::replace(count, *count + 1));
            self.pages.push(page);
            self.file.tape.write(page * size as u64, bytes)?;
        }
        self.tail.drain(..end);
        self.tail.shrink_to(if is_last { 0 } else { 2 * size });
        Ok(())
    }

    pub fn read(&self, mut offset: u64, mut into: &mut [u8]) -> DiskResult<()> {
        let size = self.file.page_bytes as u64;
        while !into.is_empty() {
            let (part, rest) = into.split_at_mut(into.len().min((size - offset % size) as usize));
            self.file.tape.read(self.pages[(offset / size) as usize] * size + offset % size, part)?;
            (offset, into) = (offset + part.len() as u64, rest);
        }
        Ok(())
    }
}

impl Drop for Strip {
    fn drop(&mut self) {
        self.file.free.lock().0.extend(self.pages.iter().rev());
    }
}
