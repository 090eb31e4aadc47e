//! Checks an operator's manifest against its step, and works out its outputs.

use std::collections::HashMap;

use itertools::Itertools;
use wasmill_api::config::Checked;
use wasmill_api::{Changes, TimeDomain, listed, quoted};

use super::input::Arrival;
use super::stream::{Gap, Stream};
use super::{Inferred, module};
use crate::job::{Declared, DeclaredModule};
use crate::{Describe, Keeps, Manifest, Origin, OutputChanges, OutputManifest, Port, Role, StateKind, StepKind};

pub(super) fn infer(
    step: &Declared,
    module: &DeclaredModule,
    arrivals: Vec<Arrival>,
    modules: &dyn Describe,
) -> Checked<Inferred> {
    let keyed = first_keyed(&arrivals)?;
    let call = module::bind(step, module, Role::Operator, &arrivals, modules)?;
    let mut partitioned = arrivals.iter().filter(|arrival| !arrival.declared.broadcast).peekable();
    let timed = partitioned.peek().is_some() && partitioned.all(|arrival| arrival.stream.timed);
    check_needs(step, module, &call.manifest, &arrivals, timed)?;

    let mut outputs = Vec::new();
    for (index, declared) in call.manifest.outputs.iter().enumerate() {
        let mut stream = match (declared.keeps, keyed) {
            (Keeps::Row, _) => kept_row(&arrivals),
            (Keeps::Key, Some(keyed)) => Stream::of_key(keyed.key_fields()),
            _ => Stream::default(),
        };
        stream.add_made(&declared.fields);
        stream.timed = timed;
        stream.changes = changes(declared, &arrivals);
        if !declared.primary_key.is_empty() {
            if !stream.holds(&declared.primary_key) {
                let key = listed(declared.primary_key.iter().map(String::as_str));
                return Err(module.flaw(format!("declares the primary key {key}, which its output does not hold")));
            }
            stream.primary_key = declared.primary_key.clone();
        }
        outputs.push((if index == 0 { Port::Main } else { Port::Side(index) }, stream));
    }
    let inputs = arrivals.into_iter().map(Arrival::into_input).collect();
    Ok(Inferred { kind: StepKind::Operator(call), inputs, outputs })
}

/// The columns of every input that is not broadcast, unless that is the only one.
fn kept_row(arrivals: &[Arrival]) -> Stream {
    if let [only] = arrivals {
        return only.stream.clone();
    }
    let parents = Vec::from_iter(arrivals.iter().filter(|arrival| !arrival.declared.broadcast));
    let mut kept = Stream { gaps: parents.iter().flat_map(|it| it.stream.gaps.clone()).collect(), ..Stream::default() };
    let mut seen = HashMap::new();
    for (arrival, field) in parents.iter().flat_map(|it| it.stream.schema.iter().map(move |field| (it, field))) {
        let (name, this) = (&arrival.declared.name, field.column_type);
        match seen.insert(&field.name, (name, this)) {
            None => kept.schema.push(field.clone()),
            Some((other, that)) if that != this => {
                let reason = format!("it is {that} in the input {other} and {this} in {name}");
                kept.gaps.push(Gap { column: field.name.as_str().into(), reason: reason.into() });
            }
            Some(_) => {}
        }
    }
    kept.schema.retain(|field| kept.gaps.iter().all(|gap| *gap.column != field.name));
    kept.origins = vec![Origin::Parent; kept.schema.len()];
    if let [only] = parents[..] {
        kept.primary_key.clone_from(&only.stream.primary_key);
    }
    kept
}

fn changes(output: &OutputManifest, arrivals: &[Arrival]) -> Changes {
    // A broadcast row has no key, so it is never the parent of a row that keeps one.
    let parents = arrivals.iter().filter(|arrival| !(arrival.declared.broadcast && output.keeps == Keeps::Key));
    match output.changes {
        OutputChanges::Inherited => parents.map(|arrival| arrival.stream.changes).max().unwrap_or_default(),
        OutputChanges::InsertOnly => Changes::InsertOnly,
        OutputChanges::Changelog => Changes::Retract,
    }
}

/// The input that names the key's columns, once all inputs are known to agree on the key.
fn first_keyed<'a, 'b>(arrivals: &'a [Arrival<'b>]) -> Checked<Option<&'a Arrival<'b>>> {
    let Some(first) = arrivals.iter().find(|arrival| arrival.declared.key.is_some()) else { return Ok(None) };
    let types = |arrival: &Arrival| arrival.key_fields().iter().map(|field| field.column_type).join(", ");
    let (first_name, expected) = (&first.declared.name, types(first));
    for arrival in arrivals.iter().filter(|arrival| !arrival.declared.broadcast) {
        let name = &arrival.declared.name;
        let Some(key) = &arrival.declared.key else {
            let flaw = name.place.flaw(format!("input {first_name} has a key, but input {name} has none"));
            return Err(flaw.hint("give it a `key-by` too, or `exchange = \"broadcast\"`"));
        };
        let found = types(arrival);
        if found != expected {
            let message = format!("the key of input {name} is ({found}), but that of {first_name} is ({expected})");
            return Err(key[0].place.flaw(message).hint("every input's key needs the same types, in the same order"));
        }
    }
    Ok(Some(first))
}

/// Checks that the step gives what the manifest needs.
fn check_needs(
    step: &Declared,
    module: &DeclaredModule,
    manifest: &Manifest,
    arrivals: &[Arrival],
    timed: bool,
) -> Checked<()> {
    let keeps = |what| manifest.outputs.iter().any(|output| output.keeps == what);
    let has_state = |kind| manifest.states.iter().any(|state| state.kind == kind);
    let lacks = |need: &str, lack: &str| module.flaw(format!("{need}, but step {} has no {lack}", step.name));
    if !arrivals.iter().any(|arrival| arrival.declared.key.is_some()) {
        let needs_key = [
            (has_state(StateKind::Value) || has_state(StateKind::Map), "keeps state for each key"),
            (manifest.sets_timers, "sets timers"),
            (keeps(Keeps::Key), "gives rows that keep the key"),
        ];
        if let Some((_, need)) = needs_key.into_iter().find(|(holds, _)| *holds) {
            return Err(lacks(need, "key").hint("add `key-by = [\"COLUMN\"]`"));
        }
    }
    if has_state(StateKind::Broadcast) && !arrivals.iter().any(|arrival| arrival.declared.broadcast) {
        let hint = "under `inputs`, add `NAME = { from = \"STEP\", exchange = \"broadcast\" }`";
        return Err(lacks("keeps broadcast state", "broadcast input").hint(hint));
    }
    if keeps(Keeps::Row) && manifest.sets_timers {
        let flaw = module.flaw("keeps its input's row, which an operator with timers cannot");
        return Err(flaw.hint("its outputs must keep the key, or nothing"));
    }
    let on_event_time =
        manifest.states.iter().find(|state| state.ttl.is_some_and(|ttl| ttl.domain == TimeDomain::Event));
    if let Some(state) = on_event_time.filter(|_| !timed) {
        let flaw = lacks(&format!("expires its state {} by event time", quoted(&state.name)), "event time");
        return Err(flaw.hint("set `event-time` on every source that feeds it"));
    }
    if !manifest.takes_retractions {
        let hint = "a module that handles update-before and delete rows declares that it takes retractions";
        arrivals.iter().try_for_each(|arrival| arrival.need_inserts(&format!("module {}", module.path), hint))?;
    }
    Ok(())
}
