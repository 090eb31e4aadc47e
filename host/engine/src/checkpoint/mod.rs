//! Checkpoints and savepoints: when they are taken, how they are stored, and how a job comes back
//! from one. `docs/checkpoint-format.md` describes the files.

mod advice;
mod catalog;
mod checkpointer;
mod compact;
mod coordinator;
mod describe;
mod dry_run;
mod fork;
mod history;
mod in_flight;
mod inherit;
mod inspect;
mod manifest;
mod outline;
mod ownership;
mod pages;
mod recovery;
mod restore;
mod savepoint;
mod segment;
mod spilled;
#[cfg(test)]
mod tests;
mod unwritten;

use std::fmt;

use wasmill_api::{Fault, Storage};

pub use self::catalog::{ManifestName, is_stored_name};
pub(crate) use self::checkpointer::Checkpointer;
pub(crate) use self::coordinator::{Command, Coordinator, Input};
pub use self::dry_run::{DryRun, FailedEntry, StateDryRun, dry_run};
pub(crate) use self::fork::Fork;
pub use self::history::{read_module, stored_history};
#[cfg(fuzzing)]
pub use self::in_flight::recode_rows;
pub(crate) use self::in_flight::{InFlight, Replay};
pub(crate) use self::inherit::layout_change;
pub use self::inspect::{DumpOptions, SplitSummary, StepSummary, StoreSummary, Summary, dump, summarize};
pub use self::outline::{Outline, StoredLayouts, StoredVersions};
pub use self::ownership::JobPlace;
pub use self::recovery::check_start;
pub(crate) use self::recovery::{Recovered, Recovery};
pub use self::savepoint::{savepoint, savepoint_of};

/// Why stored checkpoints could not be read or written.
#[derive(Clone, Debug)]
pub(crate) enum Trouble {
    /// A file is missing, or not as it was written.
    Damaged(Damage),
    /// Another process has taken the storage over.
    Fenced(Fault),
    /// The storage reported an error.
    Failed(Fault),
}

/// A file that is missing, or not as it was written.
#[derive(Clone, Debug)]
pub(crate) struct Damage {
    /// Its name in the storage.
    file: String,
    message: String,
}

impl Trouble {
    fn damaged(storage: &dyn Storage, file: &str, problem: impl fmt::Display) -> Self {
        Self::Damaged(Damage { file: file.into(), message: format!("{} {problem}", storage.locate(file)) })
    }

    fn into_fault(self) -> Fault {
        self.advise(|_| "Put back a whole copy of the file".into())
    }

    /// The fault for a user, whom `advice` tells what to do about damage.
    fn advise(self, advice: impl FnOnce(&Damage) -> String) -> Fault {
        match self {
            Self::Damaged(damage) => Fault::refused(format!("{damage}. {}", advice(&damage))),
            Self::Fenced(fault) | Self::Failed(fault) => fault,
        }
    }
}

impl From<Fault> for Trouble {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
