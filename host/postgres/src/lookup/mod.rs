//! Looks rows up in a table, many keys to a query.

mod pool;
mod query;

use std::sync::Arc;

use serde::Serialize;
use wasmill_api::config::{Checked, Key, Kind, Name, Node, Table};
use wasmill_api::{
    DeclaredLookup, Environment, Factory, Fault, Field, Lookup, LookupConfig, LookupStep, SourceColumn, suggest,
};
use wasmill_formats::options;

use self::pool::Pool;
use self::query::Query;
use crate::catalog::{Catalogs, Relation, TABLE};
use crate::connection::{URL, Url};

const NAMES: Kind = Kind::List(&Kind::Text);
const KEYS: &[Key] = &[
    URL,
    TABLE,
    Key(
        "on",
        Kind::Either(&[NAMES, Kind::Map(&Kind::Text)]),
        "Columns that must be equal, or the table's for each of the input's",
    ),
    Key(
        "columns",
        Kind::Either(&[NAMES, Kind::Object]),
        "The table's columns to add, or a type for each. By default all but those in `on`",
    ),
];
const CONCURRENCY: usize = 4;
const KEYS_TO_A_QUERY: usize = 1024;

pub fn factory(catalogs: Arc<Catalogs>) -> Arc<Factory<DeclaredLookup>> {
    Factory::new("postgres", &[KEYS], move |step, _job| read(step, &catalogs))
}

#[derive(Clone, Serialize)]
struct Config {
    url: Url,
    table: String,
    /// Each column of the input, and the table's that must equal it.
    on: Vec<(Field, String)>,
    columns: Vec<SourceColumn>,
}

fn read(step: Table<'_>, catalogs: &Catalogs) -> Checked<DeclaredLookup> {
    let (url, on) = (Url::read(step)?, step.need("on")?);
    let pairs = on.column_pairs()?;
    let relation = catalogs.describe(step, &url)?;
    pairs.iter().try_for_each(|(_, name)| find(&relation, name).map(drop))?;
    let columns = match step.get("columns") {
        Some(node) if node.is_table() => options::columns(step, None, "", |node: &Node, column: &SourceColumn| {
            find(&relation, &Name { text: column.name_in_data().into(), place: node.place }).map(drop)
        })?,
        Some(node) => node.key_columns()?.iter().map(|name| find(&relation, name)).collect::<Checked<_>>()?,
        None => {
            let others = relation.columns.iter().filter(|own| pairs.iter().all(|(_, name)| name.text != own.name));
            others.map(|own| own.field().into()).collect()
        }
    };
    if columns.is_empty() {
        let flaw = on.place.flaw(format!("{} has no other column to add", relation.name));
        return Err(flaw.hint("to see whether a row is there, add a column of `on` with `columns` and `prefix`"));
    }
    Ok(DeclaredLookup::new("postgres", move |input| {
        let on = pairs.iter().map(|(given, own)| Ok((input(given)?, own.text.clone()))).collect::<Checked<_>>()?;
        Ok(Config { url: url.clone(), table: relation.name.clone(), on, columns: columns.clone() })
    }))
}

fn find(relation: &Relation, name: &Name) -> Checked<SourceColumn> {
    relation.column(&name.text).map(|own| own.field().into()).ok_or_else(|| {
        let hint = suggest(&name.text, "columns", relation.columns.iter().map(|own| &*own.name));
        name.place.flaw(format!("{} has no column {name}", relation.name)).hint(hint)
    })
}

impl LookupConfig for Config {
    fn keys(&self) -> Vec<Field> {
        self.on.iter().map(|(field, _)| field.clone()).collect()
    }

    fn columns(&self) -> Vec<Field> {
        self.columns.iter().map(|column| column.field.clone()).collect()
    }

    fn most_keys(&self) -> usize {
        KEYS_TO_A_QUERY
    }

    fn concurrency(&self) -> usize {
        CONCURRENCY
    }

    fn summary(&self) -> Vec<String> {
        let on = Vec::from_iter(self.on.iter().map(|(_, own)| &**own)).join(", ");
        vec![format!("postgres table {}", self.table), format!("on ({on})")]
    }

    fn open(&self, step: LookupStep<'_>, environment: &Environment<'_>) -> Result<Arc<dyn Lookup>, Fault> {
        let server = self.url.server(environment.folder, environment.reveal)?;
        Ok(Arc::new(Pool::new(self.clone(), server, step)))
    }

    fn check(&self, _step: LookupStep<'_>, environment: &Environment<'_>) -> Result<(), Fault> {
        let server = self.url.server(environment.folder, environment.reveal)?;
        let connection = &mut server.connect()?;
        Ok(Query::new(connection, self)
            .and_then(|query| query.rehearse(connection))
            .map_err(|it| it.within(&server))?)
    }
}
