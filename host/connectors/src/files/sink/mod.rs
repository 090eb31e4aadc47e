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
use wasmill_api::{Clock, EarlierOutput, Environment, Fault, Helpers, Sink, SinkStep, SinkWriter, Start};
use wasmill_formats::{Compression, Container, SinkSchema, TextEncoder, Writer};

use super::{FileSink, Roll};
use crate::ObjectStores;
use folder::Folder;
use join::join_all;
use names::{Committed, Owner, Pending, Receipt};
use partition::Partitioner;
use writer::FileWriter;

/// The most that a file in an object store grows to, since its pieces are joined in memory.
const MAX_OBJECT_BYTES: u64 = 256 << 20;
/// Likewise without `roll`, when a file that is alone needs no pieces.
const MAX_UNROLLED_OBJECT_BYTES: u64 = 64 << 20;

struct Files {
    sink: Arc<Shared>,
    /// In a cluster, the hidden files that the next start removes. No lock keeps a stale worker out, so the
    /// check lists them: however late its start comes, it cannot remove a successor's.
    doomed: Mutex<Vec<String>>,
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
    Ok(match sink.folder.bucket.clone() {
        Some(bucket) => Arc::new(remote::Objects { sink, bucket, doomed: Mutex::default() }),
        None => Arc::new(Files { sink, doomed: Mutex::default() }),
    })
}

impl Files {
    fn check_earlier(&self, start: &Start<'_>) -> Result<(), Fault> {
        let folder = &self.sink.folder;
        let recovered = Receipt::read_all(start.recovered)?;
        commit::refuse_stranded(folder, &recovered)?;
        match start.earlier_output {
            EarlierOutput::Refuse => earlier::refuse(folder, start.run, &recovered),
            EarlierOutput::Keep | EarlierOutput::Delete => Ok(()),
        }
    }

    fn list_leftovers(&self, start: &Start<'_>) -> Result<Vec<String>, Fault> {
        let mut names = Vec::new();
        for (name, kind) in self.sink.folder.list("")? {
            names.extend((kind.is_file() && self.sink.is_leftover(&name, start)?).then_some(name));
        }
        Ok(names)
    }
}

impl Sink for Files {
    fn newest_commit(&self, run: &str) -> Result<Option<u64>, Fault> {
        let mut newest = None;
        earlier::walk(&self.sink.folder, |_, _, file| {
            newest = newest.max(self.sink.own_checkpoint(&file, run));
            Ok(())
        })?;
        Ok(newest)
    }

    fn check(&self, start: &Start<'_>) -> Result<(), Fault> {
        self.check_earlier(start)?;
        *self.doomed.lock() = self.list_leftovers(start)?;
        Ok(())
    }

    fn start(&self, start: &Start<'_>) -> Result<(), Fault> {
        self.check_earlier(start)?;
        let Shared { folder, owner, only_subtask, uncommitted, .. } = &*self.sink;
        folder.root.create().map_err(folder.fault("create", ""))?;
        let recovered = join_all(folder, Receipt::read_all(start.recovered)?)?;
        commit::warn_of_missing(folder, &commit::publish(folder, &recovered)?);
        let doomed =
            if only_subtask.is_some() { std::mem::take(&mut *self.doomed.lock()) } else { self.list_leftovers(start)? };
        doomed.iter().try_for_each(|name| folder.remove(name))?;
        uncommitted.lock().clear();
        if start.earlier_output == EarlierOutput::Delete {
            earlier::delete(folder, start.run, *owner)?;
        }
        Ok(())
    }

    fn writer(&self, run: &str, subtask: usize, _checkpoint: u64) -> Result<Box<dyn SinkWriter>, Fault> {
        Ok(Box::new(FileWriter::new(self.sink.clone(), run, subtask)?))
    }

    fn commit(&self, ready: &[String]) -> Result<(), Fault> {
        self.sink.commit(ready, |receipts| commit::publish(&self.sink.folder, receipts))
    }
}

impl Shared {
    /// Whether a start removes the file of this name, unless its checkpoint commits it. A hidden file of an unknown run
    /// may be that of a job with the same name, so it counts as earlier output.
    fn is_leftover(&self, name: &str, start: &Start<'_>) -> Result<bool, Fault> {
        let Some(file) = Pending::parse(name).filter(|file| file.owner == self.owner) else { return Ok(false) };
        if file.run.is_none_or(|run| run == start.run || start.earlier_runs.iter().any(|earlier| earlier == run)) {
            return Ok(self.only_subtask.is_none_or(|own| own == file.subtask));
        }
        match start.earlier_output {
            EarlierOutput::Refuse => Err(earlier::refusal(&self.folder)),
            choice => Ok(choice == EarlierOutput::Delete),
        }
    }

    fn own_checkpoint(&self, file: &Committed<'_>, run: &str) -> Option<u64> {
        (file.run == run && file.owner == self.owner).then_some(file.checkpoint)
    }

    /// `publish` returns the receipts whose file is under neither of its names.
    fn commit(
        &self,
        ready: &[String],
        publish: impl FnOnce(&[Receipt]) -> Result<Vec<&Receipt>, Fault>,
    ) -> Result<(), Fault> {
        let Self { folder, uncommitted, .. } = self;
        let receipts = Receipt::read_all(ready)?;
        // After any attempt, even a failed one, a missing file may be one that a reader has taken.
        let first_attempts: HashSet<String> = {
            let mut uncommitted = uncommitted.lock();
            receipts.iter().filter_map(|receipt| uncommitted.take(&receipt.pending)).collect()
        };
        let receipts = join_all(folder, receipts)?;
        match publish(&receipts)?.iter().find(|missing| first_attempts.contains(&missing.pending)) {
            None => Ok(()),
            Some(lost) => Err(Fault::lasting(format!(
                "{} was deleted before its commit, so its rows are lost. Leave the hidden files in a sink's folder \
                 alone, and run with --fresh to write everything again",
                folder.show(&lost.pending)
            ))),
        }
    }
}
