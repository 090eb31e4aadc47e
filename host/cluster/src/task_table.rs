//! The tasks topic: for each task, who owns it and which snapshot is its state. Every name here is part of the
//! stored format.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wasmill_checkpoint::{StoredLayouts, StoredVersions};
use wasmill_engine::metrics::Reading;
use wasmill_kafka::Message;

use crate::follow::{Followed, View};
use crate::task_id::ManifestId;

pub(crate) const OWNER_KEY: &[u8] = b"owner";
pub(crate) const POINTER_KEY: &[u8] = b"pointer";

/// The state of every task, by its partition.
pub(crate) type TaskTable = Followed<Vec<TaskState>>;

/// What is committed of one task.
#[derive(Clone, Debug, Default)]
pub struct TaskState {
    /// Who last claimed it, unless that one has let go.
    pub owner: Option<Owner>,
    /// The offset of that claim, which no other has.
    pub(crate) epoch: i64,
    /// Absent if it has never run.
    pub pointer: Option<Pointer>,
}

/// A claim.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Owner {
    /// The name of the worker.
    pub worker: String,
    pub(crate) token: String,
}

/// A task's last commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Pointer {
    /// Absent before its first.
    pub(crate) manifest: Option<ManifestId>,
    /// Of the job that it runs.
    pub revision: u64,
    /// When it was made, in microseconds since 1970.
    pub time: i64,
    /// All its input has been processed.
    pub finished: bool,
    pub(crate) bootstrapped: bool,
    pub(crate) versions: StoredVersions,
    #[serde(default)]
    pub(crate) layouts: StoredLayouts,
    /// In its repartition topic, the first offset that is still needed.
    pub(crate) offset: Option<i64>,
    /// How its owner came by its state.
    pub restore: Option<Restore>,
    /// The figures of each of its steps, by name.
    #[serde(default)]
    pub readings: BTreeMap<String, Reading>,
}

/// What a takeover took.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Restore {
    /// From the start of the claim until the task could run.
    pub seconds: f64,
    /// What was read from the store.
    pub store_bytes: u64,
    /// What was read from the worker's own copies.
    pub standby_bytes: u64,
}

impl Pointer {
    /// Rises with each commit.
    pub fn number(&self) -> u64 {
        self.manifest.map_or(0, |manifest| manifest.number)
    }
}

impl TaskState {
    /// It has an owner, who has committed since the claim.
    pub fn is_established(&self) -> bool {
        let writer = self.pointer.as_ref().and_then(|pointer| pointer.manifest).map(|manifest| manifest.epoch);
        self.owner.is_some() && writer == Some(self.epoch)
    }

    /// It has finished, and its last owner has committed all its output.
    pub fn is_done(&self) -> bool {
        self.owner.is_none() && self.pointer.as_ref().is_some_and(|pointer| pointer.finished)
    }
}

impl View for Vec<TaskState> {
    fn apply(&mut self, partition: usize, message: &Message<'_>) -> Result<(), String> {
        let task = &mut self[partition];
        match message.key() {
            Some(OWNER_KEY) => (task.owner, task.epoch) = (decode(message)?, message.offset),
            Some(POINTER_KEY) => task.pointer = decode(message)?,
            _ => {}
        }
        Ok(())
    }
}

fn decode<T: DeserializeOwned>(message: &Message<'_>) -> Result<Option<T>, String> {
    let decoded = message.value().map(serde_json::from_slice).transpose();
    decoded.map_err(|_| {
        "is not wasmill's; keep other producers from the job's topics, and start again with --fresh".into()
    })
}
