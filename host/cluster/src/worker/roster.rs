//! The tasks that a worker has been given, each on a thread of its own.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wasmill_api::Fault;

use super::Cluster;
use crate::group::{Assignee, Member};
use crate::task::{self, Reins};

/// A task that takes longer over its last commit is left behind, for its next owner to fence.
pub(super) const STOP_TIME: Duration = Duration::from_secs(30);

struct Running {
    reins: Arc<Reins>,
    thread: JoinHandle<()>,
}

pub(super) struct Roster {
    cluster: Arc<Cluster>,
    running: Mutex<BTreeMap<usize, Running>>,
}

impl Roster {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self { cluster, running: Mutex::default() }
    }

    pub fn stop_all(&self) {
        stop(std::mem::take(&mut *self.running.lock()).into_values().collect());
    }

    fn start(&self, number: usize, member: &Member) -> Result<Running, Fault> {
        let (cluster, member, reins) = (self.cluster.clone(), member.clone(), Arc::<Reins>::default());
        let own_reins = reins.clone();
        let thread = crate::spawn("task", move || {
            let ran =
                catch_unwind(AssertUnwindSafe(|| task::run(&cluster, &cluster.tasks[number], &member, &own_reins)));
            if let Err(fault) = ran.unwrap_or_else(|_| Err(Fault::lasting("a task panicked; this is a bug in wasmill")))
            {
                cluster.fail(fault);
            }
        })?;
        Ok(Running { reins, thread })
    }

    fn names(&self, numbers: impl Iterator<Item = usize>) -> String {
        numbers.map(|number| self.cluster.tasks[number].to_string()).collect::<Vec<_>>().join(", ")
    }
}

impl Assignee for Roster {
    fn assigned(&self, tasks: &[usize], member: &Member) {
        self.cluster.has_joined.store(true, Ordering::Relaxed);
        // Partitions that someone has added stand for nothing.
        let tasks = tasks.iter().copied().filter(|&number| number < self.cluster.tasks.len());
        let is_ending = self.cluster.has_ended.load(Ordering::Relaxed) || self.cluster.ending() != Ok(None);
        if is_ending || tasks.clone().next().is_none() {
            return;
        }
        tracing::info!("taking {}", self.names(tasks.clone()));
        for number in tasks {
            match self.start(number, member) {
                Ok(running) => self.running.lock().insert(number, running).iter().for_each(|old| old.reins.abort()),
                Err(fault) => self.cluster.fail(fault),
            }
        }
    }

    fn revoked(&self, tasks: &[usize], is_lost: bool) {
        let taken = |number: &usize| Some((*number, self.running.lock().remove(number)?));
        let (numbers, running): (Vec<usize>, Vec<Running>) = tasks.iter().filter_map(taken).unzip();
        match is_lost {
            _ if running.is_empty() => {}
            true => {
                running.iter().for_each(|task| task.reins.abort());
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
    running.iter().for_each(|task| task.reins.stop());
    let began = Instant::now();
    while began.elapsed() < STOP_TIME && !running.iter().all(|task| task.thread.is_finished()) {
        thread::sleep(Duration::from_millis(5));
    }
    running.iter().for_each(|task| task.reins.abort());
}
