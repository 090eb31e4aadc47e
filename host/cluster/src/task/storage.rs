//! A task's checkpoints, each of which counts only once a transaction has committed a pointer to it.
//!
//! Any owner may upload files, under names that carry its epoch. Only the manifest that the committed pointer
//! names exists for the engine, so a stale owner's are never read.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmill_api::{Fault, Storage};
use wasmill_checkpoint::{Committer, Outline, is_stored_name};

use super::attempt::{Attempt, BytesRead};
use crate::standby::Standby;
use crate::task_id::{MANIFESTS, ManifestId};

/// The task's folder in the store, behind the worker's own copies.
pub(super) struct TaskStorage {
    attempt: Arc<Attempt>,
    store: Arc<dyn Storage>,
    standby: Option<Standby>,
    /// The manifest that the pointer names.
    current: Mutex<Option<ManifestId>>,
    read: BytesRead,
}

impl TaskStorage {
    pub fn new(attempt: Arc<Attempt>) -> Self {
        Self {
            store: attempt.cx.store_of(&attempt.task),
            standby: attempt.cx.standby_of(&attempt.task),
            current: Mutex::new(attempt.inherited.manifest),
            attempt,
            read: BytesRead::default(),
        }
    }
}

impl Committer for TaskStorage {
    fn newest(&self) -> Option<(u64, String)> {
        self.current.lock().map(|manifest| (manifest.number, manifest.file()))
    }

    fn commit(&self, number: u64, parts: Vec<Bytes>) -> Result<(), Fault> {
        let (manifest, outline) =
            (ManifestId { number, epoch: self.attempt.epoch }, Outline::read(&parts.concat(), number)?);
        let current = *self.current.lock();
        // Listed before the commit, these cannot be a successor's.
        let superseded = match current {
            Some(own) if own.epoch == self.attempt.epoch => vec![own.file()],
            _ => self.store.list(MANIFESTS)?.into_iter().filter(|name| is_stored_name(name)).collect(),
        };
        self.store.create(&manifest.file(), parts)?;
        self.attempt.commit(number, outline, &self.read)?;
        *self.current.lock() = Some(manifest);
        if let Err(fault) = superseded.iter().try_for_each(|name| self.store.delete(name)) {
            tracing::warn!("cannot delete an old manifest, which stays for now: {fault}");
        }
        Ok(())
    }
}

impl Storage for TaskStorage {
    fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<bool, Fault> {
        self.standby.iter().for_each(|standby| standby.keep(name, &parts));
        self.store.create(name, parts)
    }

    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>, Fault> {
        let (counter, bytes) = match self.standby.as_ref().and_then(|standby| standby.read(name, range.clone())) {
            Some(copy) => (&self.read.standby, Some(copy)),
            None => (&self.read.store, self.store.read(name, range)?),
        };
        counter.fetch_add(bytes.as_ref().map_or(0, Bytes::len) as u64, Relaxed);
        Ok(bytes)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Fault> {
        // The run keeps the modules, for all its tasks.
        if folder == "modules" { Ok(Vec::new()) } else { self.store.list(folder) }
    }

    fn delete(&self, name: &str) -> Result<(), Fault> {
        self.standby.iter().for_each(|standby| standby.forget(name));
        self.store.delete(name)
    }

    fn locate(&self, name: &str) -> String {
        self.store.locate(name)
    }
}
