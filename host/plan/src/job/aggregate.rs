//! Reads an aggregate step.

use wasmill_api::config::{Checked, Key, Table};

use super::keys::{CONSUMER, REJECTS, STEP};

pub(super) const KEYS: &[&[Key]] = &[CONSUMER, STEP, REJECTS];

pub(crate) struct DeclaredAggregateStep {}

pub(super) fn read(step: Table) -> Checked<DeclaredAggregateStep> {
    Err(step.0.key_place.flaw("TODO(aggregates)"))
}
