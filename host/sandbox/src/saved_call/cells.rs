//! Columns as a saved call holds them: each value's own bytes, so that nothing is lost in spelling.

use std::fmt;
use std::sync::Arc;

use arrow_array::types::{Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, PrimitiveArray, StringArray};
use arrow_buffer::OffsetBuffer;
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use wasmill_api::{Buffers, ColumnType, Field, Values, arrow_type};

/// Bytes, spelled in hex.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hex(pub Vec<u8>);

impl Hex {
    /// One value of a column of bytes.
    pub fn at(array: &BinaryArray, row: usize) -> Option<Self> {
        array.is_valid(row).then(|| Self(array.value(row).into()))
    }
}

impl fmt::Display for Hex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Hex {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let digit = |digit: Option<&u8>| Some(char::from(*digit?).to_digit(16)? as u8);
        let text = String::deserialize(deserializer)?;
        let bytes = text.as_bytes().chunks(2).map(|pair| Some(digit(pair.first())? << 4 | digit(pair.get(1))?));
        bytes.collect::<Option<_>>().map(Self).ok_or_else(|| D::Error::custom("expected pairs of hex digits"))
    }
}

/// The most values in a column, with those in its lists and structs. A null struct is one cell of the file, but a
/// value of each field.
const MAX_VALUES: usize = 1 << 23;
/// Stands for the length of an item or field that is null.
const NULL: u32 = u32::MAX;

/// Some rows of one column. Numbers are little-endian. A list or struct is each of its parts, after a `u32` length.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub field: Field,
    pub cells: Vec<Option<Hex>>,
}

impl Column {
    /// Copies `rows` of an array that has the field's type.
    pub fn copy(field: Field, array: &dyn Array, rows: &[usize]) -> Self {
        Self { field, cells: rows.iter().map(|&row| cell(array, row).map(Hex)).collect() }
    }

    /// The column as an array, if it has `rows` values and each is one of its type.
    pub fn array(&self, rows: usize) -> Result<ArrayRef, String> {
        let Field { name, column_type } = &self.field;
        let cells: Vec<_> = self.cells.iter().map(|cell| cell.as_ref().map(|cell| &cell.0[..])).collect();
        let mut decoder = Decoder { values: 0 };
        match decoder.array(&cells, *column_type).filter(|array| array.len() == rows) {
            Some(array) => Ok(array),
            None if decoder.values > MAX_VALUES => Err(format!("its column {name:?} has over {MAX_VALUES} values")),
            None => Err(format!("its column {name:?} does not hold {rows} values of type {column_type}")),
        }
    }
}

fn cell(array: &dyn Array, row: usize) -> Option<Vec<u8>> {
    let span = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
    array.is_valid(row).then(|| match Values::of(array) {
        Values::Bits(bits) => vec![bits.value(row).into()],
        Values::Days(days) => days[row].to_le_bytes().into(),
        Values::Words(words) => words[row].to_le_bytes().into(),
        Values::Floats(floats) => floats[row].to_le_bytes().into(),
        Values::Decimals(decimals) => decimals[row].to_le_bytes().into(),
        Values::Variable(offsets, data) => data[span(offsets)].into(),
        Values::List(offsets, items) => join(span(offsets).map(|item| cell(items, item))),
        Values::Struct(fields) => join(fields.iter().map(|field| cell(field, row))),
    })
}

fn join(parts: impl Iterator<Item = Option<Vec<u8>>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for part in parts {
        bytes.extend(part.as_ref().map_or(NULL, |part| part.len() as u32).to_le_bytes());
        bytes.extend(part.unwrap_or_default());
    }
    bytes
}

type Cell<'a> = Option<&'a [u8]>;

/// The next of the parts that [`join`] made.
fn take_part<'a>(bytes: &mut &'a [u8]) -> Option<Cell<'a>> {
    match u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?) {
        NULL => Some(None),
        length => bytes.split_off(..length as usize).map(Some),
    }
}

struct Decoder {
    /// How many it has been given.
    values: usize,
}

