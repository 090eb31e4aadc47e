//! Turns `*.errors` and `*.late` into an edge from each step.

use std::collections::{HashMap, HashSet};

use wasmill_api::config::{Checked, Name};

use super::{Declared, DeclaredEdge};

/// Bounds the edges that a job can ask for, at this many for each step.
const MAX_WILDCARDS: usize = 64;

/// A `*` leaves out the steps that have one and all behind them, which would read their own rows.
pub(super) fn expand(steps: &mut [Declared]) -> Checked<()> {
    let mut readers = HashMap::<&str, Vec<&str>>::new();
    for step in &*steps {
        for edge in step.inputs.iter().flat_map(|input| &input.edges) {
            let own = readers.entry(edge.producer().0).or_default();
            own.push(&step.name.text);
            match edge.producer() {
                ("*", _) if own.len() > MAX_WILDCARDS => {
                    return Err(edge
                        .from
                        .place
                        .flaw(format!("a job may have at most {MAX_WILDCARDS} inputs with `*`")));
                }
                ("*", output) if !matches!(output, Some("errors" | "late")) => {
                    return Err(edge.from.place.flaw("`*` stands for every step only in `*.errors` and `*.late`"));
                }
                _ => {}
            }
        }
    }
    let (mut behind, mut next) = (HashSet::new(), vec!["*"]);
    while let Some(step) = next.pop() {
        next.extend(readers.get(step).into_iter().flatten().filter(|reader| behind.insert(**reader)));
    }
    let others = steps.iter().map(|step| &*step.name.text).filter(|name| !behind.contains(name));
    let others = Vec::from_iter(others.map(str::to_owned));
    for input in steps.iter_mut().flat_map(|step| &mut step.inputs) {
        let wildcards = Vec::from_iter(input.edges.extract_if(.., |edge| edge.producer().0 == "*"));
        let mut named: HashSet<String> = input.edges.iter().map(|edge| edge.from.text.clone()).collect();
        for wildcard in &wildcards {
            let outputs = others.iter().map(|step| wildcard.from.text.replacen('*', step, 1));
            input.edges.extend(outputs.filter(|output| named.insert(output.clone())).map(|text| DeclaredEdge {
                from: Name { text, place: wildcard.from.place },
                is_wildcard: true,
                ..wildcard.clone()
            }));
        }
        if let Some(wildcard) = wildcards.first().filter(|_| input.edges.is_empty()) {
            return Err(wildcard.from.place.flaw("the job has no other step for `*` to stand for"));
        }
    }
    Ok(())
}
