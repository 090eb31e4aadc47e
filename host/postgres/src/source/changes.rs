//! Turns the messages of a replication stream into rows, and keeps the position in step with them.

use wasmill_api::{ColumnType, change, quoted};
use wasmill_formats::value::Column;

use super::catch_up::Covered;
use super::output::Rows;
use super::pgoutput::{Cell, Change, Listed, Lsn, Message, Tuple, damaged};
use super::position::{Key, Position};
use super::selection::{Gives, Selection};
use crate::catalog::Attribute;
use crate::connection::Error;

const KEEP_ROWS: &str =
    "which needs the stored table; leave `upsert` out, and give the table's key to the source's readers";

/// Where the table's columns are in its changes.
pub struct Layout {
    width: usize,
    /// For each column that is read. Absent: the changes are older than the column.
    places: Vec<Option<usize>>,
    /// Empty if the table has no key, or its changes do not say when that changes.
    key: Vec<usize>,
}

impl Layout {
    pub fn new(selection: &Selection, position: &Position, listed: &[Listed<'_>]) -> Self {
        let place = |column: &Attribute| {
            let known = position.columns.iter().find(|known| known.number == column.number);
            let mut names = known.map(|known| &known.name).into_iter().chain([&column.name]);
            names.find_map(|name| listed.iter().position(|other| other.name == name.as_bytes()))
        };
        let key = selection.key.iter().map(|column| place(column).filter(|&at| listed[at].identifies));
        let places = selection.attributes.iter().map(place).collect();
        Self { width: listed.len(), places, key: key.collect::<Option<_>>().unwrap_or_default() }
    }

    /// The columns that are read, and that the changes lack.
    pub fn absent<'a>(&self, selection: &'a Selection) -> impl Iterator<Item = &'a Attribute> {
        selection.attributes.iter().zip(&self.places).filter(|(_, place)| place.is_none()).map(|(column, _)| column)
    }

    /// The keys of the row before and after a change.
    pub fn keys(&self, change: &Change<'_>) -> Result<[Option<Key>; 2], Error> {
        let key = |image: Image<'_>| {
            let value = |&at: &usize| match image.cell(at) {
                Cell::Text(text) => Some(String::from_utf8_lossy(text).into_owned()),
                _ => None,
            };
            self.key.iter().map(value).collect::<Option<Key>>().filter(|key| !key.is_empty()).ok_or_else(no_identity)
        };
        let (old, new) = images(change);
        Ok([old.or(new.filter(|_| change.is_update)).map(key).transpose()?, new.map(key).transpose()?])
    }
}

fn no_identity() -> Error {
    Error::lasting(
        "the log has changes from a time when the table's replica identity did not have its key, so they do not say \
         which rows they replace; start over with --fresh",
    )
}

/// A row before or after a change.
#[derive(Clone, Copy)]
struct Image<'a> {
    own: Tuple<'a>,
    /// The row before, which may have a value that this one leaves out.
    before: Option<Tuple<'a>>,
}

impl<'a> Image<'a> {
    #[inline]
    fn cell(&self, at: usize) -> Cell<'a> {
        match self.own.cell(at) {
            // An unchanged value is never null, so a null is a column outside the replica identity.
            Cell::Unchanged => {
                self.before.map(|it| it.cell(at)).filter(|it| *it != Cell::Null).unwrap_or(Cell::Unchanged)
            }
            cell => cell,
        }
    }
}

fn images<'a>(change: &Change<'a>) -> (Option<Image<'a>>, Option<Image<'a>>) {
    (change.old.map(|own| Image { own, before: None }), change.new.map(|own| Image { own, before: change.old }))
}

/// Follows one stream from its start.
pub struct Decoder<'a> {
    selection: &'a Selection,
    pub layout: Option<Layout>,
    /// Within a transaction, how many of the table's changes it has had.
    seen: Option<u64>,
}

impl<'a> Decoder<'a> {
    pub fn new(selection: &'a Selection) -> Self {
        Self { selection, layout: None, seen: None }
    }

