//! Short byte strings, a word at a time. In Wasm the standard routines take a byte at a time, or call the host.

use std::cmp::Ordering;

/// Writes `from` at `to`.
///
/// # Safety
///
/// `to` must have room for it, apart from `from` itself.
#[inline(always)]
unsafe fn write_at(to: *mut u8, from: &[u8]) {
    /// Writes the first `N` and the last `N` bytes of `N` to `2 * N`.
    #[inline(always)]
    unsafe fn ends<const N: usize>(to: *mut u8, from: &[u8]) {
        // SAFETY: both ranges lie within `from`, and so within the room at `to`.
        unsafe {
            to.copy_from_nonoverlapping(from.as_ptr(), N);
            to.add(from.len() - N).copy_from_nonoverlapping(from.as_ptr().add(from.len() - N), N);
        }
    }
    // SAFETY: the caller promises the room, and each length is in the range that its arm takes.
    unsafe {
        match from.len() {
            65.. => to.copy_from_nonoverlapping(from.as_ptr(), from.len()),
            32.. => ends::<32>(to, from),
            16.. => ends::<16>(to, from),
            8.. => ends::<8>(to, from),
            4.. => ends::<4>(to, from),
            2.. => ends::<2>(to, from),
            1 => to.write(from[0]),
            0 => {}
        }
    }
}

/// Overwrites the start of `to`.
#[inline(always)]
pub(crate) fn copy(to: &mut [u8], from: &[u8]) {
    // SAFETY: the slicing checks the room, and an exclusive borrow overlaps no other.
    unsafe { write_at(to[..from.len()].as_mut_ptr(), from) };
}

/// Appends to a vector that has the capacity.
#[inline(always)]
pub(crate) fn append(to: &mut Vec<u8>, from: &[u8]) {
    // SAFETY: as in `copy`; and the new length covers only the bytes just written.
    unsafe {
        write_at(to.spare_capacity_mut()[..from.len()].as_mut_ptr().cast(), from);
        to.set_len(to.len() + from.len());
    }
}

/// Whether `test` holds of all the words at the same places in two strings of one length, at least 8.
#[inline(always)]
fn all_words(left: &[u8], right: &[u8], test: impl Fn(u64, u64) -> bool) -> bool {
    let word = |bytes: &[u8], at: usize| bytes[at..].first_chunk().map_or(0, |&raw| u64::from_le_bytes(raw));
    let last = left.len() - 8;
    let passes = |at: usize| test(word(left, at.min(last)), word(right, at.min(last)));
    (0..left.len()).step_by(32).all(|at| passes(at) & passes(at + 8) & passes(at + 16) & passes(at + 24))
}

#[inline]
pub(crate) fn same_bytes(left: &[u8], right: &[u8]) -> bool {
    match left.len() {
        length if length != right.len() => false,
        0..8 => left == right,
        _ => all_words(left, right, |left, right| left == right),
    }
}

/// `left.cmp(right)`.
#[inline]
pub(crate) fn compare(left: &[u8], right: &[u8]) -> Ordering {
    let shared = left.len().min(right.len());
    let word = |bytes: &[u8], at: usize| bytes[at..].first_chunk().map_or(0, |&raw| u64::from_le_bytes(raw));
    let mut at = 0;
    while at < shared {
        let (ours, theirs) = match shared.checked_sub(8) {
            Some(last) => (word(left, at.min(last)), word(right, at.min(last))),
            None => (left[at].into(), right[at].into()),
        };
        if ours != theirs {
            // Wasm cannot reverse bytes, so the first that differs is picked out.
            let shift = (ours ^ theirs).trailing_zeros() & !7;
            return ((ours >> shift) as u8).cmp(&((theirs >> shift) as u8));
        }
        at += if shared < 8 { 1 } else { 8 };
    }
    left.len().cmp(&right.len())
}

/// Takes the place of the standard routine, which is behind every comparison of strings.
///
/// # Safety
///
/// Each pointer must have `length` readable bytes.
#[cfg(all(target_arch = "wasm32", target_os = "unknown"))]
#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, length: usize) -> i32 {
    // SAFETY: the caller promises the bytes, and so with any at all that neither pointer is null.
    let bytes = |start| if length == 0 { &[][..] } else { unsafe { std::slice::from_raw_parts(start, length) } };
    compare(bytes(left), bytes(right)) as i32
}

/// The bytes as text, if they are UTF-8.
#[inline]
pub(crate) fn as_text(bytes: &[u8]) -> Option<&str> {
    if bytes.len() >= 8 && all_words(bytes, bytes, |word, _| word & 0x8080_8080_8080_8080 == 0) {
        // SAFETY: no byte has its top bit set, and ASCII is UTF-8.
        return Some(unsafe { std::str::from_utf8_unchecked(bytes) });
    }
    std::str::from_utf8(bytes).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_is_copied_whole_and_no_further() {
        for length in 0..100 {
            let from: Vec<u8> = (1..=length).collect();
            let (mut over, mut after) = (vec![0; 101], Vec::with_capacity(101));
            copy(&mut over, &from);
            assert_eq!(over, [from.clone(), vec![0; 101 - from.len()]].concat());
            append(&mut after, &[7]);
            append(&mut after, &from);
            assert_eq!(after, [vec![7], from].concat());
        }
    }

    #[test]
    fn strings_compare_as_their_bytes_do() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let left = Vec::from_iter((0..rng.usize(..30)).map(|_| rng.u8(..)));
            let mut right = left[..rng.usize(..=left.len())].to_vec();
            (0..2).for_each(|_| right.get_mut(rng.usize(..40)).into_iter().for_each(|byte| *byte = rng.u8(..)));
            assert_eq!((compare(&left, &right), compare(&right, &left)), (left.cmp(&right), right.cmp(&left)));
        }
    }

    #[test]
    fn one_odd_byte_is_seen_at_every_place_of_every_length() {
        for length in 0..100 {
            let plain = vec![b'a'; length];
            assert!(same_bytes(&plain, &plain.clone()) && !same_bytes(&plain, &vec![b'a'; length + 1]));
            assert_eq!(as_text(&plain), Some(&*"a".repeat(length)));
            for place in 0..length {
                let mut odd = plain.clone();
                odd[place] = 0xff;
                assert!(!same_bytes(&plain, &odd));
                assert_eq!(as_text(&odd), None);
            }
        }
        assert_eq!(as_text("Zürich Flughafen".as_bytes()), Some("Zürich Flughafen"));
    }
}
