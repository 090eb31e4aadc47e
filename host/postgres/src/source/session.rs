//! Reads a table from a position on, and connects again for as long as its server is away.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use wasmill_api::{Fault, quoted};

use super::Reading;
use super::catch_up::Covered;
use super::changes::Decoder;
use super::output::Rows;
use super::pgoutput::{self, Lsn, Message, Parser};
use super::position::{Origin, Position};
use super::reader::{Link, Progress, closed};
use super::slot::{self, Slot};
use crate::connection::{Blame, Connection, Copied, Error, identifier, literal};

/// The longest wait for the server or the task, between two looks at what else is due.
const TURN: Duration = Duration::from_millis(100);
/// How often the server hears of the stream, so that it does not give up on one that the job holds back.
const STATUS_INTERVAL: Duration = Duration::from_millis(250);
/// How often the slot, the table and the publication are looked at.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// The longest that a change waits for others to share its batch.
const LINGER: Duration = Duration::from_millis(5);
/// How long the server may take to notice that a job on the same slot has died.
const HANDOVER: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(super) fn run(reading: &Reading, link: &Link, position: Position) -> Result<(), Fault> {
    let rows = Rows::new(&reading.selection, position)?;
    let mut session = Session { reading, link, rows, watch: None, watched_at: Instant::now(), pause: FIRST_PAUSE };
    loop {
        let outcome = session.attempt();
        session.watch = None;
        let interrupters = std::mem::take(&mut link.state.lock().interrupters);
        if link.is_closed_after(Duration::ZERO) {
            // A server that is waiting or sorting does not notice a closed socket.
            interrupters.iter().for_each(|it| _ = it.cancel());
            return Ok(());
        }
        drop(interrupters);
        let Err(error) = outcome.and(session.hand_over(None)) else { return Ok(()) };
        let (server, text) = (reading.server.to_string(), error.to_string());
        let reason = if text.contains(&server) { text } else { format!("{server}: {text}") };
        if !matches!(error.blame, Blame::Passing) {
            return Err(Fault::lasting(reason));
        }
        if session.pause == FIRST_PAUSE {
            tracing::warn!("{reason}; trying again");
        }
        link.progress.outage.begin(reason);
        if link.is_closed_after(session.pause) {
            return Ok(());
        }
        session.pause = LONGEST_PAUSE.min(session.pause * 2);
    }
}

pub(super) struct Session<'a> {
    pub reading: &'a Reading,
    link: &'a Link,
    pub rows: Rows,
    /// For queries beside the snapshot and the stream. It holds the slot's advisory lock.
    watch: Option<Connection>,
    watched_at: Instant,
    /// Before the next attempt.
    pause: Duration,
}

/// A replication connection that is sending changes.
pub(super) struct Stream<'a> {
    pub connection: Connection,
    progress: &'a Progress,
    confirmed: Lsn,
    told_at: Instant,
}

impl Stream<'_> {
    #[inline]
    pub fn next(&mut self, wait: Duration) -> Result<Option<&[u8]>, Error> {
        match self.connection.copy_data(wait)? {
            Copied::Data(payload) => Ok(Some(payload)),
            Copied::Quiet => Ok(None),
            Copied::Done => Err(Error::passing("the server has ended the replication stream")),
        }
    }

    /// Confirms the last checkpoint, or else only says that the job is alive.
    fn tell(&mut self, read: Lsn, wants_keepalive: bool) -> Result<(), Error> {
        let due = self.progress.confirmation.lock().due.min(read);
        if due > self.confirmed || self.told_at.elapsed() >= STATUS_INTERVAL {
            (self.confirmed, self.told_at) = (self.confirmed.max(due), Instant::now());
            self.connection.send_copy_data(&pgoutput::status(read, self.confirmed, wants_keepalive))?;
            self.progress.confirmation.lock().sent = Some(self.confirmed);
            self.progress.confirmed.notify_all();
        }
        Ok(())
    }
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        self.progress.confirmation.lock().sent = None;
        self.progress.confirmed.notify_all();
    }
}

/// Lets the socket fill while the server is the slower side. Waking a reader for each message costs it much of its time.
#[derive(Default)]
pub(super) struct Pace {
    bytes: usize,
}

impl Pace {
    pub fn before_read(&mut self, rows: &Rows) {
        let last_read = rows.bytes.wrapping_sub(std::mem::replace(&mut self.bytes, rows.bytes));
        if (1..32 << 10).contains(&last_read) {
            thread::sleep(Duration::from_micros(500));
        }
    }
}

