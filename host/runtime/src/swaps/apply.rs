//! Swaps and rollbacks.

use std::sync::Arc;
use std::time::Duration;

use wasmill_control::{Migration, Report, SwapAnswer, SwapMode, SwapRequest, Swapped};
use wasmill_engine::job::{JobGraph, Probation};
use wasmill_engine::revision::Switch;
use wasmill_engine::run::Request;
use wasmill_plan::{Manifest, Role, StateManifest};
use wasmill_sandbox::ModuleFile;

use super::Swaps;
use super::candidate::{Candidate, Target};
use super::note::{Note, Outcome, Trial};
use super::records::Latest;
use super::replan::{Replan, about_module};
use crate::running::step_id;
use crate::{Error, ErrorKind};

/// How a swap goes into the history.
#[derive(Clone, Copy)]
pub(crate) enum Change {
    Swap,
    Probation(Duration),
    Rollback,
}

impl Swaps {
    pub(crate) fn swap(&self, request: SwapRequest) -> Result<SwapAnswer, Error> {
        let (step, module) = (request.step.clone(), request.module.as_ref().map(|module| module.name.clone()));
        self.try_swap(request).inspect_err(|error| self.remember_refusal(&step, &module.unwrap_or_default(), error))
    }

    fn try_swap(&self, request: SwapRequest) -> Result<SwapAnswer, Error> {
        let what = match request.mode {
            SwapMode::Apply { probation: None, .. } => "a swap",
            SwapMode::Apply { .. } => "a swap with probation",
            SwapMode::DryRun => "a dry run",
            SwapMode::Shadow(_) => "a shadow",
        };
        if !matches!(request.mode, SwapMode::Apply { probation: None, .. }) {
            self.run.need_one_machine(what)?;
        }
        let turn = self.run.take_turn(what)?;
        let remembered = |candidate: &Candidate, report: Report| {
            self.remember(&request.step, &candidate.choice.module, what, report.ok, &report.text);
            SwapAnswer::Report(report)
        };
        let job = self.run.settled_job()?;
        let target = self.target(&job, &request.step)?;
        let candidate = if request.module.is_none() && request.config.is_none() {
            self.in_job_file(&target)?
        } else {
            let module = request.module.map(|module| {
                let file = ModuleFile::new(module.bytes.into()).map_err(about_module(&module.name));
                file.map(|file| (module.name, file))
            });
            self.offered(&target, module.transpose()?, request.config)?
        };
        let revised = self.revised(&target, &candidate)?;
        Ok(match request.mode {
            SwapMode::Apply { probation, wait } => {
                let change = probation.map_or(Change::Swap, Change::Probation);
                let mut swapped = self.apply(&target, &candidate, revised, change)?;
                // A rollback may come meanwhile.
                drop(turn);
                if wait {
                    self.await_verdict(&mut swapped.swap);
                }
                SwapAnswer::Applied(swapped)
            }
            SwapMode::DryRun => remembered(&candidate, self.dry_run(&target, revised)?),
            SwapMode::Shadow(duration) => remembered(&candidate, self.shadow(&target, &revised, duration)?),
        })
    }

    pub(crate) fn roll_back(&self, step: &str) -> Result<Swapped, Error> {
        let _turn = self.run.take_turn("a rollback")?;
        let job = self.run.job();
        if job.probation.as_ref().is_some_and(|probation| job.plan.logical.steps[probation.step].name == step) {
            return self.rewind(&job);
        }
        let job = self.run.settled_job()?;
        let target = self.target(&job, step)?;
        let candidate = self.previous(&target)?;
        let back = self.revised(&target, &candidate).and_then(|revised| {
            let mut states = paired_states(&target.call.manifest, manifest(&revised, step)?);
            if let Some((written, _)) = states.find(|(written, wanted)| !wanted.accepts(written.version)) {
                return Err(Error::refused(format!(
                    "the state of step `{step}` has moved on: {:?} cannot read version {} of `{}`",
                    candidate.choice.module, written.version, written.name
                )));
            }
            drop(states);
            self.apply(&target, &candidate, revised, Change::Rollback)
        });
        back.map_err(|error| match (error.kind(), &target.swaps.savepoint) {
            (ErrorKind::Refused, kept @ Some(_)) => Error::refused(match self.savepoints.kept(kept.as_ref()) {
                Some(path) => format!(
                    "{error}. The savepoint {path:?} holds the state from before the migration: stop the job, and run \
                     it with --from that folder, which repeats the output since"
                ),
                None => format!("{error}. The savepoint from before the migration is no longer in the state folder"),
            }),
            _ => error,
        })
    }

    fn rewind(&self, job: &JobGraph) -> Result<Swapped, Error> {
        let number = self.note(job)?.records.last().map_or(0, |record| record.number);
        let applied = self.run.ask(Request::Rewind)?;
        let mut latest = self.latest.lock();
        let swapped = latest.filter(|latest| latest.number == number).and_then(|latest| latest.applied);
        *latest = Some(Latest { number, applied: swapped, undone: Some((job.clock.now_micros(), applied)) });
        drop(latest);
        self.answer(None)
    }

