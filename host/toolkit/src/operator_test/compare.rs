//! Says how a turn differs from what it expects. Each function gives a sentence for each difference.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::value::RawValue;
use wasmill_api::text::{Cells, timestamp};
use wasmill_api::{Batch, ColumnType, Fault, Field, Reject, change};
use wasmill_plan::{Output, Port, Step};
use wasmill_sandbox::StepMetrics;

use super::file::Turn;
use super::{json, rows};

/// Expected rows may name these beside the output's columns.
const TIME: &str = "_time";
const CHANGE: &str = "_change";
const MOST_SHOWN: usize = 10;

/// Columns and their values as JSON, which is spelled in one way only.
type Row = Vec<(String, String)>;

pub(super) fn outputs(turn: &Turn, step: &Step, batches: &[(Port, Batch)]) -> Result<Vec<String>, Fault> {
    let side_name = |port: Port| match (port, step.module_call()) {
        (Port::Side(index), Some(call)) => Some(&call.manifest.outputs[index].name[..]),
        (Port::Late, _) => Some("late"),
        _ => None,
    };
    let is_unknown = |name: &&String| step.outputs.iter().all(|output| side_name(output.port) != Some(name));
    if let Some(name) = turn.expect_side.keys().find(is_unknown) {
        return Ok(vec![format!("the step has no side output {name:?}")]);
    }
    let mut problems = Vec::new();
    for output in &step.outputs {
        let (key, text) = match side_name(output.port) {
            Some(name) => (format!("`expect-side.{name}`"), turn.expect_side.get(name).map_or("", String::as_str)),
            None => ("`expect`".to_owned(), &turn.expect[..]),
        };
        let expected = expected_rows(output, text).map_err(|fault| fault.within(&key))?;
        let given = batches.iter().filter(|(port, _)| *port == output.port);
        let given: Vec<Row> = given.flat_map(|(_, batch)| given_rows(output, batch)).collect();
        let mut differences =
            if turn.any_order { in_any_order(&expected, &given) } else { in_order(&expected, &given) };
        let unshown = differences.len().saturating_sub(MOST_SHOWN);
        differences.truncate(MOST_SHOWN);
        differences.extend((unshown > 0).then(|| format!("and {unshown} more")));
        problems.extend(differences.iter().map(|difference| format!("{key}: {difference}")));
    }
    Ok(problems)
}

/// Each has only the columns that its line names.
fn expected_rows(output: &Output, text: &str) -> Result<Vec<Row>, Fault> {
    let mut known = output.schema.clone();
    known.extend([Field::new(TIME, ColumnType::Timestamp), Field::new(CHANGE, ColumnType::String)]);
    let (mut fields, mut lines): (Vec<Field>, _) = (Vec::new(), Vec::new());
    for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        let refuse = |problem: String| Fault::refused(format!("line {}: {problem}", index + 1));
        let named: BTreeMap<String, &RawValue> =
            serde_json::from_str(line).map_err(|error| refuse(format!("not a JSON object: {error}")))?;
        for (name, value) in &named {
            let field = known.iter().find(|field| field.name == *name).ok_or_else(|| {
                let names: Vec<_> = output.schema.iter().map(|field| &field.name).collect();
                refuse(format!("the output has no column {name:?}, only {names:?}"))
            })?;
            json::check_fields(field.column_type, value)
                .map_err(|problem| refuse(format!("column {name:?}: {problem}")))?;
            if !fields.contains(field) {
                fields.push(field.clone());
            }
        }
        lines.push(named);
    }
    let mut rows = if fields.is_empty() { Vec::new() } else { spell(&fields, &rows::read_json(&fields, text)?) };
    rows.resize(lines.len(), Row::new());
    rows.iter_mut().zip(lines).for_each(|(row, named)| row.retain(|(name, _)| named.contains_key(name)));
    Ok(rows)
}

fn given_rows(output: &Output, batch: &Batch) -> Vec<Row> {
    let mut rows = spell(&output.schema, batch);
    for (index, row) in rows.iter_mut().enumerate() {
        let time = batch.times.as_ref().map_or("null".into(), |times| format!("\"{}\"", timestamp(times[index])));
        let kind = format!("\"{}\"", change::NAMES[usize::from(batch.change(index))]);
        row.extend([(TIME.into(), time), (CHANGE.into(), kind)]);
    }
    rows
}

