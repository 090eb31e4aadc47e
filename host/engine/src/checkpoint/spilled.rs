//! The files in which sinks keep output that waits for its commit. A manifest needs those that its
//! steps' `output` names.

use wasmill_api::{Fault, Storage, spilled_file};

use super::Trouble;
use super::catalog::Catalog;
use super::checkpointer::in_step;
use super::manifest::{Manifest, StepRecord};
use crate::job::{Job, Part};

pub(super) fn files(steps: &[StepRecord]) -> impl Iterator<Item = &str> {
    steps.iter().flat_map(|step| &step.output).filter_map(|entry| spilled_file(entry))
}

/// Copies the manifest's files that `catalog` lacks.
pub(super) fn copy(from: &dyn Storage, manifest: &Manifest, catalog: &mut Catalog) -> Result<(), Trouble> {
    for name in files(&manifest.steps) {
        if !catalog.has_file(name) {
            let bytes = from.read(name, None)?.ok_or_else(|| Trouble::damaged(from, name, "is missing"))?;
            catalog.create_new(name, vec![bytes])?;
        }
    }
    Ok(())
}

/// For an older checkpoint, whose files were deleted once their output was committed.
pub(super) fn forget_deleted(mut manifest: Manifest, catalog: &Catalog) -> Manifest {
    for step in &mut manifest.steps {
        step.output.retain(|entry| spilled_file(entry).is_none_or(|name| catalog.has_file(name)));
    }
    manifest
}

/// Lets the job's sinks take back what they can no longer commit of a manifest's output, and says whether any has.
/// The steps of `new` are the job's.
pub(super) fn reclaim(
    job: &Job,
    (manifest, new): (&Manifest, &Manifest),
    drop_state: &[String],
) -> Result<bool, Fault> {
    let mut any = false;
    for (part, step) in job.parts.iter().zip(&new.steps) {
        if let (Part::Sink(sink), Some(stored)) = (part, manifest.step(&step.name))
            && stored.layout == step.layout
            && !drop_state.contains(&step.name)
        {
            any |= sink.reclaim(&manifest.run, &stored.output).map_err(|fault| in_step(fault, stored))?;
        }
    }
    Ok(any)
}
