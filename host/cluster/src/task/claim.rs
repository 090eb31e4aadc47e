//! How a worker becomes a task's one owner.
//!
//! A claim takes the task's transactional id over, which fences every earlier owner. It commits with the group's
//! metadata, so a worker that the group has dropped cannot make one. Later commits need only the id, and so no
//! rebalance disturbs them.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::{Offset, TopicPartitionList};
use wasmill_api::{Fault, FaultKind};
use wasmill_kafka::{Partition, SendBuffer, Transactor};

use super::Tenure;
use crate::context::WorkerContext;
use crate::task_id::TaskId;
use crate::task_table::{OWNER_KEY, Owner, POINTER_KEY, Pointer};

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

pub(super) fn claim(tenure: &Tenure, buffers: &[Arc<SendBuffer>]) -> Result<Claim, Fault> {
    let Tenure { cx, task, signal, .. } = tenure;
    // It does not name the run, so that a new one ends the transactions which the last has left open.
    let id = format!("{}.{}.{}", cx.cluster.settings.prefix, task.stage, task.index);
    let timeout = cx.current().job.plan.settings.checkpoints.interval.unwrap_or_default() + TRANSACTION_SLACK;
    let mut attempts = 1..;
    let (mut transactor, owner) = loop {
        signal.check()?;
        let mut transactor = Transactor::open(&cx.cluster.connection, &id, &cx.tasks_topic, buffers, timeout)?;
        match commit_owner(tenure, &mut transactor).inspect_err(|_| transactor.abort()) {
            Err(fault) if fault.kind == FaultKind::Passing && attempts.next() < Some(ATTEMPTS) => {
                tracing::debug!("{fault}")
            }
            committed => break (transactor, committed?),
        }
    };
    let state = cx.task_table.wait_for(|tasks| {
        let is_seen = tasks[task.number].owner.as_ref().is_some_and(|seen| seen.token == owner.token);
        signal.check().map(|()| is_seen.then(|| tasks[task.number].clone())).transpose()
    })??;
    if state.pointer.is_none() {
        begin_task(cx, task, &mut transactor)?;
    }
    Ok(Claim { transactor, owner, epoch: state.epoch, pointer: state.pointer.unwrap_or_default() })
}

fn commit_owner(Tenure { cx, task, member, signal }: &Tenure, transactor: &mut Transactor) -> Result<Owner, Fault> {
    let owner = Owner { worker: cx.name.clone(), token: crate::random_token() };
    transactor.send(&cx.tasks_topic, task.number, OWNER_KEY, Some(&crate::to_json(&owner)))?;
    let own = Partition { topic: cx.tasks_topic.clone(), number: task.number as i32 };
    // In this order, credentials from after a rejoin cannot vouch for a task that was lost before it.
    let credentials = || member.credentials().and_then(|credentials| signal.check().map(|()| credentials));
    transactor.add_offsets(offsets(&own, 0), credentials)?;
    transactor.commit().map(|()| owner)
}

/// Commits a pointer to nothing, so that from now on a task with files always has one.
fn begin_task(cx: &WorkerContext, task: &TaskId, transactor: &mut Transactor) -> Result<(), Fault> {
    let store = cx.store_of(task);
    let has_files = !store.list("")?.is_empty();
    if !has_files {
        transactor.send(&cx.tasks_topic, task.number, POINTER_KEY, Some(&crate::to_json(&Pointer::default())))?;
        return transactor.commit();
    }
    // This fails for a stale owner, which may have seen its successor's files.
    transactor.send(&cx.tasks_topic, task.number, OWNER_KEY, None)?;
    transactor.commit()?;
    Err(Fault::refused(format!(
        "{} holds snapshots, but the topic `{}` has no pointer to one, so it has lost records; start again with --fresh",
        store.locate(""),
        cx.tasks_topic
    )))
}

pub(super) fn offsets(partition: &Partition, offset: i64) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    // It fails only for a negative offset, and then commits none.
    list.add_partition_offset(&partition.topic, partition.number, Offset::Offset(offset)).ok();
    list
}
