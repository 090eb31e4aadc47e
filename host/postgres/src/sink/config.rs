//! The sink's keys, and what the planner learns from them.

use std::sync::Arc;

use serde::Serialize;
use wasmill_api::config::{Checked, Table};
use wasmill_api::{
    Changes, DeclaredSink, Delivery, Environment, Factory, Fault, Field, Footprint, Sink, SinkAbilities, SinkConfig,
    SinkInput, SinkStep, Takes, quoted,
};

use super::TableSink;
use super::table::creation_hint;
use crate::catalog::{Catalogs, TABLE};
use crate::connection::{URL, Url};

pub fn factory(catalogs: Arc<Catalogs>) -> Arc<Factory<DeclaredSink>> {
    Factory::new("postgres", &[&[URL, TABLE]], move |step, _job| {
        let config = Config { url: Url::read(step)?, table: step.need("table")?.name()?.text, key: Vec::new() };
        let (node, catalogs) = (step.0.clone(), catalogs.clone());
        Ok(DeclaredSink::new("postgres", Delivery::ExactlyOnce, move |input| {
            Ok(Config { key: key(&config, Table(&node), input, &catalogs)?, ..config.clone() })
        }))
    })
}

#[derive(Clone, Serialize)]
pub struct Config {
    pub url: Url,
    pub table: String,
    /// The input's columns that are the table's primary key. Empty if rows are only inserted.
    pub key: Vec<usize>,
}

fn key(config: &Config, step: Table<'_>, input: &SinkInput<'_>, catalogs: &Catalogs) -> Checked<Vec<usize>> {
    if input.changes == Changes::InsertOnly || input.change_column.is_some() {
        return Ok(Vec::new());
    }
    let relation = catalogs.describe(step, &config.url).map_err(|flaw| {
        let hint = creation_hint(&flaw.message, &config.table, input.schema, input.primary_key);
        hint.into_iter().fold(flaw, |flaw, hint| flaw.hint(hint))
    })?;
    let (place, sink) = (step.need("table")?.place, input.name);
    if relation.primary_key.is_empty() {
        let flaw = place.flaw(format!("sink {sink} writes a changelog, and {} has no primary key", relation.name));
        return Err(flaw.hint("give it one, or set `change-column = \"NAME\"` to insert each change as a row"));
    }
    let find = |&at: &usize| {
        let name = &relation.columns[at].name;
        input.schema.iter().position(|field| field.name == *name).ok_or_else(|| {
            let (name, table) = (quoted(name), &relation.name);
            place.flaw(format!("sink {sink} keeps {table} by its primary key, but has no column {name}"))
        })
    };
    relation.primary_key.iter().map(find).collect()
}

impl SinkConfig for Config {
    fn abilities(&self) -> SinkAbilities {
        SinkAbilities { takes: Takes::Upserts(self.key.clone()), rejects_rows: true, ..SinkAbilities::default() }
    }

    fn summary(&self, schema: &[Field]) -> Vec<String> {
        let key = Vec::from_iter(self.key.iter().map(|&at| &*schema[at].name)).join(", ");
        let key = (!key.is_empty()).then(|| format!("key ({key})"));
        [format!("postgres table {}", self.table)].into_iter().chain(key).collect()
    }

    fn footprint(&self) -> Footprint {
        Footprint { places: [self.table.clone()].into(), ..Footprint::default() }
    }

    fn open(&self, step: SinkStep<'_>, environment: &Environment<'_>) -> Result<Arc<dyn Sink>, Fault> {
        Ok(Arc::new(TableSink::open(self, step, environment)?))
    }
}
