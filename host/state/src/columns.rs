//! Between key columns and encoded keys.
//!
//! A key is its columns' values one after another, each a byte 0 for null, or a byte 1 and then:
//! a byte for a bool; 8 or 16 little-endian bytes for a number or timestamp; a little-endian u32
//! length and the bytes for text. This is part of the stored format.

mod long;
mod slots;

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
/// A key that is read as soon as it is written stalls the processor, so many are written first, within a bound.
const ENCODED_AT_ONCE: usize = 128;
const ENCODED_BYTES: usize = 8 << 10;
const COPIED_BYTES: usize = 48;

/// Encodes the rows of some columns.
pub struct Encoder<'a> {
    columns: Vec<(Values<'a>, Option<&'a NullBuffer>)>,
    exact: bool,
}

impl<'a> Encoder<'a> {
    /// For keys: both zeros are one float, and so are all NaNs.
    pub fn keys(columns: &'a [ArrayRef]) -> Self {
        Self { columns: with_nulls(columns), exact: false }
    }

    /// For values, which [`decode`] gives back bit for bit.
    pub fn values(columns: &'a [ArrayRef]) -> Self {
        Self { exact: true, ..Self::keys(columns) }
    }

    /// Replaces `out` with one row.
    #[inline]
    pub fn encode(&self, row: usize, out: &mut Vec<u8>) {
        out.clear();
        self.append(row, out);
    }

    #[inline(always)]
    fn append(&self, row: usize, out: &mut Vec<u8>) {
        for (values, nulls) in &self.columns {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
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
                    // Copying too much, of a fixed length, needs no call and no branch on the length.
                    match data[start..].first_chunk::<COPIED_BYTES>().filter(|_| end - start <= COPIED_BYTES) {
                        Some(chunk) => {
                            let length = out.len() + end - start;
                            out.extend_from_slice(chunk);
                            out.truncate(length);
                        }
                        None => out.extend_from_slice(&data[start..end]),
                    }
                }
            }
        }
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
        let words = self
            .columns
            .iter()
            .map(|column| if let (Values::Words(words), None) = column { Some(*words) } else { None });
        let mut keys = Vec::new();
        let Some(columns) = words.collect::<Option<Vec<_>>>().filter(|columns| !columns.is_empty()) else {
            let (mut ends, mut row) = ([0; ENCODED_AT_ONCE + 1], 0);
            while row < rows {
                let mut count = 0;
                keys.clear();
                while row < rows && count < ENCODED_AT_ONCE && keys.len() < ENCODED_BYTES {
                    self.append(row, &mut keys);
                    (row, count) = (row + 1, count + 1);
                    ends[count] = keys.len();
                }
                ends[..=count].windows(2).for_each(|ends| visit(&keys[ends[0]..ends[1]]));
            }
            return;
        };
        let width = columns.len() * WORD_BYTES;
        keys.resize(width * ENCODED_AT_ONCE, 1);
        for first in (0..rows).step_by(ENCODED_AT_ONCE) {
            for (place, words) in columns.iter().enumerate() {
                for (key, word) in keys.chunks_exact_mut(width).zip(&words[first..]) {
                    key[place * WORD_BYTES + 1..][..8].copy_from_slice(&word.to_le_bytes());
                }
            }
            keys.chunks_exact(width).take(rows - first).for_each(&mut visit);
        }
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
