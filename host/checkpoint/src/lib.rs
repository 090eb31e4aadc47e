//! The stored form of checkpoints and savepoints. It knows no task. docs/checkpoint-format.md describes the files.
//!
//! The public modules are for the engine, which fills and restores manifests.
#![allow(missing_docs, reason = "docs/checkpoint-format.md describes each stored field")]

pub mod catalog;
pub mod compact;
pub mod describe;
mod fork;
pub mod history;
pub mod in_flight;
pub mod inherit;
mod inspect;
pub mod manifest;
mod outline;
pub mod ownership;
mod pages;
pub mod restore;
pub mod savepoint;
pub mod segment;
pub mod start;
pub mod unwritten;

use std::fmt;

use wasmill_api::{Fault, Storage};

pub use self::catalog::{Committer, is_stored_name};
pub use self::fork::Fork;
pub use self::history::{History, read_module, stored_history};
#[cfg(fuzzing)]
pub use self::in_flight::recode_rows;
pub use self::in_flight::{InFlight, Replay};
pub use self::inherit::layout_change;
pub use self::inspect::{DumpOptions, SplitSummary, StepSummary, StoreSummary, Summary, dump, summarize};
pub use self::outline::{Outline, StoredLayouts, StoredVersions};
pub use self::ownership::JobPlace;
pub use self::savepoint::{savepoint, savepoint_of};
pub use self::start::{StartFrom, check_start};

/// The split of a cluster's task that reads other tasks. It has the
/// inlet's position and the step's latest event time, and is finished once every bootstrap input is loaded.
pub const INLET_SPLIT: &str = "inlet";

/// A broadcast state's value starts with so many bytes that say which input wrote it.
pub const WRITER_BYTES: usize = 4;

/// Why stored checkpoints could not be read or written.
#[derive(Clone, Debug, derive_more::From)]
pub enum Trouble {
    /// A file is missing, or not as it was written.
    Damaged(Damage),
    /// Another process has taken the storage over.
    Fenced(Fault),
    /// The storage reported an error.
    #[from]
    Failed(Fault),
}

/// A file that is missing, or not as it was written.
#[derive(Clone, Debug, derive_more::Display)]
#[display("{message}")]
pub struct Damage {
    /// Its name in the storage.
    file: String,
    message: String,
}

impl Trouble {
    fn damaged(storage: &dyn Storage, file: &str, problem: impl fmt::Display) -> Self {
        Self::Damaged(Damage { file: file.into(), message: format!("{} {problem}", storage.locate(file)) })
    }

    pub fn into_fault(self) -> Fault {
        self.advise(|_| "Put back a whole copy of the file".into())
    }

    /// The fault for a user, whom `advice` tells what to do about damage.
    pub fn advise(self, advice: impl FnOnce(&Damage) -> String) -> Fault {
        match self {
            Self::Damaged(damage) => Fault::refused(format!("{damage}. {}", advice(&damage))),
            Self::Fenced(fault) | Self::Failed(fault) => fault,
        }
    }
}
