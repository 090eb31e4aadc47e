//! A standby's copies of the tasks' data files.
//!
//! Files never change and no name is used twice, so a copy cannot be stale. Any failure only costs a read of the store.

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use cap_std::fs::{Dir, File, FileExt};
use wasmill_api::{Fault, Storage};
use wasmill_checkpoint::Outline;

use crate::task_id::ManifestId;

const DATA: &str = "data/";
const CHUNK_BYTES: u64 = 16 << 20;

/// The copies of one task.
pub(crate) struct Standby(Dir);

impl Standby {
    pub fn open(root: &Path, task: usize) -> io::Result<Self> {
        let folder = root.join(task.to_string());
        std::fs::create_dir_all(&folder)?;
        Dir::open_ambient_dir(folder, cap_std::ambient_authority()).map(Self)
    }

    /// As [`Storage::read`], if there is a copy.
    pub fn read(&self, name: &str, range: Option<Range<u64>>) -> Option<Bytes> {
        let file = self.0.open(name.strip_prefix(DATA)?).ok()?;
        let length = file.metadata().ok()?.len();
        let Range { start, end } = range.unwrap_or(0..length);
        let mut bytes = vec![0; end.min(length).saturating_sub(start) as usize];
        file.read_exact_at(&mut bytes, start).ok().map(|()| bytes.into())
    }

    /// Copies a data file, and nothing else.
    pub fn keep(&self, name: &str, parts: &[Bytes]) {
        let Some(copy) = name.strip_prefix(DATA) else { return };
        if let Err(error) = self.write(copy, |file| parts.iter().try_for_each(|part| file.write_all(part))) {
            tracing::debug!("cannot keep a copy of {name}: {error}");
        }
    }

    pub fn forget(&self, name: &str) {
        name.strip_prefix(DATA).map(|copy| self.0.remove_file(copy));
    }

    fn write(&self, copy: &str, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        let partial = format!("{copy}.{}", crate::random_token());
        let written = fill(&mut self.0.create(&partial)?).and_then(|()| self.0.rename(&partial, &self.0, copy));
        written.inspect_err(|_| drop(self.0.remove_file(partial)))
    }

    /// Fetches the files that a manifest needs, and drops the others. Returns whether it has them all: their
    /// owner may have replaced some by now.
    pub fn follow(&self, store: &dyn Storage, manifest: ManifestId) -> Result<bool, Fault> {
        let Some(bytes) = store.read(&manifest.file(), None)? else { return Ok(false) };
        let files = Outline::read(&bytes, manifest.number)?.files;
        for entry in self.0.entries().into_iter().flatten().flatten() {
            if !files.contains_key(&format!("{DATA}{}", entry.file_name().display())) {
                entry.remove_file().ok();
            }
        }
        for (name, &size) in &files {
            let Some(copy) = name.strip_prefix(DATA).filter(|copy| !self.0.exists(copy)) else { continue };
            let fetch = |file: &mut File| {
                (0..size).step_by(CHUNK_BYTES as usize).try_for_each(|start| {
                    let range = start..size.min(start + CHUNK_BYTES);
                    let chunk = store.read(name, Some(range.clone())).map_err(io::Error::other)?;
                    let chunk = chunk.filter(|chunk| chunk.len() as u64 == range.end - start);
                    file.write_all(&chunk.ok_or(io::ErrorKind::NotFound)?)
                })
            };
            match self.write(copy, fetch) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
                written => written.map_err(|error| Fault::io("the standby cannot copy a snapshot", &error))?,
            }
        }
        Ok(true)
    }
}
