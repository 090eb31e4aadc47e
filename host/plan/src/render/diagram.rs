//! The plan as a drawing: a box for each chain, a node for each step, an arrow for each edge.

use itertools::Itertools;
use wasmill_api::one_line;

use super::labels::{Link, chain_label, links, marks, summary, title};
use crate::{Plan, Route, Step, StepKind};

fn step_label(step: &Step) -> Vec<String> {
    [vec![title(step), summary(step)], marks(step)].concat()
}

fn edge_label(link: &Link) -> Vec<String> {
    let side_output = link.producer.port_name(link.edge.port).map(|_| link.origin());
    let always = [link.exchange(), link.columns(), link.traits()];
    side_output.into_iter().chain(link.role()).chain(always).collect()
}

fn is_stateful(step: &Step) -> bool {
    !matches!(step.kind, StepKind::Sink(_)) && !marks(step).is_empty()
}

pub(super) fn dot(plan: &Plan) -> String {
    // Graphviz reads backslash escapes and HTML entities inside a quoted string.
    let escape = |line: &String| one_line(line).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    let label = |lines: &[String]| format!("\"{}\"", lines.iter().map(escape).join("\\n"));
    let mut out = format!("digraph {} {{\n  node [shape=box];\n", label(std::slice::from_ref(&plan.logical.name)));
    for (index, chain) in plan.physical.chains.iter().enumerate() {
        out += &format!("  subgraph cluster_{index} {{\n    label={};\n", label(&[chain_label(index, chain)]));
        for &id in &chain.steps {
            let step = &plan.logical.steps[id];
            let shape = if is_stateful(step) { ", shape=cylinder" } else { "" };
            out += &format!("    step{id} [label={}{shape}];\n", label(&step_label(step)));
        }
        out += "  }\n";
    }
    for link in links(plan) {
        let style = match link.route {
            Route::Chained | Route::Forward => "solid",
            Route::Broadcast => "dashed",
            Route::Rebalance | Route::Rescale | Route::Hash(_) => "bold",
        };
        let label = label(&edge_label(&link));
        out += &format!("  step{} -> step{} [label={label}, style={style}];\n", link.edge.from, link.to);
    }
    out + "}\n"
}

/// Mermaid reads HTML and Markdown in a label, so all but plain punctuation becomes an entity.
fn mermaid_escape(line: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || " _-.,:/()=".contains(c);
    one_line(line).chars().map(|c| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) }).collect()
}

pub(super) fn mermaid(plan: &Plan) -> String {
    let label = |lines: &[String]| format!("\"{}\"", lines.iter().map(|line| mermaid_escape(line)).join("<br/>"));
    let mut out = "flowchart TD\n".to_owned();
    for (index, chain) in plan.physical.chains.iter().enumerate() {
        out += &format!("  subgraph chain{index}[{}]\n", label(&[chain_label(index, chain)]));
        for &id in &chain.steps {
            let step = &plan.logical.steps[id];
            let (open, close) = if is_stateful(step) { ("[(", ")]") } else { ("[", "]") };
            out += &format!("    step{id}{open}{}{close}\n", label(&step_label(step)));
        }
        out += "  end\n";
    }
    for link in links(plan) {
        let arrow = match link.route {
            Route::Chained | Route::Forward => "-->",
            Route::Broadcast => "-.->",
            Route::Rebalance | Route::Rescale | Route::Hash(_) => "==>",
        };
        out += &format!("  step{} {arrow}|{}| step{}\n", link.edge.from, label(&edge_label(&link)), link.to);
    }
    out
}
