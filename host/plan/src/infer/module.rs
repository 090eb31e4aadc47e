//! Asks a module for its manifest, and checks what operators and aggregates have in common.

use std::collections::HashSet;

use wasmill_api::config::{Checked, Flaw, Name, is_plain_name, plain_name_rule};
use wasmill_api::{listed, quoted, repeated, suggest};

use super::input::Arrival;
use super::stream::positions;
use crate::job::{Declared, DeclaredModule};
use crate::{Describe, InputDescription, Manifest, ModuleCall, Role};

const MAX_OUTPUTS: usize = 64;

/// The host's own outputs.
const RESERVED_OUTPUTS: [&str; 2] = ["errors", "late"];

impl DeclaredModule {
    /// A flaw that goes on from "module `x.wasm`".
    pub(super) fn flaw(&self, predicate: impl AsRef<str>) -> Flaw {
        self.path.place.flaw(format!("module {} {}", self.path, predicate.as_ref()))
    }

    fn allows(&self, column: &str) -> bool {
        self.reads.as_ref().is_none_or(|reads| reads.iter().any(|name| name.text == column))
    }
}

pub(super) fn bind(
    step: &Declared,
    module: &DeclaredModule,
    role: Role,
    arrivals: &[Arrival],
    modules: &dyn Describe,
) -> Checked<ModuleCall> {
    let inputs = describe_inputs(module, arrivals)?;
    let manifest = modules.describe(&step.name.text, &module.spec, &inputs).map_err(|message| {
        let flaw = module.path.place.flaw(format!("step {}: {message}", step.name));
        match (&module.reads, arrivals.iter().find_map(|arrival| arrival.stream.gaps.first())) {
            (Some(reads), _) => flaw.hint(format!("`reads` shows the module only [{}]", listed(texts(reads)))),
            (None, Some(gap)) => flaw.hint(gap.explain()),
            (None, None) => flaw,
        }
    })?;
    if module.spec.sha256.as_ref().is_some_and(|pinned| *pinned != manifest.sha256) {
        let flaw = module.flaw(format!("has the SHA-256 {}, not the one in `sha256`", manifest.sha256));
        return Err(flaw.hint("if you meant to change the module, update `sha256`"));
    }
    if manifest.role != role {
        return Err(match manifest.role {
            Role::Aggregate => module.flaw("is an aggregate").hint("use it as the `module` of a `[window.NAME]`"),
            Role::Operator => module.flaw("is an operator, not an aggregate").hint("use it in an `[operator.NAME]`"),
        });
    }
    if manifest.reads.len() != arrivals.len() {
        let (expected, given) = (manifest.reads.len(), arrivals.len());
        return Err(module.flaw(format!("is written for {expected} input(s), but {} has {given}", step.name)));
    }
    check_names(module, &manifest)?;
    let reads = arrivals.iter().zip(&manifest.reads).map(|(arrival, names)| reads(module, &manifest, arrival, names));
    Ok(ModuleCall { module: module.spec.clone(), inputs, reads: reads.collect::<Checked<_>>()?, manifest })
}

fn texts(names: &[Name]) -> impl Iterator<Item = &str> {
    names.iter().map(|name| name.text.as_str())
}

fn describe_inputs(module: &DeclaredModule, arrivals: &[Arrival]) -> Checked<Vec<InputDescription>> {
    let allowed: Option<HashSet<&str>> = module.reads.as_deref().map(|reads| texts(reads).collect());
    if let Some(reads) = &module.reads {
        let present: HashSet<&str> = arrivals.iter().flat_map(|arrival| arrival.stream.names()).collect();
        if let Some(unknown) = reads.iter().find(|name| !present.contains(&*name.text)) {
            let with_gap = arrivals.iter().find(|arrival| arrival.stream.gap(&unknown.text).is_some());
            return Err(with_gap.unwrap_or(&arrivals[0]).stream.lacks(unknown));
        }
    }
    let shown = |name: &str| allowed.as_ref().is_none_or(|allowed| allowed.contains(name));
    let describe = |arrival: &Arrival| InputDescription {
        name: arrival.declared.name.text.clone(),
        fields: arrival.stream.schema.iter().filter(|field| shown(&field.name)).cloned().collect(),
        key: arrival.key_fields(),
        timed: arrival.stream.timed,
        changelog: arrival.changelog.is_some(),
        broadcast: arrival.declared.broadcast,
    };
    Ok(arrivals.iter().map(describe).collect())
}

/// The indices of the columns that the manifest reads from one input.
fn reads(module: &DeclaredModule, manifest: &Manifest, arrival: &Arrival, names: &[String]) -> Checked<Vec<usize>> {
    let stream = &arrival.stream;
    if let Some(name) = repeated(names, String::as_str) {
        return Err(module.flaw(format!("reads the column {} twice", quoted(name))));
    }
    let positions = positions(&stream.schema);
    let find = |name: &String| {
        positions.get(&**name).copied().ok_or_else(|| {
            let hint = stream.gap(name).map_or_else(|| suggest(name, "columns", stream.names()), |gap| gap.explain());
            module.flaw(format!("reads the column {}, which {} lacks", quoted(name), arrival.declared.name)).hint(hint)
        })
    };
    let columns: Vec<usize> = names.iter().map(find).collect::<Checked<_>>()?;
    let key = arrival.key.iter().filter(|_| manifest.reads_key);
    match columns.iter().chain(key).map(|&column| &stream.schema[column].name).find(|name| !module.allows(name)) {
        Some(name) => {
            let message =
                format!("module {} reads the column {}, which `reads` does not allow", module.path, quoted(name));
            Err(module.reads_place.flaw(message).hint("add it to `reads` if the module may see it"))
        }
        None => Ok(columns),
    }
}

fn check_names(module: &DeclaredModule, manifest: &Manifest) -> Checked<()> {
    if !(1..=MAX_OUTPUTS).contains(&manifest.outputs.len()) {
        return Err(module.flaw(format!("must declare 1 to {MAX_OUTPUTS} outputs")));
    }
    let sides = &manifest.outputs[1..];
    for name in sides.iter().map(|output| output.name.as_str()) {
        if RESERVED_OUTPUTS.contains(&name) {
            return Err(module.flaw(format!("declares an output `{name}`, a name that the host keeps for itself")));
        }
        if !is_plain_name(name) {
            return Err(module.flaw(format!("declares an output named {}", quoted(name))).hint(plain_name_rule()));
        }
    }
    let mut fields = manifest.outputs.iter().map(|output| &output.fields);
    if fields.clone().flatten().any(|field| field.name.is_empty()) {
        return Err(module.flaw("declares a column without a name"));
    }
    let twice = [
        ("output", repeated(sides, |output| &output.name).map(|output| &output.name)),
        ("state", repeated(&manifest.states, |state| &state.name).map(|state| &state.name)),
        ("column", fields.find_map(|fields| repeated(fields, |field| &field.name)).map(|field| &field.name)),
    ];
    match twice.into_iter().find_map(|(what, name)| Some((what, name?))) {
        Some((what, name)) => Err(module.flaw(format!("declares the {what} {} twice", quoted(name)))),
        None => Ok(()),
    }
}
