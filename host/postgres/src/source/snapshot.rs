//! Reads a table's rows in the order of its key, so that the last key says where to go on.

use std::time::Duration;

use wasmill_api::change;

use super::output::Rows;
use super::pgoutput::Lsn;
use super::position::{Key, Scan};
use super::selection::Selection;
use super::session::{Pace, Session};
use crate::catalog::Attribute;
use crate::connection::{Connection, Copied, Error, identifier};

impl Session<'_> {
    /// `moment` is that of the connection's transaction, if it has one.
    pub fn snapshot(&mut self, replication: &mut Connection, moment: Option<Lsn>) -> Result<(), Error> {
        let moment = match moment {
            Some(moment) => moment,
            // Only a new slot has a snapshot whose place in the log is exact. The order in which commits become
            // visible is not that of the log.
            None => {
                let name = format!("wasmill_snapshot_{}", replication.process_id());
                let moment = self.make_slot(replication, &name, true)?;
                replication.query(&format!("SELECT pg_drop_replication_slot('{name}')"))?;
                moment
            }
        };
        self.forget_width();
        self.prepare_snapshot(replication)?;
        // A truncate or a rewrite empties a table even for an earlier snapshot. From here on the lock keeps them out.
        let oid = self.reading.selection.relation.oid;
        let rewritten = replication.query(&format!(
            "SELECT FROM pg_class WHERE relfilenode <> pg_relation_filenode(oid)
               AND (oid = {oid} OR oid IN (SELECT relid FROM pg_partition_tree({oid})))"
        ))?;
        if !rewritten.is_empty() {
            return Err(Error::passing("the table was rewritten as its snapshot began"));
        }
        if self.rows.position.scan.as_ref().is_some_and(Scan::has_given_rows) {
            self.catch_up(replication, moment)?;
        }
        self.rows.position.reach(moment);
        self.finish_snapshot(replication)
    }

    /// Locks the table against changes of its shape, and has keys compared by their own types' operators.
    pub fn prepare_snapshot(&mut self, connection: &mut Connection) -> Result<(), Error> {
        connection.query(&format!(
            "SET row_security = off;
             SELECT set_config('search_path', concat_ws(',', nullif(current_setting('search_path'), ''),
               string_agg(DISTINCT extnamespace::regnamespace::text, ',')), false)
             FROM pg_extension WHERE extnamespace <> 'pg_catalog'::regnamespace;
             SELECT FROM {} LIMIT 0",
            self.reading.selection.rows()
        ))?;
        self.is_served();
        Ok(())
    }

    /// Reads what the position lacks, as the connection's transaction sees it.
    pub fn finish_snapshot(&mut self, connection: &mut Connection) -> Result<(), Error> {
        let (selection, scan) = (&self.reading.selection, self.rows.position.scan.clone().unwrap_or_default());
        let key = selection.key_columns();
        if !scan.owed.is_empty() {
            let owed = Vec::from_iter(scan.owed.iter().map(|key| format!("({})", selection.key_values(key))));
            self.copy(connection, &format!("WHERE ({key}) IN (VALUES {})", owed.join(", ")), true)?;
        }
        let rest = match &scan.last {
            None if key.is_empty() => String::new(),
            None => format!("ORDER BY {key}"),
            Some(last) => format!("WHERE ({key}) > ({}) ORDER BY {key}", selection.key_values(last)),
        };
        self.copy(connection, &rest, false)?;
        self.rows.position.scan = None;
        self.hand_over(None)
    }

    fn copy(&mut self, connection: &mut Connection, clauses: &str, is_owed: bool) -> Result<(), Error> {
        let selection = &self.reading.selection;
        let mut lines = Lines::new(selection);
        let columns = Vec::from_iter(lines.columns.iter().map(|(column, _)| identifier(&column.name))).join(", ");
        connection.copy_out(&format!("COPY (SELECT {columns} FROM {} {clauses}) TO STDOUT", selection.rows()))?;
        let mut pace = Pace::default();
        loop {
            if !connection.has_message() {
                pace.before_read(&self.rows);
            }
            let copied = connection.copy_data(Duration::from_millis(50)).and_then(|copied| match copied {
                Copied::Data(line) => lines.push(line, &mut self.rows).map(|()| Some(true)),
                Copied::Quiet => Ok(Some(false)),
                Copied::Done => Ok(None),
            });
            if matches!(copied, Ok(Some(true))) && !is_owed && !self.is_full() {
                continue;
            }
            // Also before a failure, since the rows so far will be handed over.
            if let Some((scan, key)) = self.rows.position.scan.as_mut().zip(lines.take_key()) {
                if is_owed { _ = scan.owed.remove(&key) } else { scan.last = Some(key) }
            }
            match copied? {
                Some(true) => self.hand_over_if_full(None)?,
                Some(false) => self.hand_over(None)?,
                None => break,
            }
        }
        self.rows.position.scan.iter_mut().for_each(|scan| scan.owed.clear());
        Ok(())
    }
}

