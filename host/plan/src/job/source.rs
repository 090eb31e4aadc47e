//! Reads a source step.

use wasmill_api::config::{Checked, Name, Node, Table};
use wasmill_api::{Changes, SourceColumn, SourceSpec, Upserts, suggest};

use super::time;

pub(crate) struct DeclaredSource {
    /// With every declared column.
    pub spec: SourceSpec,
    pub changes: Changes,
    pub primary_key: Vec<String>,
    /// Sinks too read it through its normalizer, and not only operators.
    pub keeps_table: bool,
    /// A later split may replace the rows of an earlier one, so it has one subtask.
    pub reads_in_order: bool,
}

/// Adds the keys that every source has to what its connector has read.
pub(super) fn read(step: Table, mut spec: SourceSpec) -> Checked<DeclaredSource> {
    let (abilities, stated) = (spec.abilities(), step.read("upsert", Node::boolean)?);
    let own_key = spec.connector.primary_key().into_iter().map(|text| Name { text, place: step.name().place });
    let primary_key = step.read("primary-key", Node::key_columns)?.unwrap_or_else(|| own_key.collect());
    let keeps_table =
        abilities.is_change_feed && stated.is_none() && !primary_key.is_empty() && gives(step, &primary_key)?;
    let changes = match (stated.unwrap_or(keeps_table), abilities.is_change_feed) {
        (true, _) => Changes::Upsert,
        (false, true) => Changes::Retract,
        (false, false) => Changes::InsertOnly,
    };
    if changes == Changes::Upsert && primary_key.is_empty() {
        let place = step.need("upsert")?.key_place;
        return Err(place.flaw("`upsert` needs `primary-key`, which says what a row replaces"));
    }
    let nested = |name: &Name| find(&spec.columns, name).is_ok_and(|it| spec.columns[it].field.column_type.is_nested());
    if let Some(name) = primary_key.iter().find(|name| nested(name)) {
        return Err(name.place.flaw(format!("{name} is a list or struct, which cannot be a key")));
    }
    let key_columns = primary_key.iter().map(|name| find(&spec.columns, name)).collect::<Checked<_>>()?;
    let is_divided = step.get("parallelism").is_some_and(|node| node.integer(1..=1).is_err());
    spec.upsert =
        (changes == Changes::Upsert).then_some(Upserts { primary_key: key_columns, is_normalized: false, is_divided });
    if let Some(declared) = step.read("event-time", |node| time::event_time(node, abilities.invents_time))? {
        let column = find(&spec.columns, &declared.column)?;
        let hint = "a number is read as a time with `{ type = \"timestamp\", unit = \"ms\" }`";
        spec.event_time = Some(declared.on(column, &spec.columns[column].field, hint)?);
    }
    Ok(DeclaredSource {
        reads_in_order: abilities.mixes_keys && spec.upsert.is_some() && step.get("parallelism").is_none(),
        primary_key: primary_key.into_iter().map(|name| name.text).collect(),
        spec,
        changes,
        keeps_table,
    })
}

/// Whether all these columns are left after the step's `select` and `drop`.
fn gives(step: Table, columns: &[Name]) -> Checked<bool> {
    let (select, drop) = (step.read("select", Node::names)?, step.read("drop", Node::names)?.unwrap_or_default());
    let has = |names: &[Name], column: &Name| names.iter().any(|name| name.text == column.text);
    Ok(columns.iter().all(|column| select.as_ref().is_none_or(|names| has(names, column)) && !has(&drop, column)))
}

fn find(columns: &[SourceColumn], name: &Name) -> Checked<usize> {
    let names = || columns.iter().map(|column| column.field.name.as_str());
    names().position(|column| column == name.text).ok_or_else(|| {
        name.place.flaw(format!("the source has no column {name}")).hint(suggest(&name.text, "columns", names()))
    })
}
