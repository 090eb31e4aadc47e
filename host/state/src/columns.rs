//! Between key columns and encoded keys.
//!
//! A key is its columns' values one after another, each a byte 0 for null, or a byte 1 and then:
//! a byte for a bool; 8 or 16 little-endian bytes for a number or timestamp; a little-endian u32
//! length and the bytes for text; 4 bytes for a date; a u32 count and the items for a list; the fields
//! for a struct. This is part of the stored format.

mod long;
mod nested;
mod slots;

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};
use wasmill_api::{Buffers, ColumnType, Fault, Field, Layout, Values, with_nulls};

pub use self::long::{long_keys, too_long};
pub use self::slots::Slots;
use crate::{append_bytes, hash_key, map_word_hashes};

/// The most rows that [`Slots::assign`] takes, and so that a step is given at once.
pub const MAX_ROWS: usize = 1 << 14;
/// An integer or timestamp that is not null, encoded.
const WORD_BYTES: usize = 9;
/// A key that is read as soon as it is written stalls the processor, so many are written first.
const ENCODED_AT_ONCE: usize = 128;
const TEXT_HEAD_BYTES: usize = 5;
const COPIED_BYTES: usize = 48;

/// Encodes the rows of some columns.
pub struct Encoder<'a> {
    columns: Vec<(Values<'a>, Option<&'a NullBuffer>)>,
    /// For each list or struct in turn, that of its items or fields.
    parts: Vec<Encoder<'a>>,
    exact: bool,
}

impl<'a> Encoder<'a> {
    /// For keys: both zeros are one float, and so are all NaNs.
    pub fn keys(columns: &'a [ArrayRef]) -> Self {
        Self::new(columns, false)
    }

    /// For values, which [`decode`] gives back bit for bit.
    pub fn values(columns: &'a [ArrayRef]) -> Self {
        Self::new(columns, true)
    }

    fn new(columns: &'a [ArrayRef], exact: bool) -> Self {
        let columns = with_nulls(columns);
        let parts = columns.iter().filter_map(|(values, _)| match *values {
            Values::List(_, items) => Some(Self::new(std::slice::from_ref(items), exact)),
            Values::Struct(fields) => Some(Self::new(fields, exact)),
            _ => None,
        });
        Self { parts: parts.collect(), columns, exact }
    }

    /// Replaces `out` with one row.
    #[inline]
    pub fn encode(&self, row: usize, out: &mut Vec<u8>) {
        out.clear();
        self.append(row, out);
    }

