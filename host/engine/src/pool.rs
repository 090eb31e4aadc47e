//! Runs any number of cooperative tasks on a fixed number of plain threads.

use std::collections::{BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use wasmill_api::{Clock, Fault, Helpers};

use crate::control::{Event, Events};
use crate::task::{Task, Turn};

/// Guests run on these stacks too.
pub(crate) const STACK_BYTES: usize = 8 << 20;

/// The threads of one start of a job. Dropping it ends them, once each has finished its turn.
pub struct Pool {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    schedule: Mutex<Schedule>,
    work_arrived: Condvar,
    /// Set from a wake until the task's next turn starts, so that further wakes take no lock.
    woken: Vec<AtomicBool>,
    clock: Arc<dyn Clock>,
    helpers: Helpers,
}

#[derive(Default)]
struct Schedule {
    runnable: VecDeque<(usize, Task)>,
    /// Each waiting task, with its entry in `alarms` if it has one.
    waiting: Vec<Option<(Task, Option<Duration>)>>,
    alarms: BTreeSet<(Duration, usize)>,
    closing: bool,
}

impl Schedule {
    /// Returns whether the task was waiting.
    fn resume(&mut self, index: usize) -> bool {
        let Some((task, alarm)) = self.waiting[index].take() else { return false };
        if let Some(alarm) = alarm {
            self.alarms.remove(&(alarm, index));
        }
        self.runnable.push_back((index, task));
        true
    }
}

struct TaskWaker(Arc<Shared>, usize);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let Self(shared, index) = &**self;
        if !shared.woken[*index].swap(true, Ordering::AcqRel) && shared.schedule.lock().resume(*index) {
            shared.work_arrived.notify_one();
        }
    }
}

impl Pool {
    /// A pool for this many tasks, with no threads yet.
    pub fn new(tasks: usize, clock: Arc<dyn Clock>, helpers: Helpers) -> Self {
        let shared = Arc::new(Shared {
            schedule: Mutex::new(Schedule { waiting: (0..tasks).map(|_| None).collect(), ..Schedule::default() }),
            work_arrived: Condvar::new(),
            woken: (0..tasks).map(|_| AtomicBool::new(false)).collect(),
            clock,
            helpers,
        });
        Self { shared, threads: Vec::new() }
    }

    /// For each task, what gets it another turn.
    pub fn wakers(&self) -> Vec<Waker> {
        (0..self.shared.woken.len()).map(|index| Arc::new(TaskWaker(self.shared.clone(), index)).into()).collect()
    }

    /// Runs the tasks on at most `workers` threads. A panic in one is reported as its failure.
    pub fn start(&mut self, tasks: Vec<Task>, workers: usize, events: &Events) -> Result<(), Fault> {
        let workers = workers.min(tasks.len());
        self.shared.schedule.lock().runnable.extend(tasks.into_iter().enumerate());
        for number in 0..workers {
            let (shared, events) = (self.shared.clone(), events.clone());
            let builder = std::thread::Builder::new().name(format!("worker-{number}")).stack_size(STACK_BYTES);
            let thread = builder.spawn(move || work(&shared, &events));
            self.threads.push(thread.map_err(|error| Fault::io("cannot start a worker thread", &error))?);
        }
        Ok(())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.schedule.lock().closing = true;
        self.shared.work_arrived.notify_all();
        for thread in self.threads.drain(..) {
            // A worker catches its tasks' panics, and has none of its own to pass on.
            let _ = thread.join();
        }
        // Tasks hold wakers, which hold the schedule; and dropping a task may wake another.
        let mut schedule = self.shared.schedule.lock();
        let waiting: Vec<_> = schedule.waiting.iter_mut().filter_map(Option::take).collect();
        let runnable = std::mem::take(&mut schedule.runnable);
        drop(schedule);
        drop((waiting, runnable));
    }
}

fn work(shared: &Shared, events: &Events) {
    let mut schedule = shared.schedule.lock();
    while !schedule.closing {
        let now = shared.clock.elapsed();
        while let Some(&(_, index)) = schedule.alarms.first().filter(|(alarm, _)| *alarm <= now) {
            schedule.resume(index);
        }
        let Some((index, mut task)) = schedule.runnable.pop_front() else {
            match schedule.alarms.first().map(|&(alarm, _)| alarm - now) {
                Some(wait) => drop(shared.work_arrived.wait_for(&mut schedule, wait)),
                None => shared.work_arrived.wait(&mut schedule),
            }
            continue;
        };
        if !schedule.runnable.is_empty() {
            shared.work_arrived.notify_one();
        }
        let turn = MutexGuard::unlocked(&mut schedule, || {
            shared.woken[index].swap(false, Ordering::AcqRel);
            shared.helpers.while_busy(|| catch_unwind(AssertUnwindSafe(|| task.turn()))).unwrap_or_else(|_| {
                events(Event::Failed(Fault::lasting("a task panicked; this is a bug in wasmill")));
                Turn::Halted
            })
        });
        match turn {
            Turn::Wait(alarm) if !shared.woken[index].load(Ordering::Acquire) => {
                schedule.waiting[index] = Some((task, alarm));
                if let Some(alarm) = alarm {
                    schedule.alarms.insert((alarm, index));
                    // This thread may be busy with another task by then.
                    if !schedule.runnable.is_empty() {
                        shared.work_arrived.notify_one();
                    }
                }
            }
            Turn::Wait(_) | Turn::Again => schedule.runnable.push_back((index, task)),
            Turn::Halted => MutexGuard::unlocked(&mut schedule, || drop(task)),
        }
    }
}
