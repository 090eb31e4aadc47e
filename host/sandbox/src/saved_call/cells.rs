//! Columns as a saved call holds them: each value's own bytes, so that nothing is lost in spelling.

use std::fmt;
use std::sync::Arc;

use arrow_array::types::{Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, PrimitiveArray, StringArray};
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use wasmill_api::{ColumnType, Field, Values, arrow_type};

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

/// Some rows of one column. Numbers are little-endian.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub field: Field,
    pub cells: Vec<Option<Hex>>,
}

impl Column {
    /// Copies `rows` of an array that has the field's type.
    pub fn copy(field: Field, array: &dyn Array, rows: &[usize]) -> Self {
        let values = Values::of(array);
        let bytes = |row: usize| match values {
            Values::Bits(bits) => vec![bits.value(row).into()],
            Values::Words(words) => words[row].to_le_bytes().into(),
            Values::Floats(floats) => floats[row].to_le_bytes().into(),
            Values::Decimals(decimals) => decimals[row].to_le_bytes().into(),
            Values::Variable(offsets, data) => data[offsets[row] as usize..offsets[row + 1] as usize].into(),
            _ => todo!("TODO(types)"),
        };
        let cells = rows.iter().map(|&row| array.is_valid(row).then(|| Hex(bytes(row)))).collect();
        Self { field, cells }
    }

    /// The column as an array, if it has `rows` values and each is one of its type.
    pub fn array(&self, rows: usize) -> Result<ArrayRef, String> {
        let Field { name, column_type } = &self.field;
        let array = self.decode().filter(|array| array.len() == rows);
        array.ok_or_else(|| format!("its column {name:?} does not hold {rows} values of type {column_type}"))
    }

    fn decode(&self) -> Option<ArrayRef> {
        let is_json = |text: &&str| serde_json::from_str::<IgnoredAny>(text).is_ok();
        match self.field.column_type {
            ColumnType::Bool => self.collect::<BooleanArray, _>(|bytes| match bytes {
                [bit @ (0 | 1)] => Some(*bit == 1),
                _ => None,
            }),
            ColumnType::Int64 => self.numbers::<Int64Type, 8>(|bytes| Some(i64::from_le_bytes(bytes))),
            ColumnType::Float64 => self.numbers::<Float64Type, 8>(|bytes| Some(f64::from_le_bytes(bytes))),
            ColumnType::Decimal { precision, .. } => self.numbers::<Decimal128Type, 16>(|bytes| {
                Some(i128::from_le_bytes(bytes)).filter(|value| value.unsigned_abs() < 10u128.pow(precision.into()))
            }),
            ColumnType::Timestamp => {
                self.numbers::<TimestampMicrosecondType, 8>(|bytes| Some(i64::from_le_bytes(bytes)))
            }
            ColumnType::String => self.collect::<StringArray, _>(|bytes| str::from_utf8(bytes).ok()),
            ColumnType::Json => self.collect::<StringArray, _>(|bytes| str::from_utf8(bytes).ok().filter(is_json)),
            ColumnType::Bytes => self.collect::<BinaryArray, _>(Some),
            _ => todo!("TODO(types)"),
        }
    }

    fn values<'a, T>(&'a self, read: impl Fn(&'a [u8]) -> Option<T>) -> Option<Vec<Option<T>>> {
        self.cells.iter().map(|cell| cell.as_ref().map_or(Some(None), |cell| read(&cell.0).map(Some))).collect()
    }

    fn collect<'a, A, T>(&'a self, read: impl Fn(&'a [u8]) -> Option<T>) -> Option<ArrayRef>
    where
        A: Array + From<Vec<Option<T>>> + 'static,
    {
        Some(Arc::new(A::from(self.values(read)?)))
    }

    fn numbers<T: ArrowPrimitiveType, const WIDTH: usize>(
        &self,
        read: impl Fn([u8; WIDTH]) -> Option<T::Native>,
    ) -> Option<ArrayRef> {
        let array: PrimitiveArray<T> = self.values(|bytes| read(bytes.try_into().ok()?))?.into_iter().collect();
        Some(Arc::new(array.with_data_type(arrow_type(self.field.column_type))))
    }
}