    /// Adds one row to `out`.
    #[inline]
    pub fn append(&self, row: usize, out: &mut Vec<u8>) {
        let mut part = 0;
        for (values, nulls) in &self.columns {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                part += usize::from(matches!(values, Values::List(..) | Values::Struct(_)));
                out.push(0);
                continue;
            }
            out.push(1);
            match values {
                Values::Bits(bits) => out.push(bits.value(row).into()),
                Values::Words(words) => out.extend_from_slice(&words[row].to_le_bytes()),
                Values::Floats(floats) => {
                    let float = match floats[row] {
                        float if self.exact => float,
                        float if float.is_nan() => f64::from_bits(0x7ff8 << 48),
                        float => float + 0.0,
                    };
                    out.extend_from_slice(&float.to_le_bytes());
                }
                Values::Decimals(decimals) => out.extend_from_slice(&decimals[row].to_le_bytes()),
                Values::Variable(offsets, data) => {
                    let (start, end) = (offsets[row] as usize, offsets[row + 1] as usize);
                    out.extend_from_slice(&((end - start) as u32).to_le_bytes());
                    append_bytes(out, &data[start..end]);
                }
                Values::Days(days) => out.extend_from_slice(&days[row].to_le_bytes()),
                Values::List(offsets, _) => {
                    let items = offsets[row] as usize..offsets[row + 1] as usize;
                    out.extend_from_slice(&(items.len() as u32).to_le_bytes());
                    self.parts[part].append_all(items, out);
                    part += 1;
                }
                Values::Struct(_) => {
                    self.parts[part].append_all(row..row + 1, out);
                    part += 1;
                }
            }
        }
    }

    #[inline(never)]
    fn append_all(&self, rows: Range<usize>, out: &mut Vec<u8>) {
        rows.for_each(|row| self.append(row, out));
    }

    /// The commonest key, one integer that is never null, has faster paths.
    fn words(&self) -> Option<&'a [i64]> {
        match self.columns[..] {
            [(Values::Words(words), None)] => Some(words),
            _ => None,
        }
    }

    /// Shows `visit` each row's key, in order.
    #[inline(always)]
    fn for_each(&self, rows: usize, mut visit: impl FnMut(&[u8])) {
        let (mut keys, mut lengths) = (Vec::new(), [0; ENCODED_AT_ONCE]);
        for first in (0..rows).step_by(ENCODED_AT_ONCE) {
            let (run, lengths) =
                (first..rows.min(first + ENCODED_AT_ONCE), &mut lengths[..ENCODED_AT_ONCE.min(rows - first)]);
            match self.encode_short(run.clone(), &mut keys, lengths) {
                Some(stride) => keys.chunks_exact(stride).zip(lengths).for_each(|(key, length)| visit(&key[..*length])),
                None => run.for_each(|row| {
                    self.encode(row, &mut keys);
                    visit(&keys);
                }),
            }
        }
    }

    /// Encodes keys of integers and short text a column at a time, each at a multiple of the stride that it returns.
    #[inline(never)]
    fn encode_short(&self, rows: Range<usize>, keys: &mut Vec<u8>, lengths: &mut [usize]) -> Option<usize> {
        let width = |(values, _): &(Values<'_>, _)| match values {
            Values::Words(_) => Some(WORD_BYTES),
            Values::Variable(offsets, _) => {
                let offsets = &offsets[rows.start..=rows.end];
                let longest = offsets.iter().zip(&offsets[1..]).map(|(start, end)| (end - start) as usize).max()?;
                (longest <= COPIED_BYTES).then_some(TEXT_HEAD_BYTES + COPIED_BYTES)
            }
            _ => None,
        };
        let stride =
            self.columns.iter().map(width).sum::<Option<usize>>().filter(|stride| (1..=256).contains(stride))?;
        keys.resize(stride * rows.len(), 0);
        lengths.fill(0);
        for (values, nulls) in &self.columns {
            let places = keys.chunks_exact_mut(stride).zip(&mut *lengths).zip(rows.clone());
            let places = places.filter_map(|((key, length), row)| {
                let is_valid = nulls.is_none_or(|nulls| nulls.is_valid(row));
                (key[*length], *length) = (is_valid.into(), *length + 1);
                is_valid.then(|| (&mut key[*length..], length, row))
            });
            match *values {
                Values::Words(words) => places.for_each(|(rest, length, row)| {
                    rest[..8].copy_from_slice(&words[row].to_le_bytes());
                    *length += 8;
                }),
                Values::Variable(offsets, data) => places.for_each(|(rest, length, row)| {
                    let (start, bytes) = (offsets[row] as usize, (offsets[row + 1] - offsets[row]) as usize);
                    rest[..4].copy_from_slice(&(bytes as u32).to_le_bytes());
                    // Copying too much, of a fixed length, needs no call and no branch on the length.
                    match data[start..].first_chunk::<COPIED_BYTES>() {
                        Some(chunk) => rest[4..][..COPIED_BYTES].copy_from_slice(chunk),
                        None => rest[4..][..bytes].copy_from_slice(&data[start..][..bytes]),
                    }
                    *length += 4 + bytes;
                }),
                _ => return None,
            }
        }
        Some(stride)
    }

    /// Replaces `out` with `map` of each row's key hash.
    #[inline(always)]
    pub fn map_hashes<T: Copy + Default>(&self, rows: usize, out: &mut Vec<T>, map: impl Fn(u64) -> T) {
        if let Some(words) = self.words() {
            return map_word_hashes(words, out, map);
        }
        out.clear();
        self.for_each(rows, |key| out.push(map(hash_key(key))));
    }
}

