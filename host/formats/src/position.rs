//! Saved positions, a stored format that docs/sources.md describes.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use wasmill_api::Fault;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

const VERSION: u8 = 1;
const CHANGED: &str = "has changed since its position was saved";

/// Which reader a position belongs to.
#[derive(Clone, Copy)]
pub enum Kind {
    Text = 1,
    Parquet = 2,
    Bids = 3,
    Nexmark = 4,
    Table = 5,
    Avro = 6,
    Kafka = 7,
    File = 8,
}

pub fn encode(kind: Kind, fields: &[u64]) -> Vec<u8> {
    [VERSION, kind as u8].into_iter().chain(fields.iter().flat_map(|field| field.to_le_bytes())).collect()
}

pub fn decode<const N: usize>(kind: Kind, position: &[u8]) -> Result<[u64; N], Fault> {
    match position {
        [VERSION, stored, fields @ ..] if *stored == kind as u8 && fields.len() == N * 8 => {
            Ok(std::array::from_fn(|index| u64::from_le_bytes(fields.as_chunks().0[index])))
        }
        _ => Err(foreign()),
    }
}

/// The fault for a position or split name that this reader did not write.
pub fn foreign() -> Fault {
    Fault::lasting(
        "the saved position is from another kind of source, another format or a newer wasmill; \
         put the source back as it was, or start again with --fresh",
    )
}

/// The fault for a file that is not what it was when its position was saved.
pub fn changed(name: &str, how: &str) -> Fault {
    Fault::lasting(format!("{name} {CHANGED}: {how}. Put the file back as it was, or start again with --fresh"))
}

/// Whether a fault is one of [`changed`].
pub fn is_changed(fault: &Fault) -> bool {
    fault.message.contains(CHANGED)
}

/// A number that changes whenever a file is written or replaced. It is zero, which proves nothing,
/// for a file so new that a second write could share the first one's coarse time.
pub fn stamp(metadata: &Metadata) -> u64 {
    let Ok(modified) = metadata.modified() else { return 0 };
    if !modified.elapsed().is_ok_and(|age| age > Duration::from_secs(3)) {
        return 0;
    }
    let since = modified.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
    let [changed, changed_nanos] = [metadata.ctime(), metadata.ctime_nsec()].map(i64::cast_unsigned);
    hash_words(&[metadata.len(), since.as_nanos() as u64, metadata.ino(), changed, changed_nanos])
}

pub fn hash_words(words: &[u64]) -> u64 {
    xxh3_64(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
}

const BLOCK_BYTES: u64 = 1 << 20;
/// Checking more than this would make a huge file slow to resume.
pub const HEAD_BYTES: u64 = 256 * BLOCK_BYTES;

/// A checksum of the bytes before a position: the first [`HEAD_BYTES`], and after those the last
/// whole block and the part of one that follows it.
#[derive(Default)]
pub struct Fingerprint {
    length: u64,
    head: Xxh3Default,
    last_block: u64,
    block: Xxh3Default,
}

impl Fingerprint {
    pub fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let room = (BLOCK_BYTES - self.length % BLOCK_BYTES) as usize;
            let (part, rest) = bytes.split_at(room.min(bytes.len()));
            if self.length < HEAD_BYTES {
                self.head.update(part);
            } else {
                self.block.update(part);
                if part.len() == room {
                    self.last_block = std::mem::take(&mut self.block).digest();
                }
            }
            self.length += part.len() as u64;
            bytes = rest;
        }
    }

    /// Passes over the bytes ahead that do not count towards the digest at `length`, and says how many.
    pub fn leap(&mut self, length: u64) -> u64 {
        if self.length != HEAD_BYTES {
            return 0;
        }
        self.length = ((length / BLOCK_BYTES).saturating_sub(1) * BLOCK_BYTES).max(HEAD_BYTES);
        self.length - HEAD_BYTES
    }

    pub fn digest(&self) -> u64 {
        hash_words(&[self.head.digest(), self.last_block, self.block.digest()])
    }
}
