//! Makes a source's slot and publication, at its first start.

use std::time::{Duration, Instant};

use super::pgoutput::Lsn;
use super::position::Origin;
use super::session::{Session, TURN};
use super::slot::{self, Slot};
use crate::connection::{Connection, Error};

/// How long the server may take to notice that a job on the same slot has died.
const HANDOVER: Duration = Duration::from_secs(3);

impl Session<'_> {
    /// Keeps a job that starts from taking the slot of one that runs.
    pub fn lock(&mut self, slot: &Slot) -> Result<(), Error> {
        let (key, began) = (slot.lock(), Instant::now());
        let is_alone = format!("SELECT pg_try_advisory_xact_lock({key}) AND pg_try_advisory_lock_shared({key})");
        if self.rows.position.origin.is_some() {
            return self.query_beside()?.query(&format!("SELECT pg_advisory_lock_shared({key})")).map(drop);
        }
        while !self.query_beside()?.query(&is_alone)?.iter().all(|row| row.flag(0)) {
            if began.elapsed() > HANDOVER || self.link.is_closed_after(TURN) {
                let name = &slot.name;
                let message = format!(
                    "another job is reading the replication slot `{name}`; give this source a `slot` of its own"
                );
                return Err(Error::lasting(message));
            }
        }
        Ok(())
    }

    /// Makes the publication and the slot. If the connection now has that slot's snapshot, returns its place.
    pub fn set_up(&mut self, slot: &Slot, replication: &mut Connection) -> Result<Option<Lsn>, Error> {
        let (selection, has_snapshot) = (&self.reading.selection, self.rows.position.scan.is_some());
        let (adopts_slot, first) = (self.reading.adopts_slot, self.rows.position.lsn);
        let (table, beside) = (selection.relation.oid, self.query_beside()?);
        let is_published = slot.membership(beside, table)?.is_some();
        // The server cannot decode changes from before their publication.
        if let Some(state) = slot.state(beside)?.filter(|state| state.holder.is_none())
            && (state.is_lost || !is_published)
        {
            if adopts_slot {
                let (name, statement) = (&slot.name, slot.drop_statement());
                let problem = match state.is_lost {
                    true => format!("the server has invalidated the replication slot `{name}`"),
                    false => format!("the replication slot `{name}` has no publication from its own time"),
                };
                return Err(Error::lasting(format!("{problem}; to go without its changes, {statement}")));
            }
            beside.query(&slot.drop_statement())?;
        }
        if !is_published {
            // Another source may be making the same one.
            replication
                .query(&slot.publish_statement(selection))
                .map(drop)
                .or_else(|error| if error.is("42710") || error.is("23505") { Ok(()) } else { Err(error) })?;
        }
        let membership = slot.membership(beside, table)?.unwrap_or(0);
        let origin = Origin { system: slot::system(replication)?, table, membership };
        let (lsn, is_new) = match slot.state(beside)? {
            Some(state) if let Some(process) = state.holder => {
                return Err(Error::passing(format!("process {process} is using the replication slot `{}`", slot.name)));
            }
            Some(state) => (state.confirmed.max(first), false),
            None => (self.make_slot(replication, &slot.name, false)?, true),
        };
        (self.rows.position.origin, self.rows.position.lsn) = (Some(origin), lsn);
        Ok((is_new && has_snapshot).then_some(lsn))
    }

    pub fn make_slot(&self, replication: &mut Connection, name: &str, is_temporary: bool) -> Result<Lsn, Error> {
        *self.link.progress.making_slot.lock() = Some(Instant::now());
        let made = slot::create(replication, name, is_temporary, self.rows.position.scan.is_some());
        *self.link.progress.making_slot.lock() = None;
        made
    }
}
