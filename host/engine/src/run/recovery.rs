//! Brings a job from its storage to the point at which its tasks can run.
//!
//! Each start first reads and checks everything, and changes nothing. Then it *claims* the storage
//! with a manifest of the state that it starts from. That one write fences any other process, and
//! is the moment at which a fresh start, a savepoint or a step back takes effect. Only then are sinks
//! touched and old files deleted.

use std::sync::Arc;
use std::task::Waker;

use wasmill_api::{EarlierOutput, Fault, Sink, Start, Storage};
use wasmill_checkpoint::catalog::Catalog;
use wasmill_checkpoint::describe::describe;
use wasmill_checkpoint::history::checked_module;
use wasmill_checkpoint::inherit::{inherit, refusal};
use wasmill_checkpoint::manifest::{Manifest, in_step, is_hex};
use wasmill_checkpoint::ownership::{Moves, begin_source, new_input};
use wasmill_checkpoint::restore::Restorer;
use wasmill_checkpoint::savepoint::{SAVEPOINT_ADVICE, copy_state};
use wasmill_checkpoint::segment::read_indexes;
use wasmill_checkpoint::start::{advice, manifest_number, module_advice, read_savepoint};
use wasmill_checkpoint::{Damage, StartFrom, Trouble, history, in_flight};

use super::checkpointer::Checkpointer;
use super::freshness::{newer_output, outdated, reopen};
use super::{Restored, RunHandle, RunOptions};
use crate::control::{Control, Events, Launch};
use crate::job::{Binding, JobGraph};
use crate::task::{Task, assemble};

/// Sinks clear away what so many replaced runs have left uncommitted.
const MAX_EARLIER_RUNS: usize = 16;

/// A job that is ready to run.
pub(crate) struct Recovered {
    pub tasks: Vec<Task>,
    pub control: Arc<Control>,
    pub checkpointer: Checkpointer,
}

/// Makes each start of one run.
pub(crate) struct Recovery {
    options: RunOptions,
    handle: RunHandle,
    /// The number of the manifest with which this process last tried to claim the storage.
    tried_claim: Option<u64>,
    /// This process has changed something.
    pub has_claimed: bool,
}

/// The manifests that a start builds on.
struct Basis {
    /// The one whose state is restored.
    restored: Option<Manifest>,
    /// The newest of the run that a new run replaces.
    replaced: Option<Manifest>,
}

impl Recovery {
    pub fn new(options: RunOptions, handle: RunHandle) -> Self {
        Self { options, handle, tried_claim: None, has_claimed: false }
    }

