//! Wakes a task's sender, or the thread that follows a topic.

use std::sync::Arc;
use std::task::Wake;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(crate) struct Wakeup {
    /// Whether it was woken, and whether the task has ended.
    state: Mutex<(bool, bool)>,
    woken: Condvar,
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.notify();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.notify();
    }
}

impl Wakeup {
    pub fn notify(&self) {
        self.state.lock().0 = true;
        self.woken.notify_one();
    }

    /// Ends the sender, even if the task panics.
    pub fn close_on_drop(&self) -> impl Drop {
        scopeguard::guard(self, |wakeup| {
            wakeup.state.lock().1 = true;
            wakeup.notify();
        })
    }

    /// Returns whether the task still runs.
    pub fn wait(&self, limit: Duration) -> bool {
        let mut state = self.state.lock();
        self.woken.wait_while_for(&mut state, |(is_woken, _)| !*is_woken, limit);
        state.0 = false;
        !state.1
    }
}
