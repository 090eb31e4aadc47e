//! A transform step. It runs as a built-in module, so that it is swapped, shadowed and rolled back as any other.

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use wasmill_api::{Field, Schema};

use super::ModuleSpec;

/// The config of a transform, whose parts apply in this order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transform {
    /// A list column, each of whose items makes a row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unnest: Option<String>,
    /// The columns to add or replace, each with its expression.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub columns: IndexMap<String, String>,
    /// What must be true of a row that goes on.
    #[serde(default, rename = "where", skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
}

/// What a transform needs and gives.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signature {
    /// The columns that it reads, whose structs have only the fields that it reads.
    pub reads: Schema,
    /// The unnested column, unless an expression replaces it, and then those of `columns`.
    pub makes: Vec<Field>,
    /// A function that may give another result for the same row, if it calls one.
    pub unsteady_call: Option<String>,
}

/// A mistake in a transform.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    /// Which part has it.
    pub part: Part,
    /// Where, in bytes from the start of that part's text.
    pub offset: usize,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
}

/// A part of a [`Transform`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// `unnest`.
    Unnest,
    /// This one of `columns`.
    Column(usize),
    /// `where`.
    Condition,
}

impl ModuleSpec {
    /// Whether it is a transform's, which has no file.
    pub fn is_transform(&self) -> bool {
        self.path.as_os_str().is_empty()
    }
}

impl Transform {
    /// The one in a step's config.
    pub fn of(module: &ModuleSpec) -> Result<Self, String> {
        Self::deserialize(&module.config).map_err(|error| error.to_string())
    }

    /// As a module, which has no file.
    pub(crate) fn module(&self) -> ModuleSpec {
        ModuleSpec { config: serde_json::to_value(self).expect("its keys are strings"), ..ModuleSpec::default() }
    }

    /// What it does, in a line.
    pub(crate) fn summary(&self) -> String {
        let column =
            |(name, text): (&String, &String)| if name == text { text.clone() } else { format!("{name} = {text}") };
        let (unnest, condition) = (self.unnest.iter().map(|it| format!("unnest {it}")), self.condition.iter());
        let parts = unnest.chain(self.columns.iter().map(column)).chain(condition.map(|it| format!("where {it}")));
        parts.map(|part| part.split_whitespace().join(" ")).join(", ")
    }
}
