//! What a file is known by. It is stored at the start of its positions, as docs/sources.md describes.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use wasmill_api::Fault;
use wasmill_formats::Format;
use wasmill_formats::position::{self, Kind, hash_words};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::objects::Entry;

/// How much of a file's text its [`Head`] covers.
pub const HEAD_BYTES: usize = 1024;
const MARKS: usize = 8;

/// What a listing says of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// It outlasts a rename and a write. Zero if unknown.
    pub id: u64,
    /// Likewise, of its folder.
    pub folder: u64,
    pub length: u64,
    /// When its content was last written, in nanoseconds, which a move to another disk keeps. Of an object, its version.
    pub modified: u64,
    /// When anything about it last changed.
    pub changed: u64,
}

impl Facts {
    pub fn of_file(metadata: &Metadata, folder: u64) -> Self {
        let nanos = |seconds: i64, nanos: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos) as u64;
        Self {
            id: id_of(metadata),
            folder,
            length: metadata.len(),
            modified: nanos(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanos(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    pub fn of_object(entry: &Entry) -> Self {
        let id = xxh3_64_with_seed(entry.key.as_bytes(), entry.version);
        Self { id, length: entry.bytes, modified: entry.version, ..Self::default() }
    }

    /// For how long a local file has not changed.
    pub fn age(&self) -> Duration {
        (UNIX_EPOCH + Duration::from_nanos(self.changed)).elapsed().unwrap_or_default()
    }
}

/// The time of birth tells a reused inode from its last file. A device's number may change at each mount.
pub fn id_of(metadata: &Metadata) -> u64 {
    let born = metadata.created().ok().and_then(|time: SystemTime| time.duration_since(UNIX_EPOCH).ok());
    hash_words(&[metadata.ino(), born.map_or(0, |since| since.as_nanos() as u64)])
}

/// Checksums of the start of a file's text. They rule a file out cheaply; its position's fingerprint decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    length: usize,
    hash: u64,
    /// Of its first 8, 16, 32... bytes, for a copy that is shorter.
    marks: [u32; MARKS],
}

impl Head {
    pub fn of(text: &[u8]) -> Self {
        let mark = |index: usize| text.get(..8 << index).map_or(0, |start| xxh3_64(start) as u32);
        Self { length: text.len(), hash: xxh3_64(text), marks: std::array::from_fn(mark) }
    }

    pub fn is_unknown(&self) -> bool {
        self.length == 0
    }

    pub fn starts(&self, text: &[u8]) -> bool {
        self.is_unknown() || text.get(..self.length).is_some_and(|start| xxh3_64(start) == self.hash)
    }

    /// Whether `text` could be of a copy, perhaps one that is cut short.
    pub fn agrees_with(&self, text: &[u8]) -> bool {
        let is_same = |(own, other): (&u32, u32)| other == 0 || *own == other;
        self.starts(text) || (text.len() < self.length && self.marks.iter().zip(Self::of(text).marks).all(is_same))
    }
}

#[derive(Clone, Debug)]
pub struct Identity {
    /// Where it was last seen, spelled as in a split's name.
    pub place: String,
    pub facts: Facts,
    pub head: Head,
    /// The one that its first name gave it.
    pub format: Format,
    /// It cannot be read in part.
    pub is_whole: bool,
    /// It is a copy that ends before the position: the last lines were read, and then lost in the rotation.
    pub is_short: bool,
    /// It has been renamed to something that `path` does not match.
    pub is_astray: bool,
}

impl Identity {
    /// A position of this file, which its reader spells as `inner`.
    pub fn before(&self, inner: &[u8]) -> Vec<u8> {
        let Self { place, facts, head, .. } = self;
        let format = u64::from(self.format.number);
        let flags = u64::from(self.is_whole) | u64::from(self.is_short) << 1 | u64::from(self.is_astray) << 2;
        let small = format | flags << 8 | (head.length as u64) << 16 | (place.len() as u64) << 32;
        let mark = |index: usize| u64::from(head.marks[2 * index]) | u64::from(head.marks[2 * index + 1]) << 32;
        let Facts { id, folder, length, modified, changed } = *facts;
        let words = [id, folder, length, modified, changed, small, head.hash, mark(0), mark(1), mark(2), mark(3)];
        [&position::encode(Kind::File, &words), place.as_bytes(), inner].concat()
    }

    /// Divides a position into the identity, which the first release did not store, and the reader's own part.
    pub fn in_position(position: &[u8]) -> Result<(Option<Self>, &[u8]), Fault> {
        if position.get(1) != Some(&(Kind::File as u8)) {
            return Ok((None, position));
        }
        let read = || {
            let (words, rest) = position.split_at_checked(2 + 11 * 8)?;
            let [id, folder, length, modified, changed, small, hash, marks @ ..]: [u64; 11] =
                position::decode(Kind::File, words).ok()?;
            let (place, inner) = rest.split_at_checked((small >> 32) as usize)?;
            let marks = std::array::from_fn(|index| (marks[index / 2] >> (index % 2 * 32)) as u32);
            let flag = |bit: u32| small >> (8 + bit) & 1 == 1;
            let identity = Self {
                place: String::from_utf8(place.into()).ok()?,
                facts: Facts { id, folder, length, modified, changed },
                head: Head { length: usize::from((small >> 16) as u16), hash, marks },
                format: Format::of_number(small as u8)?,
                is_whole: flag(0),
                is_short: flag(1),
                is_astray: flag(2),
            };
            Some((Some(identity), inner))
        };
        read().ok_or_else(position::foreign)
    }
}
