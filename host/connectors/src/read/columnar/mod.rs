//! What the formats that a library decodes into Arrow have in common: Parquet and Avro.

mod convert;

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use arrow_schema::{DataType, Fields};
use wasmill_plan::{ColumnType, SourceColumn};

pub use self::convert::{column, natural_type, row_as_json};
use super::message::{find, matches, name_in_data, path_in_data, quote};

/// Why a column cannot be read.
pub enum Unresolved {
    /// The data has no such field.
    Missing(String),
    /// It has several, or one of another type.
    Unfit(String),
}

/// The top-level field that holds a column, and the data's own names that lead to it.
pub fn resolve(column: &SourceColumn, fields: &Fields) -> Result<(usize, Vec<String>), Unresolved> {
    let names = |fields: &Fields| fields.iter().map(|field| field.name().clone()).collect::<Vec<_>>();
    let whole = name_in_data(column);
    let keys = if matches(whole, &names(fields)).is_empty() { path_in_data(column) } else { vec![whole] };
    let (mut places, mut path, mut data_type) = (Vec::new(), Vec::new(), &DataType::Struct(fields.clone()));
    for key in keys {
        let DataType::Struct(fields) = data_type else {
            let why = format!("{} has no fields, but `from` is {}", quote(path.join(".")), quote(whole));
            return Err(Unresolved::Unfit(why));
        };
        let names = names(fields);
        let unresolved = if matches(key, &names).is_empty() { Unresolved::Missing } else { Unresolved::Unfit };
        let place = find(key, &names).map_err(unresolved)?;
        places.push(place);
        path.push(fields[place].name().clone());
        data_type = fields[place].data_type();
    }
    let declared = column.field.column_type;
    if convert::can_read(data_type, declared) {
        return Ok((places[0], path));
    }
    let advice = |natural: ColumnType| format!("declare it as {natural}");
    let advice =
        natural_type(data_type).map_or_else(|| "wasmill has no type for it, so leave it out".to_owned(), advice);
    let held = quote(data_type.to_string());
    Err(Unresolved::Unfit(format!("column {} holds {held}, not {declared}; {advice}", quote(whole))))
}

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
