//! How a connector says that it is waiting for a server that does not answer.

use std::sync::Arc;

use parking_lot::Mutex;

/// Why a step's server cannot be used at present, if it cannot. The job's health shows it. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Outage(Arc<Mutex<Option<String>>>);

impl Outage {
    /// An attempt has failed, and another will follow. `reason` names the server, and holds no secret.
    pub fn begin(&self, reason: impl Into<String>) {
        *self.0.lock() = Some(reason.into());
    }

    /// An attempt has succeeded.
    pub fn end(&self) {
        *self.0.lock() = None;
    }

    /// That of the last attempt, if it failed.
    pub fn reason(&self) -> Option<String> {
        self.0.lock().clone()
    }
}
