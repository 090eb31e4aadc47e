//! Reads a transform step.

use wasmill_api::config::Kind::{Keys, Map, Size, Text};
use wasmill_api::config::{Checked, Key, MAX_COLUMNS, Name, Node, Place, Table, column_name};

use super::DeclaredModule;
use super::keys::{INPUT, REJECTS, STEP, TIMED};
use super::module::limits;
use crate::{Part, Transform};

pub(super) const KEYS: &[&[Key]] = &[&[INPUT, TIMED], OF_TRANSFORM, STEP, REJECTS];
const OF_TRANSFORM: &[Key] = &[
    Key("unnest", Text, "A list column, each of whose items makes a row"),
    Key("columns", Map(&Text), "Columns to add or replace, each a SQL expression"),
    Key("where", Text, "A SQL expression that must be true of a row that goes on"),
    Key("limits", Keys(&[OUTPUT_LIMIT]), "What one call may give"),
];
const OUTPUT_LIMIT: &[Key] = &[Key("output", Size, "The copies of its other columns that unnesting a row makes")];

pub(crate) struct DeclaredTransform {
    /// Its config is the [`Transform`].
    pub module: DeclaredModule,
    /// Where each part was written. None is left once a swap has replaced them.
    pub places: Vec<(Part, Place)>,
}

impl DeclaredTransform {
    /// `columns` pairs each name with its expression.
    pub fn new(step: &Name, unnest: Option<Name>, columns: Vec<(String, Name)>, condition: Option<Name>) -> Self {
        let others = [(Part::Unnest, &unnest), (Part::Condition, &condition)].into_iter();
        let others = others.filter_map(|(part, text)| Some((part, text.as_ref()?.place)));
        let places = columns.iter().zip(0..).map(|((_, text), index)| (Part::Column(index), text.place));
        let places = places.chain(others).collect();
        let transform = Transform {
            unnest: unnest.map(|name| name.text),
            columns: columns.into_iter().map(|(name, expression)| (name, expression.text)).collect(),
            condition: condition.map(|name| name.text),
        };
        let module =
            DeclaredModule { spec: transform.module(), path: step.clone(), reads: None, reads_place: step.place };
        Self { module, places }
    }
}

pub(super) fn read(step: Table) -> Checked<DeclaredTransform> {
    let column = |entry: &Node| Ok((column_name(entry)?.text, expression(entry)?));
    let columns = step.read("columns", |node| node.some_entries(MAX_COLUMNS)?.iter().map(column).collect())?;
    let (unnest, condition) = (step.read("unnest", Node::name)?, step.read("where", expression)?);
    let mut transform = DeclaredTransform::new(&step.name(), unnest, columns.unwrap_or_default(), condition);
    step.update("limits", &mut transform.module.spec.limits, |node| node.table(&[OUTPUT_LIMIT]).and(limits(node)))?;
    Ok(transform)
}

fn expression(node: &Node) -> Checked<Name> {
    node.name().map_err(|flaw| flaw.hint("write a SQL expression in quotes, such as \"price * 2\" or \"'text'\""))
}
