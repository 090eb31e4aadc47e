//! What a worker does beside its tasks: loads new revisions, purges what is consumed, and follows snapshots.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use wasmill_api::{Fault, FaultKind};

use crate::context::{Revision, WorkerContext};
use crate::task_id::ManifestId;
use crate::task_table::TaskState;
use crate::topology::Topology;

const LOOK_EVERY: Duration = Duration::from_millis(50);
const PURGE_EVERY: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(3);

/// Each has a thread, which ends with the worker and is not waited for.
pub(super) fn start(cx: &Arc<WorkerContext>) -> Result<(), Fault> {
    repeat(cx, "revise", LOOK_EVERY, load_revision)?;
    repeat(cx, "purge", PURGE_EVERY, |cx| {
        cx.cluster.admin.asker.drain();
        purge(cx, |state| is_own(cx, state));
        Ok(())
    })?;
    if cx.standby_folder.is_none() {
        return Ok(());
    }
    let mut copied = vec![None; cx.tasks.len()];
    repeat(cx, "standby", LOOK_EVERY, move |cx| {
        follow_snapshots(cx, &mut copied).map_err(|fault| Fault::passing(fault.message))
    })
}

fn repeat(
    cx: &Arc<WorkerContext>,
    name: &'static str,
    every: Duration,
    mut work: impl FnMut(&WorkerContext) -> Result<(), Fault> + Send + 'static,
) -> Result<(), Fault> {
    let cx = cx.clone();
    let work = move || {
        while !cx.has_ended.load(Ordering::Relaxed) {
            match work(&cx) {
                Ok(()) => thread::sleep(every),
                Err(fault) if fault.kind == FaultKind::Passing => {
                    tracing::warn!("{fault}; trying again");
                    thread::sleep(RETRY);
                }
                Err(fault) => return cx.fail(fault),
            }
        }
    };
    crate::spawn(name, work).map(drop)
}

fn is_own(cx: &WorkerContext, state: &TaskState) -> bool {
    state.owner.as_ref().is_some_and(|owner| owner.worker == cx.name)
}

fn load_revision(cx: &WorkerContext) -> Result<(), Fault> {
    let running = cx.current();
    let Some(record) = cx.record(|it| (it.revision > running.number).then(|| it.clone()))? else {
        return Ok(());
    };
    let job = cx.assembler.revise(&running.job, cx.cluster.history_of(&record)?)?;
    if let Some(part) = Topology::of(&job.plan).change(&record.topology) {
        return Err(Fault::lasting(format!(
            "this worker has a different job: {part} is not as the others now run it; start it again with their job file"
        )));
    }
    *cx.current.lock() = Revision { number: record.revision, job };
    Ok(())
}

/// Removes from the repartition topics what these tasks have committed. A failure only leaves it for later.
pub(super) fn purge(cx: &WorkerContext, is_chosen: impl Fn(&TaskState) -> bool) {
    let consumed = cx.task_table.read(|states| {
        let chosen = cx.tasks.iter().zip(states).filter(|(_, state)| is_chosen(state));
        let offsets = chosen.filter_map(|(task, state)| Some((task, state.pointer.as_ref()?.offset?)));
        offsets.map(|(task, offset)| (cx.stage_topic(&task.stage), task.index, offset)).collect::<Vec<_>>()
    });
    if let Err(fault) =
        consumed.and_then(|consumed| if consumed.is_empty() { Ok(()) } else { cx.cluster.admin.purge(&consumed) })
    {
        let reporter = cx.cluster.connection.reporter();
        reporter.warn("purge", reporter.without_name(&fault.message));
    }
}

/// `copied` has, for each task, the last manifest whose files are all here. A worker's own tasks copy as they write.
fn follow_snapshots(cx: &WorkerContext, copied: &mut [Option<ManifestId>]) -> Result<(), Fault> {
    for (task, copied) in cx.tasks.iter().zip(copied) {
        let wanted = cx.task_table.read(|states| {
            let state = Some(&states[task.number]).filter(|state| !is_own(cx, state))?;
            state.pointer.as_ref().filter(|pointer| !pointer.finished && pointer.manifest != *copied)?.manifest
        })?;
        if let Some(manifest) = wanted
            && let Some(standby) = cx.standby_of(task)
            && standby.follow(&*cx.store_of(task), manifest)?
        {
            *copied = wanted;
        }
    }
    Ok(())
}
