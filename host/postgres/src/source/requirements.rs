//! What a source needs of its server, its user and its table. Finding out changes nothing.

use super::Reading;
use super::selection::{Gives, Selection};
use super::slot::Slot;
use crate::connection::{Connection, Error, identifier, literal};

const LEAST_VERSION: u32 = 130_000;

/// Fails with all that is missing, each with the statement that mends it.
pub fn check(reading: &Reading) -> Result<(), Error> {
    let connection = &mut reading.server.connect()?;
    let (user, table) = (&identifier(reading.server.user()), &reading.selection.relation);
    let mut missing = Vec::new();
    if connection.version() < LEAST_VERSION {
        missing.push("it is older than Postgres 13".into());
    } else {
        if reading.snapshot {
            of_snapshot(connection, &reading.selection, user, &mut missing)?;
        }
        if let Some(slot) = &reading.slot {
            of_server(connection, reading, slot, user, &mut missing)?;
            if matches!(table.kind, b'r' | b'p') {
                of_table(connection, &reading.selection, &mut missing)?;
                of_publication(connection, &reading.selection, slot, &mut missing)?;
            } else {
                missing.push(format!("{} is not a table, so it has no changes; set `follow = false`", table.name));
            }
        }
    }
    let server = &reading.server;
    match &missing[..] {
        [] => Ok(()),
        [only] => Err(Error::lasting(format!("{server}: {only}"))),
        all => Err(Error::lasting(format!("{server} is not ready for this source:\n  - {}", all.join("\n  - ")))),
    }
}

fn of_snapshot(
    connection: &mut Connection,
    selection: &Selection,
    user: &str,
    missing: &mut Vec<String>,
) -> Result<(), Error> {
    let (oid, table) = (selection.relation.oid, &selection.relation.name);
    let may_read = selection.attributes.iter().chain(&selection.key);
    let may_read = may_read
        .map(|column| format!(" AND has_column_privilege({oid}, {}::int2, 'SELECT') IS NOT FALSE", column.number));
    let may_read = format!("has_any_column_privilege({oid}, 'SELECT'){}", String::from_iter(may_read));
    for row in connection.query(&format!("SELECT {may_read}, row_security_active({oid}::oid)"))? {
        if !row.flag(0) {
            missing.push(format!("the user may not read the table: GRANT SELECT ON {table} TO {user}"));
        }
        if row.flag(1) {
            missing.push(format!("row-level security would hide rows of {table}: ALTER ROLE {user} BYPASSRLS"));
        }
    }
    Ok(())
}

fn of_server(
    connection: &mut Connection,
    reading: &Reading,
    slot: &Slot,
    user: &str,
    missing: &mut Vec<String>,
) -> Result<(), Error> {
    let (state, before) = (slot.state(connection)?, missing.len());
    if state.as_ref().is_some_and(|state| !state.is_suitable) {
        missing
            .push(format!("the slot `{}` is of another database or plugin; give the source another `slot`", slot.name));
    }
    let found = connection.query(
        "SELECT current_setting('wal_level'), pg_is_in_recovery(),
                (SELECT rolsuper OR rolreplication FROM pg_roles WHERE rolname = current_user)
                  OR EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')),
                current_setting('max_replication_slots'), (SELECT count(*) FROM pg_replication_slots),
                current_setting('max_wal_senders')",
    )?;
    for row in found {
        let setting = |what: &str, value: &str| format!("ALTER SYSTEM SET {what} = {value}, and restart the server");
        let [slots, used, senders] = [3, 4, 5].map(|column| row.number::<u32>(column).unwrap_or(0));
        if row.text(0) != "logical" {
            missing.push(format!("`wal_level` is {}: {}", row.text(0), setting("wal_level", "logical")));
        }
        if row.flag(1) {
            missing.push("it is a standby; give `url` the primary".into());
        }
        if !row.flag(2) {
            missing.push(format!("the user may not replicate: ALTER ROLE {user} REPLICATION"));
        }
        if state.is_none() && used >= slots {
            let more = setting("max_replication_slots", &(slots + 4).to_string());
            missing.push(format!("all {slots} replication slots are taken: {more}"));
        }
        if senders < 2 {
            missing.push(format!(
                "`max_wal_senders` is {senders}, and a source may need 2: {}",
                setting("max_wal_senders", "10")
            ));
        }
    }
    // A proxy or pg_hba.conf may still turn it away. A job that is running has shown that they do not.
    if missing.len() == before && state.is_none_or(|state| state.holder.is_none()) {
        missing
            .extend(reading.server.connect_for_replication().err().map(|error| format!("replication fails: {error}")));
    }
    Ok(())
}

