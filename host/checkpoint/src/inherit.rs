//! Hands stored state to the steps of a job that may have changed, or refuses by name.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use wasmill_api::{Fault, Schema};
use wasmill_plan::{Plan, StateManifest, Step, StepId};

use crate::describe::{declared_state, describe_step};
use crate::in_flight::{misfit, misrouted};
use crate::manifest::{Manifest, StepRecord, StoreRecord, Watermark};

/// Gives the steps of `new`, which describes `plan`, what their namesakes held in `old`.
pub fn inherit(
    plan: &Plan,
    new: &mut Manifest,
    old: Manifest,
    drop_state: &[String],
    keep_state: &[String],
) -> Result<(), Fault> {
    let is_regrouped = old.max_parallelism != new.max_parallelism;
    let kept: BTreeSet<String> =
        old.steps.iter().map(|stored| stored.name.clone()).filter(|name| !drop_state.contains(name)).collect();
    for (id, record) in new.steps.iter_mut().enumerate() {
        record.partial = joins_late(plan, id, &old, &kept);
    }
    let mut refusals = Vec::new();
    for (id, record) in new.steps.iter().enumerate().filter(|(_, record)| drop_state.contains(&record.name)) {
        refusals.extend(table_refusal(plan, id, "`--drop-state` would lose them").filter(|_| record.partial));
    }
    for mut stored in old.steps.into_iter().filter(|stored| !drop_state.contains(&stored.name)) {
        stored.stores.retain(|store| store.entries() > 0);
        let Some(index) = new.steps.iter().position(|step| step.name == stored.name) else {
            refusals.extend(stored.has_state().then(|| refusal(&stored, "the job has no such step")));
            continue;
        };
        let misfit = misfit(plan, index, &stored.in_flight, old.max_parallelism);
        if let Some(misfit) = misfit.or_else(|| misrouted(plan, index, &stored.in_flight, &kept)) {
            refusals.push(misfit);
            continue;
        }
        let (step, record) = (&plan.logical.steps[index], &mut new.steps[index]);
        let regrouping = (is_regrouped && has_keyed_entries(&stored)).then(|| {
            format!("`max-parallelism` has changed from {} to {}", old.max_parallelism, plan.settings.max_parallelism)
        });
        let rows = row_versions(record, &mut stored);
        let change = change(record, &stored).or(regrouping).or_else(|| unreadable_version(step, &stored));
        if let Some(change) = change {
            let refuse = || table_refusal(plan, index, &change).unwrap_or_else(|| refusal(&stored, &change));
            refusals.extend(stored.has_state().then(refuse));
            if !stored.is_source() && !record.is_source() {
                record.splits = stored.splits;
            }
            continue;
        }
        let rekeyed = rekeyed(record, &stored).filter(|_| !keep_state.contains(&stored.name));
        refusals.extend(rekeyed.map(|it| table_refusal(plan, index, "its key has changed").unwrap_or(it)));
        if is_regrouped {
            let time = stored.watermarks.iter().map(|watermark| watermark.time).max();
            let groups = 0..plan.settings.max_parallelism as u32;
            stored.watermarks = time.map(|time| Watermark { groups, time }).into_iter().collect();
        }
        if step.cannot_replay().is_some() {
            stored.splits.iter_mut().for_each(|split| (split.position, split.finished) = (None, false));
        }
        if record.destination == stored.destination {
            record.earlier_output = stored.earlier_output;
        }
        let StepRecord { splits, watermarks, stores, output, in_flight, late, partial, .. } = stored;
        (record.in_flight, record.late, record.partial, record.rows) = (in_flight, late, partial, rows);
        record.in_flight.note_reach(plan, index);
        (record.splits, record.watermarks, record.stores, record.output) = (splits, watermarks, stores, output);
    }
    if !refusals.is_empty() {
        return Err(Fault::refused(refusals.join("\n")));
    }
    (new.files, new.checkpoint, new.barrier, new.taken_at) = (old.files, old.checkpoint, old.barrier, old.taken_at);
    new.update_files([].into());
    Ok(())
}

/// Lets the columns that a normalizer or lookup stores come, go and move, as a table's do: its stored rows are read by name.
fn row_versions(step: &StepRecord, stored: &mut StepRecord) -> Vec<Schema> {
    let mut versions = std::mem::take(&mut stored.rows);
    let (Some(old), Some(new)) = (versions.last(), step.rows.last()) else { return step.rows.clone() };
    let types: BTreeMap<_, _> = old.iter().map(|field| (&field.name, field.column_type)).collect();
    if old != new && new.iter().all(|field| types.get(&field.name).is_none_or(|&old| old == field.column_type)) {
        stored.layout.remove("row");
        versions.push(new.clone());
    }
    versions
}

