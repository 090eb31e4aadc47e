//! Compiled modules on disk.
//!
//! An entry is native code that runs unchecked, so it is read only from a folder that nobody else
//! can write, and only if its checksum holds. Trouble with the cache costs a compilation, never the job.

use std::env;
use std::fs::{self, DirBuilder, File};
use std::hash::Hash;
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Mode, OFlags};
use wasmtime::Engine;
use xxhash_rust::xxh3::Xxh3;

const MAX_CACHE_BYTES: u64 = 1 << 30;
const CHECKSUM_BYTES: usize = 16;

/// Where compiled modules are kept by default: `$WASMILL_CACHE`, else `wasmill` in `$XDG_CACHE_HOME` or `~/.cache`.
pub fn default_cache_folder() -> Option<PathBuf> {
    let folder = |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    folder("WASMILL_CACHE").or_else(|| {
        let base = folder("XDG_CACHE_HOME").filter(|base| base.is_absolute());
        Some(base.or_else(|| Some(folder("HOME")?.join(".cache")))?.join("wasmill"))
    })
}

pub(crate) struct Cache {
    path: PathBuf,
    /// The folder that was checked. Entries are opened through it, whatever its path leads to by then.
    folder: File,
    /// Stands for wasmtime's version and settings, and the processor's features.
    engine_hash: u64,
    limit_bytes: u64,
}

impl Cache {
    /// Warns, and gives nothing, if the folder cannot be made or trusted.
    pub fn open(parent: &Path, engine: &Engine) -> Option<Self> {
        let path = parent.join("compiled");
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            private(File::open(&path)?)
        };
        let folder = open().inspect_err(|error| warn(&path, error)).ok()?;
        let mut hasher = Xxh3::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Some(Self { path, folder, engine_hash: hasher.digest(), limit_bytes: MAX_CACHE_BYTES })
    }

    /// The code that was written for the module with this hash.
    pub fn read(&self, sha256: &str) -> Option<Vec<u8>> {
        let name = self.name(sha256);
        let complain = |error: &io::Error| {
            if error.kind() != io::ErrorKind::NotFound {
                tracing::warn!("cannot use {:?}, so its module is compiled again: {error}", self.path.join(&name));
            }
        };
        self.read_entry(&name).inspect_err(complain).ok()
    }

    pub fn write(&self, sha256: &str, code: &[u8]) {
        if let Err(error) = self.write_entry(&self.name(sha256), code).and_then(|()| self.trim()) {
            warn(&self.path, &error);
        }
    }

    fn name(&self, sha256: &str) -> String {
        format!("{sha256}-{:016x}", self.engine_hash)
    }

    fn read_entry(&self, name: &str) -> io::Result<Vec<u8>> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let mut file = private(rustix::fs::openat(&self.folder, name, flags, Mode::empty())?.into())?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        match bytes.split_last_chunk::<CHECKSUM_BYTES>() {
            Some((code, stored)) if *stored == checksum(name, code) => bytes.truncate(code.len()),
            _ => return Err(io::Error::other("it is damaged")),
        }
        // The time only orders evictions, so a read-only cache still serves.
        let _ = file.set_modified(SystemTime::now());
        Ok(bytes)
    }

    /// Not synced: after a crash, the checksum tells a torn entry.
    fn write_entry(&self, name: &str, code: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
        file.write_all(code)?;
        file.write_all(&checksum(name, code))?;
        file.persist(self.path.join(name))?;
        Ok(())
    }

    /// Removes the files used longest ago until the rest fit.
    fn trim(&self) -> io::Result<()> {
        // Another process may be removing the same files.
        let described = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.file_name()))
        };
        let mut entries: Vec<_> = fs::read_dir(&self.path)?.flatten().filter_map(described).collect();
        entries.sort();
        let mut kept_bytes = 0;
        for (_, bytes, name) in entries.iter().rev() {
            kept_bytes += bytes;
            if kept_bytes > self.limit_bytes {
                let _ = rustix::fs::unlinkat(&self.folder, name, rustix::fs::AtFlags::empty());
            }
        }
        Ok(())
    }
}

/// Covers the name too, so that one module's entry cannot stand in for another's.
fn checksum(name: &str, code: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut hasher = Xxh3::new();
    hasher.update(name.as_bytes());
    hasher.update(code);
    hasher.digest128().to_le_bytes()
}

fn private(file: File) -> io::Result<File> {
    let metadata = file.metadata()?;
    if metadata.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user"));
    }
    if metadata.mode() & 0o077 != 0 {
        return Err(io::Error::other("other users have access to it"));
    }
    Ok(file)
}

fn warn(path: &Path, error: &io::Error) {
    tracing::warn!(
        "cannot use the compile cache {path:?}: {error}; modules are compiled at every start until it is removed, \
         or WASMILL_CACHE names another folder"
    );
}

#[cfg(test)]
mod tests;