/// Each partition logs its changes by its own replica identity.
fn of_table(connection: &mut Connection, selection: &Selection, missing: &mut Vec<String>) -> Result<(), Error> {
    let oid = selection.relation.oid;
    let key = Vec::from_iter(selection.key.iter().map(|column| literal(&column.name))).join(", ");
    let parts = connection.query(&format!(
        "SELECT format('%s.%I', relnamespace::regnamespace, relname), relpersistence = 'p' AND relkind <> 'f', relreplident = 'f',
                ARRAY[{key}]::name[] <@ ARRAY(
                  SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid
                    AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
                  WHERE indrelid = c.oid AND indimmediate
                    AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)
         FROM pg_class c WHERE oid = {oid} OR oid IN (SELECT relid FROM pg_partition_tree({oid}) WHERE isleaf) ORDER BY oid"
    ))?;
    let why_whole = match selection.gives {
        _ if selection.key.is_empty() => Some("it has no primary key, or a deferrable one"),
        Gives::Changelog => Some("the source has `upsert = false`, or does not give the primary key"),
        Gives::Table | Gives::Upserts => None,
    };
    for part in parts {
        let name = part.text(0);
        if !part.flag(1) {
            missing.push(format!("the changes of {name} are not in the log: ALTER TABLE {name} SET LOGGED"));
        }
        let why = why_whole.or((!part.flag(3)).then_some("its replica identity does not have its key"));
        if let Some(why) = why.filter(|_| !part.flag(2)) {
            missing.push(format!("{name} must log whole rows, since {why}: ALTER TABLE {name} REPLICA IDENTITY FULL"));
        }
    }
    if selection.key.iter().any(|column| column.is_generated) {
        let table = &selection.relation.name;
        missing.push(format!("the key of {table} has a generated column, whose changes Postgres does not send"));
    }
    Ok(())
}

fn of_publication(
    connection: &mut Connection,
    selection: &Selection,
    slot: &Slot,
    missing: &mut Vec<String>,
) -> Result<(), Error> {
    let (oid, table, name) = (selection.relation.oid, &selection.relation.name, identifier(&slot.publication));
    let columns = Vec::from_iter(selection.attributes.iter().chain(&selection.key).map(|column| literal(&column.name)));
    // Only later versions have filters and lists of columns.
    let found = connection.query(&format!(
        "SELECT p.oid IS NOT NULL, pubinsert AND pubupdate AND pubdelete AND pubtruncate, entry IS NOT NULL,
                pubviaroot, entry ->> 'rowfilter' IS NOT NULL OR NOT entry -> 'attnames' ?& ARRAY[{}]::text[],
                pg_has_role(relowner, 'USAGE') AND has_database_privilege(current_database(), 'CREATE')
         FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace LEFT JOIN pg_publication p ON pubname = {}
           LEFT JOIN LATERAL (SELECT to_jsonb(t) AS entry FROM pg_publication_tables t
             WHERE t.pubname = p.pubname AND schemaname = nspname AND tablename = relname) listed ON true
         WHERE c.oid = {oid}",
        columns.join(", "),
        literal(&slot.publication)
    ))?;
    let Some(row) = found.first() else { return Ok(()) };
    if !row.flag(0) {
        let create = slot.publish_statement(selection);
        missing
            .extend((!row.flag(5)).then(|| format!("the user may not publish the table; have its owner run {create}")));
        return Ok(());
    }
    if !row.flag(1) {
        let all = "publish = 'insert, update, delete, truncate'";
        missing.push(format!("the publication leaves some kinds of change out: ALTER PUBLICATION {name} SET ({all})"));
    }
    if selection.relation.kind == b'p' && !row.flag(3) {
        let as_one = "publish_via_partition_root = true";
        missing
            .push(format!("the publication must have {table} as one table: ALTER PUBLICATION {name} SET ({as_one})"));
    } else if !row.flag(2) {
        missing
            .push(format!("the publication lacks the table: ALTER PUBLICATION {name} ADD TABLE {}", selection.rows()));
    }
    if row.flag(4) {
        missing.push(format!(
            "the publication {name} leaves out rows or columns of {table}; give the source another `publication`"
        ));
    }
    Ok(())
}
