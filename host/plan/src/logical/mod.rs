//! The logical plan: what a job computes, and nothing about how it is run.
//!
//! Every schema here is pruned to the columns that some later step reads.

mod aggregate;
mod join;
mod lookup;
mod transform;
mod window;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use strum::IntoStaticStr;
use wasmill_api::{Changes, EventTime, Schema, SinkSpec, SinkStep, SourceSpec, Text, TimeDomain};

pub use self::aggregate::*;
pub use self::join::*;
pub use self::lookup::*;
pub use self::transform::*;
pub use self::window::*;
use crate::{InputDescription, Manifest};

/// An index into [`LogicalPlan::steps`].
pub type StepId = usize;

/// One edge into a step: its input, and its place among that input's edges.
pub type EdgeId = (usize, usize);

/// A job's steps and the edges between them.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LogicalPlan {
    /// The job's name, which is safe as a folder's name.
    pub name: String,
    /// Each step comes after those that it reads.
    pub steps: Vec<Step>,
}

/// One step of a job.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Step {
    /// The stable identity of the step's state.
    pub name: String,
    /// What the step does.
    pub kind: StepKind,
    /// None for a source; several only for an operator or a join.
    pub inputs: Vec<Input>,
    /// The outputs that some step reads.
    pub outputs: Vec<Output>,
    /// When failing rows fail the job although `errors` is read.
    pub error_ceiling: ErrorCeiling,
}

impl Step {
    /// The output at `port`, if some step reads it.
    pub fn output(&self, port: Port) -> Option<&Output> {
        self.outputs.iter().find(|output| output.port == port)
    }

    /// The module of an operator or a transform, or of a window whose aggregate is one.
    pub fn module_call(&self) -> Option<&ModuleCall> {
        match &self.kind {
            StepKind::Operator(call) | StepKind::Transform(call) => Some(call),
            StepKind::Window(WindowSpec { aggregation: Aggregation::Module(call), .. }) => Some(call),
            _ => None,
        }
    }

    /// The SHA-256 of its module's file. A transform has none.
    pub fn module_hash(&self) -> Option<&str> {
        self.module_call().map(|call| &*call.manifest.sha256).filter(|hash| !hash.is_empty())
    }

    /// Whether the planner has added it. It is then named after a declared step, as `STEP.ROLE`.
    pub fn is_added(&self) -> bool {
        self.name.contains('.')
    }

    /// What the job says of it, if it is a source.
    pub fn source(&self) -> Option<&SourceSpec> {
        if let StepKind::Source(source) = &self.kind { Some(source) } else { None }
    }

    /// What the job says of it, if it is a lookup.
    pub fn lookup(&self) -> Option<&LookupSpec> {
        if let StepKind::Lookup(lookup) = &self.kind { Some(lookup) } else { None }
    }

    /// What its input is called, if it is a source that cannot go back.
    pub fn cannot_replay(&self) -> Option<&'static str> {
        self.source()?.abilities().cannot_replay
    }

    /// It as its connector sees it, if it is a sink.
    pub fn sink(&self) -> Option<SinkStep<'_>> {
        let (StepKind::Sink(spec), [input]) = (&self.kind, &self.inputs[..]) else { return None };
        Some(SinkStep { name: &self.name, spec, schema: &input.schema, changes: input.changes })
    }

    /// Whether a source, module or sink that was made for it can serve `next` too.
    pub fn has_same_binding(&self, next: &Self) -> bool {
        match (self.module_call().zip(next.module_call()), self.sink().zip(next.sink())) {
            _ if self.name != next.name => false,
            // A guest does not mind where in a batch its columns are.
            (Some((old, new)), _) => {
                (&old.module, &old.inputs, &old.manifest) == (&new.module, &new.inputs, &new.manifest)
            }
            (_, Some((old, new))) => (old.spec, old.schema, old.changes) == (new.spec, new.schema, new.changes),
            _ => self.kind == next.kind,
        }
    }

    /// What becomes of late rows that no step reads, if it is a step for which a row can be late.
    pub fn late(&self) -> Option<Late> {
        match &self.kind {
            StepKind::Window(window) => (window.domain == TimeDomain::Event).then_some(window.late),
            StepKind::Join(join) => join.late(),
            _ => None,
        }
    }

    /// Whether its late rows go nowhere, and do not fail the job.
    pub fn drops_late_rows(&self) -> bool {
        self.late() == Some(Late::Drop) && self.output(Port::Late).is_none()
    }

    /// The columns of the step's key. Every keyed input has the same types.
    pub fn key_fields(&self) -> Schema {
        self.inputs.iter().find(|input| input.keyed).map(Input::key_fields).unwrap_or_default()
    }

    /// What follows the dot in `STEP.NAME`. The main output has no name.
    pub(crate) fn port_name(&self, port: Port) -> Option<&str> {
        match (port, &self.kind) {
            (Port::Errors, _) => Some("errors"),
            (Port::Late, _) => Some("late"),
            (Port::Side(index), StepKind::Operator(call)) => call.manifest.outputs.get(index).map(|it| &*it.name),
            (Port::Main | Port::Side(_), _) => None,
        }
    }

    /// One of the step's outputs, as `input` spells it.
    pub(crate) fn output_name(&self, port: Port) -> String {
        self.port_name(port).map_or_else(|| self.name.clone(), |output| format!("{}.{output}", self.name))
    }
}

/// A subtask fails the job once more than `share` of the rows in a stretch of `rows` have failed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, SmartDefault)]
pub struct ErrorCeiling {
    /// From 0 to 1; 1 never fails.
    #[default(0.5)]
    pub share: f64,
    /// Above zero.
    #[default(1000)]
    pub rows: u64,
}

