//! The statement that asks for some keys, and what its rows come to.

use wasmill_api::{Batch, ColumnType, Fault, Found, SourceColumn, display_size, quoted};
use wasmill_formats::ReadOptions;
use wasmill_formats::value::BatchBuilder;

use super::Config;
use crate::catalog::Relation;
use crate::connection::{Blame, Connection, Error, Values, identifier};
use crate::fit::{Base, given_rows, type_for};
use crate::text::Spelled;
use crate::types::Spelling;

/// For all the keys of one query.
pub const MAX_ANSWER_BYTES: usize = 32 << 20;

pub struct Query<'a> {
    config: &'a Config,
    sql: String,
    /// For each column that is added.
    spellings: Vec<Spelling>,
}

impl<'a> Query<'a> {
    pub fn new(connection: &mut Connection, config: &'a Config) -> Result<Self, Error> {
        let relation = Relation::read(connection, &config.table)?;
        let (bases, table) = (Base::read_all(connection, &relation)?, &relation.name);
        let column = |name: &str| {
            let found = relation.columns.iter().zip(&bases).find(|(column, _)| column.name == name);
            found.ok_or_else(|| Error::lasting(format!("{table} has no column {}", quoted(name))))
        };
        let mut matches = Vec::new();
        for (at, (field, name)) in config.on.iter().enumerate() {
            let ((own, base), given) = (column(name)?, field.column_type);
            let key = match given {
                // 0.1 as a `real` is another number, so the key is rounded likewise, where that cannot fail.
                ColumnType::Float64 | ColumnType::Decimal { .. } if base.name == "real" => format!(
                    "CASE WHEN abs(given.c{at}::float8) BETWEEN 1e-45 AND 3.4028235e38 \
                     THEN given.c{at}::real ELSE given.c{at}::float8 END"
                ),
                // As its own type, a number that the column could not hold is merely not found.
                ColumnType::Int64 | ColumnType::Float64 | ColumnType::Decimal { .. } if base.is_number() => {
                    format!("given.c{at}::{}", type_for(given))
                }
                _ if base.takes(given, own) && !given.is_nested() => format!("given.c{at}::{}", base.name),
                _ => {
                    let (key, name, wanted) = (quoted(&field.name), quoted(name), &own.type_name);
                    return Err(Error::lasting(format!(
                        "{key} is {given}, and cannot be matched with {name}, which is {wanted}"
                    )));
                }
            };
            matches.push(format!("kept.{} = {key}", identifier(name)));
        }
        let names = || config.columns.iter().map(SourceColumn::name_in_data);
        let added: String = names().map(|name| format!(", kept.{}", identifier(name))).collect();
        let (given, matches) = (given_rows(matches.len()), matches.join(" AND "));
        Ok(Self {
            config,
            sql: format!("SELECT given.n{added} FROM {given} JOIN {table} AS kept ON {matches}"),
            spellings: names().map(|name| Ok(column(name)?.0.spelling)).collect::<Result<_, Error>>()?,
        })
    }

    /// Asks for no keys, which needs the same rights.
    pub fn rehearse(&self, connection: &mut Connection) -> Result<(), Error> {
        let rehearsed = connection.query_with(&self.sql, &vec!["{}"; self.config.on.len()]);
        rehearsed.map(drop).map_err(|error| match error.is("42501") {
            true => Error::lasting(format!("{error}; the role needs SELECT on {}", self.config.table)),
            false => error,
        })
    }

    pub fn run(&self, connection: &mut Connection, keys: &Batch) -> Result<Found, Error> {
        let array = |((field, _), column): (&(wasmill_api::Field, String), _)| {
            let mut text = Vec::new();
            Spelled::new(field.column_type, column, false).push_array(0..keys.rows, &mut text);
            String::from_utf8_lossy(&text).into_owned()
        };
        let arrays = Vec::from_iter(self.config.on.iter().zip(&keys.columns).map(array));
        let lasting = |fault: Fault| Error::lasting(fault.message);
        let mut rows = BatchBuilder::new(&self.config.columns, &ReadOptions::default()).map_err(lasting)?;
        // The first row is all nulls, and stands for every key that has none.
        rows.end_row();
        let (mut places, mut causes, mut bytes) = (vec![0; keys.rows], vec![None; keys.rows], 0);
        connection.each_row(&self.sql, &Vec::from_iter(arrays.iter().map(String::as_str)), &mut |mut values| {
            bytes += values.bytes();
            if bytes > MAX_ANSWER_BYTES {
                let limit = display_size(MAX_ANSWER_BYTES as u64);
                return Err(Error {
                    blame: Blame::Row,
                    ..Error::lasting(format!("the answer is larger than the limit of {limit}"))
                });
            }
            let number = values.next().flatten().and_then(|text| str::from_utf8(text).ok()?.parse::<usize>().ok());
            let key = number.and_then(|number| number.checked_sub(1)).filter(|&key| key < keys.rows);
            let key = key.ok_or_else(|| Error::lasting("the server has answered for a key that was not asked for"))?;
            if places[key] != 0 || causes[key].is_some() {
                places[key] = 0;
                causes[key].get_or_insert_with(|| format!("its key matches several rows of {}", self.config.table));
                return Ok(());
            }
            match self.push(&mut rows, values) {
                Ok(()) => places[key] = rows.count as u32 - 1,
                Err(cause) => {
                    rows.truncate(rows.count);
                    causes[key] = Some(cause);
                }
            }
            Ok(())
        })?;
        let columns = rows.finish().and_then(|rows| rows.take(&places.into())).map_err(lasting)?.columns;
        let refused = causes.into_iter().enumerate().filter_map(|(key, cause)| Some((key, cause?))).collect();
        Ok(Found { columns, refused })
    }

    fn push(&self, rows: &mut BatchBuilder, values: Values<'_>) -> Result<(), String> {
        for ((column, spelling), value) in rows.columns.iter_mut().zip(&self.spellings).zip(values) {
            value.map_or(Ok(()), |text| spelling.push(column, text).map_err(|why| column.refusal(text, why)))?;
        }
        rows.end_row();
        Ok(())
    }
}
