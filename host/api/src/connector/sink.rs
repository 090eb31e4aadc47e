//! A sink, as a job declares it.

use std::any::Any;
use std::sync::Arc;

use serde::Serialize;

use super::{Connector, Environment, Footprint};
use crate::config::{Checked, Name};
use crate::{Changes, Fault, Field, Sink};

/// Where a sink's rows go.
pub type SinkConnector = Connector<dyn SinkConfig>;

/// Finds the columns that a sink's keys name, and refuses an input that it cannot write.
pub type Bind = Box<dyn Fn(&SinkInput<'_>) -> Checked<SinkConnector>>;

/// A sink whose keys have been read.
pub struct DeclaredSink {
    /// What a crash may do to its rows. The job's `delivery` must agree.
    pub delivery: Delivery,
    /// Gives its config.
    pub bind: Bind,
}

impl DeclaredSink {
    /// `name` is its `type`.
    pub fn new<T: SinkConfig + Serialize>(
        name: &str,
        delivery: Delivery,
        bind: impl Fn(&SinkInput<'_>) -> Checked<T> + 'static,
    ) -> Self {
        let name = name.to_owned();
        Self { delivery, bind: Box::new(move |input| Ok(SinkConnector::new(&name, bind(input)?, |config| config))) }
    }
}

/// The rows that reach a sink, while the job is planned.
pub struct SinkInput<'a> {
    /// The sink's.
    pub name: &'a Name,
    /// The columns that it writes.
    pub schema: &'a [Field],
    /// The change kinds that may arrive.
    pub changes: Changes,
    /// The columns that identify a row; empty if unknown.
    pub primary_key: &'a [String],
    /// The value of `change-column`.
    pub change_column: Option<&'a str>,
    /// The index of a column that a key names.
    pub find: &'a dyn Fn(&Name) -> Checked<usize>,
}

/// What a connector has made of a sink's keys and input.
pub trait SinkConfig: Any + Send + Sync {
    /// What it can do.
    fn abilities(&self) -> SinkAbilities;

    /// Phrases that say where it writes, for a plan.
    fn summary(&self, schema: &[Field]) -> Vec<String>;

    /// What a checkpoint records of it.
    fn footprint(&self) -> Footprint {
        Footprint::default()
    }

    /// Makes the sink. It is cheap, and changes nothing outside.
    fn open(&self, step: SinkStep<'_>, environment: &Environment<'_>) -> Result<Arc<dyn Sink>, Fault>;
}

/// What a sink can do.
#[derive(Clone, Debug, Default)]
pub struct SinkAbilities {
    /// Which change kinds it takes without a `change-column`.
    pub takes: Takes,
    /// It may leave rows out, and so has `errors`.
    pub rejects_rows: bool,
    /// Its checkpoints hold the rows that it has yet to deliver, so it takes those in a barrier's way even when it is full.
    pub stores_backlog: bool,
    /// It writes to standard output.
    pub prints: bool,
    /// Its rows go nowhere, so none needs holding back.
    pub discards: bool,
}

/// The change kinds that a sink takes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Takes {
    /// Inserts alone.
    #[default]
    Inserts,
    /// Inserts alone, unless the job also says this.
    InsertsUnless(&'static str),
    /// Every kind, in any order.
    Changes,
    /// Upserts by these columns, so the planner sees to it that each key's changes come in order.
    Upserts(Vec<usize>),
}

/// A sink of a plan.
#[derive(Clone, Copy)]
pub struct SinkStep<'a> {
    /// The step's name.
    pub name: &'a str,
    /// What the job says of it.
    pub spec: &'a SinkSpec,
    /// The columns that arrive.
    pub schema: &'a [Field],
    /// The change kinds that may arrive.
    pub changes: Changes,
}

/// A sink step.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct SinkSpec {
    /// Where rows go.
    pub connector: SinkConnector,
    /// What a crash may do to them.
    pub delivery: Delivery,
    /// Writes each row's change kind as a last string column of this name.
    pub change_column: Option<String>,
}

/// A sink's guarantee.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Delivery {
    /// Rows appear when a checkpoint completes, and never twice.
    ExactlyOnce,
    /// Rows appear at once, and may be repeated after a crash.
    AtLeastOnce,
}
