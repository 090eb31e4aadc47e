//! The snapshot format of one key group: a run of records, in which later ones win.
//!
//! ```text
//! record  = flags, key length, subkey length, key, subkey, [version, value length, value, [expiry]]
//! flags   = one byte: 0 a removal, 1 a value, 2 a value with an expiry
//! expiry  = 8 bytes, little-endian; the other numbers are LEB128
//! ```

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::small::append_bytes;

/// The expiry of a value without a time to live.
pub const NEVER: i64 = i64::MAX;

const REMOVAL: u8 = 0;
const LASTING: u8 = 1;
const EXPIRING: u8 = 2;

/// Bytes that are not a run of records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a state record is malformed")]
pub struct Malformed;

/// What is stored under a key and subkey.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value<'a> {
    /// The value itself.
    pub bytes: &'a [u8],
    /// The layout of `bytes`, as its writer declared it.
    pub version: u32,
    /// The time from which the value is hidden.
    pub expires: i64,
}

impl<'a> Value<'a> {
    /// A value of version 0 that never expires.
    pub fn plain(bytes: &'a [u8]) -> Self {
        Self { bytes, version: 0, expires: NEVER }
    }
}

/// One write or removal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// The encoded key, which decides the group.
    pub key: &'a [u8],
    /// Tells apart the entries of one key: a map's key, a timer, a window.
    pub subkey: &'a [u8],
    /// Absent for a removal.
    pub value: Option<Value<'a>>,
}

impl Record<'_> {
    /// Appends the record to `out`.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.value.map_or(REMOVAL, |value| if value.expires == NEVER { LASTING } else { EXPIRING }));
        put_number(out, self.key.len() as u32);
        put_number(out, self.subkey.len() as u32);
        append_bytes(out, self.key);
        if !self.subkey.is_empty() {
            append_bytes(out, self.subkey);
        }
        if let Some(value) = self.value {
            put_number(out, value.version);
            put_number(out, value.bytes.len() as u32);
            append_bytes(out, value.bytes);
            if value.expires != NEVER {
                out.extend_from_slice(&value.expires.to_le_bytes());
            }
        }
    }
}

#[inline(always)]
pub(crate) fn put_number(out: &mut Vec<u8>, mut number: u32) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Reads a run of records. It ends after the first error.
pub fn records(bytes: &[u8]) -> impl Iterator<Item = Result<Record<'_>, Malformed>> {
    let mut reader = Reader(bytes);
    std::iter::from_fn(move || {
        (!reader.0.is_empty()).then(|| {
            reader.record().ok_or_else(|| {
                reader.0 = &[];
                Malformed
            })
        })
    })
}

pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn record(&mut self) -> Option<Record<'a>> {
        let flags = self.bytes(1)?[0];
        let (key_len, subkey_len) = (self.number()?, self.number()?);
        let (key, subkey) = (self.bytes(key_len)?, self.bytes(subkey_len)?);
        if flags == REMOVAL {
            return Some(Record { key, subkey, value: None });
        }
        let (version, len) = (self.number()?, self.number()?);
        let bytes = self.bytes(len)?;
        let expires = match flags {
            LASTING => NEVER,
            EXPIRING => i64::from_le_bytes(self.bytes(8)?.try_into().ok()?),
            _ => return None,
        };
        Some(Record { key, subkey, value: Some(Value { bytes, version, expires }) })
    }

    #[inline]
    pub fn bytes(&mut self, len: u32) -> Option<&'a [u8]> {
        self.0.split_off(..len as usize)
    }

    #[inline]
    pub fn number(&mut self) -> Option<u32> {
        let mut number = 0u64;
        for shift in (0..35).step_by(7) {
            let byte = *self.0.split_off_first()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return number.try_into().ok();
            }
        }
        None
    }
}

/// Shows `visit` the last record of each key and subkey in `runs`, which are one group's, oldest first.
///
/// It keeps only each record's position, since a group may be a good part of the memory budget.
pub fn latest<'a>(runs: &[&'a [u8]], mut visit: impl FnMut(Record<'a>)) -> Result<(), Malformed> {
    let mut total = 0;
    let mut starts = Vec::with_capacity(runs.len());
    for run in runs {
        starts.push(total);
        total += run.len();
    }
    let name_at = |position: usize| {
        let run = starts.partition_point(|&start| start <= position) - 1;
        Reader(&runs[run][position - starts[run]..]).record().map(|record| (record.key, record.subkey))
    };
    let (hasher, mut replaced) = (DefaultHashBuilder::default(), vec![0u64; total.div_ceil(64)]);
    let longest = runs.iter().max_by_key(|run| run.len());
    let mut newest = HashTable::with_capacity(longest.map_or(0, |run| records(run).count()));
    for_each_placed(runs, |position, record| {
        let name = Some((record.key, record.subkey));
        let rehash = |&other: &usize| hasher.hash_one(name_at(other));
        let known = newest.entry(hasher.hash_one(name), |&other| name_at(other) == name, rehash).or_insert(position);
        let earlier = std::mem::replace(known.into_mut(), position);
        replaced[earlier / 64] |= u64::from(earlier != position) << (earlier % 64);
    })?;
    drop(newest);
    for_each_placed(runs, |position, record| {
        if replaced[position / 64] >> (position % 64) & 1 == 0 {
            visit(record);
        }
    })
}

/// Shows `visit` each record, and where it starts in the concatenation of `runs`.
fn for_each_placed<'a>(runs: &[&'a [u8]], mut visit: impl FnMut(usize, Record<'a>)) -> Result<(), Malformed> {
    let mut end = 0;
    for run in runs {
        let mut reader = Reader(run);
        end += run.len();
        while !reader.0.is_empty() {
            visit(end - reader.0.len(), reader.record().ok_or(Malformed)?);
        }
    }
    Ok(())
}

/// Compacts consecutive runs into one. Removals are kept unless nothing older remains for them to hide.
pub fn merge(runs: &[&[u8]], keep_removals: bool) -> Result<Vec<u8>, Malformed> {
    let mut merged = Vec::with_capacity(runs.iter().map(|run| run.len()).max().unwrap_or(0));
    latest(runs, |record| {
        if keep_removals || record.value.is_some() {
            record.encode(&mut merged);
        }
    })?;
    Ok(merged)
}
