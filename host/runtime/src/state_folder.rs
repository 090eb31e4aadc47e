//! A job's state folder, and the lock that keeps two runs out of it.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wasmill_api::{ObjectStoreSettings, ObjectUrl, Storage, Text};
use wasmill_control::{Endpoint, Published};
use wasmill_plan::{ClusterSettings, Settings};

use crate::{Error, storage};

const LOCK_FILE: &str = "wasmill.lock";
/// An attempt is lost only to a process that lets go of the lock at that instant.
const LOCK_ATTEMPTS: usize = 10;

/// Where a job's state is. Finding it changes nothing on disk.
pub struct StateFolder {
    /// The folder, which may not exist yet.
    pub path: PathBuf,
    /// The job's checkpoints: under that folder, unless `checkpoints.store` names another.
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) cluster: Option<ClusterSettings>,
    job_folder: PathBuf,
    object_store: ObjectStoreSettings,
}

impl StateFolder {
    pub(crate) fn new(
        job_folder: &Path,
        name: &str,
        settings: &Settings,
        chosen: Option<&Path>,
    ) -> Result<Self, Error> {
        let path = chosen.map_or_else(|| Self::default_path(job_folder, name), Path::to_owned);
        let storage = match &settings.checkpoints.store {
            Some(store) => storage::storage_at(job_folder, store, &settings.object_store)?,
            None => crate::local_storage(&path)?,
        };
        let (cluster, object_store) = (settings.cluster.clone(), settings.object_store.clone());
        Ok(Self { path, storage, cluster, job_folder: job_folder.into(), object_store })
    }

    /// The job's checkpoints, for a command that reads the latest.
    ///
    /// # Errors
    /// A refusal in a cluster.
    pub fn checkpoints(&self) -> Result<Arc<dyn Storage>, Error> {
        match self.cluster {
            Some(_) => Err(Error::refused("a cluster has no one checkpoint to copy or read: each task has its own")),
            None => Ok(self.storage.clone()),
        }
    }

    /// The URL that a savepoint's place is, unless it is a path.
    pub fn url_in(place: &Path) -> Option<&str> {
        place.to_str().filter(|text| ObjectUrl::is_url(text))
    }

    /// The storage of the savepoint in a folder or at a URL.
    ///
    /// # Errors
    /// A refusal, if it is a file, or the URL or its credentials are wrong.
    pub fn savepoint(&self, place: &Path) -> Result<Arc<dyn Storage>, Error> {
        let Some(url) = Self::url_in(place) else { return Ok(crate::local_storage(place)?) };
        Ok(storage::object_stores(&self.job_folder, &self.object_store)?.storage(url, &Text::Plain(url.into()))?)
    }

    /// As [`Self::savepoint`], for one that is to be written.
    ///
    /// # Errors
    /// Also a refusal if anything is there already.
    pub fn new_savepoint(&self, place: &Path) -> Result<Arc<dyn Storage>, Error> {
        let storage = self.savepoint(place)?;
        let is_empty = match Self::url_in(place) {
            Some(_) => storage.list("")?.is_empty(),
            None => match fs::read_dir(place) {
                Ok(mut entries) => entries.next().is_none(),
                Err(error) if error.kind() == io::ErrorKind::NotFound => true,
                Err(error) => return Err(Error::refused(format!("cannot put a savepoint in {place:?}: {error}"))),
            },
        };
        if !is_empty {
            return Err(Error::refused(format!("{place:?} is not empty; a savepoint needs a new or empty folder")));
        }
        Ok(storage)
    }

    pub(crate) fn default_path(job_folder: &Path, name: &str) -> PathBuf {
        job_folder.join(".wasmill").join(name)
    }

    /// Takes the folder for this process, until the result is dropped or the process ends.
    ///
    /// # Errors
    /// A refusal, if the folder is in use or cannot be written.
    pub fn lock(&self) -> Result<StateLock, Error> {
        let mut lock = StateLock { path: self.path.join(LOCK_FILE), file: None, published: None, made: Vec::new() };
        for _ in 0..LOCK_ATTEMPTS {
            match lock.attempt(&self.path) {
                Ok(()) => return Ok(lock),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => {
                    return Err(Error::refused(format!(
                        "cannot use the state folder {:?}: {error}; name another with --state-dir",
                        self.path
                    )));
                }
            }
        }
        let holder = fs::read_to_string(&lock.path).ok().and_then(|text| text.trim().parse::<u32>().ok());
        Err(Error::refused(format!(
            "the state folder {:?} is in use by {}; stop that run first, or name another folder with --state-dir",
            self.path,
            holder.map_or("another process".to_owned(), |id| format!("process {id}"))
        )))
    }
}

/// Holds a state folder. Dropping it removes whatever it made that is still empty.
pub struct StateLock {
    path: PathBuf,
    file: Option<File>,
    published: Option<Published>,
    /// Outermost first.
    made: Vec<PathBuf>,
}

impl StateLock {
    pub(crate) fn publish(&mut self, endpoint: &Endpoint) -> io::Result<()> {
        self.published = None;
        self.published = Some(endpoint.publish(self.path.parent().unwrap_or(Path::new("")))?);
        Ok(())
    }

    fn attempt(&mut self, folder: &Path) -> io::Result<()> {
        self.make(folder)?;
        let file = File::options().write(true).create(true).truncate(false).open(&self.path)?;
        file.try_lock()?;
        // The last holder removes the file as it leaves, and a lock on a removed file keeps nobody out.
        if file.metadata()?.ino() != fs::metadata(&self.path)?.ino() {
            return Err(io::ErrorKind::NotFound.into());
        }
        let file = self.file.insert(file);
        // The number only serves a message, so a full disk is left for a checkpoint to report.
        let _ = file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id()));
        Ok(())
    }

    fn make(&mut self, folder: &Path) -> io::Result<()> {
        let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
        self.make(parent)?;
        // Checkpoints hold rows. The folders above may be shared.
        let mode = if Some(folder) == self.path.parent() { 0o700 } else { 0o777 };
        match DirBuilder::new().mode(mode).create(folder) {
            Ok(()) => self.made.push(folder.to_owned()),
            Err(_) if folder.is_dir() => {}
            Err(error) => return Err(error),
        }
        // A checkpoint is only as durable as the folders above it.
        File::open(Path::new(".").join(parent))?.sync_all()
    }
}

impl Drop for StateLock {
    fn drop(&mut self) {
        // First, or it might be the next run's file that goes.
        self.published = None;
        // What cannot be removed does no harm.
        if self.file.is_some() {
            let _ = fs::remove_file(&self.path);
        }
        for folder in self.made.iter().rev() {
            let _ = fs::remove_dir(folder);
        }
    }
}
