//! The source: a snapshot of one table, and then its changes by logical replication.
//!
//! A [`session`] on a thread of its own reads the server and decodes, and the [`reader`] hands its batches to the task.

mod catch_up;
mod changes;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod link;
mod output;
mod pgoutput;
mod position;
mod reader;
mod requirements;
mod review;
mod selection;
mod session;
mod set_up;
mod shape;
mod slot;
mod snapshot;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use wasmill_api::config::Kind::{Flag, Text};
use wasmill_api::config::{Checked, Key, Node, Table};
use wasmill_api::{
    Connectors, Endpoints, Environment, Factory, Fault, Footprint, Source, SourceAbilities, SourceColumn, SourceConfig,
    SourceSpec, Zone, quoted, refusal, suggest,
};
use wasmill_formats::options::{self, DECODING};

use self::link::Progress;
use self::reader::TableSource;
use self::selection::Selection;
use self::slot::Slot;
use crate::catalog::{Catalogs, Relation, TABLE};
use crate::connection::{URL, Url};

const KEYS: &[Key] = &[
    URL,
    TABLE,
    Key("other-columns", Flag, "Also read the columns that `columns` does not name"),
    Key("snapshot", Flag, "Start with the rows that the table has"),
    Key("follow", Flag, "Go on with its changes"),
    Key("slot", Text, "The replication slot, which is made if it is missing"),
    Key("publication", Text, "A publication that has the table. It is made if it is missing"),
];

/// The longest name of a slot or a publication.
const MAX_NAME_BYTES: usize = 63;

