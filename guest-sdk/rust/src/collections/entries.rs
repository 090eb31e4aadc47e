//! One slot's pending writes, in the order of their keys.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Bound;

/// Most slots have one write or two, for which a tree's node is several times too large.
const FEW: usize = 16;

/// `None` is an entry known to be absent.
type Value = Option<Vec<u8>>;
pub(super) type Entry<'a> = (&'a [u8], Option<&'a [u8]>);

/// `left.cmp(right)`, a word at a time. Wasm's `memcmp` goes by bytes.
#[inline]
pub(super) fn compare(mut left: &[u8], mut right: &[u8]) -> Ordering {
    while let (Some((ours, own_rest)), Some((theirs, their_rest))) =
        (left.split_first_chunk(), right.split_first_chunk())
    {
        if u64::from_le_bytes(*ours) != u64::from_le_bytes(*theirs) {
            return u64::from_be_bytes(*ours).cmp(&u64::from_be_bytes(*theirs));
        }
        (left, right) = (own_rest, their_rest);
    }
    left.iter().cmp(right)
}

/// At most one of the two has entries.
#[derive(Default)]
pub(crate) struct Entries {
    few: Vec<(Vec<u8>, Value)>,
    many: BTreeMap<Vec<u8>, Value>,
}

impl Entries {
    #[inline]
    fn search(&self, key: &[u8]) -> Result<usize, usize> {
        self.few.binary_search_by(|(known, _)| compare(known, key))
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&Value> {
        self.search(key).map_or_else(|_| self.many.get(key), |at| Some(&self.few[at].1))
    }

    #[inline]
    pub fn insert(&mut self, key: Vec<u8>, value: Value) {
        match self.search(&key) {
            Ok(at) => self.few[at].1 = value,
            Err(at) if self.many.is_empty() && self.few.len() < FEW => {
                self.few.reserve_exact(usize::from(self.few.is_empty()));
                self.few.insert(at, (key, value));
            }
            Err(_) => self.many.extend(self.few.drain(..).chain([(key, value)])),
        }
    }

    /// The first from `start` up to but not including `end`, or in `reverse` the last.
    #[inline]
    pub fn first_within(&self, start: &[u8], end: Option<&[u8]>, reverse: bool) -> Option<Entry<'_>> {
        if self.many.is_empty() {
            let place = |key| self.search(key).unwrap_or_else(|at| at);
            let within = self.few.get(place(start)..end.map_or(self.few.len(), place))?;
            return if reverse { within.last() } else { within.first() }
                .map(|(key, value)| (&key[..], value.as_deref()));
        }
        let end = Some(end.map_or(Bound::Unbounded, Bound::Excluded)).filter(|_| end.is_none_or(|end| start < end))?;
        let mut within = self.many.range::<[u8], _>((Bound::Included(start), end));
        if reverse { within.next_back() } else { within.next() }.map(|(key, value)| (&key[..], value.as_deref()))
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry<'_>> {
        let all = self.few.iter().map(|(key, value)| (key, value)).chain(&self.many);
        all.map(|(key, value)| (&key[..], value.as_deref()))
    }
}
