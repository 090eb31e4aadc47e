//! A run, as the control API and a [`crate::Handle`] act on it.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use wasmill_api::Fault;
use wasmill_control::{Controlled, Family, Rescaled, Saved, Served, Status, Stopped, SwapAnswer, SwapRequest, Swapped};
use wasmill_plan::PlanFormat;

use crate::observe::Observer;
use crate::running::Running;
use crate::savepoints::Savepoints;
use crate::swaps::Swaps;
use crate::{Error, Outcome};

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
    fn status(&self) -> Result<Status, Fault> {
        self.observer.status(&self.swaps).map_err(reported)
    }

    fn plan(&self, format: PlanFormat) -> Result<String, Fault> {
        Ok(wasmill_plan::render(&self.run.job().plan, format))
    }

    fn swap(&self, request: SwapRequest) -> Result<SwapAnswer, Fault> {
        self.swaps.swap(request).map_err(reported)
    }

    fn rollback(&self, step: &str) -> Result<Swapped, Fault> {
        self.swaps
            .roll_back(step)
            .inspect_err(|error| self.swaps.remember_refusal(step, "rollback", error))
            .map_err(reported)
    }

    fn rescale(&self, step: &str, parallelism: usize) -> Result<Rescaled, Fault> {
        self.swaps.rescale(step, parallelism).map_err(reported)
    }

    fn savepoint(&self, folder: &Path) -> Result<Saved, Fault> {
        Savepoints(self.run.clone()).save(folder).map_err(reported)
    }

    fn stop(&self, drain: bool) -> Result<Stopped, Fault> {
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

    fn activity(&self, step: Option<&str>) -> Result<Value, Fault> {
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

/// With the text that is fit to print.
fn reported(error: Error) -> Fault {
    Fault { message: error.to_string(), ..error.fault }
}
