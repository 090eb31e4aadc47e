//! Sinks: files, standard output and nowhere, and the way to Kafka's. `docs/sinks.md` states what each promises.

mod changes;
mod csv;
mod file;
mod records;
mod sieve;
mod stdout;
#[cfg(test)]
mod tests;

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;

use wasmill_api::{Batch, Clock, Fault, Sink, SinkWriter};
use wasmill_plan::{Changes, SinkConnector, Step, StepKind, Text};

use crate::kafka::{Connection, KafkaSink, Postbag};
use crate::objects::ObjectStores;
pub(crate) use changes::{Intake, Layout};
use file::{Files, Folder};
use stdout::Stdout;
pub use stdout::is_closed_pipe;

/// The one subtask that a sink stands for, where the others run on other machines.
#[derive(Clone)]
pub struct SinkShare {
    /// Which subtask.
    pub subtask: usize,
    /// Where a Kafka sink leaves its messages, if they are part of the task's own transaction.
    pub bag: Option<Arc<Postbag>>,
}

/// The sink of a step. `folder` is the job file's. It is cheap, and changes nothing on disk.
///
/// # Errors
/// A refusal, if the format cannot hold the columns, a partition is not valid or the path is a file.
pub fn sink(
    (job, step): (&str, &Step),
    share: Option<&SinkShare>,
    folder: &Path,
    stores: &ObjectStores,
    reveal: &dyn Fn(&Text) -> Result<String, Fault>,
    clock: Arc<dyn Clock>,
) -> Result<Arc<dyn Sink>, Fault> {
    let (StepKind::Sink(spec), [input]) = (&step.kind, &step.inputs[..]) else {
        return Err(Fault::refused(format!("step {} is not a sink with one input", step.name)));
    };
    let layout = |format| {
        let mut layout = Layout::new(&input.schema, spec.change_column.as_deref(), format)?;
        layout.retracts = input.changes == Changes::Retract;
        Ok::<_, Fault>(layout)
    };
    Ok(match &spec.connector {
        SinkConnector::Discard => Arc::new(Discard),
        SinkConnector::Stdout { format } => {
            let out = std::io::stdout();
            Arc::new(Stdout::new(layout(*format)?, out.is_terminal(), Box::new(out))?)
        }
        SinkConnector::Kafka(topic) => {
            let connection = Connection::new(&topic.client, folder, reveal)?;
            let registry =
                topic.registry.as_ref().map(|it| crate::avro::Registry::new(it, folder, reveal)).transpose()?;
            Arc::new(KafkaSink::new((job, step), share, (topic, spec.delivery), connection, registry, clock)?)
        }
        SinkConnector::File(files) => {
            let folder = Folder::new(folder, stores, &files.path, &reveal(&files.path)?)?;
            Files::new(
                (job, &step.name),
                share.map(|share| share.subtask),
                files,
                layout(files.format)?,
                folder,
                clock,
            )?
            .into_sink()
        }
    })
}

struct Discard;

impl Sink for Discard {
    fn writer(&self, _run: &str, _subtask: usize, _checkpoint: u64) -> Result<Box<dyn SinkWriter>, Fault> {
        Ok(Box::new(Self))
    }
}

impl SinkWriter for Discard {
    fn write(&mut self, _batch: &Batch) -> Result<(), Fault> {
        Ok(())
    }
}
