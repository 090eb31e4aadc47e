//! Gives the library the ranges that it asks for. Of an object only the wanted columns are fetched,
//! and those of one row group at the same time.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::arrow::ProjectionMask;
use parquet::errors::Result;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{ChunkReader, Length};
use wasmill_api::Fault;

use crate::{RemoteFile, Stored};

#[derive(Clone)]
pub enum Ranges {
    File(Arc<File>),
    Object(Arc<Chunks>),
}

pub struct Chunks {
    name: String,
    object: Arc<dyn RemoteFile>,
    plan: Mutex<Plan>,
    /// The library turns errors into text, after which an outage would look like damage.
    failure: Mutex<Option<Fault>>,
}

#[derive(Default)]
struct Plan {
    /// The wanted column chunks, by where they start.
    chunks: BTreeMap<u64, Chunk>,
    /// Where they start, for each row group that has not been touched.
    untouched: HashMap<usize, Vec<u64>>,
    readers: HashMap<u64, Stored>,
    /// Where the chunk starts that each column is in.
    current: HashMap<usize, u64>,
}

#[derive(Clone, Copy)]
struct Chunk {
    end: u64,
    group: usize,
    column: usize,
}

impl Ranges {
    pub fn of_object(name: &str, object: Arc<dyn RemoteFile>) -> Self {
        Self::Object(Arc::new(Chunks { name: name.into(), object, plan: Mutex::default(), failure: Mutex::default() }))
    }

    /// Says what will be read.
    pub fn expect(&self, groups: &[RowGroupMetaData], selected: &[usize], mask: &ProjectionMask) {
        let Self::Object(chunks) = self else { return };
        let (mut plan, selected) = (chunks.plan.lock(), selected.iter().collect::<HashSet<_>>());
        for (group, metadata) in groups.iter().enumerate().filter(|(group, _)| selected.contains(group)) {
            for (column, chunk) in metadata.columns().iter().enumerate().filter(|(it, _)| mask.leaf_included(*it)) {
                let (start, length) = chunk.byte_range();
                plan.chunks.insert(start, Chunk { end: start + length, group, column });
                plan.untouched.entry(group).or_default().push(start);
            }
        }
    }

    /// The failed request that lies behind `fault`, if there was one.
    pub fn explain(&self, fault: Fault) -> Fault {
        if let Self::Object(chunks) = self { chunks.failure.lock().take().unwrap_or(fault) } else { fault }
    }
}

impl Chunks {
    fn reader_at(self: &Arc<Self>, offset: u64) -> io::Result<Noting> {
        let Plan { chunks, untouched, readers, current } = &mut *self.plan.lock();
        let mut stored = match chunks.range(..=offset).next_back().filter(|(_, chunk)| offset < chunk.end) {
            None => self.object.fetch(offset..u64::MAX),
            Some((&start, chunk)) => {
                for sibling in untouched.remove(&chunk.group).unwrap_or_default() {
                    readers.insert(sibling, self.object.fetch(sibling..chunks[&sibling].end));
                }
                if let Some(left) = current.insert(chunk.column, start).filter(|&left| left != start) {
                    readers.remove(&left);
                }
                readers.entry(start).or_insert_with(|| self.object.fetch(offset..chunk.end)).clone()
            }
        };
        stored.seek(SeekFrom::Start(offset))?;
        Ok(Noting(stored, self.clone()))
    }
}

/// Keeps the error of a read for [`Ranges::explain`].
struct Noting(Stored, Arc<Chunks>);

impl Read for Noting {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read(into).inspect_err(|error| {
            *self.1.failure.lock() = Some(Fault::io(format_args!("cannot read {}", self.1.name), error));
        })
    }
}

impl Length for Ranges {
    fn len(&self) -> u64 {
        match self {
            Self::File(file) => Length::len(&**file),
            Self::Object(chunks) => chunks.object.bytes(),
        }
    }
}

impl ChunkReader for Ranges {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(match self {
            Self::File(file) => Box::new(BufReader::with_capacity(HEADER_BYTES, At(file.clone(), start))),
            Self::Object(chunks) => Box::new(chunks.reader_at(start)?),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if start.saturating_add(length as u64) > self.len() {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let mut bytes = vec![0; length];
        match self {
            _ if length == 0 => {}
            Self::File(file) => file.read_exact_at(&mut bytes, start)?,
            Self::Object(chunks) => chunks.reader_at(start)?.read_exact(&mut bytes)?,
        }
        Ok(bytes.into())
    }
}

/// The library reads a page's header from a stream, and then asks for the page.
const HEADER_BYTES: usize = 512;

/// Reads from a place of its own, since several threads share the file.
struct At(Arc<File>, u64);

impl Read for At {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(into, self.1).inspect(|&count| self.1 += count as u64)
    }
}
