//! What Debezium writes in place of a large value that an update has left as it was.

use std::ops::Range;

use arrow_array::{Array, ArrayRef};

use crate::Values;

/// Its text. In an array of numbers each of its bytes is an item.
pub const UNCHANGED: &str = "__debezium_unavailable_value";

/// As text or bytes, as bytes in base64, as a JSON string, as an hstore, and as arrays of text, bytes, UUIDs and numbers.
const PLACEHOLDERS: [&str; 8] = [
    UNCHANGED,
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

/// Whether the numbers of a list stand for an unchanged one.
pub fn are_placeholder<T: From<u8> + Copy + PartialEq>(items: &[T]) -> bool {
    items.iter().copied().eq(UNCHANGED.bytes().map(T::from))
}

/// The row and column of each placeholder, in that order.
pub fn placeholders(columns: &[ArrayRef]) -> Vec<(usize, usize)> {
    let mut found = Vec::new();
    for (place, column) in columns.iter().enumerate() {
        let mut add = |offsets: &[i32], is_one: &dyn Fn(Range<usize>) -> bool| {
            let ranges = offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize).enumerate();
            found.extend(
                ranges.filter_map(|(row, range)| (is_one(range) && column.is_valid(row)).then_some((row, place))),
            );
        };
        match Values::of(column) {
            Values::Variable(offsets, data) => add(offsets, &|range| is_placeholder(&data[range])),
            Values::List(offsets, items) => match Values::of(items) {
                Values::Variable(ends, data) => add(offsets, &|Range { start, end }| {
                    end == start + 1 && is_placeholder(&data[ends[start] as usize..ends[end] as usize])
                }),
                Values::Words(words) => add(offsets, &|range| are_placeholder(&words[range])),
                Values::Days(days) => add(offsets, &|range| are_placeholder(&days[range])),
                _ => {}
            },
            _ => {}
        }
    }
    found.sort_unstable();
    found
}
