//! Runs one plan on several machines, with Kafka as the distributed engine. docs/cluster.md has the rules.
//!
//! Each chain is a stage, and each of its tasks is a small job of the engine's, whose checkpoint is a Kafka
//! transaction. A [`Site`] enrols a [`Worker`], which runs the tasks that the consumer group gives it.

mod admin;
mod charter;
mod control;
mod follow;
mod group;
mod ledger;
mod mirror;
mod repartition;
mod site;
mod task;
mod worker;

use std::thread::{self, JoinHandle};

use wasmill_api::{Fault, TaskShare};
use wasmill_engine::job::{Job, Part};
use wasmill_engine::revision::History;
use wasmill_plan::Step;

pub use self::ledger::{Owner, Pointer, Restore, TaskState};
pub use self::site::{Site, Terms};
pub use self::worker::{Overview, Worker};

/// Makes the real things that a plan's steps stand for.
pub trait Assembler: Send + Sync {
    /// The job that `running` has become by the swaps in `history`.
    fn revise(&self, running: &Job, history: History) -> Result<Job, Fault>;

    /// A source or sink for one task alone.
    fn connector(&self, running: &Job, step: &Step, share: &TaskShare) -> Result<Part, Fault>;
}

fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>, Fault> {
    builder(name).spawn(work).map_err(|error| Fault::io("cannot start a thread", &error))
}

fn builder(name: &str) -> thread::Builder {
    // Modules are compiled and opened on these threads.
    thread::Builder::new().name(name.into()).stack_size(8 << 20)
}

fn random_token() -> String {
    format!("{:016x}", fastrand::u64(..))
}

fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("records have only text for keys")
}
