//! One task, from its assignment to its revocation: claims it, runs it, and starts it again after passing faults.

mod claim;
mod courier;
mod outbound;
mod share;
mod storage;
mod tenure;
mod ties;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use wasmill_api::{Fault, FaultKind};
use wasmill_engine::run::RunHandle;
use wasmill_plan::Stage;

pub(crate) use self::storage::manifest_file;
use self::tenure::Tenure;
use crate::group::Member;
use crate::worker::Cluster;

/// Which task.
#[derive(Clone, Debug)]
pub(crate) struct TaskId {
    /// Its partition of the tasks topic.
    pub number: usize,
    pub chain: usize,
    pub stage: String,
    /// Its subtask, and its partition of the stage's topic.
    pub index: usize,
}

impl TaskId {
    /// By number, which is part of the stored format.
    ///
    /// The group's assignor knows nothing of stages. It deals partitions in turn, and moves neighbours together.
    /// So the stages alternate, in an order that has no period.
    pub fn all(stages: &[Stage]) -> Vec<Self> {
        let of_stage = |chain: usize| (0..stages[chain].tasks).map(move |index| (chain, index));
        let mut tasks: Vec<(usize, usize)> = (0..stages.len()).flat_map(of_stage).collect();
        tasks.sort_by_key(|&(chain, index)| {
            ((index << 16) / stages[chain].tasks, (chain + index.count_ones() as usize) % stages.len())
        });
        let id = |(number, (chain, index)): (usize, (usize, usize))| Self {
            number,
            chain,
            stage: stages[chain].name.clone(),
            index,
        };
        tasks.into_iter().enumerate().map(id).collect()
    }

    /// Within the run's folder.
    pub fn folder(&self) -> String {
        format!("tasks/{self}")
    }
}

impl std::fmt::Display for TaskId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.stage, self.index)
    }
}

/// How a worker ends one of its tasks.
#[derive(Default)]
pub(crate) struct Reins {
    state: Mutex<ReinsState>,
    pulled: Condvar,
}

#[derive(Default)]
struct ReinsState {
    is_ending: bool,
    is_lost: bool,
    running: Option<RunHandle>,
}

impl Reins {
    /// Has it stop at a commit.
    pub fn stop(&self) {
        let mut state = self.state.lock();
        state.is_ending = true;
        state.running.iter().for_each(RunHandle::stop);
        self.pulled.notify_all();
    }

    /// Has it stop without one.
    pub fn abort(&self) {
        self.state.lock().is_lost = true;
        self.state.lock().running.iter().for_each(|running| running.abort(lost()));
        self.stop();
    }

    pub fn is_ending(&self) -> bool {
        self.state.lock().is_ending
    }

    fn check(&self) -> Result<(), Fault> {
        if self.state.lock().is_lost { Err(lost()) } else { Ok(()) }
    }

    /// Returns whether the run may begin.
    fn attach(&self, run: &RunHandle) -> bool {
        let mut state = self.state.lock();
        state.running = Some(run.clone());
        !state.is_ending
    }

    /// Returns whether it is to go on.
    fn rest(&self, time: Duration) -> bool {
        let mut state = self.state.lock();
        self.pulled.wait_while_until(&mut state, |state| !state.is_ending, Instant::now() + time);
        !state.is_ending
    }
}

fn lost() -> Fault {
    Fault::passing("the task is no longer this worker's")
}

/// Runs a task until it is done or its reins are pulled. An error ends the worker.
pub(crate) fn run(cluster: &Arc<Cluster>, task: &TaskId, member: &Member, reins: &Arc<Reins>) -> Result<(), Fault> {
    let (settings, mut in_a_row) = (cluster.current().job.plan.settings.restart.clone(), 0);
    loop {
        if reins.is_ending() || cluster.ledger.read(|tasks| tasks[task.number].is_done())? {
            return Ok(());
        }
        let handle = cluster.handle.child();
        let Err(fault) = Tenure::claim(cluster, task, member, reins).and_then(|tenure| tenure.run(&handle)) else {
            return Ok(());
        };
        let fault = fault.within(format_args!("task {task}"));
        if fault.kind != FaultKind::Passing {
            return Err(fault);
        }
        if reins.is_ending() {
            tracing::warn!("{fault}; its next owner goes on from its last commit");
            return Ok(());
        }
        in_a_row = if handle.figures().checkpoints_completed > 0 { 0 } else { in_a_row };
        if in_a_row >= settings.attempts {
            return Err(Fault::lasting(format!(
                "{fault}\nThe worker ends, because `restart.attempts` allows {} in a row. Run it again to resume.",
                settings.attempts
            )));
        }
        let delay = settings.delay_after(in_a_row);
        in_a_row += 1;
        cluster.handle.note_restart(cluster.current().job.clock.now_micros(), &fault);
        tracing::warn!("{fault}; restart {in_a_row} of {} follows in {delay:?}", settings.attempts);
        if !reins.rest(delay) {
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_and_turns_both_get_a_share_of_each_stage() {
        let stage = |name: &str| Stage { name: name.into(), steps: Vec::new(), tasks: 8, topic: None };
        let tasks = TaskId::all(&[stage("a"), stage("b")]);
        let names: Vec<String> = tasks.iter().map(TaskId::to_string).collect();
        assert_eq!(names.join(" "), "a/0 b/0 b/1 a/1 b/2 a/2 a/3 b/3 b/4 a/4 a/5 b/5 a/6 b/6 b/7 a/7");
        for workers in [2, 4, 8] {
            let in_turn = (0..workers).map(|worker| tasks.iter().skip(worker).step_by(workers).collect::<Vec<_>>());
            for share in in_turn.chain(tasks.chunks(16 / workers).map(|chunk| chunk.iter().collect())) {
                assert_eq!(share.iter().filter(|task| task.chain == 0).count(), 8 / workers);
            }
        }
    }
}
