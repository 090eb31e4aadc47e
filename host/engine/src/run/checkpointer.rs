//! Turns the tasks' snapshots into stored checkpoints, and commits their output.

use std::collections::BTreeMap;
use std::mem;

use wasmill_api::{EarlierOutput, Fault};
use wasmill_checkpoint::catalog::Catalog;
use wasmill_checkpoint::compact::compact;
use wasmill_checkpoint::describe::{describe, note_layout};
use wasmill_checkpoint::inherit::unreadable_version;
use wasmill_checkpoint::manifest::{Manifest, SplitRecord, StoreRecord, Watermark, in_step, total};
use wasmill_checkpoint::segment::Packer;
use wasmill_checkpoint::unwritten::{Changes, changes_of, pack};
use wasmill_checkpoint::{InFlight, Trouble, history, in_flight};
use wasmill_plan::{Plan, StepId};
use wasmill_state::{Delta, KeyGroups};

use super::Outcome;
use crate::control::Snapshot;
use crate::job::{Binding, JobGraph};

/// The checkpoints of one start of a job's tasks.
///
/// Every barrier's snapshots are folded in, whether or not its checkpoint is published. So one that
/// fails costs nothing but time: the next holds its changes and output too.
pub(crate) struct Checkpointer {
    job: JobGraph,
    catalog: Catalog,
    /// The state at the last barrier that every subtask has answered, but for what is unwritten.
    manifest: Manifest,
    /// Layers that are not yet in a file, oldest first, by step and then by index among its stores.
    unwritten: BTreeMap<(StepId, usize), Vec<Changes>>,
    /// For each step, the output that the next checkpoint commits.
    ready: Vec<Vec<String>>,
    /// For each step, how much of its stored output is ready. The rest is open.
    stored_ready: Vec<usize>,
    /// What the last barrier overtook, by step and subtask.
    in_flight: Vec<Vec<Vec<InFlight>>>,
    /// The answers to later barriers so far.
    gathering: BTreeMap<u64, Vec<Snapshot>>,
    subtasks: usize,
}

impl Checkpointer {
    /// `manifest` is the newest, its steps are the job's, and its output has been committed.
    pub(super) fn new(job: JobGraph, mut manifest: Manifest, catalog: Catalog) -> Self {
        manifest.steps.iter_mut().for_each(|step| step.earlier_output = EarlierOutput::Keep);
        Self {
            ready: vec![Vec::new(); manifest.steps.len()],
            stored_ready: vec![0; manifest.steps.len()],
            in_flight: manifest.steps.iter().map(|_| Vec::new()).collect(),
            subtasks: (0..manifest.steps.len()).map(|step| job.subtasks(step).len()).sum(),
            job,
            catalog,
            manifest,
            unwritten: BTreeMap::new(),
            gathering: BTreeMap::new(),
        }
    }

    /// The number of the newest, or 0.
    pub fn checkpoint(&self) -> u64 {
        self.manifest.checkpoint
    }

    pub fn next_barrier(&self) -> u64 {
        self.manifest.barrier + 1
    }

    /// Takes a snapshot, and returns its barrier's number if it was the last one missing.
    ///
    /// An error is a sink's failure to sync. The system may have dropped the data by then, so no
    /// later checkpoint may vouch for it.
    pub fn gather(&mut self, snapshot: Snapshot) -> Result<Option<u64>, Fault> {
        let barrier = snapshot.checkpoint;
        let snapshots = self.gathering.entry(barrier).or_default();
        snapshots.push(snapshot);
        if snapshots.len() < self.subtasks {
            return Ok(None);
        }
        assert_eq!(barrier, self.next_barrier(), "each subtask answers every barrier, in order");
        let mut snapshots = self.gathering.remove(&barrier).unwrap_or_default();
        snapshots.sort_by_key(|snapshot| (snapshot.step, snapshot.subtask));
        (self.manifest.barrier, self.manifest.taken_at) = (barrier, self.job.clock.now_micros());
        for of_step in snapshots.chunk_by_mut(|a, b| a.step == b.step) {
            self.fold_step(of_step)?;
        }
        Ok(Some(barrier))
    }

