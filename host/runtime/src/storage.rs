//! Opens checkpoint storage, whose place may be a secret.

use std::path::Path;
use std::sync::Arc;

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
    wasmill_connectors::local_storage(&job_folder.join(revealed), store.stand_in(), wasmill_checkpoint::is_stored_name)
}
