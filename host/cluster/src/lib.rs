//! Runs one plan on several machines, with Kafka as the distributed engine. docs/cluster.md has the rules.
//!
//! Each chain is a stage, and each of its tasks is a small job of the engine's, whose checkpoint is a Kafka
//! transaction. A [`Worker`] registers with a [`Cluster`], and runs the tasks that the consumer group gives it.

mod admin;
mod cluster;
mod context;
mod control;
mod follow;
mod group;
mod job_record;
mod repartition;
mod standby;
mod task;
mod task_id;
mod task_table;
mod topology;
mod wakeup;
mod worker;

use std::thread::{self, JoinHandle};

use wasmill_api::Fault;

pub use self::context::Assembler;
pub use self::worker::{Overview, Worker};
pub use crate::cluster::{Cluster, WorkerOptions};
pub use crate::task_table::{Owner, Pointer, Restore, TaskState};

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
