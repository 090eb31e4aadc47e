//! How a connector makes itself known.
//!
//! It registers a factory for each `type` of source, sink or lookup: its keys, and a function that reads them into a config.
//! The planner and the engine go only by the abilities that such a config declares.

mod lookup;
mod sink;
mod source;

use std::any::Any;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use serde::{Serialize, Serializer};
use serde_json::Value;

pub use self::lookup::*;
pub use self::sink::*;
pub use self::source::*;
use crate::config::{Checked, Key, Table};
use crate::{Clock, Helpers, ObjectStoreSettings, Reveal, SystemClock, Text};

/// Reads a step's keys. It is given the job's name too.
type ReadKeys<T> = dyn Fn(Table<'_>, &str) -> Checked<T> + Send + Sync;

/// One value of `type`.
pub struct Factory<T> {
    /// That value.
    pub name: String,
    /// Those that it has beside every step's.
    pub keys: Vec<Key>,
    /// Reads them.
    pub read: Box<ReadKeys<T>>,
}

impl<T> Factory<T> {
    /// `keys` are in groups.
    pub fn new(
        name: &str,
        keys: &[&[Key]],
        read: impl Fn(Table<'_>, &str) -> Checked<T> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { name: name.into(), keys: keys.concat(), read: Box::new(read) })
    }
}

/// The connectors that a job may name. Of two with one name, the later counts.
#[derive(Clone, Default)]
pub struct Connectors {
    /// They give a source without event time or upserts, which the planner adds.
    pub sources: Vec<Arc<Factory<SourceSpec>>>,
    /// They give a sink that has yet to see its input.
    pub sinks: Vec<Arc<Factory<DeclaredSink>>>,
    /// They give a lookup that has yet to see its input.
    pub lookups: Vec<Arc<Factory<DeclaredLookup>>>,
    /// Refuse what is wrong only among several steps.
    pub checks: Vec<fn(&Endpoints<'_>) -> Checked<()>>,
    /// Reads its own keys of `[cluster]`.
    pub transport: Option<Arc<Factory<Connector<dyn Transport>>>>,
    /// Reads `[object-store]`.
    pub object_store: Option<Arc<Factory<ObjectStoreSettings>>>,
}

/// What carries a cluster's rows and commits.
pub trait Transport: Send + Sync {
    /// Whether a sink's output is part of its task's transaction.
    fn carries(&self, sink: &SinkSpec) -> bool;
}

/// A connector's config, with the JSON that plans show and by which two are compared.
#[derive(derive_more::Debug, derive_more::Deref, derive_more::PartialEq)]
#[debug("{name} {json}")]
pub struct Connector<C: ?Sized> {
    name: String,
    json: Value,
    #[deref(forward)]
    #[partial_eq(skip)]
    config: Arc<C>,
    #[partial_eq(skip)]
    any: Arc<dyn Any + Send + Sync>,
}

impl<C: ?Sized> Connector<C> {
    /// `erase` is `|config| config`, which only the caller can write.
    pub fn new<T: Any + Serialize + Send + Sync>(name: &str, config: T, erase: fn(Arc<T>) -> Arc<C>) -> Self {
        let (json, config) = (serde_json::to_value(&config).expect("a config has text for keys"), Arc::new(config));
        Self { name: name.into(), json, config: erase(config.clone()), any: config }
    }

    /// The value of `type`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The config, if it has this type.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.any.downcast_ref()
    }

    /// Serializes the config without its name.
    pub fn serialize_config<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

impl<C: ?Sized> Clone for Connector<C> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), json: self.json.clone(), config: self.config.clone(), any: self.any.clone() }
    }
}

/// A cluster stores a digest of this, so a connector's spelling may gain only keys that are left out by default.
impl<C: ?Sized> Serialize for Connector<C> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.json {
            Value::Null => self.name.serialize(serializer),
            json => serializer.collect_map([(&self.name, json)]),
        }
    }
}

/// What a checkpoint records of a source or sink, to notice a change that its state cannot follow.
#[derive(Default)]
pub struct Footprint {
    /// The paths, topics or tables that it reads or writes.
    pub places: BTreeSet<String>,
    /// What else gives its state a meaning, by name.
    pub layout: Vec<(&'static str, String)>,
    /// Its `path`, if it has one.
    pub path: Option<Text>,
}

/// A job's sources and sinks, each with its table in the job file.
pub struct Endpoints<'a> {
    /// The sources.
    pub sources: Vec<(Table<'a>, &'a SourceConnector)>,
    /// The sinks.
    pub sinks: Vec<(Table<'a>, &'a SinkConnector)>,
    /// A cluster's transport, and names like those of the topics that it makes.
    pub cluster: Option<(&'a Connector<dyn Transport>, Vec<String>)>,
}

impl<'a> Endpoints<'a> {
    /// The sources whose config has this type.
    pub fn sources_of<T: Any>(&self) -> impl Iterator<Item = (Table<'a>, &'a T)> {
        self.sources.iter().filter_map(|&(table, connector)| Some((table, connector.get()?)))
    }

    /// The sinks whose config has this type.
    pub fn sinks_of<T: Any>(&self) -> impl Iterator<Item = (Table<'a>, &'a T)> {
        self.sinks.iter().filter_map(|&(table, connector)| Some((table, connector.get()?)))
    }
}

/// What a connector is opened with.
pub struct Environment<'a> {
    /// The job's name.
    pub job: &'a str,
    /// The job file's folder.
    pub folder: &'a Path,
    /// Gives the values of secrets.
    pub reveal: Reveal<'a>,
    /// How URLs are reached.
    pub object_store: &'a ObjectStoreSettings,
    /// The time.
    pub clock: Arc<dyn Clock>,
    /// They take on work while cores are idle.
    pub helpers: Helpers,
    /// Present if it is for one task of a cluster, which has had the job checked.
    pub share: Option<&'a TaskShare>,
}

impl<'a> Environment<'a> {
    /// For a connector that is part of no job, and has no secrets.
    pub fn plain(folder: &'a Path) -> Self {
        static STORES: LazyLock<ObjectStoreSettings> = LazyLock::new(Default::default);
        let (reveal, clock) = (&|text: &Text| Ok(text.shown()), Arc::new(SystemClock::default()));
        Self { job: "job", folder, reveal, object_store: &STORES, clock, helpers: Helpers::default(), share: None }
    }
}

/// The one subtask that a connector stands for, where the others run on other machines.
#[derive(Clone)]
pub struct TaskShare {
    /// Which subtask.
    pub subtask: usize,
    /// Where a sink leaves its output, if the [`Transport`] carries it.
    pub transaction: Option<Arc<dyn Any + Send + Sync>>,
}
