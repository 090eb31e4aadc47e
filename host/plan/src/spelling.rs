//! How a job file spells the plan's choices.

use crate::{Function, Port, Step, StepKind};

impl Function {
    pub(crate) const ALL: [Self; 5] = [Self::Count, Self::Sum, Self::Min, Self::Max, Self::Avg];

    /// Its name under `aggregate`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Min => "min",
            Self::Max => "max",
            Self::Avg => "avg",
        }
    }
}

impl Step {
    /// What follows the dot in `STEP.NAME`. The main output has no name.
    pub(crate) fn port_name(&self, port: Port) -> Option<&str> {
        match (port, &self.kind) {
            (Port::Errors, _) => Some("errors"),
            (Port::Late, _) => Some("late"),
            (Port::Side(index), StepKind::Operator(call)) => call.manifest.outputs.get(index).map(|it| &*it.name),
            (Port::Main | Port::Side(_), _) => None,
        }
    }

    /// One of the step's outputs, as `input` spells it.
    pub(crate) fn output_name(&self, port: Port) -> String {
        self.port_name(port).map_or_else(|| self.name.clone(), |output| format!("{}.{output}", self.name))
    }
}

impl crate::StepKind {
    /// As `status` and a run's summary spell it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Source(_) => "source",
            Self::Operator(_) => "operator",
            Self::Window(_) => "window",
            Self::Normalize => "normalize",
            Self::Reconcile => "reconcile",
            Self::Sink(_) => "sink",
        }
    }
}
