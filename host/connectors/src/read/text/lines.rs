//! Plain lines: each is the value of one column.

use wasmill_api::Fault;
use wasmill_plan::{ColumnType, SourceColumn};

use crate::read::value::Rows;

pub fn check(columns: &[SourceColumn]) -> Result<(), Fault> {
    match columns {
        [] => Ok(()),
        [only] if matches!(only.field.column_type, ColumnType::String | ColumnType::Bytes) => Ok(()),
        _ => Err(Fault::refused(
            "the `lines` format has one column, a string or bytes; declare only that, or set another `format`",
        )),
    }
}

#[inline]
pub fn decode(line: &[u8], rows: &mut Rows) -> Result<(), String> {
    if let Some(column) = rows.columns.first_mut() {
        column.push_raw(line).map_err(|why| column.refusal(line, why))?;
    }
    rows.count += 1;
    Ok(())
}
