//! Where state goes when it does not fit in memory. Nothing here outlives the process: checkpoints
//! are the truth.

mod agenda;
mod layout;
mod local;
mod pages;
mod run;
mod scan;
mod shelf;
mod shelved;
mod simulated;

use std::fmt::Debug;
use std::io::ErrorKind;
use std::sync::Arc;

use wasmill_api::Fault;

pub use self::agenda::DiskAgenda;
pub use self::layout::{MAX_KEY_BYTES, Order, sort_for_disk};
pub(crate) use self::layout::{decode_entry, encode_value, time_of};
pub use self::local::LocalDisk;
pub(crate) use self::scan::Scan;
pub(crate) use self::shelved::Shelved;
pub use self::simulated::SimulatedDisk;

/// Why state could not be written to disk or read back.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct DiskError {
    /// What the system called it.
    pub kind: ErrorKind,
    /// What failed, where and why.
    pub message: String,
}

impl DiskError {
    /// A restart rebuilds the files, so this has a kind that may pass.
    pub(crate) fn damaged() -> Self {
        Self { kind: ErrorKind::Other, message: "a file in the state's working folder is damaged".into() }
    }
}

/// The result of anything that may use the disk.
pub type DiskResult<T> = Result<T, DiskError>;

/// Makes scratch space, which is given back when it is dropped.
pub trait Disk: Debug + Send + Sync {
    /// An empty file.
    fn tape(&self) -> DiskResult<Box<dyn Tape>>;
}

/// A file.
pub trait Tape: Debug + Send + Sync {
    /// Writes at `offset`, which may be past its end.
    fn write(&self, offset: u64, bytes: &[u8]) -> DiskResult<()>;

    /// Fills `bytes` with what was written from `offset` on.
    fn read(&self, offset: u64, bytes: &mut [u8]) -> DiskResult<()>;
}

/// A disk, and how one store is to use it.
#[derive(Clone, Debug)]
pub struct Overflow {
    /// Where entries go.
    pub disk: Arc<dyn Disk>,
    /// How many bytes of records gather in memory before they are written.
    pub buffer_bytes: usize,
    /// About how much of its index may stay in memory.
    pub index_bytes: usize,
}

impl From<DiskError> for Fault {
    fn from(error: DiskError) -> Self {
        Self::io("the disk back end failed", &std::io::Error::new(error.kind, error.message))
    }
}
