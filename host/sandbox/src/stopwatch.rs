//! Separates the time in a module's own code from the time at the boundary.
//!
//! A call enters Wasm many times: once to allocate each list of its arguments, once to run, and once
//! to free its result. Reading the clock at every entry would double the cost of a small call, so
//! only the run is timed.

use std::time::{Duration, Instant};

use wasmtime::CallHook;

/// Times one call at a time.
#[derive(Default)]
pub struct Stopwatch {
    phase: Phase,
    total: Duration,
}

#[derive(Clone, Copy, Default)]
enum Phase {
    #[default]
    Idle,
    /// This many entries come before the run.
    Allocating(usize),
    /// `nested` counts the entries that allocate an import's result.
    Running { since: Instant, nested: usize },
    /// In an import whose time is the boundary's.
    Paused,
}

impl Stopwatch {
    /// Prepares for a call whose arguments take this many allocations.
    pub fn arm(&mut self, allocations: usize) {
        self.phase = Phase::Allocating(allocations);
    }

    /// Stops counting until the import that is running returns.
    pub fn pause(&mut self) {
        if let Phase::Running { since, .. } = self.phase {
            self.total += since.elapsed();
            self.phase = Phase::Paused;
        }
    }

    #[inline]
    pub fn observe(&mut self, event: CallHook) {
        match (&mut self.phase, event) {
            (Phase::Allocating(0), CallHook::CallingWasm) | (Phase::Paused, CallHook::ReturningFromHost) => {
                self.phase = Phase::Running { since: Instant::now(), nested: 0 };
            }
            (Phase::Allocating(left), CallHook::CallingWasm) => *left -= 1,
            (Phase::Running { nested, .. }, CallHook::CallingWasm) => *nested += 1,
            (Phase::Running { since, nested: 0 }, CallHook::ReturningFromWasm) => {
                self.total += since.elapsed();
                self.phase = Phase::Idle;
            }
            (Phase::Running { nested, .. }, CallHook::ReturningFromWasm) => *nested -= 1,
            _ => {}
        }
    }

    /// The time counted since this was last asked.
    pub fn take(&mut self) -> Duration {
        std::mem::take(&mut self.total)
    }
}
