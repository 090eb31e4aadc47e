//! Removes the fields of structs that no later step needs, from the decoders on.
//!
//! Only transforms read less than a whole column. A narrowed one passes through steps that keep no rows.

use std::collections::HashMap;

use wasmill_api::{ColumnType, Field};

use crate::{Origin, Parts, Port, Step, StepId, StepKind, Transform};

/// A step's output, and a column of that.
type Column = (StepId, Port, usize);

/// The columns have been pruned.
pub(super) fn prune(steps: &mut [Step]) {
    let mut needs = HashMap::<Column, Parts>::new();
    for (id, step) in steps.iter().enumerate().rev() {
        for input in &step.inputs {
            for (column, _) in input.schema.iter().enumerate().filter(|(_, field)| field.column_type.is_nested()) {
                let parts = if passes_parts(step) { needed(id, step, column, &needs) } else { Parts::Whole };
                for edge in &input.edges {
                    needs.entry((edge.from, edge.port, edge.columns[column])).or_insert(Parts::NONE).add(&parts);
                }
            }
        }
    }
    for id in 0..steps.len() {
        let (earlier, [step, ..]) = steps.split_at_mut(id) else { continue };
        if passes_parts(step) {
            pass_on(step, earlier);
        } else {
            narrow_source(id, step, &needs);
        }
    }
}

/// Whether the step can do with parts of its input's columns. `errors` has whole rows.
fn passes_parts(step: &Step) -> bool {
    matches!(step.kind, StepKind::Transform(_) | StepKind::Operator(_) | StepKind::EventTime(_))
        && matches!(&step.inputs[..], [input] if input.edges.len() == 1)
        && step.output(Port::Errors).is_none()
}

/// The column of its input that an output's column is, or whose items it holds.
fn taken_from(step: &Step, origin: Origin) -> Option<usize> {
    match (origin, &step.kind) {
        (Origin::Input(column), _) => Some(column),
        (Origin::Made(0), StepKind::Transform(call)) => {
            let Transform { unnest, columns, .. } = Transform::of(&call.module).ok()?;
            let list = unnest.filter(|list| !columns.contains_key(list))?;
            step.inputs[0].schema.iter().position(|field| field.name == list)
        }
        _ => None,
    }
}

fn needed(id: StepId, step: &Step, column: usize, needs: &HashMap<Column, Parts>) -> Parts {
    let mut parts = Parts::NONE;
    if let Some(read) = step.module_call().and_then(|call| call.reads[0].iter().position(|&it| it == column)) {
        parts = match &step.kind {
            StepKind::Transform(call) => Parts::of(call.inputs[0].fields[read].column_type),
            _ => Parts::Whole,
        };
    }
    for output in &step.outputs {
        let given = output.origins.iter().enumerate().filter(|(_, origin)| taken_from(step, **origin) == Some(column));
        given.for_each(|(at, _)| parts.add(needs.get(&(id, output.port, at)).unwrap_or(&Parts::Whole)));
    }
    parts
}

/// Gives the step's input and outputs the types that now arrive.
fn pass_on(step: &mut Step, earlier: &[Step]) {
    let input = &mut step.inputs[0];
    let edge = &input.edges[0];
    let given = &earlier[edge.from].output(edge.port).expect("an edge's output is read").schema;
    input.schema.iter_mut().zip(&edge.columns).for_each(|(field, &at)| field.column_type = given[at].column_type);
    for index in 0..step.outputs.len() {
        for at in 0..step.outputs[index].origins.len() {
            let origin = step.outputs[index].origins[at];
            let Some(Field { column_type, .. }) = taken_from(step, origin).map(|it| &step.inputs[0].schema[it]) else {
                continue;
            };
            step.outputs[index].schema[at].column_type = match (origin, *column_type) {
                (Origin::Made(_), ColumnType::List(item)) => *item,
                (_, whole) => whole,
            };
        }
    }
}

fn narrow_source(id: StepId, step: &mut Step, needs: &HashMap<Column, Parts>) {
    let (StepKind::Source(source), [output]) = (&mut step.kind, &mut step.outputs[..]) else { return };
    // As with columns, a swap may need any field, and such a source cannot be opened again.
    if output.port != Port::Main || source.abilities().cannot_replay.is_some() {
        return;
    }
    for (at, (field, origin)) in output.schema.iter_mut().zip(&output.origins).enumerate() {
        if let (Origin::Made(column), Some(parts)) = (*origin, needs.get(&(id, Port::Main, at))) {
            field.column_type = parts.narrow(field.column_type);
            source.columns[column].field.column_type = field.column_type;
        }
    }
}
