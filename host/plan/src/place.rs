//! Gives each step its parallelism and each edge its route, and joins steps into chains.

use wasmill_api::Changes;
use wasmill_api::config::{Checked, Flaw};

use crate::forward::{UnevenEdge, order_keepers};
use crate::infer::Draft;
use crate::job::{DeclaredEdge, Exchange, ForwardMismatch};
use crate::{Chain, Edge, Input, Mismatch, Output, PhysicalPlan, Placement, Route};

/// Rows pass along a chain by nested calls, so its depth is bounded by the stack.
const MAX_CHAIN_DEPTH: usize = 64;

pub(crate) fn place(
    drafts: &[Draft],
    job_parallelism: usize,
    job_mode: ForwardMismatch,
    warnings: &mut Vec<Flaw>,
) -> Checked<PhysicalPlan> {
    let mut plan = PhysicalPlan { chains: Vec::new(), steps: Vec::new() };
    let mut depths: Vec<usize> = Vec::new();
    let order_keepers = order_keepers(drafts);
    for (id, draft) in drafts.iter().enumerate() {
        let Draft { step, declared, .. } = draft;
        let parallelism_of = |edge: &Edge| plan.chains[plan.steps[edge.from].chain].parallelism;
        // The step that keeps a source's table cannot be given a parallelism, so it has one that the source was given.
        let leads = |source: &Draft| source.source().is_some_and(|it| it.keeps_table && !it.reads_in_order);
        let keeps_table = |input: &Input| declared.is_none() && leads(&drafts[input.edges[0].from]);
        let followed = step.inputs.iter().filter(|input| (!input.keyed && !input.broadcast) || keeps_table(input));
        let inherited = followed.flat_map(|input| &input.edges).map(parallelism_of).max();
        let parallelism = declared.and_then(|step| step.parallelism).or(inherited).unwrap_or(job_parallelism);

        let (mut routes, mut mismatches) = (Vec::new(), Vec::new());
        for (index, input) in step.inputs.iter().enumerate() {
            let route = |(position, edge): (usize, &Edge)| match declared {
                _ if input.keyed => Ok(Route::Hash(input.key.clone())),
                Some(declared) if !input.broadcast => {
                    let output = drafts[edge.from].step.output(edge.port).expect("a draft has all its outputs");
                    let Some(declared) = declared.inputs[index].edges.get(position).filter(|it| !it.is_wildcard) else {
                        return Ok(if output.changes == Changes::InsertOnly {
                            Route::Rebalance
                        } else {
                            Route::Forward
                        });
                    };
                    let producers = parallelism_of(edge);
                    match dealt_route(declared, output)? {
                        Some(route) => Ok(route),
                        None if producers == parallelism => Ok(Route::Forward),
                        None => {
                            let uneven = UnevenEdge {
                                declared,
                                output,
                                input,
                                consumer: &step.name,
                                producers,
                                consumers: parallelism,
                                order_keeper: order_keepers[id].map(|keeper| &drafts[keeper].step.name[..]),
                            };
                            let (route, reason) = uneven.route(job_mode, warnings)?;
                            mismatches.push(Mismatch { input: index, edge: position, reason });
                            Ok(route)
                        }
                    }
                }
                // An added step has as many subtasks as its largest producer, and keeps each one's order.
                None if !input.broadcast => Ok(Route::Forward),
                _ => Ok(Route::Broadcast),
            };
            routes.push(input.edges.iter().enumerate().map(route).collect::<Checked<Vec<_>>>()?);
        }

        let may_chain = |draft: &Draft| draft.declared.is_none_or(|step| step.chain);
        let only_edge = (routes == [[Route::Forward]]).then(|| &step.inputs[0].edges[0]);
        let chained_to = only_edge.filter(|edge| {
            parallelism_of(edge) == parallelism
                && may_chain(draft)
                && may_chain(&drafts[edge.from])
                && depths[edge.from] < MAX_CHAIN_DEPTH
        });
        depths.push(chained_to.map_or(0, |edge| depths[edge.from]) + 1);
        let chain = if let Some(edge) = chained_to {
            routes[0][0] = Route::Chained;
            plan.steps[edge.from].chain
        } else {
            plan.chains.push(Chain { steps: Vec::new(), parallelism });
            plan.chains.len() - 1
        };
        plan.chains[chain].steps.push(id);
        let (rate, time) = (declared.and_then(|step| step.rate), declared.map(|step| &step.time));
        let holds_back_micros = time.and_then(|time| time.holds_back_micros);
        plan.steps.push(Placement { chain, routes, mismatches, rate, after: draft.after(drafts), holds_back_micros });
    }
    Ok(plan)
}

/// The route that an edge's `exchange` asks for, unless that is forward.
fn dealt_route(DeclaredEdge { from, exchange, .. }: &DeclaredEdge, output: &Output) -> Checked<Option<Route>> {
    match exchange {
        Some(Exchange::Rebalance | Exchange::Rescale) if output.changes != Changes::InsertOnly => {
            let flaw =
                from.place.flaw(format!("{from} is a changelog, and this `exchange` would reorder a row's changes"));
            Err(flaw.hint("leave `exchange` out, or use `key-by`"))
        }
        Some(Exchange::Rebalance) => Ok(Some(Route::Rebalance)),
        Some(Exchange::Rescale) => Ok(Some(Route::Rescale)),
        _ => Ok(None),
    }
}
