//! Checks a join against its inputs, and works out its outputs.

use itertools::Itertools;
use wasmill_api::config::{Checked, Name};
use wasmill_api::{Changes, ColumnType, Field, listed, quoted};

use super::input::Arrival;
use super::stream::{Gap, Stream, positions};
use super::{Graph, Inferred};
use crate::job::{Declared, DeclaredEdge, DeclaredJoin};
use crate::provenance::{is_changelog, upstream};
use crate::{Input, JoinForm, JoinSpec, JoinType, Origin, Port, StepKind, columns_of};

pub(super) fn infer(step: &Declared, join: &DeclaredJoin, arrivals: Vec<Arrival>, graph: &Graph) -> Checked<Inferred> {
    let (left, right) = (&arrivals[JoinSpec::LEFT], &arrivals[JoinSpec::RIGHT]);
    check_keys(left, right)?;
    check_form(step, join.form, left, right)?;
    if join.form == JoinForm::AsOf {
        check_versions(right, graph)?;
    }
    let is_timed = join.form != JoinForm::Tables;
    let mut main = Stream { timed: is_timed, ..columns(join, left, right)? };
    let late = is_timed.then(|| (Port::Late, late_rows(&main, right)));
    let only_grows = join.join_type == JoinType::Inner && arrivals.iter().all(|side| side.changelog.is_none());
    main.changes = if is_timed || only_grows { Changes::InsertOnly } else { Changes::Retract };
    main.primary_key = primary_key(join, &main, left, right, graph).unwrap_or_default();

    let mut selected = [Vec::new(), Vec::new()];
    if step.select.is_some() {
        let mut narrowed = main.clone();
        narrowed.narrow(step)?;
        selected = [JoinSpec::LEFT, JoinSpec::RIGHT].map(|side| columns_of(side, narrowed.origins.iter()).collect());
    }
    let spec = JoinSpec { form: join.form, join_type: join.join_type, late: join.late, selected };
    Ok(Inferred {
        kind: StepKind::Join(spec),
        inputs: arrivals.into_iter().map(|side| Input { timed: is_timed, ..side.into_input() }).collect(),
        outputs: [(Port::Main, main)].into_iter().chain(late).collect(),
    })
}

/// Each column of a side's key, as `on` names it and with its type.
fn key_of<'a>(side: &'a Arrival) -> impl Iterator<Item = (&'a Name, ColumnType)> {
    side.declared.key.iter().flatten().zip(side.key.iter().map(|&column| side.stream.schema[column].column_type))
}

fn check_keys(left: &Arrival, right: &Arrival) -> Checked<()> {
    for ((left, left_type), (right, right_type)) in key_of(left).zip(key_of(right)) {
        if let Some((name, nested)) = [(left, left_type), (right, right_type)].into_iter().find(|it| it.1.is_nested()) {
            let flaw = name.place.flaw(format!("{name} is {nested}, and a list or struct is no key"));
            return Err(flaw.hint("give the part to join on a column of its own, in a transform"));
        }
        if left_type != right_type {
            let message = format!("{left} is {left_type} on the left, but {right} is {right_type} on the right");
            return Err(right.place.flaw(message).hint("give both one type, with a `cast` in a transform"));
        }
    }
    Ok(())
}

fn check_form(step: &Declared, form: JoinForm, left: &Arrival, right: &Arrival) -> Checked<()> {
    match form {
        JoinForm::Tables => return Ok(()),
        JoinForm::Within { .. } => {
            let hint = "join a stream to a changing table with `as-of = true`, or two tables without `within`";
            [left, right].iter().try_for_each(|side| side.need_inserts("a join with `within`", hint))?;
        }
        JoinForm::AsOf => {
            left.need_inserts("the left of a join with `as-of`", "to join two tables, leave `as-of` out")?;
            // Another row of the key would outlive the one that a delete ends.
            if right.changelog.is_some() && !right.stream.primary_key.is_empty() && !is_unique(right) {
                let (from, key) = (&right.declared.edges[0].from, right.stream.primary_key.iter().map(String::as_str));
                let message =
                    format!("with `as-of`, `on` must hold the primary key of {from}, which is {}", listed(key));
                return Err(from.place.flaw(message).hint("a left row takes one row's version; or leave `as-of` out"));
            }
        }
    }
    let Some(Name { text, place }) = [left, right].iter().find(|it| !it.stream.timed).map(|it| &it.declared.name)
    else {
        return Ok(());
    };
    let flaw = place.flaw(format!("join {} needs event time, which its {text} input lacks", step.name));
    Err(flaw.hint("set `event-time` on every source that feeds it, or join two tables, without `within` and `as-of`"))
}

