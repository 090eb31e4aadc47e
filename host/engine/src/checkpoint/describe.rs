//! Says what a job is, in a manifest's terms. The words are compared with stored ones, so they
//! are part of the format.

use std::collections::{BTreeMap, BTreeSet};

use wasmill_api::{EarlierOutput, Fault};
use wasmill_plan::{
    Aggregation, BuiltIn, Field, Function, Input, ModuleCall, NexmarkTable, Plan, SinkConnector, SourceConnector,
    SourceSpec, StateManifest, Step, StepKind, Text, TimeDomain, TopicEnd, Topics, WindowShape, WindowSpec,
};

use super::manifest::{FORMAT, Manifest, StepRecord, StoreRecord};

/// The manifest of a run that has done nothing yet. Its steps are in the plan's order.
pub(super) fn describe(plan: &Plan, run: &str, now_micros: i64) -> Result<Manifest, Fault> {
    let steps = &plan.logical.steps;
    Ok(Manifest {
        format: FORMAT,
        number: 0,
        checkpoint: 0,
        barrier: 0,
        run: run.into(),
        earlier_runs: Vec::new(),
        writer: String::new(),
        taken_at: now_micros,
        finished: false,
        draining: false,
        job: plan.logical.name.clone(),
        job_file: None,
        stored_in: None,
        sensitive: plan.settings.sensitive,
        max_parallelism: plan.settings.max_parallelism,
        modules: steps.iter().filter_map(module_of).map(|call| call.manifest.sha256.clone()).collect(),
        files: BTreeMap::new(),
        steps: steps.iter().map(describe_step).collect(),
        history: serde_json::Value::Null,
        history_modules: Default::default(),
        plan: serde_json::value::to_raw_value(&plan.logical)
            .map_err(|error| Fault::refused(format!("the plan cannot be stored in a checkpoint: {error}")))?,
    })
}

pub(crate) fn module_of(step: &Step) -> Option<&ModuleCall> {
    match &step.kind {
        StepKind::Operator(call) => Some(call),
        StepKind::Window(WindowSpec { aggregation: Aggregation::Module(call), .. }) => Some(call),
        _ => None,
    }
}

pub(super) fn is_stdin(step: &Step) -> bool {
    matches!(&step.kind, StepKind::Source(spec) if matches!(spec.connector, SourceConnector::Stdin { .. }))
}

/// The name of the step that reads standard input, the one source that cannot go back.
pub(crate) fn stdin_step(plan: &Plan) -> Option<&str> {
    plan.logical.steps.iter().find(|step| is_stdin(step)).map(|step| &step.name[..])
}

pub(super) fn describe_step(step: &Step) -> StepRecord {
    let mut destination = None;
    let (kind, layout) = match &step.kind {
        StepKind::Source(spec) => ("source", source_layout(&spec.connector)),
        StepKind::Operator(_) => ("operator", Vec::new()),
        StepKind::Window(spec) => ("window", window_layout(step, spec)),
        StepKind::Normalize => ("normalize", vec![("row", list(step.inputs[0].schema.iter().map(column)))]),
        StepKind::Reconcile => ("reconcile", vec![("row", list(step.inputs[0].schema.iter().map(column)))]),
        StepKind::Sink(spec) => {
            let connector = match &spec.connector {
                SinkConnector::File(file) => {
                    destination = Some(file.path.clone());
                    "file"
                }
                SinkConnector::Stdout { .. } => "stdout",
                SinkConnector::Kafka(_) => "kafka",
                SinkConnector::Discard => "discard",
            };
            ("sink", vec![("type", connector.into())])
        }
    };
    let key_by =
        |input: &Input| (input.name.clone(), input.key.iter().map(|&at| input.schema[at].name.clone()).collect());
    StepRecord {
        name: step.name.clone(),
        kind: kind.into(),
        key: step.inputs.iter().any(|input| input.keyed).then(|| step.key_fields()),
        key_by: step.inputs.iter().filter(|input| input.keyed).map(key_by).collect(),
        places: places(step),
        follows: matches!(&step.kind, StepKind::Source(SourceSpec { connector: SourceConnector::File(file), .. }) if file.watch.is_some()),
        layout: layout.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        splits: Vec::new(),
        split_pages: Vec::new(),
        watermarks: Vec::new(),
        stores: Vec::new(),
        in_flight: Default::default(),
        late: 0,
        partial: false,
        rows: if step.kind == StepKind::Normalize { vec![step.inputs[0].schema.clone()] } else { Vec::new() },
        destination,
        output: Vec::new(),
        earlier_output: EarlierOutput::Refuse,
    }
}

