//! Shapes of stored values that several steps use.

use std::ops::Range;

use arrow_array::{ArrayRef, new_null_array};
use wasmill_api::{Fault, Field, arrow_type};
use wasmill_state::{Encoder, Small, decode};

/// Of the length that stands before each item of a list.
pub const LENGTH_BYTES: usize = 4;

/// Adds one item, of these parts, to a stored list.
pub fn push_item(list: &mut Vec<u8>, parts: &[&[u8]]) {
    list.extend_from_slice(&(parts.iter().map(|part| part.len()).sum::<usize>() as u32).to_le_bytes());
    parts.iter().for_each(|part| list.extend_from_slice(part));
}

/// Replaces `items` with where each item of a stored list lies.
pub fn locate(list: &[u8], items: &mut Vec<Range<usize>>) -> Result<(), Fault> {
    items.clear();
    let mut at = 0;
    while at < list.len() {
        let start = at + LENGTH_BYTES;
        let end = list[at..].first_chunk().map(|length| start + u32::from_le_bytes(*length) as usize);
        at = end.filter(|&end| end <= list.len()).ok_or_else(malformed)?;
        items.push(start..at);
    }
    Ok(())
}

pub fn malformed() -> Fault {
    Fault::lasting("a stored row is malformed")
}

/// The columns `new`, from those of the same name and type in `old`. The others are null.
pub fn columns_by_name(rows: usize, columns: &[ArrayRef], old: &[Field], new: &[Field]) -> Vec<ArrayRef> {
    let column = |field: &Field| match old.iter().position(|known| known == field) {
        Some(place) => columns[place].clone(),
        None => new_null_array(&arrow_type(field.column_type), rows),
    };
    new.iter().map(column).collect()
}

/// As [`columns_by_name`], for one encoded row.
#[cold]
pub fn by_name(row: &[u8], old: &[Field], new: &[Field]) -> Result<Small, Fault> {
    let mut encoded = Vec::new();
    Encoder::values(&columns_by_name(1, &decode(old, [row].into_iter())?, old, new)).encode(0, &mut encoded);
    Ok(encoded[..].into())
}

/// A change that [`columns_by_name`] cannot follow.
pub fn retyped(old: &[Field], new: &[Field]) -> Option<String> {
    old.iter().find_map(|Field { name, column_type }| {
        let now = new.iter().find(|field| field.name == *name && field.column_type != *column_type)?;
        Some(format!("their column `{name}` is {column_type}, not {}", now.column_type))
    })
}
