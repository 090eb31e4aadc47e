//! Reads a table from a position on, and connects again for as long as its server is away.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use wasmill_api::Fault;

use super::link::{Link, closed};
use super::output::Rows;
use super::pgoutput::Lsn;
use super::position::Position;
use super::review::Drift;
use super::shape::Shape;
use super::stream::Stream;
use super::{Reading, slot};
use crate::connection::{Blame, Connection, Error, Interrupter};

/// The longest wait for the server or the task, between two looks at what else is due.
pub const TURN: Duration = Duration::from_millis(100);
/// How often the slot, the table and the publication are looked at.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(super) fn run(reading: &Reading, link: &Link, position: Position) -> Result<(), Fault> {
    let rows = Rows::new(&reading.selection, position)?;
    let (watched_at, layout) = (Instant::now(), Vec::new());
    let mut session = Session { reading, link, rows, drift: None, layout, watch: None, watched_at, pause: FIRST_PAUSE };
    loop {
        let outcome = session.attempt();
        session.watch = None;
        let interrupters = std::mem::take(&mut link.state.lock().interrupters);
        if link.is_closed_after(Duration::ZERO) {
            // A server that is waiting or sorting does not notice a closed socket.
            interrupters.iter().for_each(Interrupter::cancel);
            return Ok(());
        }
        drop(interrupters);
        let Err(error) = outcome.and(session.hand_over(None)) else { return Ok(()) };
        if let Some((drift, shape)) = session.drift.take() {
            session.read_again(&drift, shape);
            continue;
        }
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
    pub link: &'a Link,
    pub rows: Rows,
    /// What has ended the attempt, and the table's shape since.
    pub drift: Option<(Drift, Shape)>,
    /// The stream's last message about the table's columns.
    pub layout: Vec<u8>,
    /// For queries beside the snapshot and the stream. It holds the slot's advisory lock.
    watch: Option<Connection>,
    watched_at: Instant,
    /// Before the next attempt.
    pause: Duration,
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
        if let Some(origin) = self.rows.position.origin {
            slot::check_system(&mut replication, origin)?;
            self.look_at_slot()?;
        }
        // Before the snapshot's moment, so that the next review finds whatever that may lack.
        self.review()?;
        if self.rows.position.origin.is_none() {
            moment = self.set_up(slot, &mut replication)?;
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
    pub fn patient(&self, mut connection: Connection) -> Result<Connection, Error> {
        connection.set_timeout(None);
        self.link.state.lock().interrupters.push(connection.interrupter());
        if self.link.is_closed_after(Duration::ZERO) { Err(closed()) } else { Ok(connection) }
    }

    pub fn query_beside(&mut self) -> Result<&mut Connection, Error> {
        self.watch.as_mut().ok_or_else(closed)
    }

    pub fn is_served(&mut self) {
        self.link.progress.outage.end();
        self.pause = FIRST_PAUSE;
    }

    /// Makes sure that the slot and the rows so far are still good, and returns the slot's place.
    pub fn look(&mut self) -> Result<Lsn, Error> {
        let confirmed = self.look_at_slot()?;
        // During a snapshot a review could wait for ever, behind a statement that waits for the snapshot's lock.
        if self.watch.is_some() && self.rows.position.scan.is_none() {
            self.review()?;
        }
        Ok(confirmed)
    }

    /// Also notes the slot's lag.
    fn look_at_slot(&mut self) -> Result<Lsn, Error> {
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
