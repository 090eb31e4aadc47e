//! What the engine asks of a service in which rows are looked up.
//!
//! A lookup only makes single attempts. The engine keeps rows in order, asks equal keys once, caches and retries.

use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use arrow_array::ArrayRef;
use parking_lot::Mutex;

use crate::{Batch, Fault};

/// One lookup step, shared by its subtasks.
pub trait Lookup: Send + Sync {
    /// Asks once for some distinct keys, and returns without waiting. Requests go out in the order of these calls, no
    /// more at once than [`crate::LookupStep::concurrency`], and one whose reply is no longer wanted is left out.
    fn ask(&self, keys: Batch, reply: Reply);

    /// The job has finished or stopped.
    fn ended(&self) {}
}

/// What one attempt has come to.
pub type Answer = Result<Found, Unanswered>;

/// What a service knows of some keys.
#[derive(Clone, Debug, Default)]
pub struct Found {
    /// Those of [`crate::LookupConfig::columns`], with a value for each key. An unknown or refused key has nulls.
    pub columns: Vec<ArrayRef>,
    /// The places of the keys whose rows go to `errors`, each with the cause.
    pub refused: Vec<(usize, String)>,
}

/// Why an attempt has no result. No text holds a secret.
#[derive(Clone, Debug)]
pub enum Unanswered {
    /// Some key is at fault. Several are asked for again in halves, and the rows of a single one go to `errors`.
    Refused(String),
    /// The service has broken on this request, which may be its own fault or a key's.
    Broke(String),
    /// The service is away or busy, so the job waits.
    Away {
        /// What happened.
        reason: String,
        /// How long the service has asked to be left alone, within reason.
        retry_after: Option<Duration>,
    },
    /// No key could be answered until a person acts.
    Fault(Fault),
}

/// Where the answers to one subtask's requests arrive.
pub struct Replies {
    arrived: Mutex<Vec<(u64, Answer)>>,
    waker: Waker,
}

impl Replies {
    /// `waker` is woken by each.
    pub fn new(waker: Waker) -> Arc<Self> {
        Arc::new(Self { arrived: Mutex::default(), waker })
    }

    /// For the request with this number.
    pub fn reply(self: &Arc<Self>, request: u64) -> Reply {
        Reply { replies: Arc::downgrade(self), request }
    }

    /// Whether any has arrived since the last were taken.
    pub fn has_any(&self) -> bool {
        !self.arrived.lock().is_empty()
    }

    /// Those that have arrived, each with its request's number.
    pub fn take(&self) -> Vec<(u64, Answer)> {
        std::mem::take(&mut self.arrived.lock())
    }
}

/// Takes one request's answer, from any thread. One that is dropped instead counts as a failed attempt.
pub struct Reply {
    replies: Weak<Replies>,
    request: u64,
}

impl Reply {
    /// Whether its subtask still runs.
    pub fn is_wanted(&self) -> bool {
        self.replies.strong_count() > 0
    }

    /// Hands the answer over.
    pub fn send(mut self, answer: Answer) {
        self.deliver(|| answer);
    }

    fn deliver(&mut self, answer: impl FnOnce() -> Answer) {
        if let Some(replies) = std::mem::take(&mut self.replies).upgrade() {
            replies.arrived.lock().push((self.request, answer()));
            replies.waker.wake_by_ref();
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        self.deliver(|| Err(Unanswered::Away { reason: "the request was given up".into(), retry_after: None }));
    }
}
