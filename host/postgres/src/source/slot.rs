//! A source's replication slot and publication, on the server.

use serde::Serialize;

use super::pgoutput::Lsn;
use super::position::{Origin, Position};
use super::selection::Selection;
use crate::connection::{Connection, Error, identifier, literal};

#[derive(Clone, Debug, Serialize)]
pub struct Slot {
    /// Only of characters that need no quotes.
    pub name: String,
    pub publication: String,
}

/// What the server says of a slot.
pub struct SlotState {
    /// It is of this database, and for `pgoutput`.
    pub is_suitable: bool,
    /// The server has removed log that it needs.
    pub is_lost: bool,
    /// The server's process that is using it.
    pub holder: Option<i32>,
    /// The server sends nothing that committed before this.
    pub confirmed: Lsn,
}

impl Slot {
    pub fn state(&self, connection: &mut Connection) -> Result<Option<SlotState>, Error> {
        // Later versions say in other columns that a slot is invalid.
        let found = connection.query(&format!(
            "SELECT plugin = 'pgoutput' AND database = current_database() AND NOT temporary,
                    wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL, active_pid, confirmed_flush_lsn
             FROM pg_replication_slots s WHERE slot_name = '{}'",
            self.name
        ))?;
        Ok(found.first().map(|row| SlotState {
            is_suitable: row.flag(0),
            is_lost: row.flag(1),
            holder: row.number(2),
            confirmed: row.number(3).unwrap_or_default(),
        }))
    }

    pub fn drop_statement(&self) -> String {
        format!("SELECT pg_drop_replication_slot('{}')", self.name)
    }

    pub fn publish_statement(&self, selection: &Selection) -> String {
        let name = identifier(&self.publication);
        format!("CREATE PUBLICATION {name} FOR TABLE {} WITH (publish_via_partition_root = true)", selection.rows())
    }

    /// The key of the advisory lock that every job on this slot shares, also while it streams nothing.
    pub fn lock(&self) -> i64 {
        xxhash_rust::xxh3::xxh3_64(format!("wasmill slot {}", self.name).as_bytes()) as i64
    }

    /// [`Origin::membership`], if the publication exists and has every kind of change.
    pub fn membership(&self, connection: &mut Connection, table: u32) -> Result<Option<u32>, Error> {
        let found = connection.query(&format!(
            "SELECT coalesce((SELECT oid FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = {table}), oid)
             FROM pg_publication p WHERE pubname = {} AND pubinsert AND pubupdate AND pubdelete AND pubtruncate",
            literal(&self.publication)
        ))?;
        Ok(found.first().and_then(|row| row.number(0)))
    }

    /// Fails unless the slot has every change of the table from `position` on. Returns it, and the end of the log.
    pub fn verify(
        &self,
        connection: &mut Connection,
        table: &str,
        origin: Origin,
        position: &Position,
    ) -> Result<(SlotState, Lsn), Error> {
        let Self { name, publication } = self;
        let (state, at) = (self.state(connection)?, position.lsn);
        let now =
            connection.query(&format!("SELECT pg_current_wal_flush_lsn(), to_regclass({})::oid", literal(table)))?;
        let (end, oid) = now.first().map_or((None, None), |row| (row.number::<Lsn>(0), row.number::<u32>(1)));
        let problem = match state.filter(|state| state.is_suitable) {
            None => format!("the replication slot `{name}` is gone"),
            Some(state) if state.is_lost => {
                format!(
                    "the server has invalidated the replication slot `{name}`, as it does past `max_slot_wal_keep_size`"
                )
            }
            Some(SlotState { confirmed, .. }) if confirmed > at => format!(
                "the replication slot `{name}` is at {confirmed}, past the job's position of {at}: the state is from an \
                 earlier checkpoint or savepoint, or something else has read the slot or made it again"
            ),
            Some(_) if end < Some(at) => format!("the server's log ends before the job's position of {at}"),
            Some(_) if oid != Some(origin.table) => format!("{table} has been dropped, renamed or replaced"),
            Some(_) if self.membership(connection, origin.table)? != Some(origin.membership) => {
                format!("the publication `{publication}` has been changed or made again, and may have left {table} out")
            }
            Some(state) => return Ok((state, end.unwrap_or(at))),
        };
        Err(lost(&problem))
    }
}

pub fn lost(problem: &str) -> Error {
    Error::lasting(format!("{problem}. The job would miss changes; to read the table again, start over with --fresh"))
}

/// Makes a slot, and returns the place from which it has every commit. With `snapshot`, the connection is left in a
/// transaction that sees exactly the commits before that. It waits for the transactions that are open.
pub fn create(replication: &mut Connection, name: &str, is_temporary: bool, snapshot: bool) -> Result<Lsn, Error> {
    snapshot.then(|| replication.query("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")).transpose()?;
    let temporary = if is_temporary { "TEMPORARY" } else { "" };
    let snapshot = if snapshot { "USE_SNAPSHOT" } else { "NOEXPORT_SNAPSHOT" };
    let made =
        replication.query(&format!("CREATE_REPLICATION_SLOT \"{name}\" {temporary} LOGICAL pgoutput {snapshot}"))?;
    made.first().and_then(|row| row.number(1)).ok_or_else(|| Error::lasting("the server gave the new slot no position"))
}

/// [`Origin::system`].
pub fn system(replication: &mut Connection) -> Result<u64, Error> {
    let system = replication.query("IDENTIFY_SYSTEM")?.first().and_then(|row| row.number(0));
    system.ok_or_else(|| Error::lasting("the server gave no system identifier"))
}

pub fn check_system(replication: &mut Connection, origin: Origin) -> Result<(), Error> {
    let is_same = system(replication)? == origin.system;
    if is_same { Ok(()) } else { Err(lost("the server is another system than the one that the job has read")) }
}
