//! Sends rows to a service, at least once. Checkpoints hold the requests that have no answer, so none waits for one.

mod config;
mod courier;
mod ledger;
mod parcel;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::JoinSet;
use wasmill_api::text::{Cells, JsonRows};
use wasmill_api::{Batch, Environment, Fault, Prepared, Reject, Room, Sink, SinkStep, SinkWriter, Start, Verdicts};
use wasmill_formats::{Format, Intake, SinkSchema};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use self::config::Config;
pub(crate) use self::config::factory;
use self::courier::Courier;
use self::ledger::Line;
use self::parcel::Stored;
use crate::client::Service;
use crate::runtime::runtime;

/// A full writer looks this often for a barrier that is held up behind its rows.
const FULL: Room = Room::Full(Some(Duration::from_millis(20)));

#[derive(Clone)]
struct HttpSink {
    name: String,
    courier: Arc<Courier>,
    /// Dropping it ends the requests that are under way.
    running: Arc<Mutex<JoinSet<()>>>,
    /// The subtask that restored requests go to.
    heir: usize,
    layout: Arc<SinkSchema>,
    ordered_by: Option<Vec<usize>>,
}

impl HttpSink {
    fn new(config: &Config, step: SinkStep<'_>, environment: &Environment<'_>) -> Result<Self, Fault> {
        let service = Service::new(&config.target, config.method(), config.timeout, environment)?;
        Ok(Self {
            name: step.name.into(),
            courier: Arc::new(Courier { config: config.clone(), service, ledger: Mutex::default() }),
            running: Arc::default(),
            heir: environment.share.map_or(0, |share| share.subtask),
            layout: Arc::new(SinkSchema::new(step, Format::JSONL)?),
            ordered_by: config.ordered_by.clone(),
        })
    }
}

fn parse(recovered: &[String]) -> Result<Vec<Stored>, Fault> {
    let stored = recovered.iter().map(|text| Stored::parse(text)).collect::<Option<_>>();
    stored.ok_or_else(|| Fault::refused("the checkpoint holds output that is not an HTTP sink's"))
}

impl Sink for HttpSink {
    fn successor(&self, step: SinkStep<'_>) -> Option<Result<Arc<dyn Sink>, Fault>> {
        let config = step.spec.connector.get::<Config>()?;
        let key = |sink: &Self| {
            sink.ordered_by.as_ref().map(|key| Vec::from_iter(key.iter().map(|&at| sink.layout.schema[at].clone())))
        };
        Some(SinkSchema::new(step, Format::JSONL).and_then(|layout| {
            let next = Self { layout: Arc::new(layout), ordered_by: config.ordered_by.clone(), ..self.clone() };
            if key(&next) != key(self) {
                return Err(Fault::refused(
                    "the key that orders its requests would change; make this change at a restart",
                ));
            }
            Ok(Arc::new(next) as _)
        }))
    }

    fn check(&self, start: &Start<'_>) -> Result<(), Fault> {
        parse(start.recovered).map(drop)
    }

    fn start(&self, start: &Start<'_>) -> Result<(), Fault> {
        let (config, mut running) = (&self.courier.config, self.running.lock());
        *running = JoinSet::new();
        let (senders, lanes) = (0..config.lanes().0).map(|_| unbounded_channel()).unzip();
        let (salt, mut ledger) = (format!("{} {}", start.run, self.name), self.courier.ledger.lock());
        ledger.reset(config.concurrency, config.most_rows(), xxh3_128(salt.as_bytes()), senders);
        let strays = ledger.restore(parse(start.recovered)?, self.heir);
        running.spawn_on(self.courier.clone().run(strays, lanes), runtime()?.handle());
        Ok(())
    }

    fn resumes_from(&self, checkpoint: u64) {
        self.courier.ledger.lock().origin = checkpoint;
    }

    fn release(&self) {
        self.running.lock().abort_all();
    }

    fn outage(&self) -> Option<String> {
        self.courier.ledger.lock().failing.values().next().cloned()
    }

    fn writer(&self, _run: &str, subtask: usize, _checkpoint: u64) -> Result<Box<dyn SinkWriter>, Fault> {
        let (intake, json) = (Intake::new(&self.layout), JsonRows::new(&self.layout.schema));
        Ok(Box::new(Writer { sink: self.clone(), subtask, intake, json }))
    }
}

struct Writer {
    sink: HttpSink,
    subtask: usize,
    intake: Intake,
    json: JsonRows,
}

impl SinkWriter for Writer {
    fn write(&mut self, batch: &Batch) -> Result<(), Fault> {
        let HttpSink { courier, layout, ordered_by, .. } = &self.sink;
        let (batch, lanes) = (self.intake.accept(batch)?, courier.config.lanes().0 as u64);
        let cells = |&at: &usize| Cells::new(layout.schema[at].column_type, &batch.columns[at]);
        let (json, key_cells) =
            (self.json.bind(&batch.columns), Vec::from_iter(ordered_by.iter().flatten().map(cells)));
        let (mut text, mut key) = (Vec::with_capacity(2 * batch.bytes()), Vec::new());
        let spell = |row| {
            let start = text.len();
            json.push(row, &mut text);
            text.push(b'\n');
            key.clear();
            key_cells.iter().for_each(|cells| cells.push_json(row, &mut key));
            (start..text.len(), xxh3_128(&text[start..]), (xxh3_64(&key) % lanes) as usize)
        };
        let spelled: Vec<_> = (0..batch.rows).map(spell).collect();
        let lines = spelled.into_iter().map(|(range, digest, lane)| Line { text: &text[range], digest, lane });
        courier.ledger.lock().add(self.subtask, lines, ordered_by.is_some());
        Ok(())
    }

    fn room(&mut self, _waker: &Waker) -> Result<Room, Fault> {
        Ok(if self.sink.courier.ledger.lock().is_full(self.subtask) { FULL } else { Room::Free })
    }

    fn verdicts(&self) -> Verdicts {
        self.sink.courier.ledger.lock().verdicts(self.subtask)
    }

    fn take_verdicts(&mut self, waker: &Waker) -> (Vec<Reject>, u64) {
        self.sink.courier.ledger.lock().take_verdicts(self.subtask, waker)
    }

    fn fault(&self) -> Option<Fault> {
        self.sink.courier.ledger.lock().fault.clone()
    }

    fn prepare(&mut self, _checkpoint: u64, close: bool) -> Result<Prepared, Fault> {
        Ok(Prepared { open: self.sink.courier.ledger.lock().store(self.subtask, close), ..Prepared::default() })
    }
}
