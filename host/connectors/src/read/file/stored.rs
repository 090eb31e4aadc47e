//! A file's bytes, on this machine or in an object store.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::objects::ObjectReader;
use crate::read::position;

/// Clones share one offset.
#[derive(Clone)]
pub enum Stored {
    File(Arc<File>),
    Object(Arc<Mutex<ObjectReader>>),
}

impl Stored {
    pub fn length(&self) -> io::Result<u64> {
        match self {
            Self::File(file) => Ok(file.metadata()?.len()),
            Self::Object(reader) => Ok(reader.lock().entry().bytes),
        }
    }

    /// As [`position::stamp`].
    pub fn stamp(&self) -> io::Result<u64> {
        match self {
            Self::File(file) => Ok(position::stamp(&file.metadata()?)),
            Self::Object(reader) => Ok(reader.lock().entry().version),
        }
    }
}

impl From<ObjectReader> for Stored {
    fn from(reader: ObjectReader) -> Self {
        Self::Object(Arc::new(Mutex::new(reader)))
    }
}

impl Read for Stored {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::File(file) => file.read(into),
            Self::Object(reader) => reader.lock().read(into),
        }
    }
}

impl Seek for Stored {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        match self {
            Self::File(file) => file.seek(to),
            Self::Object(reader) => reader.lock().seek(to),
        }
    }
}
