//! What a module is told of its inputs, and the shape of what it declares in return.
//!
//! Whether a manifest fits the job is the planner's question.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use wasmill_api::{ColumnType, Field, Layout, TimeDomain};
use wasmill_plan::{
    InputDescription, Keeps, Manifest, OutputChanges, OutputManifest, Role, StateKind, StateLayout, StateManifest, Ttl,
};

use crate::wire::{setup, types};

const MAX_OUTPUTS: usize = 64;
const MAX_STATES: usize = 64;
const MAX_VERSIONS: usize = 64;
const MAX_COLUMNS: usize = 4096;
const MAX_NAME_BYTES: usize = 255;
/// Of the types of all lists and structs together, since what is parsed of them is never freed.
const MAX_NESTED_TYPE_BYTES: usize = 256 << 10;

/// What a module's file says of it, before it is asked.
pub struct Identity<'a> {
    pub sha256: &'a str,
    pub role: Role,
    pub exports_timers: bool,
    pub exports_migrate: bool,
}

/// The inputs as a guest sees them.
pub fn wire_inputs(inputs: &[InputDescription]) -> Vec<setup::Input> {
    let fields = |fields: &[Field]| {
        let field = |field: &Field| types::Field { name: field.name.clone(), type_: field.column_type.to_string() };
        fields.iter().map(field).collect()
    };
    let input = |input: &InputDescription| {
        let traits = [("event-time", input.timed), ("changelog", input.changelog), ("broadcast", input.broadcast)];
        setup::Input {
            name: input.name.clone(),
            fields: fields(&input.fields),
            key: fields(&input.key),
            traits: traits.into_iter().filter(|&(_, holds)| holds).map(|(name, _)| name.into()).collect(),
        }
    };
    inputs.iter().map(input).collect()
}

/// Checks what a module with this many `inputs` declared. An error may quote the guest.
pub fn read(raw: setup::Manifest, module: &Identity<'_>, inputs: usize) -> Result<Manifest, String> {
    let [reads_key, reads_time, sets_timers, groups_timers, takes_retractions, order_matters] = traits(
        &raw.traits,
        ["reads-key", "reads-time", "sets-timers", "groups-timers", "takes-retractions", "order-matters"],
    )?;
    if raw.reads.len() != inputs {
        return Err(format!("it lists the columns read for {} inputs, but the step has {inputs}", raw.reads.len()));
    }
    for columns in &raw.reads {
        check_names("read column", columns.iter(), MAX_COLUMNS)?;
    }
    if !(1..=MAX_OUTPUTS).contains(&raw.outputs.len()) {
        return Err(format!("it declares {} outputs; a module has from 1 to {MAX_OUTPUTS}", raw.outputs.len()));
    }
    check_names("output", raw.outputs[1..].iter().map(|output| &output.name), MAX_OUTPUTS)?;
    check_names("state", raw.states.iter().map(|state| &state.name), MAX_STATES)?;
    let types = raw.outputs.iter().flat_map(|output| &output.fields).map(|field| &field.type_);
    let nested_bytes: usize = types.filter(|text| text.contains('<')).map(String::len).sum();
    if nested_bytes > MAX_NESTED_TYPE_BYTES {
        return Err(format!(
            "the types of its lists and structs take {nested_bytes} bytes, and the limit is {MAX_NESTED_TYPE_BYTES}"
        ));
    }
    let manifest = Manifest {
        sha256: module.sha256.into(),
        role: module.role,
        reads: raw.reads,
        outputs: raw.outputs.into_iter().enumerate().map(output).collect::<Result<_, _>>()?,
        states: raw.states.into_iter().map(state).collect::<Result<_, _>>()?,
        reads_key,
        reads_time,
        sets_timers,
        groups_timers,
        takes_retractions,
        order_matters,
    };
    check_role(&manifest, module.exports_timers)?;
    let migrating = manifest.states.iter().find(|state| !state.migrates_versions.is_empty());
    if let Some(StateManifest { name, .. }) = migrating.filter(|_| !module.exports_migrate) {
        return Err(format!(
            "state {name:?} migrates versions, but the module does not export the interface `migrate`"
        ));
    }
    Ok(manifest)
}

fn check_role(manifest: &Manifest, exports_timers: bool) -> Result<(), &'static str> {
    let Manifest { outputs, states, sets_timers, .. } = manifest;
    if manifest.role == Role::Aggregate {
        let one_output = matches!(outputs[..], [OutputManifest { keeps: Keeps::Key, .. }]);
        let one_state = matches!(states[..], [StateManifest { kind: StateKind::Value, .. }]);
        if !one_output || !one_state || *sets_timers {
            return Err("an aggregate has one output, which keeps `key`, one state, of kind `value`, and no timers");
        }
    }
    if *sets_timers && !exports_timers {
        return Err("it has the trait `sets-timers`, but the module does not export the interface `timers`");
    }
    if *sets_timers && outputs.iter().any(|output| output.keeps == Keeps::Row) {
        return Err("an operator with timers cannot keep `row`; keep `key` or `nothing`");
    }
    Ok(())
}

