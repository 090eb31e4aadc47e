//! `bench --profile`: a measurement during which the guests are sampled.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use wasmill_sandbox::Profile;

use super::report::Report;
use super::{Bench, Prepared, module_steps};
use crate::refuse;

pub fn profile(bench: &Bench, path: &Path) -> Result<Report> {
    let profile = Profile::default();
    let job = super::load(&bench.file.clone().profiled(profile.clone()))?;
    module_steps(&job, "--profile")?;
    let name = job.name().to_owned();
    let prepared = Prepared::new(job)?;
    // The last check, so that a refusal leaves an earlier profile as it was.
    let cannot_write = format!("cannot write the profile {path:?}");
    let mut file = BufWriter::new(File::create(path).map_err(|error| refuse(format!("{cannot_write}: {error}")))?);

    // The profile of a job that failed shows where its guests hung.
    let report = prepared.measure(bench);
    let written = profile.write(&name, &mut file).and_then(|()| file.flush());
    if written.is_ok() {
        crate::say(&format!("Wrote the profile {path:?}, which https://profiler.firefox.com opens."));
    }
    let report = report?;
    written.context(cannot_write)?;
    Ok(report)
}
