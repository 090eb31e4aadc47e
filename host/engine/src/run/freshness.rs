//! Whether stored state is as new as the job's input and output.

use std::collections::BTreeSet;

use wasmill_api::{Fault, TimeDomain};
use wasmill_checkpoint::manifest::{MAX_NUMBER, Manifest, StepRecord, in_step};
use wasmill_plan::StepKind;

use crate::job::{Binding, JobGraph};

/// Lets event time run again in each step where it has ended, and behind which there is now more to read.
pub(super) fn reopen(job: &JobGraph, manifest: &mut Manifest) -> Result<(), Fault> {
    let has_ended = |step: &StepRecord| step.watermarks.iter().any(|watermark| watermark.time == i64::MAX);
    if !manifest.steps.iter().any(has_ended) {
        return Ok(());
    }
    let (mut refusals, mut gets_more) = (Vec::new(), Vec::new());
    for (id, (step, stored)) in job.plan.logical.steps.iter().zip(&mut manifest.steps).enumerate() {
        // Rows without event time may be on their way to the step that gives it.
        let is_timed = step.inputs.iter().any(|input| input.timed);
        let counted = step.inputs.iter().filter(|input| input.timed == is_timed && !input.broadcast);
        let mut timed = counted.flat_map(|input| &input.edges);
        gets_more.push(match &job.bindings[id] {
            Binding::Source(source) if source.watch_interval().is_some() => true,
            Binding::Source(source) => {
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
        if matches!(step.kind, StepKind::Join(_)) && step.late().is_some() {
            refusals.push(format!(
                "the input of step `{name}` had finished, so it has let go of the rows that new ones might match. Pass \
                 `--drop-state {name}` to join only new rows, or start over with --fresh",
                name = step.name
            ));
        }
        stored.watermarks.retain(|watermark| watermark.time < i64::MAX);
    }
    if refusals.is_empty() { Ok(()) } else { Err(Fault::refused(refusals.join("\n"))) }
}

/// The first sink that has committed the output of a later barrier than the manifest's, and the greatest such barrier.
pub(super) fn newer_output(job: &JobGraph, manifest: &Manifest) -> Result<Option<(String, u64)>, Fault> {
    let mut newer: Option<(String, u64)> = None;
    for (part, step) in job.bindings.iter().zip(&manifest.steps) {
        let Binding::Sink(sink) = part else { continue };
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
