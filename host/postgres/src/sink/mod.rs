//! The Postgres sink. `docs/postgres-sink.md` states what it promises.
//!
//! Subtasks only fill [parcels](parcel), which the checkpoint keeps. Once that is complete, one connection writes them
//! in a transaction, together with a marker and the rows that the table has refused: see [ledger].

mod apply;
mod config;
mod earlier;
mod ledger;
mod parcel;
mod progress;
mod retry;
mod session;
mod table;
mod writer;

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use wasmill_api::parcel::{Busy, Position, Stager, newer_than};
use wasmill_api::{Clock, Environment, Fault, FaultKind, Outage, Sink, SinkStep, SinkWriter, Start, Storage, refusal};
use wasmill_formats::{Format, SinkSchema};

use self::config::Config;
pub use self::config::factory;
use self::earlier::Arrival;
use self::ledger::Marker;
use self::parcel::{Layout, Pending, Target};
use self::progress::Progress;
use self::session::Session;
use self::table::{Table, creation_hint};
use self::writer::Writer;
use crate::connection::{Connection, Error};

struct TableSink {
    shared: Arc<Shared>,
    input: Arc<Input>,
}

/// The columns that arrive.
struct Input {
    schema: SinkSchema,
    layout: Layout,
    /// Where each of the layout's columns is in `schema`.
    order: Vec<usize>,
}

/// What outlasts a swap of the sink's columns.
struct Shared {
    job: String,
    step: String,
    /// See [`Target::sink`].
    name: String,
    /// As the job spells it.
    table_name: String,
    /// As of the last check.
    table: Mutex<Option<Arc<Table>>>,
    clock: Arc<dyn Clock>,
    storage: OnceLock<Arc<dyn Storage>>,
    outage: Outage,
    session: Mutex<Session>,
    committing: Arc<Busy>,
    progress: Mutex<Progress>,
}

impl Input {
    fn of(step: SinkStep<'_>) -> Result<Arc<Self>, Fault> {
        let config: &Config = step.spec.connector.get().ok_or_else(|| Fault::refused("it is not a Postgres sink"))?;
        let schema = SinkSchema::new(step, Format::JSONL)?;
        if schema.schema.is_empty() {
            return Err(Fault::refused("a row of a table needs at least one column; name one in `select`"));
        }
        let rest = (0..schema.schema.len()).filter(|at| !config.key.contains(at));
        let order = Vec::from_iter(config.key.iter().copied().chain(rest));
        let columns = order.iter().map(|&at| schema.schema[at].clone()).collect();
        Ok(Arc::new(Self { layout: Layout { columns, key: config.key.len() }, schema, order }))
    }
}

impl TableSink {
    fn open(config: &Config, step: SinkStep<'_>, environment: &Environment<'_>) -> Result<Self, Fault> {
        let (server, outage) = (config.url.server(environment.folder, environment.reveal)?, Outage::default());
        let shared = Shared {
            job: environment.job.into(),
            step: step.name.into(),
            name: environment.share.map_or(step.name.into(), |share| format!("{}.{}", step.name, share.subtask)),
            table_name: config.table.clone(),
            table: Mutex::default(),
            clock: environment.clock.clone(),
            storage: OnceLock::new(),
            session: Session::new(server.clone(), outage.clone()).into(),
            outage,
            committing: Arc::default(),
            progress: Mutex::default(),
        };
        let sink = Self { shared: Arc::new(shared), input: Input::of(step)? };
        // A task of a cluster has had the job checked.
        if environment.share.is_none() {
            Session::new(server, Outage::default()).once(|connection, _| sink.check_table(connection))?;
        }
        Ok(sink)
    }

    fn arrival<'a>(&'a self, table: &'a Table, target: &'a Target, start: &Start<'_>) -> Arrival<'a> {
        let (job, is_changelog) = (&self.shared.job, self.input.layout.key > 0);
        Arrival { table, target, job, is_changelog, choice: start.earlier_output }
    }

    fn check_table(&self, connection: &mut Connection) -> Result<(), Error> {
        let (name, layout) = (&self.shared.table_name, &self.input.layout);
        let table = Table::read(connection, name).map_err(|error| {
            let key = Vec::from_iter(layout.columns[..layout.key].iter().map(|field| field.name.clone()));
            let hint = creation_hint(&error.message, name, &layout.columns, &key);
            hint.map_or(error.clone(), |hint| Error::lasting(format!("{error}\n{hint}")))
        })?;
        table.check(connection, layout)?;
        *self.shared.table.lock() = Some(Arc::new(table));
        Ok(())
    }
}

impl Shared {
    fn table(&self) -> Result<Arc<Table>, Fault> {
        self.table.lock().clone().ok_or_else(|| Fault::lasting("the sink has not checked its table"))
    }

    fn storage(&self) -> Result<&Arc<dyn Storage>, Fault> {
        self.storage.get().ok_or_else(|| Fault::lasting("the sink has no storage for its pending output"))
    }

    fn target(&self, run: &str, table: &Table) -> Target {
        Target { run: run.into(), sink: self.name.clone(), table: table.relation.name.clone() }
    }

    fn commit(&self, session: &mut Session, table: &Table, pending: &Pending) -> Result<Marker, Fault> {
        session.commit(table, pending, &**self.storage()?).map_err(|fault| match fault.kind {
            FaultKind::Passing => fault,
            _ => Fault::lasting(format!(
                "{fault}\nThe checkpoint keeps this output. Put that right and run the job again, or pass \
                 `--drop-state {}` to let all of it go.",
                self.step
            )),
        })
    }

