//! What the subtasks of one source share: which split is whose, and how far each has got.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use wasmill_api::{Fault, Source, SplitChange, SplitState};

/// How far the whole source has got in event time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Standing {
    /// The least watermark of any split that is being read or waiting, and not idle.
    pub slowest: Option<i64>,
    /// The greatest watermark that any split has had.
    pub furthest: i64,
}

/// What a subtask is to do with a split. All of one split's go to one subtask, whose barriers put them in order.
pub(super) enum Dealt {
    Split(SplitState),
    Reopen(String),
    Forget(String),
}

#[derive(Default)]
struct Seat {
    dealt: Vec<Dealt>,
    /// The least watermark of the subtask's splits that count.
    slowest: Option<i64>,
    /// Wakes the subtask once the source's slowest split has reached this watermark.
    waiting: Option<(i64, Waker)>,
}

struct Inner {
    /// Each split's subtask.
    known: BTreeMap<String, usize>,
    dealt: usize,
    seats: Vec<Seat>,
    next_look: Duration,
    furthest: i64,
}

impl Inner {
    /// Splits go round the subtasks in the order in which they became known, unless one has its `seat`.
    fn deal(&mut self, split: SplitState, seat: Option<usize>) {
        if !self.known.contains_key(&split.name) {
            let seat = seat.unwrap_or(self.dealt % self.seats.len());
            self.dealt += 1;
            self.known.insert(split.name.clone(), seat);
            self.give(seat, !split.finished, Dealt::Split(split));
        }
    }

    fn give(&mut self, seat: usize, holds_time: bool, dealt: Dealt) {
        if holds_time {
            self.seats[seat].slowest = Some(i64::MIN);
        }
        self.seats[seat].dealt.push(dealt);
    }

    fn change(&mut self, change: SplitChange) {
        match change {
            SplitChange::Add { name, beside } => {
                let seat = beside.and_then(|other| self.known.get(&other).copied());
                self.deal(unread(name), seat);
            }
            SplitChange::Reopen(name) => {
                if let Some(&seat) = self.known.get(&name) {
                    self.give(seat, true, Dealt::Reopen(name));
                }
            }
            SplitChange::Forget(name) => {
                if let Some(seat) = self.known.remove(&name) {
                    self.give(seat, false, Dealt::Forget(name));
                }
            }
        }
    }
}

/// One source step's splits.
pub(crate) struct Board {
    pub(super) source: Arc<dyn Source>,
    inner: Mutex<Inner>,
}

impl Board {
    /// Deals the splits that exist now, each at its restored position.
    pub fn new(source: Arc<dyn Source>, parallelism: usize, restored: Vec<SplitState>) -> Result<Self, Fault> {
        let known: Vec<&str> = restored.iter().map(|split| split.name.as_str()).collect();
        let names = source.splits(parallelism, &known)?;
        let mut restored: BTreeMap<_, _> = restored.into_iter().map(|split| (split.name.clone(), split)).collect();
        let seats = (0..parallelism).map(|_| Seat::default()).collect();
        let mut inner =
            Inner { known: BTreeMap::new(), dealt: 0, seats, next_look: Duration::ZERO, furthest: i64::MIN };
        for name in names {
            let split = restored.remove(&name).unwrap_or_else(|| unread(name));
            if let Some(position) = split.position.as_ref().filter(|_| split.finished) {
                source.check_finished(&split.name, position)?;
            }
            inner.deal(split, None);
        }
        // One that was begun and is now gone fails when it is opened, since its other rows would be lost.
        for split in restored.into_values().filter(|split| split.finished || split.position.is_some()) {
            inner.deal(split, None);
        }
        Ok(Self { source, inner: Mutex::new(inner) })
    }

    /// Lists the splits again if it is time to, and returns when it next will be.
    pub(super) fn look(&self, now: Duration, interval: Duration) -> Result<Duration, Fault> {
        let mut inner = self.inner.lock();
        if now >= inner.next_look {
            inner.next_look = now + interval;
            let changes = match self.source.changes()? {
                Some(changes) => changes,
                None => {
                    let known: Vec<&str> = inner.known.keys().map(String::as_str).collect();
                    let listed = self.source.splits(inner.seats.len(), &known)?;
                    listed.into_iter().map(|name| SplitChange::Add { name, beside: None }).collect()
                }
            };
            changes.into_iter().for_each(|change| inner.change(change));
        }
        Ok(inner.next_look)
    }

    /// The splits dealt to a subtask since it last asked.
    pub(super) fn collect(&self, subtask: usize) -> Vec<Dealt> {
        std::mem::take(&mut self.inner.lock().seats[subtask].dealt)
    }

    /// Records how far a subtask has got. With `wait`, its waker is woken when the slowest reaches the watermark.
    pub(super) fn report(&self, subtask: usize, own: Standing, wait: Option<(i64, &Waker)>) -> Standing {
        let mut inner = self.inner.lock();
        inner.furthest = inner.furthest.max(own.furthest);
        let seat = &mut inner.seats[subtask];
        seat.slowest = if seat.dealt.is_empty() { own.slowest } else { Some(i64::MIN) };
        seat.waiting = wait.map(|(watermark, waker)| (watermark, waker.clone()));
        let slowest = inner.seats.iter().filter_map(|seat| seat.slowest).min();
        let reached = slowest.unwrap_or(inner.furthest);
        for seat in &mut inner.seats {
            if let Some((_, waker)) = seat.waiting.take_if(|(wanted, _)| *wanted <= reached) {
                waker.wake();
            }
        }
        Standing { slowest, furthest: inner.furthest }
    }
}

fn unread(name: String) -> SplitState {
    SplitState { name, position: None, finished: false, greatest_time: i64::MIN }
}
