//! Adds the steps that a changelog needs on its way to a sink that takes upserts.

use wasmill_api::Changes;

use super::input::Arrival;
use super::stream::{Stream, positions};
use super::{Graph, Inferred};
use crate::job::Declared;
use crate::{Edge, Input, Origin, Output, OutputChanges, Port, Step, StepKind};

/// Sees to it that each key's changes reach the sink in order, and that a key has one row at a time.
pub(super) fn order_by_key(step: &Declared, arrival: &mut Arrival, key: &[usize], graph: &mut Graph) {
    let names: Vec<String> = key.iter().map(|&column| arrival.stream.schema[column].name.clone()).collect();
    let Stream { primary_key, changes, .. } = &arrival.stream;
    // An upsert does not say what its row's other columns were, so it cannot take back a key that holds them.
    let is_implied = primary_key.iter().all(|column| names.contains(column))
        && (*changes == Changes::Retract || primary_key.len() == names.len());
    if is_implied && matches!(&arrival.edges[..], [only] if !primary_key.is_empty() && is_in_order(only, graph)) {
        return;
    }
    for edge in &mut arrival.edges {
        if output_of(edge, graph).changes == Changes::Upsert {
            edge.from = graph.normalized(edge.from);
        }
    }
    let columns: Vec<usize> = (0..arrival.stream.schema.len()).collect();
    let origins = columns.iter().copied().map(Origin::Input).collect();
    arrival.stream = Stream { origins, changes: Changes::Retract, primary_key: names, ..arrival.stream.clone() };
    let input = arrival.stream.keyed_input(key.to_vec(), std::mem::take(&mut arrival.edges));
    let outputs = vec![(Port::Main, arrival.stream.clone())];
    let added = Inferred { kind: StepKind::Reconcile, inputs: vec![input], outputs };
    let from = graph.push(format!("{}.reconcile", step.name.text), None, added);
    arrival.edges.push(Edge { from, port: Port::Main, columns });
}

fn output_of<'a>(edge: &Edge, graph: &'a Graph) -> &'a Output {
    graph.drafts[edge.from].step.output(edge.port).expect("a draft has all its outputs")
}

/// Whether all changes to one primary key of the edge's stream are known to take one path. That a stream
/// has a primary key does not say so: a step that is keyed by other columns may meet a row in any subtask.
pub(super) fn is_in_order<'a>(mut edge: &'a Edge, graph: &'a Graph) -> bool {
    loop {
        let (step, output) = (&graph.drafts[edge.from].step, output_of(edge, graph));
        let call = match &step.kind {
            StepKind::Operator(call) | StepKind::Transform(call) => call,
            // An update that changes a column of `on` leaves by two subtasks.
            StepKind::Join(_) => return false,
            StepKind::Lookup(_) => match &step.inputs[0].edges[..] {
                [only] if !step.inputs[0].keyed || holds_key(step, output) => {
                    edge = only;
                    continue;
                }
                _ => return false,
            },
            _ => return true,
        };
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
pub(super) fn holds_key(step: &Step, output: &Output) -> bool {
    let Some(input) = step.inputs.iter().find(|input| input.keyed) else { return false };
    let positions = positions(&output.schema);
    let origins: Vec<Origin> = output.primary_key.iter().map(|name| output.origins[positions[&**name]]).collect();
    let mut key = input.key.iter().enumerate();
    key.all(|(index, &column)| origins.contains(&Origin::Key(index)) || origins.contains(&Origin::Input(column)))
}
