//! Checkpoint storage in a local folder.
//!
//! Outside a tokio runtime `LocalFileSystem` does its work on the calling thread, so `block_on`
//! drives it. It writes `NAME#1` and then links that to `NAME`. A crash leaves the first name behind,
//! and its own `list` and `delete` cannot see it, so such files are swept here.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::error::Error;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use futures::executor::block_on;
use object_store::local::LocalFileSystem;
use object_store::path::Path as Location;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutPayload};
use parking_lot::Mutex;
use wasmill_api::{Fault, Storage};
use wasmill_engine::checkpoint::is_stored_name;

use crate::durable::{create_folder, if_present, is_blocked};

/// Storage in `folder`, which is created when something is first written. Listings include subfolders.
///
/// Writers take a brief `flock` on the folder itself, so nothing else may hold one on it.
///
/// # Errors
/// A refusal, if `folder` is a file.
pub fn local_storage(folder: &Path) -> Result<Arc<dyn Storage>, Fault> {
    if is_blocked(folder) {
        return Err(Fault::refused(format!("cannot keep checkpoints in {folder:?}: it is a file, or lies under one")));
    }
    Ok(Arc::new(LocalStorage { folder: folder.into(), swept: Mutex::default() }))
}

struct LocalStorage {
    folder: PathBuf,
    /// The first parts of the names written so far.
    swept: Mutex<HashSet<String>>,
}

impl LocalStorage {
    /// Runs `work` on the object `name`. Absent if the object or the whole folder is not found.
    fn on<T>(
        &self,
        verb: &str,
        name: &str,
        work: impl AsyncFnOnce(LocalFileSystem, Location) -> object_store::Result<T>,
    ) -> Result<Option<T>, Fault> {
        let attempt = async {
            let location = Location::parse(name)?;
            work(LocalFileSystem::new_with_prefix(&self.folder)?.with_fsync(true), location).await
        };
        let error = match block_on(attempt) {
            Ok(value) => return Ok(Some(value)),
            Err(error) => error,
        };
        let mut causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
        match causes.find_map(|cause| cause.downcast_ref::<io::Error>()) {
            Some(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Some(cause) => Err(self.fault(verb, name, cause)),
            None => Err(Fault::lasting(format!("cannot {verb} {}: {error}", self.locate(name)))),
        }
    }

    fn fault(&self, verb: &str, name: &str, error: &io::Error) -> Fault {
        Fault::io(format_args!("cannot {verb} {}", self.locate(name)), error)
    }

    /// Readies the folder for writing `name`. While the result lives, no process sweeps it.
    fn enter(&self, name: &str) -> io::Result<File> {
        create_folder(&self.folder)?;
        let lock = File::open(&self.folder)?;
        // Only subfolders that we write to are swept, as the user may keep files in others.
        let subfolder = name.split_once('/').map_or("", |(first, _)| first);
        let mut swept = self.swept.lock();
        if !swept.contains(subfolder) && lock.try_lock().is_ok() {
            sweep(&self.folder.join(subfolder), !subfolder.is_empty())?;
            swept.insert(subfolder.into());
            lock.unlock()?;
        }
        // This fails only where there are no locks, and then nobody sweeps.
        lock.lock_shared().ok();
        Ok(lock)
    }
}

/// Removes the staging files of writes that never ended.
fn sweep(folder: &Path, subfolders_too: bool) -> io::Result<()> {
    for entry in if_present(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        let path = entry.path();
        let staged =
            path.to_string_lossy().rsplit_once('#').map(|(name, number)| (is_stored_name(name), number.parse::<u8>()));
        let is_staging = matches!(staged, Some((true, Ok(_))));
        let kind = entry.file_type()?;
        if kind.is_dir() && subfolders_too {
            sweep(&path, true)?;
        } else if kind.is_file() && is_staging {
            if_present(fs::remove_file(path))?;
        }
    }
    Ok(())
}

impl Storage for LocalStorage {
    fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<bool, Fault> {
        // Before the sweep, which joins a part of the name to the folder.
        Location::parse(name).map_err(|error| Fault::lasting(format!("cannot write {name:?}: {error}")))?;
        let _lock = self.enter(name).map_err(|error| self.fault("write", name, &error))?;
        let wrote = self.on("write", name, async |store, location| {
            match store.put_opts(&location, PutPayload::from_iter(parts), PutMode::Create.into()).await {
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                result => result.map(|_| true),
            }
        })?;
        wrote.ok_or_else(|| self.fault("write", name, &io::ErrorKind::NotFound.into()))
    }

    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>, Fault> {
        self.on("read", name, async |store, location| {
            let mut object = store.get(&location).await?;
            // Asked for at once, a range that is empty or starts past the end would be an error.
            if let Some(range) = range {
                let end = range.end.min(object.meta.size);
                object.range = range.start.min(end)..end;
            }
            object.bytes().await
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Fault> {
        let names = self.on("list", folder, async |store, location| {
            store.list(Some(&location)).map_ok(|object| String::from(object.location)).try_collect().await
        })?;
        Ok(names.unwrap_or_default())
    }

    fn delete(&self, name: &str) -> Result<(), Fault> {
        self.on("delete", name, async |store, location| store.delete(&location).await).map(drop)
    }

    fn locate(&self, name: &str) -> String {
        self.folder.join(name).display().to_string()
    }
}
