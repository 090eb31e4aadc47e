//! Stores a job's [`History`] with its checkpoints, and reads it back before the job is planned.

use bytes::Bytes;
use wasmill_api::{Fault, Storage};

use super::catalog::{Catalog, Listing, read_manifest};
use super::manifest::Manifest;
use super::{Trouble, recovery};
use crate::revision::History;
use crate::run::StartFrom;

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
    recovery::read_module(storage, sha256, None).map_err(Trouble::into_fault)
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
pub(super) fn record(history: &History, manifest: &mut Manifest, catalog: &mut Catalog) -> Result<(), Fault> {
    for (hash, module) in &history.modules {
        if manifest.modules.insert(hash.clone()) {
            catalog.keep_module(hash, module)?;
        }
    }
    (manifest.history, manifest.history_modules) = (history.note.clone(), history.modules.keys().cloned().collect());
    Ok(())
}
