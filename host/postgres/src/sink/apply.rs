//! Writes a parcel's rows within a transaction, and finds those that the table refuses.

use std::collections::HashSet;

use super::parcel::{DELETE, Layout, lines};
use super::table::Table;
use crate::connection::{Blame, Connection, Error, identifier};
use crate::fit::given_rows;
use crate::text::unescape;

/// How fast the tries grow again behind a refused row.
const GROWTH: usize = 4;

/// So many upserts are worth a look at whether all their keys are new, as in a snapshot. `COPY` is then far faster.
const LEAST_COPIED_UPSERTS: usize = 1000;

/// The statements that write rows of one layout to one table.
pub struct Statements<'a> {
    layout: &'a Layout,
    copy: Option<String>,
    /// Gives a row if the table has any of some keys.
    probe: String,
    insert: String,
    delete: String,
}

impl<'a> Statements<'a> {
    pub fn new(table: &Table, layout: &'a Layout) -> Result<Self, Error> {
        let (name, names) =
            (&table.relation.name, Vec::from_iter(layout.columns.iter().map(|it| identifier(&it.name))));
        let (mut values, mut matches) = (Vec::new(), Vec::new());
        for (at, field) in layout.columns.iter().enumerate() {
            let base = table.column(&field.name)?.1;
            values.push(format!("c{at}::{}", base.name));
            // A key was rounded when it was stored.
            let stored = if base.has_length() { &base.name } else { &base.exact_name };
            matches.push(format!("kept.{} = given.c{at}::{stored}", names[at]));
        }
        let (all, (key, rest)) = (names.join(", "), names.split_at(layout.key));
        let updates = Vec::from_iter(rest.iter().map(|name| format!("{name} = excluded.{name}"))).join(", ");
        let conflict = match (key, rest) {
            ([], _) => String::new(),
            (_, []) => format!("ON CONFLICT ({}) DO NOTHING", key.join(", ")),
            _ => format!("ON CONFLICT ({}) DO UPDATE SET {updates}", key.join(", ")),
        };
        let (values, given) = (values.join(", "), given_rows(names.len()));
        let (keys, matches) = (given_rows(key.len()), matches[..key.len()].join(" AND "));
        Ok(Self {
            layout,
            copy: table.takes_copy.then(|| format!("COPY {name} ({all}) FROM STDIN")),
            probe: format!("SELECT FROM {name} AS kept, {keys} WHERE {matches} LIMIT 1"),
            insert: format!(
                "INSERT INTO {name} AS kept ({all}) OVERRIDING SYSTEM VALUE SELECT {values} FROM {given} {conflict}"
            ),
            delete: format!("DELETE FROM {name} AS kept USING {keys} WHERE {matches}"),
        })
    }

    /// Writes whole lines. A run of them that fails is tried in halves, in order, down to the line at fault. Gives
    /// the place of each such line, and the cause.
    pub fn apply(&self, connection: &mut Connection, text: &[u8]) -> Result<Vec<(usize, Error)>, Error> {
        let mut refused = Vec::new();
        if self.attempt(connection, text)?.is_none() {
            return Ok(refused);
        }
        let starts = Vec::from_iter([0].into_iter().chain(memchr::memchr_iter(b'\n', text).map(|end| end + 1)));
        let count = starts.len() - 1;
        // Some line before `suspect` is likely to fail.
        let (mut next, mut size, mut suspect) = (0, 1, count);
        while next < count {
            size = if next < suspect { (suspect - next).div_ceil(2) } else { (size * GROWTH).min(count - next) };
            let part = &text[starts[next]..starts[next + size]];
            match self.attempt(connection, part)? {
                None => next += size,
                Some(_) if size > 1 => suspect = next + size,
                Some(error) => {
                    refused.push((next, Error { context: None, ..error }));
                    next += 1;
                    // Where one row is refused, the next often is too.
                    suspect = (next + 1).min(count);
                }
            }
        }
        Ok(refused)
    }

    /// Writes all of the lines, or none and says why.
    fn attempt(&self, connection: &mut Connection, text: &[u8]) -> Result<Option<Error>, Error> {
        connection.query("SAVEPOINT part")?;
        match self.write(connection, text) {
            Ok(()) => connection.query("RELEASE part").map(|_| None),
            Err(error) if error.blame == Blame::Row => {
                connection.query("ROLLBACK TO part; RELEASE part").map(|_| Some(error))
            }
            Err(error) => Err(error),
        }
    }

    fn write(&self, connection: &mut Connection, text: &[u8]) -> Result<(), Error> {
        let layout = self.layout;
        if let Some(statement) = self.copy.as_ref().filter(|_| layout.key == 0) {
            return copy(connection, statement, text);
        }
        let mut rows = Vec::from_iter(lines(text));
        if layout.key > 0 {
            // Only a key's last change counts, and one statement may not touch a row twice.
            let mut seen = HashSet::new();
            rows.reverse();
            rows.retain(|line| seen.insert(layout.key_of(line)));
            rows.reverse();
            let deletes = Vec::from_iter(rows.extract_if(.., |line| line.first() == Some(&DELETE)));
            self.run(connection, &self.delete, &deletes, layout.key)?;
        }
        // Should another session insert such a key meanwhile, this fails, and its halves are upserted.
        if let Some(statement) = self.copy.as_ref().filter(|_| rows.len() >= LEAST_COPIED_UPSERTS)
            && !self.run(connection, &self.probe, &rows, layout.key)?
        {
            let mut text = Vec::with_capacity(text.len());
            rows.iter().for_each(|line| [&line[1..], b"\n"].iter().for_each(|part| text.extend_from_slice(part)));
            return copy(connection, statement, &text);
        }
        self.run(connection, &self.insert, &rows, layout.columns.len()).map(drop)
    }

    /// Runs a statement whose parameters are the first `width` columns of `rows`, as arrays. Returns whether it gave a row.
    fn run(&self, connection: &mut Connection, sql: &str, rows: &[&[u8]], width: usize) -> Result<bool, Error> {
        if rows.is_empty() {
            return Ok(false);
        }
        let mut arrays = vec![Vec::new(); width];
        for row in rows {
            for (array, field) in arrays.iter_mut().zip(self.layout.fields(row)) {
                array.push(if array.is_empty() { b'{' } else { b',' });
                let Some(bytes) = unescape(field) else {
                    array.extend_from_slice(b"NULL");
                    continue;
                };
                array.push(b'"');
                for byte in bytes {
                    array.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
                    array.push(byte);
                }
                array.push(b'"');
            }
        }
        arrays.iter_mut().for_each(|array| array.push(b'}'));
        let arrays = Vec::from_iter(arrays.iter().map(|array| String::from_utf8_lossy(array)));
        connection.query_with(sql, &Vec::from_iter(arrays.iter().map(|array| &**array))).map(|rows| !rows.is_empty())
    }
}

fn copy(connection: &mut Connection, statement: &str, text: &[u8]) -> Result<(), Error> {
    connection.copy_in(statement)?;
    connection.send_copy_data(text)?;
    connection.end_copy().map(drop)
}
