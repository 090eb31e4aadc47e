//! Checks a window against its input, and works out its outputs.

use wasmill_api::config::Checked;
use wasmill_api::{Changes, ColumnType, Field, TimeDomain, quoted, repeated};

use super::input::Arrival;
use super::stream::Stream;
use super::{Graph, Inferred, aggregate, module};
use crate::job::{Declared, DeclaredAggregation, DeclaredModule, DeclaredWindow};
use crate::{Aggregation, Calendar, Describe, Manifest, Port, Role, StateKind, StepKind, WindowShape, WindowSpec};

const BOUNDS: [&str; 2] = ["window_start", "window_end"];

pub(super) fn infer(
    step: &Declared,
    window: &DeclaredWindow,
    mut arrivals: Vec<Arrival>,
    modules: &dyn Describe,
    graph: &mut Graph,
) -> Checked<Inferred> {
    let arrival = arrivals.remove(0);
    check_changes(window, &arrival)?;
    let on_event_time = window.domain == TimeDomain::Event;
    if on_event_time && !arrival.stream.timed {
        let flaw =
            arrival.declared.name.place.flaw(format!("window {} needs event time, which its input lacks", step.name));
        return Err(flaw.hint("set `event-time` on every source that feeds it, or `time = \"processing\"` here"));
    }
    let given = arrival.stream.clone();
    let (aggregation, results, arrival, identity) = match &window.aggregation {
        DeclaredAggregation::BuiltIn(aggregates) => {
            let (all, arrival, identity) = aggregate::bind(step, aggregates, arrival, modules, graph)?;
            let results = all.iter().map(|aggregate| aggregate.field.clone()).collect();
            (Aggregation::BuiltIn(all), results, arrival, identity)
        }
        DeclaredAggregation::Module(declared) => {
            let call = module::bind(step, declared, Role::Aggregate, std::slice::from_ref(&arrival), modules)?;
            check_aggregate(declared, &call.manifest)?;
            let results = call.manifest.outputs[0].fields.clone();
            (Aggregation::Module(Box::new(call)), results, arrival, None)
        }
    };

    let key = arrival.key_fields();
    let made = [BOUNDS.map(|name| Field::new(name, ColumnType::Timestamp)).to_vec(), results].concat();
    if let Some(Field { name, .. }) = repeated(&[&key[..], &made[..]].concat(), |field| &field.name) {
        let flaw = step.name.place.flaw(format!("window {} would give two columns named {}", step.name, quoted(name)));
        return Err(flaw.hint("its rows hold the key, `window_start`, `window_end` and the aggregates"));
    }
    let key_columns = key.len() + BOUNDS.len();
    let mut main = Stream { timed: on_event_time, ..Stream::of_key(key) };
    main.add_made(&made);
    if window.allowed_lateness_micros > 0 {
        main.changes = Changes::Retract;
        main.primary_key = main.names().take(key_columns).map(str::to_owned).collect();
    }
    let mut outputs = vec![(Port::Main, main)];
    outputs.extend(on_event_time.then_some((Port::Late, given)));
    let &DeclaredWindow { shape, domain, allowed_lateness_micros, late, .. } = window;
    Ok(Inferred {
        kind: StepKind::Window(WindowSpec { shape, domain, allowed_lateness_micros, late, aggregation, identity }),
        inputs: vec![arrival.into_input()],
        outputs,
    })
}

/// Refuses a changelog where a retraction could not be undone.
fn check_changes(window: &DeclaredWindow, arrival: &Arrival) -> Checked<()> {
    let (reader, hint) = match window.shape {
        _ if matches!(window.aggregation, DeclaredAggregation::Module(_)) => (
            "a window with a `module`",
            "its aggregate cannot take a row out; use built-in ones, or an operator that takes retractions",
        ),
        _ if window.domain == TimeDomain::Processing => (
            "a window on processing time",
            "a retraction may come after its row's window has closed; use event time, or an `aggregate` step",
        ),
        WindowShape::Session { .. } => ("a session", "a retraction could split it; use `tumble` or `hop`"),
        WindowShape::Hop { size_micros: size, slide_micros: slide, .. }
        | WindowShape::Calendar(Calendar { size, slide, .. }) => match slide > size {
            true => ("a hop whose `slide` exceeds its `size`", "leave out the rows between windows with a transform"),
            false => return Ok(()),
        },
    };
    arrival.need_inserts(reader, hint)
}

fn check_aggregate(module: &DeclaredModule, manifest: &Manifest) -> Checked<()> {
    let one_value = matches!(&manifest.states[..], [state] if state.kind == StateKind::Value);
    if manifest.outputs.len() == 1 && one_value && !manifest.sets_timers {
        return Ok(());
    }
    Err(module.flaw("is an aggregate, so it must declare one output, one value state and no timers"))
}
