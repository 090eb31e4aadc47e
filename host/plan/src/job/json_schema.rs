//! The JSON Schema of a job file, made from the reader's own lists of keys.
//!
//! It is for editors. It knows each table's keys and the kinds of their values, and leaves the rest to `check`.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Map, Value, json};
use wasmill_api::config::{Key, Kind, SECRET};
use wasmill_api::{Connectors, Factory};

use super::keys::{CLUSTER, JOB, SINK, SOURCE, STEP_KINDS};

/// Draft 7, which editors' TOML plugins read.
pub fn job_schema(connectors: &Connectors) -> Value {
    let mut schema = table(&[JOB, STEP_KINDS]);
    schema["properties"]["source"]["additionalProperties"] = step(SOURCE, &connectors.sources);
    schema["properties"]["sink"]["additionalProperties"] = step(SINK, &connectors.sinks);
    schema["properties"]["lookup"]["additionalProperties"] = step(super::lookup::KEYS, &connectors.lookups);
    let transport = connectors.transport.as_ref().map_or(&[][..], |transport| &transport.keys);
    let stores = connectors.object_store.as_ref().map_or(&[][..], |stores| &stores.keys);
    for (name, keys) in [("cluster", &[transport, CLUSTER][..]), ("object-store", &[stores])] {
        let own = &mut schema["properties"][name];
        *own = described(table(keys), own["description"].take());
    }
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "A wasmill job".into();
    schema
}

fn step<T>(shared: &[&[Key]], factories: &[Arc<Factory<T>>]) -> Value {
    let mut step = table(&Vec::from_iter(shared.iter().copied().chain(factories.iter().map(|it| &*it.keys))));
    let kind = &mut step["properties"]["type"];
    *kind = described(one_of(factories.iter().map(|it| &*it.name).collect()), kind["description"].take());
    step["required"] = json!(["type"]);
    step
}

fn described(mut schema: Value, help: impl Into<Value>) -> Value {
    schema["description"] = help.into();
    schema
}

/// Where connectors have a key of one name, it may be what any of them takes.
fn table(groups: &[&[Key]]) -> Value {
    let (keys, mut properties) = (groups.concat(), Map::new());
    for name in keys.iter().map(|key| key.0).unique() {
        let namesakes = || keys.iter().filter(|key| key.0 == name);
        let mut kinds = namesakes().map(|key| of_kind(key.1)).unique().collect_vec();
        let kind = if kinds.len() == 1 { kinds.remove(0) } else { either(kinds) };
        properties.insert(name.into(), described(kind, namesakes().map(|key| key.2).unique().join("\n\n")));
    }
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

fn either(choices: impl IntoIterator<Item = Value>) -> Value {
    json!({ "anyOf": Vec::from_iter(choices) })
}

/// `${VAR}` may stand for any single value.
fn or_variable(schema: Value) -> Value {
    either([schema, json!({ "type": "string", "pattern": r"\$\{" })])
}

fn one_of(words: Vec<&str>) -> Value {
    or_variable(json!({ "enum": words }))
}

fn of_kind(kind: Kind) -> Value {
    let of_type = |name: &str| json!({ "type": name });
    match kind {
        Kind::Text => of_type("string"),
        Kind::Secret => either([of_type("string"), table(&[SECRET])]),
        Kind::Count => or_variable(of_type("integer")),
        Kind::Number => or_variable(of_type("number")),
        Kind::Flag => or_variable(of_type("boolean")),
        Kind::Time => {
            or_variable(json!({ "type": "string", "pattern": r"^(off|-?\s*([0-9._]+\s*(us|ms|s|m|h|d)\s*)+)$" }))
        }
        Kind::Period => {
            either([of_kind(Kind::Time), json!({ "type": "string", "pattern": r"^\s*[0-9]+\s*(w|mo)\s*$" })])
        }
        Kind::Size => either([of_type("integer"), of_type("string")]),
        Kind::OneOf(words) => one_of(words.split(' ').collect()),
        Kind::Named(words) => one_of(words()),
        Kind::List(&item) => either([of_kind(item), json!({ "type": "array", "items": of_kind(item) })]),
        Kind::Map(&value) => json!({ "type": "object", "additionalProperties": of_kind(value) }),
        Kind::Object => of_type("object"),
        Kind::Keys(groups) => table(groups),
        Kind::Either(kinds) => either(kinds.iter().copied().map(of_kind)),
    }
}
