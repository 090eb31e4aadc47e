//! Stands in for the thread pool. A task gets a turn only if it was woken or its alarm is due.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};
use std::time::Duration;

use fastrand::Rng;
use wasmill_api::{Clock, Fault};
use wasmill_engine::control::Events;
use wasmill_engine::run::Executor;
use wasmill_engine::task::{Task, Turn};

use super::World;

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

struct Seat {
    task: Option<Task>,
    woken: Arc<Woken>,
    alarm: Option<Duration>,
    /// Its share of the turns. Uneven shares let some tasks run far ahead of others.
    weight: u32,
}

pub struct Scheduler {
    rng: Rng,
    seats: Vec<Seat>,
    /// These tasks get no turns, as if each were blocked in a call.
    pub stalled: Range<usize>,
    /// Every task has the same share.
    pub is_even: bool,
}

impl Executor for Scheduler {
    fn prepare(&mut self, tasks: usize) -> Vec<Waker> {
        let woken = || Arc::new(Woken(AtomicBool::new(true)));
        let doublings = if self.is_even { 1 } else { 6 };
        let seat = |_| Seat { task: None, woken: woken(), alarm: None, weight: 1 << self.rng.u32(0..doublings) };
        self.seats = (0..tasks).map(seat).collect();
        self.seats.iter().map(|seat| seat.woken.clone().into()).collect()
    }

    fn start(&mut self, tasks: Vec<Task>, _events: &Events) -> Result<(), Fault> {
        self.seats.iter_mut().zip(tasks).for_each(|(seat, task)| seat.task = Some(task));
        Ok(())
    }

    fn halt(&mut self) {
        self.seats.clear();
    }
}

impl Scheduler {
    pub fn new(rng: Rng) -> Self {
        Self { rng, seats: Vec::new(), stalled: 0..0, is_even: false }
    }

    /// Gives one task a turn, and returns false if none is owed one.
    pub fn turn(&mut self, world: &World) -> bool {
        let now = world.elapsed();
        let (mut chosen, mut total) = (None, 0);
        for (index, seat) in self.seats.iter().enumerate() {
            let is_owed = seat.woken.0.load(Relaxed) || seat.alarm.is_some_and(|alarm| alarm <= now);
            if is_owed && seat.task.is_some() && !self.stalled.contains(&index) {
                total += seat.weight;
                if self.rng.u32(..total) < seat.weight {
                    chosen = Some(index);
                }
            }
        }
        let Some(index) = chosen else { return false };
        world.record(index);
        let seat = &mut self.seats[index];
        seat.woken.0.store(false, Relaxed);
        seat.alarm = None;
        match seat.task.as_mut().expect("only seated tasks are chosen").turn() {
            Turn::Again => seat.woken.0.store(true, Relaxed),
            Turn::Wait(alarm) => seat.alarm = alarm,
            Turn::Halted => seat.task = None,
        }
        true
    }

    pub fn next_alarm(&self) -> Option<Duration> {
        let running = self.seats.iter().enumerate().filter(|(index, _)| !self.stalled.contains(index));
        running.filter_map(|(_, seat)| seat.alarm).min()
    }
}