    /// `covered` is present while the snapshot is incomplete, and has this message's keys.
    #[inline]
    pub fn apply(&mut self, message: Message<'_>, covered: Option<&Covered>, rows: &mut Rows) -> Result<(), Error> {
        let table = self.selection.relation.oid;
        match message {
            Message::Change(oid, change) if oid == table && self.is_new(&rows.position)? => {
                self.change(&change, covered, rows)?;
                rows.position.changes += 1;
            }
            Message::Truncate(oids) if oids.contains(&table) && self.is_new(&rows.position)? => {
                self.truncate(rows);
                rows.position.changes += 1;
            }
            Message::Begin(commit) => self.pass(commit, Some(0), &mut rows.position)?,
            Message::Commit(end) => {
                rows.position.reach(end);
                self.seen = None;
            }
            Message::Keepalive(end) if self.seen.is_none() => self.pass(end, None, &mut rows.position)?,
            Message::Relation(oid, listed) if oid == table => {
                self.layout = Some(Layout::new(self.selection, &rows.position, &listed));
            }
            _ => {}
        }
        Ok(())
    }

    /// Moves on to a place between transactions.
    fn pass(&mut self, lsn: Lsn, seen: Option<u64>, position: &mut Position) -> Result<(), Error> {
        if (lsn > position.lsn && position.changes > 0) || (lsn < position.lsn && seen.is_some()) {
            let at = position.lsn;
            let message =
                format!("the server's log does not go on at {at}, where the job has got to; start over with --fresh");
            return Err(Error::lasting(message));
        }
        position.reach(lsn);
        self.seen = seen;
        Ok(())
    }

    /// Counts a change. A transaction that was read in part is sent again whole.
    #[inline]
    fn is_new(&mut self, position: &Position) -> Result<bool, Error> {
        let seen = self.seen.as_mut().ok_or_else(damaged)?;
        *seen += 1;
        Ok(*seen > position.changes)
    }

    pub fn truncate(&self, rows: &mut Rows) {
        rows.position.scan.iter_mut().for_each(|scan| scan.owed.clear());
        if self.selection.gives == Gives::Table {
            rows.end(change::TRUNCATE);
        } else {
            rows.reject(format!("the table was truncated, {KEEP_ROWS}"), None);
        }
    }

    #[inline]
    fn change(&self, change: &Change<'_>, covered: Option<&Covered>, rows: &mut Rows) -> Result<(), Error> {
        let fits = |layout: &&Layout| [change.old, change.new].iter().flatten().all(|row| row.width() == layout.width);
        let layout = self.layout.as_ref().filter(fits).ok_or_else(damaged)?;
        let (mut old, mut new) = images(change);
        let (gives, mut is_update) = (self.selection.gives, change.is_update);
        if gives != Gives::Changelog && layout.key.is_empty() && (is_update || old.is_some()) {
            return Err(no_identity());
        }
        if let Some((covered, overwrites)) = covered.zip(rows.position.scan.as_ref().map(|scan| scan.overwrites)) {
            let [from, to] = layout.keys(change)?;
            // The scan will not come by a key that is gone.
            let is_left = overwrites && from != to && from.as_ref().is_some_and(|key| !covered.contains(key));
            if let Some(old) = old.filter(|_| is_left) {
                self.push(layout, old, change::DELETE, true, rows).unwrap_or_else(|_| rows.undo(rows.builder.count));
            }
            let scan = rows.position.scan.get_or_insert_default();
            if !from.is_some_and(|key| covered.contains(&key) && !scan.owed.remove(&key)) {
                (old, is_update) = (None, false);
            }
            let to = to.filter(|key| covered.contains(key));
            (new, is_update) = (new.filter(|_| to.is_some()), is_update && to.is_some());
            if !is_update && new.is_some_and(|new| unchanged(layout, new).is_some()) {
                scan.owed.extend(to);
                return Ok(());
            }
        }
        if gives == Gives::Changelog && !change.is_whole && (is_update || old.is_some()) {
            rows.reject("the change lacks the row before it; give the table REPLICA IDENTITY FULL".into(), None);
            return Ok(());
        }
        let start = rows.builder.count;
        let moves = old.zip(new).is_some_and(|(old, new)| layout.key.iter().any(|&at| old.cell(at) != new.cell(at)));
        let retraction = if is_update && !moves { change::UPDATE_BEFORE } else { change::DELETE };
        let old = old.filter(|_| retraction == change::DELETE || (change.is_whole && gives != Gives::Upserts));
        let new = new.map(|new| (new, if is_update && !moves { change::UPDATE_AFTER } else { change::INSERT }));
        if let Err(error) = self.push_change(layout, old.map(|old| (old, retraction)), new, rows) {
            rows.undo(start);
            // The old row is gone, whatever has become of the new one.
            if let Some(old) = old.filter(|_| retraction == change::DELETE && new.is_some()) {
                self.retract(layout, old, change::DELETE, rows).unwrap_or_else(|_| rows.undo(start));
            }
            let image = new.map(|(new, _)| new).or(old);
            rows.reject(error, image.map(|image| raw(layout, image)));
        }
        Ok(())
    }

