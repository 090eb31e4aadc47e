//! What any worker can do for the whole cluster.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use wasmill_api::Fault;
use wasmill_engine::job::{Job, Part};
use wasmill_engine::revision::Switch;

use super::{Revision, Worker};
use crate::charter::{Charter, Design};
use crate::ledger::TaskState;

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
        let cluster = &self.0;
        let (revision, is_ending) = cluster.charter(|it| (it.revision, it.draining || it.stops > cluster.stops))?;
        let mut tasks = vec![Vec::new(); self.job().plan.stages.len()];
        for (task, state) in cluster.tasks.iter().zip(cluster.ledger.read(Vec::clone)?) {
            tasks[task.chain].push(state);
        }
        Ok(Overview { run: cluster.run.clone(), worker: cluster.name.clone(), revision, is_ending, tasks })
    }

    /// Has every worker stop its tasks at a commit and end or, with `drain`, has the sources end.
    pub fn stop_all(&self, drain: bool) -> Result<(), Fault> {
        let cluster = &self.0;
        cluster.awaits_others.store(true, Ordering::Relaxed);
        let stop = |standing: Option<&Charter>| {
            let standing = cluster.own(standing)?;
            let stops = standing.stops + u64::from(!drain);
            Ok(Some(Charter { stops, draining: standing.draining || drain, ..standing.clone() }))
        };
        cluster.site.control().amend(stop).map(drop)
    }

    /// Has every task go over from `running` to `revised`, and returns once all have. A rollback `is_return`.
    pub fn swap(&self, running: &Job, revised: &Job, is_return: bool) -> Result<(), Fault> {
        let (cluster, design, base) = (&self.0, Design::of(&revised.plan), Design::of(&running.plan));
        Switch::check(&running.plan, revised, is_return)?;
        if let Some(misfit) = design.misfit(&base) {
            return Err(Fault::refused(format!(
                "the swap would change the columns that cross between stages, which a run's topics fix: {misfit}"
            )));
        }
        open_new_modules(running, revised)?;
        let (Revision { number, job }, kept) = (cluster.current(), cluster.charter(|charter| charter.modules.clone())?);
        let obstacle = cluster.ledger.read(|states| {
            cluster.tasks.iter().zip(states).filter(|(_, state)| !state.is_done()).find_map(|(task, state)| match state
                .pointer
                .as_ref()
                .filter(|pointer| pointer.revision >= number)
            {
                Some(pointer) => pointer.versions.unreadable_by(&revised.plan, &pointer.layouts),
                None => Some(format!("task {task} does not yet run the job as it now is; try again when it does")),
            })
        })?;
        obstacle.map_or(Ok(()), |obstacle| Err(Fault::refused(obstacle)))?;
        let modules = cluster.site.keep_modules(&cluster.run, &revised.history, &kept)?;
        cluster.site.control().amend(|standing| {
            let standing = cluster.own(standing)?.clone();
            if standing.revision != number || !Arc::ptr_eq(&job.plan, &running.plan) {
                return Err(Fault::refused("the job has changed since the swap was checked; try again"));
            }
            if standing.draining || standing.stops > cluster.stops {
                return Err(Fault::refused("the job is stopping"));
            }
            let (history, design, modules) = (revised.history.note.clone(), design.clone(), modules.clone());
            Ok(Some(Charter { revision: number + 1, design, history, modules, ..standing }))
        })?;
        self.await_revision(number + 1)
    }

    fn await_revision(&self, number: u64) -> Result<(), Fault> {
        let cluster = &self.0;
        let has_ended = || cluster.has_ended.load(Ordering::Relaxed);
        let has_switched =
            |state: &TaskState| state.pointer.as_ref().is_some_and(|it| it.finished || it.revision >= number);
        let is_loaded = cluster.revision_from(number, has_ended).is_some();
        let switched = cluster.ledger.wait_for(|states| {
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
fn open_new_modules(running: &Job, revised: &Job) -> Result<(), Fault> {
    let steps = running.plan.logical.steps.iter().zip(&revised.plan.logical.steps).enumerate();
    for (id, (old, new)) in steps {
        if let (Part::Module(module), true) = (&revised.parts[id], !old.has_same_part(new)) {
            let opened = module.guest(0, revised.parallelism(id)).warm_up();
            opened.map_err(|fault| Fault::refused(format!("step `{}`: {fault}", new.name)))?;
        }
    }
    Ok(())
}