pub fn register(connectors: &mut Connectors, catalogs: &Arc<Catalogs>) {
    let decoding = DECODING.iter().filter(|key| ["columns", "time-zone", "upsert"].contains(&key.0));
    let (catalogs, progress) = (catalogs.clone(), Mutex::new(BTreeMap::<String, Arc<Progress>>::new()));
    connectors.sources.push(Factory::new("postgres", &[KEYS, &Vec::from_iter(decoding.copied())], move |step, job| {
        let progress = progress.lock().entry(step.name().text).or_default().clone();
        read(step, job, &catalogs, progress)
    }));
    connectors.checks.push(check_slots);
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct PostgresSource {
    url: Url,
    table: String,
    snapshot: bool,
    /// Absent if it ends after the snapshot.
    slot: Option<Slot>,
    /// The job has named that slot, and reads it from where it stands.
    #[serde(skip)]
    adopts_slot: bool,
    /// The job names all of its columns, so that none can come with a later plan.
    #[serde(skip)]
    is_pinned: bool,
    /// Left out of plans, so that a column which the job does not read may come and go.
    #[serde(skip)]
    relation: Arc<Relation>,
    #[serde(skip)]
    primary_key: Vec<String>,
    /// One for each step, however often the job is planned.
    #[serde(skip)]
    progress: Arc<Progress>,
}

fn read(step: Table<'_>, job: &str, catalogs: &Catalogs, progress: Arc<Progress>) -> Checked<SourceSpec> {
    let (url, snapshot) = (Url::read(step)?, step.read("snapshot", Node::boolean)?.unwrap_or(true));
    let slot = if step.read("follow", Node::boolean)?.unwrap_or(true) {
        let name = step.read("slot", slot_name)?.unwrap_or_else(|| default_slot(job, &step.name().text));
        Some(Slot { publication: step.read("publication", publication_name)?.unwrap_or(name.clone()), name })
    } else {
        step.forbid(&["snapshot", "slot", "publication", "upsert"], "with `follow = false`")?;
        None
    };
    let relation = catalogs.describe(step, &url)?;
    let columns = columns(step, &relation, slot.is_some())?;
    let in_job = |&at: &usize| columns.iter().find(|column| column.name_in_data() == relation.columns[at].name);
    let key = relation.unique_key.iter().map(in_job).collect::<Option<Vec<_>>>().unwrap_or_default();
    let is_usable = key.iter().all(|column| !column.field.column_type.is_nested());
    let primary_key = Vec::from_iter(key.iter().filter(|_| is_usable).map(|column| column.field.name.clone()));
    if slot.is_some() {
        step.forbid(&["primary-key"], "to a `postgres` source, which goes by its table's own key")?;
        if let Some(node) = step.get("upsert").filter(|it| primary_key.is_empty() && it.boolean().unwrap_or(false)) {
            return Err(node
                .key_place
                .flaw(format!("`upsert` needs a primary key of {} among the columns", relation.name)));
        }
    }
    let (table, adopts_slot) = (relation.name.clone(), !snapshot && step.get("slot").is_some());
    let takes_others = step.read("other-columns", Node::boolean)?.unwrap_or(step.get("columns").is_none());
    let is_pinned = !takes_others || step.get("select").is_some();
    let source = PostgresSource { url, table, snapshot, slot, adopts_slot, is_pinned, relation, primary_key, progress };
    Ok(SourceSpec::new("postgres", source, columns))
}

/// Those that the job names, and by default the table's own. The log has no generated ones.
fn columns(step: Table<'_>, relation: &Relation, follows: bool) -> Checked<Vec<SourceColumn>> {
    let check = |entry: &Node, column: &SourceColumn| {
        let name = column.name_in_data();
        match relation.column(name) {
            None => {
                let hint = suggest(name, "columns", relation.columns.iter().map(|column| &*column.name));
                Err(entry.key_place.flaw(format!("{} has no column {}", relation.name, quoted(name))).hint(hint))
            }
            Some(found) if found.is_generated && follows => {
                let message =
                    format!("{} is generated, and Postgres does not send such a column's changes", quoted(name));
                Err(entry.key_place.flaw(message).hint("compute it in a transform"))
            }
            Some(_) => Ok(()),
        }
    };
    let declared = step.read("columns", |_| options::columns(step, None, "", check))?.unwrap_or_default();
    if !step.read("other-columns", Node::boolean)?.unwrap_or(declared.is_empty()) {
        return step.need("columns").map(|_| declared);
    }
    let (zone, mut columns) = (step.read("time-zone", Zone::read)?, Vec::new());
    for own in relation.columns.iter().filter(|own| !(own.is_generated && follows)) {
        let count = columns.len();
        columns.extend(declared.iter().filter(|column| column.name_in_data() == own.name).cloned());
        if columns.len() == count && declared.iter().all(|column| column.field.name != own.name) {
            columns.push(SourceColumn { zone, ..own.field().into() });
        }
    }
    Ok(columns)
}

fn is_slot_character(character: char) -> bool {
    matches!(character, 'a'..='z' | '0'..='9' | '_')
}

fn slot_name(node: &Node) -> Checked<String> {
    let name = node.name()?.text;
    let is_valid = name.len() <= MAX_NAME_BYTES && name.chars().all(is_slot_character);
    is_valid.then_some(name).ok_or_else(|| node.must_be("at most 63 lower-case letters, digits and underscores"))
}

fn publication_name(node: &Node) -> Checked<String> {
    Some(node.name()?.text).filter(|name| name.len() <= MAX_NAME_BYTES).ok_or_else(|| node.must_be("at most 63 bytes"))
}

fn default_slot(job: &str, step: &str) -> String {
    let whole = format!("wasmill_{job}_{step}");
    let mut name = whole.to_ascii_lowercase().replace(|character| !is_slot_character(character), "_");
    if name.len() > MAX_NAME_BYTES {
        name.replace_range(
            MAX_NAME_BYTES - 9..,
            &format!("_{:08x}", xxhash_rust::xxh3::xxh3_64(whole.as_bytes()) >> 32),
        );
    }
    name
}

fn check_slots(endpoints: &Endpoints<'_>) -> Checked<()> {
    let mut readers = BTreeMap::new();
    for (step, source) in endpoints.sources_of::<PostgresSource>() {
        let Some(Slot { name, .. }) = &source.slot else { continue };
        if let Some(other) = readers.insert((source.url.label(), name), step.name()) {
            let flaw = step.name().place.flaw(format!("{} and {other} have the same slot, `{name}`", step.name()));
            return Err(flaw.hint("give each source a `slot` of its own"));
        }
    }
    Ok(())
}

impl SourceConfig for PostgresSource {
    fn abilities(&self) -> SourceAbilities {
        let follows = self.slot.is_some();
        SourceAbilities {
            is_indivisible: true,
            is_bounded: !follows,
            is_change_feed: follows,
            names_kept_values: true,
            skips_rows: !self.snapshot,
            consumes: follows.then_some("replication slot"),
            ..SourceAbilities::default()
        }
    }

    fn summary(&self) -> Vec<String> {
        let what = match &self.slot {
            None => "a snapshot".into(),
            Some(slot) if self.snapshot => format!("a snapshot, then changes through slot {}", slot.name),
            Some(slot) => format!("changes through slot {}", slot.name),
        };
        vec![format!("postgres {} at {}", self.table, self.url.label()), what]
    }

    fn primary_key(&self) -> Vec<String> {
        self.primary_key.clone()
    }

    fn footprint(&self) -> Footprint {
        let slot = self.slot.as_ref().map_or("(none)", |slot| &slot.name);
        Footprint { places: [self.table.clone()].into(), layout: vec![("slot", slot.into())], path: None }
    }

    fn open(&self, spec: &SourceSpec, environment: &Environment<'_>) -> Result<Arc<dyn Source>, Fault> {
        if environment.share.is_some() && !self.is_pinned {
            let (table, names) = (&self.table, Vec::from_iter(spec.columns.iter().map(|column| &column.field.name)));
            tracing::warn!("no worker can join once {table} has a new column; give its source `select = {names:?}`");
        }
        // A cluster has made sure by now that no other run of the job goes on.
        let may_take_slot = self.adopts_slot || environment.share.is_some();
        Ok(Arc::new(TableSource::new(self.reading(spec, environment)?, may_take_slot, self.progress.clone())))
    }

    fn check(&self, spec: &SourceSpec, environment: &Environment<'_>) -> Result<(), Fault> {
        let reading = self.reading(spec, environment)?;
        requirements::check(&reading).map_err(|error| refusal(error.into()))
    }
}

impl PostgresSource {
    fn reading(&self, spec: &SourceSpec, environment: &Environment<'_>) -> Result<Reading, Fault> {
        Ok(Reading {
            server: self.url.server(environment.folder, environment.reveal)?,
            selection: Selection::new(self.relation.clone(), spec)?,
            snapshot: self.snapshot,
            slot: self.slot.clone(),
            adopts_slot: self.adopts_slot,
        })
    }
}

/// What one source reads, and where.
struct Reading {
    server: crate::connection::Server,
    selection: Selection,
    snapshot: bool,
    slot: Option<Slot>,
    adopts_slot: bool,
}
