//! What may be asked of a running job, and its answers. The answers are the API's JSON too.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_api::Fault;
use wasmill_plan::PlanFormat;

use crate::{Family, Status};

/// A running job. The methods block, and are called on plain threads, several at once: a change
/// that meets another must wait or be refused, and must not keep `status` or `plan` waiting.
///
/// A refusal has changed nothing, and is HTTP 4xx. Any other fault is 5xx.
pub trait Controlled: Send + Sync {
    /// How the job is doing.
    fn status(&self) -> Result<Status, Fault>;

    /// The plan as it now runs.
    fn plan(&self, format: PlanFormat) -> Result<String, Fault>;

    /// Replaces a step's module or config, or tries a replacement out.
    fn swap(&self, request: SwapRequest) -> Result<SwapAnswer, Fault>;

    /// Returns a step to the module and config that it had before its last swap.
    fn rollback(&self, step: &str) -> Result<Swapped, Fault>;

    /// Changes a step's parallelism.
    fn rescale(&self, step: &str, parallelism: usize) -> Result<Rescaled, Fault>;

    /// Writes a savepoint into `folder`, which is an absolute path or an object store's URL.
    fn savepoint(&self, folder: &Path) -> Result<Saved, Fault>;

    /// Stops the job at a checkpoint or, with `drain`, ends its input. It returns once the run has ended.
    fn stop(&self, drain: bool) -> Result<Stopped, Fault>;
}

/// A running job, as its own server sees it.
pub trait Served: Controlled {
    /// For Prometheus.
    fn metrics(&self) -> Vec<Family>;

    /// Why it is not processing rows, if it is not.
    fn unreadiness(&self) -> Option<&'static str>;

    /// What the dashboard shows beside the status, with the subtasks of one step.
    fn activity(&self, step: Option<&str>) -> Result<Value, Fault>;

    /// How the run has ended, for the dashboard. Null until it has.
    fn ending(&self) -> Value;
}

/// A change to one step. With neither a module nor a config, both come from the job file as it now is.
#[derive(Clone, Debug, PartialEq)]
pub struct SwapRequest {
    /// The operator or window.
    pub step: String,
    /// The new module. Without one the step keeps its own.
    pub module: Option<Module>,
    /// The whole new config, an object in which secrets are references. Without one the step keeps its own.
    pub config: Option<Value>,
    /// What to do with them.
    pub mode: SwapMode,
}

/// An uploaded module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    /// A label for messages: a file's name, with no folder and no control characters.
    pub name: String,
    /// The component.
    pub bytes: Vec<u8>,
}

/// What to do with a candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SwapMode {
    /// Go over to it.
    Apply {
        /// How long commits wait, and a failure rewinds the job.
        probation: Option<Duration>,
        /// Answer only once the probation has its verdict, or the run has ended.
        wait: bool,
    },
    /// Check it, and migrate a copy of the state.
    DryRun,
    /// Run it beside the step for this long, emitting nothing.
    Shadow(Duration),
}

/// The answer to a swap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "kebab-case")]
pub enum SwapAnswer {
    /// To [`SwapMode::Apply`].
    Applied(Swapped),
    /// To a dry run or a shadow.
    Report(Report),
}

/// A swap or rollback that is durable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Swapped {
    /// Its entry in [`Status::swaps`].
    #[serde(flatten)]
    pub swap: SwapRecord,
    /// Set if stored state is being migrated.
    pub migration: Option<Migration>,
}

/// A change of state layout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Migration {
    /// The older versions.
    pub from: Vec<u32>,
    /// The version that the new module writes.
    pub to: u32,
}

/// What a dry run or a shadow found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// For people.
    pub text: String,
    /// For programs.
    pub json: Value,
    /// False if the candidate failed, which makes the command's exit status 2.
    pub ok: bool,
}

/// A rescale that has taken effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rescaled {
    /// The step.
    pub step: String,
    /// Its parallelism before.
    pub from: usize,
    /// Its parallelism now.
    pub to: usize,
    /// The checkpoint that the job resumed from.
    pub checkpoint: u64,
    /// How long no task ran.
    pub pause_seconds: f64,
    /// The planner's new warnings, such as of a forward edge whose ends now differ.
    pub warnings: Vec<String>,
}

/// A savepoint that is complete.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Saved {
    /// Where it is.
    pub savepoint: String,
    /// The checkpoint that it copies.
    pub checkpoint: u64,
    /// Its size.
    pub bytes: u64,
}

/// A run that has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stopped {
    /// The job's name.
    pub job: String,
    /// Its last checkpoint.
    pub checkpoint: Option<u64>,
    /// Whether it has finished for good, by a drain or at the end of its input.
    pub finished: bool,
}

/// A swap or rollback that was made. Its time, step and hash identify it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SwapRecord {
    /// When, in RFC 3339 and UTC.
    pub time: String,
    /// The step.
    pub step: String,
    /// The name of the module that it went over to.
    pub module: String,
    /// That module's hash, in hexadecimal.
    pub sha256: String,
    /// The checkpoint that records it.
    pub checkpoint: Option<u64>,
    /// The longest that any subtask held rows up. It is unknown if the process ended before storing it.
    pub pause_seconds: Option<f64>,
    /// What has become of it.
    #[serde(flatten)]
    pub outcome: SwapOutcome,
    /// The savepoint kept from before its migration.
    pub savepoint: Option<String>,
}

impl SwapRecord {
    /// What the step went over to. A transform has no module or hash.
    pub fn label(&self) -> String {
        match &*self.sha256 {
            "" => "other expressions".into(),
            hash => format!("{} ({})", self.module, wasmill_api::short_hash(hash)),
        }
    }
}

/// What has become of a swap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum SwapOutcome {
    /// It took effect without probation.
    Applied,
    /// Commits are waiting for the verdict.
    OnProbation,
    /// It came through its probation.
    Passed,
    /// It failed its probation, and code and state went back.
    Rewound {
        /// The failure.
        reason: String,
    },
    /// A rollback undid it.
    RolledBack,
}