impl<'a> Session<'a> {
    /// Returns once a source that does not follow has read its table.
    fn attempt(&mut self) -> Result<(), Error> {
        let Reading { server, selection, slot, .. } = self.reading;
        if selection.key.is_empty() && self.rows.position.scan.as_ref().is_some_and(|scan| scan.last.is_some()) {
            return Err(Error::lasting(format!(
                "the snapshot of {} was interrupted, and only one of a table with a primary key can go on; start over \
                 with --fresh",
                selection.relation.name
            )));
        }
        let Some(slot) = slot else {
            if self.rows.position.scan.is_some() {
                let connection = &mut self.patient(server.connect()?)?;
                self.prepare_snapshot(connection)?;
                self.finish_snapshot(connection)?;
            }
            return Ok(());
        };
        self.watch = Some(server.connect()?);
        self.lock(slot)?;
        let mut replication = self.patient(server.connect_for_replication()?)?;
        let mut moment = None;
        match self.rows.position.origin {
            Some(origin) => slot::check_system(&mut replication, origin).and_then(|()| self.look().map(drop))?,
            None => moment = self.set_up(slot, &mut replication)?,
        }
        if self.rows.position.scan.is_some() {
            self.snapshot(&mut replication, moment)?;
            replication = server.connect_for_replication()?;
        }
        // From here on no wait is long.
        self.link.state.lock().interrupters.clear();
        let stream = self.start_stream(replication)?;
        self.follow(stream)
    }

    /// Lets a connection wait for as long as the server takes, or until the reader is gone.
    fn patient(&self, mut connection: Connection) -> Result<Connection, Error> {
        connection.set_timeout(None);
        self.link.state.lock().interrupters.push(connection.interrupter());
        if self.link.is_closed_after(Duration::ZERO) { Err(closed()) } else { Ok(connection) }
    }

    fn query_beside(&mut self) -> Result<&mut Connection, Error> {
        self.watch.as_mut().ok_or_else(closed)
    }

