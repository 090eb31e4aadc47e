//! A task's checkpoint storage, in which writing a manifest is the commit of its transaction.
//!
//! Any owner may upload files, under names that carry its epoch. Only the manifest that the committed pointer
//! names exists for the engine, so a stale owner's are never read.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmill_api::{Fault, Storage};
use wasmill_engine::checkpoint::{ManifestName, Outline, is_stored_name};

use super::tenure::Tenure;
use crate::mirror::Mirror;

const MANIFESTS: &str = "manifests";

/// The object that holds the manifest of this number and epoch.
pub(crate) fn manifest_file((number, epoch): (u64, i64)) -> String {
    format!("{MANIFESTS}/{number:012}-{epoch:x}")
}

pub(super) struct TaskStorage {
    tenure: Arc<Tenure>,
    store: Arc<dyn Storage>,
    mirror: Option<Mirror>,
    /// The manifest that the pointer names.
    current: Mutex<Option<(u64, i64)>>,
    store_bytes: AtomicU64,
    mirror_bytes: AtomicU64,
}

impl TaskStorage {
    pub fn new(tenure: Arc<Tenure>) -> Self {
        Self {
            store: tenure.cluster.store_of(&tenure.task),
            mirror: tenure.cluster.mirror_of(&tenure.task),
            current: Mutex::new(tenure.inherited.manifest),
            tenure,
            store_bytes: AtomicU64::new(0),
            mirror_bytes: AtomicU64::new(0),
        }
    }

    fn commit(&self, number: u64, parts: Vec<Bytes>) -> Result<(), Fault> {
        let (manifest, outline) = ((number, self.tenure.epoch), Outline::read(&parts.concat(), number)?);
        let current = *self.current.lock();
        // Listed before the commit, these cannot be a successor's.
        let superseded = match current {
            Some(own) if own.1 == self.tenure.epoch => vec![manifest_file(own)],
            _ => self.store.list(MANIFESTS)?.into_iter().filter(|name| is_stored_name(name)).collect(),
        };
        self.store.create(&manifest_file(manifest), parts)?;
        self.tenure.commit(
            manifest,
            outline,
            [&self.store_bytes, &self.mirror_bytes].map(|bytes| bytes.load(Relaxed)),
        )?;
        *self.current.lock() = Some(manifest);
        if let Err(fault) = superseded.iter().try_for_each(|name| self.store.delete(name)) {
            tracing::warn!("cannot delete an old manifest, which stays for now: {fault}");
        }
        Ok(())
    }

    /// The object that stands for a name.
    fn resolve(&self, name: &str) -> String {
        let current = self
            .current
            .lock()
            .filter(|(number, _)| ManifestName::parse(name) == Some(ManifestName::Manifest(*number)));
        current.map_or_else(|| name.to_owned(), manifest_file)
    }
}

impl Storage for TaskStorage {
    fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<bool, Fault> {
        match ManifestName::parse(name) {
            Some(ManifestName::Manifest(number)) => self.commit(number, parts).map(|()| true),
            // The pointer does a mark's work.
            Some(ManifestName::Mark(_)) => Ok(true),
            None => {
                self.mirror.iter().for_each(|mirror| mirror.keep(name, &parts));
                self.store.create(name, parts)
            }
        }
    }

    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>, Fault> {
        let (counter, bytes) = match self.mirror.as_ref().and_then(|mirror| mirror.read(name, range.clone())) {
            Some(copy) => (&self.mirror_bytes, Some(copy)),
            None => (&self.store_bytes, self.store.read(&self.resolve(name), range)?),
        };
        counter.fetch_add(bytes.as_ref().map_or(0, Bytes::len) as u64, Relaxed);
        Ok(bytes)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Fault> {
        match folder {
            MANIFESTS => {
                Ok(self.current.lock().iter().map(|(number, _)| ManifestName::Manifest(*number).to_string()).collect())
            }
            // The run keeps them, for all its tasks.
            "modules" => Ok(Vec::new()),
            _ => self.store.list(folder),
        }
    }

    fn delete(&self, name: &str) -> Result<(), Fault> {
        self.mirror.iter().for_each(|mirror| mirror.forget(name));
        self.store.delete(name)
    }

    fn locate(&self, name: &str) -> String {
        self.store.locate(&self.resolve(name))
    }
}
