//! Checks a window against its input, and works out its outputs.

use wasmill_api::config::Checked;
use wasmill_api::{Changes, ColumnType, Field, MAX_DECIMAL_PRECISION, TimeDomain, quoted, repeated};

use super::input::Arrival;
use super::stream::Stream;
use super::{Graph, Inferred, module};
use crate::job::{Declared, DeclaredAggregate, DeclaredAggregation, DeclaredModule, DeclaredWindow};
use crate::{Aggregation, BuiltIn, Describe, Function, Manifest, Port, Role, StateKind, StepKind, WindowSpec};

const BOUNDS: [&str; 2] = ["window_start", "window_end"];

pub(super) fn infer(
    step: &Declared,
    window: &DeclaredWindow,
    arrivals: Vec<Arrival>,
    modules: &dyn Describe,
    _graph: &mut Graph,
) -> Checked<Inferred> {
    let arrival = &arrivals[0];
    arrival.need_inserts("a window", "aggregate a changelog in an operator that takes retractions")?;
    let on_event_time = window.domain == TimeDomain::Event;
    if on_event_time && !arrival.stream.timed {
        let flaw =
            arrival.declared.name.place.flaw(format!("window {} needs event time, which its input lacks", step.name));
        return Err(flaw.hint("set `event-time` on every source that feeds it, or `time = \"processing\"` here"));
    }
    let (aggregation, results) = match &window.aggregation {
        DeclaredAggregation::BuiltIn(aggregates) => {
            let all: Vec<_> = aggregates.iter().map(|it| built_in(it, &arrival.stream)).collect::<Checked<_>>()?;
            let results = all.iter().map(|aggregate| aggregate.field.clone()).collect();
            (Aggregation::BuiltIn(all), results)
        }
        DeclaredAggregation::Module(declared) => {
            let call = module::bind(step, declared, Role::Aggregate, &arrivals, modules)?;
            check_aggregate(declared, &call.manifest)?;
            let results = call.manifest.outputs[0].fields.clone();
            (Aggregation::Module(Box::new(call)), results)
        }
    };

    let key = arrival.key_fields();
    let made = [BOUNDS.map(|name| Field::new(name, ColumnType::Timestamp)).to_vec(), results].concat();
    if let Some(Field { name, .. }) = repeated(&[&key[..], &made[..]].concat(), |field| &field.name) {
        let flaw = step.name.place.flaw(format!("window {} would give two columns named {}", step.name, quoted(name)));
        return Err(flaw.hint("its rows hold the key, `window_start`, `window_end` and the aggregates"));
    }
    let identity = key.len() + BOUNDS.len();
    let mut main = Stream { timed: on_event_time, ..Stream::of_key(key) };
    main.add_made(&made);
    if window.allowed_lateness_micros > 0 {
        main.changes = Changes::Retract;
        main.primary_key = main.names().take(identity).map(str::to_owned).collect();
    }
    let mut outputs = vec![(Port::Main, main)];
    outputs.extend(on_event_time.then(|| (Port::Late, arrival.stream.clone())));
    let &DeclaredWindow { shape, domain, allowed_lateness_micros, late, .. } = window;
    Ok(Inferred {
        kind: StepKind::Window(WindowSpec { shape, domain, allowed_lateness_micros, late, aggregation }),
        inputs: arrivals.into_iter().map(Arrival::into_input).collect(),
        outputs,
    })
}

fn built_in(aggregate: &DeclaredAggregate, input: &Stream) -> Checked<BuiltIn> {
    use ColumnType::{Decimal, Float64, Int64, String, Timestamp};
    let function = aggregate.function;
    let giving = |result, column| BuiltIn { field: Field::new(&aggregate.name.text, result), function, column };
    let Some(argument) = &aggregate.argument else { return Ok(giving(Int64, None)) };
    let column = input.find(argument)?;
    let found = input.schema[column].column_type;
    let result = match (function, found) {
        (Function::Count, _) => Int64,
        (Function::Sum, Decimal { scale, .. }) => Decimal { precision: MAX_DECIMAL_PRECISION, scale },
        (Function::Sum, Int64 | Float64) => found,
        (Function::Avg, Int64 | Float64 | Decimal { .. }) => Float64,
        (Function::Min | Function::Max, Int64 | Float64 | Decimal { .. } | Timestamp | String) => found,
        _ => {
            let others = if matches!(function, Function::Sum | Function::Avg) { "" } else { ", timestamp or string" };
            let message = format!("`{function}` takes a number{others}, but {argument} is {found}");
            return Err(argument.place.flaw(message));
        }
    };
    Ok(giving(result, Some(column)))
}

fn check_aggregate(module: &DeclaredModule, manifest: &Manifest) -> Checked<()> {
    let one_value = matches!(&manifest.states[..], [state] if state.kind == StateKind::Value);
    if manifest.outputs.len() == 1 && one_value && !manifest.sets_timers {
        return Ok(());
    }
    Err(module.flaw("is an aggregate, so it must declare one output, one value state and no timers"))
}
