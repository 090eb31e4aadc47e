//! A service for lookups, whose answers and their delays a test decides.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use parking_lot::Mutex;
use serde::Serialize;
use wasmill_api::config::{Key, Kind, Node};
use wasmill_api::{
    Batch, Clock, ColumnType, Connectors, DeclaredLookup, Environment, Factory, Fault, Field, Found, Lookup,
    LookupConfig, LookupStep, Reply, Unanswered,
};

use super::{NULL, World};

type Respond = dyn Fn(&World, &[i64]) -> (Duration, Result<Vec<i64>, Unanswered>) + Send + Sync;

/// The time and the keys of a request.
type Asked = (Duration, Vec<i64>);

/// Gives the column `answer` for the values of the column `by`, at most `most-keys` to a request.
#[derive(Clone)]
pub struct Service {
    respond: Arc<Respond>,
    asked: Arc<Mutex<Vec<Asked>>>,
}

impl Service {
    pub fn new(
        respond: impl Fn(&World, &[i64]) -> (Duration, Result<Vec<i64>, Unanswered>) + Send + Sync + 'static,
    ) -> Self {
        Self { respond: Arc::new(respond), asked: Arc::default() }
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.asked.lock().clone()
    }

    pub fn away(retry_after: Option<Duration>) -> Unanswered {
        Unanswered::Away { reason: "the service is away".into(), retry_after }
    }
}

pub struct FakeLookup(pub Arc<World>, pub Service);

impl Lookup for FakeLookup {
    fn ask(&self, keys: Batch, reply: Reply) {
        let Self(world, service) = self;
        let keys = Vec::from_iter(keys.columns[0].as_primitive::<Int64Type>().iter().map(|key| key.unwrap_or(NULL)));
        let (delay, answers) = (service.respond)(world, &keys);
        service.asked.lock().push((world.elapsed(), keys));
        let column = |answers: Vec<i64>| Arc::new(Int64Array::from(answers)) as ArrayRef;
        let found = answers.map(|answers| Found { columns: vec![column(answers)], refused: Vec::new() });
        world.reply_at(world.elapsed() + delay, reply, found);
    }
}

#[derive(Serialize)]
struct Config {
    by: Field,
    most_keys: usize,
}

impl LookupConfig for Config {
    fn keys(&self) -> Vec<Field> {
        vec![self.by.clone()]
    }

    fn columns(&self) -> Vec<Field> {
        vec![Field::new("answer", ColumnType::Int64)]
    }

    fn most_keys(&self) -> usize {
        self.most_keys
    }

    fn concurrency(&self) -> usize {
        4
    }

    fn summary(&self) -> Vec<String> {
        Vec::new()
    }

    fn open(&self, _: LookupStep<'_>, _: &Environment<'_>) -> Result<Arc<dyn Lookup>, Fault> {
        unreachable!("the simulation binds steps itself")
    }
}

pub(super) fn connectors() -> Connectors {
    let mut connectors = wasmill_connectors::built_in();
    let keys = [Key("by", Kind::Text, ""), Key("most-keys", Kind::Count, "")];
    connectors.lookups.push(Factory::new("fake", &[&keys], |table, _| {
        let (by, most_keys) =
            (table.need("by")?.name()?, table.read("most-keys", |node: &Node| node.integer(1..=100))?);
        Ok(DeclaredLookup::new("fake", move |find| Ok(Config { by: find(&by)?, most_keys: most_keys.unwrap_or(1) })))
    }));
    connectors
}
