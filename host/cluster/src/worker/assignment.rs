//! The tasks that a worker has been given, each on a thread of its own.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use itertools::Itertools;
use parking_lot::Mutex;
use wasmill_api::Fault;

use crate::context::WorkerContext;
use crate::group::{Member, RebalanceListener};
use crate::task::stop::StopSignal;
use crate::task::{self, Tenure};

/// A task that takes longer over its last commit is left behind, for its next owner to fence.
pub(super) const STOP_TIME: Duration = Duration::from_secs(30);

struct Running {
    signal: Arc<StopSignal>,
    thread: JoinHandle<()>,
}

pub(super) struct Assignment {
    cx: Arc<WorkerContext>,
    running: Mutex<BTreeMap<usize, Running>>,
}

impl Assignment {
    pub fn new(cx: Arc<WorkerContext>) -> Self {
        Self { cx, running: Mutex::default() }
    }

    pub fn stop_all(&self) {
        stop(std::mem::take(&mut *self.running.lock()).into_values().collect());
    }

    fn start(&self, number: usize, member: &Member) -> Result<Running, Fault> {
        let (task, signal) = (self.cx.tasks[number].clone(), Arc::<StopSignal>::default());
        let tenure = Tenure { cx: self.cx.clone(), task, member: member.clone(), signal: signal.clone() };
        let thread = crate::spawn("task", move || {
            let panicked = |_| Err(Fault::lasting("a task panicked; this is a bug in wasmill"));
            if let Err(fault) = catch_unwind(AssertUnwindSafe(|| task::run(&tenure))).unwrap_or_else(panicked) {
                tenure.cx.fail(fault);
            }
        })?;
        Ok(Running { signal, thread })
    }

    fn names(&self, numbers: impl Iterator<Item = usize>) -> String {
        numbers.map(|number| &self.cx.tasks[number]).join(", ")
    }
}

impl RebalanceListener for Assignment {
    fn assigned(&self, tasks: &[usize], member: &Member) {
        self.cx.has_joined.store(true, Ordering::Relaxed);
        // Partitions that someone has added stand for nothing.
        let tasks = tasks.iter().copied().filter(|&number| number < self.cx.tasks.len());
        let is_ending = self.cx.has_ended.load(Ordering::Relaxed) || self.cx.ending() != Ok(None);
        if is_ending || tasks.clone().next().is_none() {
            return;
        }
        tracing::info!("taking {}", self.names(tasks.clone()));
        for number in tasks {
            match self.start(number, member) {
                Ok(running) => self.running.lock().insert(number, running).iter().for_each(|old| old.signal.abort()),
                Err(fault) => self.cx.fail(fault),
            }
        }
    }

    fn revoked(&self, tasks: &[usize], is_lost: bool) {
        let taken = |number: &usize| Some((*number, self.running.lock().remove(number)?));
        let (numbers, running): (Vec<usize>, Vec<Running>) = tasks.iter().filter_map(taken).unzip();
        match is_lost {
            _ if running.is_empty() => {}
            true => {
                running.iter().for_each(|task| task.signal.abort());
                tracing::warn!("this worker's session has expired, so it has lost {}", self.names(numbers.into_iter()));
            }
            false => {
                tracing::info!("handing over {}", self.names(numbers.into_iter()));
                stop(running);
            }
        }
    }
}

fn stop(running: Vec<Running>) {
    running.iter().for_each(|task| task.signal.stop());
    let began = Instant::now();
    while began.elapsed() < STOP_TIME && !running.iter().all(|task| task.thread.is_finished()) {
        thread::sleep(Duration::from_millis(5));
    }
    running.iter().for_each(|task| task.signal.abort());
}