fn places(step: &Step) -> BTreeSet<String> {
    let path = |path: &Text| match path {
        Text::Plain(path) => path.trim_start_matches("./").trim_end_matches('/').to_owned(),
        Text::Secret { secret: name } | Text::SecretFile { secret_file: name } => format!("<secret {name}>"),
    };
    match &step.kind {
        StepKind::Source(source) => match &source.connector {
            // A lookup table is replaced whole, whichever file it is.
            SourceConnector::File(file) if file.reload.is_none() => [path(&file.path)].into(),
            SourceConnector::Kafka(kafka) => match &kafka.topics {
                Topics::Named(names) => names.iter().cloned().collect(),
                Topics::Pattern(pattern) => [pattern.clone()].into(),
            },
            _ => BTreeSet::new(),
        },
        StepKind::Sink(sink) => match &sink.connector {
            SinkConnector::File(file) => [path(&file.path)].into(),
            SinkConnector::Kafka(kafka) => [kafka.topic.clone()].into(),
            SinkConnector::Stdout { .. } | SinkConnector::Discard => BTreeSet::new(),
        },
        _ => BTreeSet::new(),
    }
}

fn source_layout(connector: &SourceConnector) -> Vec<(&'static str, String)> {
    let (kind, detail) = match connector {
        SourceConnector::File(file) => {
            ("file", Some(("split-size", file.split_bytes.map_or("unset".into(), |bytes| format!("{bytes} bytes")))))
        }
        SourceConnector::Kafka(kafka) => {
            let end = match kafka.end {
                None => "unset".into(),
                Some(TopicEnd::Latest) => "latest".into(),
                Some(TopicEnd::TimeMillis(millis)) => format!("{millis} ms since 1970"),
            };
            ("kafka", Some(("end", end)))
        }
        SourceConnector::Stdin { .. } => ("stdin", None),
        SourceConnector::Nexmark { table, .. } => {
            let table = match table {
                NexmarkTable::Person => "person",
                NexmarkTable::Auction => "auction",
                NexmarkTable::Bid => "bid",
            };
            ("nexmark", Some(("table", table.into())))
        }
        SourceConnector::Bids { .. } => ("bids", None),
    };
    [("type", kind.into())].into_iter().chain(detail).collect()
}

/// The state that a store of this name holds, with its index, among those that a module declares.
pub(super) fn declared_state<'a>(states: &'a [StateManifest], store: &str) -> Option<(usize, &'a StateManifest)> {
    let mut states = states.iter().enumerate();
    match store.split_once(':')? {
        ("window", "accumulators") => states.next(),
        ("value" | "map" | "broadcast", name) => states.find(|(_, state)| state.name == name),
        _ => None,
    }
}

/// Records the layout in which `step` has written a store, and forgets those of versions that are gone.
pub(super) fn note_layout(step: &Step, store: &mut StoreRecord) {
    let declared = module_of(step).and_then(|call| declared_state(&call.manifest.states, &store.name));
    if let Some((_, state)) = declared.filter(|(_, state)| !state.layout.is_unknown()) {
        store.layouts.entry(state.version).or_default().update(&state.layout);
    }
    store.layouts.retain(|version, _| store.versions.contains_key(version));
}

pub(super) fn has_sessions(step: &StepRecord) -> bool {
    step.layout.get("window shape").is_some_and(|shape| shape.starts_with("session"))
}

fn window_layout(step: &Step, spec: &WindowSpec) -> Vec<(&'static str, String)> {
    let shape = match spec.shape {
        WindowShape::Hop { size_micros, slide_micros, offset_micros } => {
            format!("size {size_micros}us, slide {slide_micros}us, offset {offset_micros}us")
        }
        WindowShape::Session { gap_micros } => format!("session, gap {gap_micros}us"),
    };
    let time = match spec.domain {
        TimeDomain::Event => "event",
        TimeDomain::Processing => "processing",
    };
    let aggregate = match &spec.aggregation {
        Aggregation::BuiltIn(all) => list(all.iter().map(|one| built_in(one, &step.inputs[0].schema))),
        Aggregation::Module(call) => {
            format!("module with state {}", list(call.manifest.states.iter().map(|state| state.name.clone())))
        }
    };
    // More lateness would reopen windows whose rows are gone.
    let lateness = format!("{}us", spec.allowed_lateness_micros);
    let mut layout =
        vec![("window shape", shape), ("time", time.into()), ("aggregate", aggregate), ("allowed-lateness", lateness)];
    // With lateness the results are stored too.
    if let Some(call) = module_of(step).filter(|_| spec.allowed_lateness_micros > 0) {
        layout.push(("result", list(call.manifest.outputs.iter().flat_map(|output| &output.fields).map(column))));
    }
    layout
}

fn built_in(aggregate: &BuiltIn, input: &[Field]) -> String {
    let function = match aggregate.function {
        Function::Count => "count",
        Function::Sum => "sum",
        Function::Min => "min",
        Function::Max => "max",
        Function::Avg => "avg",
    };
    format!("{function}({})", list(aggregate.column.iter().map(|&index| column(&input[index]))))
}

fn column(field: &Field) -> String {
    format!("{} {}", field.name, field.column_type)
}

pub(super) fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
