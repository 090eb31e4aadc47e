//! Statements and their rows.

use std::io;
use std::str::FromStr;
use std::time::Instant;

use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;

use super::{Connection, Error};

/// The result of a small query.
pub type Rows = Vec<Row>;

/// One row of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row(Vec<Option<String>>);

impl Row {
    /// A column's value, unless it is null or there is no such column.
    pub fn get(&self, column: usize) -> Option<&str> {
        self.0.get(column)?.as_deref()
    }

    /// The same, or else nothing.
    pub fn text(&self, column: usize) -> &str {
        self.get(column).unwrap_or_default()
    }

    /// Whether it is true.
    pub fn flag(&self, column: usize) -> bool {
        self.text(column) == "t"
    }

    /// Its value, if that is a `T`.
    pub fn number<T: FromStr>(&self, column: usize) -> Option<T> {
        self.get(column)?.parse().ok()
    }
}

/// The text of a row's values, with `None` for a null. A malformed row ends early.
pub struct Values<'a>(&'a [u8]);

impl Values<'_> {
    /// The size of those that are left.
    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

impl<'a> Iterator for Values<'a> {
    type Item = Option<&'a [u8]>;

    fn next(&mut self) -> Option<Self::Item> {
        let (length, rest) = self.0.split_first_chunk()?;
        let length = usize::try_from(i32::from_be_bytes(*length)).ok();
        let (value, rest) = rest.split_at_checked(length.unwrap_or(0))?;
        self.0 = rest;
        Some(length.map(|_| value))
    }
}

type Take<'a> = &'a mut dyn FnMut(Values<'_>) -> Result<(), Error>;

fn collect(run: impl FnOnce(Take<'_>) -> Result<(), Error>) -> Result<Rows, Error> {
    let mut rows = Vec::new();
    run(&mut |values| {
        rows.push(Row(values.map(|value| Some(String::from_utf8_lossy(value?).into_owned())).collect()));
        Ok(())
    })?;
    Ok(rows)
}

impl Connection {
    /// Runs one or more statements, and gives the rows of all.
    pub fn query(&mut self, sql: &str) -> Result<Rows, Error> {
        self.send_query(sql)?;
        collect(|take| self.finish(take).map(drop))
    }

    /// Runs one statement, whose `$1` and so on are `parameters`.
    pub fn query_with(&mut self, sql: &str, parameters: &[&str]) -> Result<Rows, Error> {
        collect(|take| self.each_row(sql, parameters, take))
    }

    /// As [`Self::query_with`], but lends each row to `take`. An error of that breaks the connection.
    pub fn each_row(&mut self, sql: &str, parameters: &[&str], take: Take<'_>) -> Result<(), Error> {
        self.wire.put(|output| {
            frontend::parse("", sql, [], output)?;
            let write = |text: &&str, output: &mut bytes::BytesMut| {
                output.extend_from_slice(text.as_bytes());
                Ok(IsNull::No)
            };
            frontend::bind("", "", [], parameters, write, [], output)
                .map_err(|_| io::Error::other("it is too long"))?;
            frontend::execute("", 0, output)?;
            frontend::sync(output);
            Ok(())
        })?;
        self.wire.flush()?;
        self.finish(take).map(drop)
    }

    /// No call waits beyond `deadline`, or takes a message of more than `most_bytes`.
    pub fn limit(&mut self, deadline: Instant, most_bytes: usize) {
        (self.wire.deadline, self.wire.most_bytes) = (Some(deadline), most_bytes);
    }

    pub(super) fn send_query(&mut self, sql: &str) -> Result<(), Error> {
        self.wire.put(|output| frontend::query(sql, output))?;
        self.wire.flush()
    }

    /// Reads until the server is ready, and gives the number of rows that the last statement touched.
    pub(super) fn finish(&mut self, take: Take<'_>) -> Result<u64, Error> {
        let mut count = 0;
        loop {
            match self.wire.next()? {
                b'D' => {
                    let taken = take(Values(self.wire.body().get(2..).unwrap_or_default()));
                    taken.map_err(|error| self.wire.abandon(error))?;
                }
                b'C' => {
                    let tag = String::from_utf8_lossy(self.wire.body());
                    count = tag.trim_end_matches('\0').rsplit(' ').next().and_then(|n| n.parse().ok()).unwrap_or(0);
                }
                b'Z' => return Ok(count),
                b'E' => return Err(self.failure()),
                b'1' | b'2' | b'T' | b'I' | b'S' | b'n' | b'd' | b'c' => {}
                tag => return Err(self.wire.unexpected(tag)),
            }
        }
    }

    /// The error that has just arrived. Afterwards the connection is ready or broken.
    pub(super) fn failure(&mut self) -> Error {
        let error = self.wire.error();
        while !self.wire.is_broken && self.wire.next().is_ok_and(|tag| tag != b'Z') {}
        error
    }
}
