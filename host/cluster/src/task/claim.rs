//! How a worker becomes a task's one owner.
//!
//! A claim takes the task's transactional id over, which fences every earlier owner. It commits with the group's
//! metadata, so a worker that the group has dropped cannot make one. Later commits need only the id, and so no
//! rebalance disturbs them.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::{Offset, TopicPartitionList};
use wasmill_api::{Fault, FaultKind};
use wasmill_kafka::{Partition, Postbag, Transactor};

use super::{Reins, TaskId};
use crate::group::Member;
use crate::ledger::{OWNER_KEY, Owner, POINTER_KEY, Pointer};
use crate::worker::Cluster;

/// What a transaction may last beyond the checkpoint interval. Under a quota, it must still send all that was read
/// before its barrier. A dead worker's is ended sooner, by the task's next owner.
pub(super) const TRANSACTION_SLACK: Duration = Duration::from_secs(180);
/// A rebalance outdates a claim that is under way, and a worker's arrival brings two.
const ATTEMPTS: usize = 4;

pub(super) struct Claim {
    pub transactor: Transactor,
    pub owner: Owner,
    pub epoch: i64,
    /// The last that any earlier owner has committed, or ever will.
    pub pointer: Pointer,
}

pub(super) fn claim(
    cluster: &Cluster,
    task: &TaskId,
    (member, reins): (&Member, &Reins),
    bags: &[Arc<Postbag>],
) -> Result<Claim, Fault> {
    // It does not name the run, so that a new one ends the transactions which the last has left open.
    let id = format!("{}.{}.{}", cluster.site.settings.prefix, task.stage, task.index);
    let timeout = cluster.current().job.plan.settings.checkpoints.interval.unwrap_or_default() + TRANSACTION_SLACK;
    let mut attempts = 1..;
    let (mut transactor, owner) = loop {
        reins.check()?;
        let mut transactor = Transactor::open(&cluster.site.connection, (&id, &cluster.tasks_topic), bags, timeout)?;
        match commit_owner(cluster, task, (member, reins), &mut transactor).inspect_err(|_| transactor.abort()) {
            Err(fault) if fault.kind == FaultKind::Passing && attempts.next() < Some(ATTEMPTS) => {
                tracing::debug!("{fault}")
            }
            committed => break (transactor, committed?),
        }
    };
    let state = cluster.ledger.wait_for(|tasks| {
        let is_seen = tasks[task.number].owner.as_ref().is_some_and(|seen| seen.token == owner.token);
        reins.check().map(|()| is_seen.then(|| tasks[task.number].clone())).transpose()
    })??;
    if state.pointer.is_none() {
        begin_task(cluster, task, &mut transactor)?;
    }
    Ok(Claim { transactor, owner, epoch: state.epoch, pointer: state.pointer.unwrap_or_default() })
}

fn commit_owner(
    cluster: &Cluster,
    task: &TaskId,
    (member, reins): (&Member, &Reins),
    transactor: &mut Transactor,
) -> Result<Owner, Fault> {
    let owner = Owner { worker: cluster.name.clone(), token: crate::random_token() };
    transactor.send((&cluster.tasks_topic, task.number), OWNER_KEY, Some(&crate::to_json(&owner)))?;
    let own = Partition { topic: cluster.tasks_topic.clone(), number: task.number as i32 };
    // In this order, credentials from after a rejoin cannot vouch for a task that was lost before it.
    let credentials = || member.credentials().and_then(|credentials| reins.check().map(|()| credentials));
    transactor.add_offsets(offsets(&own, 0), credentials)?;
    transactor.commit().map(|()| owner)
}

/// Commits a pointer to nothing, so that from now on a task with files always has one.
fn begin_task(cluster: &Cluster, task: &TaskId, transactor: &mut Transactor) -> Result<(), Fault> {
    let store = cluster.store_of(task);
    let has_files = !store.list("")?.is_empty();
    if !has_files {
        transactor.send(
            (&cluster.tasks_topic, task.number),
            POINTER_KEY,
            Some(&crate::to_json(&Pointer::default())),
        )?;
        return transactor.commit();
    }
    // This fails for a stale owner, which may have seen its successor's files.
    transactor.send((&cluster.tasks_topic, task.number), OWNER_KEY, None)?;
    transactor.commit()?;
    Err(Fault::refused(format!(
        "{} holds snapshots, but the topic `{}` has no pointer to one, so it has lost records; start again with --fresh",
        store.locate(""),
        cluster.tasks_topic
    )))
}

pub(super) fn offsets(partition: &Partition, offset: i64) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    // It fails only for a negative offset, and then commits none.
    list.add_partition_offset(&partition.topic, partition.number, Offset::Offset(offset)).ok();
    list
}
