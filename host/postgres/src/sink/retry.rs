//! Tries refused lines again: at the end of their transaction, whose later lines may have made way for them; after
//! later commits, which may bring the rows that they refer to; and at a start, before which the table may have been mended.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::apply::Statements;
use super::ledger::{Kept, Marker, Refusal};
use super::parcel::{Layout, Target, lines};
use super::table::Table;
use crate::connection::{Connection, Error};

const MAX_PASSES: usize = 20;
/// With more than this, lines get their last try before the transaction's end.
const MAX_HELD_BYTES: usize = 64 << 20;
/// With more refused rows than this, none waits for a later commit, since each commit would try them all.
const MAX_WAITING_ROWS: usize = 1000;
const FOREIGN_KEY: &str = "23503";
/// What another line can put right: a foreign key, a unique index, and an exclusion constraint.
const MATTERS_OF_ORDER: [&str; 3] = [FOREIGN_KEY, "23505", "23P01"];
const FOREIGN_KEY_ADVICE: &str = "If the job writes both rows, they may be in different commits, which come in no fixed \
                                  order: drop the foreign key, and run the job again";

/// A line that has been refused.
struct Held {
    layout: Rc<Layout>,
    line: Vec<u8>,
    /// A later line has a greater one.
    order: u64,
    /// See [`Refusal::among`].
    among: u64,
    error: String,
    /// Another pass is to try it.
    is_hopeful: bool,
    /// Its key has a later change, so it must never be written.
    is_overtaken: bool,
}

impl Held {
    fn refuse(&mut self, error: &Error) {
        self.is_hopeful = MATTERS_OF_ORDER.iter().any(|code| error.is(code));
        self.error = if error.is(FOREIGN_KEY) { format!("{error}. {FOREIGN_KEY_ADVICE}") } else { error.to_string() };
    }

    fn key(&self) -> Option<&[u8]> {
        (self.layout.key > 0).then(|| self.layout.key_of(&self.line))
    }
}

/// Writes the parcels of one transaction.
pub struct Transaction<'a> {
    table: &'a Table,
    target: &'a Target,
    marker: Marker,
    held: Vec<Held>,
    /// The order of the next line. Lines are only counted while some are held.
    next: u64,
}

impl<'a> Transaction<'a> {
    pub fn new(table: &'a Table, target: &'a Target, marker: Marker) -> Self {
        Self { table, target, marker, held: Vec::new(), next: 0 }
    }

    pub fn write(&mut self, connection: &mut Connection, layout: Layout, text: &[u8]) -> Result<(), Error> {
        if layout.key > 0 && self.marker.refused > 0 {
            self.table.ledger.overtake(connection, self.target, lines(text).map(|line| layout.key_hash(line)))?;
        }
        let refused = Statements::new(self.table, &layout)?.apply(connection, text)?;
        if refused.is_empty() && (self.held.is_empty() || layout.key == 0) {
            return Ok(());
        }
        let (layout, mut refused) = (Rc::new(layout), refused.into_iter().peekable());
        let (mut written, mut since) = (HashMap::new(), 0);
        for (at, line) in lines(text).enumerate() {
            if let Some((_, error)) = refused.next_if(|(place, _)| *place == at) {
                let mut held = Held {
                    layout: layout.clone(),
                    line: line.into(),
                    order: self.next,
                    among: (at + 1 - since) as u64,
                    error: String::new(),
                    is_hopeful: false,
                    is_overtaken: false,
                };
                held.refuse(&error);
                self.held.push(held);
                since = at + 1;
            } else if layout.key > 0 {
                written.insert(layout.key_of(line), self.next);
            }
            self.next += 1;
        }
        overtake(&mut self.held, &written);
        let bytes: usize = self.held.iter().map(|held| size_of::<Held>() + held.line.len() + held.error.len()).sum();
        if bytes > MAX_HELD_BYTES { self.settle(connection).map(drop) } else { Ok(()) }
    }

    /// Writes what it can of the lines that are held, notes the rest as refused, and gives the marker with their count.
    pub fn settle(&mut self, connection: &mut Connection) -> Result<Marker, Error> {
        let mut held = std::mem::take(&mut self.held);
        retry(connection, self.table, &mut held)?;
        let last = last_changes(&held);
        for held in &held {
            let Held { layout, line, order, among, error, .. } = held;
            self.marker.refused += 1;
            let (number, record) = (self.marker.refused, layout.record(line));
            let is_overtaken = held.is_overtaken || held.key().is_some_and(|key| last[key] > *order);
            let kept = Kept { number, parcel: [&layout.header()[..], line, b"\n"].concat(), is_overtaken };
            let refusal = Refusal { number, among: *among, error: error.clone(), record };
            self.table.ledger.note(connection, self.target, &refusal, &kept, layout.key_hash(line))?;
        }
        Ok(self.marker)
    }
}

