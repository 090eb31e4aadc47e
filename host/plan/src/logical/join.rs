//! A join step.

use serde::Serialize;

use super::{Late, Step};

/// A join step. Its inputs are the left, then the right.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct JoinSpec {}

impl JoinSpec {
    /// What becomes of late rows that no step reads. Absent unless it goes by event time.
    pub fn late(&self) -> Option<Late> {
        None
    }

    /// What a checkpoint compares before it gives the step its state.
    pub fn layout(&self, _step: &Step) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// The columns of an input that it reads, beside the key and its outputs' origins, for pruning to renumber.
    pub(crate) fn columns_read(&mut self, _input: usize) -> Vec<&mut usize> {
        Vec::new()
    }

    /// Whether pruning must leave its inputs whole.
    pub(crate) fn needs_whole_rows(&self) -> bool {
        false
    }

    /// What it does, in a line.
    pub(crate) fn summary(&self, _step: &Step) -> String {
        String::new()
    }

    /// What it keeps.
    pub(crate) fn state(&self) -> &'static str {
        "rows that may yet match"
    }
}
