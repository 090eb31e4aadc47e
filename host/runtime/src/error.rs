//! The one error that a program sees.

use wasmill_api::{Fault, FaultKind, printable};
use wasmill_plan::{PlanErrors, Problem};

/// Why a job did not start, or did not go on. Its text says what failed, where and what to do
/// next, and is safe to print on a terminal.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", printable(&fault.message))]
pub struct Error {
    pub(crate) fault: Fault,
    problems: Vec<Problem>,
}

/// What an [`Error`] means for the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The job was turned away, and nothing has changed.
    Refused,
    /// The job failed while it ran. Running it again resumes from its last checkpoint.
    Failed,
    /// The job stopped because nobody reads standard output any more, and it has no other output.
    OutputClosed,
}

impl Error {
    /// What it means for the job.
    pub fn kind(&self) -> ErrorKind {
        match self.fault.kind {
            FaultKind::Refused => ErrorKind::Refused,
            _ if wasmill_connectors::stdio::is_closed_pipe(&self.fault) => ErrorKind::OutputClosed,
            FaultKind::Passing | FaultKind::Lasting => ErrorKind::Failed,
        }
    }

    /// What the planner found, if it was the planner that refused the job.
    #[doc(hidden)]
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    #[doc(hidden)]
    pub fn refused(message: impl Into<String>) -> Self {
        Fault::refused(message).into()
    }
}

#[doc(hidden)]
impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self { fault, problems: Vec::new() }
    }
}

#[doc(hidden)]
impl From<PlanErrors> for Error {
    fn from(errors: PlanErrors) -> Self {
        Self { fault: Fault::refused(errors.to_string()), problems: errors.problems }
    }
}
