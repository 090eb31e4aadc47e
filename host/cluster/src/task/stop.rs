//! How a worker ends one of its tasks.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use wasmill_api::Fault;
use wasmill_engine::run::RunHandle;

#[derive(Default)]
pub(crate) struct StopSignal {
    state: Mutex<StopState>,
    raised: Condvar,
}

#[derive(Default)]
struct StopState {
    is_ending: bool,
    is_lost: bool,
    running: Option<RunHandle>,
}

impl StopSignal {
    /// Has it stop at a commit.
    pub fn stop(&self) {
        let mut state = self.state.lock();
        state.is_ending = true;
        state.running.iter().for_each(RunHandle::stop);
        self.raised.notify_all();
    }

    /// Has it stop without one.
    pub fn abort(&self) {
        self.state.lock().is_lost = true;
        self.state.lock().running.iter().for_each(|running| running.abort(lost()));
        self.stop();
    }

    pub fn is_ending(&self) -> bool {
        self.state.lock().is_ending
    }

    pub fn check(&self) -> Result<(), Fault> {
        if self.state.lock().is_lost { Err(lost()) } else { Ok(()) }
    }

    /// Returns whether the run may begin.
    pub fn attach(&self, run: &RunHandle) -> bool {
        let mut state = self.state.lock();
        state.running = Some(run.clone());
        !state.is_ending
    }

    /// Returns whether it is to go on.
    pub fn rest(&self, time: Duration) -> bool {
        let mut state = self.state.lock();
        self.raised.wait_while_until(&mut state, |state| !state.is_ending, Instant::now() + time);
        !state.is_ending
    }
}

fn lost() -> Fault {
    Fault::passing("the task is no longer this worker's")
}
