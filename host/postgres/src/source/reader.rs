//! The source as the engine sees it: one split, whose batches come from a session's thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use wasmill_api::{Fault, Lag, Read, Source, SplitReader, SplitState, refusal};

use super::link::{Confirmation, Link, Progress};
use super::output::locate;
use super::pgoutput::Lsn;
use super::position::{Position, Scan};
use super::slot::{self, Slot};
use super::{Reading, session};
use crate::connection::{Blame, Error, Interrupter};

/// How long the end of a job waits for the server to be told of its last checkpoint.
const LAST_WORD: Duration = Duration::from_secs(1);

/// Making a slot takes longer only behind an open transaction.
const SLOT_PATIENCE: Duration = Duration::from_secs(3);

pub struct TableSource {
    reading: Arc<Reading>,
    /// At a first start, it may use a slot that exists.
    may_take_slot: AtomicBool,
    progress: Arc<Progress>,
}

impl TableSource {
    pub(super) fn new(reading: Reading, may_take_slot: bool, progress: Arc<Progress>) -> Self {
        Self { reading: Arc::new(reading), may_take_slot: may_take_slot.into(), progress }
    }

    fn split(&self) -> &str {
        &self.reading.selection.relation.name
    }

    fn start(&self) -> Position {
        Position { scan: self.reading.snapshot.then(Scan::default), ..Position::default() }
    }

    /// Without a snapshot, where the job starts in a slot that an earlier run has left.
    fn first_place(&self) -> Result<Lsn, Error> {
        if self.reading.snapshot || self.reading.adopts_slot {
            return Ok(Lsn::default());
        }
        let end = self.reading.server.connect()?.query("SELECT pg_current_wal_flush_lsn()")?;
        Ok(end.first().and_then(|row| row.number(0)).unwrap_or_default())
    }

    /// Reading another job's slot would take changes from it for good.
    fn check_unused(&self, slot: &Slot) -> Result<(), Error> {
        if self.may_take_slot.load(Relaxed) || slot.state(&mut self.reading.server.connect()?)?.is_none() {
            return Ok(());
        }
        Err(Error::lasting(format!(
            "the replication slot `{}` exists, but this job has no state that goes with it. If it is another job's, give \
             this source a `slot` of its own. To take it over, pass --fresh, or drop it: {}",
            slot.name,
            slot.drop_statement()
        )))
    }

    /// Finds out before anything has changed what the session would.
    fn check_resumable(&self, slot: &Slot, position: &Position) -> Result<(), Error> {
        let Some(origin) = position.origin else { return Ok(()) };
        slot::check_system(&mut self.reading.server.connect_for_replication()?, origin)?;
        slot.verify(&mut self.reading.server.connect()?, self.split(), origin, position).map(drop)
    }
}

impl Source for TableSource {
    fn start_over(&self) {
        self.may_take_slot.store(true, Relaxed);
    }

    fn begin(&self, mut splits: Vec<SplitState>) -> Result<Vec<SplitState>, Fault> {
        self.progress.confirmation.lock().due = Lsn::default();
        let (slot, refused) = (self.reading.slot.as_ref(), |error: Error| refusal(error.into()));
        let Some(own) = splits.iter().find(|split| split.name == self.split()) else {
            slot.map_or(Ok(()), |slot| self.check_unused(slot)).map_err(refused)?;
            let position = Some(Position { lsn: self.first_place().map_err(refused)?, ..self.start() }.encode());
            splits.push(SplitState { name: self.split().into(), position, finished: false, greatest_time: i64::MIN });
            return Ok(splits);
        };
        if let Some(mut position) =
            own.position.as_deref().filter(|_| !own.finished).map(Position::decode).transpose()?
        {
            self.reading.selection.adopt(&mut position)?;
            // The session waits for a server that is away.
            match slot.map(|slot| self.check_resumable(slot, &position)) {
                Some(Err(error)) if !matches!(error.blame, Blame::Passing) => return Err(refused(error)),
                _ => {}
            }
        }
        Ok(splits)
    }

    fn splits(&self, _parallelism: usize, _known: &[&str]) -> Result<Vec<String>, Fault> {
        Ok(vec![self.split().into()])
    }

