//! Removes the columns and outputs that no later step needs, from the sinks back to the decoders.

mod fields;

use std::collections::{HashMap, HashSet};

use wasmill_api::SourceSpec;

use crate::{Input, Origin, Placement, Port, Route, Step, StepId, StepKind};

/// For each column of some schema, whether it stays.
struct Needed(Vec<bool>);

impl Needed {
    fn new(columns: usize, all: bool) -> Self {
        Self(vec![all; columns])
    }

    fn mark(&mut self, column: usize) {
        self.0[column] = true;
    }

    /// Keeps the items, one for each column, of the columns that stay.
    fn retain<T>(&self, items: &mut Vec<T>) {
        let mut stays = self.0.iter();
        items.retain(|_| stays.next() == Some(&true));
    }

    /// The new index of each column that stays, by its old one.
    fn renumbering(&self) -> Vec<usize> {
        self.0.iter().scan(0, |next, &stays| Some(std::mem::replace(next, *next + usize::from(stays)))).collect()
    }

    /// Keeps exactly the columns marked so far and those in `references`, and renumbers the latter.
    fn settle(&mut self, references: Vec<&mut usize>) {
        references.iter().for_each(|column| self.mark(**column));
        let renumbering = self.renumbering();
        references.into_iter().for_each(|column| *column = renumbering[*column]);
    }
}

pub(crate) fn prune(steps: &mut [Step], placements: &mut [Placement]) {
    // Every reader of an output comes later, so going backwards finds each output's needs complete.
    let mut needs: HashMap<(StepId, Port), Needed> = HashMap::new();
    for id in (0..steps.len()).rev() {
        let (earlier, rest) = steps.split_at_mut(id);
        let step = &mut rest[0];
        let stores_rows = matches!(step.kind, StepKind::Normalize | StepKind::Reconcile);
        step.outputs.retain_mut(|output| {
            let Some(needed) = needs.get_mut(&(id, output.port)) else { return false };
            if stores_rows {
                *needed = Needed::new(output.schema.len(), true);
            }
            needed.retain(&mut output.schema);
            needed.retain(&mut output.origins);
            true
        });
        prune_step(step, &mut placements[id]);
        for edge in step.inputs.iter().flat_map(|input| &input.edges) {
            let width = earlier[edge.from].output(edge.port).map_or(0, |output| output.schema.len());
            let needed = needs.entry((edge.from, edge.port)).or_insert_with(|| Needed::new(width, false));
            edge.columns.iter().for_each(|&column| needed.mark(column));
        }
    }
    let renumberings: HashMap<_, _> = needs.iter().map(|(output, needed)| (*output, needed.renumbering())).collect();
    for edge in steps.iter_mut().flat_map(|step| &mut step.inputs).flat_map(|input| &mut input.edges) {
        let renumbering = &renumberings[&(edge.from, edge.port)];
        edge.columns.iter_mut().for_each(|column| *column = renumbering[*column]);
    }
    fields::prune(steps);
}

/// Narrows the inputs, or a source's decoder, to what the step and its pruned outputs need.
fn prune_step(step: &mut Step, placement: &mut Placement) {
    let whole_rows =
        matches!(step.kind, StepKind::Sink(_) | StepKind::Lookup(_) | StepKind::Normalize | StepKind::Reconcile)
            || step.outputs.iter().any(|output| matches!(output.port, Port::Errors | Port::Late));
    let Step { kind, inputs, outputs, .. } = step;
    if let StepKind::Source(source) = kind {
        let main = outputs.iter_mut().filter(|output| output.port == Port::Main);
        return prune_source(source, main.flat_map(|output| &mut output.origins), whole_rows);
    }
    let columns = outputs.iter().flat_map(|output| output.schema.iter().zip(&output.origins));
    let by_name: HashSet<String> =
        columns.filter(|(_, origin)| **origin == Origin::Parent).map(|(field, _)| field.name.clone()).collect();
    for (index, (input, routes)) in inputs.iter_mut().zip(&mut placement.routes).enumerate() {
        let Input { schema, key, edges, broadcast, .. } = input;
        let mut references = columns_read(kind, index);
        references.extend(key);
        for route in routes {
            if let Route::Hash(columns) = route {
                references.extend(columns);
            }
        }
        for origin in outputs.iter_mut().flat_map(|output| &mut output.origins) {
            match origin {
                Origin::Input(column) => references.push(column),
                Origin::Of(input, column) if *input == index => references.push(column),
                Origin::Of(..) | Origin::Parent | Origin::Key(_) | Origin::Made(_) => {}
            }
        }
        let mut needed = Needed::new(schema.len(), whole_rows);
        (0..schema.len())
            .filter(|&it| !*broadcast && by_name.contains(&schema[it].name))
            .for_each(|it| needed.mark(it));
        needed.settle(references);
        needed.retain(schema);
        edges.iter_mut().for_each(|edge| needed.retain(&mut edge.columns));
    }
}

fn prune_source<'a>(source: &mut SourceSpec, origins: impl Iterator<Item = &'a mut Origin>, whole_rows: bool) {
    let mut references: Vec<&mut usize> = source.event_time.iter_mut().map(|time| &mut time.column).collect();
    references.extend(source.upsert.iter_mut().flat_map(|upsert| &mut upsert.primary_key));
    for origin in origins {
        if let Origin::Made(column) = origin {
            references.push(column);
        }
    }
    // A swap may need any column, and such a source cannot be opened again to decode it.
    let mut needed =
        Needed::new(source.columns.len(), whole_rows || source.connector.abilities().cannot_replay.is_some());
    needed.settle(references);
    needed.retain(&mut source.columns);
}

/// The columns of one input that the step's own work reads.
fn columns_read(kind: &mut StepKind, input: usize) -> Vec<&mut usize> {
    match kind {
        StepKind::Operator(call) | StepKind::Transform(call) => call.reads[input].iter_mut().collect(),
        StepKind::Window(window) => window.columns_read(),
        StepKind::Join(join) => join.columns_read(input),
        StepKind::Aggregate(aggregate) => aggregate.columns_read(),
        StepKind::EventTime(time) => vec![&mut time.column],
        StepKind::Source(_) | StepKind::Lookup(_) | StepKind::Normalize | StepKind::Reconcile | StepKind::Sink(_) => {
            Vec::new()
        }
    }
}