/// Whether the refused rows past the number `after` are few, and a foreign key has refused some.
pub fn may_wait(connection: &mut Connection, table: &Table, target: &Target, after: u64) -> Result<bool, Error> {
    let sql = format!(
        "SELECT count(*) <= {MAX_WAITING_ROWS} AND bool_or(right(error, length($1)) = $1)
         FROM (SELECT error FROM {} WHERE {} AND number > {after} LIMIT {MAX_WAITING_ROWS} + 1) unread",
        table.ledger.refused,
        target.condition()
    );
    Ok(connection.query_with(&sql, &[FOREIGN_KEY_ADVICE])?.iter().any(|row| row.flag(0)))
}

/// Within a transaction, writes the refused rows past the number `after` that the table now takes, and forgets them.
/// One whose key has changed since is only forgotten.
pub fn mend(connection: &mut Connection, table: &Table, target: &Target, mut after: u64) -> Result<(), Error> {
    loop {
        let page = table.ledger.kept(connection, target, after)?;
        let Some(last) = page.last() else { return Ok(()) };
        after = last.number;
        let (mut current, mut overtaken) = (Vec::new(), Vec::new());
        let mut shared: Option<(&[u8], Rc<Layout>)> = None;
        for Kept { number, parcel, is_overtaken } in &page {
            let (layout, text) = Layout::read(parcel).map_err(|fault| Error::lasting(fault.message))?;
            let header = &parcel[..parcel.len() - text.len()];
            shared.take_if(|(known, _)| *known != header);
            if *is_overtaken { &mut overtaken } else { &mut current }.push(Held {
                layout: shared.get_or_insert_with(|| (header, Rc::new(layout))).1.clone(),
                line: lines(text).next().unwrap_or_default().into(),
                order: *number,
                among: 0,
                error: String::new(),
                is_hopeful: true,
                is_overtaken: false,
            });
        }
        retry(connection, table, &mut current)?;
        connection.query("SAVEPOINT trial")?;
        retry(connection, table, &mut overtaken)?;
        connection.query("ROLLBACK TO trial; RELEASE trial")?;
        // Its turn has passed.
        overtaken.retain(|held| !held.is_hopeful);
        let left = Vec::from_iter(current.iter().chain(&overtaken).map(|held| (held.order, &*held.error)));
        let numbers = HashSet::<u64>::from_iter(left.iter().map(|(number, _)| *number));
        let gone = page.iter().map(|kept| kept.number).filter(|number| !numbers.contains(number));
        table.ledger.revise(connection, target, gone, &left)?;
    }
}

/// Tries the hopeful lines in order, until a pass writes none. Those that are still refused remain.
fn retry(connection: &mut Connection, table: &Table, held: &mut Vec<Held>) -> Result<(), Error> {
    for _ in 0..MAX_PASSES {
        let mut written = Vec::from_iter(held.extract_if(.., |held| held.is_hopeful));
        let mut refused = HashSet::new();
        for run in written.chunk_by_mut(|one, next| Rc::ptr_eq(&one.layout, &next.layout) || one.layout == next.layout)
        {
            let text = Vec::from_iter(run.iter().flat_map(|held| held.line.iter().chain(b"\n")).copied());
            let errors = Statements::new(table, &run[0].layout)?.apply(connection, &text)?;
            for (at, error) in errors {
                run[at].refuse(&error);
                refused.insert(run[at].order);
            }
        }
        held.extend(written.extract_if(.., |held| refused.contains(&held.order)));
        held.sort_by_key(|held| held.order);
        if written.is_empty() {
            break;
        }
        overtake(held, &last_changes(&written));
    }
    Ok(())
}

/// The order of each key's last line.
fn last_changes(held: &[Held]) -> HashMap<&[u8], u64> {
    held.iter().filter_map(|held| Some((held.key()?, held.order))).collect()
}

/// Some keys have been written, by lines of these orders. An earlier line that only waited for its turn is now moot.
fn overtake(held: &mut Vec<Held>, written: &HashMap<&[u8], u64>) {
    held.retain_mut(|held| {
        held.is_overtaken |= held.key().and_then(|key| written.get(key)).is_some_and(|&order| order > held.order);
        !(held.is_overtaken && held.is_hopeful)
    });
}
