//! One task's share of a job: its own connectors, and of a source only its own splits.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use serde_json::json;
use wasmill_api::{Fault, Source, SplitChange, SplitReader, SplitState, TaskShare, Urge};
use wasmill_checkpoint::History;
use wasmill_engine::job::{Binding, JobGraph};
use wasmill_engine::portion::Portion;
use wasmill_plan::StepKind;

use super::attempt::{Attempt, REVISION_KEY};
use crate::context::Revision;

/// A finished split that every task stores. A source that restores none would apply its `start` again, and skip
/// the beginning of a partition that has been added since.
const BEGUN: &str = "(begun 2)";
/// The same in a run that the first release began, whose tasks have divided the files by their whole names.
const BEGUN_BY_NAME: &str = "(begun)";

/// What a task runs at one revision. `running` is what it runs now, if it is to go over without a restart.
pub(super) fn job_of(
    attempt: &Arc<Attempt>,
    revision: &Revision,
    running: Option<&JobGraph>,
) -> Result<JobGraph, Fault> {
    let Attempt { cx, task, buffers, .. } = &**attempt;
    let (whole, stage) = (&revision.job, &revision.job.plan.stages[task.chain]);
    let mut bindings = vec![Binding::None; whole.bindings.len()];
    for &id in &stage.steps {
        let step = &whole.plan.logical.steps[id];
        let successor = match running.map(|running| &running.bindings[id]) {
            Some(Binding::Sink(sink)) => {
                step.sink().and_then(|step| sink.successor(step)).transpose()?.map(Binding::Sink)
            }
            _ => None,
        };
        let share = TaskShare { subtask: task.index, transaction: buffers.get(&id).map(|buffer| buffer.clone() as _) };
        let part = match (successor, &step.kind) {
            (Some(successor), _) => Ok(successor),
            (_, StepKind::Source(_) | StepKind::Sink(_)) => cx.assembler.connector(whole, step, &share),
            _ => Ok(whole.bindings[id].clone()),
        };
        bindings[id] = match part.map_err(|fault| fault.within(format_args!("step `{}`", step.name)))? {
            Binding::Source(source) => Binding::Source(Arc::new(SharedSource {
                source,
                index: task.index,
                tasks: stage.tasks,
                is_by_name: false.into(),
            })),
            other => other,
        };
    }
    Ok(JobGraph {
        bindings,
        history: History { note: json!({ REVISION_KEY: revision.number }), modules: BTreeMap::new() },
        portion: Some(Portion { chain: task.chain, subtask: task.index, run: cx.run.clone(), links: attempt.clone() }),
        ..whole.clone()
    })
}

struct SharedSource {
    source: Arc<dyn Source>,
    index: usize,
    tasks: usize,
    is_by_name: AtomicBool,
}

impl SharedSource {
    fn owns(&self, split: &str) -> bool {
        let home =
            if self.is_by_name.load(Relaxed) { self.source.home(split) } else { self.source.lasting_home(split) };
        !is_mark(split) && home % self.tasks as u64 == self.index as u64
    }
}

fn is_mark(split: &str) -> bool {
    [BEGUN, BEGUN_BY_NAME].contains(&split)
}

impl Source for SharedSource {
    fn begin(&self, restored: Vec<SplitState>) -> Result<Vec<SplitState>, Fault> {
        let is_by_name = restored.iter().any(|split| split.name == BEGUN_BY_NAME);
        self.is_by_name.store(is_by_name, Relaxed);
        if self.watch_interval().is_some() {
            let (source, share) = (Arc::downgrade(&self.source), (self.index as u64, self.tasks as u64));
            let home = move |name: &str| {
                Some(if is_by_name { source.upgrade()?.home(name) } else { source.upgrade()?.lasting_home(name) })
            };
            self.source.restrict(Arc::new(move |name| home(name).is_some_and(|home| home % share.1 == share.0)));
        }
        let mut splits = self.source.begin(restored)?;
        splits.retain(|split| self.owns(&split.name));
        let name = if is_by_name { BEGUN_BY_NAME } else { BEGUN }.into();
        splits.push(SplitState { name, position: None, finished: true, greatest_time: i64::MIN });
        Ok(splits)
    }

    fn splits(&self, _parallelism: usize, known: &[&str]) -> Result<Vec<String>, Fault> {
        let known: Vec<&str> = known.iter().copied().filter(|name| !is_mark(name)).collect();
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

    fn changes(&self) -> Result<Option<Vec<SplitChange>>, Fault> {
        let mut changes = self.source.changes()?;
        changes
            .iter_mut()
            .for_each(|all| all.retain(|it| !matches!(it, SplitChange::Add { name, .. } if !self.owns(name))));
        Ok(changes)
    }

    fn has_splits_elsewhere(&self) -> bool {
        self.tasks > 1
    }

    delegate::delegate! {
        to self.source {
            fn memory(&self) -> Option<Arc<dyn Any + Send + Sync>>;
            fn take_over(&self, memory: Arc<dyn Any + Send + Sync>);
            fn open(&self, split: &str, position: Option<&[u8]>, waker: &Waker) -> Result<Box<dyn SplitReader>, Fault>;
            fn check_finished(&self, split: &str, position: &[u8]) -> Result<(), Fault>;
            fn interleaves(&self) -> bool;
            fn prefetches(&self) -> bool;
            fn watch_interval(&self) -> Option<Duration>;
            fn outage(&self) -> Option<String>;
            fn size(&self, split: &str) -> Option<u64>;
            fn release(&self);
            fn urge_with(&self, urge: Urge);
            fn checkpointed(&self, splits: &mut dyn Iterator<Item = SplitState>, is_last: bool);
        }
    }
}
