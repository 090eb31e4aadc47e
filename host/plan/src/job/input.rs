//! Reads `input` and `inputs`.

use wasmill_api::config::{Checked, Name, Node, Table};

use super::{keys, plain_name};

const MAX_INPUTS: usize = 64;
const MAX_UNION_EDGES: usize = 1024;

pub(crate) struct DeclaredInput {
    pub name: Name,
    /// A global window's is present and empty.
    pub key: Option<Vec<Name>>,
    pub broadcast: bool,
    pub bootstrap: bool,
    pub edges: Vec<DeclaredEdge>,
}

#[derive(Clone)]
pub(crate) struct DeclaredEdge {
    /// `STEP` or `STEP.OUTPUT`.
    pub from: Name,
    pub exchange: Option<Exchange>,
    /// Absent: the job's.
    pub forward_mismatch: Option<ForwardMismatch>,
    /// It stands for a `*`, and is left out if its step has no such output. Such edges come last.
    pub is_wildcard: bool,
}

impl DeclaredEdge {
    /// The step, and the name of its output unless that is the main one.
    pub fn producer(&self) -> (&str, Option<&str>) {
        let from = &self.from.text;
        from.split_once('.').map_or((from, None), |(step, output)| (step, Some(output)))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Exchange {
    Forward,
    Rebalance,
    Rescale,
    Broadcast,
    Hash,
}

/// What becomes of a forward edge whose ends differ in parallelism.
#[derive(Clone, Copy, Default, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum ForwardMismatch {
    #[default]
    Auto,
    Rebalance,
    KeepForward,
    Fail,
}

/// An edge's own keys, which a table around it may give too.
type EdgeKeys = (Option<Exchange>, Option<ForwardMismatch>);

pub(super) fn read(step: Table, always_keyed: bool) -> Checked<Vec<DeclaredInput>> {
    if let Some(inputs) = step.get("inputs") {
        step.forbid_all(keys::CONSUMER, "beside `inputs`")
            .map_err(|flaw| flaw.hint("each entry of `inputs` has its own `from` and `key-by`"))?;
        return inputs.some_entries(MAX_INPUTS)?.iter().map(named_input).collect();
    }
    let node = step.need("input")?;
    Ok(vec![plain(node, step.read("key-by", Node::key_columns)?.or(always_keyed.then(Vec::new)))?])
}

/// An input that is named by its key in the step's own table.
pub(super) fn plain(node: &Node, key: Option<Vec<Name>>) -> Checked<DeclaredInput> {
    let edges = if node.is_table() { table_edges(node.table(&[keys::EDGE])?)? } else { edges(node, (None, None))? };
    input(Table(node).name(), key, false, edges)
}

fn named_input(node: &Node) -> Checked<DeclaredInput> {
    let name = plain_name(node, "an input")?;
    if !node.is_table() {
        return input(name, None, false, edges(node, (None, None))?);
    }
    let table = node.table(&[keys::EDGE, keys::NAMED_INPUT])?;
    let bootstrap = table.read("bootstrap", Node::boolean)?.unwrap_or(false);
    input(name, table.read("key-by", Node::key_columns)?, bootstrap, table_edges(table)?)
}

fn edge_keys(table: Table, (exchange, mismatch): EdgeKeys) -> Checked<EdgeKeys> {
    let exchange = table.read("exchange", Node::variant)?.or(exchange);
    Ok((exchange, table.read("forward-mismatch", Node::variant)?.or(mismatch)))
}

fn table_edges(table: Table) -> Checked<Vec<DeclaredEdge>> {
    edges(table.need("from")?, edge_keys(table, (None, None))?)
}

fn edges(node: &Node, defaults: EdgeKeys) -> Checked<Vec<DeclaredEdge>> {
    let edge = |item: &Node| {
        let (from, (exchange, forward_mismatch)) = if item.is_table() {
            let table = item.table(&[keys::EDGE])?;
            (table.need("from")?, edge_keys(table, defaults)?)
        } else {
            (item, defaults)
        };
        Ok(DeclaredEdge { from: from.name()?, exchange, forward_mismatch, is_wildcard: false })
    };
    match node.items(MAX_UNION_EDGES)? {
        [] => Err(node.must_be("at least one step")),
        items => items.iter().map(edge).collect(),
    }
}

fn input(name: Name, key: Option<Vec<Name>>, bootstrap: bool, edges: Vec<DeclaredEdge>) -> Checked<DeclaredInput> {
    let broadcast = edges.iter().any(|edge| edge.exchange == Some(Exchange::Broadcast));
    for DeclaredEdge { from, exchange, forward_mismatch, .. } in &edges {
        if forward_mismatch.is_some() && (key.is_some() || exchange.is_some_and(|it| it != Exchange::Forward)) {
            return Err(from.place.flaw("`forward-mismatch` applies only to a forward edge"));
        }
        let conflict = match (&key, exchange) {
            (Some(_), None | Some(Exchange::Hash)) => continue,
            (Some(_), Some(_)) => "a window or an input with `key-by` is hashed, and takes no other `exchange`",
            (None, Some(Exchange::Hash)) => "`exchange = \"hash\"` needs `key-by`",
            (None, _) if broadcast && *exchange != Some(Exchange::Broadcast) => {
                "either every step of a union is broadcast, or none is"
            }
            (None, _) => continue,
        };
        return Err(from.place.flaw(conflict));
    }
    Ok(DeclaredInput { name, key, broadcast, bootstrap, edges })
}
