//! The back end that a job file asks for, and the working folder of one on disk.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use wasmill_engine::backend::Backend;
use wasmill_plan::{StateBackend, StateSettings};

use crate::Error;

const DEFAULT_DISK_BUDGET_BYTES: u64 = 512 << 20;
/// Where a container's limit is, in each version of control groups.
const LIMIT_FILES: [&str; 2] = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];

/// The back end of the job `name`, and the folder that it uses, if any, which must outlive its tasks.
pub(crate) fn open(
    settings: &StateSettings,
    name: &str,
    job_folder: &Path,
    state_folder: &Path,
) -> Result<(Backend, Option<WorkingFolder>), Error> {
    if settings.backend == StateBackend::Memory {
        return Ok((Backend::memory(settings.memory_bytes.or_else(half_the_machine).unwrap_or(u64::MAX)), None));
    }
    // It is always a folder of our own, since it is emptied.
    let parent = settings.folder.as_ref().map_or_else(|| state_folder.to_owned(), |folder| job_folder.join(folder));
    let folder = WorkingFolder::take(parent.join(format!("{name}.wasmill-work")))?;
    Ok((Backend::local(&folder.path, settings.memory_bytes.unwrap_or(DEFAULT_DISK_BUDGET_BYTES)), Some(folder)))
}

/// A checkpoint may copy all the state, so that has room for the copy. It is in whole MiB, for messages.
fn half_the_machine() -> Option<u64> {
    let information = fs::read_to_string("/proc/meminfo").ok()?;
    let total = information.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
    let machine = total.trim().strip_suffix(" kB")?.parse::<u64>().ok()?.saturating_mul(1024);
    let limits = LIMIT_FILES.iter().filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok());
    Some(limits.fold(machine, u64::min) >> 21 << 20)
}

/// An empty folder that is this process's until it is dropped, which removes it.
pub(crate) struct WorkingFolder {
    pub path: PathBuf,
    _lock: File,
}

impl WorkingFolder {
    pub fn take(path: PathBuf) -> Result<Self, Error> {
        let problem = match lock_and_empty(&path) {
            Ok(lock) => return Ok(Self { path, _lock: lock }),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                "another job of this name is using it".to_owned()
            }
            Err(error) => error.to_string(),
        };
        Err(Error::refused(format!("cannot keep state in {path:?}: {problem}; name another `state.folder`")))
    }
}

fn lock_and_empty(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    // It holds rows, and may lie in a place that others can read.
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    if path.is_symlink() {
        return Err(io::Error::other("it is a symbolic link, and what that leads to would be emptied"));
    }
    let lock = File::open(path)?;
    lock.try_lock()?;
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() { fs::remove_dir_all(entry.path()) } else { fs::remove_file(entry.path()) }?;
    }
    Ok(lock)
}

impl Drop for WorkingFolder {
    fn drop(&mut self) {
        // What stays is cleared away at the next start.
        let _ = fs::remove_dir_all(&self.path);
    }
}
