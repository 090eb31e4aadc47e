//! Whether stored state is this job's, and whether it is as new as the job's output.

use std::collections::BTreeSet;
use std::path::Path;

use wasmill_api::{Fault, TimeDomain};
use wasmill_plan::StepKind;

use super::checkpointer::in_step;
use super::describe::list;
use super::manifest::{MAX_NUMBER, Manifest, StepRecord};
use super::recovery::begin_source;
use crate::job::{Job, Part};

/// Where a job's file and state are, as absolute paths or URLs.
#[derive(Clone)]
pub struct JobPlace {
    /// The job file.
    pub file: String,
    /// The checkpoints' storage.
    pub state: String,
    /// Whether there is a file at such a path.
    pub exists: fn(&str) -> bool,
}

impl JobPlace {
    /// The job file that stored `old`, if that is another one and has not just moved; and whether it is in another folder.
    fn other_file(&self, old: &Manifest) -> Option<(String, bool)> {
        let file = old.job_file.clone()?;
        let [old_path, own] = [&file, &self.file].map(Path::new);
        let is_copy =
            old_path.parent() != own.parent() && old.stored_in.as_ref() == Some(&self.state) && (self.exists)(&file);
        (is_copy || old_path.file_name() != own.file_name()).then_some((file, is_copy))
    }
}

/// The steps that read or write elsewhere than they did when the state was stored.
#[derive(Default)]
pub(super) struct Moves {
    steps: Vec<Move>,
    /// The job file that stored it, if that is another.
    other_file: Option<String>,
}

struct Move {
    step: usize,
    /// What has changed, as a sentence without its end.
    change: String,
    /// It is a source, and has no topic or path in common with before.
    has_other_input: bool,
    /// The splits that it had begun.
    begun: BTreeSet<String>,
    /// The user has said that it is on purpose.
    is_meant: bool,
}

impl Moves {
    /// The steps in `kept` count as moved, since they may leave splits that are gone.
    pub fn between(
        old: &Manifest,
        new: &Manifest,
        place: Option<&JobPlace>,
        kept: &[String],
        is_meant: impl Fn(&String) -> bool,
    ) -> Self {
        let (other_file, is_copy) = place.and_then(|place| place.other_file(old)).unzip();
        let is_relative = |step: &StepRecord| {
            step.has_path && step.places.iter().any(|place| !place.starts_with(['/', '<']) && !place.contains("://"))
        };
        let moved = |(index, step): (usize, &StepRecord)| {
            let stored = old.step(&step.name).filter(|stored| stored.kind == step.kind)?;
            let [from, to] = [stored, step].map(|it| list(it.places.iter().map(|place| format!("{place:?}"))));
            let [does, did] = if step.is_source() { ["reads", "read"] } else { ["writes", "wrote"] };
            (kept.contains(&step.name)
                || (!from.is_empty() && !to.is_empty() && from != to)
                || (is_copy == Some(true) && is_relative(step)))
            .then(|| Move {
                step: index,
                change: format!("step `{}` {does} {to}, but the state is of a job in which it {did} {from}", step.name),
                has_other_input: step.is_source() && stored.places.is_disjoint(&step.places),
                begun: stored.splits.iter().filter(|it| it.is_begun()).map(|it| it.name.clone()).collect(),
                is_meant: is_meant(&step.name),
            })
        };
        let has_state = old.steps.iter().any(StepRecord::has_state);
        Self { steps: new.steps.iter().enumerate().filter(|_| has_state).filter_map(moved).collect(), other_file }
    }

    /// Refuses a source that goes on with none of its splits, and any move in a copy of the job file. The unfinished
    /// splits that a source leaves on purpose are forgotten. The job's sources have begun.
    pub fn settle(&self, job: &Job, manifest: &mut Manifest) -> Result<(), Fault> {
        for moved in &self.steps {
            let (step, mut goes_on) = (&mut manifest.steps[moved.step], !moved.has_other_input);
            if let Part::Source(source) = &job.parts[moved.step] {
                let known: Vec<&str> = step.splits.iter().map(|split| &*split.name).collect();
                let listed = BTreeSet::from_iter(source.splits(job.parallelism(moved.step), &known)?);
                goes_on |= !moved.begun.is_disjoint(&listed);
                let count = step.splits.len();
                step.splits.retain(|split| !moved.is_meant || split.finished || listed.contains(&split.name));
                if step.splits.len() < count {
                    begin_source(&**source, step)?;
                }
            }
            if !moved.is_meant && (!goes_on || self.other_file.is_some()) {
                return Err(self.refusal(moved, step));
            }
        }
        Ok(())
    }

