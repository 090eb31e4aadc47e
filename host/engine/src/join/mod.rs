//! The join step.

use std::sync::Arc;

use wasmill_plan::{JoinSpec, Step};
use wasmill_state::Scope;

use crate::operator::Operator;

/// One subtask.
pub(crate) fn operator(_step: &Arc<Step>, _spec: &JoinSpec, _scope: Scope) -> Box<dyn Operator> {
    unimplemented!("TODO(join)")
}