/// Decodes the lines of `COPY` in its text format.
pub struct Lines<'a> {
    /// Those that are read, and then the rest of the key. Each has its place in the key, if any.
    columns: Vec<(&'a Attribute, Option<usize>)>,
    /// That of the last line.
    key: Vec<Vec<u8>>,
    has_key: bool,
    unescaped: Vec<u8>,
}

impl<'a> Lines<'a> {
    pub fn new(selection: &'a Selection) -> Self {
        let rest = selection.key.iter().filter(|column| !selection.attributes.contains(column));
        let in_key = |column: &'a Attribute| (column, selection.key.iter().position(|part| part == column));
        let columns = selection.attributes.iter().chain(rest).map(in_key).collect();
        Self { columns, key: vec![Vec::new(); selection.key.len()], has_key: false, unescaped: Vec::new() }
    }

    /// The key of the last line, if there was one since the last call.
    fn take_key(&mut self) -> Option<Key> {
        let text = |value: &Vec<u8>| String::from_utf8_lossy(value).into_owned();
        std::mem::take(&mut self.has_key).then(|| self.key.iter().map(text).collect())
    }

    #[inline]
    pub fn push(&mut self, line: &[u8], rows: &mut Rows) -> Result<(), Error> {
        let damaged = || Error::lasting("the server has sent a row that lacks some of the snapshot's columns");
        rows.bytes += line.len();
        let has_escapes = memchr::memchr(b'\\', line).is_some();
        let (mut ends, mut start, mut refusal) = (memchr::memchr2_iter(b'\t', b'\n', line), 0, None);
        for (index, &(attribute, in_key)) in self.columns.iter().enumerate() {
            let end = ends.next().ok_or_else(damaged)?;
            let mut text = &line[std::mem::replace(&mut start, end + 1)..end];
            if has_escapes && text.contains(&b'\\') {
                if text == b"\\N" {
                    continue;
                }
                text = unescape(text, &mut self.unescaped);
            }
            if let Some(place) = in_key {
                text.clone_into(&mut self.key[place]);
            }
            if let Some(column) = rows.builder.columns.get_mut(index)
                && let Err(why) = attribute.spelling.push(column, text)
            {
                refusal.get_or_insert_with(|| column.refusal(text, why));
            }
        }
        self.has_key = true;
        match refusal {
            None => rows.end(change::INSERT),
            Some(error) => {
                rows.undo(rows.builder.count);
                rows.reject(error, Some(line[..start.saturating_sub(1)].to_vec()));
            }
        }
        Ok(())
    }
}

/// The server writes no escapes but these.
fn unescape<'a>(mut text: &[u8], room: &'a mut Vec<u8>) -> &'a [u8] {
    room.clear();
    while let Some((plain, [_, escaped, rest @ ..])) = memchr::memchr(b'\\', text).map(|at| text.split_at(at)) {
        room.extend_from_slice(plain);
        room.push(match escaped {
            b'b' => 8,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 11,
            b'f' => 12,
            b'r' => b'\r',
            other => *other,
        });
        text = rest;
    }
    room.extend_from_slice(text);
    room
}