    /// As [`Self::settle`], for one who cannot ask the sources.
    pub fn check(&self, manifest: &Manifest) -> Result<(), Fault> {
        let stray = self.steps.iter().find(|moved| moved.has_other_input && !moved.is_meant);
        stray.map_or(Ok(()), |moved| Err(self.refusal(moved, &manifest.steps[moved.step])))
    }

    fn refusal(&self, moved: &Move, step: &StepRecord) -> Fault {
        let file = self.other_file.as_ref().map(|file| format!(", run from {file:?}")).unwrap_or_default();
        let then = if step.is_source() { ", which reads from its start whatever is new to that step" } else { "" };
        Fault::refused(format!(
            "{}{file}. If this is another job, give it a `name` of its own. To go on with that state, pass \
             `--keep-state {}`{then}. To start over, pass --fresh",
            moved.change, step.name
        ))
    }
}

/// A source of `new` that may have rows which the job that finished as `old` had no way to read, or that the user
/// has named in a flag.
pub(super) fn new_input<'a>(old: &Manifest, new: &'a Manifest, is_named: impl Fn(&String) -> bool) -> Option<&'a str> {
    let is_new = |step: &&StepRecord| {
        let Some(stored) = old.step(&step.name).filter(|_| !is_named(&step.name)) else { return true };
        // The first release did not store the places.
        let has_moved = !stored.places.is_empty() && (&stored.places, stored.follows) != (&step.places, step.follows);
        has_moved || stored.layout != step.layout
    };
    new.steps.iter().filter(|step| step.is_source()).find(is_new).map(|step| &*step.name)
}

/// Lets event time run again in each step where it has ended, and behind which there is now more to read.
pub(super) fn reopen(job: &Job, manifest: &mut Manifest) -> Result<(), Fault> {
    let has_ended = |step: &StepRecord| step.watermarks.iter().any(|watermark| watermark.time == i64::MAX);
    if !manifest.steps.iter().any(has_ended) {
        return Ok(());
    }
    let (mut refusals, mut gets_more) = (Vec::new(), Vec::new());
    for (id, (step, stored)) in job.plan.logical.steps.iter().zip(&mut manifest.steps).enumerate() {
        let mut timed =
            step.inputs.iter().filter(|input| input.timed && !input.broadcast).flat_map(|input| &input.edges);
        gets_more.push(match &job.parts[id] {
            Part::Source(source) if source.watch_interval().is_some() => true,
            Part::Source(source) => {
                let known: Vec<&str> = stored.splits.iter().map(|split| &*split.name).collect();
                let finished = BTreeSet::from_iter(stored.splits.iter().filter(|it| it.finished).map(|it| &it.name));
                let listed = source.splits(job.parallelism(id), &known).map_err(|fault| in_step(fault, stored))?;
                listed.iter().any(|name| !finished.contains(name))
            }
            _ => timed.any(|edge| gets_more[edge.from]),
        });
        if !gets_more[id] || !has_ended(stored) {
            continue;
        }
        if matches!(&step.kind, StepKind::Window(window) if window.domain == TimeDomain::Event) {
            refusals.push(format!(
                "the input of step `{name}` had finished, so it has given all its windows and every new row would be late. \
                 Pass `--drop-state {name}` to start its windows anew: one that has rows from before and after then \
                 gives two results. Or start over with --fresh",
                name = step.name
            ));
        }
        stored.watermarks.retain(|watermark| watermark.time < i64::MAX);
    }
    if refusals.is_empty() { Ok(()) } else { Err(Fault::refused(refusals.join("\n"))) }
}

/// The first sink that has committed the output of a later barrier than the manifest's, and the greatest such barrier.
pub(super) fn newer_output(job: &Job, manifest: &Manifest) -> Result<Option<(String, u64)>, Fault> {
    let mut newer: Option<(String, u64)> = None;
    for (part, step) in job.parts.iter().zip(&manifest.steps) {
        let Part::Sink(sink) = part else { continue };
        let newest = sink.newest_commit(&manifest.run).map_err(|fault| in_step(fault, step))?;
        if let Some(barrier) = newest.filter(|barrier| (manifest.barrier + 1..MAX_NUMBER / 2).contains(barrier)) {
            let (_, greatest) = newer.get_or_insert_with(|| (step.name.clone(), barrier));
            *greatest = barrier.max(*greatest);
        }
    }
    Ok(newer)
}

/// For a manifest that is older than the output of the sink `step`, and is the newest in `place`.
pub(super) fn outdated(manifest: &Manifest, step: &str, place: &str) -> Fault {
    let way_on = match manifest.checkpoint {
        0 => String::new(),
        number => format!("; or pass `--from-checkpoint {number}` to go on from here, and write those rows again"),
    };
    Fault::refused(format!(
        "the state in {place} is older than the output that step `{step}` has committed, so rows would be written \
         twice. Put the newest state back{way_on}; or start over with --fresh"
    ))
}