fn output((index, raw): (usize, setup::Output)) -> Result<OutputManifest, String> {
    let name = if index == 0 { String::new() } else { raw.name };
    let within = |error: String| match index {
        0 => format!("the main output: {error}"),
        _ => format!("output {name:?}: {error}"),
    };
    if name == "errors" || name == "late" || name.contains(|c: char| !c.is_alphanumeric() && c != '-' && c != '_') {
        return Err(within("a name has only letters, digits, `-` and `_`, and is not `errors` or `late`".into()));
    }
    check_names("column", raw.fields.iter().map(|field| &field.name), MAX_COLUMNS).map_err(within)?;
    check_names("primary-key column", raw.primary_key.iter(), MAX_COLUMNS).map_err(within)?;
    let field =
        |field: types::Field| match field.type_.parse().and_then(|parsed| check_field_names(parsed).map(|()| parsed)) {
            Ok(column_type) => Ok(Field::new(field.name, column_type)),
            Err(error) => Err(within(format!("column {:?}: {error}", field.name))),
        };
    let fields = raw.fields.into_iter().map(field).collect::<Result<_, _>>()?;
    let keeps = match raw.keeps.as_str() {
        "row" => Keeps::Row,
        "key" => Keeps::Key,
        "nothing" => Keeps::Nothing,
        other => return Err(within(format!("it keeps {other:?}, which is not `row`, `key` or `nothing`"))),
    };
    let changes = match traits(&raw.traits, ["insert-only", "changelog"]).map_err(within)? {
        [false, false] => OutputChanges::Inherited,
        [true, false] => OutputChanges::InsertOnly,
        [false, true] => OutputChanges::Changelog,
        [true, true] => return Err(within("it cannot be both `insert-only` and `changelog`".into())),
    };
    Ok(OutputManifest { name, fields, keeps, primary_key: raw.primary_key, changes })
}

/// The fields of a struct are named by the rules for columns.
fn check_field_names(column_type: ColumnType) -> Result<(), String> {
    match Layout::of(column_type) {
        Layout::List(item) => check_field_names(item),
        Layout::Struct(fields) => {
            check_names("field", fields.iter().map(|field| &field.name), MAX_COLUMNS)?;
            fields.iter().try_for_each(|field| check_field_names(field.column_type))
        }
        Layout::Bits | Layout::Days | Layout::Words | Layout::Floats | Layout::Decimals | Layout::Variable => Ok(()),
    }
}

fn state(raw: setup::State) -> Result<StateManifest, String> {
    let within = |error: String| format!("state {:?}: {error}", raw.name);
    let kind = match raw.kind.as_str() {
        "value" => StateKind::Value,
        "map" => StateKind::Map,
        "broadcast" => StateKind::Broadcast,
        other => return Err(within(format!("its kind is {other:?}, not `value`, `map` or `broadcast`"))),
    };
    if raw.reads_versions.len() > MAX_VERSIONS {
        return Err(within(format!("it reads more than {MAX_VERSIONS} other versions")));
    }
    if raw.migrates_versions.len() > MAX_VERSIONS {
        return Err(within(format!("it migrates more than {MAX_VERSIONS} versions")));
    }
    let is_read = |version: &&u32| **version == raw.version || raw.reads_versions.contains(version);
    if let Some(version) = raw.migrates_versions.iter().find(is_read) {
        return Err(within(format!("it migrates version {version}, which it also writes or reads as it is")));
    }
    let (mut layout, mut migrates_layouts, mut flags) = (StateLayout::default(), BTreeMap::new(), Vec::new());
    for text in &raw.traits {
        let (name, value) = text.split_once(':').unwrap_or_default();
        let parse = || value.parse().map(Arc::new).map_err(|error| within(format!("its `{name}`: {error}")));
        let migrated = raw.migrates_versions.iter().find(|version| name == format!("layout-{version}"));
        let earlier = match (name, migrated) {
            ("layout", _) => layout.value.replace(parse()?),
            ("key-layout", _) if kind != StateKind::Value => layout.key.replace(parse()?),
            (_, Some(&version)) => migrates_layouts.insert(version, parse()?),
            _ => {
                flags.push(text.clone());
                None
            }
        };
        if earlier.is_some() {
            return Err(within(format!("its `{name}` is there twice")));
        }
    }
    let [on_event_time] = traits(&flags, ["event-time-ttl"]).map_err(within)?;
    let domain = if on_event_time { TimeDomain::Event } else { TimeDomain::Processing };
    let ttl = match raw.ttl_micros {
        Some(micros @ 1..) => Some(Ttl { micros, domain }),
        Some(micros) => return Err(within(format!("its time to live is {micros} µs, and must be above zero"))),
        None if on_event_time => return Err(within("it has the trait `event-time-ttl`, but no time to live".into())),
        None => None,
    };
    let setup::State { name, version, reads_versions, migrates_versions, .. } = raw;
    Ok(StateManifest { name, kind, version, reads_versions, migrates_versions, ttl, layout, migrates_layouts })
}

/// Which of the `known` traits are given.
fn traits<const N: usize>(given: &[String], known: [&str; N]) -> Result<[bool; N], String> {
    match given.iter().find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(format!("unknown trait {name:?}; this version of wasmill knows `{}`", known.join("`, `"))),
        None => Ok(known.map(|name| given.iter().any(|given| given == name))),
    }
}

fn check_names<'a>(what: &str, names: impl ExactSizeIterator<Item = &'a String>, most: usize) -> Result<(), String> {
    if names.len() > most {
        return Err(format!("it has {} {what}s, and the limit is {most}", names.len()));
    }
    let mut seen = HashSet::new();
    for name in names {
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
            return Err(format!(
                "a name has 1 to {MAX_NAME_BYTES} bytes and no control character, unlike {what} {name:?}"
            ));
        }
        if !seen.insert(name) {
            return Err(format!("{what} {name:?} is there twice"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