/// What a step does.
#[derive(Clone, Debug, PartialEq, Serialize, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum StepKind {
    /// Makes the columns of [`SourceSpec::columns`].
    Source(SourceSpec),
    /// Makes the fields of its manifest's outputs.
    Operator(ModuleCall),
    /// Makes `window_start`, `window_end`, then the aggregates.
    Window(WindowSpec),
    /// An operator whose module is built in, and has a [`Transform`] as its config.
    Transform(ModuleCall),
    /// Gives columns of its two inputs.
    Join(JoinSpec),
    /// Makes [`LookupSpec::columns`].
    Lookup(LookupSpec),
    /// Makes the aggregates.
    Aggregate(AggregateSpec),
    /// Added by the planner after a step with `event-time`: gives rows their times, and makes the watermark.
    EventTime(EventTime),
    /// Added by the planner: keeps each key's last row, and so turns upserts into a full changelog.
    Normalize,
    /// Added by the planner: keeps each key's rows until they are retracted, and passes on the newest. So
    /// a retraction that comes late, by another path, cannot remove its successor.
    Reconcile,
    /// Writes every column of its input.
    Sink(SinkSpec),
}

/// One input of a step: the union of its edges.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Input {
    /// The name under `inputs`, or `input`.
    pub name: String,
    /// The columns that arrive.
    pub schema: Schema,
    /// Rows are partitioned by `key`. A global window is keyed, by no columns.
    pub keyed: bool,
    /// Indices into `schema`.
    pub key: Vec<usize>,
    /// Every subtask gets every row.
    pub broadcast: bool,
    /// Read to its present end before the step's other inputs start.
    pub bootstrap: bool,
    /// Rows have event times.
    pub timed: bool,
    /// The change kinds that may arrive.
    pub changes: Changes,
    /// Where the rows come from.
    pub edges: Vec<Edge>,
    /// What must stay as it is while the step has state.
    #[serde(skip)]
    pub provenance: Provenance,
}

/// What is behind an input.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Provenance {
    /// For a side of a join, the names of its sources.
    pub sources: Option<String>,
    /// For a changelog, the transforms that it passes. Others would give retractions that equal no stored row.
    pub transforms: Option<String>,
}

impl Input {
    /// The columns of the key.
    pub fn key_fields(&self) -> Schema {
        self.key.iter().map(|&column| self.schema[column].clone()).collect()
    }
}

/// Carries one step's output to another's input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    /// The producer.
    pub from: StepId,
    /// Which of its outputs.
    pub port: Port,
    /// For each column of the input, its index in that output.
    pub columns: Vec<usize>,
}

/// Names one output of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Port {
    /// `STEP`.
    Main,
    /// `STEP.NAME`: an index, from 1, into the manifest's outputs.
    Side(usize),
    /// `STEP.errors`, which makes the columns of [`wasmill_api::error_schema`]. It has no event time.
    Errors,
    /// `STEP.late`, which carries a window's input columns.
    Late,
}

/// One output of a step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Output {
    /// Which output this is.
    pub port: Port,
    /// The columns that leave.
    pub schema: Schema,
    /// Where each of them comes from.
    pub origins: Vec<Origin>,
    /// Rows have event times.
    pub timed: bool,
    /// The change kinds that may leave.
    pub changes: Changes,
    /// The columns that identify a row, pruned or not; empty if unknown.
    pub primary_key: Vec<String>,
}

/// Where an output column comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// This column of the step's only input.
    Input(usize),
    /// Of several inputs: this one's column at this index.
    Of(usize, usize),
    /// The column of this name in the input of the row's parent. Null if that has none, is broadcast, or is not named.
    Parent,
    /// This column of the key.
    Key(usize),
    /// This one of the columns that the step makes: see [`StepKind`] and [`Port`].
    Made(usize),
}

/// A module with its config and what it is allowed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ModuleSpec {
    /// As the job file gives it: relative to that file's folder.
    pub path: PathBuf,
    /// The file must have this SHA-256, in lower-case hex.
    pub sha256: Option<String>,
    /// A JSON object. Secrets in it are still references: see [`Text::resolve_in`].
    pub config: serde_json::Value,
    /// What one instance and one call may use.
    pub limits: Limits,
    /// Read-only folders: the guest's path, and the host's relative to the job file's folder.
    pub folders: BTreeMap<String, PathBuf>,
    /// The guest's whole environment.
    pub variables: BTreeMap<String, Text>,
}

/// What a guest may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, SmartDefault)]
#[serde(rename_all = "kebab-case")]
pub struct Limits {
    /// All the memories of one instance.
    #[default(256 << 20)]
    pub memory_bytes: u64,
    /// One call on rows, timers or accumulators.
    #[default(Duration::from_secs(5))]
    pub call_time: Duration,
    /// Instantiating, then `describe` or `open`.
    #[default(Duration::from_secs(30))]
    pub open_time: Duration,
    /// The rows, state writes and timers of one call.
    #[default(64 << 20)]
    pub output_bytes: u64,
}

/// A module bound to a step's inputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModuleCall {
    /// The module.
    pub module: ModuleSpec,
    /// What `describe` was told, and `open` is told again.
    pub inputs: Vec<InputDescription>,
    /// What `describe` answered.
    pub manifest: Manifest,
    /// For each input, the manifest's `reads` as indices into [`Input::schema`].
    pub reads: Vec<Vec<usize>>,
}

impl ModuleCall {
    pub(crate) fn summary(&self) -> String {
        format!("module {}", self.module.path.display())
    }
}