impl Decoder {
    fn array(&mut self, cells: &[Cell<'_>], column_type: ColumnType) -> Option<ArrayRef> {
        self.values += cells.len();
        if self.values > MAX_VALUES {
            return None;
        }
        let is_json = |text: &&str| serde_json::from_str::<IgnoredAny>(text).is_ok();
        let nested =
            |parts: Buffers| parts.into_column(column_type, Some(cells.iter().map(Option::is_some).collect())).ok();
        match column_type {
            ColumnType::Bool => collect::<BooleanArray, _>(cells, |bytes| match bytes {
                [bit @ (0 | 1)] => Some(*bit == 1),
                _ => None,
            }),
            ColumnType::Int64 => numbers::<Int64Type, 8>(cells, column_type, |bytes| Some(i64::from_le_bytes(bytes))),
            ColumnType::Float64 => {
                numbers::<Float64Type, 8>(cells, column_type, |bytes| Some(f64::from_le_bytes(bytes)))
            }
            ColumnType::Decimal { precision, .. } => numbers::<Decimal128Type, 16>(cells, column_type, |bytes| {
                Some(i128::from_le_bytes(bytes)).filter(|value| value.unsigned_abs() < 10u128.pow(precision.into()))
            }),
            ColumnType::Timestamp => {
                numbers::<TimestampMicrosecondType, 8>(cells, column_type, |bytes| Some(i64::from_le_bytes(bytes)))
            }
            ColumnType::Date => numbers::<Date32Type, 4>(cells, column_type, |bytes| Some(i32::from_le_bytes(bytes))),
            ColumnType::String => collect::<StringArray, _>(cells, |bytes| str::from_utf8(bytes).ok()),
            ColumnType::Json => collect::<StringArray, _>(cells, |bytes| str::from_utf8(bytes).ok().filter(is_json)),
            ColumnType::Bytes => collect::<BinaryArray, _>(cells, Some),
            ColumnType::List(item) => nested(self.lists(cells, *item)?),
            ColumnType::Struct(fields) => nested(self.structs(cells, &fields)?),
        }
    }

    fn lists(&mut self, cells: &[Cell<'_>], item: ColumnType) -> Option<Buffers> {
        let (mut offsets, mut items) = (vec![0], Vec::new());
        for mut rest in cells.iter().map(|cell| cell.unwrap_or_default()) {
            while !rest.is_empty() {
                items.push(take_part(&mut rest)?);
            }
            offsets.push(items.len().try_into().ok()?);
        }
        Some(Buffers::List(OffsetBuffer::new(offsets.into()), self.array(&items, item)?))
    }

    fn structs(&mut self, cells: &[Cell<'_>], fields: &[Field]) -> Option<Buffers> {
        let mut rests = cells.to_vec();
        let column = |field: &Field| {
            let cells = rests.iter_mut().map(|rest| rest.as_mut().map_or(Some(None), take_part));
            self.array(&cells.collect::<Option<Vec<_>>>()?, field.column_type)
        };
        let columns = fields.iter().map(column).collect::<Option<_>>()?;
        rests.iter().flatten().all(|rest| rest.is_empty()).then_some(Buffers::Struct(columns))
    }
}

fn values<'a, T>(cells: &[Cell<'a>], read: impl Fn(&'a [u8]) -> Option<T>) -> Option<Vec<Option<T>>> {
    cells.iter().map(|cell| cell.map_or(Some(None), |bytes| read(bytes).map(Some))).collect()
}

fn collect<'a, A, T>(cells: &[Cell<'a>], read: impl Fn(&'a [u8]) -> Option<T>) -> Option<ArrayRef>
where
    A: Array + From<Vec<Option<T>>> + 'static,
{
    Some(Arc::new(A::from(values(cells, read)?)))
}

fn numbers<T: ArrowPrimitiveType, const WIDTH: usize>(
    cells: &[Cell<'_>],
    column_type: ColumnType,
    read: impl Fn([u8; WIDTH]) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let array: PrimitiveArray<T> = values(cells, |bytes| read(bytes.try_into().ok()?))?.into_iter().collect();
    Some(Arc::new(array.with_data_type(arrow_type(column_type))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::validate::tests::{array, manifest};

    #[test]
    fn every_type_comes_back_as_it_was_and_damage_is_refused_or_sound() {
        for (seed, field) in (0..500).zip(manifest().outputs[0].fields.iter().cycle()) {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let given = array(rng, field.column_type, 9);
            let mut column = Column::copy(field.clone(), &given, &[2, 3, 4, 5, 6]);
            assert_eq!(&column.array(5).unwrap(), &given.slice(2, 5), "seed {seed}");

            let mut bytes: Vec<_> = column.cells.iter_mut().flatten().flat_map(|cell| &mut cell.0).collect();
            rng.choice(bytes.iter_mut()).into_iter().for_each(|byte| **byte ^= 1 << rng.u8(..8));
            column.array(5).iter().for_each(|array| array.to_data().validate_full().unwrap());
        }
    }

    #[test]
    fn null_structs_cannot_stand_for_values_without_end() {
        let fields = (0..4096).map(|index| Field::new(format!("f{index}"), ColumnType::Bool)).collect();
        let field = Field::new("wide", ColumnType::structure(fields).unwrap());
        let error = Column { field, cells: vec![None; 1 << 20] }.array(1 << 20).unwrap_err();
        assert_eq!(error, "its column \"wide\" has over 8388608 values");
    }
}
