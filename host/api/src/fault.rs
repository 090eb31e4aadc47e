//! What stops a job, and what costs only one row.

use std::fmt::Display;
use std::io;

/// Something that stops the job. Its message says what failed, where, and what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// What may be done about it.
    pub kind: FaultKind,
    /// For the user.
    pub message: String,
}

/// What may be done about a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// It may pass, so a restart from the last checkpoint is worth trying.
    Passing,
    /// A restart would only repeat it.
    Lasting,
    /// The job was turned away before anything changed.
    Refused,
}

impl Fault {
    /// A fault that may pass.
    pub fn passing(message: impl Into<String>) -> Self {
        Self { kind: FaultKind::Passing, message: message.into() }
    }

    /// A fault that a restart would repeat.
    pub fn lasting(message: impl Into<String>) -> Self {
        Self { kind: FaultKind::Lasting, message: message.into() }
    }

    /// A refusal to start.
    pub fn refused(message: impl Into<String>) -> Self {
        Self { kind: FaultKind::Refused, message: message.into() }
    }

    /// An I/O error met while `doing` something. It is passing unless a person must act on it.
    pub fn io(doing: impl Display, error: &io::Error) -> Self {
        use io::ErrorKind::*;
        let advice = match error.kind() {
            StorageFull | QuotaExceeded => "; free some space and run it again",
            FileTooLarge => "; raise the limit on a file's size (`ulimit -f`) and run it again",
            _ => "",
        };
        let message = format!("{doing}: {error}{advice}");
        match error.kind() {
            NotFound | PermissionDenied | AlreadyExists | InvalidInput | InvalidData | UnexpectedEof | Unsupported
            | NotADirectory | IsADirectory | ReadOnlyFilesystem | StorageFull | QuotaExceeded | FileTooLarge
            | InvalidFilename | BrokenPipe => Self::lasting(message),
            _ => Self::passing(message),
        }
    }

    /// Says where the fault happened.
    pub fn within(self, place: impl Display) -> Self {
        Self { kind: self.kind, message: format!("{place}: {}", self.message) }
    }
}

impl From<arrow_schema::ArrowError> for Fault {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::lasting(format!("cannot build a batch: {error}"))
    }
}

/// A row on its way to a step's `errors` output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reject {
    /// What went wrong.
    pub kind: RejectKind,
    /// The cause. It may quote the row or the guest.
    pub error: String,
    /// Where the row came from, such as `flights.csv:17`. It never quotes the row.
    pub location: Option<String>,
    /// The whole row as a JSON object, if it was decoded.
    pub record: Option<String>,
    /// The bytes, if it was not.
    pub raw: Option<Vec<u8>>,
}

/// Why a row was rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum RejectKind {
    /// The record could not be decoded.
    Decode,
    /// Its event time is null or out of bounds.
    EventTime,
    /// The operator or aggregate returned an error.
    Error,
    /// The guest trapped or panicked.
    Trap,
    /// The call passed its time limit.
    Timeout,
    /// The guest passed its memory limit.
    Memory,
    /// The call passed its output limit.
    Output,
    /// The guest's result was malformed.
    Invalid,
    /// Its key, with a map key or a tag, is too long for the disk.
    Key,
    /// A key's timers would never end.
    Timer,
    /// A service or database would not take it.
    Refused,
}

impl RejectKind {
    /// The value of the `kind` column.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The same fault, met before anything has changed. One that may pass stays so, for a cluster's task to try again.
pub fn refusal(fault: Fault) -> Fault {
    if fault.kind == FaultKind::Passing { fault } else { Fault::refused(fault.message) }
}
