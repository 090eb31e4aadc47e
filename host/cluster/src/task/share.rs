//! One task's share of a job: its own connectors, and of a source only its own splits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use serde_json::json;
use wasmill_connectors::SinkShare;
use wasmill_connectors::kafka::Postbag;
use wasmill_engine::control::SplitState;
use wasmill_engine::fault::Fault;
use wasmill_engine::job::{Job, Part};
use wasmill_engine::portion::{Links, Portion};
use wasmill_engine::revision::History;
use wasmill_engine::source::{Source, SplitReader};
use wasmill_plan::{StepId, StepKind};

use super::TaskId;
use crate::worker::{Cluster, Revision};

/// A finished split that every task stores. A source that restores none would apply its `start` again, and skip
/// the beginning of a partition that has been added since.
const BEGUN: &str = "(begun)";
/// In a task's history, which needs nothing else.
pub(super) const REVISION_KEY: &str = "revision";

/// What a task runs at one revision. `running` is what it runs now, if it is to go over without a restart.
pub(super) fn job_of(
    (cluster, task): (&Cluster, &TaskId),
    revision: &Revision,
    (links, bags): (Arc<dyn Links>, &BTreeMap<StepId, Arc<Postbag>>),
    running: Option<&Job>,
) -> Result<Job, Fault> {
    let (whole, stage) = (&revision.job, &revision.job.plan.stages[task.chain]);
    let mut parts = vec![Part::None; whole.parts.len()];
    for &id in &stage.steps {
        let step = &whole.plan.logical.steps[id];
        let successor = match running.map(|running| &running.parts[id]) {
            Some(Part::Sink(sink)) => sink.successor(step).transpose()?.map(Part::Sink),
            _ => None,
        };
        let share = SinkShare { subtask: task.index, bag: bags.get(&id).cloned() };
        let part = match (successor, &step.kind) {
            (Some(successor), _) => Ok(successor),
            (_, StepKind::Source(_) | StepKind::Sink(_)) => cluster.assembler.connector(whole, step, &share),
            _ => Ok(whole.parts[id].clone()),
        };
        parts[id] = match part.map_err(|fault| fault.within(format_args!("step `{}`", step.name)))? {
            Part::Source(source) => Part::Source(Arc::new(Share { source, index: task.index, tasks: stage.tasks })),
            other => other,
        };
    }
    Ok(Job {
        parts,
        history: History { note: json!({ REVISION_KEY: revision.number }), modules: BTreeMap::new() },
        portion: Some(Portion { chain: task.chain, subtask: task.index, run: cluster.run.clone(), links }),
        ..whole.clone()
    })
}

struct Share {
    source: Arc<dyn Source>,
    index: usize,
    tasks: usize,
}

impl Share {
    fn owns(&self, split: &str) -> bool {
        split != BEGUN && self.source.home(split) % self.tasks as u64 == self.index as u64
    }
}

impl Source for Share {
    fn begin(&self, restored: Vec<SplitState>) -> Result<Vec<SplitState>, Fault> {
        let mut splits = self.source.begin(restored)?;
        splits.retain(|split| self.owns(&split.name));
        splits.push(SplitState { name: BEGUN.into(), position: None, finished: true, greatest_time: i64::MIN });
        Ok(splits)
    }

    fn splits(&self, _parallelism: usize, known: &[&str]) -> Result<Vec<String>, Fault> {
        let known: Vec<&str> = known.iter().copied().filter(|name| *name != BEGUN).collect();
        let mut own = self.source.splits(self.tasks, &known)?;
        own.retain(|split| self.owns(split));
        // A task that has finished takes no more, so neither do the others.
        if self.watch_interval().is_none() && !known.is_empty() {
            let (known, listed) = (BTreeSet::from_iter(known), own.len());
            own.retain(|split| known.contains(&**split));
            if own.len() < listed {
                tracing::warn!("files that are newer than the run are not read; to read such files, set `watch`");
            }
        }
        Ok(own)
    }

    fn open(&self, split: &str, position: Option<&[u8]>, waker: &Waker) -> Result<Box<dyn SplitReader>, Fault> {
        self.source.open(split, position, waker)
    }

    fn check_finished(&self, split: &str, position: &[u8]) -> Result<(), Fault> {
        self.source.check_finished(split, position)
    }

    fn interleaves(&self) -> bool {
        self.source.interleaves()
    }

    fn prefetches(&self) -> bool {
        self.source.prefetches()
    }

    fn has_splits_elsewhere(&self) -> bool {
        self.tasks > 1
    }

    fn watch_interval(&self) -> Option<Duration> {
        self.source.watch_interval()
    }

    fn size(&self, split: &str) -> Option<u64> {
        self.source.size(split)
    }

    fn checkpointed(&self, splits: &[SplitState], is_last: bool) {
        self.source.checkpointed(splits, is_last);
    }
}
