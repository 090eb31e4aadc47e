//! Opens checkpoint storage, whose place may be a secret.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use wasmill_api::{Fault, ObjectStoreSettings, ObjectUrl, Storage, Text, reveal};
use wasmill_connectors::ObjectStores;

pub(crate) fn object_stores(job_folder: &Path, settings: &ObjectStoreSettings) -> Result<ObjectStores, Fault> {
    ObjectStores::new(settings, &|text| reveal(job_folder, text))
}

/// Checkpoint storage in the folder or at the URL that `store` names. If that is a secret, messages give its reference.
pub(crate) fn storage_at(
    job_folder: &Path,
    store: &Text,
    settings: &ObjectStoreSettings,
) -> Result<Arc<dyn Storage>, Fault> {
    let revealed = reveal(job_folder, store)?;
    if revealed.is_empty() {
        return Err(Fault::refused("`checkpoints.store` is empty; name a folder"));
    }
    if ObjectUrl::is_url(&revealed) {
        return object_stores(job_folder, settings)?.storage(&revealed, store);
    }
    let storage = crate::local_storage(&job_folder.join(&revealed));
    let Some(shown) = store.stand_in() else { return storage };
    let inner =
        storage.map_err(|_| Fault::refused(format!("cannot keep checkpoints in {shown}: it is not a folder")))?;
    Ok(Arc::new(SecretStorage { inner, revealed, shown }))
}

struct SecretStorage {
    inner: Arc<dyn Storage>,
    revealed: String,
    shown: String,
}

impl SecretStorage {
    fn hide(&self, fault: Fault) -> Fault {
        Fault { kind: fault.kind, message: fault.message.replace(&self.revealed, &self.shown) }
    }
}

impl Storage for SecretStorage {
    fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<bool, Fault> {
        self.inner.create(name, parts).map_err(|fault| self.hide(fault))
    }

    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>, Fault> {
        self.inner.read(name, range).map_err(|fault| self.hide(fault))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Fault> {
        self.inner.list(folder).map_err(|fault| self.hide(fault))
    }

    fn delete(&self, name: &str) -> Result<(), Fault> {
        self.inner.delete(name).map_err(|fault| self.hide(fault))
    }

    fn locate(&self, name: &str) -> String {
        format!("{}/{name}", self.shown)
    }
}
