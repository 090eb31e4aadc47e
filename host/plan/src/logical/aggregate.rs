//! An aggregate step.

use serde::Serialize;

use super::Input;

/// An aggregate step.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct AggregateSpec {}

impl AggregateSpec {
    /// The columns of its input that it reads, for pruning to renumber.
    pub(crate) fn columns_read(&mut self) -> Vec<&mut usize> {
        Vec::new()
    }

    /// What it does, in a line.
    pub(crate) fn summary(&self, _input: &Input) -> String {
        String::new()
    }
}
