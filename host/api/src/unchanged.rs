//! What Debezium writes in place of a large value that an update has left as it was.

use arrow_array::{Array, ArrayRef};

use crate::variable;

/// As text or bytes, as bytes in base64, as a JSON string, as an hstore, and as arrays of text, bytes, UUIDs and numbers.
const PLACEHOLDERS: [&str; 8] = [
    "__debezium_unavailable_value",
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    r#""__debezium_unavailable_value""#,
    r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#,
    r#"["__debezium_unavailable_value"]"#,
    r#"["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="]"#,
    r#"["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]"#,
    "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]",
];

/// Whether the value of a string, bytes or JSON column stands for an unchanged one.
#[inline]
pub fn is_placeholder(value: &[u8]) -> bool {
    value.len() >= PLACEHOLDERS[0].len() && PLACEHOLDERS.iter().any(|known| known.as_bytes() == value)
}

/// The row and column of each placeholder, in that order.
pub fn placeholders(columns: &[ArrayRef]) -> Vec<(usize, usize)> {
    let mut found = Vec::new();
    for (place, column) in columns.iter().enumerate() {
        let Some((offsets, data)) = variable(column) else { continue };
        let values = offsets.windows(2).map(|ends| &data[ends[0] as usize..ends[1] as usize]).enumerate();
        found.extend(
            values.filter(|&(row, value)| is_placeholder(value) && column.is_valid(row)).map(|(row, _)| (row, place)),
        );
    }
    found.sort_unstable();
    found
}