    /// Why the modules of `plan`, which has the same steps, cannot take over what the last barrier found stored.
    pub fn unreadable_state(&self, plan: &Plan) -> Option<String> {
        let mut steps = plan.logical.steps.iter().zip(&self.manifest.steps);
        steps.find_map(|(step, stored)| Some(format!("step `{}`: {}", step.name, unreadable_version(step, stored)?)))
    }

    /// The tasks have gone over to `job` at the last barrier, so its checkpoint names that job's modules.
    pub fn revise(&mut self, job: &JobGraph) -> Result<(), Fault> {
        let revised = describe(&job.plan, &self.manifest.run, self.manifest.taken_at)?;
        self.manifest.plan = revised.plan;
        self.manifest.modules.retain(|hash| revised.modules.contains(hash) || job.history.modules.contains_key(hash));
        self.job = job.clone();
        history::record(&job.history, &mut self.manifest, &mut self.catalog)
    }

    /// The sources have ended by a drain, ahead of the next barrier.
    pub fn note_drain(&mut self) {
        self.manifest.draining = true;
    }

    /// Stores the last barrier's state, and returns the checkpoint's number. It can be repeated
    /// after a failure. `outcome` is given for the last checkpoint.
    pub fn publish(&mut self, outcome: Option<Outcome>) -> Result<u64, Trouble> {
        // New layers are left for the next time, when they may have been superseded anyway.
        if outcome.is_none() {
            compact(&*self.catalog.storage(), &mut self.manifest, &mut self.catalog, self.job.tuning.merge_bytes)?;
        }
        let mut packer = Packer::new(&mut self.catalog);
        let layers = self.unwritten.iter().flat_map(|(&store, layers)| layers.iter().map(move |runs| (store, runs)));
        let layers = layers.map(|(store, runs)| Ok((store, pack(runs, &mut packer)?)));
        let layers = layers.collect::<Result<Vec<_>, Fault>>()?;
        let written = packer.finish()?;
        self.unwritten.clear();
        for ((step, store), layer) in layers {
            self.manifest.steps[step].stores[store].layers.push(layer);
        }
        self.manifest.update_files(written);
        in_flight::store(&self.in_flight, &self.job.plan, &mut self.manifest, &mut self.catalog)?;
        self.manifest.finished = outcome == Some(Outcome::Finished);
        self.catalog.publish(&mut self.manifest, true)?;
        Ok(self.manifest.checkpoint)
    }

    /// Commits the output of the checkpoint just published, and deletes what it has replaced.
    pub fn commit(&mut self) -> Result<(), Fault> {
        for ((part, ready), step) in self.job.bindings.iter().zip(&mut self.ready).zip(&self.manifest.steps) {
            if let (Binding::Sink(sink), false) = (part, ready.is_empty()) {
                sink.commit(&mem::take(ready)).map_err(|fault| in_step(fault, step))?;
            }
        }
        self.tell_sources(false);
        self.catalog.collect(self.job.plan.settings.checkpoints.retain);
        Ok(())
    }

    fn tell_sources(&self, is_last: bool) {
        for (part, step) in self.job.bindings.iter().zip(&self.manifest.steps) {
            if let Binding::Source(source) = part {
                source.checkpointed(&mut step.splits.iter().cloned().map(Into::into), is_last);
            }
        }
    }

    /// Records that the last checkpoint's output is committed, so that its sinks may be removed and
    /// their files moved. Without this the next start only commits again, so a failure is no fault.
    pub fn close(&mut self) {
        self.tell_sources(true);
        if self.stored_ready.iter().all(|&count| count == 0) {
            return;
        }
        for (step, count) in self.manifest.steps.iter_mut().zip(&mut self.stored_ready) {
            step.output.drain(..mem::take(count));
        }
        match self.catalog.publish(&mut self.manifest, false) {
            Ok(()) => self.catalog.collect(self.job.plan.settings.checkpoints.retain),
            Err(trouble) => {
                tracing::warn!("all output is committed, but that is not recorded: {}", trouble.into_fault())
            }
        }
    }

