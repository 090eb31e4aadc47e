//! Checks that a sink can write its input.

use wasmill_api::config::{Checked, Name, Node, Table};
use wasmill_api::{Changes, DeclaredSink, SinkAbilities, SinkInput, SinkSpec, Takes, error_schema, listed};

use super::input::Arrival;
use super::reconcile::{holds_key, order_by_key};
use super::stream::{Stream, upserts_without_key};
use super::{Graph, Inferred};
use crate::job::{Declared, keys};
use crate::provenance::{is_changelog, upstream};
use crate::{Port, StepKind};

pub(super) fn infer(
    step: &Declared,
    sink: &DeclaredSink,
    mut arrivals: Vec<Arrival>,
    graph: &mut Graph,
) -> Checked<Inferred> {
    let mut arrival = arrivals.remove(0);
    let given = arrival.stream.clone();
    let kept = arrival.stream.narrow(step)?;
    for edge in &mut arrival.edges {
        edge.columns = kept.iter().map(|&column| edge.columns[column]).collect();
        let upserts = graph.drafts[edge.from].step.output(edge.port).filter(|it| it.changes == Changes::Upsert);
        if let Some(output) = upserts.filter(|output| !arrival.stream.holds(&output.primary_key)) {
            return Err(upserts_without_key(step, &output.primary_key));
        }
    }
    if let Some(gap) = arrival.stream.gaps.first() {
        let flaw = arrival.declared.name.place.flaw(gap.explain());
        return Err(flaw.hint("make them agree, or leave the column out with `select` or `drop`"));
    }

    // A sink gets only the columns that it writes, so whatever it sorts rows by must be among them.
    let written = |name: &Name| {
        let column = given.find(name)?;
        kept.iter().position(|&it| it == column).ok_or_else(|| {
            name.place.flaw(format!("sink {} does not write {name}", step.name)).hint("keep it in `select` and `drop`")
        })
    };
    arrival.key = arrival.declared.key.iter().flatten().map(written).collect::<Checked<_>>()?;
    let (table, name, stream) = (Table(&step.node), &step.name, &arrival.stream);
    let change_column = table.read("change-column", Node::name)?;
    if let Some(column) = change_column.as_ref().filter(|column| stream.names().any(|it| it == column.text)) {
        let flaw = column.place.flaw(format!("sink {name} already has a column {column}"));
        return Err(flaw.hint("choose another name"));
    }
    let change_column = change_column.map(|name| name.text);
    let connector = (sink.bind)(&SinkInput {
        name,
        schema: &stream.schema,
        changes: stream.changes,
        primary_key: &stream.primary_key,
        change_column: change_column.as_deref(),
        find: &written,
    })?;
    let SinkAbilities { takes, rejects_rows, discards, .. } = connector.abilities();
    let unfit = format!("to a `{}` sink", connector.name());
    table.forbid_all(keys::REJECTS.iter().filter(|_| !rejects_rows), &unfit)?;
    table.forbid(if discards { &["change-column"] } else { &[] }, &unfit)?;
    let (reader, hint) = (format!("sink {name}"), "`change-column = \"NAME\"` to write each row's change kind");
    // Readers apply a changelog by its primary key, and the changes to one may leave these by several subtasks.
    let may_cross = upstream(&arrival.edges, |id| &graph.drafts[id].step, is_changelog).into_iter().any(|it| match it
        .kind
    {
        StepKind::Join(_) => true,
        StepKind::Lookup(_) => it.output(Port::Main).is_some_and(|output| it.inputs[0].keyed && !holds_key(it, output)),
        _ => false,
    });
    let primary_key =
        Vec::from_iter(stream.primary_key.iter().filter_map(|column| stream.names().position(|it| it == column)));
    let needs_order = may_cross && !discards && stream.changes == Changes::Retract && !primary_key.is_empty();
    match takes {
        _ if needs_order && (change_column.is_some() || matches!(takes, Takes::Changes)) => {
            order_by_key(step, &mut arrival, &primary_key, graph)
        }
        _ if change_column.is_some() || stream.changes == Changes::InsertOnly => {}
        Takes::Inserts => arrival.need_inserts(&reader, &format!("set {hint}"))?,
        Takes::InsertsUnless(way) => arrival.need_inserts(&reader, &format!("set {way}, or {hint}"))?,
        Takes::Changes => {}
        Takes::Upserts(key) => {
            if let Some(shuffled) = &arrival.declared.key {
                let key = listed(key.iter().map(|&column| &*stream.schema[column].name));
                let flaw =
                    shuffled[0].place.flaw(format!("`key-by` does not apply to a sink that keeps a table by {key}"));
                return Err(flaw.hint("leave it out; rows are shuffled by that key where they need to be"));
            }
            order_by_key(step, &mut arrival, &key, graph);
            graph.give_every_delete(&mut arrival, &key);
        }
    }
    let outputs = rejects_rows.then(|| (Port::Errors, Stream::made(error_schema()))).into_iter().collect();
    let spec = SinkSpec { connector, delivery: sink.delivery, change_column };
    Ok(Inferred { kind: StepKind::Sink(spec), inputs: vec![arrival.into_input()], outputs })
}
