//! Savepoints of a running job: those asked for, and those kept from before a migration.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use itertools::Itertools;
use wasmill_api::Storage;
use wasmill_control::Saved;
use wasmill_engine::run::Request;

use crate::Error;
use crate::running::Running;

/// In the state folder.
const FOLDER: &str = "savepoints";
const PREFIX: &str = "before-";
/// From the year down to microseconds.
const TIME_DIGITS: usize = 20;
/// Each is a whole copy of the state.
const MAX_KEPT: usize = 3;

/// Whether it could name a kept savepoint. The user may keep other things beside them.
pub fn is_name(name: &str) -> bool {
    name.strip_prefix(PREFIX).and_then(|rest| rest.split_once('-')).is_some_and(|(time, step)| {
        time.len() == TIME_DIGITS
            && time.bytes().all(|byte| byte.is_ascii_digit())
            && step.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
    })
}

pub(crate) struct Savepoints(pub Arc<Running>);

impl Savepoints {
    pub fn save(&self, folder: &Path) -> Result<Saved, Error> {
        self.0.need_one_machine("a savepoint")?;
        let _turn = self.0.take_turn("a savepoint")?;
        let (checkpoint, bytes) = self.take(self.0.state.new_savepoint(folder)?)?;
        Ok(Saved { savepoint: folder.to_string_lossy().into_owned(), checkpoint, bytes })
    }

    /// A new name for a kept savepoint. Names sort by age, which checkpoint numbers do not after `--fresh`.
    pub fn new_name(&self, step: &str) -> String {
        let time = wasmill_api::text::timestamp(self.0.job().clock.now_micros());
        let digits: String = time.chars().filter(char::is_ascii_digit).collect();
        format!("{PREFIX}{digits:0<TIME_DIGITS$}-{step}")
    }

    /// Takes a savepoint into the state folder.
    pub fn keep(&self, name: &str) -> Result<(), Error> {
        let target = self.0.state.savepoint(&self.kept_folder().join(name));
        target.and_then(|target| self.take(target)).map(drop).map_err(|error| {
            self.discard(name);
            Error::refused(format!("cannot keep a savepoint from before the migration: {error}"))
        })
    }

    /// Where a kept savepoint is, unless it has been removed.
    pub fn kept(&self, name: Option<&String>) -> Option<PathBuf> {
        let path = self.kept_folder().join(name?);
        path.is_dir().then(|| std::path::absolute(&path).unwrap_or(path))
    }

    pub fn discard(&self, name: &str) {
        let folder = Dir::open_ambient_dir(self.kept_folder(), cap_std::ambient_authority());
        match folder.and_then(|folder| folder.remove_dir_all(name)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                tracing::warn!("cannot remove {:?}: {error}", self.kept_folder().join(name))
            }
            // It goes only if it is empty.
            _ => drop(fs::remove_dir(self.kept_folder())),
        }
    }

    /// Removes the oldest that are too many. `newest` stays even if the clock was set back.
    pub fn trim(&self, newest: &str) {
        let entries = fs::read_dir(self.kept_folder()).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let older = names.filter(|name| is_name(name) && name != newest).sorted();
        older.rev().skip(MAX_KEPT - 1).for_each(|name| self.discard(&name));
    }

    fn kept_folder(&self) -> PathBuf {
        self.0.state.path.join(FOLDER)
    }

    /// Copies a checkpoint that is taken for it. The latest might be a later one, with rows in flight.
    fn take(&self, target: Arc<dyn Storage>) -> Result<(u64, u64), Error> {
        let (_pin, storage) = (self.0.engine.pin(), &*self.0.state.storage);
        // In probation the swap's checkpoint stays the latest, and nothing after it is certain.
        let taken = self.0.job().probation.is_none().then(|| self.0.ask(Request::Checkpoint)).transpose()?;
        Ok(wasmill_checkpoint::savepoint_of(storage, taken.map(|taken| taken.checkpoint), target)?)
    }
}
