//! The header and the blocks of an Avro container file, read within limits.

use std::io::{self, Read};

use super::schema::MAX_SCHEMA_BYTES;
use super::walk;
use crate::names::quote;
use crate::text::stream;

const MAGIC: &[u8] = b"Obj\x01";
pub const SYNC_BYTES: usize = 16;

#[derive(Clone, Copy)]
enum Codec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
}

pub struct Header {
    pub schema: Vec<u8>,
    /// Ends the header and each block. Its writer draws it at random.
    pub sync: [u8; SYNC_BYTES],
    codec: Codec,
}

#[derive(Default)]
pub struct Block {
    pub records: u64,
    pub bytes: Vec<u8>,
}

/// Damage, as opposed to a failure to read.
fn damage(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

/// What a sound file may have, and wasmill does not read.
fn unsupported(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, why.into())
}

fn long(input: &mut impl Read) -> io::Result<i64> {
    let (mut bytes, mut length) = ([0; 10], 0);
    while length == 0 || (length < bytes.len() && bytes[length - 1] >= 0x80) {
        input.read_exact(&mut bytes[length..=length])?;
        length += 1;
    }
    walk::long(&mut &bytes[..length]).map_err(|_| damage("a number has more than 64 bits"))
}

/// Bytes after their count. Memory is taken only as they arrive.
fn counted(input: &mut impl Read, limit: usize, too_large: impl FnOnce() -> io::Error) -> io::Result<Vec<u8>> {
    let length = u64::try_from(long(input)?).map_err(|_| damage("a length is negative"))?;
    if length > limit as u64 {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    if (input.take(length).read_to_end(&mut bytes)? as u64) < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes)
}

impl Header {
    pub fn read(input: &mut impl Read) -> io::Result<Self> {
        let mut magic = Vec::new();
        input.take(MAGIC.len() as u64).read_to_end(&mut magic)?;
        match &magic[..] {
            MAGIC => {}
            head if stream::is_packed(head) => return Err(unsupported("it is compressed as a whole; unpack it")),
            _ => return Err(damage("it does not start as an Avro container file does")),
        }
        let too_large = || unsupported("its header is larger than 4 MiB");
        let (input, mut schema, mut codec) = (&mut input.take(MAX_SCHEMA_BYTES as u64), None, b"null".to_vec());
        while let Some(count) = Some(long(input)?).filter(|count| *count != 0) {
            if count < 0 {
                long(input)?;
            }
            for _ in 0..count.unsigned_abs() {
                let key = counted(input, input.limit() as usize, too_large)?;
                let value = counted(input, input.limit() as usize, too_large)?;
                match &key[..] {
                    b"avro.schema" => schema = Some(value),
                    b"avro.codec" => codec = value,
                    _ => {}
                }
            }
        }
        let codec = match &codec[..] {
            b"null" => Codec::Null,
            b"deflate" => Codec::Deflate,
            b"snappy" => Codec::Snappy,
            b"zstandard" => Codec::Zstandard,
            other => {
                return Err(unsupported(format!(
                    "its codec is {}, which wasmill does not read; write it with deflate, snappy or zstandard",
                    quote(other)
                )));
            }
        };
        let mut sync = [0; SYNC_BYTES];
        input.read_exact(&mut sync)?;
        Ok(Self { schema: schema.ok_or_else(|| damage("its header has no schema"))?, sync, codec })
    }

    /// Reads the next block, which may have `limit` bytes, packed and unpacked.
    pub fn block(&self, input: &mut impl Read, limit: usize) -> io::Result<Block> {
        let too_large =
            || unsupported(format!("a block is larger than {limit} bytes; a greater `max-record-size` allows it"));
        let records = long(input)?.try_into().map_err(|_| damage("a block's count is negative"))?;
        let packed = counted(input, limit, too_large)?;
        self.expect_sync(input)?;
        let unpack = |decoder: &mut dyn Read| {
            let mut bytes = Vec::new();
            let read = decoder.take(limit as u64 + 1).read_to_end(&mut bytes);
            let length = read.map_err(|error| damage(format!("a block cannot be unpacked: {error}")))?;
            if length > limit { Err(too_large()) } else { Ok(bytes) }
        };
        let bytes = match self.codec {
            Codec::Null => packed,
            Codec::Deflate => unpack(&mut flate2::bufread::DeflateDecoder::new(&packed[..]))?,
            Codec::Zstandard => unpack(&mut stream::unzstd(&packed[..])?)?,
            Codec::Snappy => {
                let broken = || damage("a block cannot be unpacked, or fails its checksum");
                let (packed, checksum) = packed.split_last_chunk::<4>().ok_or_else(broken)?;
                if snap::raw::decompress_len(packed).map_err(|_| broken())? > limit {
                    return Err(too_large());
                }
                let bytes = snap::raw::Decoder::new().decompress_vec(packed).map_err(|_| broken())?;
                let mut crc = flate2::Crc::new();
                crc.update(&bytes);
                if crc.sum() != u32::from_be_bytes(*checksum) {
                    return Err(broken());
                }
                bytes
            }
        };
        // Only records of no bytes at all could be so many, and would keep a job busy for ever.
        if records > limit as u64 {
            return Err(damage("a block counts more records than it can hold"));
        }
        Ok(Block { records, bytes })
    }

    pub fn expect_sync(&self, input: &mut impl Read) -> io::Result<()> {
        let mut sync = [0; SYNC_BYTES];
        input.read_exact(&mut sync)?;
        if sync == self.sync { Ok(()) } else { Err(damage("a block does not end with the file's marker")) }
    }
}
