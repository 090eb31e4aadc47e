//! One task, from its assignment to its revocation: claims it, runs it, and starts it again after passing faults.

mod attempt;
mod claim;
mod outbound;
mod sender;
mod share;
pub mod stop;
mod storage;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;

use wasmill_api::{EarlierOutput, Fault, FaultKind};
use wasmill_checkpoint::StartFrom;
use wasmill_engine::run::{self as engine, RunHandle, RunOptions};

use self::attempt::Attempt;
use self::sender::Sender;
use self::share::job_of;
use self::stop::StopSignal;
use self::storage::TaskStorage;
use crate::context::WorkerContext;
use crate::group::Member;
use crate::task_id::TaskId;

/// A task that the group has given to this worker.
pub(crate) struct Tenure {
    pub cx: Arc<WorkerContext>,
    pub task: TaskId,
    pub member: Member,
    pub signal: Arc<StopSignal>,
}

/// Runs a task until it is done or it is stopped. An error ends the worker.
pub(crate) fn run(tenure: &Tenure) -> Result<(), Fault> {
    let Tenure { cx, task, signal, .. } = tenure;
    let (settings, mut in_a_row) = (cx.current().job.plan.settings.restart.clone(), 0);
    loop {
        if signal.is_ending() || cx.task_table.read(|tasks| tasks[task.number].is_done())? {
            return Ok(());
        }
        let handle = cx.handle.child();
        let Err(fault) = Attempt::claim(tenure).and_then(|attempt| run_attempt(&attempt, &handle)) else {
            return Ok(());
        };
        let fault = fault.within(format_args!("task {task}"));
        if fault.kind != FaultKind::Passing {
            return Err(fault);
        }
        if signal.is_ending() {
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
        cx.handle.note_restart(cx.current().job.clock.now_micros(), &fault);
        tracing::warn!("{fault}; restart {in_a_row} of {} follows in {delay:?}", settings.attempts);
        if !signal.rest(delay) {
            return Ok(());
        }
    }
}

/// Runs the task until it finishes or is stopped, and then lets go of it.
fn run_attempt(attempt: &Arc<Attempt>, handle: &RunHandle) -> Result<(), Fault> {
    let outcome = run_engine(attempt, handle);
    let mut outbound = attempt.outbound.lock();
    let Err(fault) = outcome else { return attempt.record_owner(&mut outbound.transactor, None) };
    outbound.transactor.abort();
    // A stale owner finds files deleted and rows purged, which is no fault of the job's.
    if fault.kind != FaultKind::Passing && attempt.record_owner(&mut outbound.transactor, Some(&attempt.owner)).is_err()
    {
        return Err(Fault::passing(fault.message));
    }
    Err(fault)
}

fn run_engine(attempt: &Arc<Attempt>, handle: &RunHandle) -> Result<(), Fault> {
    // Letting go of a finished task says that all its output is committed, which only a start makes sure of.
    let may_skip = !attempt.inherited.finished;
    let Some(revision) = attempt.cx.revision_from(attempt.inherited.revision, || attempt.signal.is_ending()) else {
        return if may_skip { Ok(()) } else { Err(Fault::passing("its last output may be uncommitted")) };
    };
    let job = job_of(attempt, &revision, None)?;
    let earlier_output = attempt.cx.record(|record| record.earlier_output)?;
    let storage = Arc::new(TaskStorage::new(attempt.clone()));
    let options = RunOptions {
        committer: Some(storage.clone()),
        storage,
        start: StartFrom::Latest,
        drop_state: Vec::new(),
        keep_state: Vec::new(),
        place: None,
        earlier_output: Some(earlier_output).filter(|choice| *choice != EarlierOutput::Refuse),
        new_run: format!("{:x}", attempt.epoch),
        modules: BTreeMap::new(),
    };
    if !attempt.signal.attach(handle) && may_skip {
        return Ok(());
    }
    thread::scope(|scope| {
        let sender = Sender::new(attempt, handle, revision.number);
        let started = crate::builder("sender").spawn_scoped(scope, || sender.run());
        started.map_err(|error| Fault::io("cannot start a thread", &error))?;
        let _closing = attempt.wakeup.close_on_drop();
        engine::run(&job, options, handle).map(drop)
    })
}
