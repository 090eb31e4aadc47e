//! Stores a job's [`History`] with its checkpoints, and reads it back before the job is planned.

use std::collections::BTreeMap;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use wasmill_api::{Fault, Storage};

use crate::catalog::{Catalog, Listing, read_manifest};
use crate::manifest::{Manifest, module_name};
use crate::{StartFrom, Trouble};

/// What is stored with a job's checkpoints about the changes made to it while it ran.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// It means nothing to the engine.
    pub note: serde_json::Value,
    /// Modules to keep, by SHA-256: those swapped in, and those that a rollback would need.
    pub modules: BTreeMap<String, Bytes>,
}

/// The history of the checkpoint or savepoint that a run would restore. It is empty if there is none,
/// or if that is damaged, which the run then reports.
pub fn stored_history(storage: &dyn Storage, start: &StartFrom) -> Result<History, Fault> {
    let (storage, wanted) = match start {
        StartFrom::Fresh => return Ok(History::default()),
        StartFrom::Latest => (storage, None),
        StartFrom::Savepoint(savepoint) => (&**savepoint, None),
        StartFrom::Checkpoint(checkpoint) => (storage, Some(*checkpoint)),
    };
    let manifest = match find(storage, wanted) {
        Ok(Some(manifest)) => manifest,
        Ok(None) | Err(Trouble::Damaged(_)) => return Ok(History::default()),
        Err(trouble) => return Err(trouble.into_fault()),
    };
    // Running on without a swapped module would quietly bring the old one back.
    let module = |hash: String| Ok((hash.clone(), read_module(storage, &hash)?));
    let modules = manifest.history_modules.into_iter().map(module).collect::<Result<_, Fault>>()?;
    Ok(History { note: manifest.history, modules })
}

/// The stored module that has this SHA-256.
pub fn read_module(storage: &dyn Storage, sha256: &str) -> Result<Bytes, Fault> {
    checked_module(storage, sha256, None).map_err(Trouble::into_fault)
}

fn find(storage: &dyn Storage, wanted: Option<u64>) -> Result<Option<Manifest>, Trouble> {
    let listing = Listing::read(storage)?;
    let Some(wanted) = wanted else { return listing.newest().map(|number| read_manifest(storage, number)).transpose() };
    for number in listing.newest_first() {
        match read_manifest(storage, number) {
            Ok(manifest) if manifest.checkpoint == wanted => return Ok(Some(manifest)),
            Ok(_) | Err(Trouble::Damaged(_)) => {}
            Err(trouble) => return Err(trouble),
        }
    }
    Ok(None)
}

/// Puts `history` in `manifest`, and stores those of its modules that the manifest does not name yet.
pub fn record(history: &History, manifest: &mut Manifest, catalog: &mut Catalog) -> Result<(), Fault> {
    for (hash, module) in &history.modules {
        if manifest.modules.insert(hash.clone()) {
            catalog.keep_module(hash, module)?;
        }
    }
    (manifest.history, manifest.history_modules) = (history.note.clone(), history.modules.keys().cloned().collect());
    Ok(())
}

/// Reads a stored module, and checks it against its hash or, faster, against a `known` copy.
pub fn checked_module(storage: &dyn Storage, hash: &str, known: Option<&Bytes>) -> Result<Bytes, Trouble> {
    let name = module_name(hash);
    let module = storage.read(&name, None)?.ok_or_else(|| Trouble::damaged(storage, &name, "is missing"))?;
    if known.map_or_else(|| format!("{:x}", Sha256::digest(&module)) == hash, |known| *known == module) {
        return Ok(module);
    }
    Err(Trouble::damaged(storage, &name, "is damaged: its SHA-256 does not match"))
}
