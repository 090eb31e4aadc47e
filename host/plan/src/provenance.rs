//! Notes where the rows of a step's state come from, so that a checkpoint can refuse a job in which that has changed.

use std::collections::BTreeSet;

use itertools::Itertools;
use wasmill_api::Changes;

use crate::{Edge, Input, Step, StepId, StepKind, Transform};

/// The steps behind some edges, as far back as their inputs are `followed`.
pub(crate) fn upstream<'a>(
    edges: &[Edge],
    step: impl Fn(StepId) -> &'a Step,
    followed: impl Fn(&Input) -> bool,
) -> Vec<&'a Step> {
    let (mut seen, mut next) = (BTreeSet::new(), Vec::from_iter(edges.iter().map(|edge| edge.from)));
    while let Some(id) = next.pop() {
        let inputs = step(id).inputs.iter().filter(|input| followed(input));
        if seen.insert(id) {
            next.extend(inputs.flat_map(|input| &input.edges).map(|edge| edge.from));
        }
    }
    seen.into_iter().map(step).collect()
}

pub(crate) fn is_changelog(input: &Input) -> bool {
    input.changes != Changes::InsertOnly
}

pub(crate) fn note(steps: &mut [Step]) {
    for id in 0..steps.len() {
        let (earlier, [step, ..]) = steps.split_at_mut(id) else { continue };
        let is_join = matches!(step.kind, StepKind::Join(_));
        let has_state = match &step.kind {
            StepKind::Operator(call) => !call.manifest.states.is_empty(),
            StepKind::Lookup(it) => it.identity.as_ref().is_some_and(|all| all.len() == step.inputs[0].schema.len()),
            kind => is_join || matches!(kind, StepKind::Aggregate(_) | StepKind::Window(_) | StepKind::Reconcile),
        };
        for input in step.inputs.iter_mut().filter(|_| has_state) {
            if is_join {
                let sources =
                    upstream(&input.edges, |id| &earlier[id], |_| true).into_iter().filter(|it| it.source().is_some());
                input.provenance.sources = Some(sources.map(|source| &source.name).sorted().join(", "));
            }
            if is_changelog(input) {
                let transforms = upstream(&input.edges, |id| &earlier[id], is_changelog).into_iter().filter_map(|it| {
                    match &it.kind {
                        // A step's own arguments are in its layout.
                        StepKind::Transform(call) if !it.is_added() && is_changelog(&it.inputs[0]) => {
                            Transform::of(&call.module).ok()
                        }
                        _ => None,
                    }
                });
                input.provenance.transforms =
                    Some(transforms.map(|it| it.summary()).filter(|it| !it.is_empty()).sorted().join("; "));
            }
        }
    }
}
