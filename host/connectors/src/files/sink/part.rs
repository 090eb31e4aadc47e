//! One file that is being written.
//!
//! Encoders write to memory, and the file is opened only to append what they have made. So many
//! partitions cost no descriptors, and a part that is dropped after a fault writes nothing more.
//! One that is bound for an object store stays in memory until it is sealed.
//!
//! A file that cannot grow after a seal goes on in a further piece, and its commit [joins](super::join) them.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use bytes::Bytes;
use cap_std::fs::OpenOptions;
use flate2::write::GzEncoder;
use wasmill_formats::{CHUNK_BYTES, Compression, ContainerFile, Gathered};

use super::names::{MAX_PIECES, piece_name};
use super::{Encoding, Shared};

/// Low levels, because the data path waits for them.
const GZIP_LEVEL: u32 = 3;
const ZSTD_LEVEL: i32 = 1;

/// A file ends at this many row groups, because its footer grows in memory with each.
const MAX_ROW_GROUPS: usize = 256;
const SMALL_PIECE_BYTES: u64 = 64 << 10;

/// Whether so many pieces, of this size in all, would make row groups that cost a reader more than their rows do.
pub(super) fn are_small(bytes: u64, pieces: u32) -> bool {
    bytes < u64::from(pieces) * SMALL_PIECE_BYTES
}

pub(super) struct PartFile {
    sink: Arc<Shared>,
    /// The hidden name of the first piece.
    pub pending: String,
    /// The pieces that take no more.
    ended_pieces: u32,
    ended_bytes: u64,
    ended_row_groups: usize,
    /// How much the present piece holds, and how much it held at its last seal.
    stored_bytes: u64,
    sealed_bytes: u64,
    /// That content, if it is bound for an object store.
    held: Vec<Bytes>,
    stream: Stream,
}

/// A hidden file that is whole at this length, and has yet to be synced or uploaded.
pub(super) struct Piece {
    pub name: String,
    pub bytes: u64,
    /// Empty on disk.
    pub held: Vec<Bytes>,
}

/// What has not reached the file yet.
enum Stream {
    /// Uncompressed text, or the end of a finished stream.
    Plain(Vec<u8>),
    Gzip(Box<GzEncoder<Vec<u8>>>),
    Zstd(Box<zstd::Encoder<'static, Vec<u8>>>),
    Container(Box<dyn ContainerFile>),
}

impl Stream {
    fn encoded(&mut self) -> &mut Vec<u8> {
        match self {
            Self::Plain(bytes) => bytes,
            Self::Gzip(encoder) => encoder.get_mut(),
            Self::Zstd(encoder) => encoder.get_mut(),
            Self::Container(file) => file.encoded(),
        }
    }

    fn gathered(&self) -> Option<Gathered> {
        if let Self::Container(file) = self { file.gathered() } else { None }
    }
}

impl PartFile {
    pub fn new(sink: Arc<Shared>, pending: &str) -> io::Result<Self> {
        if sink.folder.bucket.is_none() {
            sink.folder.root.create_new(pending)?;
        }
        Ok(Self {
            sink,
            pending: pending.into(),
            ended_pieces: 0,
            ended_bytes: 0,
            ended_row_groups: 0,
            stored_bytes: 0,
            sealed_bytes: 0,
            held: Vec::new(),
            stream: Stream::Plain(Vec::new()),
        })
    }

    /// The size of all pieces so far, less what a compressor still holds. An unfinished row group is estimated.
    pub fn bytes(&mut self) -> u64 {
        let plain_bytes = self.held_bytes();
        self.ended_bytes + self.stream.gathered().map_or(plain_bytes, |it| it.file_bytes)
    }

    /// How many pieces a sealed file has.
    pub fn pieces(&self) -> u32 {
        self.ended_pieces.max(1)
    }

    /// Adds records to a text file. The first after a [`Self::rest`] start a gzip member or zstd frame.
    pub fn write_text(&mut self, text: &[u8], compression: Option<Compression>) -> io::Result<()> {
        match (&mut self.stream, compression) {
            (Stream::Plain(bytes), Some(Compression::Gzip)) => {
                let level = flate2::Compression::new(GZIP_LEVEL);
                self.stream = Stream::Gzip(Box::new(GzEncoder::new(std::mem::take(bytes), level)));
            }
            (Stream::Plain(bytes), Some(Compression::Zstd)) => {
                let mut encoder = zstd::Encoder::new(std::mem::take(bytes), ZSTD_LEVEL)?;
                encoder.include_checksum(true)?;
                self.stream = Stream::Zstd(Box::new(encoder));
            }
            _ => {}
        }
        match &mut self.stream {
            Stream::Plain(bytes) => bytes.extend_from_slice(text),
            Stream::Gzip(encoder) => encoder.write_all(text)?,
            Stream::Zstd(encoder) => encoder.write_all(text)?,
            Stream::Container(_) => unreachable!("a sink has one encoding"),
        }
        self.store(CHUNK_BYTES)
    }

