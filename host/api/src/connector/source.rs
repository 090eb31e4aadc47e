//! A source, as a job declares it.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::{Connector, Environment, Footprint};
use crate::{Fault, Field, Source, Zone};

/// Where a source's rows come from.
pub type SourceConnector = Connector<dyn SourceConfig>;

/// What a connector has read of a source's keys.
pub trait SourceConfig: Any + Send + Sync {
    /// What it can do.
    fn abilities(&self) -> SourceAbilities;

    /// Phrases that say what it reads, for a plan.
    fn summary(&self) -> Vec<String>;

    /// The columns that identify a row, if it knows them. They stand for `primary-key`.
    fn primary_key(&self) -> Vec<String> {
        Vec::new()
    }

    /// What a checkpoint records of it.
    fn footprint(&self) -> Footprint {
        Footprint::default()
    }

    /// Makes the source, without reading any data.
    fn open(&self, spec: &SourceSpec, environment: &Environment<'_>) -> Result<Arc<dyn Source>, Fault>;

    /// Refuses what [`Self::open`] does, and whatever else can be found out before a run.
    fn check(&self, spec: &SourceSpec, environment: &Environment<'_>) -> Result<(), Fault> {
        self.open(spec, environment).map(drop)
    }
}

/// What a source can do. The default is one that can be divided and read again, and gives inserts for ever.
#[derive(Clone, Copy, Debug, Default)]
pub struct SourceAbilities {
    /// What its input is called, if it cannot go back to a checkpoint's position.
    pub cannot_replay: Option<&'static str>,
    /// It has one subtask.
    pub is_indivisible: bool,
    /// It has an end, and knows its size.
    pub is_bounded: bool,
    /// It is a lookup table, which is read again and again and never ends by itself.
    pub is_lookup: bool,
    /// It waits for new splits, which any task may be the one to get.
    pub follows: bool,
    /// Its records are a database's changes, which may be truncates or leave unchanged values out.
    pub is_change_feed: bool,
    /// It names the values that it leaves out with [`crate::change::KEPT`], so none of its own is a placeholder.
    pub names_kept_values: bool,
    /// It gives the changes of a table, but not the rows that were there before them.
    pub skips_rows: bool,
    /// What its server keeps for this job alone, and forgets as it is read, such as a replication slot.
    pub consumes: Option<&'static str>,
    /// One key's rows may lie in several splits, so its upserts need one subtask.
    pub mixes_keys: bool,
    /// It makes its times up, so they may run ahead of the wall clock.
    pub invents_time: bool,
}

/// A source step.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct SourceSpec {
    /// Where rows come from.
    pub connector: SourceConnector,
    /// The columns to decode, after pruning.
    pub columns: Vec<SourceColumn>,
    /// How rows get their event time, if they have one.
    pub event_time: Option<EventTime>,
    /// Present if each row replaces the one that has its primary key, so that updates may lack their before-image.
    pub upsert: Option<Upserts>,
}

/// How a source's rows replace each other.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Upserts {
    /// Indices into [`SourceSpec::columns`].
    pub primary_key: Vec<usize>,
    /// Only its normalizer reads it, so it may give what needs the stored rows: truncates and unchanged values.
    pub is_normalized: bool,
    /// The job has several subtasks read it, so rows of different files have no order.
    pub is_divided: bool,
}

/// One column of a source.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct SourceColumn {
    /// Its name and type in the job.
    pub field: Field,
    /// Its name in the data, where that differs. In nested formats dots separate the levels.
    pub from: Option<String>,
    /// The unit of a number that stands for a timestamp.
    pub unit: Option<TimeUnit>,
    /// A `strftime` pattern for a timestamp in an unusual spelling.
    pub pattern: Option<String>,
    /// The zone of times that state no offset. Absent: UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<Zone>,
}

/// The unit of a numeric timestamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "kebab-case")]
pub enum TimeUnit {
    /// Days.
    D,
    /// Seconds.
    S,
    /// Milliseconds.
    Ms,
    /// Microseconds.
    Us,
    /// Nanoseconds.
    Ns,
}

/// How a step gives rows their event time, and makes watermarks.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct EventTime {
    /// A timestamp column: an index into [`SourceSpec::columns`], or into another step's input.
    pub column: usize,
    /// How far a row may lie behind its split's greatest time without being late.
    pub max_out_of_order_micros: i64,
    /// A split without rows for this long holds no watermark back.
    pub idle_after: Option<Duration>,
    /// Once all is idle, event time moves on with the wall clock.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub advances_when_idle: bool,
    /// A split this far ahead of the slowest is paused.
    pub max_drift_micros: Option<i64>,
    /// A time this far past the wall clock is an error.
    pub max_future_micros: Option<i64>,
}

impl SourceSpec {
    /// One without event time or upserts. `name` is its `type`.
    pub fn new(name: &str, config: impl SourceConfig + Serialize, columns: Vec<SourceColumn>) -> Self {
        Self { connector: SourceConnector::new(name, config, |config| config), columns, event_time: None, upsert: None }
    }

    /// Those of its connector.
    pub fn abilities(&self) -> SourceAbilities {
        self.connector.abilities()
    }

    /// Whether it may give a truncate, which goes to every subtask of its normalizer.
    pub fn truncates(&self) -> bool {
        self.abilities().is_change_feed && self.upsert.as_ref().is_some_and(|upsert| upsert.is_normalized)
    }
}

impl SourceColumn {
    /// Its `from`, or else its name.
    pub fn name_in_data(&self) -> &str {
        self.from.as_deref().unwrap_or(&self.field.name)
    }
}

impl From<Field> for SourceColumn {
    fn from(field: Field) -> Self {
        Self { field, from: None, unit: None, pattern: None, zone: None }
    }
}