    /// Absent if the job has finished, and all its output is committed.
    pub fn recover(&mut self, job: &JobGraph, events: &Events, wakers: &[Waker]) -> Result<Option<Recovered>, Fault> {
        let began = job.clock.elapsed();
        if !is_hex(&self.options.new_run) {
            return Err(Fault::refused("the name of a new run must be lower-case hex"));
        }
        let RunOptions { storage, committer, new_run, .. } = &self.options;
        let mut catalog =
            Catalog::for_run(storage.clone(), new_run, Some(Arc::new(self.handle.clone())), committer.clone())?;
        for part in &job.bindings {
            if let Binding::Sink(sink) = part {
                sink.attach(&self.options.storage);
            }
        }
        let mut basis = self.choose(&catalog)?;
        let savepoint = if let StartFrom::Savepoint(from) = &self.options.start { Some(from.clone()) } else { None };
        let new_run = job.portion.as_ref().map_or(&self.options.new_run, |portion| &portion.run);
        let mut manifest = describe(&job.plan, new_run, job.clock.now_micros())?;
        if let Some(other) = basis.restored.as_ref().filter(|old| old.job != manifest.job && savepoint.is_none()) {
            return Err(Fault::refused(format!(
                "the checkpoints in {} belong to the job `{}`; give each job a folder of its own, or carry the state \
                 over with a savepoint",
                catalog.storage().locate(""),
                other.job
            )));
        }
        // A cluster has checked its tasks' state against the job.
        let (is_whole_job, RunOptions { drop_state, keep_state, place, .. }) = (job.portion.is_none(), &self.options);
        (manifest.job_file, manifest.stored_in) = place.clone().map(|place| (place.file, place.state)).unzip();
        let is_named = |step: &String| drop_state.contains(step) || keep_state.contains(step);
        let can_run_again = is_whole_job && job.plan.cannot_replay().is_none();
        let reads_more = |old: &Manifest| can_run_again && new_input(old, &manifest, is_named).is_some();
        if basis.restored.as_ref().is_some_and(|old| old.draining && !old.finished && reads_more(old)) {
            return Err(Fault::refused(
                "the job is being drained, and reads no more; let it end with its sources as they were",
            ));
        }
        let goes_on = savepoint.is_some() || basis.restored.as_ref().is_some_and(reads_more);
        let resumed = basis.restored.as_ref().filter(|old| savepoint.is_none() && (can_run_again || !old.finished));
        let reclaims = resumed.map_or(Ok(false), |old| reclaim(job, old, &manifest, drop_state))?;
        if let Some(finished) = basis.restored.take_if(|restored| restored.finished && !goes_on && !reclaims) {
            // Each pipe brings new input, and with no folder of output there is nothing to mix it with.
            let has_folder = manifest.steps.iter().any(|step| step.destination.is_some());
            if job.plan.cannot_replay().is_none() || has_folder || self.has_claimed {
                return self.settle(job, finished, &mut catalog).map(|()| None);
            }
            basis.replaced = Some(finished);
        }

        let source = savepoint.clone().unwrap_or_else(|| catalog.storage());
        let restored_from = basis.restored.as_ref().map(|restored| restored.checkpoint).filter(|&number| number > 0);
        let has_finished = basis.restored.as_ref().is_some_and(|restored| restored.finished);
        let is_new = savepoint.is_some() || has_finished || (restored_from.is_some() && !drop_state.is_empty());
        let is_meant = |step: &String| !is_whole_job || is_named(step);
        let between = |old| Moves::between(old, &manifest, place.as_ref(), keep_state, is_meant);
        let moves = basis.restored.as_ref().map(between).unwrap_or_default();
        let is_resuming = basis.restored.is_some() && savepoint.is_none();
        let advice = |damage: &Damage| match savepoint {
            Some(_) => SAVEPOINT_ADVICE.into(),
            None => advice(&catalog, restored_from, damage),
        };
        self.build_on(job, &mut manifest, basis, &catalog)?;
        read_indexes(&*source, &mut manifest).map_err(|trouble| trouble.advise(advice))?;
        in_flight::check(&*source, &manifest).map_err(|trouble| trouble.advise(advice))?;
        if is_resuming && is_whole_job && !self.has_claimed {
            self.check_output(job, &mut manifest, &catalog)?;
        }
        manifest.barrier = manifest.barrier.max(catalog.next_number);
        let source_of =
            |id: usize| if let Binding::Source(source) = &job.bindings[id] { Some(&**source) } else { None };
        for (id, step) in manifest.steps.iter_mut().enumerate() {
            let Some(source) = source_of(id) else { continue };
            if matches!(self.options.start, StartFrom::Fresh) {
                source.start_over();
            }
            begin_source(source, step)?;
        }
        moves.settle(&job.plan, source_of, &mut manifest)?;
        // With nothing new to read, a finished job runs only for the output that a sink has reclaimed.
        manifest.draining |= has_finished && !goes_on;
        if is_whole_job && !manifest.draining && !self.has_claimed {
            reopen(job, &mut manifest)?;
        }
        for_sinks(job, &manifest, |sink, start| sink.check(start))?;
        let restore = Restorer::new(&*source, &manifest, &advice);
        let first_checkpoint = manifest.barrier + 1;
        let launch = Launch { run: &manifest.run, first_checkpoint, restore: &restore, events: events.clone(), wakers };
        let (mut tasks, control) = assemble(job, &launch)?;
        restore.finish()?;
        if manifest.draining {
            tracing::info!("the job's input has ended or was drained, so it reads no more and goes on to its end");
            control.drain();
        }
        let (entries, duration) = (manifest.entries(), job.clock.elapsed().saturating_sub(began));

        if let Some(savepoint) = &savepoint {
            copy_state(&**savepoint, &mut manifest, &mut catalog)
                .map_err(|trouble| trouble.advise(|_| SAVEPOINT_ADVICE.into()))?;
        }
        let deal = |step| in_flight::deal(&job.plan, step, &manifest, &catalog.storage());
        let mut replays = (0..manifest.steps.len()).map(deal).collect::<Result<Vec<_>, _>>()?;
        tasks.iter_mut().for_each(|task| task.recover(|step, subtask| replays[step][subtask].take()));
        self.claim(job, &mut manifest, &mut catalog, is_new)?;
        if let Some(checkpoint) = restored_from {
            let restored = Restored { checkpoint, entries, in_flight_bytes: manifest.in_flight_bytes(), duration };
            self.handle.record(|figures| figures.restored = Some(restored));
            if job.portion.is_none() {
                announce(job, checkpoint, savepoint.is_some());
            }
        }
        for_sinks(job, &manifest, |sink, start| sink.start(start))?;
        tasks.iter_mut().filter(|_| reclaims).try_for_each(Task::resume_sinks)?;
        catalog.collect(job.plan.settings.checkpoints.retain);
        Ok(Some(Recovered { tasks, control, checkpointer: Checkpointer::new(job.clone(), manifest, catalog) }))
    }

