//! Plans whole job files against modules that are only manifests.

mod aggregates;
mod changelogs;
mod cluster;
mod job_file;
mod joins;
mod kafka_sink;
mod kafka_source;
mod lookups;
mod modules;
mod placement;
mod pruning;
mod reference;
mod rendering;
mod revisions;
mod scale;
mod time;
mod units;

use wasmill_api::*;
use wasmill_connectors::files::*;
use wasmill_formats::*;
use wasmill_kafka::*;

use crate::*;

static CONNECTORS: std::sync::LazyLock<Connectors> = std::sync::LazyLock::new(|| {
    let mut connectors = wasmill_connectors::built_in();
    wasmill_kafka::register(&mut connectors, "".as_ref());
    wasmill_postgres::register(&mut connectors, std::path::Path::new(""));
    wasmill_http::register(&mut connectors);
    connectors
});

/// The start of most jobs here.
const FLIGHTS: &str = r#"
[source.flights]
type = "file"
path = "flights.csv"
columns = { carrier = "string", origin = "string", delay = "int64", fare = "decimal(8,2)", at = "timestamp" }
event-time = { column = "at", max-out-of-order = "48h" }
"#;

const ORDERS: &str = r#"
[source.orders]
type = "file"
path = "orders.jsonl"
format = "debezium-json"
columns = { note = "string", id = "int64", amount = "int64" }
primary-key = ["id"]
"#;

/// Each module's manifest is an empty stateless operator's, overlaid with its config: `reads`, the
/// int64 columns that it `makes`, `keeps`, `changes`, `primary-key`, `sides`, `states` and `traits`.
struct Fake;

impl Describe for Fake {
    fn describe(&self, _: &str, module: &ModuleSpec, inputs: &[InputDescription]) -> Result<Manifest, String> {
        fn get<T: serde::de::DeserializeOwned + Default>(module: &ModuleSpec, key: &str) -> T {
            module.config.get(key).map(|value| T::deserialize(value).unwrap()).unwrap_or_default()
        }
        let names = |key| get::<Vec<String>>(module, key).into_iter();
        let has = |name: &str| names("traits").any(|it| it == name);
        if let Some(error) = get(module, "error") {
            return Err(error);
        }
        let main = OutputManifest {
            name: String::new(),
            fields: names("makes").map(|name| Field::new(name, ColumnType::Int64)).collect(),
            keeps: get(module, "keeps"),
            primary_key: names("primary-key").collect(),
            changes: get(module, "changes"),
        };
        let sides: Vec<_> = names("sides").map(|name| OutputManifest { name, ..main.clone() }).collect();
        let ttl = has("event-time-ttl").then_some(Ttl { micros: 1, domain: TimeDomain::Event });
        let state = |kind| StateManifest { name: format!("{kind:?}").to_lowercase(), kind, ttl, ..Default::default() };
        Ok(Manifest {
            sha256: "ab".repeat(32),
            role: get(module, "role"),
            reads: get::<Option<_>>(module, "reads").unwrap_or_else(|| vec![Vec::new(); inputs.len()]),
            outputs: [vec![main], sides].concat(),
            states: get::<Vec<StateKind>>(module, "states").into_iter().map(state).collect(),
            reads_key: has("reads-key"),
            sets_timers: has("sets-timers"),
            takes_retractions: has("takes-retractions"),
            order_matters: has("order-matters"),
            ..Manifest::default()
        })
    }
}

fn variable(name: &str) -> Option<String> {
    let known = [("DATA", "/data"), ("THREE", "3"), ("EMPTY", ""), ("NESTED", "${DATA}"), ("TOKEN", "hunter2")];
    known.into_iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_owned())
}

fn job<'a>(text: &'a str, overrides: &'a [String]) -> JobText<'a> {
    JobText { file_name: "jobs/my job.toml", text, overrides, variable: &variable, cores: 4, connectors: &CONNECTORS }
}

fn attempt(text: &str, overrides: &[&str]) -> Result<Plan, PlanErrors> {
    let overrides: Vec<String> = overrides.iter().map(|it| it.to_string()).collect();
    plan(&job(text, &overrides), &Fake)
}

#[track_caller]
fn planned(text: &str, overrides: &[&str]) -> Plan {
    match attempt(text, overrides) {
        Ok(plan) => plan,
        Err(errors) => panic!("{errors}"),
    }
}

#[track_caller]
fn assert_refused(text: &str, overrides: &[&str], expected: &str) {
    let Err(errors) = attempt(text, overrides) else { panic!("planned with {overrides:?}; expected {expected:?}") };
    assert!(errors.to_string().contains(expected), "expected {expected:?} in:\n{errors}");
}

/// Each line of `cases` is overrides parted by ` & `, then ` => `, then part of the refusal.
#[track_caller]
fn assert_each_refused(text: &str, cases: &str) {
    planned(text, &[]);
    for case in cases.trim().lines() {
        let (overrides, expected) = case.trim().split_once(" => ").unwrap();
        assert_refused(text, &overrides.split(" & ").collect::<Vec<_>>(), expected);
    }
}

/// Flights, straight to stdout.
fn copy() -> String {
    format!("{FLIGHTS}[sink.out]\ninput = 'flights'\ntype = 'stdout'\n")
}

/// A source, through the operator `op`, to the sink `out`.
fn through(source: &str, name: &str) -> String {
    format!("{source}[operator.op]\ninput = '{name}'\nmodule = 'op.wasm'\n[sink.out]\ninput = 'op'\ntype = 'discard'\n")
}

fn windowed() -> String {
    let window = "input = 'flights'\nkey-by = ['origin']\ntumble = '1h'\naggregate = { n = 'count' }";
    format!("{FLIGHTS}[window.hourly]\n{window}\n[sink.out]\ninput = 'hourly'\ntype = 'stdout'\n")
}

/// Flights by carrier, and a broadcast table of rules, into the operator `op`.
fn joined() -> String {
    format!(
        r#"{FLIGHTS}
[source.rules]
type = "file"
path = "rules.csv"
columns = {{ limit = "int64", airline = "string" }}

[operator.op]
module = "op.wasm"
config = {{ keeps = "key", makes = ["n"] }}
inputs.left = {{ from = "flights", key-by = ["carrier"] }}
inputs.right = {{ from = "rules", exchange = "broadcast", bootstrap = true }}

[sink.out]
input = "op"
type = "discard"
"#
    )
}

fn id(plan: &Plan, name: &str) -> StepId {
    plan.logical.steps.iter().position(|step| step.name == name).unwrap()
}

fn step<'a>(plan: &'a Plan, name: &str) -> &'a Step {
    &plan.logical.steps[id(plan, name)]
}

fn source<'a>(plan: &'a Plan, name: &str) -> &'a SourceSpec {
    let StepKind::Source(source) = &step(plan, name).kind else { panic!("{name} is not a source") };
    source
}

fn names(schema: &[Field]) -> Vec<&str> {
    schema.iter().map(|field| field.name.as_str()).collect()
}

fn arriving<'a>(plan: &'a Plan, name: &str) -> Vec<&'a str> {
    names(&step(plan, name).inputs[0].schema)
}

fn route<'a>(plan: &'a Plan, name: &str) -> &'a Route {
    &plan.physical.steps[id(plan, name)].routes[0][0]
}
