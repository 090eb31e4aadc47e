//! The sink's own two tables: how far each run's output is committed, and the refused rows that have yet to reach `errors`.

use wasmill_api::parcel::Position;
use wasmill_api::{Reject, RejectKind};
use xxhash_rust::xxh3::xxh3_64;

use super::parcel::{Reported, Target};
use crate::connection::{Connection, Error, Row, literal};

const OWNER_COLUMNS: &str = "run text, sink text, target text";
/// The advisory lock under which the tables are made: "wasmill" in ASCII.
const CREATION_LOCK: i64 = 0x77_6173_6d69_6c6c;
/// The most refused rows that are in memory at once, and about their greatest size.
const PAGE_ROWS: usize = 50_000;
const PAGE_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, Default)]
pub struct Marker {
    /// That of the last parcel that is committed.
    pub position: Position,
    /// How many rows the table has refused so far.
    pub refused: u64,
}

/// A row that the table would not take.
pub struct Refusal {
    /// It counts from 1 within its target.
    pub number: u64,
    /// This row, and those of its parcel since the last that was refused.
    pub among: u64,
    pub error: String,
    pub record: String,
}

/// What it takes to try a refused row again.
pub struct Kept {
    pub number: u64,
    /// It has the one line.
    pub parcel: Vec<u8>,
    /// Its key has had a later change.
    pub is_overtaken: bool,
}

impl From<Refusal> for Reject {
    fn from(Refusal { error, record, .. }: Refusal) -> Self {
        Self { kind: RejectKind::Refused, error, location: None, record: Some(record), raw: None }
    }
}

pub struct Ledger {
    schema: String,
    pub markers: String,
    pub refused: String,
}

impl Target {
    fn values(&self) -> String {
        [&self.run, &self.sink, &self.table].map(|name| literal(name)).join(", ")
    }

    pub fn condition(&self) -> String {
        format!("(run, sink, target) = ({})", self.values())
    }

    /// The advisory lock that its transactions hold, by which another session can find them.
    pub fn lock(&self) -> u64 {
        xxh3_64(self.values().as_bytes()) >> 1
    }

    /// Ends the session that is writing for it, if its process is `only` or none is named. A frozen or vanished
    /// client would otherwise keep its locks.
    pub fn evict(&self, connection: &mut Connection, only: Option<i32>) -> Result<(), Error> {
        let (lock, only) = (self.lock(), only.map_or("pid".into(), |process| process.to_string()));
        let ended = connection.query(&format!(
            "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND pid = {only}
             AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
             AND (classid, objid, objsubid) = ({}::oid, {}::oid, 1)",
            lock >> 32,
            lock as u32
        ));
        // Another role's session can only be waited for.
        ended.map(drop).or_else(|error| if error.is("42501") { Ok(()) } else { Err(error) })
    }
}

impl Ledger {
    /// `schema` is spelled as in SQL.
    pub fn in_schema(schema: &str) -> Self {
        let [markers, refused] = ["markers", "refused"].map(|name| format!("{schema}.wasmill_{name}"));
        Self { schema: schema.into(), markers, refused }
    }

    fn creation(&self) -> String {
        format!(
            "CREATE TABLE IF NOT EXISTS {} ({OWNER_COLUMNS}, writer bigint, checkpoint bigint, subtask bigint, part bigint, \
             refused bigint, written_at timestamptz DEFAULT now(), job text, has_rows boolean DEFAULT false, owned oid, \
             deleted_by text, PRIMARY KEY (run, sink, target)); \
             CREATE TABLE IF NOT EXISTS {} ({OWNER_COLUMNS}, number bigint, among bigint, error text, record text, \
             parcel bytea, key_hash bigint, overtaken boolean, PRIMARY KEY (run, sink, target, number));",
            self.markers, self.refused
        )
    }

    pub fn exists(&self, connection: &mut Connection) -> Result<bool, Error> {
        let sql = "SELECT to_regclass($1) IS NOT NULL AND to_regclass($2) IS NOT NULL";
        Ok(connection.query_with(sql, &[&self.markers, &self.refused])?.iter().any(|row| row.flag(0)))
    }

