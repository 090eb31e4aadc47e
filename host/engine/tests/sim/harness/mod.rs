//! Runs the real planner, engine and checkpointer on one thread, in a world that a seed decides.

mod effects;
mod guest;
mod job_file;
mod scheduler;
mod sim;
mod sink;
mod source;
mod storage;
mod world;

use std::time::Duration;

pub use effects::Cx;
pub use guest::Logic;
pub use job_file::JobFile;
pub use sim::Sim;
pub use sink::Written;
pub use source::{Record, Script, Split};
pub use storage::FakeStorage;
pub use world::{Faults, START_MICROS, Site, Tally, World};

/// Stands for a null wherever the harness has plain integers.
pub const NULL: i64 = i64::MIN + 1_234_567;

/// A row of any simulated stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub key: i64,
    pub id: i64,
    pub value: i64,
    /// In microseconds.
    pub time: i64,
}

pub const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}
