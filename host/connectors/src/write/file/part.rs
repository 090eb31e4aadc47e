//! One file that is being written.
//!
//! Encoders write to memory, and the file is opened only to append what they have made. So many
//! partitions cost no descriptors, and a part that is dropped after a fault writes nothing more.
//! One that is bound for an object store stays in memory.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use arrow_array::RecordBatch;
use bytes::Bytes;
use flate2::write::GzEncoder;
use parquet::arrow::ArrowWriter;
use wasmill_plan::Compression;

use super::Encoding;
use super::parquet::MAX_ROW_GROUPS;
use crate::avro::AvroFile;
use crate::write::records::CHUNK_BYTES;

/// Low levels, because the data path waits for them.
const GZIP_LEVEL: u32 = 3;
const ZSTD_LEVEL: i32 = 1;

pub(super) struct Part {
    /// Absent if the file is `held`.
    path: Option<PathBuf>,
    held: Vec<Bytes>,
    /// How much the file holds.
    stored_bytes: u64,
    stream: Stream,
}

/// What has not reached the file yet.
enum Stream {
    /// Uncompressed text, or the end of a finished stream.
    Plain(Vec<u8>),
    Gzip(Box<GzEncoder<Vec<u8>>>),
    Zstd(Box<zstd::Encoder<'static, Vec<u8>>>),
    Parquet(Box<ArrowWriter<Vec<u8>>>),
    Avro(Box<AvroFile>),
}

impl Stream {
    fn encoded(&mut self) -> &mut Vec<u8> {
        match self {
            Self::Plain(bytes) => bytes,
            Self::Gzip(encoder) => encoder.get_mut(),
            Self::Zstd(encoder) => encoder.get_mut(),
            // It counts offsets itself, so taking bytes from under it is safe.
            Self::Parquet(encoder) => encoder.inner_mut(),
            Self::Avro(file) => &mut file.encoded,
        }
    }
}

impl Part {
    pub fn new(path: Option<PathBuf>, encoding: &Encoding) -> io::Result<Self> {
        let stream = match encoding {
            Encoding::Text(..) => Stream::Plain(Vec::new()),
            Encoding::Parquet(format) => Stream::Parquet(Box::new(format.encoder()?)),
            Encoding::Avro(format) => Stream::Avro(Box::new(format.file()?)),
        };
        path.as_ref().map(File::create_new).transpose()?;
        Ok(Self { path, held: Vec::new(), stored_bytes: 0, stream })
    }

    /// The content of a sealed file that has no path.
    pub fn into_held(self) -> Vec<Bytes> {
        self.held
    }

    /// The size so far, less what a compressor still holds.
    pub fn bytes(&mut self) -> u64 {
        self.stored_bytes + self.stream.encoded().len() as u64
    }

    /// Adds records to a text file. The first after a [`Self::seal`] start a gzip member or zstd frame.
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
            Stream::Parquet(_) | Stream::Avro(_) => unreachable!("a sink has one encoding"),
        }
        self.store(CHUNK_BYTES)
    }

    /// Adds rows to a Parquet or Avro file.
    pub fn write_rows(&mut self, rows: &RecordBatch) -> io::Result<()> {
        match &mut self.stream {
            Stream::Parquet(encoder) => encoder.write(rows)?,
            Stream::Avro(file) => file.write(rows)?,
            _ => unreachable!("a sink has one encoding"),
        }
        self.store(CHUNK_BYTES)
    }

    /// The memory that an unfinished row group takes.
    pub fn row_group_bytes(&self) -> usize {
        if let Stream::Parquet(encoder) = &self.stream { encoder.memory_size() } else { 0 }
    }

    /// Frees that memory.
    pub fn end_row_group(&mut self) -> io::Result<()> {
        if let Stream::Parquet(encoder) = &mut self.stream {
            encoder.flush()?;
        }
        self.store(CHUNK_BYTES)
    }

    /// Whether the format wants the file to end.
    pub fn is_full(&self) -> bool {
        matches!(&self.stream, Stream::Parquet(encoder) if encoder.flushed_row_groups().len() >= MAX_ROW_GROUPS)
    }

    /// Makes the file whole as it stands, and returns its length. Only Parquet cannot go on afterwards.
    pub fn seal(&mut self) -> io::Result<u64> {
        self.stream = match std::mem::replace(&mut self.stream, Stream::Plain(Vec::new())) {
            whole @ (Stream::Plain(_) | Stream::Avro(_)) => whole,
            Stream::Gzip(encoder) => Stream::Plain(encoder.finish()?),
            Stream::Zstd(encoder) => Stream::Plain(encoder.finish()?),
            Stream::Parquet(encoder) => Stream::Plain(encoder.into_inner()?),
        };
        self.store(1)?;
        Ok(self.stored_bytes)
    }

    /// Appends what is encoded, once there are `least_bytes` of it.
    fn store(&mut self, least_bytes: usize) -> io::Result<()> {
        let encoded = self.stream.encoded();
        if encoded.len() >= least_bytes {
            match &self.path {
                Some(path) => File::options().append(true).open(path)?.write_all(encoded)?,
                None => self.held.push(Bytes::copy_from_slice(encoded)),
            }
            self.stored_bytes += encoded.len() as u64;
            encoded.clear();
            encoded.shrink_to(2 * CHUNK_BYTES);
        }
        Ok(())
    }
}
