//! A folder that the host writes in, under names that come from data or from stored files.
//!
//! Every name is opened through the folder's own descriptor, so neither `..`, an absolute path nor a symbolic link
//! leads out of it. Its changes outlast a power cut once they are synced.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, FileType, OpenOptions};

/// It is opened for each operation, as it may not exist yet, or be replaced.
pub(crate) struct LocalFolder(pub PathBuf);

impl LocalFolder {
    pub fn dir(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(Path::new(".").join(&self.0), ambient_authority())
    }

    /// Whether a file stands where it, or one of its parents, would be.
    pub fn is_blocked(&self) -> bool {
        fs::metadata(&self.0).map_or_else(|error| error.kind() == io::ErrorKind::NotADirectory, |found| !found.is_dir())
    }

    /// Creates it and its missing parents, durably.
    pub fn create(&self) -> io::Result<()> {
        let Some(parent) = self.0.parent().filter(|_| !self.0.is_dir()).map(|path| Self(path.into())) else {
            return Ok(());
        };
        parent.create()?;
        match fs::create_dir(&self.0) {
            Err(error) if !self.0.is_dir() => Err(error),
            _ => parent.sync(""),
        }
    }

    /// Creates the missing subfolders above a name, durably.
    pub fn create_above(&self, name: &str) -> io::Result<()> {
        let (dir, mut parent) = (self.dir()?, "");
        for subfolder in name.match_indices('/').map(|(end, _)| &name[..end]) {
            match dir.create_dir(subfolder) {
                Ok(()) => self.sync(parent)?,
                Err(error) if !dir.is_dir(subfolder) => return Err(error),
                Err(_) => {}
            }
            parent = subfolder;
        }
        Ok(())
    }

    pub fn open(&self, name: &str, options: &OpenOptions) -> io::Result<File> {
        Ok(self.dir()?.open_with(name, options)?.into_std())
    }

    /// Opens a file or subfolder to read it. The empty name is the folder's own.
    pub fn read(&self, name: &str) -> io::Result<File> {
        self.open(if name.is_empty() { "." } else { name }, OpenOptions::new().read(true))
    }

    pub fn create_new(&self, name: &str) -> io::Result<File> {
        self.open(name, OpenOptions::new().write(true).create_new(true))
    }

    /// Makes the names in a subfolder durable.
    pub fn sync(&self, subfolder: &str) -> io::Result<()> {
        self.read(subfolder)?.sync_all()
    }

    /// Removes a file, if it exists.
    pub fn remove(&self, name: &str) -> io::Result<()> {
        if_present(self.dir().and_then(|dir| dir.remove_file(name))).map(drop)
    }

    /// What a subfolder holds, if it exists. Names that are not UTF-8 are never ours.
    pub fn list(&self, subfolder: &str) -> io::Result<Vec<(String, FileType)>> {
        let mut found = Vec::new();
        for entry in
            if_present(self.dir().and_then(|dir| dir.read_dir(Path::new(".").join(subfolder))))?.into_iter().flatten()
        {
            let entry = entry?;
            found.extend(entry.file_name().into_string().ok().zip(if_present(entry.file_type())?));
        }
        Ok(found)
    }
}

/// Turns "not found" into an absent value.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
