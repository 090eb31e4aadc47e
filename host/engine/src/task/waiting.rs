//! What a task waits for between its turns, and where that time is put down.

use std::time::Duration;

use super::{Head, Task};
use crate::feed::{Hindrance, set_alarm};
use crate::metrics::{Doing, Phase};

/// A wait is put down to its step only when it ends.
const LONGEST_UNCOUNTED_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(super) enum Wait {
    /// For a source's server.
    Fetch,
    /// For the server of the sink or lookup that is this node.
    Server(usize),
    Other,
}

impl Task {
    pub(super) fn begin_wait(&mut self, now: Duration, alarm: &mut Option<Duration>) {
        let hindrance = if let Head::Source(source) = &self.head { source.feed.hindrance() } else { None };
        let lookup = self.nodes.iter().rposition(|node| node.awaits_answers());
        let (doing, wait) = match (self.nodes.iter().rposition(|node| node.has_input()), hindrance) {
            _ if !self.credit.is_available() => (Doing::Backpressured, Wait::Other),
            (Some(index), _) if self.nodes[index].is_full => (Doing::Busy, Wait::Server(index)),
            (None, _) if let Some(index) = lookup => (Doing::Busy, Wait::Server(index)),
            (None, _) if self.is_held() => (Doing::Backpressured, Wait::Other),
            (Some(_), _) | (_, Some(Hindrance::Rate)) => (Doing::Throttled, Wait::Other),
            (_, Some(Hindrance::Fetch)) => (Doing::Busy, Wait::Fetch),
            _ if self.nodes.iter().flat_map(|node| &node.ration).any(|it| it.is_holding_back) => {
                (Doing::Throttled, Wait::Other)
            }
            _ => (Doing::Idle, Wait::Other),
        };
        if matches!(wait, Wait::Server(_)) {
            set_alarm(alarm, now + LONGEST_UNCOUNTED_WAIT);
        }
        self.presence.turn_to(doing, now);
        self.wait = Some(wait);
    }

    pub(super) fn end_wait(&mut self, now: Duration) {
        let Some(wait) = self.wait.take() else { return };
        let lasted = self.presence.turn_to(Doing::Busy, now);
        match (wait, &self.head) {
            (Wait::Server(index), _) => {
                let cx = &self.nodes[index].cx;
                cx.own.spend(if cx.step.lookup().is_some() { Phase::Source } else { Phase::Sink }, lasted);
            }
            (Wait::Fetch, Head::Source(source)) => source.cx.own.spend(Phase::Source, lasted),
            _ => {}
        }
    }
}
