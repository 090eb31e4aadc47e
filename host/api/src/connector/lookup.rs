//! A lookup, as a job declares it.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::{Connector, Environment};
use crate::config::{Checked, Name};
use crate::{Fault, Field, Lookup};

/// Where a lookup's columns come from.
pub type LookupConnector = Connector<dyn LookupConfig>;

/// Gives the column of a lookup's input that a key names.
pub type FindColumn<'a> = &'a dyn Fn(&Name) -> Checked<Field>;

type Bind = dyn Fn(FindColumn<'_>) -> Checked<LookupConnector>;

/// A lookup whose keys have been read, but which has yet to see its input.
pub struct DeclaredLookup(Box<Bind>);

impl DeclaredLookup {
    /// `name` is its `type`.
    pub fn new<T: LookupConfig + Serialize>(name: &str, bind: impl Fn(FindColumn<'_>) -> Checked<T> + 'static) -> Self {
        let name = name.to_owned();
        Self(Box::new(move |find| Ok(LookupConnector::new(&name, bind(find)?, |config| config))))
    }

    /// Gives its config.
    pub fn bind(&self, find: FindColumn<'_>) -> Checked<LookupConnector> {
        self.0(find)
    }
}

/// What a connector has made of a lookup's keys and input.
pub trait LookupConfig: Any + Send + Sync {
    /// The input's columns that a request is made of, each once. [`Lookup::ask`] gets them in this order, nulls too.
    fn keys(&self) -> Vec<Field>;

    /// The columns that it adds.
    fn columns(&self) -> Vec<Field>;

    /// The most keys of one request.
    fn most_keys(&self) -> usize;

    /// The default for `concurrency`.
    fn concurrency(&self) -> usize;

    /// Phrases that say where it asks, for a plan.
    fn summary(&self) -> Vec<String>;

    /// Makes the lookup. It is cheap, and asks nothing yet.
    fn open(&self, step: LookupStep<'_>, environment: &Environment<'_>) -> Result<Arc<dyn Lookup>, Fault>;

    /// Refuses what [`Self::open`] does, and whatever else can be found out before a run.
    fn check(&self, step: LookupStep<'_>, environment: &Environment<'_>) -> Result<(), Fault> {
        self.open(step, environment).map(drop)
    }
}

/// What every lookup of a plan has.
#[derive(Clone, Copy, Debug)]
pub struct LookupStep<'a> {
    /// The step's name.
    pub name: &'a str,
    /// The most requests that may be under way at once.
    pub concurrency: usize,
    /// How long one may take, once it is under way.
    pub timeout: Duration,
}
