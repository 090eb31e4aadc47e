//! The names of splits, and the parts into which `split-size` divides a file.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use wasmill_formats::text::count_line_ends;

/// A smaller `split-size` is raised so that no file has more parts.
const MAX_PARTS: u64 = 10_000;

/// One part of a file. Any one of them tells the whole division.
#[derive(Clone, Copy, derive_more::Display)]
#[display("#{index}/{count}x{bytes}")]
pub struct FileRange {
    index: u64,
    count: u64,
    bytes: u64,
}

impl FileRange {
    /// The first part of a file, if it has more than one.
    pub fn first(file_bytes: u64, split_bytes: u64) -> Option<Self> {
        let bytes = split_bytes.max(file_bytes.div_ceil(MAX_PARTS)).max(1);
        (file_bytes > bytes).then(|| Self { index: 0, count: file_bytes.div_ceil(bytes), bytes })
    }

    pub fn index(self) -> u64 {
        self.index
    }

    pub fn siblings(self) -> impl Iterator<Item = Self> {
        (0..self.count).map(move |index| Self { index, ..self })
    }

    /// The last part has no end, so that it takes what is appended.
    pub fn range(self) -> Range<u64> {
        self.index * self.bytes..if self.index + 1 < self.count { (self.index + 1) * self.bytes } else { u64::MAX }
    }

    /// Divides a split's name into the file's name and the part, if it has one.
    pub fn in_name(split: &str) -> (&str, Option<Self>) {
        let parse = || {
            let (file, part) = split.split_once('#')?;
            let (index, rest) = part.split_once('/')?;
            let (count, bytes) = rest.split_once('x')?;
            let part = Self { index: index.parse().ok()?, count: count.parse().ok()?, bytes: bytes.parse().ok()? };
            part.count.checked_mul(part.bytes).filter(|_| part.index < part.count && part.count <= MAX_PARTS)?;
            Some((file, Some(part)))
        };
        parse().unwrap_or((split, None))
    }
}

/// A name for a file's splits that no other file at its place gets. No escaped path has `%@`.
pub fn unique_name(place: &str, serial: u64) -> String {
    format!("{place}%@{:012x}", serial >> 16)
}

/// Where a split's file was first seen.
pub fn first_place(split: &str) -> &str {
    let (name, _) = FileRange::in_name(split);
    name.rsplit_once("%@").map_or(name, |(place, _)| place)
}

/// A path as printable text. The `reserved` characters, controls and bytes that are not UTF-8 become `%XX`.
pub fn escape(path: &Path, reserved: &str) -> String {
    let mut name = String::new();
    let percent = |name: &mut String, bytes: &[u8]| bytes.iter().for_each(|byte| _ = write!(name, "%{byte:02X}"));
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_control() || reserved.contains(c) {
                percent(&mut name, c.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                name.push(c);
            }
        }
        percent(&mut name, chunk.invalid());
    }
    name
}

/// The path that [`escape`] has made a name of, with `%` reserved.
pub fn unescape(name: &str) -> PathBuf {
    OsString::from_vec(percent_decode_str(name).collect()).into()
}

/// The lines before the parts of files. They are counted only when a message needs them.
#[derive(Default)]
pub struct LineCounts(Mutex<BTreeMap<(PathBuf, u64), u64>>);

impl LineCounts {
    pub fn before(&self, path: &Path, offset: u64) -> io::Result<u64> {
        let nearest = |counts: &BTreeMap<(PathBuf, u64), u64>| {
            let mut earlier = counts.range((path.to_owned(), 0)..=(path.to_owned(), offset));
            earlier.next_back().map_or((0, 0), |((_, at), &lines)| (*at, lines))
        };
        let (mut at, mut lines) = nearest(&self.0.lock());
        if at == offset {
            return Ok(lines);
        }
        let (mut file, mut buffer) = (File::open(path)?, vec![0; 256 << 10]);
        while at < offset {
            // One byte more shows whether a line feed follows a last carriage return.
            let length = (offset - at).min(buffer.len() as u64 - 1) as usize;
            file.seek(SeekFrom::Start(at))?;
            file.read_exact(&mut buffer[..=length])?;
            lines += count_line_ends(&buffer[..=length]) - count_line_ends(&buffer[length..=length]);
            at += length as u64;
        }
        self.0.lock().insert((path.to_owned(), offset), lines);
        Ok(lines)
    }
}
