//! Sizes the calls at the head of a chain by what their output costs further on.
//!
//! A barrier cannot overtake within a chain, and a send cannot be refused. So a slow step or a `rate`
//! in the chain, or a slow task after it, must be given little at a time.

use std::time::Duration;

use super::Slicer;

/// How long one call's output should take to leave the chain.
pub(crate) const PACE_TIME: Duration = Duration::from_millis(20);
/// A batch may keep the next task busy for this many times as long, so that a shuffle among many
/// tasks still has large ones.
const EXCHANGE_LEEWAY: u32 = 4;

/// What a call at the head works on. A window gives nothing for rows and much for timers, so they are sized apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    Rows,
    Timers,
}

pub(crate) struct Pace {
    /// By cause.
    slicers: [Slicer; 2],
    /// The last call and its size, while its output is on its way.
    call: Option<(Cause, usize)>,
    cost: Duration,
    timers_give_rows: bool,
}

impl Pace {
    pub fn new(first_rows: usize, batch_rows: usize) -> Self {
        let slicers = [(); 2].map(|()| Slicer::aiming_at(PACE_TIME, first_rows, batch_rows));
        Self { slicers, call: None, cost: Duration::ZERO, timers_give_rows: false }
    }

    /// The most rows or timers for the next call. The output of the last has left the chain.
    pub fn next_size(&mut self, cause: Cause) -> usize {
        let cost = std::mem::take(&mut self.cost);
        if let Some((cause, size)) = self.call.take() {
            self.slicers[cause as usize].record(size, cost);
        }
        self.slicers[cause as usize].rows()
    }

    pub fn took_rows(&mut self, rows: usize) {
        self.call = (rows > 0).then_some((Cause::Rows, rows));
    }

    /// A call gave `rows` rows for up to `size` timers, and for that many if `is_full`.
    pub fn fired(&mut self, size: usize, is_full: bool, rows: usize) {
        // Clearing away old windows says nothing about what firing the next will cost.
        let tells = rows > 0 || (is_full && !self.timers_give_rows);
        self.timers_give_rows |= rows > 0;
        self.call = tells.then_some((Cause::Timers, if is_full { size } else { rows.min(size) }));
    }

    /// A later step of the chain has needed this long.
    pub fn spend(&mut self, time: Duration) {
        self.cost = self.cost.saturating_add(time);
    }

    /// Another task will need this long.
    pub fn spend_elsewhere(&mut self, time: Duration) {
        self.spend(time / EXCHANGE_LEEWAY);
    }
}
