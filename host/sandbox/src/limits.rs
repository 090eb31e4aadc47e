//! The memory and the time that one instance may use.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wasmill_api::RejectKind;
use wasmtime::ResourceLimiter;

use crate::failure::Stop;
use crate::metrics::Observed;

// A component is several core instances: Python's are dozens, one for each native library.
const MAX_CORE_INSTANCES: usize = 1000;
const MAX_TABLES: usize = 100;
const MAX_MEMORIES: usize = 16;

/// One budget for all of a component's memories and tables.
pub struct MemoryBudget {
    pub limit_bytes: usize,
    pub used_bytes: usize,
    /// Growth was refused during this call, which explains whatever the guest did next.
    pub refused: bool,
    observed: Arc<Mutex<Observed>>,
}

impl Drop for MemoryBudget {
    fn drop(&mut self) {
        self.observed.lock().memory_bytes -= self.used_bytes as u64;
    }
}

impl MemoryBudget {
    pub fn new(limit_bytes: u64, observed: Arc<Mutex<Observed>>) -> Self {
        let limit_bytes = usize::try_from(limit_bytes).unwrap_or(usize::MAX);
        Self { limit_bytes, used_bytes: 0, refused: false, observed }
    }

    fn grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit_bytes: usize) -> bool {
        let total = desired.saturating_sub(current).saturating_mul(unit_bytes).saturating_add(self.used_bytes);
        self.refused |= total > self.limit_bytes;
        let granted = total <= self.limit_bytes && maximum.is_none_or(|maximum| desired <= maximum);
        if granted {
            self.observed.lock().memory_bytes += (total - self.used_bytes) as u64;
            self.used_bytes = total;
        }
        granted
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        Ok(self.grow(current, desired, maximum, 1))
    }

    fn memory_grow_failed(&mut self, _: wasmtime::Error) -> wasmtime::Result<()> {
        self.refused = true;
        Ok(())
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        Ok(self.grow(current, desired, maximum, size_of::<usize>()))
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}

/// The time limit of one call. It runs from when it is first consulted, which is at most a tick
/// into the call: so it never ends early, and a short call does not read the clock for it.
pub struct Deadline {
    limit: Duration,
    /// The key of `limits` that set it.
    key: &'static str,
    since: Option<Instant>,
}

impl Deadline {
    pub fn new(limit: Duration, key: &'static str) -> Self {
        Self { limit, key, since: None }
    }

    /// The time left, unless there is none.
    pub fn left(&mut self) -> Result<Duration, Stop> {
        let spent = self.since.get_or_insert_with(Instant::now).elapsed();
        self.limit.checked_sub(spent).ok_or_else(|| self.passed())
    }

    pub fn passed(&self) -> Stop {
        let Self { limit, key, .. } = self;
        Stop::new(RejectKind::Timeout, format!("the call ran past its time limit of {limit:?} (`limits.{key}`)"))
    }
}