/// Whether a step is an empty normalizer of a change feed, between a source that goes on and a step that has read it.
fn joins_late(plan: &Plan, id: StepId, old: &Manifest, kept: &BTreeSet<String>) -> bool {
    let steps = &plan.logical.steps;
    if !plan.normalized_by(id).is_some_and(|source| source.abilities().is_change_feed) || kept.contains(&steps[id].name)
    {
        return false;
    }
    let reads_it = |step: &&Step| step.inputs.iter().flat_map(|input| &input.edges).any(|edge| edge.from == id);
    let source = old.step(&steps[steps[id].inputs[0].edges[0].from].name).filter(|source| kept.contains(&source.name));
    source.is_some_and(|source| source.has_state())
        && steps.iter().filter(reads_it).any(|step| kept.contains(&step.name))
}

/// Says why a step's state cannot be restored, and what to do.
pub fn refusal(stored: &StepRecord, reason: &str) -> String {
    let name = &stored.name;
    let held = match (stored.output.is_empty(), stored.in_flight.is_empty() || stored.entries() > 0) {
        (false, _) => "output that may not be committed yet",
        (true, false) => "rows in flight",
        _ if stored.stores.iter().any(|store| store.name == "waiting") => "rows that wait for answers",
        (true, true) => "state",
    };
    format!(
        "step `{name}` has {held} in the checkpoint, but {reason}. Undo the change, pass `--drop-state {name}` to let \
         that go, or start over with --fresh"
    )
}

/// Likewise for the normalizer of a source that reads a database itself. Its changes lack the rows that they replace,
/// so the job cannot go on without the stored ones.
fn table_refusal(plan: &Plan, id: StepId, reason: &str) -> Option<String> {
    plan.normalized_by(id).filter(|source| source.abilities().names_kept_values).map(|_| {
        format!(
            "step `{}` stores the table's rows, but {reason}. Undo the change, or start over with --fresh. A column keeps \
             its old type if the source has that in `columns`, with `other-columns = true`",
            plan.logical.steps[id].name
        )
    })
}

/// What would give a running step's state another meaning.
pub fn layout_change(old: &Step, new: &Step) -> Option<String> {
    let (old, new) = (describe_step(old), describe_step(new));
    change(&new, &old).or_else(|| (old.key != new.key).then(|| "its key would change".into()))
}

/// Refuses keys of other columns, which would meet each other's state.
fn rekeyed(step: &StepRecord, stored: &StepRecord) -> Option<String> {
    let first = Vec::from_iter(stored.key.iter().flatten().map(|field| field.name.clone()));
    let (old, new) = match stored.key_by.keys().any(|input| step.key_by.contains_key(input)) {
        true => stored
            .key_by
            .iter()
            .find_map(|(input, old)| Some(old).zip(step.key_by.get(input).filter(|new| *new != old)))?,
        false if step.key_by.values().any(|new| *new == first) => return None,
        false => (&first, step.key_by.values().next()?),
    };
    let ([old, new], name) = ([old, new].map(|columns| columns.join(", ")), &stored.name);
    has_keyed_entries(stored).then(|| {
        let reason = format!("its `key-by` has changed from `{old}` to `{new}`");
        format!(
            "{}. If the columns hold the same keys under new names, pass `--keep-state {name}`",
            refusal(stored, &reason)
        )
    })
}

fn has_keyed_entries(stored: &StepRecord) -> bool {
    stored.stores.iter().any(|store| !store.replicated)
}

fn change(step: &StepRecord, stored: &StepRecord) -> Option<String> {
    let changed = |what: &str, old: &str, new: &str| {
        (old != new).then(|| format!("its {what} has changed from `{old}` to `{new}`"))
    };
    let key_types = |step: &StepRecord| match &step.key {
        Some(fields) => format!("({})", fields.iter().map(|field| field.column_type).join(", ")),
        None => "no key".into(),
    };
    let in_layout = |(name, old): (&String, &String)| changed(name, old, step.layout.get(name)?);
    changed("kind", &stored.kind, &step.kind)
        .or_else(|| stored.layout.iter().find_map(in_layout))
        .or_else(|| changed("key", &key_types(stored), &key_types(step)).filter(|_| has_keyed_entries(stored)))
}

pub fn unreadable_version(step: &Step, stored: &StepRecord) -> Option<String> {
    let states = &step.module_call()?.manifest.states;
    stored.stores.iter().find_map(|store| {
        let (_, state) = declared_state(states, &store.name)?;
        let Some((version, count)) = store.versions.iter().find(|(version, _)| !state.accepts(**version)) else {
            return misreading(state, store);
        };
        Some(format!(
            "its module, which writes version {} of state `{}`, cannot read or migrate the {count} stored values of version {version}",
            state.version, state.name
        ))
    })
}

/// How a module would misread the versions of a store that it accepts.
pub fn misreading(state: &StateManifest, store: &StoreRecord) -> Option<String> {
    let mut accepted = store.layouts.iter().filter(|(version, _)| state.accepts(**version));
    Some(format!("its module {}", accepted.find_map(|(&version, layout)| state.misreading(version, layout))?))
}
