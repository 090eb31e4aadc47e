//! Shows a plan to people and to programs.

mod diagram;
mod labels;
mod text;

pub(crate) use self::labels::{column_names, span};
use wasmill_api::{printable_json, quoted};

use crate::Plan;

/// A way to show a plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case", parse_err_ty = String, parse_err_fn = unknown_format)]
pub enum PlanFormat {
    /// The logical, chained and physical graphs, for a terminal.
    #[default]
    Text,
    /// An object with the keys `logical`, `physical`, `settings` and `warnings`, and in a cluster `stages`.
    Json,
    /// A Graphviz graph.
    Dot,
    /// A Mermaid flowchart.
    Mermaid,
}

fn unknown_format(text: &str) -> String {
    format!("unknown format {}; the formats are text, json, dot and mermaid", quoted(text))
}

/// The plan in `format`, ending in a newline and safe to print. Only JSON includes the warnings.
pub fn render(plan: &Plan, format: PlanFormat) -> String {
    match format {
        PlanFormat::Text => text::text(plan),
        PlanFormat::Json => json(plan),
        PlanFormat::Dot => diagram::dot(plan),
        PlanFormat::Mermaid => diagram::mermaid(plan),
    }
}

fn json(plan: &Plan) -> String {
    let json = serde_json::to_string_pretty(plan).expect("a plan's keys are strings and its paths are UTF-8");
    printable_json(&json) + "\n"
}
