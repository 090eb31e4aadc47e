//! Refuses `bootstrap` inputs that could never load.
//!
//! The engine pauses every source upstream of a step's other inputs until its bootstrap inputs are
//! loaded. That is a graph of waits, and a cycle in it would hang the job.

use wasmill_api::config::{Checked, Place};
use wasmill_api::listed;

use crate::infer::Draft;
use crate::order::order;

/// Each step has three nodes in the graph of waits. This one: its rows so far have all come out.
const LOADED: usize = 0;
/// Nothing downstream pauses the sources that feed it.
const UNPAUSED: usize = 1;
/// Its bootstrap inputs are loaded.
const READY: usize = 2;
const NODES_A_STEP: usize = 3;

pub(crate) fn check(drafts: &[Draft]) -> Checked<()> {
    let node = |step: usize, state: usize| step * NODES_A_STEP + state;
    let mut waits = vec![Vec::new(); drafts.len() * NODES_A_STEP];
    for (id, Draft { step, .. }) in drafts.iter().enumerate() {
        if step.inputs.is_empty() {
            waits[node(id, LOADED)].push(node(id, UNPAUSED));
            waits[node(id, LOADED)].extend(drafts[id].after(drafts).map(|earlier| node(earlier, LOADED)));
        }
        for input in &step.inputs {
            for edge in &input.edges {
                waits[node(id, LOADED)].push(node(edge.from, LOADED));
                waits[node(edge.from, UNPAUSED)].push(node(id, UNPAUSED));
                if input.bootstrap {
                    waits[node(id, READY)].push(node(edge.from, LOADED));
                } else {
                    waits[node(edge.from, UNPAUSED)].push(node(id, READY));
                }
            }
        }
    }
    let Err(cycle) = order(&waits) else { return Ok(()) };

    let in_state = |state: usize| {
        cycle.iter().filter(move |&node| node % NODES_A_STEP == state).map(|node| &drafts[node / NODES_A_STEP])
    };
    let sources = listed(in_state(LOADED).filter(|it| it.step.inputs.is_empty()).map(|it| it.step.name.as_str()));
    let steps = listed(in_state(READY).map(|draft| draft.step.name.as_str()));
    let message = match in_state(READY).count() {
        1 => format!("source {sources} feeds both a `bootstrap` input of {steps} and another of its inputs"),
        _ => format!("the `bootstrap` inputs of {steps} wait for each other, through the sources {sources}"),
    };
    let mut inputs = in_state(READY).filter_map(|draft| draft.declared).flat_map(|step| &step.inputs);
    let place = inputs.find(|input| input.bootstrap).map_or(Place::Job, |input| input.name.place);
    Err(place.flaw(message).hint("other inputs are paused while a bootstrap input loads; give it a source of its own"))
}
