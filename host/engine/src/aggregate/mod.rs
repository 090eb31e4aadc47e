//! The aggregates that the host computes, and the step that keeps each key's result so far.
//!
//! The rules are in `docs/aggregates.md`.

mod blobs;
mod built_in;
mod ledger;
mod sets;
mod sortable;
mod step;
#[cfg(test)]
mod tests;

pub(crate) use self::blobs::Blobs;
pub(crate) use self::built_in::{BuiltIns, Finished, Rows, Usage};
pub(crate) use self::ledger::{Entered, Ledger};
pub(crate) use self::sets::{Owner, Sets};
pub(crate) use self::step::operator;
