//! What the targets share.

use arrow_array::ArrayRef;
use wasmill_api::{ColumnType, Field, SourceColumn};

const TYPES: [&str; 16] = [
    "json",
    "string",
    "int64",
    "float64",
    "decimal(38,4)",
    "timestamp",
    "bool",
    "bytes",
    "date",
    "list<int64>",
    "list<json>",
    "list<list<string>>",
    "struct<f0: int64, f1: string>",
    "struct<f1: list<bool>, f2: struct<f0: date>>",
    "list<struct<f0: decimal(38,4), f1: timestamp>>",
    "list<struct<key: string, value: float64>>",
];

/// The choice that the low bits of `byte` make.
pub fn pick<T: Clone>(byte: u8, among: &[T]) -> T {
    among[usize::from(byte) % among.len()].clone()
}

pub fn column_type(byte: u8) -> ColumnType {
    pick(byte, &TYPES).parse().unwrap()
}

/// A column that reads `from`.
pub fn column(from: &str, column_type: ColumnType) -> SourceColumn {
    SourceColumn { from: Some(from.into()), ..Field::new(from, column_type).into() }
}

/// The text before the first line feed, and the rest.
pub fn first_line(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.iter().position(|&byte| byte == b'\n').map_or((bytes, &[]), |end| (&bytes[..end], &bytes[end + 1..]))
}

/// Each row of some columns, which must be valid and have `count` rows.
pub fn rows_of(columns: &[ArrayRef], count: usize) -> Vec<Vec<ArrayRef>> {
    for column in columns {
        column.to_data().validate_full().unwrap();
        assert_eq!(column.len(), count);
    }
    (0..count).map(|row| columns.iter().map(|column| column.slice(row, 1)).collect()).collect()
}
