//! Byte strings that are usually short.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

pub(crate) const INLINE: usize = 22;

/// A byte string that needs no allocation up to 22 bytes.
#[derive(Clone)]
pub struct Small(Repr);

#[derive(Clone)]
enum Repr {
    Inline { len: u8, bytes: [u8; INLINE] },
    Heap(Box<[u8]>),
}

impl Small {
    /// `head` followed by `tail`.
    #[inline(always)]
    pub fn concat(head: &[u8], tail: &[u8]) -> Self {
        let len = head.len() + tail.len();
        if len > INLINE {
            return Self(Repr::Heap(boxed(head, tail)));
        }
        let mut bytes = [0; INLINE];
        copy(&mut bytes[..head.len()], head);
        copy(&mut bytes[head.len()..len], tail);
        Self(Repr::Inline { len: len as u8, bytes })
    }

    /// Requests the memory of a long one.
    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        if let Repr::Heap(bytes) = &self.0
            && let [first, .., last] = &**bytes
        {
            crate::prefetch::prefetch(first);
            crate::prefetch::prefetch(last);
        }
    }

    /// Replaces the contents, in place if the length is the same.
    #[inline(always)]
    pub fn assign(&mut self, new: &[u8]) {
        match &mut self.0 {
            Repr::Inline { len, bytes } if new.len() <= INLINE => {
                *len = new.len() as u8;
                copy(&mut bytes[..new.len()], new);
            }
            Repr::Heap(bytes) if bytes.len() == new.len() => bytes.copy_from_slice(new),
            _ => *self = new.into(),
        }
    }
}

#[inline(never)]
fn boxed(head: &[u8], tail: &[u8]) -> Box<[u8]> {
    [head, tail].concat().into()
}

/// Copies between slices of one length. Most keys and values have 8 to 16 bytes, for which a call
/// to `memcpy` costs more than the copy.
#[inline(always)]
fn copy(to: &mut [u8], from: &[u8]) {
    let len = from.len();
    if (8..=16).contains(&len) {
        to[..8].copy_from_slice(&from[..8]);
        to[len - 8..len].copy_from_slice(&from[len - 8..]);
    } else if len > 0 {
        to.copy_from_slice(from);
    }
}

/// `left == right`, without a call for the usual lengths.
#[inline(always)]
pub fn same_bytes(left: &[u8], right: &[u8]) -> bool {
    let len = left.len();
    if len != right.len() {
        false
    } else if (8..=16).contains(&len) {
        left[..8] == right[..8] && left[len - 8..] == right[len - 8..]
    } else if (17..=48).contains(&len) {
        let is_same = |at: usize| left[at..at + 16] == right[at..at + 16];
        is_same(0) && is_same(len / 2 - 8) && is_same(len - 16)
    } else {
        len == 0 || left == right
    }
}

/// The first 8 bytes, padded with zeros. Strings whose heads differ are in their order.
#[inline(always)]
pub(crate) fn head_of(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&head) => u64::from_be_bytes(head),
        None => bytes.iter().zip(1..).fold(0, |head, (&byte, place)| head | u64::from(byte) << (64 - 8 * place)),
    }
}

/// `left.cmp(right)`, without a call if the heads settle it. `memcmp` reads past short strings, which can miss the cache.
#[inline(always)]
pub(crate) fn compare(left: &[u8], right: &[u8]) -> Ordering {
    let rest = || if left.len().min(right.len()) <= 8 { left.len().cmp(&right.len()) } else { left.cmp(right) };
    head_of(left).cmp(&head_of(right)).then_with(rest)
}

/// The order of two strings that are each given in two parts.
#[inline]
pub(crate) fn compare_joined(left: [&[u8]; 2], right: [&[u8]; 2]) -> Ordering {
    match left[0].len() == right[0].len() {
        true if same_bytes(left[0], right[0]) => compare(left[1], right[1]),
        true => compare(left[0], right[0]),
        false => left.into_iter().flatten().cmp(right.into_iter().flatten()),
    }
}

/// `to.extend_from_slice(from)`, without a call for the usual lengths.
#[inline(always)]
pub fn append_bytes(to: &mut Vec<u8>, from: &[u8]) {
    let len = from.len();
    if (8..=16).contains(&len) {
        let start = to.len();
        to.extend_from_slice(&[0; 16]);
        copy(&mut to[start..start + len], from);
        to.truncate(start + len);
    } else {
        to.extend_from_slice(from);
    }
}

impl Default for Small {
    fn default() -> Self {
        Self(Repr::Inline { len: 0, bytes: [0; INLINE] })
    }
}

impl From<&[u8]> for Small {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Self::concat(bytes, &[])
    }
}

impl Deref for Small {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Repr::Inline { len, bytes } => &bytes[..usize::from(*len)],
            Repr::Heap(bytes) => bytes,
        }
    }
}

impl Borrow<[u8]> for Small {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Small {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        same_bytes(self, other)
    }
}

impl Eq for Small {}

impl Ord for Small {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

impl PartialOrd for Small {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Small {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl fmt::Debug for Small {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cuts_agree_with_plain_comparisons() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let left = Vec::from_iter((0..rng.usize(..60)).map(|_| rng.u8(..2)));
            let mut right = left[..if rng.bool() { left.len() } else { rng.usize(..=left.len()) }].to_vec();
            right.get_mut(rng.usize(..70)).into_iter().for_each(|byte| *byte ^= 1);
            assert_eq!((compare(&left, &right), same_bytes(&left, &right)), (left.cmp(&right), left == right));
        }
    }
}