    fn choose(&mut self, catalog: &Catalog) -> Result<Basis, Fault> {
        let explain = |trouble: Trouble| trouble.advise(|damage| advice(catalog, None, damage));
        let newest = catalog.newest().map(|number| catalog.read(number)).transpose();
        if self.has_claimed || self.tried_claim.is_some_and(|claim| catalog.newest() >= Some(claim)) {
            let own = newest.map_err(explain)?.filter(|newest| newest.writer == self.options.new_run);
            self.note_claim();
            return Ok(Basis { restored: Some(own.ok_or_else(|| catalog.fenced())?), replaced: None });
        }
        let replaced = |newest| match newest {
            Err(Trouble::Damaged(damage)) => {
                tracing::warn!("{damage}; output of that run that was not yet committed is discarded");
                Ok(None)
            }
            other => other.map_err(explain),
        };
        Ok(match &self.options.start {
            StartFrom::Latest => Basis { restored: newest.map_err(explain)?, replaced: None },
            StartFrom::Fresh => Basis { restored: None, replaced: replaced(newest)? },
            StartFrom::Savepoint(from) => {
                Basis { restored: Some(read_savepoint(&**from)?), replaced: replaced(newest)? }
            }
            &StartFrom::Checkpoint(wanted) => {
                let number = manifest_number(catalog, wanted)?;
                let restored = catalog.read(number).map_err(explain)?;
                Basis { restored: Some(catalog.forget_deleted(restored)), replaced: None }
            }
        })
    }