    fn open(&self, split: &str, position: Option<&[u8]>, waker: &Waker) -> Result<Box<dyn SplitReader>, Fault> {
        if split != self.split() {
            return Err(Fault::lasting(format!("the job's state is of {split}; start over with --fresh")));
        }
        let mut position = position.map_or_else(|| Ok(self.start()), Position::decode)?;
        self.reading.selection.adopt(&mut position)?;
        let (progress, waker) = (self.progress.clone(), waker.clone());
        let link = Link { state: Mutex::default(), changed: Condvar::new(), wanted: 1.into(), waker, progress };
        let (reading, link) = (self.reading.clone(), Arc::new(link));
        Ok(Box::new(Reader { reading, link, position, has_started: false, lag: Lag::default() }))
    }

    fn prefetches(&self) -> bool {
        true
    }

    fn outage(&self) -> Option<String> {
        if self.progress.making_slot.lock().is_some_and(|since| since.elapsed() > SLOT_PATIENCE) {
            let server = &self.reading.server;
            return Some(format!("{server} makes a replication slot only once its open transactions have ended"));
        }
        self.progress.outage.reason()
    }

    fn checkpointed(&self, splits: &mut dyn Iterator<Item = SplitState>, is_last: bool) {
        let mut own = splits.filter(|split| split.name == self.split());
        let Some(position) = own.find_map(|split| Position::decode(&split.position?).ok()) else { return };
        let mut confirmation = self.progress.confirmation.lock();
        confirmation.due = position.lsn;
        if is_last {
            let is_untold = |it: &mut Confirmation| it.sent.is_some_and(|sent| sent < it.due);
            self.progress.confirmed.wait_while_for(&mut confirmation, is_untold, LAST_WORD);
        }
    }
}

struct Reader {
    reading: Arc<Reading>,
    link: Arc<Link>,
    position: Position,
    has_started: bool,
    lag: Lag,
}

impl Reader {
    fn start(&self) -> Result<(), Fault> {
        let (reading, link, position) = (self.reading.clone(), self.link.clone(), self.position.clone());
        let work = move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| session::run(&reading, &link, position)));
            link.state.lock().end = Some(outcome.unwrap_or_else(|_| Err(Fault::lasting("its thread has panicked"))));
            link.waker.wake_by_ref();
        };
        let started = thread::Builder::new().name("postgres-source".into()).spawn(work);
        started.map(drop).map_err(|error| Fault::io("cannot start a thread", &error))
    }
}

impl SplitReader for Reader {
    fn read(&mut self, max_rows: usize) -> Result<Read, Fault> {
        self.link.wanted.store(max_rows.max(1), Relaxed);
        if !std::mem::replace(&mut self.has_started, true) {
            self.start()?;
        }
        let mut state = self.link.state.lock();
        let mut rows = None;
        while rows.is_none()
            && let Some(piece) = state.pieces.pop_front()
        {
            let is_empty = piece.is_empty();
            (rows, self.position) = ((!is_empty).then_some(Read::Rows(piece.batch, piece.rejects)), piece.position);
            self.link.changed.notify_all();
        }
        let has_caught_up = self.position.scan.is_none() && state.first_end.is_some_and(|end| self.position.lsn >= end);
        let is_served = self.link.progress.outage.reason().is_none();
        let is_at_end = has_caught_up && is_served && self.position.changes == 0;
        self.lag = Lag {
            has_caught_up,
            is_backlog: !has_caught_up,
            is_at_end,
            slot_bytes: state.slot_bytes,
            ..Lag::default()
        };
        match (rows, &state.end) {
            (Some(rows), _) => Ok(rows),
            (None, Some(end)) => end.clone().map(|()| Read::End),
            (None, None) if self.position.scan.is_some() && is_served => Ok(Read::Fetching),
            (None, None) => Ok(Read::Pending(None)),
        }
    }

    fn position(&self) -> Vec<u8> {
        self.position.encode()
    }

    fn locate(&self, _row: usize) -> String {
        locate(&self.reading.selection.relation.name, &self.position)
    }

    fn lag(&self) -> Option<Lag> {
        Some(self.lag)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut state = self.link.state.lock();
        state.is_closed = true;
        state.interrupters.iter().for_each(Interrupter::interrupt);
        self.link.changed.notify_all();
    }
}
