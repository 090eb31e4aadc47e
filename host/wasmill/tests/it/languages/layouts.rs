//! Every language declares the same layouts, so that state passes between them.

use std::fs;

use serde_json::Value;

use super::built;
use crate::support::{Folder, checkout};

const ENDS: &str = r#"
sink.out = { input = "rows", type = "stdout" }
[source.rows]
type = "stdin"
format = "csv"
event-time.column = "at"
[source.rows.columns]
team = "string"
op = "string"
name = "string"
tag = "string"
item = "string"
amount = "int64"
count = "int64"
price = "int64"
value = "int64"
at = "timestamp"
due = "timestamp"
"#;

const CONFORMANCE: &str = r#"
[operator.ledger]
input = "rows"
key-by = "team"
module = "${MODULES}/ledger.wasm"
config = { case = "ledger", label = "", big = 0 }
[operator.ledger-v2]
input = "rows"
key-by = "team"
module = "${MODULES}/ledger-v2.wasm"
config = { case = "ledger-v2", label = "", big = 0 }
[operator.alarms]
input = "rows"
key-by = "count"
module = "${MODULES}/alarms.wasm"
config.case = "alarms"
[operator.lookup]
inputs.orders = { from = "rows", key-by = "item" }
inputs.prices = { from = "rows", exchange = "broadcast" }
inputs.stock = { from = "rows", key-by = "item" }
module = "${MODULES}/lookup.wasm"
config.case = "lookup"
[operator.tally]
input = "rows"
key-by = "team"
module = "${MODULES}/tally.wasm"
config.case = "tally"
[source.records]
type = "file"
path = "records.jsonl"
[source.records.columns]
due = "date"
copies = "int64"
tags = "list<string>"
grid = "list<list<int64>>"
who = 'struct<name: string, "born on": date, home: struct<lat: float64, ok: bool>>'
items = 'list<struct<qty: int64, price: decimal(10,2), at: timestamp, raw: bytes, extra: json, "a \"b\", <c>: é": list<bool>>>'
strict = "list<struct<n: int64>>"
[operator.nested]
input = "records"
key-by = "due"
module = "${MODULES}/nested.wasm"
config.case = "nested"
[window]
spread = { input = "rows", key-by = "team", tumble = "1m", module = "${MODULES}/spread.wasm", config.case = "spread" }
spread-v2 = { input = "rows", key-by = "team", tumble = "1m", module = "${MODULES}/spread-v2.wasm", config.case = "spread-v2" }
"#;

const SAMPLES: &str = r#"
[operator]
totals = { input = "rows", key-by = "team", module = "${MODULES}/running-total.wasm", config.column = "amount" }
quiet = { input = "rows", key-by = "team", module = "${MODULES}/silence.wasm", config.gap = "1h" }
"#;

/// For each state in the plan of a job, in order of their text: its step, name, `layout`, `key-layout` and the layouts
/// that it migrates.
pub fn planned_layouts(folder: &Folder) -> Vec<Vec<String>> {
    let plan = folder.call("plan job.toml --format json", 0).json();
    let mut rows = Vec::new();
    for step in plan["logical"]["steps"].as_array().unwrap() {
        for state in states_in(&step["kind"]).into_iter().flatten() {
            let migrated = state["migrates-layouts"].as_object().into_iter().flatten();
            let own = [&step["name"], &state["name"], &state["layout"]["value"], &state["layout"]["key"]];
            let mut row = own.map(|text| text.as_str().unwrap_or_default().to_owned()).to_vec();
            row.extend(migrated.map(|(version, layout)| format!("{version}: {}", layout.as_str().unwrap())));
            rows.push(row);
        }
    }
    rows.sort();
    rows
}

/// Operators and windows keep their manifests at different depths.
fn states_in(value: &Value) -> Option<&Vec<Value>> {
    value["manifest"]["states"].as_array().or_else(|| value.as_object()?.values().find_map(states_in))
}

fn declared(group: &str, language: &str, steps: &str) -> Vec<Vec<String>> {
    let modules = built(group, language);
    let job = format!("{ENDS}{steps}").replace("${MODULES}", modules.to_str().unwrap());
    planned_layouts(&Folder::with_job(&job))
}

/// The table in the suite's README.
fn specified() -> Vec<Vec<String>> {
    let readme = fs::read_to_string(checkout("tests/conformance/README.md")).unwrap();
    let table = readme.lines().skip_while(|line| !line.starts_with("| Operator | State |")).skip(2);
    let row = |line: &str| {
        let mut cells: Vec<_> =
            line.split('|').skip(1).take(5).map(|cell| cell.trim_matches([' ', '`']).to_owned()).collect();
        let migrated = cells.pop().filter(|layout| !layout.is_empty());
        cells.extend(migrated.map(|layout| format!("1: {layout}")));
        cells
    };
    let mut expected: Vec<_> = table.take_while(|line| !line.is_empty()).map(row).collect();
    expected.sort();
    expected
}

pub fn agree(language: &str) {
    assert_eq!(specified().len(), 11);
    let mut states = declared("conformance", language, CONFORMANCE);
    // Python changes state in place, so it keeps a lone number in a dataclass, which the host takes for the number.
    for text in states.iter_mut().flatten().filter(|_| language == "python") {
        *text = [("balance", "int64"), ("count", "int64"), ("size", "int64"), ("latest", "date")]
            .iter()
            .fold(text.clone(), |text, (field, lone)| text.replace(&format!("struct<{field}: {lone}>"), lone));
    }
    assert_eq!(states, specified());
    let expected =
        [["quiet", "times", "tuple<>", "timestamp"], ["totals", "state", "struct<count: int64, total: int64>", ""]];
    assert_eq!(declared("samples", language, SAMPLES), expected);
}