    /// Fills the job's empty manifest with what it takes over.
    fn build_on(&self, job: &JobGraph, manifest: &mut Manifest, basis: Basis, catalog: &Catalog) -> Result<(), Fault> {
        let Basis { restored, replaced } = basis;
        let RunOptions { start, drop_state, keep_state, earlier_output, .. } = &self.options;
        let is_known = |name: &str| manifest.step(name).or(restored.as_ref().and_then(|old| old.step(name))).is_some();
        for (flag, names) in [("--drop-state", drop_state), ("--keep-state", keep_state)] {
            if let Some(name) = names.iter().find(|name| !is_known(name)) {
                return Err(Fault::refused(format!("{flag}: neither the job nor its checkpoint has a step `{name}`")));
            }
        }
        manifest.earlier_runs = match (&replaced, &restored, start) {
            (Some(old), ..) => old.earlier_runs.iter().chain([&old.run]).cloned().collect(),
            (None, Some(old), StartFrom::Latest | StartFrom::Checkpoint(_)) => old.earlier_runs.clone(),
            _ => Vec::new(),
        };
        manifest.earlier_runs.drain(..manifest.earlier_runs.len().saturating_sub(MAX_EARLIER_RUNS));
        if let Some(mut restored) = restored {
            match start {
                StartFrom::Savepoint(from) => {
                    self.check_modules(&**from, &restored)
                        .map_err(|trouble| trouble.advise(|_| SAVEPOINT_ADVICE.into()))?;
                    // The run's own later manifest knows better what is still pending.
                    if replaced.as_ref().is_some_and(|old| old.run == restored.run && old.barrier >= restored.barrier) {
                        restored.steps.iter_mut().for_each(|step| step.output.clear());
                    }
                }
                StartFrom::Latest => {
                    let checked = self.check_modules(&*catalog.storage(), &restored);
                    checked.map_err(|trouble| trouble.advise(|_| module_advice(restored.checkpoint)))?;
                    manifest.run.clone_from(&restored.run);
                }
                StartFrom::Checkpoint(_) | StartFrom::Fresh => manifest.run.clone_from(&restored.run),
            }
            manifest.draining = restored.draining && !restored.finished;
            inherit(&job.plan, manifest, restored, drop_state, keep_state)?;
        }
        let earlier = replaced.into_iter().flat_map(|replaced| replaced.steps);
        for old in earlier.filter(|old| !old.output.is_empty() && !drop_state.contains(&old.name)) {
            match manifest.steps.iter_mut().find(|step| step.name == old.name && step.layout == old.layout) {
                Some(step) => step.output.extend(old.output),
                None => tracing::warn!("the last output of the earlier run's step `{}` may stay uncommitted", old.name),
            }
        }
        let chosen = earlier_output.or(matches!(start, StartFrom::Savepoint(_)).then_some(EarlierOutput::Keep));
        for step in &mut manifest.steps {
            step.earlier_output = chosen.unwrap_or(step.earlier_output);
        }
        Ok(())
    }

    /// Refuses state that is older than the output, unless the user is going back on purpose.
    fn check_output(&self, job: &JobGraph, manifest: &mut Manifest, catalog: &Catalog) -> Result<(), Fault> {
        let Some((step, barrier)) = newer_output(job, manifest)? else { return Ok(()) };
        if matches!(self.options.start, StartFrom::Checkpoint(_)) {
            // So that the next start does not take that output for a sign of lost state.
            manifest.barrier = barrier;
            return Ok(());
        }
        let is_overtaken = catalog.list()?.newest() != catalog.newest();
        Err(if is_overtaken { catalog.fenced() } else { outdated(manifest, &step, &catalog.storage().locate("")) })
    }

    fn check_modules(&self, storage: &dyn Storage, manifest: &Manifest) -> Result<(), Trouble> {
        // Before the first checkpoint they tell nothing, and there is none to go back to.
        let mut hashes = manifest.modules.iter().filter(|_| manifest.checkpoint > 0);
        hashes.try_for_each(|hash| checked_module(storage, hash, self.options.modules.get(hash)).map(drop))
    }

    fn claim(
        &mut self,
        job: &JobGraph,
        manifest: &mut Manifest,
        catalog: &mut Catalog,
        is_new: bool,
    ) -> Result<(), Fault> {
        manifest.modules.retain(|hash| self.options.modules.contains_key(hash));
        for hash in &manifest.modules {
            catalog.keep_module(hash, &self.options.modules[hash])?;
        }
        history::record(&job.history, manifest, catalog)?;
        self.tried_claim = Some(catalog.next_number);
        catalog.publish(manifest, is_new).map_err(Trouble::into_fault)?;
        let keeps_output = self.options.earlier_output.is_none_or(|earlier| earlier == EarlierOutput::Keep);
        match self.options.start {
            StartFrom::Savepoint(_) if keeps_output && manifest.steps.iter().any(|step| step.destination.is_some()) => {
                tracing::info!("earlier output is kept, so any that was committed after the savepoint appears twice");
            }
            StartFrom::Checkpoint(number) => {
                tracing::warn!("any output that was committed after checkpoint {number} appears twice");
            }
            _ => {}
        }
        self.note_claim();
        Ok(())
    }

