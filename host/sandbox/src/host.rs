//! The host's side of one instance.

use std::sync::Arc;

use wasmill_api::guest::Counts;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::WasiCtx;

use crate::imports::log::Log;
use crate::imports::maps::Lent;
use crate::imports::wasi;
use crate::limits::{Deadline, MemoryBudget};
use crate::metrics::StepMetrics;
use crate::profile::Sampler;
use crate::step::StepModule;
use crate::stopwatch::Stopwatch;

/// The data of an instance's store, which its imports work on.
pub struct Host {
    pub step: Arc<StepModule>,
    pub memory: MemoryBudget,
    pub deadline: Deadline,
    pub stopwatch: Stopwatch,
    /// Present only while the job is profiled.
    pub sampler: Option<Sampler>,
    pub wasi: WasiCtx,
    pub resources: ResourceTable,
    pub log: Log,
    /// Present only during `process` and `fire`.
    pub maps: Option<Lent>,
    /// What the guest passed to `panicked` during this call, scrubbed.
    pub panic: Option<String>,
    /// What it has counted, and the step does not have yet.
    pub counted: StepMetrics,
}

impl Host {
    /// Its deadline covers instantiating, and then `describe` or `open`.
    pub fn new(step: Arc<StepModule>, subtask: usize) -> Result<Self, String> {
        let log = Log::new(step.clone(), subtask);
        Ok(Self {
            memory: MemoryBudget::new(step.limits.memory_bytes, step.observed.clone()),
            deadline: Deadline::new(step.limits.open_time, "open-time"),
            stopwatch: Stopwatch::default(),
            sampler: step.profile.as_ref().and_then(|profile| profile.sampler(&step, subtask)),
            wasi: wasi::context(&step, &log)?,
            resources: wasi::resources(),
            log,
            maps: None,
            panic: None,
            counted: StepMetrics::default(),
            step,
        })
    }

    pub fn take_counts(&mut self) -> Counts {
        if self.counted == StepMetrics::default() {
            return Counts::default();
        }
        let (counted, metrics) = (std::mem::take(&mut self.counted), self.step.metrics.clone());
        Counts(Some(Box::new(move || metrics.lock().add_counts(counted))))
    }
}
