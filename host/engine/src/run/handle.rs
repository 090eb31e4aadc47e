//! Watches and stops a run from other threads.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// What a run has done so far, over all its restarts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    /// Checkpoints that completed.
    pub checkpoints_completed: u64,
    /// Checkpoints that timed out or could not be written.
    pub checkpoints_failed: u64,
    /// The number of the last one that completed.
    pub last_checkpoint: Option<u64>,
    /// From its barrier to its commit.
    pub last_duration: Duration,
    /// What was written for it: changes, compaction and manifest.
    pub last_bytes: u64,
    /// All that was written to the checkpoints' storage, modules included.
    pub bytes_written: u64,
    /// Restarts after passing faults.
    pub restarts: u64,
    /// The last restore, if there was one.
    pub restored: Option<Restored>,
}

/// One restore.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Restored {
    /// The checkpoint's number.
    pub checkpoint: u64,
    /// The entries in all its stores.
    pub entries: u64,
    /// How long it took to read, check and index them.
    pub duration: Duration,
}

/// A handle on one run. Its clones share everything.
#[derive(Clone, Default)]
pub struct RunHandle(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    woken: Condvar,
}

#[derive(Default)]
struct State {
    figures: Figures,
    stopping: bool,
    has_news: bool,
}

impl RunHandle {
    /// Asks the run to stop at a checkpoint, and returns at once.
    pub fn stop(&self) {
        self.0.state.lock().stopping = true;
        self.wake();
    }

    /// Whether it has been asked to.
    pub fn is_stopping(&self) -> bool {
        self.0.state.lock().stopping
    }

    /// The figures of this moment.
    pub fn figures(&self) -> Figures {
        self.0.state.lock().figures
    }

    pub(crate) fn record(&self, change: impl FnOnce(&mut Figures)) {
        change(&mut self.0.state.lock().figures);
    }

    pub(super) fn wake(&self) {
        self.0.state.lock().has_news = true;
        self.0.woken.notify_one();
    }

    /// Blocks until there has been a wake since the last wait, or for at most `limit`.
    pub(super) fn wait(&self, limit: Option<Duration>) {
        let mut state = self.0.state.lock();
        match limit {
            _ if state.has_news => {}
            Some(limit) => drop(self.0.woken.wait_for(&mut state, limit)),
            None => self.0.woken.wait(&mut state),
        }
        state.has_news = false;
    }
}
