//! A standby's copies of the tasks' data files.
//!
//! Files never change and no name is used twice, so a copy cannot be stale. Any failure only costs a read of the store.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use wasmill_api::{Fault, Storage};
use wasmill_engine::checkpoint::Outline;

const DATA: &str = "data";
const CHUNK_BYTES: u64 = 16 << 20;

/// The copies of one task.
#[derive(Clone)]
pub(crate) struct Mirror(PathBuf);

impl Mirror {
    pub fn new(root: &Path, task: usize) -> Self {
        Self(root.join(task.to_string()))
    }

    /// Absent for anything but a data file.
    fn path(&self, name: &str) -> Option<PathBuf> {
        let own = name.strip_prefix(DATA)?.strip_prefix('/')?;
        (!own.is_empty() && own.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')).then(|| self.0.join(own))
    }

    /// As [`Storage::read`], if there is a copy.
    pub fn read(&self, name: &str, range: Option<Range<u64>>) -> Option<Bytes> {
        let file = File::open(self.path(name)?).ok()?;
        let length = file.metadata().ok()?.len();
        let Range { start, end } = range.unwrap_or(0..length);
        let mut bytes = vec![0; end.min(length).saturating_sub(start) as usize];
        file.read_exact_at(&mut bytes, start).ok().map(|()| bytes.into())
    }

    pub fn keep(&self, name: &str, parts: &[Bytes]) {
        if let Err(error) = self.write(name, |file| parts.iter().try_for_each(|part| file.write_all(part))) {
            tracing::debug!("cannot keep a copy of {name}: {error}");
        }
    }

    pub fn forget(&self, name: &str) {
        self.path(name).map(fs::remove_file);
    }

    fn write(&self, name: &str, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        let Some(path) = self.path(name) else { return Ok(()) };
        fs::create_dir_all(&self.0)?;
        let partial = path.with_extension(crate::random_token());
        let written = fill(&mut File::create(&partial)?).and_then(|()| fs::rename(&partial, path));
        written.inspect_err(|_| drop(fs::remove_file(partial)))
    }

    /// Fetches the files that a manifest needs, and drops the others. Returns whether it has them all: their
    /// owner may have replaced some by now.
    pub fn follow(&self, store: &dyn Storage, (manifest, number): (&str, u64)) -> Result<bool, Fault> {
        let Some(bytes) = store.read(manifest, None)? else { return Ok(false) };
        let files = Outline::read(&bytes, number)?.files;
        let needed: BTreeSet<PathBuf> = files.keys().filter_map(|name| self.path(name)).collect();
        for entry in
            fs::read_dir(&self.0).into_iter().flatten().flatten().filter(|entry| !needed.contains(&entry.path()))
        {
            fs::remove_file(entry.path()).ok();
        }
        for (name, &size) in files.iter().filter(|(name, _)| self.path(name).is_some_and(|path| !path.exists())) {
            let fetch = |file: &mut File| {
                (0..size).step_by(CHUNK_BYTES as usize).try_for_each(|start| {
                    let range = start..size.min(start + CHUNK_BYTES);
                    let chunk = store.read(name, Some(range.clone())).map_err(io::Error::other)?;
                    let chunk = chunk.filter(|chunk| chunk.len() as u64 == range.end - start);
                    file.write_all(&chunk.ok_or(io::ErrorKind::NotFound)?)
                })
            };
            match self.write(name, fetch) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
                written => written.map_err(|error| Fault::io("the standby cannot copy a snapshot", &error))?,
            }
        }
        Ok(true)
    }
}
