//! Failed calls, saved while a job runs and run again offline. docs/replay.md is the manual.

mod cells;
mod file;
mod fit;
mod folder;
mod maps;
mod record;
mod replay;
mod report;
mod saver;
#[cfg(test)]
mod tests;

pub use folder::FailedCalls;
pub use replay::{Replay, ReplayOptions};
pub use report::{Listing, Report};
pub use saver::module;
