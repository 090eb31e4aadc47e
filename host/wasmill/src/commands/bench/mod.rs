//! `wasmill bench`: runs a job in a throwaway folder, and reports on one stretch of it.

mod compare;
mod comparison;
mod profile;
mod reading;
mod report;
mod turn;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;
use wasmill::{Job, Run, RunOptions};
use wasmill_api::{Delivery, SinkConnector, Text, parse_duration};
use wasmill_connectors::Discard;
use wasmill_connectors::files::FileSink;
use wasmill_connectors::stdio::StdoutSink;
use wasmill_plan::{Plan, Step, StepKind};

use self::reading::Reading;
use self::report::Report;
use super::{Done, JobArgs, refuse, watch};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// How long to measure, unless the input ends first
    #[arg(long, default_value = "10s", value_parser = parse_duration)]
    duration: Duration,
    /// How long to run before measuring
    #[arg(long, default_value = "1s", value_name = "DURATION", value_parser = parse_duration)]
    warm_up: Duration,
    /// Write a profile of the guests, which the Firefox Profiler opens
    #[arg(long, value_name = "FILE", conflicts_with_all = ["compare", "step"])]
    profile: Option<PathBuf>,
    /// Measure the job with its own module and with this one, in turns
    #[arg(long, value_name = "MODULE")]
    compare: Option<PathBuf>,
    /// The step whose module to compare, if several have one
    #[arg(long, requires = "compare")]
    step: Option<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub fn execute(args: Args) -> Done {
    if args.duration.is_zero() {
        return Err(refuse("--duration must be above zero"));
    }
    let report = match (&args.compare, &args.profile) {
        (Some(module), _) => {
            let comparison = compare::compare(&args, module)?;
            return if args.json { terminal::report(&comparison) } else { terminal::stdout(&comparison.text()) };
        }
        (None, Some(path)) => profile::measure(&args, path)?,
        (None, None) => Prepared::new(args.job.load()?)?.measure(&args)?,
    };
    if args.json { terminal::report(&report) } else { terminal::stdout(&report.text()) }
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

    fn measure(self, args: &Args) -> Result<Report> {
        let handle = self.run.handle();
        let (cold, mut warm, mut end) = (Reading::take(&handle), None, None);
        watch::complete(self.run, args.warm_up, || {
            if warm.is_none() {
                warm = Some(Reading::take(&handle));
                return args.duration;
            }
            end = Some(Reading::take(&handle));
            handle.stop();
            Duration::MAX
        })?;
        let ended_early = end.is_none();
        let end = end.unwrap_or_else(|| Reading::take(&handle));
        // What is left after the warm-up may be little but the final checkpoint.
        let warm = warm.filter(|warm| !ended_early || end.summary.seconds >= 2.0 * warm.summary.seconds);
        Ok(Report::new(warm.as_ref().unwrap_or(&cold), &end, warm.is_none()))
    }
}

/// The steps that have a module. `flag` needs at least one.
fn module_steps<'a>(job: &'a Job, flag: &str) -> Result<Vec<&'a Step>> {
    let steps: Vec<_> = job.plan().logical.steps.iter().filter(|step| step.module_call().is_some()).collect();
    if steps.is_empty() {
        return Err(refuse(format!("{flag} needs a step with a `module`, and the job `{}` has none", job.name())));
    }
    Ok(steps)
}

/// Sends all that the job would write or print, checkpoints included, to `scratch`.
fn redirect(plan: &mut Plan, scratch: &Path) -> Done {
    let scratch = std::path::absolute(scratch)?;
    let scratch =
        scratch.to_str().ok_or_else(|| refuse(format!("{scratch:?} is not UTF-8; set TMPDIR to a path that is")))?;
    plan.leave_cluster();
    plan.settings.checkpoints.store = None;
    for (number, step) in plan.logical.steps.iter_mut().enumerate() {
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
