//! Errors, and how they become a call's failure.

use std::fmt;

use crate::bindings::wire::Failure;

/// Any error. `?` makes one from another error, a `&str` or a `String`.
pub type Error = Box<dyn std::error::Error>;

/// The result of an operator's method.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// An error of a [`ColumnOperator`](crate::ColumnOperator) that names its row, which saves the host a search.
#[derive(Debug)]
pub struct RowError {
    /// The row's index in the batch.
    pub row: usize,
    /// What is wrong with it.
    pub message: String,
}

impl fmt::Display for RowError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for RowError {}

#[cold]
#[inline(never)]
pub(crate) fn failure(row: Option<usize>, error: impl fmt::Display) -> Failure {
    Failure { message: error.to_string(), row: row.map(|row| row as u32) }
}
