//! Finds the edge of a job, which may have changed, that stored rows belong on.

use std::collections::BTreeSet;

use wasmill_api::Field;
use wasmill_plan::{EdgeId, Input, Plan, StepId};

use super::{EdgeRecord, InFlightRecord};

/// Where the rows of one stored edge go.
pub(super) struct Place {
    pub edge: EdgeId,
    /// For each column of the input, its index among those stored.
    pub columns: Vec<usize>,
    /// The key, as indices into the input's columns.
    pub key: Vec<usize>,
}

/// An error says what has changed.
pub(super) fn place(plan: &Plan, step: StepId, stored: &EdgeRecord) -> Result<Place, String> {
    let inputs = &plan.logical.steps[step].inputs;
    let edges = inputs.iter().enumerate().flat_map(|(at, input)| (0..input.edges.len()).map(move |nth| (at, nth)));
    let (edge, now) = edges
        .map(|edge| (edge, EdgeRecord::of(plan, step, edge)))
        .find(|(_, now)| (&now.input, &now.from, now.twin) == (&stored.input, &stored.from, stored.twin))
        .ok_or_else(|| format!("its input `{}` no longer has that edge", stored.input))?;
    let key = |edge: &EdgeRecord| match &edge.key {
        Some(names) => format!("({})", names.join(", ")),
        None => "none".into(),
    };
    if now.key != stored.key {
        return Err(format!("the edge's key has changed from {} to {}", key(stored), key(&now)));
    }
    if inputs[edge.0].broadcast {
        return Err("the edge has become a broadcast".into());
    }
    if now.timed != stored.timed {
        return Err(format!("the edge has {} event time", if now.timed { "gained" } else { "lost" }));
    }
    if now.changes != stored.changes {
        return Err("the edge carries other kinds of change".into());
    }
    let column = |field: &Field| {
        let position = stored.columns.iter().position(|old| old == field);
        position
            .ok_or_else(|| format!("they lack the {} column `{}`, which it now needs", field.column_type, field.name))
    };
    let columns = now.columns.iter().map(column).collect::<Result<_, _>>()?;
    Ok(Place { edge, columns, key: inputs[edge.0].key.clone() })
}

/// Says why a step cannot take over `stored`, and what to do.
pub fn misfit(plan: &Plan, step: StepId, stored: &InFlightRecord, old_groups: usize) -> Option<String> {
    let (name, groups) = (&plan.logical.steps[step].name, plan.settings.max_parallelism);
    stored.edges.iter().find_map(|edge| {
        let is_regrouped = edge.key.is_some() && groups != old_groups;
        let regrouping = is_regrouped.then(|| format!("`max-parallelism` has changed from {old_groups} to {groups}"));
        let reason = place(plan, step, edge).err().or(regrouping)?;
        Some(refusal(name, &format!(" from `{}`", edge.from), &reason))
    })
}

/// Says why `stored`, which fits `step`, cannot go on from there. `kept` names the steps that are restored.
pub fn misrouted(plan: &Plan, step: StepId, stored: &InFlightRecord, kept: &BTreeSet<String>) -> Option<String> {
    if stored.is_empty() {
        return None;
    }
    let (name, reached) = (&plan.logical.steps[step].name, plan.reached_from(step));
    let reason = rewired(plan, stored, &reached, kept).or_else(|| unloaded(plan, step, stored, &reached, kept))?;
    Some(refusal(name, "", &reason))
}

fn refusal(name: &str, origin: &str, reason: &str) -> String {
    format!(
        "step `{name}` has rows in flight{origin} in the checkpoint, but {reason}. Run the job as it was and stop it, \
         which leaves none in flight; pass `--drop-state {name}` to let them go with the step's state; or start over \
         with --fresh"
    )
}

/// The sources are past these rows, so a step that is moved to another branch would lose or repeat them.
fn rewired(plan: &Plan, stored: &InFlightRecord, reached: &[bool], kept: &BTreeSet<String>) -> Option<String> {
    let before = stored.reaches.as_ref()?;
    plan.logical.steps.iter().zip(reached).find_map(|(later, &is_reached)| {
        let name = &later.name;
        let change = if is_reached { "now reach" } else { "no longer reach" };
        (kept.contains(name) && before.contains(name) != is_reached).then(|| format!("they would {change} `{name}`"))
    })
}

/// Only sources wait for a bootstrap input, so restored rows would get ahead of one that starts from nothing.
fn unloaded(
    plan: &Plan,
    step: StepId,
    stored: &InFlightRecord,
    reached: &[bool],
    kept: &BTreeSet<String>,
) -> Option<String> {
    // By step, whether it or one before it starts from nothing.
    let mut fresh: Vec<bool> = Vec::new();
    for (id, later) in plan.logical.steps.iter().enumerate() {
        let is_new = !kept.contains(&later.name);
        let is_fresh = |input: &Input| is_new || input.edges.iter().any(|edge| fresh[edge.from]);
        let gets_rows = |input: &Input| {
            let is_stored = id == step && stored.edges.iter().any(|edge| edge.input == input.name);
            is_stored || input.edges.iter().any(|edge| reached[edge.from])
        };
        if let Some(table) = later.inputs.iter().find(|&input| input.bootstrap && is_fresh(input))
            && later.inputs.iter().any(|input| !input.bootstrap && gets_rows(input))
        {
            let (name, table) = (&later.name, &table.name);
            return Some(format!("they would reach `{name}` before its bootstrap input `{table}` is loaded"));
        }
        let follows_fresh = is_new || later.inputs.iter().any(is_fresh);
        fresh.push(follows_fresh);
    }
    None
}
