//! Finds the columns of a Kafka sink's messages, and adds the steps that a changelog needs on its way there.

use super::input::Arrival;
use super::stream::{Stream, positions};
use super::{Graph, Inferred};
use crate::job::{Declared, DeclaredSink, Name};
use crate::problem::Checked;
use crate::wording::listed;
use crate::{
    Changes, ColumnType, Edge, Format, Input, KafkaSink, MessageHeader, MessageKey, Origin, Output, OutputChanges,
    Port, Step, StepKind,
};

/// `written` finds a column among those that reach the sink.
pub(super) fn infer(
    step: &Declared,
    (sink, spec): (&DeclaredSink, &mut KafkaSink),
    arrival: &mut Arrival,
    written: &dyn Fn(&Name) -> Checked<usize>,
    graph: &mut Graph,
) -> Checked<()> {
    let (message, stream) = (&sink.message, &arrival.stream);
    let all = |names: &Vec<Name>| names.iter().map(written).collect::<Checked<Vec<_>>>();
    let is_table = stream.changes != Changes::InsertOnly && sink.change_column.is_none();
    let columns = match &message.key {
        Some(names) => all(names)?,
        None if is_table && stream.primary_key.is_empty() => {
            let flaw = step.name.place.flaw(format!("sink {} writes a changelog, and needs a `key`", step.name));
            return Err(flaw.hint("name the columns that identify a row, or set `change-column = \"NAME\"`"));
        }
        None if is_table => stream.primary_key.iter().map(|name| positions(&stream.schema)[&**name]).collect(),
        None => Vec::new(),
    };
    let format = match (message.key_format, columns.len()) {
        (Some((_, place)), 0) => return Err(place.flaw("`key-format` does not apply without a `key`")),
        (Some((Format::Raw, place)), 2..) => return Err(place.flaw("a `raw` key has one column").hint("use `json`")),
        (Some((format, _)), _) => format,
        (None, 1) if spec.format != Format::DebeziumJson => Format::Raw,
        (None, _) if spec.format == Format::Avro => Format::Avro,
        (None, _) => Format::Jsonl,
    };
    for (name, column) in &message.headers {
        spec.headers.push(MessageHeader { name: name.clone(), column: written(column)? });
    }
    if let Some(name) = &message.timestamp {
        let column = *spec.timestamp.insert(written(name)?);
        let found = stream.schema[column].column_type;
        if found != ColumnType::Timestamp {
            return Err(name.place.flaw(format!("`timestamp` needs a timestamp, but {name} is {found}")));
        }
    }
    spec.value = message.value.as_ref().map_or_else(|| Ok((0..stream.schema.len()).collect()), all)?;
    if spec.format == Format::Raw {
        if message.value.is_none() && spec.value.len() > 1 {
            let headers = spec.headers.iter().map(|header| header.column);
            let elsewhere: Vec<usize> = headers.chain(spec.timestamp).chain(columns.iter().copied()).collect();
            spec.value.retain(|column| !elsewhere.contains(column));
        }
        if spec.value.len() != 1 {
            let flaw = step.name.place.flaw(format!("sink {} writes `raw`, so its value is one column", step.name));
            return Err(flaw.hint("name it in `value`"));
        }
    }
    if is_table {
        order_by_key(step, arrival, &columns, graph)?;
    }
    spec.key = (!columns.is_empty()).then_some(MessageKey { columns, format });
    Ok(())
}

/// Sees to it that each key's changes reach the sink in order, and that a key has one row at a time.
fn order_by_key(step: &Declared, arrival: &mut Arrival, key: &[usize], graph: &mut Graph) -> Checked<()> {
    let names: Vec<String> = key.iter().map(|&column| arrival.stream.schema[column].name.clone()).collect();
    if let Some(shuffled) = &arrival.declared.key {
        let key = listed(names.iter().map(String::as_str));
        let flaw = shuffled[0].place.flaw(format!("`key-by` does not apply to a sink that keeps a table by {key}"));
        return Err(flaw.hint("leave it out; rows are shuffled by that key where they need to be"));
    }
    let Stream { primary_key, changes, .. } = &arrival.stream;
    // An upsert does not say what its row's other columns were, so it cannot take back a key that holds them.
    let is_implied = primary_key.iter().all(|column| names.contains(column))
        && (*changes == Changes::Retract || primary_key.len() == names.len());
    if is_implied && matches!(&arrival.edges[..], [only] if !primary_key.is_empty() && is_in_order(only, graph)) {
        return Ok(());
    }
    for edge in &mut arrival.edges {
        if output_of(edge, graph).changes == Changes::Upsert {
            edge.from = graph.normalized(edge.from);
        }
    }
    let schema = arrival.stream.schema.clone();
    let columns: Vec<usize> = (0..schema.len()).collect();
    let origins = columns.iter().copied().map(Origin::Input).collect();
    arrival.stream = Stream { origins, changes: Changes::Retract, primary_key: names, ..arrival.stream.clone() };
    let input = Input {
        name: "input".to_owned(),
        schema,
        keyed: true,
        key: key.to_vec(),
        timed: arrival.stream.timed,
        changes: Changes::Retract,
        edges: std::mem::take(&mut arrival.edges),
        ..Input::default()
    };
    let outputs = vec![(Port::Main, arrival.stream.clone())];
    let added = Inferred { kind: StepKind::Reconcile, inputs: vec![input], outputs };
    let from = graph.push(format!("{}.reconcile", step.name.text), None, added);
    arrival.edges.push(Edge { from, port: Port::Main, columns });
    Ok(())
}

fn output_of<'a>(edge: &Edge, graph: &'a Graph) -> &'a Output {
    graph.drafts[edge.from].step.output(edge.port).expect("a draft has all its outputs")
}

/// Whether all changes to one primary key of the edge's stream are known to take one path. That a stream
/// has a primary key does not say so: a step that is keyed by other columns may meet a row in any subtask.
fn is_in_order<'a>(mut edge: &'a Edge, graph: &'a Graph) -> bool {
    loop {
        let (step, output) = (&graph.drafts[edge.from].step, output_of(edge, graph));
        let StepKind::Operator(call) = &step.kind else { return true };
        let is_keyed = step.inputs.iter().any(|input| input.keyed);
        if is_keyed && !holds_key(step, output) {
            return false;
        }
        let declared = &call.manifest.outputs[if let Port::Side(index) = edge.port { index } else { 0 }];
        match &step.inputs[..] {
            _ if declared.changes == OutputChanges::Changelog => return is_keyed,
            [Input { edges, broadcast: false, .. }] if declared.primary_key.is_empty() && edges.len() == 1 => {
                edge = &edges[0];
            }
            _ => return false,
        }
    }
}

/// Whether the output's primary key holds all of the step's own key.
fn holds_key(step: &Step, output: &Output) -> bool {
    let Some(input) = step.inputs.iter().find(|input| input.keyed) else { return false };
    let positions = positions(&output.schema);
    let origins: Vec<Origin> = output.primary_key.iter().map(|name| output.origins[positions[&**name]]).collect();
    let mut key = input.key.iter().enumerate();
    key.all(|(index, &column)| origins.contains(&Origin::Key(index)) || origins.contains(&Origin::Input(column)))
}
