//! What may be asked of a running job, and the answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, TryRecvError};
use std::time::Duration;

use wasmill_api::Fault;
use wasmill_plan::StepId;

use crate::job::JobGraph;
use crate::revision::{Switch, Tap};

/// A change to a running job. A job takes one at a time, and refuses others meanwhile.
#[expect(clippy::large_enum_variant, reason = "a job holds one request at a time")]
pub enum Request {
    /// Complete an aligned checkpoint now.
    Checkpoint,
    /// Go over to another job at one barrier. It is answered when that checkpoint is complete.
    Swap(Switch),
    /// Stop at a checkpoint, and resume from it as `job`, whose parallelism may differ.
    Rescale(Box<JobGraph>),
    /// End a probation as if the new module had failed.
    Rewind,
    /// Show `tap` all that reaches `step` after a barrier. It is answered when that checkpoint is complete.
    Tap {
        /// Whose input.
        step: StepId,
        /// Who sees it.
        tap: Arc<dyn Tap>,
    },
    /// End the input here, fire all windows and timers, and finish for good. It is answered once a
    /// checkpoint holds it, after which every start goes on with it.
    Drain,
}

/// A request that took effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Applied {
    /// The checkpoint that records it.
    pub checkpoint: u64,
    /// For a swap, the longest that any subtask held rows up to seal its state and change over. For
    /// a rescale, the time from the last barrier until the new tasks ran.
    pub pause: Duration,
}

/// The answer to one request. A [`wasmill_api::FaultKind::Refused`] one changed nothing.
pub struct Ticket(Receiver<Result<Applied, Fault>>);

impl Ticket {
    /// Blocks until there is an answer.
    pub fn wait(self) -> Result<Applied, Fault> {
        self.0.recv().unwrap_or_else(|_| Err(unanswered()))
    }

    /// The answer, if there is one yet.
    pub fn poll(&self) -> Option<Result<Applied, Fault>> {
        match self.0.try_recv() {
            Ok(answer) => Some(answer),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => Some(Err(unanswered())),
        }
    }
}

/// The other end of a [`Ticket`]. While it exists the job takes no other request.
pub(super) struct Answer {
    sender: Sender<Result<Applied, Fault>>,
    _turn: Reservation,
}

struct Reservation(Arc<AtomicBool>);

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Release);
    }
}

impl Answer {
    /// Absent while `busy` says that another exists, in which case the ticket is refused.
    pub fn open(busy: &Arc<AtomicBool>) -> (Option<Self>, Ticket) {
        let (sender, receiver) = std::sync::mpsc::channel();
        if busy.swap(true, Ordering::AcqRel) {
            _ = sender.send(Err(Fault::refused("the job is busy with another request; try again")));
            return (None, Ticket(receiver));
        }
        (Some(Self { sender, _turn: Reservation(busy.clone()) }), Ticket(receiver))
    }

    pub fn give(self, answer: Result<Applied, Fault>) {
        // The asker may make its next request as soon as it has this answer, and may have gone.
        drop(self._turn);
        _ = self.sender.send(answer);
    }
}

fn unanswered() -> Fault {
    Fault::lasting("the job ended before it could answer")
}
