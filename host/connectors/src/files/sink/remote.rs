//! The file sink on an object store. A file is uploaded whole under its hidden name, and a commit
//! copies it to its real one within the store and then deletes it.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use wasmill_api::{EarlierOutput, Fault, Sink, SinkWriter, Start};

use super::join::join_all;
use super::names::{Committed, Receipt};
use super::writer::FileWriter;
use super::{Shared, commit, earlier};
use crate::objects::{Bucket, Entry, Trouble};

const MAX_AT_ONCE: usize = 16;

pub(super) struct Objects {
    pub sink: Arc<Shared>,
    pub bucket: Bucket,
    /// What the next start deletes. It is listed by the check, and so before this process claims the
    /// checkpoints: however late the start comes, it cannot delete what a successor has written.
    pub doomed: Mutex<Doomed>,
}

#[derive(Default)]
pub(super) struct Doomed {
    keys: Vec<String>,
    /// How many files of other jobs and steps stay.
    foreign: usize,
}

impl Objects {
    fn list(&self) -> Result<Vec<Entry>, Fault> {
        let key = self.bucket.key("");
        self.bucket.wait(|bucket| async move { bucket.list(&key).await }).map_err(self.sink.folder.fault("list", ""))
    }

    /// Returns the receipts whose file is under neither of its names.
    fn publish<'a>(&self, receipts: &'a [Receipt]) -> Result<Vec<&'a Receipt>, Fault> {
        // One writer's files in one partition appear in order.
        let mut lanes = BTreeMap::<_, Vec<_>>::new();
        for (index, Receipt { pending, name, bytes, .. }) in receipts.iter().enumerate() {
            let lane = (pending.rsplit_once('-').map(|(writer, _)| writer), name.rsplit_once('/').map(|(at, _)| at));
            lanes.entry(lane).or_default().push((index, self.bucket.key(pending), self.bucket.key(name), *bytes));
        }
        let lanes: Vec<_> = lanes.into_values().map(|lane| publish_lane(self.bucket.clone(), lane)).collect();
        let missing = self.bucket.wait(|_| all(lanes)).map_err(self.sink.folder.fault("commit to", ""))?;
        Ok(missing.into_iter().flatten().map(|index| &receipts[index]).collect())
    }
}

impl Sink for Objects {
    fn newest_commit(&self, run: &str) -> Result<Option<u64>, Fault> {
        let entries = self.list()?;
        let files = entries.iter().filter_map(|entry| Committed::at(self.bucket.name(&entry.key)));
        Ok(files.filter_map(|file| self.sink.own_checkpoint(&file, run)).max())
    }

    fn check(&self, start: &Start<'_>) -> Result<(), Fault> {
        let Shared { folder, owner, .. } = &*self.sink;
        let recovered = Receipt::read_all(start.recovered)?;
        commit::refuse_stranded(folder, &recovered)?;
        let entries = self.list()?;
        let names: HashSet<&str> = entries.iter().map(|entry| self.bucket.name(&entry.key)).collect();
        let mut doomed = Doomed::default();
        for name in &names {
            doomed.keys.extend(self.sink.is_leftover(name, start)?.then(|| self.bucket.key(name)));
        }
        let is_hidden = |it: &&Receipt| names.contains(&*it.pending) || names.contains(&*it.joined());
        let to_come = recovered.iter().filter(is_hidden).map(|receipt| &*receipt.name);
        for name in names.iter().copied().chain(to_come) {
            match (Committed::at(name).filter(|file| file.run != start.run), start.earlier_output) {
                (None, _) | (_, EarlierOutput::Keep) => {}
                (Some(_), EarlierOutput::Refuse) => return Err(earlier::refusal(folder)),
                (Some(file), EarlierOutput::Delete) if file.owner == *owner => doomed.keys.push(self.bucket.key(name)),
                (Some(_), EarlierOutput::Delete) => doomed.foreign += 1,
            }
        }
        *self.doomed.lock() = doomed;
        Ok(())
    }

    fn start(&self, start: &Start<'_>) -> Result<(), Fault> {
        let Shared { folder, uncommitted, .. } = &*self.sink;
        let recovered = join_all(folder, Receipt::read_all(start.recovered)?)?;
        commit::warn_of_missing(folder, &self.publish(&recovered)?);
        uncommitted.lock().clear();
        let Doomed { keys, foreign } = std::mem::take(&mut *self.doomed.lock());
        let deletions: Vec<_> = keys.into_iter().map(|key| delete(self.bucket.clone(), key)).collect();
        self.bucket.wait(|_| all(deletions)).map_err(folder.fault("remove files from", ""))?;
        earlier::warn_of_foreign(folder, foreign);
        Ok(())
    }

    fn writer(&self, run: &str, subtask: usize, _checkpoint: u64) -> Result<Box<dyn SinkWriter>, Fault> {
        Ok(Box::new(FileWriter::new(self.sink.clone(), run, subtask)?))
    }

    fn commit(&self, ready: &[String]) -> Result<(), Fault> {
        self.sink.commit(ready, |receipts| self.publish(receipts))
    }
}

async fn all<T, F: Future<Output = io::Result<T>>>(work: Vec<F>) -> io::Result<Vec<T>> {
    stream::iter(work).buffer_unordered(MAX_AT_ONCE).try_collect().await
}

async fn delete(bucket: Bucket, key: String) -> io::Result<()> {
    bucket.delete(&key).await
}

/// Takes each file's index, hidden key, real key and size. Returns the indexes of those that are missing.
async fn publish_lane(bucket: Bucket, files: Vec<(usize, String, String, u64)>) -> io::Result<Vec<usize>> {
    let mut missing = Vec::new();
    for (index, pending, name, bytes) in files {
        if !publish_file(&bucket, &pending, &name, bytes).await? {
            missing.push(index);
        }
    }
    Ok(missing)
}

/// Whether the file is there, whole. A second copy only writes the same bytes under the same name.
async fn publish_file(bucket: &Bucket, pending: &str, name: &str, bytes: u64) -> io::Result<bool> {
    // A copy that has failed may leave an empty object.
    let is_whole = |found: Option<Entry>| found.is_some_and(|found| found.bytes == bytes);
    let Some(found) = bucket.head(pending).await? else { return bucket.head(name).await.map(is_whole) };
    if found.bytes != bytes {
        let (hidden, found) = (bucket.name(pending), found.bytes);
        let reason = format!("{hidden} has {found} bytes, not {bytes}; put back a whole copy, or run with --fresh");
        return Err(Trouble::lasting(reason).into());
    }
    if let Err(error) = bucket.copy(pending, name, bytes).await {
        // A successor, or the process that this one replaces, may just have committed it.
        if error.kind() == io::ErrorKind::Other || bucket.head(pending).await?.is_some() {
            return Err(error);
        }
        return bucket.head(name).await.map(is_whole);
    }
    bucket.delete(pending).await.map(|()| true)
}
