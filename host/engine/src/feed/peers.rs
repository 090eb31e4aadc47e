//! How far each source subtask has got in event time, for other sources that must not run ahead of it.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::task::Waker;

use parking_lot::Mutex;

use crate::latch::Latch;

/// A join's source may be this many rows ahead, and up to twice that, so that both sides can read at once.
const SLACK_ROWS: usize = 1 << 15;

/// The end of a source that another comes after.
pub(crate) struct Finish {
    /// Opens when every subtask has ended.
    pub latch: Arc<Latch>,
    /// From there the later source's time moves on, if it is idle from the start.
    pub greatest_time: AtomicI64,
}

/// What one source subtask shows to those that wait for it.
pub(crate) struct Beacon(Mutex<Shown>);

struct Shown {
    /// Its slowest split's watermark. Absent while it is idle, has ended or waits to start.
    watermark: Option<i64>,
    /// It has rows to read.
    is_busy: bool,
    /// Each with the watermark that it waits for.
    waiting: Vec<(i64, Waker)>,
}

impl Default for Beacon {
    fn default() -> Self {
        Self(Mutex::new(Shown { watermark: Some(i64::MIN), is_busy: true, waiting: Vec::new() }))
    }
}

impl Beacon {
    /// If it is short of `needed`, `waker` is woken once that may have changed.
    fn is_behind(&self, needed: i64, only_if_busy: bool, waker: &Waker) -> bool {
        let mut shown = self.0.lock();
        let is_behind = shown.watermark.is_some_and(|own| own < needed) && (shown.is_busy || !only_if_busy);
        if is_behind {
            match shown.waiting.iter_mut().find(|(_, known)| known.will_wake(waker)) {
                Some((least, _)) => *least = needed.min(*least),
                None => shown.waiting.push((needed, waker.clone())),
            }
        }
        is_behind
    }
}

/// One source subtask's view of the other sources.
#[derive(Default)]
pub(crate) struct Peers {
    /// Present if another source waits for this one.
    own: Option<Arc<Beacon>>,
    /// The sources with `max-drift` that it meets, if it has that too.
    drifting: Vec<Arc<Beacon>>,
    /// The sources on the other side of its joins.
    joined: Vec<Arc<Beacon>>,
    /// Its watermarks at the last two marks, the older first, and the rows since the last.
    trail: Option<[i64; 2]>,
    rows: usize,
}

impl Peers {
    pub fn new(own: Option<Arc<Beacon>>, drifting: Vec<Arc<Beacon>>, joined: Vec<Arc<Beacon>>) -> Self {
        Self { own, drifting, joined, ..Self::default() }
    }

    pub(super) fn show(&self, watermark: Option<i64>, is_busy: bool) {
        let Some(beacon) = &self.own else { return };
        let mut shown = beacon.0.lock();
        let has_run_dry = shown.is_busy && !is_busy;
        (shown.watermark, shown.is_busy) = (watermark, is_busy);
        let is_over = |(needed, _): &mut (i64, Waker)| has_run_dry || watermark.is_none_or(|own| own >= *needed);
        shown.waiting.extract_if(.., is_over).for_each(|(_, waker)| waker.wake());
    }

    /// Notes that it has read `rows` more rows.
    pub(super) fn note(&mut self, rows: usize, watermark: i64) {
        self.rows += rows;
        if self.rows >= SLACK_ROWS {
            (self.trail, self.rows) = (Some([self.trail.map_or(i64::MIN, |[_, last]| last), watermark]), 0);
        }
    }

    /// Whether a source with `max-drift` has yet to reach `needed`.
    pub(super) fn are_short_of(&self, needed: i64, waker: &Waker) -> bool {
        self.drifting.iter().any(|peer| peer.is_behind(needed, false, waker))
    }

    /// Whether a join's other side must catch up first. A quiet one holds nothing up, so no join can stall a source.
    pub(super) fn hold_back(&self, waker: &Waker) -> bool {
        self.trail.is_some_and(|[earlier, _]| self.joined.iter().any(|peer| peer.is_behind(earlier, true, waker)))
    }
}
