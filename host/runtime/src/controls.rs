//! A run, as the control API and a [`crate::Handle`] act on it.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use wasmill_control::{
    ControlError, Controlled, Family, Rescaled, Saved, Served, Status, Stopped, SwapAnswer, SwapRequest, Swapped,
};
use wasmill_plan::PlanFormat;

use crate::observe::Observer;
use crate::running::Running;
use crate::savepoints::Savepoints;
use crate::swaps::Swaps;
use crate::{Error, ErrorKind, Outcome};

pub(crate) struct Controls {
    pub run: Arc<Running>,
    pub swaps: Swaps,
    pub observer: Observer,
}

impl Controls {
    pub fn new(run: Arc<Running>) -> Self {
        Self { swaps: Swaps::new(run.clone()), observer: Observer::new(run.clone()), run }
    }
}

impl Controlled for Controls {
    fn status(&self) -> Result<Status, ControlError> {
        self.observer.status(&self.swaps).map_err(reported)
    }

    fn plan(&self, format: PlanFormat) -> Result<String, ControlError> {
        Ok(wasmill_plan::render(&self.run.job().plan, format))
    }

    fn swap(&self, request: SwapRequest) -> Result<SwapAnswer, ControlError> {
        self.swaps.swap(request).map_err(reported)
    }

    fn rollback(&self, step: &str) -> Result<Swapped, ControlError> {
        self.swaps
            .roll_back(step)
            .inspect_err(|error| self.swaps.remember_refusal(step, "rollback", error))
            .map_err(reported)
    }

    fn rescale(&self, step: &str, parallelism: usize) -> Result<Rescaled, ControlError> {
        self.swaps.rescale(step, parallelism).map_err(reported)
    }

    fn savepoint(&self, folder: &Path) -> Result<Saved, ControlError> {
        Savepoints(self.run.clone()).save(folder).map_err(reported)
    }

    fn stop(&self, drain: bool) -> Result<Stopped, ControlError> {
        self.run.stop(drain).map_err(reported)
    }
}

impl Served for Controls {
    fn metrics(&self) -> Vec<Family> {
        self.observer.metrics()
    }

    fn unreadiness(&self) -> Option<&'static str> {
        self.observer.unreadiness()
    }

    fn activity(&self, step: Option<&str>) -> Result<Value, ControlError> {
        self.observer.activity(step, &self.swaps).map_err(reported)
    }

    fn ending(&self) -> Value {
        match self.run.ending() {
            None => Value::Null,
            Some(Ok(Outcome::Stopped)) => json!({ "outcome": "stopped" }),
            Some(Ok(_)) => json!({ "outcome": "finished" }),
            Some(Err(error)) => json!({ "outcome": "failed", "error": error.to_string() }),
        }
    }
}

fn reported(error: Error) -> ControlError {
    match error.kind() {
        ErrorKind::Refused => ControlError::Refused(error.to_string()),
        _ => ControlError::Failed(error.to_string()),
    }
}
