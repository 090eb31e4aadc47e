//! Lays a saved call out as a module's manifest asks for it. The module may not be the one that failed.

use arrow_array::{Array, BinaryArray};
use wasmill_api::change;
use wasmill_api::guest::{CallError, Guest};
use wasmill_plan::{InputDescription, Manifest, Role, StateKind, StateManifest};

use super::cells::{Column, Hex};
use super::record::{Function, Given, State};

/// `saved`, with the manifest's columns and states in the manifest's order. States keep their saved versions.
/// An error is a clause about the module.
pub fn fit(saved: &Given, inputs: &[InputDescription], manifest: &Manifest) -> Result<Given, String> {
    let mut given = saved.clone();
    let role = match saved.function {
        Function::Migrate { .. } => return fit_migration(given, manifest),
        Function::Process { input } => {
            let described = inputs.get(input).ok_or("is not told of the input that the call is on")?;
            given.columns = reads(saved, described, &manifest.reads[input])?;
            if !manifest.reads_time {
                given.times.clear();
            } else if described.timed && saved.times.is_empty() {
                return Err(not_saved("reads event times"));
            }
            let retracts = |kind: &u8| matches!(*kind, change::UPDATE_BEFORE | change::DELETE);
            if !manifest.takes_retractions && saved.changes.iter().any(retracts) {
                return Err("does not take retractions, and the call has one".into());
            }
            Role::Operator
        }
        Function::Fire { .. } if !manifest.sets_timers => return Err("has no timers, and the call is on one".into()),
        Function::Fire { .. } => Role::Operator,
        Function::Add => {
            given.columns = reads(saved, inputs.first().ok_or("is told of no input")?, &manifest.reads[0])?;
            Role::Aggregate
        }
        Function::Merge | Function::Finish => Role::Aggregate,
    };
    match (manifest.role, role) {
        (Role::Operator, Role::Aggregate) => return Err("is an operator, and the call is on an aggregate".into()),
        (Role::Aggregate, Role::Operator) => return Err("is an aggregate, and the call is on an operator".into()),
        _ => {}
    }
    let has_key = role == Role::Operator && saved.keyed && inputs.iter().any(|input| !input.key.is_empty());
    if !manifest.reads_key {
        given.key.clear();
    } else if has_key && saved.key.is_empty() {
        return Err(not_saved("reads the key"));
    }
    let is_declared = |state: &&State| manifest.states.iter().any(|declared| declared.name == state.name);
    if let Some(State { name, .. }) = saved.states.iter().find(|state| !is_declared(state)) {
        return Err(format!("has no state {name:?}, which the call has"));
    }
    given.states = manifest.states.iter().map(|declared| state(saved, declared)).collect::<Result<_, _>>()?;
    Ok(given)
}

fn not_saved(what: &str) -> String {
    format!("{what}, which the module that failed did not, so the call does not hold that")
}

fn reads(saved: &Given, input: &InputDescription, names: &[String]) -> Result<Vec<Column>, String> {
    let column = |name: &String| {
        let field = input.fields.iter().find(|field| field.name == *name);
        let column = saved.columns.iter().find(|column| Some(&column.field) == field);
        column.cloned().ok_or_else(|| not_saved(&format!("reads the column {name:?}")))
    };
    names.iter().map(column).collect()
}

/// A state that is new starts empty, as it would in the job.
fn state(saved: &Given, declared: &StateManifest) -> Result<State, String> {
    let name = &declared.name;
    match saved.states.iter().find(|state| state.name == *name) {
        None => Ok(State::empty(declared)),
        Some(state) if state.kind != declared.kind => Err(format!("has another kind of state under the name {name:?}")),
        Some(state) if declared.accepts(state.version) => {
            declared.misreading(state.version, &state.layout).map_or_else(|| Ok(state.clone()), Err)
        }
        Some(State { version, .. }) => Err(format!("neither reads nor migrates version {version} of state {name:?}")),
    }
}

fn fit_migration(given: Given, manifest: &Manifest) -> Result<Given, String> {
    let [State { name, version, .. }] = &given.states[..] else { return Err("is given no state to migrate".into()) };
    let migrates = |state: &StateManifest| state.name == *name && state.migrates_versions.contains(version);
    match manifest.states.iter().position(migrates) {
        Some(state) => Ok(Given { function: Function::Migrate { state }, ..given }),
        None => Err(format!("does not migrate version {version} of state {name:?}")),
    }
}

/// Has the guest turn the states of a fitted call into its own versions, as it would after a swap.
pub fn migrate(given: &mut Given, manifest: &Manifest, guest: &mut dyn Guest) -> Result<(), CallError> {
    if matches!(given.function, Function::Migrate { .. }) {
        return Ok(());
    }
    let rows_are_accumulators = matches!(given.function, Function::Merge | Function::Finish);
    for (index, (state, declared)) in given.states.iter_mut().zip(&manifest.states).enumerate() {
        let mut values: Vec<&mut Hex> = match state.kind {
            _ if !declared.migrates_versions.contains(&state.version) => continue,
            _ if rows_are_accumulators => given.columns[0].cells.iter_mut().flatten().collect(),
            StateKind::Value => state.value.iter_mut().collect(),
            StateKind::Map | StateKind::Broadcast => state.map.entries.values_mut().collect(),
        };
        let old = BinaryArray::from_iter_values(values.iter().map(|value| &value.0));
        if !old.is_empty() {
            let new = guest.migrate(index, state.version, &old)?;
            values.iter_mut().enumerate().for_each(|(row, value)| value.0 = new.value(row).into());
        }
    }
    Ok(())
}
