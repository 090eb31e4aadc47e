//! Runs a job in a throwaway folder, and reports on one stretch of it.

mod compare;
mod comparison;
mod report;
mod sample;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;
use wasmill_api::{Delivery, SinkConnector, Text};
use wasmill_connectors::Discard;
use wasmill_connectors::files::FileSink;
use wasmill_connectors::stdio::StdoutSink;
use wasmill_plan::{Plan, Step, StepKind};
use wasmill_runtime::{Job, JobFile, Run, RunOptions, Summary};
use wasmill_sandbox::Profile;

use self::report::{Measurement, Report};
use crate::refuse;

pub use self::compare::compare;

/// What to measure.
pub struct Bench {
    pub file: JobFile,
    /// That file's path and overrides, for the processes that a comparison starts.
    pub job: PathBuf,
    pub overrides: Vec<String>,
    pub warm_up: Duration,
    pub duration: Duration,
    pub attend: Attend,
}

/// Completes a run. Meanwhile it calls the function after that long, and again after each wait that it returns.
pub type Attend = fn(Run, Duration, &mut (dyn FnMut() -> Duration + Send)) -> Result<Summary>;

pub fn measure(bench: &Bench) -> Result<Report> {
    Prepared::new(load(&bench.file)?)?.measure(bench)
}

fn load(file: &JobFile) -> Result<Job> {
    let job = file.load()?;
    job.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(job)
}

/// A job that has passed every check, and will write only to a throwaway folder.
struct Prepared {
    run: Run,
    /// After the run, whose state lies in it.
    _scratch: TempDir,
}

impl Prepared {
    fn new(mut job: Job) -> Result<Self> {
        let scratch = tempfile::Builder::new().prefix("wasmill-bench-").tempdir();
        let scratch = scratch.context("cannot make a throwaway folder; set TMPDIR to a folder that you can write")?;
        redirect(job.plan_mut(), scratch.path())?;
        let mut options = RunOptions::default();
        options.state_dir = Some(scratch.path().join("state"));
        options.forget_failed_calls = true;
        Ok(Self { run: job.prepare(options)?, _scratch: scratch })
    }

    fn measure(self, bench: &Bench) -> Result<Report> {
        let handle = self.run.handle();
        let (cold, mut warm, mut end) = (Measurement::take(&handle), None, None);
        (bench.attend)(self.run, bench.warm_up, &mut || {
            if warm.is_none() {
                warm = Some(Measurement::take(&handle));
                return bench.duration;
            }
            end = Some(Measurement::take(&handle));
            handle.stop();
            Duration::MAX
        })?;
        let ended_early = end.is_none();
        let end = end.unwrap_or_else(|| Measurement::take(&handle));
        // What is left after the warm-up may be little but the final checkpoint.
        let warm = warm.filter(|warm| !ended_early || end.summary.seconds >= 2.0 * warm.summary.seconds);
        Ok(Report::new(warm.as_ref().unwrap_or(&cold), &end, warm.is_none()))
    }
}

/// The steps that have a module. `flag` needs at least one.
fn module_steps<'a>(job: &'a Job, flag: &str) -> Result<Vec<&'a Step>> {
    let steps: Vec<_> = job.plan().logical.steps.iter().filter(|step| step.module_hash().is_some()).collect();
    if steps.is_empty() {
        return Err(refuse(format!("{flag} needs a step with a `module`, and the job `{}` has none", job.name())));
    }
    Ok(steps)
}

/// Sends all that the job would write or print, checkpoints included, to `scratch`.
fn redirect(plan: &mut Plan, scratch: &Path) -> Result<()> {
    let scratch = std::path::absolute(scratch)?;
    let scratch =
        scratch.to_str().ok_or_else(|| refuse(format!("{scratch:?} is not UTF-8; set TMPDIR to a path that is")))?;
    plan.leave_cluster();
    plan.settings.checkpoints.store = None;
    for (number, step) in plan.logical.steps.iter_mut().enumerate() {
        if let Some(what) = step.source().and_then(|source| source.abilities().consumes) {
            let name = &step.name;
            return Err(refuse(format!(
                "step `{name}`: a measurement would use up the job's {what}; give it other input"
            )));
        }
        let StepKind::Sink(sink) = &mut step.kind else { continue };
        let path = Text::Plain(format!("{scratch}/sink-{number}"));
        let files = match (sink.connector.get::<FileSink>(), sink.connector.get::<StdoutSink>()) {
            (Some(files), _) => Some(FileSink { path, ..files.clone() }),
            (_, stdout) => stdout.map(|stdout| FileSink::plain(path, stdout.format)),
        };
        // A measurement must not reach a real server.
        (sink.connector, sink.delivery) = match files {
            Some(files) => (SinkConnector::new("file", files, |it| it), Delivery::ExactlyOnce),
            None => (SinkConnector::new("discard", Discard, |it| it), Delivery::AtLeastOnce),
        };
    }
    Ok(())
}

/// A measurement during which the guests are sampled.
pub fn profile(bench: &Bench, path: &Path) -> Result<Report> {
    let profile = Profile::default();
    let job = load(&bench.file.clone().profiled(profile.clone()))?;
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
