//! Starts a job whose stored history may overrule its file.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use wasmill_api::display_duration;
use wasmill_checkpoint::History;
use wasmill_engine::job::{JobGraph, Probation};
use wasmill_plan::ModuleSpec;

use super::note::{InFile, Note, Outcome, StepSwaps};
use super::replan::Replan;
use crate::running::step_id;
use crate::{Error, Job, JobFile};

/// The job to start, as planned and as assembled. `planned` is the file's own, if it has been loaded, and
/// `failed_calls` the state folder, if they are to be saved.
pub(crate) fn resume(
    file: &JobFile,
    planned: Option<Job>,
    stored: &History,
    drop_swap: &[String],
    failed_calls: Option<&Path>,
) -> Result<(Job, JobGraph), Error> {
    let mut note = Note::read(stored)?;
    reconcile(&mut note, file, drop_swap)?;
    let sandbox = planned.as_ref().map_or_else(|| file.sandbox(), |job| Ok(job.sandbox.clone()))?;
    let chosen = |note: &Note| Replan::new(file, &sandbox).swapped(note.clone(), stored);
    let replan = chosen(&note)?;
    let mut job = match planned {
        Some(job) if note.steps.is_empty() => job,
        _ => Job::new(file.clone(), replan.plan()?, sandbox.clone()),
    };
    failed_calls.into_iter().for_each(|state_folder| job.save_failed_calls(state_folder));
    let history = |note: &Note| note.history(|sha256| stored.modules.get(sha256).cloned());
    let mut assembled = JobGraph { history: history(&note)?, ..job.assemble()? };
    if let Some((step, trial)) = note.trial() {
        let duration = Duration::from_micros(trial.micros);
        let failed = note.after_trial(Outcome::Rewound);
        let old = chosen(&failed).and_then(|replan| job.with_plan(replan.plan()?).assemble_beside(Some(&assembled)));
        let old = old.map_err(|error| {
            Error::refused(format!(
                "step `{step}` is in probation, so the module before must still fit the job: {error}"
            ))
        })?;
        assembled.probation = Some(Arc::new(Probation {
            step: step_id(&assembled.plan, step)?,
            duration,
            passed: history(&note.after_trial(Outcome::Passed))?,
            fallback: JobGraph { history: history(&failed)?, ..old },
        }));
        tracing::warn!(
            "the probation of step `{step}` was interrupted, so its {} start over",
            display_duration(duration)
        );
    }
    Ok((job, assembled))
}

/// Lets the edits of the job file since each step's swap overrule that swap, and says what will run.
fn reconcile(note: &mut Note, file: &JobFile, drop_swap: &[String]) -> Result<(), Error> {
    let declared = file.declared_modules()?;
    if let Some(step) = drop_swap.iter().find(|step| !declared.contains_key(*step)) {
        return Err(Error::refused(format!("--drop-swap: the job has no step {step:?} with a module")));
    }
    let was_in_probation = note.trial().is_some();
    for (step, mut swaps) in std::mem::take(&mut note.steps) {
        if drop_swap.contains(&step) {
            tracing::info!("step `{step}` drops its swap, and runs the job file's module and config");
        } else if let Some(spec) = declared.get(&step)
            && stands(&step, &mut swaps, spec, file)?
        {
            note.steps.insert(step, swaps);
        }
    }
    if was_in_probation && note.trial().is_none() {
        *note = note.after_trial(Outcome::Rewound);
        note.records.last_mut().into_iter().for_each(|last| last.explain("the job file's module took its place"));
    }
    Ok(())
}

fn stands(step: &str, swaps: &mut StepSwaps, spec: &ModuleSpec, file: &JobFile) -> Result<bool, Error> {
    let before = swaps.file.clone();
    let read = file.hash_of(spec);
    let is_unreadable = read.is_err();
    let own = read.unwrap_or_else(|problem| {
        tracing::warn!("step `{step}`: the job file's module {:?} {problem}", spec.path);
        before.sha256.clone()
    });
    swaps.file = InFile::of(spec, own.clone());
    let choice = swaps.active();
    let swapped = choice.label();
    let other_pin = spec.sha256.as_ref().filter(|pin| **pin != choice.sha256);

    if choice.is_transform() || spec.is_transform() {
        let stands = own == choice.sha256 && (spec.config == before.config || spec.config == choice.config);
        if !stands {
            tracing::warn!("step `{step}` was edited in the job file since its swap, so it runs as the file has it");
        } else if spec.config != choice.config {
            tracing::warn!("step `{step}` keeps the swapped {swapped}, not the job file's; {}", way_back(step));
        }
        return Ok(stands);
    }
    if own != choice.sha256 && (own != before.sha256 || (other_pin.is_some() && spec.sha256 != before.pin)) {
        tracing::warn!(
            "step `{step}`: the job file's module has changed since the swap to {swapped}, so {:?} runs, with the \
             file's config",
            spec.path
        );
        return Ok(false);
    }
    if let Some(pin) = other_pin {
        return Err(Error::refused(format!(
            "step `{step}` last ran {swapped}, but its `sha256` is {pin}; set it to {} to go on with that module",
            choice.sha256
        )));
    }
    choice.pinned = spec.sha256.is_some();
    if spec.config != before.config && spec.config != choice.config {
        choice.config = spec.config.clone();
        tracing::warn!(
            "step `{step}` keeps the swapped module {swapped}, with the job file's config, which was edited"
        );
    } else if is_unreadable || own != choice.sha256 || spec.config != choice.config {
        tracing::warn!(
            "step `{step}` keeps the swapped module {swapped} and its config, not the job file's; {}",
            way_back(step)
        );
    }
    Ok(true)
}

fn way_back(step: &str) -> String {
    format!("`wasmill swap JOB {step}` goes over to those, and so does `run --drop-swap {step}`")
}
