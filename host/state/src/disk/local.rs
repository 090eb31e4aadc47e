//! The real disk.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Disk, DiskError, DiskResult, Tape};

/// Scratch space in a local folder.
#[derive(Debug)]
pub struct LocalDisk {
    folder: Arc<Path>,
    named: AtomicU64,
}

impl LocalDisk {
    /// Uses `folder`, which must be empty and this disk's alone.
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), named: AtomicU64::new(0) }
    }
}

impl Disk for LocalDisk {
    fn tape(&self) -> DiskResult<Box<dyn Tape>> {
        let path = self.folder.join(self.named.fetch_add(1, Relaxed).to_string());
        let file = File::options().read(true).write(true).create_new(true).open(&path);
        // Without a name it goes with the process, however that ends.
        let file = file.and_then(|file| fs::remove_file(&path).map(|()| file));
        let file = file.map_err(|error| describe("write", &self.folder, &error))?;
        Ok(Box::new(Unnamed { file, folder: self.folder.clone() }))
    }
}

fn describe(verb: &str, path: &Path, error: &io::Error) -> DiskError {
    DiskError { kind: error.kind(), message: format!("cannot {verb} state in {path:?}: {error}") }
}

#[derive(Debug)]
struct Unnamed {
    file: File,
    folder: Arc<Path>,
}

impl Tape for Unnamed {
    fn write(&self, offset: u64, bytes: &[u8]) -> DiskResult<()> {
        self.file.write_all_at(bytes, offset).map_err(|error| describe("write", &self.folder, &error))
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> DiskResult<()> {
        self.file.read_exact_at(bytes, offset).map_err(|error| describe("read", &self.folder, &error))
    }
}
