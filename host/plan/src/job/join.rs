//! Reads a join step.

use wasmill_api::config::{Checked, Key, Table};

use super::DeclaredInput;
use super::keys::{REJECTS, STEP};
use crate::Late;

pub(super) const KEYS: &[&[Key]] = &[STEP, REJECTS];

pub(crate) struct DeclaredJoin {}

/// The join, and its inputs.
pub(super) fn read(step: Table, _of_job: Late) -> Checked<(DeclaredJoin, Vec<DeclaredInput>)> {
    Err(step.0.key_place.flaw("TODO(join)"))
}