    /// The job with `candidate` in the step's place.
    pub(crate) fn revised(&self, target: &Target, candidate: &Candidate) -> Result<JobGraph, Error> {
        let mut replan = Replan::of_running(&self.run.planned, &target.job.plan, self.parallelism.lock().clone());
        replan.choose(target.name, &candidate.choice, candidate.loaded.clone());
        self.run.planned.with_plan(replan.plan()?).assemble_beside(Some(target.job))
    }

    pub(crate) fn apply(
        &self,
        target: &Target,
        candidate: &Candidate,
        revised: JobGraph,
        change: Change,
    ) -> Result<Swapped, Error> {
        let (old, new) = (&target.call.manifest, manifest(&revised, target.name)?.clone());
        let migration = migration(old, &new);
        if let Some(worker) = &self.run.worker {
            let revised = self.with_history(target, revised, &self.noted(target, candidate, change, None)?, change)?;
            worker.swap(target.job, &revised, matches!(change, Change::Rollback))?;
            return self.announce(target, candidate, migration);
        }
        let moves_on = migration.is_some() || paired_states(old, &new).any(|(old, new)| !old.accepts(new.version));
        let savepoint = moves_on.then(|| self.savepoints.new_name(target.name));

        let note = self.noted(target, candidate, change, savepoint.clone())?;
        let prepare = if let Change::Rollback = change { Switch::prepare_return } else { Switch::prepare };
        let switch = prepare(target.job, self.with_history(target, revised, &note, change)?)?;
        if old.states != new.states {
            // The engine goes by the versions that its last checkpoint counted.
            self.run.ask(Request::Checkpoint)?;
        }
        savepoint.as_deref().map(|name| self.savepoints.keep(name)).transpose()?;
        let answer = self.run.ask(Request::Swap(switch));
        match (&savepoint, &answer) {
            (Some(name), Err(error)) if error.kind() == ErrorKind::Refused => self.savepoints.discard(name),
            // After a failure the swap may be durable all the same.
            (Some(name), _) => self.savepoints.trim(name),
            (None, _) => {}
        }
        let number = note.records.last().map_or(0, |record| record.number);
        *self.latest.lock() = Some(Latest { number, applied: Some(answer?), undone: None });
        self.announce(target, candidate, migration)
    }

    fn announce(&self, target: &Target, candidate: &Candidate, migration: Option<Migration>) -> Result<Swapped, Error> {
        tracing::info!("step `{}` now runs {}", target.name, candidate.choice.label());
        self.answer(migration)
    }

    /// The history as it is once the swap has taken effect.
    fn noted(
        &self,
        target: &Target,
        candidate: &Candidate,
        change: Change,
        savepoint: Option<String>,
    ) -> Result<Note, Error> {
        let (mut note, mut swaps, choice) = (self.note(target.job)?, target.swaps.clone(), candidate.choice.clone());
        if let Change::Rollback = change {
            note.undo(target.name);
        }
        let record = note.record(target.name, &choice, target.job.clock.now_micros());
        record.savepoint = savepoint.clone();
        swaps.file = candidate.file.clone();
        if let Change::Probation(duration) = change {
            record.outcome = Outcome::OnProbation;
            let micros = duration.as_micros().try_into().unwrap_or(u64::MAX);
            swaps.trial = Some(Trial { candidate: choice, micros, savepoint });
        } else {
            swaps.settle(choice, savepoint);
        }
        note.steps.insert(target.name.into(), swaps);
        Ok(note)
    }

    fn with_history(&self, target: &Target, mut job: JobGraph, note: &Note, change: Change) -> Result<JobGraph, Error> {
        let held = &target.job.history.modules;
        let history = |note: &Note| {
            note.history(|hash| held.get(hash).cloned().or_else(|| self.run.planned.sandbox.module_bytes(hash)))
        };
        job.history = history(note)?;
        if let Change::Probation(duration) = change {
            job.probation = Some(Arc::new(Probation {
                step: step_id(&job.plan, target.name)?,
                duration,
                passed: history(&note.after_trial(Outcome::Passed))?,
                fallback: JobGraph { history: history(&note.after_trial(Outcome::Rewound))?, ..target.job.clone() },
            }));
        }
        Ok(job)
    }
}

fn manifest<'a>(job: &'a JobGraph, step: &str) -> Result<&'a Manifest, Error> {
    let call = job.plan.logical.steps[step_id(&job.plan, step)?].module_call();
    Ok(&call.expect("only a step with a module is revised").manifest)
}

/// Each state that both modules declare. An aggregate has one, whatever it calls it.
fn paired_states<'a>(
    old: &'a Manifest,
    new: &'a Manifest,
) -> impl Iterator<Item = (&'a StateManifest, &'a StateManifest)> {
    let is_same = |a: &StateManifest, b: &StateManifest| old.role == Role::Aggregate || a.name == b.name;
    old.states.iter().filter_map(move |state| Some((state, new.states.iter().find(|other| is_same(state, other))?)))
}

/// Of the first state that the new module migrates.
fn migration(old: &Manifest, new: &Manifest) -> Option<Migration> {
    let (old, new) = paired_states(old, new).find(|(old, new)| new.migrates_versions.contains(&old.version))?;
    Some(Migration { from: vec![old.version], to: new.version })
}
