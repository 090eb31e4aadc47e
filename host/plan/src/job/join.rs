//! Reads a join step.

use wasmill_api::config::Kind::*;
use wasmill_api::config::{Checked, Key, Kind, Name, Node, Table, micros};

use super::keys::{EDGE, LATE, REJECTS, STEP};
use super::{DeclaredInput, input};
use crate::{JoinForm, JoinType, Late};

pub(super) const KEYS: &[&[Key]] = &[OF_JOIN, STEP, REJECTS];
const SIDE: Kind = List(&Either(&[Text, Keys(&[EDGE])]));
const OF_JOIN: &[Key] = &[
    Key("left", SIDE, "An output, or a list for a union"),
    Key("right", SIDE, "An output, or a list for a union"),
    Key("on", Either(&[List(&Text), Map(&Text)]), "Columns that must be equal, or the right's for each of the left's"),
    Key("type", OneOf("inner left full"), "Which rows are given without a match"),
    Key("within", Keys(&[WITHIN]), "Joins two streams, whose rows match only this near in time"),
    Key("as-of", Flag, "Gives each left row the right's latest version at or before its time"),
    Key("prefix", Text, "Starts the names of the right's other columns"),
    LATE,
];
const WITHIN: &[Key] = &[
    Key("before", Time, "How much earlier than the left's the right's time may be"),
    Key("after", Time, "How much later"),
];

pub(crate) struct DeclaredJoin {
    pub form: JoinForm,
    pub join_type: JoinType,
    pub prefix: Option<Name>,
    pub late: Late,
}

/// The join, and its inputs.
pub(super) fn read(step: Table, of_job: Late) -> Checked<(DeclaredJoin, Vec<DeclaredInput>)> {
    let (left, right) = (step.need("left")?, step.need("right")?);
    let (left_key, right_key) = step.need("on")?.column_pairs()?.into_iter().unzip();
    let inputs = vec![input::plain(left, Some(left_key))?, input::plain(right, Some(right_key))?];
    let (form, join_type) = (form(step)?, step.read("type", Node::variant)?.unwrap_or_default());
    if (form, join_type) == (JoinForm::AsOf, JoinType::Full) {
        return Err(step.need("type")?.must_be("`inner` or `left` with `as-of`, which gives only the left's rows"));
    }
    if form == JoinForm::Tables {
        step.forbid(&["late"], "to a join of tables, where no row is late")?;
    }
    let (prefix, late) = (step.read("prefix", Node::name)?, step.read("late", Node::variant)?.unwrap_or(of_job));
    Ok((DeclaredJoin { form, join_type, prefix, late }, inputs))
}

fn form(step: Table) -> Checked<JoinForm> {
    if step.read("as-of", Node::boolean)?.unwrap_or(false) {
        return step.forbid(&["within"], "with `as-of`").map(|()| JoinForm::AsOf);
    }
    let Some(node) = step.get("within") else { return Ok(JoinForm::Tables) };
    if !node.entries().is_ok_and(|entries| !entries.is_empty()) {
        let flaw = node.must_be("a table with `before`, `after` or both");
        return Err(flaw.hint("write `within = { before = \"1m\", after = \"15m\" }`"));
    }
    let within = node.table(&[WITHIN])?;
    let length = |key| within.read(key, Node::duration).map(|length| length.map_or(0, micros));
    Ok(JoinForm::Within { before_micros: length("before")?, after_micros: length("after")? })
}
