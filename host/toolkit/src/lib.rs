//! What wasmill gives an operator's author: new projects, builds, tests and benchmarks. It prints nothing.
#![allow(missing_docs, reason = "it serves only the command, whose manual is docs/commands.md")]

pub mod bench;
pub mod operator_test;
pub mod project;
pub mod wording;

use wasmill_api::Fault;

/// The target of logs that tell the user what is going on, and are shown without a level.
pub const NOTICE: &str = "wasmill_toolkit::notice";

fn say(text: &str) {
    tracing::info!(target: NOTICE, "{text}");
}

/// An error with exit status 2.
pub fn refuse(message: impl Into<String>) -> anyhow::Error {
    Fault::refused(message).into()
}