/// Refuses a table whose changes do not each have their own time.
fn check_versions(right: &Arrival, graph: &Graph) -> Checked<()> {
    let Some(DeclaredEdge { from, .. }) = right.changelog else { return Ok(()) };
    let refusal = upstream(&right.edges, |id| &graph.drafts[id].step, is_changelog).into_iter().find_map(|step| {
        match step.kind {
            StepKind::Aggregate(_) => {
                Some(("an aggregate step, which skips versions when it is busy", "aggregate in a window instead"))
            }
            StepKind::EventTime(_) if is_changelog(&step.inputs[0]) => Some((
                "a step that gives a delete the time of its old row",
                "set `event-time` on the changelog's source",
            )),
            _ => None,
        }
    });
    let Some((what, hint)) = refusal else { return Ok(()) };
    Err(from.place.flaw(format!("`as-of` needs every version at its time, but {from} comes from {what}")).hint(hint))
}

/// The left's columns, and then the right's that are not in `on`.
fn columns(join: &DeclaredJoin, left: &Arrival, right: &Arrival) -> Checked<Stream> {
    let mut stream = Stream { schema: left.stream.schema.clone(), gaps: left.stream.gaps.clone(), ..Stream::default() };
    stream.origins = (0..stream.schema.len()).map(|column| Origin::Of(JoinSpec::LEFT, column)).collect();
    left.key.iter().enumerate().for_each(|(index, &column)| stream.origins[column] = Origin::Key(index));
    let (taken, prefix) = (positions(&left.stream.schema), join.prefix.as_ref().map_or("", |prefix| &prefix.text));
    let free = |name: &str| {
        let name = format!("{prefix}{name}");
        if !taken.contains_key(&*name) && left.stream.gap(&name).is_none() {
            return Ok(name);
        }
        let (from, name) = (&right.declared.edges[0].from, quoted(&name));
        Err(match &join.prefix {
            Some(prefix) => {
                prefix.place.flaw(format!("with this prefix, both sides have a column {name}")).hint("choose another")
            }
            None => from.place.flaw(format!("both sides have a column {name}")).hint(format!(
                "rename the right's with `prefix = \"{}_\"`, add it to `on`, or `drop` it in an earlier step",
                right.declared.edges[0].producer().0
            )),
        })
    };
    for (column, field) in right.stream.schema.iter().enumerate().filter(|(column, _)| !right.key.contains(column)) {
        stream.schema.push(Field::new(free(&field.name)?, field.column_type));
        stream.origins.push(Origin::Of(JoinSpec::RIGHT, column));
    }
    for gap in &right.stream.gaps {
        stream.gaps.push(Gap { column: free(&gap.column)?.into(), ..gap.clone() });
    }
    Ok(stream)
}

/// A late row of either side, with nulls for the other's columns. It is a record, so a change to a table is an insert too.
fn late_rows(joined: &Stream, right: &Arrival) -> Stream {
    let made = ["late_side"].into_iter().chain(right.changelog.map(|_| "late_change"));
    let mut late = joined.clone();
    late.add_made(&Vec::from_iter(made.map(|name| Field::new(name, ColumnType::String))));
    late
}

/// Whether a side has at most one row for each value of `on`.
fn is_unique(side: &Arrival) -> bool {
    let key = &side.stream.primary_key;
    !key.is_empty() && key.iter().all(|column| key_of(side).any(|(name, _)| name.text == *column))
}

fn primary_key(
    join: &DeclaredJoin,
    main: &Stream,
    left: &Arrival,
    right: &Arrival,
    graph: &Graph,
) -> Option<Vec<String>> {
    let of_left = Some(left.stream.primary_key.clone()).filter(|key| !key.is_empty());
    let right_columns = positions(&right.stream.schema);
    let renamed = |name: &String| {
        let column = *right_columns.get(&**name)?;
        let origin =
            right.key.iter().position(|&it| it == column).map_or(Origin::Of(JoinSpec::RIGHT, column), Origin::Key);
        Some(main.schema[main.origins.iter().position(|&it| it == origin)?].name.clone())
    };
    let of_right =
        right.stream.primary_key.iter().map(renamed).collect::<Option<Vec<_>>>().filter(|key| !key.is_empty());
    match join.join_type {
        // Two rows whose keys are null would both stand alone, under one key. A source's stored table has no such row.
        JoinType::Full => {
            let is_exact = |side: &Arrival| is_unique(side) && side.stream.primary_key.len() == side.key.len();
            let is_stored = |side: &Arrival| graph.drafts[side.edges[0].from].step.kind == StepKind::Normalize;
            of_left.filter(|_| is_exact(left) && is_exact(right) && (is_stored(left) || is_stored(right)))
        }
        _ if join.form == JoinForm::AsOf || (is_unique(right) && of_left.is_some()) => of_left,
        JoinType::Inner if is_unique(left) => of_right,
        // The left's row decides the columns of `on`.
        JoinType::Inner | JoinType::Left => {
            let others = of_right?.into_iter().filter(|column| key_of(left).all(|(name, _)| name.text != *column));
            Some(of_left?.into_iter().chain(others).unique().collect())
        }
    }
}