/// The columns of encoded keys or values.
pub fn decode<'a>(fields: &[Field], encoded: impl Iterator<Item = &'a [u8]>) -> Result<Vec<ArrayRef>, Fault> {
    let mut rests: Vec<&[u8]> = encoded.collect();
    let columns: Option<Vec<_>> = fields.iter().map(|field| decode_column(field.column_type, &mut rests)).collect();
    columns
        .filter(|_| rests.iter().all(|rest| rest.is_empty()))
        .ok_or_else(|| Fault::lasting("stored state does not match the types of the step's columns"))
}

/// Takes one value from the front of each of `rests`.
fn decode_column(column_type: ColumnType, rests: &mut [&[u8]]) -> Option<ArrayRef> {
    let mut nulls = NullBufferBuilder::new(rests.len());
    let buffers = match Layout::of(column_type) {
        Layout::Bits => Buffers::Bits(take_each(rests, &mut nulls, |[byte]| byte != 0)?.into()),
        Layout::Words => Buffers::Words(take_each(rests, &mut nulls, i64::from_le_bytes)?.into()),
        Layout::Floats => Buffers::Floats(take_each(rests, &mut nulls, f64::from_le_bytes)?.into()),
        Layout::Decimals => Buffers::Decimals(take_each(rests, &mut nulls, i128::from_le_bytes)?.into()),
        Layout::Variable => {
            let (mut ends, mut data) = (vec![0], Vec::new());
            for (length, rest) in take_each(rests, &mut nulls, u32::from_le_bytes)?.into_iter().zip(rests) {
                append_bytes(&mut data, rest.split_off(..length as usize)?);
                ends.push(data.len().try_into().ok()?);
            }
            Buffers::Variable(OffsetBuffer::new(ends.into()), data.into())
        }
        Layout::Days => Buffers::Days(take_each(rests, &mut nulls, i32::from_le_bytes)?.into()),
        Layout::List(item) => nested::decode_lists(item, rests, &mut nulls)?,
        Layout::Struct(fields) => nested::decode_structs(fields, rests, &mut nulls)?,
    };
    buffers.into_column(column_type, nulls.finish()).ok()
}

fn take_each<T: Default, const WIDTH: usize>(
    rests: &mut [&[u8]],
    nulls: &mut NullBufferBuilder,
    from_bytes: impl Fn([u8; WIDTH]) -> T,
) -> Option<Vec<T>> {
    let mut values = Vec::with_capacity(rests.len());
    for rest in rests {
        let is_valid = *rest.split_off_first()? != 0;
        nulls.append(is_valid);
        values.push(if is_valid { from_bytes(rest.split_off(..WIDTH)?.try_into().ok()?) } else { T::default() });
    }
    Some(values)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Int64Array, StringArray};

    use super::*;

    #[test]
    fn keys_that_are_encoded_together_are_those_encoded_alone() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (rows, longest, nulls) = (rng.usize(1..300), [3, 48, 49][rng.usize(..3)], rng.u8(..2));
            let column = |_| -> ArrayRef {
                let is_text = rng.bool();
                let cells = (0..=rows).map(|_| (rng.u8(..5) >= nulls).then(|| rng.usize(..=longest)));
                match is_text {
                    true => {
                        Arc::new(StringArray::from_iter(cells.map(|it| it.map(|it| "ab".repeat(25)[..it].to_owned()))))
                    }
                    false => Arc::new(Int64Array::from_iter(cells.map(|it| it.map(|it| -(it as i64))))),
                }
            };
            let columns = Vec::from_iter((0..rows % 7).map(column).map(|column| column.slice(1, rows)));
            let (encoder, mut alone, mut row) = (Encoder::keys(&columns), Vec::new(), 0);
            encoder.for_each(rows, |key| {
                encoder.encode(row, &mut alone);
                assert_eq!(key, alone);
                row += 1;
            });
            assert_eq!(row, rows);
        }
    }
}
