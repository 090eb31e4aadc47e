//! Whether a running job can go over to another plan, and if not, why.

use std::mem::discriminant;

use wasmill_api::Delivery;
use wasmill_checkpoint::layout_change;
use wasmill_plan::{Input, Manifest, Plan, StateManifest, Step, StepKind};

use crate::job::JobGraph;
use crate::stored::retyped;

const RESTART: &str = "stop the job, and make this change at a restart";

pub(crate) fn check(old: &Plan, revised: &JobGraph) -> Result<(), String> {
    check_return(old, revised)?;
    let mut steps = old.logical.steps.iter().zip(&revised.plan.logical.steps);
    steps.find_map(|(old, new)| Some(format!("step `{}`: {}", new.name, lost_column(old, new)?))).map_or(Ok(()), Err)
}

/// As [`check`], but a sink may lose columns, as it does when it goes back to those that it had.
pub(super) fn check_return(old: &Plan, revised: &JobGraph) -> Result<(), String> {
    let new = &*revised.plan;
    if let Some(step) = changed_wiring(old, new) {
        return Err(format!("the swap would change how step `{step}` is connected or run; {RESTART}"));
    }
    for (old, new) in old.logical.steps.iter().zip(&new.logical.steps) {
        let reread = old.cannot_replay().filter(|_| !old.has_same_binding(new));
        let problem = layout_change(old, new)
            .or_else(|| unfit_for_state(&old.module_call()?.manifest, &new.module_call()?.manifest))
            .or_else(|| unfit_for_fired_windows(old, new))
            .or_else(|| unfit_for_waiting_rows(old, new))
            .or_else(|| reread.map(|input| format!("{input} cannot be reopened for other columns")));
        if let Some(problem) = problem {
            return Err(format!("step `{}`: {problem}", new.name));
        }
    }
    revised.probation.as_ref().map_or(Ok(()), |_| check_rewindable(new))
}

/// The first step whose place in the graph, the tasks or event time differs.
fn changed_wiring<'a>(old: &'a Plan, new: &'a Plan) -> Option<&'a str> {
    let wiring = |plan: &'a Plan, id: usize| {
        let (step, placement) = (plan.logical.steps.get(id)?, &plan.physical.steps[id]);
        let input = |input: &Input| {
            let edges: Vec<_> = input.edges.iter().map(|edge| edge.from).collect();
            (input.keyed, input.broadcast, input.bootstrap, input.timed, edges)
        };
        let inputs: Vec<_> = step.inputs.iter().map(input).collect();
        let routes: Vec<_> = placement.routes.iter().flatten().map(discriminant).collect();
        Some((&step.name, inputs, routes, &plan.physical.chains[placement.chain]))
    };
    let id =
        (0..old.logical.steps.len().max(new.logical.steps.len())).find(|&id| wiring(old, id) != wiring(new, id))?;
    new.logical.steps.get(id).or(old.logical.steps.get(id)).map(|step| &step.name[..])
}

/// The planner has checked what later steps name. A sink names nothing, but its readers depend on its columns.
fn lost_column(old: &Step, new: &Step) -> Option<String> {
    let StepKind::Sink(_) = old.kind else { return None };
    let lost = old.inputs[0].schema.iter().find(|field| !new.inputs[0].schema.contains(field))?;
    Some(format!(
        "it writes the {} column `{}`, which the new module would not give it; {RESTART}",
        lost.column_type, lost.name
    ))
}

/// The old module goes on writing until the barrier, so what it declares counts, stored yet or not.
fn unfit_for_state(old: &Manifest, new: &Manifest) -> Option<String> {
    if old.sets_timers && !new.sets_timers {
        return Some("the running module sets timers, and the new one cannot handle them".into());
    }
    old.states.iter().find_map(|StateManifest { name, kind, version, layout, .. }| {
        let Some(state) = new.states.iter().find(|state| state.name == *name && state.kind == *kind) else {
            return Some(format!(
                "the running module keeps the state `{name}`, and the new one has no such state; to let it go, \
                 restart the job with --drop-state"
            ));
        };
        if state.accepts(*version) {
            return state.misreading(*version, layout).map(|misreading| format!("the new module {misreading}"));
        }
        Some(format!(
            "the running module writes version {version} of the state `{name}`, which the new one, of version {}, \
             can neither read nor migrate",
            state.version
        ))
    })
}

fn unfit_for_fired_windows(old: &Step, new: &Step) -> Option<String> {
    let StepKind::Window(spec) = &old.kind else { return None };
    let differs = old.module_call()?.manifest.outputs[0].fields != new.module_call()?.manifest.outputs[0].fields;
    (differs && spec.allowed_lateness_micros > 0).then(|| {
        "with `allowed-lateness` it stores rows that it may have to retract, so its columns cannot change".into()
    })
}

fn unfit_for_waiting_rows(old: &Step, new: &Step) -> Option<String> {
    let change = old.lookup().and_then(|_| retyped(&old.inputs[0].schema, &new.inputs[0].schema))?;
    Some(format!("rows may be waiting in it, and {change}; {RESTART}"))
}

fn check_rewindable(plan: &Plan) -> Result<(), String> {
    if let Some((step, input)) = plan.cannot_replay() {
        return Err(format!("a probation may have to rewind, and step `{step}` cannot read {input} again"));
    }
    let cannot_hold_back = |step: &&Step| matches!(&step.kind, StepKind::Sink(sink) if sink.delivery != Delivery::ExactlyOnce && !sink.connector.abilities().discards);
    match plan.logical.steps.iter().find(cannot_hold_back) {
        Some(step) => Err(format!("a probation holds output back, and step `{}` writes its rows at once", step.name)),
        None => Ok(()),
    }
}
