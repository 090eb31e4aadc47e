//! Checks aggregates against their input, and works out the outputs of an aggregate step.

use wasmill_api::config::{Checked, Name};
use wasmill_api::{Changes, ColumnType, Field, MAX_DECIMAL_PRECISION, quoted, repeated};

use super::input::Arrival;
use super::stream::Stream;
use super::{Graph, Inferred};
use crate::job::{Call, Declared, DeclaredAggregate, DeclaredAggregateStep};
use crate::{AggregateSpec, BuiltIn, Describe, Function, Port, StepKind};

pub(super) fn infer(
    step: &Declared,
    declared: &DeclaredAggregateStep,
    mut arrivals: Vec<Arrival>,
    modules: &dyn Describe,
    graph: &mut Graph,
) -> Checked<Inferred> {
    let (aggregates, arrival, identity) = bind(step, &declared.aggregates, arrivals.remove(0), modules, graph)?;
    let by_time = aggregates.iter().position(|it| matches!(it.function, Function::First | Function::Last));
    if let Some(index) = by_time.filter(|_| !arrival.stream.timed) {
        let message = format!("`{}` goes by event time, which its input lacks", aggregates[index].function.name());
        return Err(declared.aggregates[index]
            .name
            .place
            .flaw(message)
            .hint("set `event-time` on every source that feeds it"));
    }
    let (key, made) = (arrival.key_fields(), Vec::from_iter(aggregates.iter().map(|it| it.field.clone())));
    if let Some(Field { name, .. }) = repeated(&[&key[..], &made[..]].concat(), |field| &field.name) {
        let message = format!("aggregate {} would give two columns named {}", step.name, quoted(name));
        return Err(step.name.place.flaw(message).hint("its rows hold the key and the aggregates"));
    }
    let primary_key = key.iter().map(|field| field.name.clone()).collect();
    let mut main = Stream { timed: arrival.stream.timed, changes: Changes::Retract, ..Stream::of_key(key) };
    main.add_made(&made);
    Ok(Inferred {
        kind: StepKind::Aggregate(AggregateSpec { aggregates, identity: by_time.and(identity) }),
        inputs: vec![arrival.into_input()],
        outputs: vec![(Port::Main, Stream { primary_key, ..main })],
    })
}

/// The aggregates, the input with a column for each expression, and for a changelog its [`identity`].
pub(super) fn bind<'a>(
    step: &Declared,
    declared: &[DeclaredAggregate],
    arrival: Arrival<'a>,
    modules: &dyn Describe,
    graph: &mut Graph,
) -> Checked<(Vec<BuiltIn>, Arrival<'a>, Option<Vec<usize>>)> {
    let given = arrival.stream.clone();
    let is_column = |name: &Name| given.names().any(|column| column == name.text);
    let (mut calls, mut expressions, mut parts) = (Vec::new(), Vec::new(), Vec::new());
    for aggregate in declared {
        let on_column = aggregate.on_column.clone().filter(|call| call.argument.as_ref().is_some_and(is_column));
        let Call { function, argument, filter } = on_column.map_or_else(|| aggregate.call.clone(), Ok)?;
        let expression = argument.clone().filter(|it| !is_column(it));
        if let Some(unknown) = expression.as_ref().filter(|it| is_identifier(&it.text)) {
            return Err(given.lacks(unknown));
        }
        let filtered = filter.as_ref().map(|condition| {
            let value = argument.as_ref().map_or("1".into(), |it| match expression {
                Some(_) => it.text.clone(),
                None => format!("\"{}\"", it.text.replace('"', "\"\"")),
            });
            Name { text: format!("case when {} then {value} end", condition.text), place: aggregate.name.place }
        });
        expressions.extend(filtered.clone().or(expression.clone()));
        parts.extend(expression.into_iter().chain(filter));
        calls.push((function, filtered.or(argument.clone()), argument));
    }

    // A mistake is looked for in the text as it was written, so that it is shown at its place.
    let copy = Arrival { stream: given.clone(), key: arrival.key.clone(), edges: Vec::new(), ..arrival };
    let arrival = graph
        .compute(step, arrival, &expressions, modules)
        .map_err(|flaw| Graph::default().compute(step, copy, &parts, modules).err().unwrap_or(flaw))?;
    let built_in = |(aggregate, (function, column, written)): (&DeclaredAggregate, (Function, Option<Name>, _))| {
        let column = column.map(|name| arrival.stream.find(&name)).transpose()?;
        let argument = Option::zip(written, column.map(|column| arrival.stream.schema[column].column_type));
        let result = argument.map_or(Ok(ColumnType::Int64), |(name, found)| result_type(function, &name, found))?;
        Ok(BuiltIn { field: Field::new(&aggregate.name.text, result), function, column })
    };
    let all: Vec<BuiltIn> = declared.iter().zip(calls).map(built_in).collect::<Checked<_>>()?;
    let identity = (given.changes != Changes::InsertOnly).then(|| identity(&given, &arrival, &all));
    Ok((all, arrival, identity))
}

/// Whether it can only be meant as the name of a column.
fn is_identifier(text: &str) -> bool {
    let is_keyword = |word: &str| word.eq_ignore_ascii_case(text);
    text.chars().all(|it| it.is_alphanumeric() || it == '_')
        && !text.starts_with(char::is_numeric)
        && !["true", "false", "null"].into_iter().any(is_keyword)
}

/// The primary key, or else every column, and the arguments. The step's own key goes without saying.
fn identity(given: &Stream, arrival: &Arrival, all: &[BuiltIn]) -> Vec<usize> {
    let tells_apart = |column: &usize| match &given.primary_key[..] {
        _ if all.iter().any(|aggregate| aggregate.column == Some(*column)) => true,
        [] => *column < given.schema.len(),
        primary_key => primary_key.contains(&arrival.stream.schema[*column].name),
    };
    let columns = (0..arrival.stream.schema.len()).filter(|column| !arrival.key.contains(column));
    let mut columns = Vec::from_iter(columns.filter(tells_apart));
    // It is stored, so it must not depend on the order of the input's columns.
    columns.sort_by_key(|&column| &arrival.stream.schema[column].name);
    columns
}

fn result_type(function: Function, argument: &Name, found: ColumnType) -> Checked<ColumnType> {
    use ColumnType::{Date, Decimal, Float64, Int64, String, Timestamp};
    use Function::*;
    Ok(match (function, found) {
        (Count | CountDistinct | ApproxCountDistinct, _) | (ApproxPercentile(_), Int64) => Int64,
        (First | Last, _) | (Sum, Int64 | Float64) => found,
        (Sum, Decimal { scale, .. }) => Decimal { precision: MAX_DECIMAL_PRECISION, scale },
        (Avg | Stddev | ApproxPercentile(_), Int64 | Float64 | Decimal { .. }) => Float64,
        (Min | Max, Int64 | Float64 | Decimal { .. } | Timestamp | Date | String) => found,
        _ => {
            let others = if matches!(function, Min | Max) { ", timestamp, date or string" } else { "" };
            let message = format!("`{}` takes a number{others}, but {argument} is {found}", function.name());
            return Err(argument.place.flaw(message));
        }
    })
}
