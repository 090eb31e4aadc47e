//! Checkpoint storage in a local folder.
//!
//! A file is written as `NAME#1`, and then linked to `NAME`. A crash leaves the first name behind, so such files are
//! not listed, and are swept.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmill_api::{Fault, Storage};

use crate::folder::{LocalFolder, if_present};

/// Storage in `folder`, which is created when something is first written. Listings include subfolders. `is_own` says
/// whether a name is one that may be written, as the user may keep other files there. If the folder's path is a
/// secret, messages give its `stand_in`.
///
/// Writers take a brief `flock` on the folder itself, so nothing else may hold one on it.
///
/// # Errors
/// A refusal, if `folder` is a file.
pub fn local_storage(
    folder: &Path,
    stand_in: Option<String>,
    is_own: fn(&str) -> bool,
) -> Result<Arc<dyn Storage>, Fault> {
    let storage = LocalStorage { folder: LocalFolder(folder.into()), stand_in, is_own, swept: Mutex::default() };
    if storage.folder.is_blocked() {
        return Err(Fault::refused(match storage.stand_in {
            Some(shown) => format!("cannot keep checkpoints in {shown}: it is not a folder"),
            None => format!("cannot keep checkpoints in {folder:?}: it is a file, or lies under one"),
        }));
    }
    Ok(Arc::new(storage))
}

struct LocalStorage {
    folder: LocalFolder,
    stand_in: Option<String>,
    is_own: fn(&str) -> bool,
    /// The first parts of the names written so far.
    swept: Mutex<HashSet<String>>,
}

/// The name that a file of this name is being written for, if it is.
fn staged(name: &str) -> Option<&str> {
    name.rsplit_once('#').filter(|(_, number)| number.parse::<u32>().is_ok()).map(|(name, _)| name)
}

pub(crate) fn fault<'a>(storage: &'a dyn Storage, verb: &'a str, name: &'a str) -> impl Fn(io::Error) -> Fault + 'a {
    move |error| Fault::io(format_args!("cannot {verb} {}", storage.locate(name)), &error)
}

impl LocalStorage {
    /// The full names of the files in a subfolder, and if `is_deep` in those within it.
    fn files(&self, subfolder: &str, is_deep: bool) -> io::Result<Vec<String>> {
        let mut files = Vec::new();
        for (name, kind) in self.folder.list(subfolder)? {
            let name = if subfolder.is_empty() { name } else { format!("{subfolder}/{name}") };
            match kind.is_dir() {
                true if is_deep => files.extend(self.files(&name, true)?),
                true => {}
                false => files.push(name),
            }
        }
        Ok(files)
    }

    /// Readies the folder for writing `name`. While the result lives, no process sweeps it.
    fn enter(&self, name: &str) -> io::Result<File> {
        self.folder.create()?;
        let lock = self.folder.read("")?;
        // Only subfolders that we write to are swept, as the user may keep files in others.
        let subfolder = name.split_once('/').map_or("", |(first, _)| first);
        let mut swept = self.swept.lock();
        if !swept.contains(subfolder) && lock.try_lock().is_ok() {
            let mut files = self.files(subfolder, !subfolder.is_empty())?;
            files.retain(|file| staged(file).is_some_and(self.is_own));
            files.iter().try_for_each(|file| self.folder.remove(file))?;
            swept.insert(subfolder.into());
            lock.unlock()?;
        }
        // This fails only where there are no locks, and then nobody sweeps.
        lock.lock_shared().ok();
        self.folder.create_above(name).map(|()| lock)
    }

    fn write(&self, name: &str, parts: &[Bytes]) -> io::Result<bool> {
        let (_lock, dir, mut number) = (self.enter(name)?, self.folder.dir()?, 0);
        let (staging, mut file) = loop {
            number += 1;
            let staging = format!("{name}#{number}");
            match self.folder.create_new(&staging) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => break (staging, created?),
            }
        };
        let written = parts.iter().try_for_each(|part| file.write_all(part)).and_then(|()| file.sync_all());
        let linked = written.and_then(|()| dir.hard_link(&staging, &dir, name));
        // What stays is swept later.
        self.folder.remove(&staging).ok();
        match linked {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            linked => {
                linked.and_then(|()| self.folder.sync(name.rsplit_once('/').map_or("", |it| it.0))).map(|()| true)
            }
        }
    }
}

impl Storage for LocalStorage {
    fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<bool, Fault> {
        self.write(name, &parts).map_err(fault(self, "write", name))
    }

    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>, Fault> {
        let read = self.folder.read(name).and_then(|file| {
            let (length, Range { start, end }) = (file.metadata()?.len(), range.unwrap_or(0..u64::MAX));
            let mut bytes = vec![0; end.min(length).saturating_sub(start) as usize];
            file.read_exact_at(&mut bytes, start).map(|()| bytes.into())
        });
        if_present(read).map_err(fault(self, "read", name))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Fault> {
        let files = self.files(folder.trim_end_matches('/'), true).map_err(fault(self, "list", folder))?;
        Ok(files.into_iter().filter(|name| staged(name).is_none()).collect())
    }

    fn delete(&self, name: &str) -> Result<(), Fault> {
        self.folder.remove(name).map_err(fault(self, "delete", name))
    }

    fn locate(&self, name: &str) -> String {
        self.stand_in.as_ref().map_or(&*self.folder.0, Path::new).join(name).display().to_string()
    }
}