    /// Adds rows to a container.
    pub fn write_rows(&mut self, rows: &RecordBatch) -> io::Result<()> {
        if let (Stream::Plain(_), Encoding::Container(format)) = (&self.stream, &self.sink.encoding) {
            self.stream = Stream::Container(format.file()?);
        }
        let Stream::Container(file) = &mut self.stream else { unreachable!("a sink has one encoding") };
        file.write(rows)?;
        self.store(CHUNK_BYTES)
    }

    /// The memory that an unfinished row group takes.
    pub fn row_group_bytes(&self) -> u64 {
        self.stream.gathered().unwrap_or_default().memory_bytes
    }

    /// Frees that memory.
    pub fn end_row_group(&mut self) -> io::Result<()> {
        if let Stream::Container(file) = &mut self.stream {
            file.end_row_group()?;
        }
        self.store(CHUNK_BYTES)
    }

    /// The memory that a seal frees in a file for an object store.
    pub fn held_bytes(&mut self) -> u64 {
        self.stored_bytes + self.stream.encoded().len() as u64
    }

    /// Whether the file must end.
    pub fn is_full(&mut self) -> bool {
        let bytes = self.bytes();
        let row_groups = self.ended_row_groups + self.row_groups();
        bytes >= self.sink.limit_bytes
            || self.ended_pieces >= MAX_PIECES
            || (row_groups >= MAX_ROW_GROUPS && (self.ended_pieces == 0 || !are_small(bytes, self.ended_pieces)))
    }

    fn row_groups(&self) -> usize {
        self.stream.gathered().unwrap_or_default().row_groups
    }

    /// Frees the encoder and the buffer. A file with a footer can only be sealed next.
    pub fn rest(&mut self) -> io::Result<()> {
        self.end_row_group()?;
        self.ended_row_groups += self.row_groups();
        self.stream = match std::mem::replace(&mut self.stream, Stream::Plain(Vec::new())) {
            Stream::Gzip(encoder) => Stream::Plain(encoder.finish()?),
            Stream::Zstd(encoder) => Stream::Plain(encoder.finish()?),
            Stream::Container(file) if self.sink.layout.format.footer().is_some() => Stream::Plain(file.finish()?),
            whole @ (Stream::Plain(_) | Stream::Container(_)) => whole,
        };
        self.store(1)?;
        self.stream.encoded().shrink_to_fit();
        Ok(())
    }

    /// Makes the file whole as it stands. Returns the piece that has grown since the last seal, if one has.
    pub fn seal(&mut self) -> io::Result<Option<Piece>> {
        self.rest()?;
        if self.stored_bytes == self.sealed_bytes {
            return Ok(None);
        }
        let piece = Piece { name: self.name(), bytes: self.stored_bytes, held: std::mem::take(&mut self.held) };
        if !self.sink.appends {
            self.ended_pieces += 1;
            self.ended_bytes += std::mem::take(&mut self.stored_bytes);
        }
        self.sealed_bytes = self.stored_bytes;
        Ok(Some(piece))
    }

    /// The hidden name of the present piece.
    pub fn name(&self) -> String {
        piece_name(&self.pending, self.ended_pieces + 1)
    }

    /// Appends what is encoded, once there are `least_bytes` of it.
    fn store(&mut self, least_bytes: usize) -> io::Result<()> {
        if self.stream.encoded().len() < least_bytes {
            return Ok(());
        }
        let (name, is_new) = (self.name(), self.ended_pieces > 0 && self.stored_bytes == 0);
        let (folder, encoded) = (&self.sink.folder, self.stream.encoded());
        match &folder.bucket {
            None => folder.root.open(&name, OpenOptions::new().append(true).create_new(is_new))?.write_all(encoded)?,
            Some(_) => self.held.push(Bytes::copy_from_slice(encoded)),
        }
        self.stored_bytes += encoded.len() as u64;
        encoded.clear();
        encoded.shrink_to(2 * CHUNK_BYTES);
        Ok(())
    }
}
