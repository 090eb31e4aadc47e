//! Says what a job is, in a manifest's terms. The words are compared with stored ones, so they
//! are part of the format.

use itertools::Itertools;
use wasmill_api::{Changes, Fault, Field};
use wasmill_plan::{
    Aggregation, BuiltIn, Calendar, Input, LookupSpec, Plan, StateManifest, Step, StepKind, WindowShape, WindowSpec,
};

use crate::manifest::{FORMAT, Manifest, StepRecord, StoreRecord};

/// The manifest of a run that has done nothing yet. Its steps are in the plan's order.
pub fn describe(plan: &Plan, run: &str, now_micros: i64) -> Result<Manifest, Fault> {
    let steps = &plan.logical.steps;
    Ok(Manifest {
        format: FORMAT,
        run: run.into(),
        taken_at: now_micros,
        job: plan.logical.name.clone(),
        sensitive: plan.settings.sensitive,
        max_parallelism: plan.settings.max_parallelism,
        modules: steps.iter().filter_map(Step::module_hash).map(str::to_owned).collect(),
        steps: steps.iter().map(describe_step).collect(),
        plan: serde_json::value::to_raw_value(&plan.logical)
            .map_err(|error| Fault::refused(format!("the plan cannot be stored in a checkpoint: {error}")))?,
        ..Manifest::default()
    })
}

pub fn describe_step(step: &Step) -> StepRecord {
    let (connector, footprint) = match &step.kind {
        StepKind::Source(spec) => (spec.connector.name(), spec.connector.footprint()),
        StepKind::Sink(spec) => (spec.connector.name(), spec.connector.footprint()),
        _ => Default::default(),
    };
    let layout = match &step.kind {
        StepKind::Source(_) | StepKind::Sink(_) => [vec![("type", connector.into())], footprint.layout].concat(),
        StepKind::Aggregate(spec) => vec![("aggregate", built_ins(&spec.aggregates, &spec.identity, &step.inputs[0]))],
        StepKind::Join(join) => join.layout(step),
        StepKind::Lookup(spec) => lookup_layout(&step.inputs[0], spec),
        StepKind::Window(spec) => window_layout(step, spec),
        StepKind::Normalize | StepKind::Reconcile => vec![("row", step.inputs[0].schema.iter().map(column).join(", "))],
        _ => Vec::new(),
    };
    let provenance = step.inputs.iter().flat_map(|Input { name, provenance, .. }| {
        let parts = [("sources", &provenance.sources), ("changelog's transform", &provenance.transforms)];
        parts.into_iter().filter_map(move |(part, text)| Some((format!("{name} {part}"), text.clone()?)))
    });
    let key_by =
        |input: &Input| (input.name.clone(), input.key.iter().map(|&at| input.schema[at].name.clone()).collect());
    StepRecord {
        name: step.name.clone(),
        kind: <&str>::from(&step.kind).into(),
        key: step.inputs.iter().any(|input| input.keyed).then(|| step.key_fields()),
        key_by: step.inputs.iter().filter(|input| input.keyed).map(key_by).collect(),
        places: footprint.places,
        has_path: footprint.path.is_some(),
        follows: step.source().is_some_and(|source| source.abilities().follows),
        layout: layout.into_iter().map(|(name, value)| (name.into(), value)).chain(provenance).collect(),
        rows: match &step.kind {
            StepKind::Normalize => vec![step.inputs[0].schema.clone()],
            StepKind::Lookup(LookupSpec { columns, identity: Some(_), .. }) => vec![columns.clone()],
            _ => Vec::new(),
        },
        destination: step.sink().and(footprint.path),
        ..StepRecord::default()
    }
}

/// The state that a store of this name holds, with its index, among those that a module declares.
pub fn declared_state<'a>(states: &'a [StateManifest], store: &str) -> Option<(usize, &'a StateManifest)> {
    let mut states = states.iter().enumerate();
    match store.split_once(':')? {
        ("window", "accumulators") => states.next(),
        ("value" | "map" | "broadcast", name) => states.find(|(_, state)| state.name == name),
        _ => None,
    }
}

/// Records the layout in which `step` has written a store, and forgets those of versions that are gone.
pub fn note_layout(step: &Step, store: &mut StoreRecord) {
    let declared = step.module_call().and_then(|call| declared_state(&call.manifest.states, &store.name));
    if let Some((_, state)) = declared.filter(|(_, state)| !state.layout.is_unknown()) {
        store.layouts.entry(state.version).or_default().update(&state.layout);
    }
    store.layouts.retain(|version, _| store.versions.contains_key(version));
}

pub fn has_sessions(step: &StepRecord) -> bool {
    step.layout.get("window shape").is_some_and(|shape| shape.starts_with("session"))
}

fn lookup_layout(input: &Input, spec: &LookupSpec) -> Vec<(&'static str, String)> {
    let time = if input.timed { "with" } else { "without" };
    let mut layout = vec![("input", format!("{} {time} event time", input.changes.name()))];
    if let Some(identity) = &spec.identity {
        layout.push(("rows' identity", identity.iter().map(|&index| column(&input.schema[index])).join(", ")));
        layout.push(("row", spec.columns.iter().map(column).join(", ")));
    }
    layout
}

fn window_layout(step: &Step, spec: &WindowSpec) -> Vec<(&'static str, String)> {
    let shape = match spec.shape {
        WindowShape::Hop { size_micros, slide_micros, offset_micros } => {
            format!("size {size_micros}us, slide {slide_micros}us, offset {offset_micros}us")
        }
        WindowShape::Calendar(Calendar { zone, in_months, size, slide, offset_micros }) => {
            let unit = if in_months { "mo" } else { "us" };
            format!("size {size}{unit}, slide {slide}{unit}, offset {offset_micros}us, in {zone}")
        }
        WindowShape::Session { gap_micros } => format!("session, gap {gap_micros}us"),
    };
    let aggregate = match &spec.aggregation {
        Aggregation::BuiltIn(all) => built_ins(all, &spec.identity, &step.inputs[0]),
        Aggregation::Module(call) => {
            format!("module with state {}", call.manifest.states.iter().map(|state| &state.name).join(", "))
        }
    };
    // More lateness would reopen windows whose rows are gone.
    let (time, lateness) = (spec.domain.to_string(), format!("{}us", spec.allowed_lateness_micros));
    let mut layout =
        vec![("window shape", shape), ("time", time), ("aggregate", aggregate), ("allowed-lateness", lateness)];
    // With lateness the results are stored too.
    if let Some(call) = step.module_call().filter(|_| spec.allowed_lateness_micros > 0) {
        layout.push(("result", call.manifest.outputs.iter().flat_map(|output| &output.fields).map(column).join(", ")));
    }
    layout
}

fn built_ins(all: &[BuiltIn], identity: &Option<Vec<usize>>, input: &Input) -> String {
    let columns = |indices: &[usize]| indices.iter().map(|&index| column(&input.schema[index])).join(", ");
    let calls = all.iter().map(|it| it.function.call(&columns(it.column.as_slice()))).join(", ");
    match identity {
        Some(identity) => format!("{calls} over a changelog of ({})", columns(identity)),
        None if input.changes != Changes::InsertOnly => format!("{calls} over a changelog"),
        None => calls,
    }
}

fn column(field: &Field) -> String {
    format!("{} {}", field.name, field.column_type)
}
