//! The rows of one request, with its Idempotency-Key, and how a checkpoint stores them.

use xxhash_rust::xxh3::xxh3_128;

/// A digest of several.
pub(super) fn digest<const N: usize>(parts: [u128; N]) -> u128 {
    xxh3_128(parts.map(u128::to_le_bytes).as_flattened())
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Parcel {
    pub key: u128,
    /// JSON objects, each with a line feed after it.
    pub lines: Vec<u8>,
    pub rows: usize,
}

impl Parcel {
    /// `identity` is that of no other row.
    pub fn push(&mut self, line: &[u8], identity: u128) {
        self.lines.extend_from_slice(line);
        (self.key, self.rows) = (digest([self.key, identity]), self.rows + 1);
    }

    /// It must have several rows.
    pub fn halves(mut self) -> [Self; 2] {
        let rows = self.rows / 2;
        let end = memchr::memchr_iter(b'\n', &self.lines).nth(rows - 1).map_or(0, |feed| feed + 1);
        let second = Self { key: digest([self.key, 2]), lines: self.lines.split_off(end), rows: self.rows - rows };
        [Self { key: digest([self.key, 1]), lines: self.lines, rows }, second]
    }

    /// As a UUID of version 8, since some services take nothing else.
    pub fn spelled_key(&self) -> String {
        let hex = format!("{:032x}", self.key);
        format!("{}-{}-8{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
    }
}

/// One string of a checkpoint.
#[derive(Debug, PartialEq)]
pub(super) enum Stored {
    /// What a subtask's next row follows.
    Cursor { subtask: usize, cursor: u128 },
    /// A request that has no answer, in one of so many lanes.
    Request { lane: usize, lanes: usize, parcel: Parcel },
}

impl Stored {
    pub fn spell_cursor(subtask: usize, cursor: u128) -> String {
        format!("cursor {subtask} {cursor:x}")
    }

    pub fn spell_request(lane: usize, lanes: usize, parcel: &Parcel) -> String {
        format!("request {lane} {lanes} {:x} {}", parcel.key, String::from_utf8_lossy(&parcel.lines))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let hex = |word| u128::from_str_radix(word, 16).ok();
        match Vec::from_iter(text.splitn(5, ' '))[..] {
            ["cursor", subtask, cursor] => Some(Self::Cursor { subtask: subtask.parse().ok()?, cursor: hex(cursor)? }),
            ["request", lane, lanes, key, lines] if lines.ends_with('\n') => {
                let parcel = Parcel { key: hex(key)?, lines: lines.into(), rows: lines.matches('\n').count() };
                let (lane, lanes) = (lane.parse().ok()?, lanes.parse().ok()?);
                (lane < lanes).then_some(Self::Request { lane, lanes, parcel })
            }
            _ => None,
        }
    }
}
