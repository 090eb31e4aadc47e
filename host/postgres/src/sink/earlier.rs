//! What a run does about the rows that other runs have left in its table.

use wasmill_api::EarlierOutput;

use super::parcel::Target;
use super::table::Table;
use crate::connection::{Blame, Connection, Error, literal};

/// The class of advisory lock under which a run takes a table on, whose oid is the rest of the key: "wasm" in ASCII.
const ARRIVAL_LOCK: i32 = 0x7761_736d;

/// A sink that is about to start.
pub struct Arrival<'a> {
    pub table: &'a Table,
    pub target: &'a Target,
    pub job: &'a str,
    pub is_changelog: bool,
    pub choice: EarlierOutput,
}

/// What is in the table.
enum Found {
    /// The run has begun before, or another of its tasks has, and that has settled everything.
    OwnRun {
        is_owned: bool,
    },
    Nothing,
    Rows {
        /// Some are another run's.
        is_output: bool,
        /// Only this job's changelogs have written it since it was empty.
        is_owned: bool,
    },
}

impl Arrival<'_> {
    /// Refuses a start that its choice does not allow. The runs of `unfinished` have yet to commit some rows.
    pub fn check(&self, connection: &mut Connection, unfinished: &[&str]) -> Result<(), Error> {
        let found = self.look(connection, unfinished)?;
        self.allow(connection, &found)
    }

    /// Gives the target a marker unless it has one. Returns whether the table is still to be [emptied](clear).
    pub fn enrol(&self, connection: &mut Connection, writer: u64) -> Result<bool, Error> {
        let (Self { table, target, .. }, ledger) = (self, &self.table.ledger);
        let (markers, oid) = (&ledger.markers, table.relation.oid);
        let (run, name) = (literal(&target.run), literal(&target.table));
        ledger.create(connection)?;
        if ledger.peek(connection, target)?.is_none() {
            // By the target's own lock, a successor can end this session.
            connection.query(&format!(
                "BEGIN; SELECT pg_advisory_xact_lock({}); SELECT pg_advisory_xact_lock({ARRIVAL_LOCK}, '{}')",
                target.lock(),
                oid as i32
            ))?;
            let found = self.look(connection, &[])?;
            self.allow(connection, &found)?;
            let (is_owned, change) = match found {
                Found::Nothing => (true, Some("has_rows = false".into())),
                Found::Rows { is_output: true, is_owned } if self.choice == EarlierOutput::Delete => {
                    (is_owned, Some(format!("deleted_by = {run}")))
                }
                Found::OwnRun { is_owned } | Found::Rows { is_owned, .. } => (is_owned, None),
            };
            if let Some(change) = change {
                connection.query(&format!("UPDATE {markers} SET {change} WHERE target = {name} AND has_rows"))?;
            }
            connection.query(&format!(
                "{}; UPDATE {markers} SET (job, owned) = ({}, {}) WHERE {}; COMMIT",
                ledger.first_marker(target, writer),
                literal(self.job),
                if is_owned && self.is_changelog { oid } else { 0 },
                target.condition()
            ))?;
        }
        Ok(!connection.query(&format!("SELECT FROM {markers} WHERE {}", doomed(target)))?.is_empty())
    }

    fn look(&self, connection: &mut Connection, unfinished: &[&str]) -> Result<Found, Error> {
        let Self { table, target, job, .. } = self;
        let (mut own, mut others) = (Vec::new(), Vec::new());
        if table.ledger.exists(connection)? {
            let markers = connection.query(&format!(
                "SELECT run, has_rows, job = {} AND owned = {} FROM {} WHERE target = {}",
                literal(job),
                table.relation.oid,
                table.ledger.markers,
                literal(&target.table)
            ))?;
            for marker in &markers {
                if marker.text(0) == target.run {
                    own.push(marker.flag(2));
                } else if marker.flag(1) || unfinished.contains(&marker.text(0)) {
                    others.push(marker.flag(2));
                }
            }
        }
        Ok(if !own.is_empty() {
            Found::OwnRun { is_owned: !own.contains(&false) }
        } else if unfinished.is_empty() && table.is_empty(connection)? {
            Found::Nothing
        } else {
            Found::Rows { is_output: !others.is_empty(), is_owned: !others.is_empty() && !others.contains(&false) }
        })
    }

    fn allow(&self, connection: &mut Connection, found: &Found) -> Result<(), Error> {
        let &Found::Rows { is_output, is_owned } = found else { return Ok(()) };
        let is_at_stake = match self.choice {
            EarlierOutput::Keep => false,
            EarlierOutput::Refuse => is_output,
            EarlierOutput::Delete => is_output || self.is_changelog,
        };
        if !is_at_stake {
            return Ok(());
        }
        let name = &self.target.table;
        let keep = match self.is_changelog {
            true => "`--earlier-output keep` to write over its rows, which leaves those whose keys do not come again",
            false => "`--earlier-output keep` to add to its rows",
        };
        Err(Error::lasting(match (self.obstacle(connection, is_owned)?, self.choice) {
            (None, EarlierOutput::Delete) => return Ok(()),
            (None, _) => format!(
                "{name} holds the output of an earlier run; pass `--earlier-output delete` to empty the table, or {keep}"
            ),
            (Some(why), EarlierOutput::Delete) => {
                format!(
                    "`--earlier-output delete` does not empty {name}, since {why}; TRUNCATE it yourself, or pass {keep}"
                )
            }
            (Some(_), _) => {
                format!(
                    "{name} holds the output of another run, of this job or of another; TRUNCATE it, or pass {keep}"
                )
            }
        }))
    }

    /// Why the sink may not empty the table.
    fn obstacle(&self, connection: &mut Connection, is_owned: bool) -> Result<Option<&'static str>, Error> {
        if !self.is_changelog {
            return Ok(Some("the sink only inserts, and cannot tell its rows from others"));
        }
        if !is_owned {
            return Ok(Some("it may have rows that are not this job's"));
        }
        let rows = connection.query(&format!(
            "SELECT row_security_active({oid}::oid),
                    EXISTS (SELECT FROM pg_constraint WHERE confrelid = {oid} AND conrelid <> {oid} AND conparentid = 0)",
            oid = self.table.relation.oid
        ))?;
        let reasons = ["row security may hide some of its rows", "another table refers to it"];
        Ok((0..reasons.len()).find(|&at| rows.iter().any(|row| row.flag(at))).map(|at| reasons[at]))
    }
}

/// The markers whose rows the target's run is to delete.
fn doomed(target: &Target) -> String {
    format!("(target, deleted_by) = ({}, {})", literal(&target.table), literal(&target.run))
}

/// Empties the table within a commit, if the run has yet to. The locks on the earlier runs' markers let only one of a
/// cluster's tasks do it, and hold the others' rows back until then.
pub fn clear(connection: &mut Connection, table: &Table, target: &Target) -> Result<(), Error> {
    let (markers, name) = (&table.ledger.markers, &table.relation.name);
    let claim =
        format!("UPDATE {markers} SET (has_rows, deleted_by) = (false, NULL) WHERE {} RETURNING 1", doomed(target));
    if connection.query(&claim)?.is_empty() {
        return Ok(());
    }
    let only = table.only();
    connection.query(&format!("DELETE FROM {only} {name}")).map(drop).map_err(|error| match error.blame {
        Blame::Passing => error,
        _ => error.within(format_args!("cannot delete the earlier output, so TRUNCATE {name} yourself")),
    })
}
