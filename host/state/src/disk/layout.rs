//! The names and values that entries have on a shelf.
//!
//! ```text
//! name by key  = key's hash, key length, key, subkey
//! name by time = time, key, rest of the subkey
//! value        = key length * 2 + whether it expires, version, [expiry], bytes
//! ```
//!
//! Numbers in names are big-endian, so that they sort.

use std::cmp::Ordering;
use std::io::ErrorKind;

use xxhash_rust::xxh3::xxh3_64;

use super::{DiskError, DiskResult};
use crate::key::hash_key;
use crate::ranked::PLACE_BYTES;
use crate::record::{NEVER, Reader, Value, put_number};
use crate::small::{Small, append_bytes, compare_joined, head_of};
use crate::store::Entry;

/// The longest key that a disk takes, together with its map key or tag.
pub const MAX_KEY_BYTES: usize = 65_000;
/// A timer or a window has a time beside those, and a join's row a place, which is longer.
const MAX_NAME_BYTES: usize = MAX_KEY_BYTES + PLACE_BYTES;
const KEY_HEAD_BYTES: usize = 10;
const TIME_BYTES: usize = 8;

/// How a store's entries are sorted on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Each key's together, by subkey.
    ByKey,
    /// Each key's together, by the time that its subkey is.
    ByKeyAndTime,
    /// By the time with which each subkey starts.
    ByTime,
}

impl Order {
    /// Refuses an entry that could not be written to disk.
    #[inline]
    pub(crate) fn check(self, key: &[u8], subkey: &[u8]) -> DiskResult<()> {
        let bytes = key.len() + subkey.len();
        let message = if bytes > MAX_NAME_BYTES {
            format!(
                "a stored key takes {bytes} bytes with its map key or tag, and the disk back end allows \
                 {MAX_KEY_BYTES}; go on with backend = \"memory\", or let the step's state go with --drop-state"
            )
        } else if self != Self::ByKey && subkey.len() < TIME_BYTES {
            "a stored timer or window has no time".into()
        } else {
            return Ok(());
        };
        Err(DiskError { kind: ErrorKind::InvalidInput, message })
    }

    /// Replaces `out` with the name of an entry that has passed [`Self::check`].
    #[inline]
    pub(crate) fn name(self, key: &[u8], subkey: &[u8], out: &mut Vec<u8>) {
        out.clear();
        out.extend(self.head(key, subkey).to_be_bytes());
        if self != Self::ByTime {
            out.extend((key.len() as u16).to_be_bytes());
        }
        append_bytes(out, key);
        match (self, subkey.split_first_chunk()) {
            (Self::ByTime, Some((_, tag))) => out.extend_from_slice(tag),
            (Self::ByKeyAndTime, Some((&time, rest))) => {
                out.extend(time_name(i64::from_le_bytes(time)).iter().chain(rest))
            }
            _ => append_bytes(out, subkey),
        }
    }

    /// The first 8 bytes of that name.
    #[inline]
    pub(crate) fn head(self, key: &[u8], subkey: &[u8]) -> u64 {
        match (self, subkey.first_chunk()) {
            (Self::ByTime, Some(&time)) => (i64::from_le_bytes(time) ^ i64::MIN) as u64,
            _ => hash_key(key),
        }
    }

    /// What a run's filter knows a name by. For a key without a subkey that is its head, as for a scan of the key.
    #[inline]
    pub(super) fn hash_of(self, name: &[u8]) -> u64 {
        match name.get(8..KEY_HEAD_BYTES) {
            Some(&[high, low])
                if self != Self::ByTime
                    && name.len() == KEY_HEAD_BYTES + usize::from(u16::from_be_bytes([high, low])) =>
            {
                head_of(name)
            }
            _ => xxh3_64(name),
        }
    }

    /// The head of a name's subkey, by which a key's names are in order. It is 0 for a name that has none.
    #[inline]
    pub(super) fn subkey_head(self, name: &[u8]) -> u64 {
        let key_bytes = name.get(8..KEY_HEAD_BYTES).and_then(<[u8]>::first_chunk).filter(|_| self != Self::ByTime);
        key_bytes.and_then(|&it| name.get(KEY_HEAD_BYTES + usize::from(u16::from_be_bytes(it))..)).map_or(0, head_of)
    }

