//! Makes one subtask of a step that works on rows: for a task, a shadow or an operator's test.

use std::sync::Arc;

use wasmill_api::Fault;
use wasmill_api::guest::Guest;
use wasmill_plan::{Step, StepKind};
use wasmill_state::Scope;

use crate::operator::{GuestOperator, Operator};
use crate::window::window;

/// `guest` is present if the step has a module.
pub(crate) fn operator(
    step: &Arc<Step>,
    scope: Scope,
    guest: Option<Box<dyn Guest>>,
) -> Result<Box<dyn Operator>, Fault> {
    match (&step.kind, guest) {
        (StepKind::Operator(call) | StepKind::Transform(call), Some(guest)) => {
            Ok(Box::new(GuestOperator::new(step.clone(), Arc::new(call.clone()), guest, &scope)))
        }
        (StepKind::Window(spec), guest) => Ok(window(step, spec, scope, guest)),
        (StepKind::Join(spec), _) => Ok(crate::join::operator(step, spec, scope)),
        (StepKind::Aggregate(spec), _) => Ok(crate::aggregate::operator(step, spec, scope)),
        _ => Err(Fault::refused(format!("step `{}` cannot run alone", step.name))),
    }
}