fn spell(fields: &[Field], batch: &Batch) -> Vec<Row> {
    let columns = Cells::all(fields, &batch.columns);
    let cell = |row: usize, field: &Field, cells: &Cells| {
        let mut text = Vec::new();
        cells.push_json(row, &mut text);
        (field.name.clone(), json::normalize(field.column_type, &String::from_utf8_lossy(&text)))
    };
    (0..batch.rows)
        .map(|row| fields.iter().zip(&columns).map(|(field, cells)| cell(row, field, cells)).collect())
        .collect()
}

fn fits(expected: &Row, given: &Row) -> bool {
    expected.iter().all(|cell| given.contains(cell))
}

fn in_order(expected: &[Row], given: &[Row]) -> Vec<String> {
    let difference = |index: usize| match (expected.get(index), given.get(index)) {
        (Some(expected), Some(given)) if fits(expected, given) => None,
        (Some(expected), Some(given)) => {
            let found = expected.iter().filter_map(|(name, _)| given.iter().find(|cell| cell.0 == *name));
            Some(format!("row {} is {}, not {}", index + 1, show(found), show(expected.iter())))
        }
        (Some(expected), None) => Some(missing(expected)),
        (None, given) => given.map(unexpected),
    };
    (0..expected.len().max(given.len())).filter_map(difference).collect()
}

fn in_any_order(expected: &[Row], given: &[Row]) -> Vec<String> {
    let (mut wanted, mut left): (Vec<_>, Vec<_>) = (expected.iter().collect(), given.iter().collect());
    // A row that names few columns must not take what a stricter one needs.
    wanted.sort_by_key(|row| std::cmp::Reverse(row.len()));
    wanted.retain(|row| left.iter().position(|given| fits(row, given)).map(|at| left.remove(at)).is_none());
    wanted.into_iter().map(missing).chain(left.into_iter().map(unexpected)).collect()
}

fn missing(row: &Row) -> String {
    format!("missing {}", show(row.iter()))
}

fn unexpected(row: &Row) -> String {
    let is_usual = |(name, value): &&(String, String)| name == TIME || (name == CHANGE && value == "\"insert\"");
    format!("unexpected {}", show(row.iter().filter(|cell| !is_usual(cell))))
}

fn show<'a>(cells: impl Iterator<Item = &'a (String, String)>) -> String {
    format!("{{{}}}", cells.map(|(name, value)| format!("{name:?}: {value}")).join(", "))
}

pub(super) fn errors(expected: &[String], rejects: &[Reject]) -> Vec<String> {
    let difference = |index: usize| match (expected.get(index), rejects.get(index)) {
        (Some(words), Some(reject)) if reject.error.contains(words) => None,
        (Some(words), None) => Some(format!("`errors`: missing an error with {words:?}")),
        (words, reject) => reject.map(|Reject { error, location, record, .. }| {
            let place = location.as_deref().or(record.as_deref()).unwrap_or("a row");
            let lack = words.map(|words| format!(" without {words:?}")).unwrap_or_default();
            format!("`errors`: {place} failed{lack}: {}", error.trim_end())
        }),
    };
    (0..expected.len().max(rejects.len())).filter_map(difference).take(MOST_SHOWN).collect()
}

pub(super) fn logs(expected: &[String], logged: &[String]) -> Vec<String> {
    let absent = expected.iter().filter(|&words| !logged.iter().any(|line| line.contains(words)));
    absent.map(|words| format!("`logs`: no line has {words:?}")).collect()
}

pub(super) fn metrics(turn: &Turn, before: &StepMetrics, after: &StepMetrics) -> Vec<String> {
    let counters = turn.counters.iter().filter_map(|(name, &expected)| {
        let [was, is] = [before, after].map(|metrics| metrics.counters.get(name).copied().unwrap_or(0));
        (is - was != expected).then(|| format!("`counters`: {name:?} rose by {}, not {expected}", is - was))
    });
    let gauges = turn.gauges.iter().filter_map(|(name, expected)| match after.gauges.get(name) {
        Some(value) => (value != expected).then(|| format!("`gauges`: {name:?} is {value}, not {expected}")),
        None => Some(format!("`gauges`: {name:?} was never set")),
    });
    counters.chain(gauges).collect()
}
