//! Which of a job's types a table's column takes, and how text becomes a value of it.

use wasmill_api::ColumnType;

use crate::catalog::{Attribute, Relation};
use crate::connection::{Connection, Error};

/// A column's type, beneath any domains.
pub struct Base {
    /// Without a modifier, since a cast to `varchar(3)` would cut a longer string.
    pub name: String,
    /// With it.
    pub exact_name: String,
    /// `pg_type.typcategory`.
    category: u8,
    /// Its domain has a default.
    pub has_default: bool,
}

impl Base {
    /// That of each of the table's columns.
    pub fn read_all(connection: &mut Connection, relation: &Relation) -> Result<Vec<Self>, Error> {
        let rows = connection.query(&format!(
            "WITH RECURSIVE part (number, type, modifier, has_default) AS (
               SELECT attnum, atttypid, atttypmod, false FROM pg_attribute WHERE attrelid = {} AND attnum > 0
               UNION ALL
               SELECT number, typbasetype, typtypmod, has_default OR typdefault IS NOT NULL
               FROM part JOIN pg_type t ON t.oid = type WHERE typtype = 'd')
             SELECT number, format_type(type, -1), format_type(type, modifier), typcategory, has_default
             FROM part JOIN pg_type t ON t.oid = type WHERE typtype <> 'd'",
            relation.oid
        ))?;
        let of = |column: &Attribute| {
            let row = rows.iter().find(|row| row.number(0) == Some(column.number));
            let row = row.ok_or_else(|| Error::passing(format!("the columns of {} have changed", relation.name)))?;
            let category = row.text(3).bytes().next().unwrap_or(b'U');
            Ok(Self { name: row.text(1).into(), exact_name: row.text(2).into(), category, has_default: row.flag(4) })
        };
        relation.columns.iter().map(of).collect()
    }

    pub fn is_number(&self) -> bool {
        self.category == b'N'
    }

    /// Whether its modifier is a length, and not a precision to which values are rounded.
    pub fn has_length(&self) -> bool {
        matches!(self.category, b'S' | b'V' | b'A')
    }

    /// Whether values of `given` keep their meaning in `column`, which has this type.
    pub fn takes(&self, given: ColumnType, column: &Attribute) -> bool {
        use ColumnType::*;
        match given {
            Int64 | Float64 | Decimal { .. } if self.name == "numeric" => true,
            Bytes => column.column_type == Bytes,
            List(item) if self.name == "numeric[]" && matches!(*item, Int64 | Float64 | Decimal { .. }) => true,
            _ => self.category == b'S' || fits(given, column.column_type),
        }
    }
}

/// `wanted` is the type as which the column is read.
fn fits(given: ColumnType, wanted: ColumnType) -> bool {
    use ColumnType::*;
    match (given, wanted) {
        // The server parses it.
        (String, _) => wanted != Bytes,
        // An array has any number of dimensions.
        (List(item), List(_)) if matches!(*item, List(_)) => fits(*item, wanted),
        (List(item), List(wanted)) => fits(*item, *wanted),
        (List(_) | Struct(_), Json) | (Date, Timestamp) => true,
        (Int64 | Decimal { scale: 0, .. }, Int64) | (Int64 | Float64 | Decimal { .. }, Float64 | Decimal { .. }) => {
            true
        }
        _ => given == wanted,
    }
}

/// The type of a column that holds every value of `given`.
pub fn type_for(given: ColumnType) -> String {
    match given {
        ColumnType::Bool => "boolean".into(),
        ColumnType::Int64 => "bigint".into(),
        ColumnType::Float64 => "double precision".into(),
        ColumnType::Decimal { precision, scale } => format!("numeric({precision},{scale})"),
        ColumnType::Timestamp => "timestamptz".into(),
        ColumnType::String => "text".into(),
        ColumnType::Bytes => "bytea".into(),
        ColumnType::Date => "date".into(),
        ColumnType::List(item) if !item.is_nested() => format!("{}[]", type_for(*item)),
        ColumnType::Json | ColumnType::List(_) | ColumnType::Struct(_) => "jsonb".into(),
    }
}

/// `unnest(…) AS given (c0, …)`, of `count` parameters that are arrays of text. `n` counts its rows from 1.
pub fn given_rows(count: usize) -> String {
    let arrays = Vec::from_iter((1..=count).map(|number| format!("${number}::text[]"))).join(", ");
    let names: String = (0..count).map(|at| format!("c{at}, ")).collect();
    format!("unnest({arrays}) WITH ORDINALITY AS given ({names}n)")
}
