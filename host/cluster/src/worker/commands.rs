//! What any worker can do for the whole cluster.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use wasmill_api::Fault;
use wasmill_engine::job::{Binding, JobGraph};
use wasmill_engine::revision::Switch;

use super::Worker;
use crate::context::Revision;
use crate::job_record::JobRecord;
use crate::task_table::TaskState;
use crate::topology::Topology;

/// The cluster, as of its tasks' last commits.
pub struct Overview {
    /// The run's id.
    pub run: String,
    /// The name of the worker that was asked.
    pub worker: String,
    /// Of the job that the tasks are to run.
    pub revision: u64,
    /// It has been told to stop or to drain.
    pub is_ending: bool,
    /// By stage, and then by subtask.
    pub tasks: Vec<Vec<TaskState>>,
}

impl Worker {
    /// How every task is doing.
    pub fn overview(&self) -> Result<Overview, Fault> {
        let cx = &self.0;
        let (revision, is_ending) = cx.record(|it| (it.revision, it.draining || it.stops > cx.stops))?;
        let mut tasks = vec![Vec::new(); self.job().plan.stages.len()];
        for (task, state) in cx.tasks.iter().zip(cx.task_table.read(Vec::clone)?) {
            tasks[task.chain].push(state);
        }
        Ok(Overview { run: cx.run.clone(), worker: cx.name.clone(), revision, is_ending, tasks })
    }

    /// Has every worker stop its tasks at a commit and end or, with `drain`, has the sources end.
    pub fn stop_all(&self, drain: bool) -> Result<(), Fault> {
        let cx = &self.0;
        cx.awaits_others.store(true, Ordering::Relaxed);
        let stop = |current: Option<&JobRecord>| {
            let current = cx.own(current)?;
            let stops = current.stops + u64::from(!drain);
            Ok(Some(JobRecord { stops, draining: current.draining || drain, ..current.clone() }))
        };
        cx.cluster.control().update(stop).map(drop)
    }

    /// Has every task go over from `running` to `revised`, and returns once all have. A rollback `is_return`.
    pub fn swap(&self, running: &JobGraph, revised: &JobGraph, is_return: bool) -> Result<(), Fault> {
        let (cx, topology, base) = (&self.0, Topology::of(&revised.plan), Topology::of(&running.plan));
        Switch::check(&running.plan, revised, is_return)?;
        if let Some(mismatch) = topology.mismatch(&base) {
            return Err(Fault::refused(format!(
                "the swap would change the columns that cross between stages, which a run's topics fix: {mismatch}"
            )));
        }
        open_new_modules(running, revised)?;
        let (Revision { number, job }, kept) = (cx.current(), cx.record(|record| record.modules.clone())?);
        let obstacle = cx.task_table.read(|states| {
            cx.tasks.iter().zip(states).filter(|(_, state)| !state.is_done()).find_map(|(task, state)| {
                match state.pointer.as_ref().filter(|pointer| pointer.revision >= number) {
                    Some(pointer) => pointer.versions.unreadable_by(&revised.plan, &pointer.layouts),
                    None => Some(format!("task {task} does not yet run the job as it now is; try again when it does")),
                }
            })
        })?;
        obstacle.map_or(Ok(()), |obstacle| Err(Fault::refused(obstacle)))?;
        let modules = cx.cluster.keep_modules(&cx.run, &revised.history, &kept)?;
        cx.cluster.control().update(|current| {
            let current = cx.own(current)?.clone();
            if current.revision != number || !Arc::ptr_eq(&job.plan, &running.plan) {
                return Err(Fault::refused("the job has changed since the swap was checked; try again"));
            }
            if current.draining || current.stops > cx.stops {
                return Err(Fault::refused("the job is stopping"));
            }
            let (history, topology, modules) = (revised.history.note.clone(), topology.clone(), modules.clone());
            Ok(Some(JobRecord { revision: number + 1, topology, history, modules, ..current }))
        })?;
        self.await_revision(number + 1)
    }

    fn await_revision(&self, number: u64) -> Result<(), Fault> {
        let cx = &self.0;
        let has_ended = || cx.has_ended.load(Ordering::Relaxed);
        let has_switched =
            |state: &TaskState| state.pointer.as_ref().is_some_and(|it| it.finished || it.revision >= number);
        let is_loaded = cx.revision_from(number, has_ended).is_some();
        let switched = cx.task_table.wait_for(|states| {
            let have_all = is_loaded && states.iter().all(has_switched);
            (have_all || has_ended()).then_some(have_all)
        });
        if switched == Ok(true) {
            return Ok(());
        }
        Err(Fault::lasting(
            "the swap is recorded, but not every task has switched yet; each does when it next runs, and \
             `wasmill status` shows which have",
        ))
    }
}

/// A module that cannot be opened is refused here, where it would otherwise fail every worker.
fn open_new_modules(running: &JobGraph, revised: &JobGraph) -> Result<(), Fault> {
    let steps = running.plan.logical.steps.iter().zip(&revised.plan.logical.steps).enumerate();
    for (id, (old, new)) in steps {
        if let (Binding::Module(module), true) = (&revised.bindings[id], !old.has_same_binding(new)) {
            let opened = module.guest(0, revised.parallelism(id)).warm_up();
            opened.map_err(|fault| Fault::refused(format!("step `{}`: {fault}", new.name)))?;
        }
    }
    Ok(())
}
