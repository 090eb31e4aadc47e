//! The words for steps and edges that every rendering shares. Users' text in them is not escaped yet.

use std::time::Duration;

use itertools::Itertools;
use wasmill_api::{Delivery, EventTime, Field, SinkSpec, SourceSpec, display_duration};

use crate::{Chain, Edge, Input, ModuleCall, Plan, Port, Route, StateKind, Step, StepId, StepKind, Transform};

/// An edge, with both its ends and its route.
pub(super) struct Link<'a> {
    pub producer: &'a Step,
    pub consumer: &'a Step,
    pub to: StepId,
    pub input: &'a Input,
    pub edge: &'a Edge,
    pub route: &'a Route,
}

/// The edges into one step.
pub(super) fn links_into(plan: &Plan, to: StepId) -> impl Iterator<Item = Link<'_>> {
    let steps = &plan.logical.steps;
    let consumer = &steps[to];
    consumer.inputs.iter().zip(&plan.physical.steps[to].routes).flat_map(move |(input, routes)| {
        let edges = input.edges.iter().zip(routes);
        edges.map(move |(edge, route)| Link { producer: &steps[edge.from], consumer, to, input, edge, route })
    })
}

pub(super) fn links(plan: &Plan) -> impl Iterator<Item = Link<'_>> {
    (0..plan.logical.steps.len()).flat_map(|to| links_into(plan, to))
}

impl Link<'_> {
    pub fn origin(&self) -> String {
        self.producer.output_name(self.edge.port)
    }

    /// The input's name and role, unless it is a step's plain `input`.
    pub fn role(&self) -> Option<String> {
        let bootstrap = if self.input.bootstrap { " (bootstrap)" } else { "" };
        (self.input.name != "input" || self.input.bootstrap).then(|| format!("as {}{bootstrap}", self.input.name))
    }

    pub fn columns(&self) -> String {
        if self.input.schema.is_empty() {
            return "no columns".to_owned();
        }
        self.input.schema.iter().map(|Field { name, column_type }| format!("{name} {column_type}")).join(", ")
    }

    /// The change kinds, the primary key and whether rows have event times.
    pub fn traits(&self) -> String {
        let Some(output) = self.producer.output(self.edge.port) else { return String::new() };
        let key = (!output.primary_key.is_empty()).then(|| format!("primary key ({})", output.primary_key.join(", ")));
        let time = self.input.timed.then(|| "event time".to_owned());
        [Some(output.changes.name().to_owned()), key, time].into_iter().flatten().join(", ")
    }

    pub fn exchange(&self) -> String {
        match self.route {
            Route::Chained => "chained".to_owned(),
            Route::Forward => "forward".to_owned(),
            Route::Rebalance => "shuffle: rebalance".to_owned(),
            Route::Rescale => "shuffle: rescale".to_owned(),
            Route::Broadcast => "broadcast".to_owned(),
            Route::Hash(columns) if columns.is_empty() => "shuffle: all to one".to_owned(),
            Route::Hash(columns) => format!("shuffle: hash({})", column_names(self.input, columns)),
        }
    }
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn column_names(input: &Input, columns: &[usize]) -> String {
    columns.iter().map(|&column| &input.schema[column].name).join(", ")
}

pub(super) fn chain_label(index: usize, chain: &Chain) -> String {
    format!("chain {}: {}", index + 1, counted(chain.parallelism, "task"))
}

pub(super) fn title(step: &Step) -> String {
    let kind = if step.is_added() { "added step" } else { (&step.kind).into() };
    format!("{kind} {}", step.name)
}

/// What the step does, in a line.
pub(super) fn summary(step: &Step) -> String {
    match &step.kind {
        StepKind::Source(source) => source_summary(source),
        StepKind::Operator(call) => call.summary(),
        StepKind::Window(window) => window.summary(&step.inputs[0]),
        StepKind::Transform(call) => Transform::of(&call.module).unwrap_or_default().summary(),
        StepKind::Join(join) => join.summary(step),
        StepKind::Lookup(lookup) => lookup.summary(),
        StepKind::Aggregate(aggregate) => aggregate.summary(&step.inputs[0]),
        StepKind::EventTime(time) => time_summary(time, &step.inputs[0].schema[time.column]),
        StepKind::Normalize => "restores the before-images of upserts".to_owned(),
        StepKind::Reconcile => "keeps a late delete from removing a live row".to_owned(),
        StepKind::Sink(sink) => sink_summary(sink, &step.inputs[0]),
    }
}

/// The step's state, its unread late rows, its delivery and its external commit, where it has them.
pub(super) fn marks(step: &Step) -> Vec<String> {
    let with_late = |state: &str| {
        let is_unread = step.late().is_some() && step.output(Port::Late).is_none();
        let late = if step.drops_late_rows() { "drops late rows" } else { "fails on a late row" };
        [format!("stateful: {state}")].into_iter().chain(is_unread.then(|| late.to_owned())).collect()
    };
    match &step.kind {
        StepKind::Source(_) | StepKind::Transform(_) | StepKind::EventTime(_) => Vec::new(),
        StepKind::Operator(ModuleCall { manifest, .. }) => {
            let states = manifest.states.iter().map(|state| match state.kind {
                StateKind::Value => format!("value {}", state.name),
                StateKind::Map => format!("map {}", state.name),
                StateKind::Broadcast => format!("broadcast map {}", state.name),
            });
            let held = states.chain(manifest.sets_timers.then(|| "timers".to_owned())).join(", ");
            if held.is_empty() { Vec::new() } else { vec![format!("stateful: {held}")] }
        }
        StepKind::Window(_) => with_late("open windows"),
        StepKind::Join(join) => with_late(join.state()),
        StepKind::Lookup(lookup) => with_late(lookup.state()),
        StepKind::Aggregate(_) => with_late("each key's aggregates"),
        StepKind::Normalize => vec!["stateful: each key's last row".to_owned()],
        StepKind::Reconcile => vec!["stateful: each key's live rows".to_owned()],
        StepKind::Sink(SinkSpec { delivery, .. }) => {
            let commit = (*delivery == Delivery::ExactlyOnce).then(|| "external commit".to_owned());
            [delivery.to_string()].into_iter().chain(commit).collect()
        }
    }
}

pub(crate) fn span(micros: i64) -> String {
    format!("{}{}", if micros < 0 { "-" } else { "" }, display_duration(Duration::from_micros(micros.unsigned_abs())))
}

fn source_summary(source: &SourceSpec) -> String {
    let mut parts = source.connector.summary();
    parts.extend(source.event_time.as_ref().map(|time| time_summary(time, &source.columns[time.column].field)));
    parts.join(", ")
}

fn time_summary(time: &EventTime, column: &Field) -> String {
    let advance = time.idle_after.filter(|_| time.advances_when_idle);
    let advance = advance.map(|after| format!(", advances after {} idle", display_duration(after))).unwrap_or_default();
    format!("event time {} ({} out of order{advance})", column.name, span(time.max_out_of_order_micros))
}

fn sink_summary(sink: &SinkSpec, input: &Input) -> String {
    let mut parts = sink.connector.summary(&input.schema);
    parts.extend(sink.change_column.as_ref().map(|column| format!("change kind in {column}")));
    parts.join(", ")
}
