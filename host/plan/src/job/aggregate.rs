//! Reads an aggregate step, and the `aggregate` table that windows have too.

mod call;

use wasmill_api::config::Kind::{Map, Text};
use wasmill_api::config::{Checked, Key, MAX_COLUMNS, Name, Node, Table, column_name};

pub(crate) use self::call::Call;
use super::keys::{CONSUMER, REJECTS, STEP};

pub(super) const KEYS: &[&[Key]] = &[CONSUMER, &[AGGREGATE], STEP, REJECTS];
pub(super) const AGGREGATE: Key = Key("aggregate", Map(&Text), "Result columns, such as count or sum(price * qty)");

pub(crate) struct DeclaredAggregateStep {
    pub aggregates: Vec<DeclaredAggregate>,
}

pub(crate) struct DeclaredAggregate {
    pub name: Name,
    /// What it means if all between its outer parentheses is the name of a column, however odd.
    pub on_column: Option<Call>,
    /// What it means otherwise.
    pub call: Checked<Call>,
}

pub(super) fn read(step: Table) -> Checked<DeclaredAggregateStep> {
    let node = step.need("aggregate").map_err(|flaw| flaw.hint("write `aggregate = { rows = \"count\" }`"))?;
    Ok(DeclaredAggregateStep { aggregates: aggregates(node)? })
}

pub(super) fn aggregates(node: &Node) -> Checked<Vec<DeclaredAggregate>> {
    node.some_entries(MAX_COLUMNS)?.iter().map(aggregate).collect()
}

fn aggregate(entry: &Node) -> Checked<DeclaredAggregate> {
    match call::read(entry)? {
        (None, Err(flaw)) => Err(flaw),
        (on_column, call) => Ok(DeclaredAggregate { name: column_name(entry)?, on_column, call }),
    }
}
