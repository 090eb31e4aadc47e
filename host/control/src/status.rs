//! The answer to `status`. Rates and shares are of the last few seconds, and counts are of the whole run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use crate::SwapRecord;

/// How a job is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// The job's name.
    pub job: String,
    /// What it is doing.
    pub state: JobState,
    /// Whether it is well.
    pub health: Health,
    /// What holds it back.
    pub verdict: Verdict,
    /// The last complete checkpoint. In a cluster each task has its own.
    pub checkpoint: Option<u64>,
    /// How long it took, from its barrier to its commit. Absent if it is a restored one.
    pub checkpoint_seconds: Option<f64>,
    /// In the order of the plan.
    pub steps: Vec<StepStatus>,
    /// In the order of their consumers.
    pub edges: Vec<EdgeStatus>,
    /// Oldest first.
    pub swaps: Vec<SwapRecord>,
    /// Present if several machines run it.
    pub cluster: Option<ClusterStatus>,
}

/// What a job is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobState {
    /// Processing rows, and committing them.
    #[default]
    Running,
    /// Restoring its state, at its start or after a fault.
    Starting,
    /// Processing rows with a new module, while commits wait.
    Probation,
    /// Asked to stop.
    Stopping,
}

/// Why a job goes no faster, or its output no sooner.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    /// For programs.
    pub cause: Cause,
    /// Where it lies.
    pub step: Option<String>,
    /// For people.
    pub text: String,
}

/// The kinds of [`Verdict`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// Nothing holds it back.
    #[default]
    None,
    /// Some task is not running.
    Starting,
    /// Reading and decoding.
    Source,
    /// A module's code, and the calls to it.
    Guest,
    /// Keys, state, timers and windows.
    State,
    /// Moving rows between tasks.
    Exchange,
    /// Encoding and writing.
    Sink,
    /// Waiting for the answers to a lookup.
    Lookup,
    /// One subtask has most of a step's work.
    Skew,
    /// A quiet source or split holds event time back.
    Watermark,
    /// A `rate` of the job file.
    Rate,
}

/// How one step is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepStatus {
    /// Its name.
    pub name: String,
    /// Its table in the job file, such as `source`, or the kind of an added step, such as `normalize`.
    pub kind: String,
    /// How many subtasks it has.
    pub parallelism: usize,
    /// The hash of its module, in hexadecimal.
    pub sha256: Option<String>,
    /// Rows received.
    pub rows_in: u64,
    /// Rows emitted.
    pub rows_out: u64,
    /// Rows that failed.
    pub errors: u64,
    /// Rows that came too late. Those that were dropped are counted across restarts.
    pub late: u64,
    /// Received.
    pub rows_per_second: f64,
    /// For its busiest task, the shares of time that are `busy`, `backpressured`, `throttled` and `idle`.
    pub load: BTreeMap<String, f64>,
    /// The shares of that time that go to this step, by phase.
    pub work: BTreeMap<String, f64>,
    /// The most work of any subtask, over their mean.
    pub work_skew: Option<f64>,
    /// The keys and values that it stores.
    pub state_bytes: u64,
    /// The most state of any subtask, over their mean.
    pub state_skew: Option<f64>,
    /// Its slowest subtask's, in RFC 3339.
    pub watermark: Option<String>,
    /// From that to the wall clock.
    pub watermark_lag_seconds: Option<f64>,
    /// For a Kafka source, the offsets that lie ahead.
    pub lag_messages: Option<u64>,
    /// For a Postgres source, how much of the server's log its slot has yet to confirm.
    pub slot_lag_bytes: Option<u64>,
    /// Those of its busiest subtask.
    pub hot_keys: Vec<HotKey>,
}

/// A key that many rows have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HotKey {
    /// A JSON object, cut short if it is long.
    pub key: String,
    /// Of its subtask's rows, from a sample.
    pub share: f64,
}

/// What flows along one edge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EdgeStatus {
    /// The step that sends.
    pub from: String,
    /// Its output, as a job file names it.
    pub output: String,
    /// The step that receives.
    pub to: String,
    /// Before a broadcast repeats them.
    pub rows_per_second: f64,
    /// Their size in memory.
    pub bytes_per_second: f64,
}

/// A cluster, as of its tasks' last commits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterStatus {
    /// The id in the names of its topics.
    pub run: String,
    /// The one that has answered.
    pub worker: String,
    /// It rises with each change of the job.
    pub revision: u64,
    /// By stage.
    pub tasks: Vec<TaskStatus>,
}

/// One task of a cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskStatus {
    /// `STAGE/SUBTASK`.
    pub name: String,
    /// Its last owner, unless that has let go.
    pub worker: Option<String>,
    /// What it runs. 0 before its first commit.
    pub revision: u64,
    /// The number of its last commit.
    pub checkpoint: u64,
    /// How old that is.
    pub checkpoint_age_seconds: Option<f64>,
    /// All its input has been processed.
    pub finished: bool,
    /// How the maker of that commit came by the task's state.
    pub restore: Option<RestoreStatus>,
}

/// What a takeover took.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestoreStatus {
    /// From the start of the claim until the task could run.
    pub seconds: f64,
    /// Read from the store.
    pub store_bytes: u64,
    /// Read from a standby's own copies.
    pub standby_bytes: u64,
}

/// Whether a job is well, and if not, why. docs/operations.md has the rules.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    /// The worst that any reason makes it.
    pub state: HealthState,
    /// The worst first. A healthy job has none.
    pub reasons: Vec<Reason>,
}

/// How well a job is, from best to worst.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum HealthState {
    /// Nothing is known to be wrong.
    #[default]
    Healthy,
    /// Output comes, but rows are left out of it, or it has just been interrupted.
    Degraded,
    /// Output that is due does not come.
    Stalled,
}

/// One thing that is wrong with a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    /// For programs.
    pub cause: HealthCause,
    /// Where it lies, unless that is the whole job.
    pub step: Option<String>,
    /// For people. It says what to do.
    pub text: String,
}

/// The kinds of [`Reason`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum HealthCause {
    /// Rows are dropped as late.
    Late,
    /// A large share of a step's rows fail.
    Errors,
    /// Checkpoints fail or are overdue, so nothing commits.
    Checkpoints,
    /// An empty or quiet source or split holds windows or timers back.
    Watermark,
    /// Faults have restarted the tasks.
    Restarts,
    /// A step waits for a service or database that does not answer.
    Outage,
}
