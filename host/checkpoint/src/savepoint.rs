//! Savepoints: a checkpoint copied into a storage of its own.

use std::sync::Arc;

use wasmill_api::{EarlierOutput, Fault, Storage};

use crate::catalog::{Catalog, FOLDERS, Listing, read_manifest};
use crate::history::checked_module;
use crate::manifest::{Manifest, module_name};
use crate::segment::read_indexes;
use crate::{Trouble, compact, in_flight};

pub const SAVEPOINT_ADVICE: &str = "Nothing was changed. Put back a whole copy of the file, or use another savepoint";
/// How often a reader starts again because a running job has deleted a file under it.
const MAX_TRIES: usize = 20;

/// Copies the latest checkpoint in `from`, compacted and with its modules, into the empty storage
/// `to`, and returns that checkpoint's number. The job may be running.
pub fn savepoint(from: &dyn Storage, to: Arc<dyn Storage>) -> Result<u64, Fault> {
    savepoint_of(from, None, to).map(|(checkpoint, _)| checkpoint)
}

/// As [`savepoint`], but `checkpoint` may be one that the running job has completed since it was pinned. Returns the
/// number, and the bytes written.
pub fn savepoint_of(from: &dyn Storage, checkpoint: Option<u64>, to: Arc<dyn Storage>) -> Result<(u64, u64), Fault> {
    check_empty(&*to)?;
    let save = |manifest| save(from, manifest, &to);
    let Some(checkpoint) = checkpoint else { return with_latest(from, save) };
    read_manifest(from, checkpoint).and_then(save).map_err(Trouble::into_fault)
}

fn check_empty(storage: &dyn Storage) -> Result<(), Fault> {
    for folder in FOLDERS {
        if let Some(name) = storage.list(folder)?.into_iter().min() {
            let found = storage.locate(&name);
            return Err(Fault::refused(format!("{found} exists already; a savepoint needs an empty folder")));
        }
    }
    Ok(())
}

fn save(from: &dyn Storage, mut manifest: Manifest, to: &Arc<dyn Storage>) -> Result<(u64, u64), Trouble> {
    let checkpoint = manifest.checkpoint;
    let mut catalog = Catalog::open(to.clone(), &manifest.run)?;
    if let Err(trouble) = copy_files(from, &mut manifest, &mut catalog) {
        catalog.abandon()?;
        return Err(trouble);
    }
    manifest.steps.iter_mut().for_each(|step| step.earlier_output = EarlierOutput::Keep);
    // It comes last, so that a savepoint is whole if it has a manifest.
    catalog.next_number = checkpoint;
    catalog.publish(&mut manifest, false)?;
    Ok((checkpoint, catalog.written_bytes))
}

fn copy_files(from: &dyn Storage, manifest: &mut Manifest, catalog: &mut Catalog) -> Result<(), Trouble> {
    read_indexes(from, manifest)?;
    copy_state(from, manifest, catalog)?;
    for hash in &manifest.modules {
        catalog.create_new(&module_name(hash), vec![checked_module(from, hash, None)?])?;
    }
    Ok(())
}

/// Copies all that a manifest needs but its modules. Its indexes have been read.
pub fn copy_state(from: &dyn Storage, manifest: &mut Manifest, catalog: &mut Catalog) -> Result<(), Trouble> {
    compact::copy(from, manifest, catalog)?;
    in_flight::copy(from, manifest, catalog)?;
    for name in manifest.spilled_files() {
        if !catalog.has_file(name) {
            let bytes = from.read(name, None)?.ok_or_else(|| Trouble::damaged(from, name, "is missing"))?;
            catalog.create_new(name, vec![bytes])?;
        }
    }
    Ok(())
}

/// The newest manifest, which must hold a checkpoint.
pub fn read_latest(storage: &dyn Storage) -> Result<Manifest, Trouble> {
    let newest = Listing::read(storage)?.newest().map(|number| read_manifest(storage, number)).transpose()?;
    newest.filter(|manifest| manifest.checkpoint > 0).ok_or_else(|| {
        let place = storage.locate(FOLDERS[0]);
        Fault::refused(format!(
            "there is no checkpoint or savepoint in {place}; a job has one after its first interval"
        ))
        .into()
    })
}

/// Calls `read` on the latest checkpoint, and again on a newer one if it finds a file gone.
pub fn with_latest<T>(storage: &dyn Storage, mut read: impl FnMut(Manifest) -> Result<T, Trouble>) -> Result<T, Fault> {
    for _ in 0..MAX_TRIES {
        let newest = Listing::read(storage)?.newest();
        match read_latest(storage).and_then(&mut read) {
            Err(Trouble::Damaged(_)) if Listing::read(storage)?.newest() != newest => {}
            result => return result.map_err(Trouble::into_fault),
        }
    }
    Err(Fault::lasting(format!(
        "the running job replaced its checkpoint {MAX_TRIES} times while it was being read; stop the job first, or \
         raise `checkpoints.retain` or `checkpoints.interval`"
    )))
}
