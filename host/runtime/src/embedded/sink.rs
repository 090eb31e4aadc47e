//! A program's own sink.

use std::sync::Arc;
use std::sync::mpsc::{Sender, SyncSender};

use arrow_array::{RecordBatch, StringArray};
use arrow_schema::{DataType, Schema, SchemaRef};
use wasmill_api::{
    Batch, Connectors, DeclaredSink, Delivery, Environment, Factory, Fault, Field, Prepared, SinkAbilities, SinkConfig,
    SinkStep, SinkWriter, arrow_type, change,
};

use super::{BoxError, Config, Release, Slot};

/// Rows for your own code, for [`crate::JobFile::sink`]. A channel's [`Sender`] or [`SyncSender`] is one.
///
/// It gets each row at least once: after a crash, those since the last checkpoint come again.
pub trait Sink: Send + 'static {
    /// Takes rows, in the order of each key. While it blocks, the job is held back.
    ///
    /// # Errors
    /// Any error fails the run.
    fn write(&mut self, batch: RecordBatch) -> Result<(), BoxError>;

    /// Makes all that was written durable. No checkpoint completes without it.
    ///
    /// # Errors
    /// Any error fails the run.
    fn flush(&mut self) -> Result<(), BoxError> {
        Ok(())
    }
}

const GONE: &str = "its receiver has been dropped";

impl Sink for Sender<RecordBatch> {
    fn write(&mut self, batch: RecordBatch) -> Result<(), BoxError> {
        Ok(self.send(batch).map_err(|_| GONE)?)
    }
}

impl Sink for SyncSender<RecordBatch> {
    fn write(&mut self, batch: RecordBatch) -> Result<(), BoxError> {
        Ok(self.send(batch).map_err(|_| GONE)?)
    }
}

pub(super) type Registered = Slot<Box<dyn Sink>>;

pub(crate) fn register(connectors: &mut Connectors, name: &str, sink: Box<dyn Sink>) -> Arc<dyn Release> {
    let slot = Arc::new(Slot::new(name, sink));
    let own = slot.clone();
    connectors.sinks.push(Factory::new(name, &[], move |_, _| {
        let bound = own.clone();
        Ok(DeclaredSink::new(&own.name, Delivery::AtLeastOnce, move |_| Ok(Config(bound.clone()))))
    }));
    slot
}

impl SinkConfig for Config<Registered> {
    fn abilities(&self) -> SinkAbilities {
        SinkAbilities::default()
    }

    fn summary(&self, _: &[Field]) -> Vec<String> {
        vec![self.0.name.clone()]
    }

    fn open(&self, step: SinkStep<'_>, _: &Environment<'_>) -> Result<Arc<dyn wasmill_api::Sink>, Fault> {
        self.0.with(|_| Ok(()))?;
        let columns = step.schema.iter().map(|field| (&field.name, arrow_type(field.column_type)));
        let columns = columns.chain(step.spec.change_column.iter().map(|name| (name, DataType::Utf8)));
        let fields = Vec::from_iter(columns.map(|(name, data_type)| arrow_schema::Field::new(name, data_type, true)));
        let has_changes = step.spec.change_column.is_some();
        Ok(Arc::new(Writer { slot: self.0.clone(), schema: Arc::new(Schema::new(fields)), has_changes }))
    }
}

#[derive(Clone)]
struct Writer {
    slot: Arc<Registered>,
    schema: SchemaRef,
    has_changes: bool,
}

impl wasmill_api::Sink for Writer {
    fn writer(&self, _run: &str, _subtask: usize, _checkpoint: u64) -> Result<Box<dyn SinkWriter>, Fault> {
        Ok(Box::new(self.clone()))
    }
}

impl SinkWriter for Writer {
    fn write(&mut self, batch: &Batch) -> Result<(), Fault> {
        let mut columns = batch.columns.clone();
        if self.has_changes {
            let names = (0..batch.rows).map(|row| change::NAMES[usize::from(batch.change(row))]);
            columns.push(Arc::new(StringArray::from_iter_values(names)));
        }
        self.slot.with(|sink| sink.write(RecordBatch::try_new(self.schema.clone(), columns)?))
    }

    fn prepare(&mut self, _checkpoint: u64, _close: bool) -> Result<Prepared, Fault> {
        let slot = self.slot.clone();
        Ok(Prepared { sync: Some(Box::new(move || slot.with(|sink| sink.flush()))), ..Prepared::default() })
    }
}
