//! Runs the real planner, engine and checkpointer on one thread, in a world that a seed decides.

mod disk;
mod edition;
mod effects;
mod guest;
mod job_file;
mod scheduler;
mod service;
mod sim;
mod sink;
mod source;
mod storage;
mod swapper;
mod world;

use std::time::Duration;

pub use disk::with_disk_budget;
pub use edition::Edition;
pub use effects::Cx;
pub use guest::Logic;
pub use job_file::JobFile;
pub use service::Service;
pub use sim::{MAX_STEPS, Sim};
pub use sink::Written;
pub use source::{Record, Script, Split};
pub use storage::FakeStorage;
pub use swapper::{STAMPS, Subject, Swapper, UNTIL_THE_END};
pub use world::{Faults, Mishap, START_MICROS, Site, Tally, World};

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

/// The column `extra` of a wide source's row.
pub fn extra_of(id: i64) -> i64 {
    id * 3 + 1
}

pub const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}
