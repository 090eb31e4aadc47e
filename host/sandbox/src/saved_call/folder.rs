//! A job's `failed-calls` folder: private, bounded, and free of the job's secrets.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use wasmill_api::Text;
use wasmill_plan::ModuleSpec;

use super::file;
use super::record::Record;

const FOLDER: &str = "failed-calls";
const EXTENSION: &str = "call";
pub(super) const MAX_FILES: usize = 100;
const MAX_FOLDER_BYTES: u64 = 256 << 20;

/// Where one run saves its failed calls. The folder is made by the first of them.
pub struct FailedCalls {
    pub(super) job: String,
    job_folder: PathBuf,
    path: PathBuf,
    /// Those of every module, since one step may hand its secret to the next in a row.
    secrets: Mutex<Vec<String>>,
    /// Held from making room until that room is taken.
    writing: Mutex<()>,
}

impl FailedCalls {
    pub fn new(job: &str, job_folder: &Path, state_folder: &Path) -> Self {
        let (secrets, writing) = Default::default();
        Self { job: job.into(), job_folder: job_folder.into(), path: state_folder.join(FOLDER), secrets, writing }
    }

    /// Notes a module's secrets, to keep them out of every file. One that cannot be revealed reaches no guest.
    pub(super) fn learn_secrets(&self, module: &ModuleSpec) {
        let learn = |text: &Text| {
            if let (false, Ok(secret)) = (matches!(text, Text::Plain(_)), wasmill_api::reveal(&self.job_folder, text)) {
                let quoted = serde_json::Value::from(&*secret).to_string();
                let spellings = [secret.trim(), &quoted[1..quoted.len() - 1]];
                let mut known = self.secrets.lock();
                known.extend(spellings.into_iter().filter(|spelling| !spelling.is_empty()).map(String::from));
                // The longest first, since masking part of a secret would leave the rest.
                known.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
                known.dedup();
            }
            Ok::<_, std::convert::Infallible>(String::new())
        };
        let Ok(_) = Text::resolve_in(&module.config, &learn);
        module.variables.values().for_each(|value| drop(learn(value)));
    }

    /// The file for a failure of this identity. The planner allows only step names that are safe in a path.
    pub(super) fn path_of(&self, step: &str, identity: u64) -> PathBuf {
        self.path.join(format!("{step}-{identity:016x}.{EXTENSION}"))
    }

    /// An error is a clause about the call.
    pub(super) fn write(&self, path: &Path, mut record: Record, module: &[u8]) -> Result<(), String> {
        for secret in self.secrets.lock().iter() {
            let finder = memchr::memmem::Finder::new(secret);
            if record.given.data().any(|bytes| finder.find(bytes).is_some()) {
                return Err("its rows or state hold one of the job's secrets".into());
            }
            record.failure.message = record.failure.message.replace(secret, "***");
        }
        let head = file::head(&record, module.len())?;
        self.store(path, &[head.as_bytes(), module])
            .map_err(|error| format!("cannot write in {:?}: {error}", self.path))
    }

    fn store(&self, path: &Path, parts: &[&[u8]]) -> io::Result<()> {
        let _writing = self.writing.lock();
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
        self.make_room(parts.iter().map(|part| part.len() as u64).sum())?;
        // It is made for its owner alone.
        let mut file = tempfile::Builder::new().prefix(".").suffix(".unfinished").tempfile_in(&self.path)?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    }

    /// Removes the oldest calls, and what a crash left unfinished. Other files are the user's.
    fn make_room(&self, mut bytes: u64) -> io::Result<()> {
        let mut calls = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let path = entry?.path();
            let Some(metadata) = path.symlink_metadata().ok().filter(fs::Metadata::is_file) else { continue };
            match path.extension().and_then(|extension| extension.to_str()) {
                Some(EXTENSION) => calls.push((metadata.modified()?, metadata.len(), path)),
                Some("unfinished") => fs::remove_file(path)?,
                _ => {}
            }
        }
        calls.sort();
        for (newer, (_, length, path)) in calls.iter().rev().enumerate() {
            bytes = bytes.saturating_add(*length);
            if newer + 1 >= MAX_FILES || bytes > MAX_FOLDER_BYTES {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}
