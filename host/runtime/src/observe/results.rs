//! Tells a job's results from the rows that it sets aside: those of `errors` and `late`, and all that is made of them.

use wasmill_engine::metrics::Reading;
use wasmill_plan::{Edge, Plan, Port, StepId, StepKind};

use super::status::{all_edges, sent};

pub(super) struct Results<'a> {
    plan: &'a Plan,
    /// For each step, whether any of its rows are results or lead to them.
    has_results: Vec<bool>,
}

impl<'a> Results<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let mut results = Self { plan, has_results: Vec::new() };
        for step in &plan.logical.steps {
            let mut edges =
                step.inputs.iter().filter(|input| !input.broadcast).flat_map(|input| &input.edges).peekable();
            let has_results = edges.peek().is_none() || edges.any(|edge| results.pass(edge));
            results.has_results.push(has_results);
        }
        results
    }

    fn pass(&self, edge: &Edge) -> bool {
        self.has_results[edge.from] && !matches!(edge.port, Port::Errors | Port::Late)
    }

    /// Whether this is a sink that takes any.
    pub fn reach(&self, step: StepId) -> bool {
        self.has_results[step] && matches!(self.plan.logical.steps[step].kind, StepKind::Sink(_))
    }

    /// Those that sinks have written, by step and subtask of `readings`. `measure` is given each count.
    pub fn written(&self, readings: &[Vec<Reading>], measure: fn(&Reading, u64) -> f64) -> f64 {
        let of_sink = |id: StepId| -> f64 {
            if self.plan.logical.steps[id].inputs.iter().flat_map(|input| &input.edges).all(|edge| self.pass(edge)) {
                return readings[id].iter().map(|it| measure(it, it.rows_out)).sum();
            }
            // A sink does not count its inputs apart, but their senders do.
            let edges = all_edges(self.plan).filter(|(to, edge)| to.0 == id && self.pass(edge));
            let senders = edges.flat_map(|(to, edge)| readings[edge.from].iter().map(move |it| (to, it)));
            senders.map(|(to, it)| measure(it, sent(it, to, |sent| sent.rows))).sum()
        };
        (0..readings.len()).filter(|&id| self.reach(id)).map(of_sink).fold(0.0, |sum, rows| sum + rows)
    }
}
