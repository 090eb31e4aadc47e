//! A message's bytes as the value of one column. Strings and bytes stay as they are, other types are text, and null
//! is absent.

use arrow_array::{Array, ArrayRef};
use wasmill_api::text::Cells;
use wasmill_api::{ColumnType, variable};

use crate::messages::{Bound, MessageEncoder};
use crate::{Format, Spec};

impl Format {
    pub const RAW: Self = Self(&Spec {
        name: "raw",
        sole_column: Some(("value", ColumnType::Bytes)),
        // A key may still have fields.
        decoder: Some(crate::json::fields),
        encoder: Some(|encoding| Ok(Box::new(Raw(encoding.fields[0].column_type)))),
        ..Spec::NONE
    });
}

struct Raw(ColumnType);

impl MessageEncoder for Raw {
    fn bind<'a>(&'a self, columns: &'a [ArrayRef]) -> Bound<'a> {
        let (cells, bytes) = (Cells::new(self.0, &columns[0]), variable(&columns[0]));
        Bound::new(columns[0].nulls(), move |row, out| {
            match bytes {
                Some((ends, data)) => out.extend_from_slice(&data[ends[row] as usize..ends[row + 1] as usize]),
                None => cells.push_plain(row, out),
            }
            Ok(())
        })
    }
}