    /// Takes the snapshots of all of one step's subtasks, in order.
    fn fold_step(&mut self, snapshots: &mut [Snapshot]) -> Result<(), Fault> {
        let id = snapshots[0].step;
        let groups = KeyGroups::new(self.manifest.max_parallelism);
        let step = &mut self.manifest.steps[id];
        step.watermarks = watermarks(snapshots, groups, step.key.is_some());
        step.late = total(snapshots.iter().map(|snapshot| snapshot.late));
        step.splits = snapshots.iter_mut().flat_map(|one| mem::take(&mut one.splits)).map(SplitRecord::from).collect();
        self.in_flight[id] = snapshots.iter_mut().map(|snapshot| mem::take(&mut snapshot.in_flight)).collect();
        let mut open = Vec::new();
        for snapshot in &mut *snapshots {
            snapshot.output.sync.take().map_or(Ok(()), |sync| sync()).map_err(|fault| in_step(fault, step))?;
            self.ready[id].append(&mut snapshot.output.ready);
            open.append(&mut snapshot.output.open);
        }
        self.stored_ready[id] = self.ready[id].len();
        step.output = self.ready[id].iter().cloned().chain(open).collect();

        step.stores.iter_mut().for_each(|store| (store.versions, store.live_bytes) = (BTreeMap::new(), 0));
        let mut changes = BTreeMap::<usize, Changes>::new();
        for delta in snapshots.iter_mut().flat_map(|snapshot| mem::take(&mut snapshot.deltas)) {
            let Delta { store: name, scope, complete, runs, spool, versions, live_bytes } = delta;
            let index = step.stores.iter().position(|store| store.name == name).unwrap_or_else(|| {
                step.stores.push(StoreRecord { name, replicated: scope.replicated, ..StoreRecord::default() });
                step.stores.len() - 1
            });
            let store = &mut step.stores[index];
            store.live_bytes += live_bytes;
            versions.into_iter().for_each(|(version, count)| *store.versions.entry(version).or_default() += count);
            if complete {
                store.supersede(&scope.owned);
                let unwritten = self.unwritten.entry((id, index)).or_default();
                unwritten.iter_mut().for_each(|runs| runs.retain(|(group, _)| !scope.owned.contains(group)));
                unwritten.retain(|runs| !runs.is_empty());
            }
            changes.entry(index).or_default().extend(changes_of(&scope, runs, spool));
        }
        step.stores.iter_mut().for_each(|store| note_layout(&self.job.plan.logical.steps[id], store));
        for (index, runs) in changes.into_iter().filter(|(_, runs)| !runs.is_empty()) {
            self.unwritten.entry((id, index)).or_default().push(runs);
        }
        Ok(())
    }
}

/// A step without a key has one watermark, its slowest subtask's: after a restart any of its
/// subtasks may get that one's rows.
fn watermarks(snapshots: &[Snapshot], groups: KeyGroups, keyed: bool) -> Vec<Watermark> {
    let slowest = snapshots.iter().map(|snapshot| snapshot.watermark).min().unwrap_or(i64::MIN);
    let mut watermarks: Vec<Watermark> = Vec::new();
    for (index, snapshot) in snapshots.iter().enumerate() {
        let owned = groups.owned_by(index, snapshots.len());
        let time = if keyed { snapshot.watermark } else { slowest };
        match watermarks.last_mut() {
            Some(last) if last.time == time => last.groups.end = owned.end,
            _ => watermarks.push(Watermark { groups: owned, time }),
        }
    }
    watermarks.retain(|watermark| watermark.time > i64::MIN);
    watermarks
}