    /// What keeps this role from using the tables, and how to mend that.
    pub fn obstacles(&self, connection: &mut Connection) -> Result<Option<String>, Error> {
        let Self { schema, markers, refused } = self;
        let exists = self.exists(connection)?;
        let rows = if exists {
            connection.query_with(
                "SELECT bool_and(has_table_privilege(name, needed)), quote_ident(current_user)
                 FROM unnest(ARRAY[$1, $2]) name, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) needed",
                &[markers, refused],
            )?
        } else {
            let sql = "SELECT has_schema_privilege($1::regnamespace, 'CREATE'), quote_ident(current_user)";
            connection.query_with(sql, &[schema])?
        };
        Ok(rows.iter().find(|row| !row.flag(0)).map(|row| {
            let grant = format!("GRANT SELECT, INSERT, UPDATE, DELETE ON {markers}, {refused} TO {};", row.text(1));
            match exists {
                true => format!("a right is missing: {grant}"),
                false => {
                    format!("the sink may not make its own tables in {schema}, so run: {} {grant}", self.creation())
                }
            }
        }))
    }

    /// The statement that gives a target a marker. One that replaces a lost marker reuses no refused row's number.
    pub fn first_marker(&self, target: &Target, writer: u64) -> String {
        let (Self { markers, refused, .. }, values, own) = (self, target.values(), target.condition());
        format!(
            "INSERT INTO {markers} SELECT {values}, {writer}, 0, 0, 0, coalesce(max(number), 0) FROM {refused} \
             WHERE {own} ON CONFLICT DO NOTHING"
        )
    }

    /// Makes the tables, unless they exist.
    pub fn create(&self, connection: &mut Connection) -> Result<(), Error> {
        if !self.exists(connection)? {
            connection.query(&format!("SELECT pg_advisory_xact_lock({CREATION_LOCK}); {}", self.creation()))?;
        }
        Ok(())
    }

    fn selection(&self, target: &Target) -> String {
        format!("SELECT writer, checkpoint, subtask, part, refused FROM {} WHERE {}", self.markers, target.condition())
    }

    /// The marker, without waiting for a transaction that may yet move it.
    pub fn peek(&self, connection: &mut Connection, target: &Target) -> Result<Option<Marker>, Error> {
        if !self.exists(connection)? {
            return Ok(None);
        }
        Ok(connection.query(&self.selection(target))?.last().and_then(marker_of))
    }

    /// Begins a transaction, and gives the marker once no other can move it.
    pub fn begin(&self, connection: &mut Connection, target: &Target) -> Result<Option<Marker>, Error> {
        // A deferred constraint would fail the whole commit, and name no row.
        let rows = connection.query(&format!(
            "BEGIN; SET CONSTRAINTS ALL IMMEDIATE; SELECT pg_advisory_xact_lock({}); {} FOR UPDATE",
            target.lock(),
            self.selection(target)
        ))?;
        Ok(rows.last().and_then(marker_of))
    }

    /// Moves the marker, forgets what has been reported, and commits.
    pub fn commit(
        &self,
        connection: &mut Connection,
        target: &Target,
        Marker { position, refused }: Marker,
        reported: &[Reported],
        has_written: bool,
    ) -> Result<(), Error> {
        let (Position { writer, checkpoint, subtask, part, .. }, own) = (position, target.condition());
        let forget = |Reported { first, last, .. }: &Reported| {
            format!("DELETE FROM {} WHERE {own} AND number BETWEEN {first} AND {last};", self.refused)
        };
        let sql = format!(
            "{} UPDATE {} SET (writer, checkpoint, subtask, part, refused, written_at, has_rows)
             = ({writer}, {checkpoint}, {subtask}, {part}, {refused}, now(), has_rows OR {has_written}) WHERE {own}; COMMIT",
            reported.iter().map(forget).collect::<String>(),
            self.markers,
        );
        connection.query(&sql).map(drop)
    }

    pub fn note(
        &self,
        connection: &mut Connection,
        target: &Target,
        Refusal { number, among, error, record }: &Refusal,
        Kept { parcel, is_overtaken, .. }: &Kept,
        key_hash: i64,
    ) -> Result<(), Error> {
        let sql = format!(
            "INSERT INTO {} VALUES ({}, {number}, {among}, $1, $2, decode($3, 'hex'), {key_hash}, {is_overtaken})",
            self.refused,
            target.values()
        );
        // The database's encoding may be why the row was refused, and every encoding holds ASCII.
        connection.query_with(&sql, &[error, &ascii_json(record), &hex::encode(parcel)]).map(drop)
    }

    /// Notes that the keys with these hashes have changed since any row of theirs was refused.
    pub fn overtake(
        &self,
        connection: &mut Connection,
        target: &Target,
        hashes: impl Iterator<Item = i64>,
    ) -> Result<(), Error> {
        let (refused, current) = (&self.refused, format!("{} AND NOT overtaken", target.condition()));
        if connection.query(&format!("SELECT FROM {refused} WHERE {current} LIMIT 1"))?.is_empty() {
            return Ok(());
        }
        // As a subquery that is hashed once, whatever the planner believes of the table's size.
        let sql = format!(
            "UPDATE {refused} SET overtaken = true WHERE {current} AND (key_hash IN (SELECT unnest($1::bigint[]))) IS TRUE"
        );
        connection.query_with(&sql, &[&array(hashes)]).map(drop)
    }

    /// Forgets some refused rows, and gives others their present reasons.
    pub fn revise(
        &self,
        connection: &mut Connection,
        target: &Target,
        gone: impl Iterator<Item = u64>,
        reasons: &[(u64, &str)],
    ) -> Result<(), Error> {
        let (refused, own) = (&self.refused, target.condition());
        let forget = format!("DELETE FROM {refused} WHERE {own} AND number = ANY ($1::bigint[])");
        connection.query_with(&forget, &[&array(gone)])?;
        let reword = format!("UPDATE {refused} SET error = $2 WHERE {own} AND number = $1::bigint AND error <> $2");
        reasons
            .iter()
            .try_for_each(|(number, error)| connection.query_with(&reword, &[&number.to_string(), error]).map(drop))
    }

    /// Selects `columns` of the first refused rows whose numbers are past `after`. `size` is that of each.
    fn page_query(&self, target: &Target, after: u64, columns: &str, size: &str) -> String {
        format!(
            "SELECT {columns} FROM (
               SELECT *, sum(size) OVER (ORDER BY number) - size AS before FROM (
                 SELECT *, {size} AS size FROM {}
                 WHERE {} AND number > {after} ORDER BY number LIMIT {PAGE_ROWS}) page) summed
             WHERE before < {PAGE_BYTES} ORDER BY number",
            self.refused,
            target.condition()
        )
    }

    /// The first refused rows whose numbers are past `after`, to try again.
    pub fn kept(&self, connection: &mut Connection, target: &Target, after: u64) -> Result<Vec<Kept>, Error> {
        let sql = self.page_query(target, after, "number, encode(parcel, 'hex'), overtaken", "octet_length(parcel)");
        let kept = |row: &Row| {
            Some(Kept { number: row.number(0)?, parcel: hex::decode(row.text(1)).ok()?, is_overtaken: row.flag(2) })
        };
        Ok(connection.query(&sql)?.iter().filter_map(kept).collect())
    }

    /// The same, to report.
    pub fn page(&self, connection: &mut Connection, target: &Target, after: u64) -> Result<Vec<Refusal>, Error> {
        let size = "octet_length(error) + octet_length(record)";
        let rows = connection.query(&self.page_query(target, after, "number, among, error, record", size))?;
        let refusal = |row: &Row| {
            let (error, record) = (row.text(2).into(), row.text(3).into());
            Some(Refusal { number: row.number(0)?, among: row.number(1)?, error, record })
        };
        Ok(rows.iter().filter_map(refusal).collect())
    }
}

fn array(numbers: impl Iterator<Item = impl itoa::Integer>) -> String {
    let mut text = String::from("{");
    for number in numbers {
        text.extend((text.len() > 1).then_some(','));
        text.push_str(itoa::Buffer::new().format(number));
    }
    text + "}"
}

fn marker_of(row: &Row) -> Option<Marker> {
    let (writer, checkpoint, subtask, part) = (row.number(0)?, row.number(1)?, row.number(2)?, row.number(3)?);
    let position = Position { writer, checkpoint, subtask, part, ..Position::default() };
    Some(Marker { position, refused: row.number(4)? })
}

/// The same JSON, with an escape for each character beyond ASCII.
fn ascii_json(json: &str) -> String {
    let mut ascii = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(byte.into()),
            _ => ascii.push_str(&format!("\\u{unit:04x}")),
        }
    }
    ascii
}
