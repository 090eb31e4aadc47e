//! The file sink. Rows go to hidden files in the sink's folder; a checkpoint stores a receipt for
//! each, and once it is complete a rename publishes them.

mod commit;
pub(crate) mod config;
mod earlier;
pub(crate) mod folder;
mod join;
mod names;
mod part;
mod partition;
mod remote;
mod uploads;
mod writer;

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use wasmill_api::{Clock, Environment, Fault, Helpers, Sink, SinkStep, SinkWriter, Start};
use wasmill_formats::{Compression, Container, SinkSchema, TextEncoder, Writer};

use super::{FileSink, Roll};
use crate::ObjectStores;
use earlier::Doomed;
use folder::Folder;
use join::join_all;
use names::{Committed, Owner, Receipt};
use partition::Partitioner;
use writer::FileWriter;

/// The most that a file in an object store grows to, since its pieces are joined in memory.
const MAX_OBJECT_BYTES: u64 = 256 << 20;
/// Likewise without `roll`, when a file that is alone needs no pieces.
const MAX_UNROLLED_OBJECT_BYTES: u64 = 64 << 20;

struct Files {
    sink: Arc<Shared>,
    /// What the next start removes. In a cluster or an object store no lock keeps a stale process out, so there the
    /// check lists it, before the checkpoints are claimed: however late the start comes, it spares a successor's files.
    doomed: Mutex<Doomed>,
}

/// What the subtasks of one sink have in common.
struct Shared {
    folder: Folder,
    owner: Owner,
    /// Present if the other subtasks run elsewhere, and so their hidden files are not for this one to remove.
    only_subtask: Option<usize>,
    layout: SinkSchema,
    encoding: Encoding,
    extension: String,
    roll: Option<Roll>,
    /// A file ends once it is this large.
    limit_bytes: u64,
    /// A file grows in place after a seal, and not by a piece. One with a footer or an object cannot, and in a cluster a
    /// stale worker could append to what its successor has committed.
    appends: bool,
    partitioner: Partitioner,
    clock: Arc<dyn Clock>,
    helpers: Helpers,
    /// The hidden names of files that are ready, and known not to have been committed.
    uncommitted: Mutex<HashSet<String>>,
}

enum Encoding {
    Text(Arc<dyn TextEncoder>, Option<Compression>),
    Container(Box<dyn Container>),
}

fn open(spec: &FileSink, step: SinkStep<'_>, environment: &Environment<'_>) -> Result<Arc<dyn Sink>, Fault> {
    let &Environment { job, folder, reveal, object_store, share, .. } = environment;
    let folder = Folder::new(folder, &ObjectStores::new(object_store, reveal)?, &spec.path, &reveal(&spec.path)?)?;
    let (layout, only_subtask) = (SinkSchema::new(step, spec.format)?, share.map(|share| share.subtask));
    let encoding = match spec.format.writer {
        Some(Writer::Text(encoder)) => Encoding::Text(encoder(&layout).into(), spec.compression),
        Some(Writer::Container(container, _)) => {
            Encoding::Container(container(&layout, spec.compression, &environment.helpers)?)
        }
        None => return Err(Fault::refused(format!("files cannot be written as `{}`", spec.format.name))),
    };
    let most_bytes = match (&folder.bucket, spec.roll) {
        (None, _) => u64::MAX,
        (Some(_), None) => MAX_UNROLLED_OBJECT_BYTES,
        (Some(_), Some(_)) => MAX_OBJECT_BYTES,
    };
    let sink = Arc::new(Shared {
        limit_bytes: spec.roll.and_then(|roll| roll.size_bytes).unwrap_or(u64::MAX).min(most_bytes),
        appends: spec.format.footer().is_none() && folder.bucket.is_none() && only_subtask.is_none(),
        folder,
        owner: Owner::new(job, step.name),
        only_subtask,
        encoding,
        extension: names::extension(spec.format, spec.compression),
        roll: spec.roll,
        partitioner: Partitioner::new(&spec.partition_by, &layout.schema)?,
        layout,
        clock: environment.clock.clone(),
        helpers: environment.helpers.clone(),
        uncommitted: Mutex::default(),
    });
    Ok(Arc::new(Files { sink, doomed: Mutex::default() }))
}

impl Files {
    /// Returns the receipts whose file is under neither of its names.
    fn publish<'a>(&self, receipts: &'a [Receipt]) -> Result<Vec<&'a Receipt>, Fault> {
        let folder = &self.sink.folder;
        match &folder.bucket {
            Some(bucket) => remote::publish(bucket, receipts).map_err(folder.fault("commit to", "")),
            None => commit::publish(folder, receipts),
        }
    }
}

impl Sink for Files {
    fn newest_commit(&self, run: &str) -> Result<Option<u64>, Fault> {
        let mut newest = None;
        self.sink.folder.walk(true, |name| {
            let own = Committed::at(name).filter(|file| file.run == run && file.owner == self.sink.owner);
            newest = newest.max(own.map(|file| file.checkpoint));
            Ok(())
        })?;
        Ok(newest)
    }

    fn check(&self, start: &Start<'_>) -> Result<(), Fault> {
        self.sink.survey(start).map(|doomed| *self.doomed.lock() = doomed)
    }

    fn start(&self, start: &Start<'_>) -> Result<(), Fault> {
        let Shared { folder, only_subtask, uncommitted, .. } = &*self.sink;
        if folder.bucket.is_none() {
            let found_now = self.sink.survey(start)?;
            if only_subtask.is_none() {
                *self.doomed.lock() = found_now;
            }
            folder.root.create().map_err(folder.fault("create", ""))?;
        }
        let recovered = join_all(folder, Receipt::read_all(start.recovered)?)?;
        commit::warn_of_missing(folder, &self.publish(&recovered)?);
        uncommitted.lock().clear();
        let Doomed { names, foreign } = std::mem::take(&mut *self.doomed.lock());
        folder.remove_all(&names)?;
        if foreign > 0 {
            tracing::warn!("kept {foreign} of the files in {}, which another job or step wrote", folder.show(""));
        }
        Ok(())
    }

    fn writer(&self, run: &str, subtask: usize, _checkpoint: u64) -> Result<Box<dyn SinkWriter>, Fault> {
        Ok(Box::new(FileWriter::new(self.sink.clone(), run, subtask)?))
    }

    fn commit(&self, ready: &[String]) -> Result<(), Fault> {
        let Shared { folder, uncommitted, .. } = &*self.sink;
        let receipts = Receipt::read_all(ready)?;
        // After any attempt, even a failed one, a missing file may be one that a reader has taken.
        let first_attempts: HashSet<String> = {
            let mut uncommitted = uncommitted.lock();
            receipts.iter().filter_map(|receipt| uncommitted.take(&receipt.pending)).collect()
        };
        let receipts = join_all(folder, receipts)?;
        match self.publish(&receipts)?.iter().find(|missing| first_attempts.contains(&missing.pending)) {
            None => Ok(()),
            Some(lost) => Err(Fault::lasting(format!(
                "{} was deleted before its commit, so its rows are lost. Leave the hidden files in a sink's folder \
                 alone, and run with --fresh to write everything again",
                folder.show(&lost.pending)
            ))),
        }
    }
}
