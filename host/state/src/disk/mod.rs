//! Where state goes when it does not fit in memory. Nothing here outlives the process: checkpoints
//! are the truth.

mod agenda;
mod layout;
mod lsm;
mod shelved;
mod simulated;

use std::fmt::Debug;
use std::io::ErrorKind;
use std::sync::Arc;

pub use lsm_tree::Slice as Blob;
use wasmill_api::Fault;

pub use self::agenda::DiskAgenda;
pub use self::layout::{MAX_KEY_BYTES, Order};
pub(crate) use self::layout::{decode_entry, encode_value, head_of, key_range, time_of};
pub use self::lsm::LocalDisk;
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

/// Names and their values, as they were when the scan began.
pub type Scan = Box<dyn DoubleEndedIterator<Item = DiskResult<(Blob, Blob)>> + Send>;

/// Makes scratch space, which is given back when it is dropped.
pub trait Disk: Debug + Send + Sync {
    /// An empty ordered map, for names of about `name_bytes`.
    fn shelf(&self, name_bytes: usize) -> DiskResult<Box<dyn Shelf>>;

    /// An empty file.
    fn tape(&self) -> DiskResult<Box<dyn Tape>>;
}

/// An ordered map from names to values, which is written in large batches.
pub trait Shelf: Debug + Send {
    /// The value under a name.
    fn get(&self, name: &[u8]) -> DiskResult<Option<Blob>>;

    /// What lies from `start` up to but not including `end`, which is after it.
    fn scan(&self, start: &[u8], end: Option<&[u8]>) -> Scan;

    /// Sets or removes values. The names rise strictly.
    fn write(&mut self, changes: &mut dyn Iterator<Item = (Blob, Option<Blob>)>) -> DiskResult<()>;
}

/// A file that only grows.
pub trait Tape: Debug + Send + Sync {
    /// Adds to its end.
    fn append(&mut self, bytes: &[u8]) -> DiskResult<()>;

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
}

impl From<DiskError> for Fault {
    fn from(error: DiskError) -> Self {
        Self::io("the disk back end failed", &std::io::Error::new(error.kind, error.message))
    }
}
