//! What the formats that a library decodes into Arrow have in common: Parquet and Avro.

mod convert;
mod nested;
mod types;

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use arrow_schema::{DataType, Field, Fields};
use wasmill_api::SourceColumn;

pub use self::convert::{column, row_as_json};
pub use self::nested::field_names;
pub use self::types::{UUID, natural_columns};
use crate::names::{Names, path_in_data, quote};

/// The fields of a file or schema, in which columns are looked up.
pub struct Finder<'a> {
    fields: &'a Fields,
    names: Names<'a>,
}

impl<'a> Finder<'a> {
    pub fn new(fields: &'a Fields) -> Self {
        Self { fields, names: field_names(fields) }
    }

    /// The places of the fields that lead to a column. Absent if the data has no such field.
    pub fn resolve(&self, column: &SourceColumn) -> Result<Option<Vec<usize>>, String> {
        let Ok((path, field)) = self.follow(column)? else { return Ok(None) };
        match types::misfit(field, column.field.column_type) {
            None => Ok(Some(path)),
            Some((part, cause)) => Err(format!("column {} {cause}", quote(column.name_in_data().to_owned() + &part))),
        }
    }

    /// Names a field of these columns' structs that the data lacks, if there is one.
    pub fn absent_field(&self, columns: &[SourceColumn]) -> Option<String> {
        columns.iter().filter(|column| column.field.column_type.is_nested()).find_map(|column| {
            let part = types::absent_field(self.follow(column).ok()?.ok()?.1, column.field.column_type)?;
            Some(quote(column.name_in_data().to_owned() + &part))
        })
    }

    /// The error for a column that [`Self::resolve`] did not find.
    pub fn lacks(&self, column: &SourceColumn) -> String {
        match self.follow(column) {
            Ok(Err((fields, key))) => Finder::new(fields).names.lacks(key),
            _ => self.names.lacks(column.name_in_data()),
        }
    }

    fn follow<'c>(&self, column: &'c SourceColumn) -> Result<Followed<'a, 'c>, String> {
        let whole = column.name_in_data();
        let keys = if self.names.matches(whole).is_empty() { path_in_data(column) } else { vec![whole] };
        let Some(root) = self.names.find(keys[0])? else { return Ok(Err((self.fields, keys[0]))) };
        let (mut path, mut field) = (vec![root], &self.fields[root]);
        for &key in &keys[1..] {
            let DataType::Struct(fields) = field.data_type() else {
                return Err(format!("{} has no fields, but `from` is {}", quote(field.name()), quote(whole)));
            };
            let Some(place) = Finder::new(fields).names.find(key)? else { return Ok(Err((fields, key))) };
            path.push(place);
            field = &fields[place];
        }
        Ok(Ok((path, field)))
    }
}

/// A column's path and field, or else the fields among which one of its names is missing, and that name.
type Followed<'a, 'c> = Result<(Vec<usize>, &'a Field), (&'a Fields, &'c str)>;

/// Leaves the first error of each row, in order. If there is any, it gives the rows that have none.
pub fn rows_without(errors: &mut Vec<(usize, String)>, rows: usize) -> Option<Vec<u32>> {
    errors.sort_by_key(|&(row, _)| row);
    errors.dedup_by_key(|&mut (row, _)| row);
    let is_good = |row: &u32| errors.binary_search_by_key(&(*row as usize), |&(bad, _)| bad).is_err();
    (!errors.is_empty()).then(|| (0..rows as u32).filter(is_good).collect())
}

/// Calls a library that may panic on damaged data. Absent if it did.
pub fn caught<T>(call: impl FnOnce() -> T) -> Option<T> {
    thread_local!(static GUARDED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    // A fault says it better than the library's panic would. All other panics print as before.
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !GUARDED.get() {
                print(panic);
            }
        }));
    });
    GUARDED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(call));
    GUARDED.set(false);
    outcome.ok()
}
