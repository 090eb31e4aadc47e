//! What a worker does beside its tasks: loads new revisions, purges what is consumed, and follows snapshots.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use wasmill_api::{Fault, FaultKind};

use super::{Cluster, Revision};
use crate::charter::Design;
use crate::ledger::TaskState;
use crate::task::manifest_file;

const LOOK_EVERY: Duration = Duration::from_millis(50);
const PURGE_EVERY: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(3);

/// Each has a thread, which ends with the worker and is not waited for.
pub(super) fn start(cluster: &Arc<Cluster>) -> Result<(), Fault> {
    repeat(cluster, "revise", LOOK_EVERY, load_revision)?;
    repeat(cluster, "purge", PURGE_EVERY, |cluster| {
        cluster.site.admin.poll();
        purge(cluster, |state| is_own(cluster, state));
        Ok(())
    })?;
    if cluster.standby_folder.is_none() {
        return Ok(());
    }
    let mut copied = vec![None; cluster.tasks.len()];
    repeat(cluster, "standby", LOOK_EVERY, move |cluster| {
        follow_snapshots(cluster, &mut copied).map_err(|fault| Fault::passing(fault.message))
    })
}

fn repeat(
    cluster: &Arc<Cluster>,
    name: &'static str,
    every: Duration,
    mut chore: impl FnMut(&Cluster) -> Result<(), Fault> + Send + 'static,
) -> Result<(), Fault> {
    let cluster = cluster.clone();
    let work = move || {
        while !cluster.has_ended.load(Ordering::Relaxed) {
            match chore(&cluster) {
                Ok(()) => thread::sleep(every),
                Err(fault) if fault.kind == FaultKind::Passing => {
                    tracing::warn!("{fault}; trying again");
                    thread::sleep(RETRY);
                }
                Err(fault) => return cluster.fail(fault),
            }
        }
    };
    crate::spawn(name, work).map(drop)
}

fn is_own(cluster: &Cluster, state: &TaskState) -> bool {
    state.owner.as_ref().is_some_and(|owner| owner.worker == cluster.name)
}

fn load_revision(cluster: &Cluster) -> Result<(), Fault> {
    let running = cluster.current();
    let Some(charter) = cluster.charter(|it| (it.revision > running.number).then(|| it.clone()))? else {
        return Ok(());
    };
    let job = cluster.assembler.revise(&running.job, cluster.site.history_of(&charter)?)?;
    if let Some(part) = Design::of(&job.plan).change(&charter.design) {
        return Err(Fault::lasting(format!(
            "this worker has a different job: {part} is not as the others now run it; start it again with their job file"
        )));
    }
    *cluster.current.lock() = Revision { number: charter.revision, job };
    Ok(())
}

/// Removes from the repartition topics what these tasks have committed. A failure only leaves it for later.
pub(super) fn purge(cluster: &Cluster, is_chosen: impl Fn(&TaskState) -> bool) {
    let consumed = cluster.ledger.read(|states| {
        let chosen = cluster.tasks.iter().zip(states).filter(|(_, state)| is_chosen(state));
        let offsets = chosen.filter_map(|(task, state)| Some((task, state.pointer.as_ref()?.offset?)));
        offsets.map(|(task, offset)| (cluster.stage_topic(&task.stage), task.index, offset)).collect::<Vec<_>>()
    });
    if let Err(fault) =
        consumed.and_then(|consumed| if consumed.is_empty() { Ok(()) } else { cluster.site.admin.purge(&consumed) })
    {
        let reporter = cluster.site.connection.reporter();
        reporter.warn("purge", reporter.without_name(&fault.message));
    }
}

/// `copied` has, for each task, the last manifest whose files are all here. A worker's own tasks copy as they write.
fn follow_snapshots(cluster: &Cluster, copied: &mut [Option<(u64, i64)>]) -> Result<(), Fault> {
    for (task, copied) in cluster.tasks.iter().zip(copied) {
        let wanted = cluster.ledger.read(|states| {
            let state = Some(&states[task.number]).filter(|state| !is_own(cluster, state))?;
            state.pointer.as_ref().filter(|pointer| !pointer.finished && pointer.manifest != *copied)?.manifest
        })?;
        if let (Some(manifest), Some(mirror)) = (wanted, cluster.mirror_of(task))
            && mirror.follow(&*cluster.store_of(task), (&manifest_file(manifest), manifest.0))?
        {
            *copied = wanted;
        }
    }
    Ok(())
}