    /// Tells the writers of a commit of their own, and fetches what they are to report next.
    fn announce(&self, session: &mut Session, table: &Table, pending: &Pending, marker: Marker) -> Result<(), Fault> {
        let (mut after, target) = (self.progress.lock().wanted_page(marker), &pending.target);
        if let Some(read) = after {
            let may_wait = |session: &mut Session| {
                session.patiently(|connection, _| retry::may_wait(connection, table, target, read))
            };
            if may_wait(session)? {
                session.mend(table, target, read)?;
                if may_wait(session)? && self.progress.lock().waits(!pending.receipts.is_empty()) {
                    after = None;
                }
            }
        }
        let fetch = |after| session.patiently(|connection, _| table.ledger.page(connection, target, after));
        let page = after.map(fetch).transpose()?;
        let through = pending.receipts.last().map(|receipt| receipt.position.checkpoint);
        if self.progress.lock().note_commit(through, marker, page) {
            let (step, place) = (&self.step, &table.ledger.refused);
            tracing::warn!(
                "rows that the table has refused wait in {place}, and go to `{step}.errors` when the job resumes"
            );
        }
        Ok(())
    }
}

impl Sink for TableSink {
    fn attach(&self, storage: &Arc<dyn Storage>) {
        self.shared.storage.get_or_init(|| storage.clone());
    }

    fn successor(&self, step: SinkStep<'_>) -> Option<Result<Arc<dyn Sink>, Fault>> {
        Some(Input::of(step).and_then(|input| {
            let sink = Self { shared: self.shared.clone(), input };
            self.shared.session.lock().patiently(|connection, _| sink.check_table(connection))?;
            Ok(Arc::new(sink) as _)
        }))
    }

    fn newest_commit(&self, run: &str) -> Result<Option<u64>, Fault> {
        let (shared, table) = (&*self.shared, self.shared.table()?);
        let marker =
            shared.session.lock().patiently(|connection, _| table.ledger.peek(connection, &shared.target(run, &table)));
        Ok(marker.map_err(refusal)?.map(|marker| marker.position.checkpoint))
    }

    fn check(&self, start: &Start<'_>) -> Result<(), Fault> {
        let recovered = Pending::read_all(start.recovered)?;
        let checked = self.shared.session.lock().patiently(|connection, _| {
            self.check_table(connection)?;
            let table = self.shared.table().map_err(|fault| Error::lasting(fault.message))?;
            let (own, mut unfinished) = (self.shared.target(start.run, &table), Vec::new());
            for Pending { target, receipts, .. } in &recovered {
                let ledger = Table::read(connection, &target.table)?.ledger;
                let Some(marker) = ledger.peek(connection, target)? else {
                    return Err(Error::lasting(format!(
                        "the checkpoint holds output for {}, and the marker that says whether it was committed is \
                         missing from {}. It has been deleted, or this is another database. If the table has that \
                         output, pass `--drop-state {}`. To write it, perhaps again, first run: {};",
                        target.table,
                        ledger.markers,
                        self.shared.step,
                        ledger.first_marker(target, 0)
                    )));
                };
                if target.table == own.table && newer_than(Some(marker.position), receipts).next().is_some() {
                    unfinished.push(&*target.run);
                }
            }
            self.arrival(&table, &own, start).check(connection, &unfinished)
        });
        checked.map_err(refusal)
    }

    fn start(&self, start: &Start<'_>) -> Result<(), Fault> {
        let (shared, table) = (&*self.shared, self.shared.table()?);
        let (session, own) = (&mut *shared.session.lock(), Pending::empty(shared.target(start.run, &table)));
        // A new run first finishes what the runs before it left, each under its own marker.
        for pending in Pending::read_all(start.recovered)? {
            let table = session.patiently(|connection, _| {
                pending.target.evict(connection, None)?;
                Table::read(connection, &pending.target.table)
            })?;
            let marker = shared.commit(session, &table, &pending)?;
            let page = |connection: &mut Connection, _| table.ledger.page(connection, &pending.target, 0);
            if pending.target != own.target && marker.refused > 0 && !session.patiently(page)?.is_empty() {
                let (run, place) = (&pending.target.run, &table.ledger.refused);
                tracing::warn!(
                    "{} has refused rows of the earlier run {run}, which stay in {place}",
                    table.relation.name
                );
            }
        }
        let now = shared.clock.now_micros();
        let must_clear = session.patiently(|connection, _| {
            own.target.evict(connection, None)?;
            self.arrival(&table, &own.target, start).enrol(connection, Position::next_writer(None, now))
        })?;
        let marker = shared.commit(session, &table, &own)?;
        if marker.refused > 0 {
            session.mend(&table, &own.target, 0)?;
        }
        *shared.progress.lock() = Progress::new(Position::next_writer(Some(marker.position), now), must_clear);
        shared.announce(session, &table, &own, marker)
    }

    fn outage(&self) -> Option<String> {
        self.shared.outage.reason()
    }

    fn writer(&self, run: &str, subtask: usize, _checkpoint: u64) -> Result<Box<dyn SinkWriter>, Fault> {
        let (shared, input, table) = (self.shared.clone(), self.input.clone(), self.shared.table()?);
        let (natives, target) = (table.natives(&input.layout), shared.target(run, &table));
        let stager = Stager::new(shared.storage()?.clone(), run, subtask);
        Ok(Box::new(Writer::new(shared, input, natives, target, stager)))
    }

    fn commit(&self, ready: &[String]) -> Result<(), Fault> {
        let (shared, table, all) = (&*self.shared, self.shared.table()?, Pending::read_all(ready)?);
        let session = &mut *shared.session.lock();
        let _work = shared.committing.begin();
        all.iter().try_for_each(|pending| {
            let marker = shared.commit(session, &table, pending)?;
            shared.announce(session, &table, pending, marker)
        })
    }
}
