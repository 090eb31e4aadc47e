//! Gives each step its parallelism and each edge its route, and joins steps into chains.

use crate::infer::Draft;
use crate::job::{DeclaredEdge, Exchange};
use crate::problem::{Checked, Flaw};
use crate::{Chain, Changes, Edge, Input, Output, PhysicalPlan, Placement, Route};

/// Rows pass along a chain by nested calls, so its depth is bounded by the stack.
const MAX_CHAIN_DEPTH: usize = 64;

pub(crate) fn place(drafts: &[Draft], job_parallelism: usize, warnings: &mut Vec<Flaw>) -> Checked<PhysicalPlan> {
    let mut plan = PhysicalPlan { chains: Vec::new(), steps: Vec::new() };
    let mut depths: Vec<usize> = Vec::new();
    for (id, draft) in drafts.iter().enumerate() {
        let Draft { step, declared, .. } = draft;
        let parallelism_of = |edge: &Edge| plan.chains[plan.steps[edge.from].chain].parallelism;
        let followed = step.inputs.iter().filter(|input| !input.keyed && !input.broadcast);
        let inherited = followed.flat_map(|input| &input.edges).map(parallelism_of).max();
        let parallelism = declared.and_then(|step| step.parallelism).or(inherited).unwrap_or(job_parallelism);

        let mut routes = Vec::new();
        for (index, input) in step.inputs.iter().enumerate() {
            let route = |(position, edge): (usize, &Edge)| match declared {
                _ if input.keyed => Ok(Route::Hash(input.key.clone())),
                Some(declared) if !input.broadcast => {
                    let output = drafts[edge.from].step.output(edge.port).expect("a draft has all its outputs");
                    let ends = (parallelism_of(edge), parallelism);
                    unkeyed_route(&declared.inputs[index].edges[position], output, (&step.name, input), ends, warnings)
                }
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
        plan.steps.push(Placement { chain, routes, rate: declared.and_then(|step| step.rate) });
    }
    Ok(plan)
}

fn unkeyed_route(
    DeclaredEdge { from, exchange }: &DeclaredEdge,
    output: &Output,
    (consumer, input): (&str, &Input),
    (producers, consumers): (usize, usize),
    warnings: &mut Vec<Flaw>,
) -> Checked<Route> {
    let changelog = output.changes != Changes::InsertOnly;
    let why_forward = match exchange {
        Some(Exchange::Rebalance | Exchange::Rescale) if changelog => {
            let flaw =
                from.place.flaw(format!("{from} is a changelog, and this `exchange` would reorder a row's changes"));
            return Err(flaw.hint("leave `exchange` out, or use `key-by`"));
        }
        Some(Exchange::Rebalance) => return Ok(Route::Rebalance),
        Some(Exchange::Rescale) => return Ok(Route::Rescale),
        _ if producers == consumers => return Ok(Route::Forward),
        Some(_) => "the edge is `forward`",
        None if !changelog => return Ok(Route::Rebalance),
        None => match primary_key_columns(output, input) {
            Some(columns) => return Ok(Route::Hash(columns)),
            None if producers > consumers => return Ok(Route::Forward),
            None => "a changelog without a primary key must stay in order",
        },
    };
    let effect = match consumers.checked_sub(producers) {
        Some(idle) => format!("{idle} of its subtasks get no rows from there"),
        None => "some of its subtasks take the rows of several".to_owned(),
    };
    warnings.push(from.place.flaw(format!(
        "{from} has parallelism {producers} and `{consumer}` has {consumers}; {why_forward}, so {effect}"
    )));
    Ok(Route::Forward)
}

/// The producer's primary key, if it has one and all of it reaches the input.
fn primary_key_columns(output: &Output, input: &Input) -> Option<Vec<usize>> {
    let position = |name: &String| input.schema.iter().position(|field| field.name == *name);
    output.primary_key.iter().map(position).collect::<Option<Vec<_>>>().filter(|columns| !columns.is_empty())
}