    /// The order of two entries whose names have the same head.
    pub(crate) fn break_tie(self, left: &Entry, right: &Entry) -> Ordering {
        let [a, b] = [left, right].map(Entry::subkey);
        let by_key = || (left.key().len(), left.key()).cmp(&(right.key().len(), right.key()));
        let time = |subkey: &[u8]| subkey.first_chunk().copied().map(i64::from_le_bytes);
        match self {
            Self::ByKey => by_key().then_with(|| a.cmp(b)),
            Self::ByKeyAndTime => by_key().then_with(|| (time(a), a).cmp(&(time(b), b))),
            Self::ByTime => compare_joined([left.key(), &a[TIME_BYTES..]], [right.key(), &b[TIME_BYTES..]]),
        }
    }

    /// The names of a key's entries from the subkey `start` up to but not including `end`.
    pub(crate) fn key_range(self, key: &[u8], start: &[u8], end: Option<&[u8]>) -> (Vec<u8>, Vec<u8>) {
        // No stored subkey is as long as this, so the rest of a bound decides nothing.
        let room = MAX_NAME_BYTES.saturating_sub(key.len()) + 1;
        let name = |subkey: &[u8]| {
            let mut name = Vec::with_capacity(KEY_HEAD_BYTES + key.len() + TIME_BYTES);
            self.name(key, &subkey[..subkey.len().min(room)], &mut name);
            name
        };
        let past_key = || {
            let mut name = name(&[]);
            // The key's length is below 0xff00, so some byte remains.
            while name.pop_if(|last| *last == u8::MAX).is_some() {}
            name.last_mut().into_iter().for_each(|last| *last += 1);
            name
        };
        (name(start), end.map_or_else(past_key, name))
    }
}

/// Puts items in the order of their keys on disk, where neighbours share the reads of indexes.
pub fn sort_for_disk<'a, T>(items: &mut [T], key: impl Fn(&T) -> &'a [u8]) {
    items.sort_by_cached_key(|item| (hash_key(key(item)) >> 32) as u32);
}

pub(super) fn time_name(time: i64) -> [u8; TIME_BYTES] {
    (time ^ i64::MIN).to_be_bytes()
}

/// The time with which a name starts.
pub(crate) fn time_of(name: &[u8]) -> i64 {
    name.first_chunk().map_or(0, |&time| i64::from_be_bytes(time)) ^ i64::MIN
}

/// Replaces `out` with an entry's value on a shelf.
#[inline]
pub(crate) fn encode_value(entry: &Entry, out: &mut Vec<u8>) {
    let Value { bytes, version, expires } = entry.value();
    out.clear();
    put_number(out, entry.key().len() as u32 * 2 + u32::from(expires != NEVER));
    put_number(out, version);
    if expires != NEVER {
        out.extend_from_slice(&expires.to_le_bytes());
    }
    append_bytes(out, bytes);
}

#[inline]
pub(crate) fn decode_entry(order: Order, name: &[u8], value: &[u8]) -> DiskResult<Entry> {
    let decode = || {
        let mut reader = Reader(value);
        let (head, version) = (reader.number()?, reader.number()?);
        let expires = if head % 2 == 1 { i64::from_le_bytes(reader.bytes(8)?.try_into().ok()?) } else { NEVER };
        let value = Value { bytes: reader.0, version, expires };
        let head_bytes = if order == Order::ByTime { TIME_BYTES } else { KEY_HEAD_BYTES };
        let (key, rest) = name.get(head_bytes..)?.split_at_checked(head as usize / 2)?;
        Some(match order {
            Order::ByKey => Entry::new(key, rest, value),
            Order::ByKeyAndTime => {
                Entry::new(key, &Small::concat(&time_of(rest).to_le_bytes(), rest.get(TIME_BYTES..)?), value)
            }
            Order::ByTime => Entry::new(key, &Small::concat(&time_of(name).to_le_bytes(), rest), value),
        })
    };
    decode().ok_or_else(DiskError::damaged)
}
