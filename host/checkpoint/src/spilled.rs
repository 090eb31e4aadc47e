//! The files in which sinks keep output that waits for its commit. A manifest needs those that its
//! steps' `output` names.

use wasmill_api::{Storage, spilled_file};

use crate::Trouble;
use crate::catalog::Catalog;
use crate::manifest::{Manifest, StepRecord};

pub fn files(steps: &[StepRecord]) -> impl Iterator<Item = &str> {
    steps.iter().flat_map(|step| &step.output).filter_map(|entry| spilled_file(entry))
}

/// Copies the manifest's files that `catalog` lacks.
pub fn copy(from: &dyn Storage, manifest: &Manifest, catalog: &mut Catalog) -> Result<(), Trouble> {
    for name in files(&manifest.steps) {
        if !catalog.has_file(name) {
            let bytes = from.read(name, None)?.ok_or_else(|| Trouble::damaged(from, name, "is missing"))?;
            catalog.create_new(name, vec![bytes])?;
        }
    }
    Ok(())
}

/// For an older checkpoint, whose files were deleted once their output was committed.
pub fn forget_deleted(mut manifest: Manifest, catalog: &Catalog) -> Manifest {
    for step in &mut manifest.steps {
        step.output.retain(|entry| spilled_file(entry).is_none_or(|name| catalog.has_file(name)));
    }
    manifest
}
