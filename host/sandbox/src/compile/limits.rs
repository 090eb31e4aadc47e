//! The memory and the time that compiling one module may take.

use std::env;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wasmill_api::{display_duration, display_size, parse_duration, parse_size};

const MEMORY_VARIABLE: &str = "WASMILL_COMPILE_MEMORY";
const TIME_VARIABLE: &str = "WASMILL_COMPILE_TIME";
const USUAL_MEMORY_BYTES: u64 = 2 << 30;
/// A compiler that was built without optimisation is many times slower.
const USUAL_TIME: Duration = Duration::from_secs(if cfg!(debug_assertions) { 3600 } else { 300 });

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CompileLimits {
    /// Resident or swapped out. Address space would count each thread's stack, and all that an allocator reserves.
    pub memory_bytes: u64,
    /// The processor time of all threads, which depends neither on their number nor on the machine's load.
    pub time: Duration,
}

impl CompileLimits {
    /// They are the machine's, not the job's, so no swap or saved call can raise them.
    pub fn from_environment() -> Result<Self, String> {
        Ok(Self {
            memory_bytes: variable(MEMORY_VARIABLE, parse_size)?.unwrap_or(USUAL_MEMORY_BYTES),
            time: variable(TIME_VARIABLE, parse_duration)?.unwrap_or(USUAL_TIME),
        })
    }

    /// Goes on from the words "the module PATH".
    pub fn memory_passed(&self) -> String {
        passed(&format!("{} of memory", display_size(self.memory_bytes)), MEMORY_VARIABLE)
    }

    /// Likewise.
    pub fn time_passed(&self) -> String {
        passed(&format!("{} of processor time", display_duration(self.time)), TIME_VARIABLE)
    }
}

fn variable<T>(name: &str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
    let value = env::var_os(name).filter(|value| !value.is_empty());
    value.map(|value| parse(&value.to_string_lossy()).map_err(|why| format!("{name}: {why}"))).transpose()
}

fn passed(limit: &str, variable: &str) -> String {
    format!(
        "needs more than the limit of {limit} to compile; divide its largest functions or, if you trust it, raise \
         {variable} in the environment of the process that loads it"
    )
}
