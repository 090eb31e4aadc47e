//! The keys that belong to the whole job.

use std::time::Duration;

use serde::Serialize;
use smart_default::SmartDefault;
use wasmill_api::{Backoff, ObjectStoreSettings, Text};

use crate::ClusterSettings;

/// The most key groups, and so the highest parallelism.
pub const MAX_KEY_GROUPS: usize = 32_768;

/// How a job is run.
#[derive(Clone, Debug, PartialEq, Serialize, SmartDefault)]
#[serde(rename_all = "kebab-case")]
pub struct Settings {
    /// The number of key groups, fixed for the life of the state.
    #[default(128)]
    pub max_parallelism: usize,
    /// The size of the thread pool.
    #[default(1)]
    pub workers: usize,
    /// The bytes that may wait in the channels into one task.
    #[default(2 << 20)]
    pub buffer_bytes: u64,
    /// Keeps row contents and guests' text out of logs and errors on the terminal.
    pub sensitive: bool,
    /// When checkpoints are taken and where they go.
    pub checkpoints: CheckpointSettings,
    /// What happens after a passing fault.
    pub restart: RestartSettings,
    /// Where state is kept.
    pub state: StateSettings,
    /// How URLs are reached.
    pub object_store: ObjectStoreSettings,
    /// Present if several machines run the job.
    pub cluster: Option<ClusterSettings>,
}

/// Whether the barriers of periodic checkpoints keep their place among the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CheckpointMode {
    /// They do.
    Aligned,
    /// They may overtake rows, which are then stored with the checkpoint.
    Unaligned,
}

/// The `[checkpoints]` table.
#[derive(Clone, Debug, PartialEq, Serialize, SmartDefault)]
#[serde(rename_all = "kebab-case")]
pub struct CheckpointSettings {
    /// From one periodic checkpoint's start to the next's. Absent: only the final one.
    #[default(Some(Duration::from_secs(10)))]
    pub interval: Option<Duration>,
    /// The interval while a source reports backlog, which is `interval` unless set. Absent: none.
    #[default(Some(Duration::from_secs(10)))]
    pub interval_during_backlog: Option<Duration>,
    /// The least time from one's completion to the next's start.
    pub min_pause: Duration,
    /// One that takes longer has failed.
    #[default(Duration::from_secs(600))]
    pub timeout: Duration,
    /// The earliest time after a start for the first periodic one.
    pub initial_delay: Duration,
    /// Sources read nothing until the first barrier.
    pub pause_sources_until_first: bool,
    /// Whether barriers may overtake rows.
    #[default(CheckpointMode::Aligned)]
    pub mode: CheckpointMode,
    /// An unaligned barrier overtakes nothing until its checkpoint is this old.
    pub aligned_timeout: Duration,
    /// An unaligned barrier overtakes restored rows too.
    pub during_recovery: bool,
    /// How many complete ones are kept; at least 1.
    #[default(2)]
    pub retain: usize,
    /// How many may fail in a row before the job does.
    pub tolerable_failures: u32,
    /// A folder for them, relative to the job file's, or a URL. Absent: in the state folder.
    pub store: Option<Text>,
}

/// The `[state]` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct StateSettings {
    /// Whether state may go to disk.
    pub backend: StateBackend,
    /// The job's budget. Absent: the back end's default.
    pub memory_bytes: Option<u64>,
    /// Where the working folder goes, relative to the job file's. Absent: in the state folder.
    pub folder: Option<String>,
}

/// Where a running job's state is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum StateBackend {
    /// All in memory.
    #[default]
    Memory,
    /// On disk, behind a cache.
    Disk,
}

/// The `[restart]` table.
#[derive(Clone, Debug, PartialEq, Serialize, SmartDefault)]
#[serde(rename_all = "kebab-case")]
pub struct RestartSettings {
    /// How many restarts in a row, with no checkpoint between them, before the job fails.
    #[default(10)]
    pub attempts: u32,
    /// The wait before the first. It doubles for each that follows.
    #[default(Duration::from_millis(200))]
    pub delay: Duration,
    /// The longest wait.
    #[default(Duration::from_secs(30))]
    pub max_delay: Duration,
}

impl RestartSettings {
    /// The wait before a restart that follows this many in a row.
    pub fn delay_after(&self, restarts: u32) -> Duration {
        Backoff(self.delay, self.max_delay).after(restarts)
    }
}
