//! What a module declares about itself, and how the planner asks for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wasmill_api::{Field, Schema, TimeDomain};

use crate::layout::{Rule, difference};
use crate::{Mistake, ModuleSpec, Part, Signature, StateLayout, StoredType, Transform};

/// Gives the planner the manifests of modules, and the types of expressions.
pub trait Describe {
    /// Loads `module` and calls its `describe`. An error is a sentence for the user.
    fn describe(&self, step: &str, module: &ModuleSpec, inputs: &[InputDescription]) -> Result<Manifest, String>;

    /// Checks a transform against the columns of its input.
    fn check(&self, _transform: &Transform, _input: &[Field]) -> Result<Signature, Mistake> {
        Err(Mistake {
            part: Part::Condition,
            offset: 0,
            message: "this program runs no expressions".into(),
            hint: None,
        })
    }
}

/// One input, as a module is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct InputDescription {
    /// The name under `inputs`, or `input`.
    pub name: String,
    /// The columns that the module may read: before pruning, but capped by the job's `reads`.
    pub fields: Schema,
    /// The key's columns.
    pub key: Schema,
    /// Rows have event times.
    pub timed: bool,
    /// Rows may be other than inserts.
    pub changelog: bool,
    /// Every subtask gets every row.
    pub broadcast: bool,
}

/// What a module needs and gives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Manifest {
    /// The SHA-256 of the module's file, in lower-case hex.
    pub sha256: String,
    /// Whether the module is an operator or an aggregate.
    pub role: Role,
    /// For each input, the columns read.
    pub reads: Vec<Vec<String>>,
    /// The main output, then the side outputs.
    pub outputs: Vec<OutputManifest>,
    /// The states that the host keeps.
    pub states: Vec<StateManifest>,
    /// The key columns cross the boundary.
    pub reads_key: bool,
    /// Event times cross the boundary.
    pub reads_time: bool,
    /// The module sets timers and exports their handler.
    pub sets_timers: bool,
    /// One call may have several timers of a key.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub groups_timers: bool,
    /// The module handles update-before and delete rows.
    pub takes_retractions: bool,
    /// The result depends on the order of rows.
    pub order_matters: bool,
}

/// Which kind of step a module serves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// It exports `processor`.
    #[default]
    Operator,
    /// It exports `aggregate`.
    Aggregate,
}

/// One output of a module.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct OutputManifest {
    /// Empty for the main output.
    pub name: String,
    /// The columns that the module itself gives.
    pub fields: Schema,
    /// What the host adds from each row's parent.
    pub keeps: Keeps,
    /// The columns that identify a row, if declared.
    pub primary_key: Vec<String>,
    /// Where rows get their change kinds.
    pub changes: OutputChanges,
}

/// What an output row takes from its parent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Keeps {
    /// Every column.
    #[default]
    Row,
    /// The key columns.
    Key,
    /// No column.
    Nothing,
}

/// Where an output's rows get their change kinds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OutputChanges {
    /// From their parents.
    #[default]
    Inherited,
    /// All are inserts.
    InsertOnly,
    /// The module sets them.
    Changelog,
}

/// One state of a module.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct StateManifest {
    /// Its identity within the step.
    pub name: String,
    /// Its shape.
    pub kind: StateKind,
    /// Of the values that the module writes.
    pub version: u32,
    /// Other versions that the module reads as they are.
    pub reads_versions: Vec<u32>,
    /// Other versions that the module turns into its own.
    #[serde(default)]
    pub migrates_versions: Vec<u32>,
    /// How long a value lives after a write.
    pub ttl: Option<Ttl>,
    /// What the bytes of its own version mean.
    #[serde(default, skip_serializing_if = "StateLayout::is_unknown")]
    pub layout: StateLayout,
    /// What its migrations expect of the values of older versions.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub migrates_layouts: BTreeMap<u32, Arc<StoredType>>,
}

impl StateManifest {
    /// Whether the module can take over stored values of this version, as they are or by migrating them.
    pub fn accepts(&self, version: u32) -> bool {
        version == self.version || self.reads_versions.contains(&version) || self.migrates_versions.contains(&version)
    }

    /// How the module would misread entries of a version that it accepts, if they have the layout `stored`.
    /// It is a clause that goes on from "the module".
    pub fn misreading(&self, version: u32, stored: &StateLayout) -> Option<String> {
        let rule = if version == self.version { Rule::Same } else { Rule::SameBytes };
        let is_migrated = self.migrates_versions.contains(&version);
        let values = if is_migrated { self.migrates_layouts.get(&version) } else { self.layout.value.as_ref() };
        let advice = match (is_migrated, rule) {
            (true, _) => "give its migration the old type",
            (false, Rule::Same) => "a new layout needs a higher version and a migration from the old one",
            (false, Rule::SameBytes) => "migrate that version in place of reading it as it is",
        };
        let parts = [
            ("values", &stored.value, values, advice),
            ("keys", &stored.key, self.layout.key.as_ref(), "keys cannot be migrated, so new ones need a new state"),
        ];
        parts.into_iter().find_map(|(what, stored, wanted, advice)| {
            let (stored, wanted) = stored.as_ref().zip(wanted)?;
            let difference = difference(stored, wanted, rule)?;
            Some(format!(
                "would read the {what} of version {version} of state `{}` as `{}`, and they are stored as `{}` \
                 ({difference}); {advice}",
                self.name,
                wanted.brief(),
                stored.brief()
            ))
        })
    }
}

/// The shape of a state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StateKind {
    /// One value for each key.
    #[default]
    Value,
    /// An ordered map for each key.
    Map,
    /// One ordered map, the same in every subtask.
    Broadcast,
}

/// A time to live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ttl {
    /// Above zero.
    pub micros: i64,
    /// The clock that it runs on.
    pub domain: TimeDomain,
}
