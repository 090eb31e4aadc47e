//! The one place where a reference to a secret becomes its value.

use std::env::{self, VarError};
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use wasmill_api::{Fault, ObjectStoreSettings, ObjectUrl, Storage, Text, display_size};
use wasmill_connectors::ObjectStores;

const MAX_SECRET_BYTES: u64 = 1 << 20;

/// What `text` stands for. `folder` is the job file's. No error holds any of the value.
pub(crate) fn reveal(folder: &Path, text: &Text) -> Result<String, Fault> {
    match text {
        Text::Plain(text) => Ok(text.clone()),
        Text::Secret { secret } => env::var(secret).map_err(|error| match error {
            VarError::NotPresent => Fault::refused(format!("the secret {secret:?} is not set; export that variable")),
            VarError::NotUnicode(_) => Fault::refused(format!("the secret {secret:?} is not UTF-8 text")),
        }),
        Text::SecretFile { secret_file } => {
            let path = folder.join(secret_file);
            let text = read_text(&path, MAX_SECRET_BYTES)
                .map_err(|problem| Fault::refused(format!("cannot read the secret file {path:?}: {problem}")))?;
            Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text).to_owned())
        }
    }
}

/// A whole file of text. An error quotes none of it.
pub(crate) fn read_text(path: &Path, limit_bytes: u64) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(limit_bytes + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > limit_bytes {
        return Err(format!("it is larger than the limit of {}", display_size(limit_bytes)));
    }
    String::from_utf8(bytes).map_err(|_| "it is not UTF-8 text; save it as UTF-8".to_owned())
}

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
