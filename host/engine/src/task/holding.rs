//! How a barrier passes a lookup whose service is slow.
//!
//! A full lookup takes no rows, unless they stand in a barrier's way. Then it takes them all, and holds its
//! sources back until it has room again, so that the queues do not fill anew for each barrier.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;

use parking_lot::Mutex;
use wasmill_api::{Fault, Room};

use super::Task;
use super::node::Node;
use crate::barrier::{Barrier, Want};
use crate::control::{Control, Event};
use crate::lookup::FULL;

/// What one lookup's subtasks share with the tasks that read rows for it.
#[derive(Default)]
pub(super) struct Hold {
    holders: AtomicUsize,
    readers: Mutex<Vec<Waker>>,
}

impl Hold {
    pub fn subscribe(self: &Arc<Self>, reader: &Waker) -> Arc<Self> {
        self.readers.lock().push(reader.clone());
        self.clone()
    }

    pub fn is_on(&self) -> bool {
        self.holders.load(Ordering::Acquire) > 0
    }
}

/// Why a subtask holds its sources back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    Overfull,
    /// Its restored rows may be of a split that another subtask now reads, whose later rows must not pass them.
    Restored,
    /// Those have gone on, and an aligned barrier has yet to part them from the later ones.
    Unsettled,
}

/// One subtask's part in a [`Hold`].
pub(super) struct Holding {
    hold: Arc<Hold>,
    reason: Option<Reason>,
}

impl Holding {
    pub fn new(hold: Arc<Hold>) -> Self {
        Self { hold, reason: None }
    }

    pub fn begin(&mut self, reason: Reason) {
        if self.reason.is_none() {
            self.reason = Some(reason);
            self.hold.holders.fetch_add(1, Ordering::AcqRel);
        }
    }

    pub fn pass(&mut self, barrier: Barrier, control: &Control) {
        if self.reason == Some(Reason::Unsettled) && barrier.overtakes_at.is_none() {
            control.finish_ordering();
            self.end();
        }
    }

    fn end(&mut self) {
        if self.reason.take().is_some() && self.hold.holders.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.hold.readers.lock().iter().for_each(Waker::wake_by_ref);
        }
    }
}

impl Node {
    /// Whether it takes the rows at the front of its queue.
    pub(super) fn room(&mut self, control: &Control) -> Result<Room, Fault> {
        let (room, is_awaited) = (self.operator.room(&mut self.cx)?, self.yielding.holds_up_barrier(control));
        // The end of a bootstrap input goes on only once no row waits.
        let room = if room == Room::Free && self.withholds_loaded() { FULL } else { room };
        match &mut self.holding {
            Some(holding) if is_awaited && room != Room::Free => holding.begin(Reason::Overfull),
            _ => return Ok(room),
        }
        Ok(Room::Free)
    }

    /// Whether all that its task is waiting for is a service's answers.
    pub(super) fn awaits_answers(&self) -> bool {
        let is_holding = self.holding.as_ref().is_some_and(|holding| holding.reason.is_some());
        (is_holding || self.cx.ending) && self.operator.held_watermark().is_some()
    }
}

impl Task {
    /// Whether a later lookup keeps it from reading.
    pub(super) fn is_held(&self) -> bool {
        self.holds.iter().any(|hold| hold.is_on())
    }

    /// Ends the holds that its own lookups no longer need.
    pub(super) fn release_holds(&mut self) -> Result<(), Fault> {
        let mut is_drained = true;
        for node in self.nodes.iter_mut().rev() {
            is_drained &= !node.has_input() && node.operator.held_watermark().is_none();
            let Some(holding) = &mut node.holding else { continue };
            match holding.reason {
                Some(Reason::Overfull) if node.operator.room(&mut node.cx)? == Room::Free => holding.end(),
                Some(Reason::Restored) if is_drained => {
                    holding.reason = Some(Reason::Unsettled);
                    (self.events)(Event::Wants(Want::Barrier));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
