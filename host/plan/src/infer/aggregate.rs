//! Checks an aggregate against its input, and works out its outputs.

use wasmill_api::config::Checked;

use super::input::Arrival;
use super::{Graph, Inferred};
use crate::Describe;
use crate::job::{Declared, DeclaredAggregateStep};

pub(super) fn infer(
    step: &Declared,
    _aggregate: &DeclaredAggregateStep,
    _arrivals: Vec<Arrival>,
    _modules: &dyn Describe,
    _graph: &mut Graph,
) -> Checked<Inferred> {
    Err(step.name.place.flaw("TODO"))
}
