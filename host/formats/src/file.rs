//! What a format needs of a file, on this machine or in an object store.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

/// One file that a source reads.
pub trait DataFile {
    /// What messages call it.
    fn name(&self) -> &str;

    /// Whether its name says that it is compressed.
    fn looks_packed(&self) -> bool;

    /// For reading in order.
    fn open(&self) -> io::Result<Stored>;

    /// For reading here and there.
    fn open_whole(&self) -> io::Result<Whole>;
}

pub enum Whole {
    Local(File),
    Remote(Arc<dyn RemoteFile>),
}

/// One version of a file whose ranges are fetched.
pub trait RemoteFile: Send + Sync {
    fn bytes(&self) -> u64;

    /// Changes when it is replaced by other content.
    fn version(&self) -> u64;

    /// Starts to fetch a range. The result reads on past its end, if asked.
    fn fetch(&self, range: Range<u64>) -> Stored;
}

/// The cause of a failed read that says nothing about the file's content.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// An open file's bytes.
pub trait Content: Read + Seek + Send {
    fn length(&self) -> io::Result<u64>;

    /// As [`crate::position::stamp`].
    fn stamp(&self) -> io::Result<u64>;
}

/// Clones share one offset.
#[derive(Clone)]
pub struct Stored(Arc<Mutex<dyn Content>>);

impl Stored {
    pub fn new(content: impl Content + 'static) -> Self {
        Self(Arc::new(Mutex::new(content)))
    }

    pub fn length(&self) -> io::Result<u64> {
        self.0.lock().length()
    }

    pub fn stamp(&self) -> io::Result<u64> {
        self.0.lock().stamp()
    }
}

impl Read for Stored {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.lock().read(into)
    }
}

impl Seek for Stored {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.lock().seek(to)
    }
}
