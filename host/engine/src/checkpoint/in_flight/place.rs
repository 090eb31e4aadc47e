//! Finds the edge of a job, which may have changed, that stored rows belong on.

use wasmill_plan::{Field, Plan, StepId};

use super::{EdgeRecord, InFlightRecord};
use crate::checkpoint::describe::list;
use crate::exchange::EdgeId;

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
        Some(names) => format!("({})", list(names.iter().cloned())),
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
        Some(format!(
            "step `{name}` has rows in flight from `{}` in the checkpoint, but {reason}. Run the job as it was and stop \
             it, which leaves none in flight; pass `--drop-state {name}` to let them go with the step's state; or \
             start over with --fresh",
            edge.from
        ))
    })
}
