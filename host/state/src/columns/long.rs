//! Keys that are too long for the disk back end.

use arrow_array::ArrayRef;
use wasmill_api::guest::Failure;
use wasmill_api::{RejectKind, variable};

use crate::{Encoder, MAX_KEY_BYTES};

/// The most that a column adds to a key beside its text: a decimal.
const FIXED_BYTES: usize = 17;

/// The failure of `what`, if its `bytes` are too many.
pub fn too_long(what: &str, bytes: usize, row: Option<usize>) -> Option<Failure> {
    (bytes > MAX_KEY_BYTES).then(|| {
        let message = format!(
            "{what} takes {bytes} bytes, and the disk back end allows {MAX_KEY_BYTES}; use a hash or a part of it, \
             or backend = \"memory\""
        );
        Failure { kind: RejectKind::Key, message, row }
    })
}

/// Each of the first `rows` rows of these key columns whose key is too long, with its failure.
pub fn long_keys(columns: &[ArrayRef], rows: usize) -> impl Iterator<Item = (usize, Failure)> {
    let texts: Vec<_> = columns.iter().filter_map(variable).collect();
    let may_be_long = move |start: usize, end: usize| {
        let text_bytes: usize = texts.iter().map(|(ends, _)| (ends[end] - ends[start]) as usize).sum();
        text_bytes + columns.len() * FIXED_BYTES > MAX_KEY_BYTES
    };
    let suspects = if may_be_long(0, rows) { 0..rows } else { 0..0 };
    suspects.filter(move |&row| may_be_long(row, row + 1)).filter_map(|row| {
        let mut key = Vec::new();
        Encoder::keys(columns).encode(row, &mut key);
        Some((row, too_long("the key", key.len(), None)?))
    })
}
