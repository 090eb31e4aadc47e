//! One subtask's use of its step's `rate`.

use std::sync::Arc;
use std::time::Duration;

use super::{Cause, PACE_TIME, Throttle};

pub(crate) struct Ration {
    throttle: Arc<Throttle>,
    subtask: usize,
    /// How long it waits for each row, if all the subtasks are busy.
    pub row_time: Duration,
    /// One row has been allowed, and has not come yet.
    has_reserved: bool,
    /// That of the last call at the head of the chain.
    cause: Cause,
    /// By cause, whether the last such call brought rows that the rate held back.
    held_back: [bool; 2],
    /// The head of the chain waits for a reservation.
    pub is_holding_back: bool,
}

impl Ration {
    pub fn new(throttle: Arc<Throttle>, subtask: usize, subtasks: usize) -> Self {
        let row_time = throttle.row_time(subtasks);
        Self {
            throttle,
            subtask,
            row_time,
            has_reserved: false,
            cause: Cause::Rows,
            held_back: [false; 2],
            is_holding_back: false,
        }
    }

    /// As [`Throttle::take`].
    pub fn take(&mut self, wanted: usize, now: Duration) -> Result<usize, Duration> {
        let has_reserved = std::mem::take(&mut self.has_reserved);
        let taken = if has_reserved { Ok(1) } else { self.throttle.take(self.subtask, wanted, now) };
        self.held_back[self.cause as usize] |= has_reserved || taken.is_err();
        taken
    }

    /// Settles up when `used` rows came of the `taken` that were allowed.
    pub fn settle(&self, taken: usize, used: usize) {
        self.throttle.settle(taken, used);
    }

    /// At a rate so low that one row would hold a barrier up, waits for a row's turn before the head of
    /// the chain makes it. An error says until when.
    pub fn reserve(&mut self, cause: Cause, now: Duration) -> Result<(), Duration> {
        let expects_row = self.held_back[cause as usize] && self.row_time > PACE_TIME / 2;
        match (expects_row, self.has_reserved) {
            (true, false) => {
                self.throttle.take(self.subtask, 1, now).inspect_err(|_| self.is_holding_back = true)?;
            }
            (false, true) => self.throttle.settle(1, 0),
            _ => {}
        }
        (self.has_reserved, self.is_holding_back) = (expects_row, false);
        Ok(())
    }

    /// The head of the chain makes a call.
    pub fn begin_call(&mut self, cause: Cause) {
        (self.cause, self.held_back[cause as usize]) = (cause, false);
    }
}
