//! Between key columns and encoded keys.
//!
//! A key is its columns' values one after another, each a byte 0 for null, or a byte 1 and then:
//! a byte for a bool; 8 or 16 little-endian bytes for a number or timestamp; a little-endian u32
//! length and the bytes for text. This is part of the stored format.

use std::sync::Arc;

use arrow_array::builder::{BinaryBuilder, BooleanBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, StringArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;
use wasmill_plan::{ColumnType, Field};
use wasmill_state::{Keys, append_bytes, hash_key, hash_word, same_bytes};

use crate::batch::arrow_type;
use crate::fault::Fault;

/// The most rows that [`Slots::assign`] takes, and so that a step is given at once.
pub const MAX_ROWS: usize = 1 << 14;

enum Values<'a> {
    Bits(&'a BooleanBuffer),
    Words(&'a [i64]),
    Floats(&'a [f64]),
    Decimals(&'a [i128]),
    Variable(&'a [i32], &'a [u8]),
}

impl<'a> Values<'a> {
    fn of(column: &'a ArrayRef) -> Self {
        match column.data_type() {
            DataType::Boolean => Self::Bits(column.as_boolean().values()),
            DataType::Int64 => Self::Words(column.as_primitive::<Int64Type>().values()),
            DataType::Timestamp(..) => Self::Words(column.as_primitive::<TimestampMicrosecondType>().values()),
            DataType::Float64 => Self::Floats(column.as_primitive::<Float64Type>().values()),
            DataType::Decimal128(..) => Self::Decimals(column.as_primitive::<Decimal128Type>().values()),
            DataType::Utf8 => {
                let text = column.as_string::<i32>();
                Self::Variable(text.value_offsets(), text.value_data())
            }
            _ => {
                let bytes = column.as_binary::<i32>();
                Self::Variable(bytes.value_offsets(), bytes.value_data())
            }
        }
    }
}

/// Encodes the rows of some columns.
pub struct Encoder<'a> {
    columns: Vec<(Values<'a>, Option<&'a NullBuffer>)>,
    exact: bool,
}

impl<'a> Encoder<'a> {
    /// For keys: both zeros are one float, and so are all NaNs.
    pub fn keys(columns: &'a [ArrayRef]) -> Self {
        let nulls = |column: &'a ArrayRef| column.nulls().filter(|nulls| nulls.null_count() > 0);
        Self { columns: columns.iter().map(|column| (Values::of(column), nulls(column))).collect(), exact: false }
    }

    /// For values, which [`decode`] gives back bit for bit.
    pub fn values(columns: &'a [ArrayRef]) -> Self {
        Self { exact: true, ..Self::keys(columns) }
    }

    /// Replaces `out` with one row.
    #[inline]
    pub fn encode(&self, row: usize, out: &mut Vec<u8>) {
        out.clear();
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
                    let bytes = &data[offsets[row] as usize..offsets[row + 1] as usize];
                    out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
                    append_bytes(out, bytes);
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

    /// Replaces `out` with `map` of each row's key hash.
    #[inline(always)]
    pub fn map_hashes<T>(&self, rows: usize, out: &mut Vec<T>, map: impl Fn(u64) -> T) {
        out.clear();
        if let Some(words) = self.words() {
            out.extend(words.iter().map(|&word| map(hash_word(word))));
        } else {
            let mut key = Vec::new();
            out.extend((0..rows).map(|row| {
                self.encode(row, &mut key);
                map(hash_key(&key))
            }));
        }
    }
}

/// The distinct keys of a batch, each in a slot, so that state is looked up once for each.
#[derive(Debug, Default)]
pub struct Slots {
    /// Each row's slot. Slots are numbered in the order of their first rows.
    pub of_rows: Vec<u32>,
    /// Each slot's first row.
    pub first_rows: Vec<u32>,
    /// Each slot's key.
    pub keys: Keys,
    buckets: Vec<u16>,
    words: Vec<i64>,
}

const FREE: u16 = u16::MAX;

impl Slots {
    /// Finds the slots of `rows` rows, at most [`MAX_ROWS`], whose key columns these are.
    pub fn assign(&mut self, key_columns: &[ArrayRef], rows: usize) {
        assert!(rows <= MAX_ROWS, "a task slices what it gives to a step");
        self.buckets.clear();
        self.buckets.resize((rows * 4).next_power_of_two().max(2), FREE);
        self.of_rows.clear();
        let encoder = Encoder::keys(key_columns);
        match encoder.words() {
            Some(words) => self.assign_words(words),
            None => self.assign_encoded(&encoder, rows),
        }
    }

    /// Whether a key is new is unpredictable, so each row is written as if it were, without a branch.
    fn assign_words(&mut self, words: &[i64]) {
        self.words.resize(words.len(), 0);
        self.first_rows.resize(words.len(), 0);
        let (buckets, known, first_rows) = (&mut self.buckets[..], &mut self.words[..], &mut self.first_rows[..]);
        let mask = buckets.len() - 1;
        let mut count = 0;
        self.of_rows.extend(words.iter().enumerate().map(|(row, &word)| {
            known[count] = word;
            first_rows[count] = row as u32;
            let product = u128::from(word as u64) * 0x9e37_79b9_7f4a_7c15;
            let mut position = ((product >> 64) as u64 ^ product as u64) as usize >> 32 & mask;
            loop {
                let slot = usize::from(buckets[position]).min(count);
                if known[slot] == word {
                    buckets[position] = slot as u16;
                    count += usize::from(slot == count);
                    return slot as u32;
                }
                position = (position + 1) & mask;
            }
        }));
        self.first_rows.truncate(count);
        self.keys.fill_with_words(&self.words[..count]);
    }

    fn assign_encoded(&mut self, encoder: &Encoder<'_>, rows: usize) {
        self.first_rows.clear();
        self.keys.clear();
        let mask = self.buckets.len() - 1;
        let mut key = Vec::new();
        for row in 0..rows {
            encoder.encode(row, &mut key);
            let hash = hash_key(&key);
            let mut position = (hash >> 32) as usize & mask;
            let slot = loop {
                let slot = usize::from(self.buckets[position]);
                if slot == usize::from(FREE) {
                    self.buckets[position] = self.keys.len() as u16;
                    self.keys.push(&key, hash);
                    self.first_rows.push(row as u32);
                    break self.keys.len() - 1;
                }
                if self.keys.hashes()[slot] == hash && same_bytes(self.keys.get(slot), &key) {
                    break slot;
                }
                position = (position + 1) & mask;
            };
            self.of_rows.push(slot as u32);
        }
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
    Some(match column_type {
        ColumnType::Bool => {
            let mut builder = BooleanBuilder::with_capacity(rests.len());
            for rest in rests {
                builder.append_option(take_fixed::<1>(rest)?.map(|[byte]| byte != 0));
            }
            Arc::new(builder.finish())
        }
        ColumnType::Int64 => decode_numbers::<Int64Type, _>(column_type, rests, i64::from_le_bytes)?,
        ColumnType::Timestamp => decode_numbers::<TimestampMicrosecondType, _>(column_type, rests, i64::from_le_bytes)?,
        ColumnType::Float64 => decode_numbers::<Float64Type, _>(column_type, rests, f64::from_le_bytes)?,
        ColumnType::Decimal { .. } => decode_numbers::<Decimal128Type, _>(column_type, rests, i128::from_le_bytes)?,
        ColumnType::String | ColumnType::Json | ColumnType::Bytes => {
            let mut builder = BinaryBuilder::with_capacity(rests.len(), 0);
            for rest in rests {
                match take_fixed(rest)? {
                    Some(len) => builder.append_value(rest.split_off(..u32::from_le_bytes(len) as usize)?),
                    None => builder.append_null(),
                }
            }
            match column_type {
                ColumnType::Bytes => Arc::new(builder.finish()),
                _ => Arc::new(StringArray::try_from_binary(builder.finish()).ok()?),
            }
        }
    })
}

fn decode_numbers<T: ArrowPrimitiveType, const WIDTH: usize>(
    column_type: ColumnType,
    rests: &mut [&[u8]],
    from_bytes: impl Fn([u8; WIDTH]) -> T::Native,
) -> Option<ArrayRef> {
    let mut builder = PrimitiveArray::<T>::builder(rests.len());
    for rest in rests {
        builder.append_option(take_fixed(rest)?.map(&from_bytes));
    }
    Some(Arc::new(builder.finish().with_data_type(arrow_type(column_type))))
}

/// The outer option is absent if the bytes run out, the inner if the value is null.
#[inline]
fn take_fixed<const WIDTH: usize>(rest: &mut &[u8]) -> Option<Option<[u8; WIDTH]>> {
    if *rest.split_off_first()? == 0 {
        return Some(None);
    }
    rest.split_off(..WIDTH)?.try_into().ok().map(Some)
}
