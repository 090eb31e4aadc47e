//! Follows the slot's stream of changes, and tells the server what it may forget.

use std::time::{Duration, Instant};

use super::catch_up::Covered;
use super::changes::Decoder;
use super::link::{Progress, closed};
use super::pgoutput::{self, Lsn, Message, Parser};
use super::session::{Pace, Session, TURN};
use super::slot::Slot;
use crate::connection::{Connection, Copied, Error, identifier, literal};

/// How often the server hears of the stream, so that it does not give up on one that the job holds back.
const STATUS_INTERVAL: Duration = Duration::from_millis(250);
/// The longest that a change waits for others to share its batch.
const LINGER: Duration = Duration::from_millis(5);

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
    pub fn tell(&mut self, read: Lsn, wants_keepalive: bool) -> Result<(), Error> {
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

impl<'a> Session<'a> {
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

    pub fn follow(&mut self, mut stream: Stream<'_>) -> Result<(), Error> {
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
        if is_layout { self.check_layout(decoder, payload) } else { Ok(()) }
    }

    /// The server repeats a layout often, as for each partition. Another one means that the table has been altered.
    #[cold]
    fn check_layout(&mut self, decoder: &Decoder<'_>, payload: &[u8]) -> Result<(), Error> {
        let layout = pgoutput::body(payload);
        if self.layout != layout {
            self.look()?;
            self.forget_width_if_unknown(payload)?;
            self.layout = layout.into();
        }
        self.check_columns(decoder)
    }

    /// The review may have been too early for a new column: a commit is in the log before it is visible.
    fn forget_width_if_unknown(&mut self, payload: &[u8]) -> Result<(), Error> {
        let relation = &self.reading.selection.relation;
        if let Message::Relation(_, listed) = Parser::default().parse(payload)?
            && listed.iter().any(|it| relation.columns.iter().all(|known| known.name.as_bytes() != it.name))
        {
            self.forget_width();
        }
        Ok(())
    }

    /// A column that the changes lack is null if it is newer than they are. One that has gone stops the job.
    #[cold]
    fn check_columns(&mut self, decoder: &Decoder<'_>) -> Result<(), Error> {
        let selection = &self.reading.selection;
        // The catalog alone would not do: a commit is in the log before it is visible.
        let is_recent = self.link.state.lock().first_end.is_some_and(|end| self.rows.position.lsn >= end);
        for column in decoder.layout.iter().flat_map(|layout| layout.absent(selection)) {
            let (oid, number, name) = (selection.relation.oid, column.number, literal(&column.name));
            let query =
                format!("SELECT FROM pg_attribute WHERE attrelid = {oid} AND attnum = {number} AND attname = {name}");
            if is_recent || self.query_beside()?.query(&query)?.is_empty() {
                return Err(selection.gone(column));
            }
        }
        Ok(())
    }
}
