//! Wakes a task's sender.

use std::sync::Arc;
use std::task::Wake;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(super) struct Wakeup {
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
        struct Closing<'a>(&'a Wakeup);
        impl Drop for Closing<'_> {
            fn drop(&mut self) {
                self.0.state.lock().1 = true;
                self.0.notify();
            }
        }
        Closing(self)
    }

    /// Returns whether the task still runs.
    pub fn wait(&self, limit: Duration) -> bool {
        let mut state = self.state.lock();
        self.woken.wait_while_for(&mut state, |(is_woken, _)| !*is_woken, limit);
        state.0 = false;
        !state.1
    }
}
