//! Chooses what to decode of a file. Each of its leaves, a field without parts, is stored by itself.

use arrow_schema::{DataType, Fields};
use itertools::Itertools;
use wasmill_api::ColumnType;

use crate::columnar::field_names;

/// For each top-level field that is read, the numbers of its leaves that are. Each column is given as the places
/// that lead to it, and its type.
pub fn needed<'a>(fields: &Fields, columns: impl Iterator<Item = (&'a [usize], ColumnType)>) -> Vec<Vec<usize>> {
    let (starts, mut leaves) = (starts(fields, 0), Vec::new());
    for (path, declared) in columns {
        let (mut stored, mut first) = (fields[path[0]].data_type(), starts[path[0]]);
        for &place in &path[1..] {
            let DataType::Struct(inner) = stored else { break };
            (stored, first) = (inner[place].data_type(), self::starts(inner, first)[place]);
        }
        add(stored, first, declared, &mut leaves);
    }
    let by_root =
        leaves.into_iter().sorted_unstable().dedup().chunk_by(|leaf| starts.partition_point(|start| start <= leaf));
    by_root.into_iter().map(|(_, leaves)| leaves.collect()).collect()
}

/// `first` is the number of the first leaf of `stored`.
fn add(stored: &DataType, first: usize, declared: ColumnType, leaves: &mut Vec<usize>) {
    match (stored, declared) {
        (DataType::List(item), ColumnType::List(declared)) => add(item.data_type(), first, *declared, leaves),
        (DataType::Struct(fields), ColumnType::Struct(declared)) => {
            let (names, starts, before) = (field_names(fields), starts(fields, first), leaves.len());
            for part in declared.iter() {
                if let Some(&place) = names.matches(&part.name).first() {
                    add(fields[place].data_type(), starts[place], part.column_type, leaves);
                }
            }
            // Only a leaf says which structs are null, and how long the lists around them are.
            if let Some(any) = fields.first().filter(|_| leaves.len() == before) {
                leaves.extend(first..first + count(any.data_type()));
            }
        }
        _ => leaves.extend(first..first + count(stored)),
    }
}

/// The number of each field's first leaf.
fn starts(fields: &Fields, first: usize) -> Vec<usize> {
    fields.iter().scan(first, |next, field| Some(std::mem::replace(next, *next + count(field.data_type())))).collect()
}

fn count(stored: &DataType) -> usize {
    match stored {
        DataType::Struct(fields) => fields.iter().map(|field| count(field.data_type())).sum(),
        DataType::List(inner) | DataType::Map(inner, _) => count(inner.data_type()),
        _ => 1,
    }
}
