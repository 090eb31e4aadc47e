//! Whether stored state is this job's.

use std::collections::BTreeSet;
use std::path::Path;

use itertools::Itertools;
use wasmill_api::{Fault, Source};
use wasmill_plan::{Plan, StepId};

use crate::manifest::{Manifest, StepRecord, in_step};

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
pub struct Moves {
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
            let [from, to] = [stored, step].map(|it| it.places.iter().map(|place| format!("{place:?}")).join(", "));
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
    /// splits that a source leaves on purpose are forgotten. `source_of` gives a step's source, which has begun.
    pub fn settle<'a>(
        &self,
        plan: &Plan,
        source_of: impl Fn(StepId) -> Option<&'a dyn Source>,
        manifest: &mut Manifest,
    ) -> Result<(), Fault> {
        for moved in &self.steps {
            let (step, mut goes_on) = (&mut manifest.steps[moved.step], !moved.has_other_input);
            if let Some(source) = source_of(moved.step) {
                let known: Vec<&str> = step.splits.iter().map(|split| &*split.name).collect();
                let listed = BTreeSet::from_iter(source.splits(plan.parallelism(moved.step), &known)?);
                goes_on |= !moved.begun.is_disjoint(&listed);
                let count = step.splits.len();
                step.splits.retain(|split| !moved.is_meant || split.finished || listed.contains(&split.name));
                if step.splits.len() < count {
                    begin_source(source, step)?;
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
pub fn new_input<'a>(old: &Manifest, new: &'a Manifest, is_named: impl Fn(&String) -> bool) -> Option<&'a str> {
    let is_new = |step: &&StepRecord| {
        let Some(stored) = old.step(&step.name).filter(|_| !is_named(&step.name)) else { return true };
        // The first release did not store the places.
        let has_moved = !stored.places.is_empty() && (&stored.places, stored.follows) != (&step.places, step.follows);
        has_moved || stored.layout != step.layout
    };
    new.steps.iter().filter(|step| step.is_source()).find(is_new).map(|step| &*step.name)
}

pub fn begin_source(source: &dyn Source, step: &mut StepRecord) -> Result<(), Fault> {
    let begun = source.begin(step.splits.drain(..).map(Into::into).collect()).map_err(|fault| in_step(fault, step))?;
    step.splits.extend(begun.into_iter().map(Into::into));
    Ok(())
}