    /// Keeps a job that starts from taking the slot of one that runs.
    fn lock(&mut self, slot: &Slot) -> Result<(), Error> {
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
    fn set_up(&mut self, slot: &Slot, replication: &mut Connection) -> Result<Option<Lsn>, Error> {
        let (selection, has_snapshot) = (&self.reading.selection, self.rows.position.scan.is_some());
        let (table, beside) = (selection.relation.oid, self.query_beside()?);
        if slot.membership(beside, table)?.is_none() {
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
            Some(state) if !state.is_lost => (state.confirmed, false),
            Some(_) if !has_snapshot => {
                let (name, statement) = (&slot.name, slot.drop_statement());
                let message = format!(
                    "the server has invalidated the replication slot `{name}`; to go without its changes, {statement}"
                );
                return Err(Error::lasting(message));
            }
            state => {
                state.map(|_| beside.query(&slot.drop_statement())).transpose()?;
                has_snapshot.then(|| replication.query(BEGIN)).transpose()?;
                (slot::create(replication, &slot.name, false, has_snapshot)?, true)
            }
        };
        (self.rows.position.origin, self.rows.position.lsn) = (Some(origin), lsn);
        Ok((is_new && has_snapshot).then_some(lsn))
    }

    /// `moment` is that of the connection's transaction, if it has one.
    fn snapshot(&mut self, replication: &mut Connection, moment: Option<Lsn>) -> Result<(), Error> {
        let moment = match moment {
            Some(moment) => moment,
            // Only a new slot has a snapshot whose place in the log is exact. The order in which commits become
            // visible is not that of the log.
            None => {
                let name = format!("wasmill_snapshot_{}", replication.process_id());
                replication.query(BEGIN)?;
                let moment = slot::create(replication, &name, true, true)?;
                replication.query(&format!("SELECT pg_drop_replication_slot('{name}')"))?;
                moment
            }
        };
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
        if self.rows.position.scan.as_ref().is_some_and(|scan| scan.last.is_some()) {
            self.catch_up(replication, moment)?;
        }
        self.rows.position.reach(moment);
        self.finish_snapshot(replication)
    }

    /// Locks the table against changes of its shape, and has keys compared by their own types' operators.
    fn prepare_snapshot(&mut self, connection: &mut Connection) -> Result<(), Error> {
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

    fn is_served(&mut self) {
        self.link.progress.outage.end();
        self.pause = FIRST_PAUSE;
    }

    pub fn start_stream(&mut self, mut connection: Connection) -> Result<Stream<'a>, Error> {
        let Slot { name, publication } = self.reading.slot.as_ref().ok_or_else(closed)?;
        // This command knows no escapes but a doubled quote.
        let (publication, at) = (identifier(publication).replace('\'', "''"), self.rows.position.lsn);
        let options = format!("proto_version '1', publication_names '{publication}'");
        connection.copy_out(&format!("START_REPLICATION SLOT \"{name}\" LOGICAL {at} ({options})"))?;
        // The server would skip to where the slot is without a word. Only now can nobody else move it.
        let confirmed = self.look()?;
        self.is_served();
        self.link.progress.confirmation.lock().sent = Some(confirmed);
        Ok(Stream { connection, progress: &self.link.progress, confirmed, told_at: Instant::now() })
    }

    fn follow(&mut self, mut stream: Stream<'_>) -> Result<(), Error> {
        let (mut decoder, mut parser) = (Decoder::new(&self.reading.selection), Parser::default());
        let (mut pace, mut handed_at) = (Pace::default(), Instant::now());
        loop {
            let is_due = !stream.connection.has_message() && handed_at.elapsed() >= LINGER;
            if is_due || self.is_full() {
                self.hand_over(Some(&mut stream))?;
                handed_at = Instant::now();
            } else if !stream.connection.has_message() {
                pace.before_read(&self.rows);
            }
            if let Some(payload) = stream.next(if self.rows.bytes > 0 { LINGER } else { TURN })? {
                self.apply(&mut decoder, &mut parser, payload, None)?;
            }
        }
    }

    #[inline]
    pub fn apply(
        &mut self,
        decoder: &mut Decoder<'_>,
        parser: &mut Parser,
        payload: &[u8],
        covered: Option<&Covered>,
    ) -> Result<(), Error> {
        self.rows.bytes += payload.len();
        let message = parser.parse(payload)?;
        let is_layout = matches!(message, Message::Relation(oid, _) if oid == self.reading.selection.relation.oid);
        decoder.apply(message, covered, &mut self.rows)?;
        if is_layout { self.check_columns(decoder) } else { Ok(()) }
    }

    /// A column that the changes lack is null if it is newer than they are. One that has gone stops the job.
    #[cold]
    fn check_columns(&mut self, decoder: &Decoder<'_>) -> Result<(), Error> {
        let selection = &self.reading.selection;
        for column in decoder.layout.iter().flat_map(|layout| layout.absent(selection)) {
            let (oid, number, name) = (selection.relation.oid, column.number, literal(&column.name));
            let query =
                format!("SELECT FROM pg_attribute WHERE attrelid = {oid} AND attnum = {number} AND attname = {name}");
            if self.query_beside()?.query(&query)?.is_empty() {
                return Err(Error::lasting(format!(
                    "column {} of {} has been dropped or renamed; run the job again, to go on with the present columns",
                    quoted(&column.name),
                    selection.relation.name
                )));
            }
        }
        Ok(())
    }

    /// Makes sure that the slot is still good, notes its lag, and returns its place.
    fn look(&mut self) -> Result<Lsn, Error> {
        self.watched_at = Instant::now();
        let (Some(slot), Some(origin), Some(watch)) = (&self.reading.slot, self.rows.position.origin, &mut self.watch)
        else {
            return Ok(Lsn::default());
        };
        let (slot, end) = slot.verify(watch, &self.reading.selection.relation.name, origin, &self.rows.position)?;
        let mut state = self.link.state.lock();
        state.first_end.get_or_insert(end);
        state.slot_bytes = Some(end.0.saturating_sub(slot.confirmed.0));
        Ok(slot.confirmed)
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows.is_full(self.link.wanted.load(Relaxed))
    }

    #[inline]
    pub fn hand_over_if_full(&mut self, stream: Option<&mut Stream<'_>>) -> Result<(), Error> {
        if self.is_full() { self.hand_over(stream) } else { Ok(()) }
    }

    /// Gives the reader the rows so far and their position, and sees to what is due meanwhile.
    pub fn hand_over(&mut self, mut stream: Option<&mut Stream<'_>>) -> Result<(), Error> {
        let mut piece = Some(self.rows.finish().map_err(|fault| Error::lasting(fault.message))?);
        // The position is past these rows, so they go to the reader whatever else fails.
        let mut outcome = Ok(());
        while let Some(waiting) = piece {
            piece = self.link.offer(waiting, TURN)?;
            outcome = outcome.and_then(|()| {
                stream.as_mut().map_or(Ok(()), |stream| stream.tell(self.rows.position.lsn, piece.is_none()))?;
                if self.watched_at.elapsed() >= WATCH_INTERVAL { self.look().map(drop) } else { Ok(()) }
            });
        }
        outcome
    }
}

const BEGIN: &str = "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ";
