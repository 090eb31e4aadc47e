//! Makes one subtask of an operator or a window: for a task, a shadow or an operator's test.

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
        (StepKind::Operator(call), Some(guest)) => {
            Ok(Box::new(GuestOperator::new(step.clone(), Arc::new(call.clone()), guest, &scope)))
        }
        (StepKind::Window(spec), guest) => Ok(window(step, spec, scope, guest)),
        _ => Err(Fault::refused(format!("step `{}` is neither an operator nor a window", step.name))),
    }
}