    #[inline]
    fn push_change(
        &self,
        layout: &Layout,
        old: Option<(Image<'_>, u8)>,
        new: Option<(Image<'_>, u8)>,
        rows: &mut Rows,
    ) -> Result<(), String> {
        if let Some((new, _)) = new
            && let Some(column) = unchanged(layout, new)
        {
            if self.selection.gives != Gives::Table {
                let name = quoted(&self.selection.columns[column].field.name);
                return Err(format!(
                    "the update has left out the large value of {name}, {KEEP_ROWS}, or give the table REPLICA IDENTITY FULL"
                ));
            }
            self.push(layout, new, change::KEPT, true, rows)?;
        }
        old.map_or(Ok(()), |(old, kind)| self.retract(layout, old, kind, rows))?;
        new.map_or(Ok(()), |(new, kind)| self.push(layout, new, kind, false, rows))
    }

    /// Among upserts its key is enough, so an unfit value does not keep a row from being replaced.
    fn retract(&self, layout: &Layout, old: Image<'_>, kind: u8, rows: &mut Rows) -> Result<(), String> {
        self.push(layout, old, kind, false, rows).or_else(|error| {
            rows.undo(rows.builder.count);
            if self.selection.gives == Gives::Changelog { Err(error) } else { self.push(layout, old, kind, true, rows) }
        })
    }

    #[inline]
    fn push(&self, layout: &Layout, image: Image<'_>, kind: u8, key_only: bool, rows: &mut Rows) -> Result<(), String> {
        let columns = rows.builder.columns.iter_mut().zip(&self.selection.attributes).zip(&layout.places);
        for ((column, attribute), place) in columns {
            match place.map(|at| (at, image.cell(at))) {
                Some((at, Cell::Text(text))) if !key_only || layout.key.contains(&at) => {
                    attribute.spelling.push(column, text).map_err(|why| column.refusal(text, why))?;
                }
                Some((_, Cell::Unchanged)) if kind == change::KEPT => push_anything(column)?,
                _ => {}
            }
        }
        rows.end(kind);
        Ok(())
    }
}

/// The first column that is read, and whose value the log does not have.
#[inline]
fn unchanged(layout: &Layout, new: Image<'_>) -> Option<usize> {
    layout.places.iter().position(|place| place.is_some_and(|at| new.cell(at) == Cell::Unchanged))
}

/// Adds a value that is not null.
fn push_anything(column: &mut Column) -> Result<(), &'static str> {
    match column.column_type {
        ColumnType::String | ColumnType::Bytes | ColumnType::Json => return column.push_raw(b"0"),
        ColumnType::Decimal { .. } => return column.push_number(b"0"),
        ColumnType::List(_) => return column.end_list(),
        ColumnType::Struct(_) => column.end_struct(),
        ColumnType::Bool | ColumnType::Int64 | ColumnType::Float64 | ColumnType::Timestamp | ColumnType::Date => {
            column.push_word(0);
        }
    }
    Ok(())
}

/// The values that are read of a row, with tabs between them, much as in the snapshot.
#[cold]
fn raw(layout: &Layout, image: Image<'_>) -> Vec<u8> {
    let text =
        |place: &Option<usize>| if let Some(Cell::Text(text)) = place.map(|at| image.cell(at)) { text } else { b"\\N" };
    Vec::from_iter(layout.places.iter().map(text)).join(&b'\t')
}