    /// The user's wishes are in the manifest now, and a restart only resumes.
    fn note_claim(&mut self) {
        self.has_claimed = true;
        let RunOptions { start, drop_state, keep_state, earlier_output, .. } = &mut self.options;
        (*start, *drop_state, *keep_state, *earlier_output) = Default::default();
    }

    /// Commits the last output of a finished job, if a crash came between.
    fn settle(&self, job: &JobGraph, mut finished: Manifest, catalog: &mut Catalog) -> Result<(), Fault> {
        if !finished.has_output() && catalog.newest() == Some(finished.number) {
            return Ok(());
        }
        let mut pending = describe(&job.plan, &finished.run, finished.taken_at)?;
        pending.steps.iter_mut().for_each(|step| step.earlier_output = EarlierOutput::Keep);
        for old in finished.steps.iter_mut().filter(|old| !old.output.is_empty()) {
            match pending.steps.iter_mut().find(|step| step.name == old.name && step.layout == old.layout) {
                _ if self.options.drop_state.contains(&old.name) => old.output.clear(),
                Some(step) => step.output = std::mem::take(&mut old.output),
                None => return Err(Fault::refused(refusal(old, "the job has no such sink"))),
            }
        }
        for_sinks(job, &pending, |sink, start| sink.check(start))?;
        for_sinks(job, &pending, |sink, start| sink.start(start))?;
        catalog.publish(&mut finished, false).map_err(Trouble::into_fault)?;
        catalog.collect(job.plan.settings.checkpoints.retain);
        Ok(())
    }
}

/// Tells each sink how it starts, by a manifest whose steps are the job's.
fn for_sinks(
    job: &JobGraph,
    manifest: &Manifest,
    call: impl Fn(&dyn Sink, &Start<'_>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    for (part, step) in job.bindings.iter().zip(&manifest.steps) {
        if let Binding::Sink(sink) = part {
            let start = Start {
                run: &manifest.run,
                earlier_runs: &manifest.earlier_runs,
                earlier_output: step.earlier_output,
                recovered: &step.output,
            };
            call(&**sink, &start).map_err(|fault| in_step(fault, step))?;
        }
    }
    Ok(())
}

fn announce(job: &JobGraph, checkpoint: u64, is_savepoint: bool) {
    if is_savepoint {
        tracing::info!("starting a new run from the savepoint");
    } else {
        tracing::info!("resuming from checkpoint {checkpoint}");
    }
    if let Some((step, input)) = job.plan.cannot_replay() {
        tracing::warn!(
            "`{step}` cannot read {input} again: all that it is given now counts as new rows, and any that it \
             read after that checkpoint are lost unless they are given again. To start without state, pass --fresh"
        );
    }
}

/// Lets the job's sinks take back what they can no longer commit of a manifest's output, and says whether any has.
/// The steps of `new` are the job's.
fn reclaim(job: &JobGraph, manifest: &Manifest, new: &Manifest, drop_state: &[String]) -> Result<bool, Fault> {
    let mut any = false;
    for (part, step) in job.bindings.iter().zip(&new.steps) {
        if let (Binding::Sink(sink), Some(stored)) = (part, manifest.step(&step.name))
            && stored.layout == step.layout
            && !drop_state.contains(&step.name)
        {
            any |= sink.reclaim(&manifest.run, &stored.output).map_err(|fault| in_step(fault, stored))?;
        }
    }
    Ok(any)
}
