//! The sink's connection, on which it commits, and which it opens again for as long as it can wait.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use wasmill_api::parcel::{Position, newer_than};
use wasmill_api::{Fault, FaultKind, Outage, Storage};

use super::earlier::clear;
use super::ledger::Marker;
use super::parcel::{Layout, Pending, Receipt, Target};
use super::retry::{Transaction, mend};
use super::table::Table;
use crate::connection::{Blame, Connection, Error, Server};

/// How long an outage is waited out before the job restarts. Nothing can stop the job meanwhile.
const PATIENCE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A statement is silent while it writes a parcel, and triggers may make that slow.
const LONGEST_STATEMENT: Duration = Duration::from_secs(15 * 60);
/// A wait for a lock ends, so that the job's health can show it. A commit that a crash could undo would lose rows.
const SETTINGS: &str = "SET lock_timeout = '10s'; SET jit = off; SET default_transaction_isolation = 'read committed'; \
    SELECT set_config('synchronous_commit', 'local', false) WHERE current_setting('synchronous_commit') = 'off'";

pub struct Session {
    server: Server,
    outage: Outage,
    connection: Option<Connection>,
    /// The server's process for the last connection that failed, which may not have noticed.
    abandoned: Option<i32>,
    /// The last that was committed to, and the marker that this left.
    committed: Option<(Target, Position)>,
}

impl Session {
    pub fn new(server: Server, outage: Outage) -> Self {
        Self { server, outage, connection: None, abandoned: None, committed: None }
    }

    /// Makes one attempt. `work` is also given the process of a connection that has failed.
    pub fn once<T>(&mut self, work: impl FnOnce(&mut Connection, Option<i32>) -> Result<T, Error>) -> Result<T, Error> {
        let is_new = self.connection.is_none();
        let mut connection = self.connection.take().map_or_else(|| self.server.connect(), Ok)?;
        let ready = if is_new { connection.query(SETTINGS).map(drop) } else { Ok(()) };
        connection.set_timeout(Some(LONGEST_STATEMENT));
        let done = ready.and_then(|()| work(&mut connection, self.abandoned));
        match &done {
            Ok(_) => (self.connection, self.abandoned) = (Some(connection), None),
            // Closing it rolls its transaction back.
            Err(_) => self.abandoned = self.abandoned.or(Some(connection.process_id())),
        }
        // The detail may quote a row, which a sensitive job must not show.
        done.map_err(|error| Error { detail: None, ..error }.within(&self.server))
    }

    /// Repeats `work` while it fails for a reason that may pass.
    pub fn patiently<T>(
        &mut self,
        mut work: impl FnMut(&mut Connection, Option<i32>) -> Result<T, Error>,
    ) -> Result<T, Fault> {
        let (mut first_failure, mut pause) = (None, FIRST_PAUSE);
        loop {
            let error = match self.once(&mut work) {
                Err(error) if error.blame == Blame::Passing => error,
                done => {
                    self.outage.end();
                    return Ok(done?);
                }
            };
            self.outage.begin(error.to_string());
            if first_failure.is_none() {
                tracing::warn!("{error}; the sink tries again");
            }
            if first_failure.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                return Err(error.into());
            }
            thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Commits what is newer than the marker, in one transaction, and gives the marker after it. The marker also
    /// settles what became of an attempt whose answer was lost.
    pub fn commit(&mut self, table: &Table, pending: &Pending, storage: &dyn Storage) -> Result<Marker, Fault> {
        let (Pending { target, receipts, reported }, ledger) = (pending, &table.ledger);
        let known = self.committed.as_ref().filter(|(own, _)| own == target).map(|(_, position)| *position);
        let marker = self.patiently(|connection, abandoned| {
            abandoned.map_or(Ok(()), |process| target.evict(connection, Some(process)))?;
            let found = ledger.begin(connection, target)?.filter(|marker| Some(marker.position) >= known);
            let marker = found.ok_or_else(|| {
                Error::lasting(format!(
                    "the sink's marker in {} has gone, or gone back, so the table may have lost committed rows, as \
                     after a failover to a standby that lagged",
                    ledger.markers
                ))
            })?;
            let newer = Vec::from_iter(newer_than(Some(marker.position), receipts));
            // A start's own commit has nothing, and leaves the earlier output to the first checkpoint's.
            if !receipts.is_empty() || !reported.is_empty() {
                clear(connection, table, target)?;
            }
            let mut transaction = Transaction::new(table, target, marker);
            each_parcel(&newer, storage, |parcel| {
                let (layout, lines) = Layout::read(parcel).map_err(error_of)?;
                transaction.write(connection, layout, lines)
            })?;
            let mut marker = transaction.settle(connection)?;
            marker.position = newer.last().map_or(marker.position, |last| last.position);
            ledger.commit(connection, target, marker, reported, !newer.is_empty()).map(|()| marker)
        })?;
        self.committed = Some((target.clone(), marker.position));
        Ok(marker)
    }

    /// Tries the refused rows again whose numbers are past `after`. No writer may have been given them.
    pub fn mend(&mut self, table: &Table, target: &Target, after: u64) -> Result<(), Fault> {
        let mended = self.patiently(|connection, abandoned| {
            abandoned.map_or(Ok(()), |process| target.evict(connection, Some(process)))?;
            let Some(marker) = table.ledger.begin(connection, target)? else {
                return connection.query("ROLLBACK").map(drop);
            };
            mend(connection, table, target, after)?;
            table.ledger.commit(connection, target, marker, &[], true)
        });
        match mended {
            // Their columns may have gone from the table, and they can still be reported.
            Err(fault) if fault.kind != FaultKind::Passing => {
                tracing::warn!("cannot try the refused rows again: {fault}");
                Ok(())
            }
            mended => mended,
        }
    }
}

/// Reads each parcel while the one before it is written, so that the server does not wait for the storage.
fn each_parcel(
    receipts: &[&Receipt],
    storage: &dyn Storage,
    mut write: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut parcels = receipts.iter().map(|receipt| receipt.contents.read(storage).map_err(error_of));
    if receipts.len() < 2 {
        return parcels.try_for_each(|parcel| write(&parcel?));
    }
    thread::scope(|scope| {
        let (sender, read) = mpsc::sync_channel(0);
        let reader = move || parcels.all(|parcel| sender.send(parcel).is_ok());
        let started = thread::Builder::new().name("postgres-parcels".into()).spawn_scoped(scope, reader);
        started.map_err(|error| error_of(Fault::io("cannot start a thread to read output", &error)))?;
        read.into_iter().try_for_each(|parcel| write(&parcel?))
    })
}

fn error_of(fault: Fault) -> Error {
    if fault.kind == FaultKind::Passing { Error::passing(fault.message) } else { Error::lasting(fault.message) }
}
