//! `wasmill bench`: runs a job in a throwaway folder, and reports on one stretch of it.

mod reading;
mod report;

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use wasmill::RunOptions;
use wasmill_plan::{Delivery, FileSink, Plan, SinkConnector, StepKind, Text, parse_duration};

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
    #[arg(long, default_value = "1s", value_parser = parse_duration)]
    warm_up: Duration,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub fn execute(args: Args) -> Done {
    if args.duration.is_zero() {
        return Err(refuse("--duration must be above zero"));
    }
    let mut job = args.job.load()?;
    let scratch = tempfile::Builder::new().prefix("wasmill-bench-").tempdir();
    let scratch = scratch.context("cannot make a throwaway folder; set TMPDIR to a folder that you can write")?;
    redirect(job.plan_mut(), scratch.path())?;
    let mut options = RunOptions::default();
    options.state_folder = Some(scratch.path().join("state"));
    options.forget_failed_calls = true;
    let run = job.prepare(options)?;

    let handle = run.handle();
    let (cold, mut warm, mut end) = (Reading::take(&handle), None, None);
    watch::complete(run, args.warm_up, || {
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
    let report = Report::new(warm.as_ref().unwrap_or(&cold), &end, warm.is_none());
    if args.json { terminal::report(&report) } else { terminal::stdout(&report.text()) }
}

/// Sends all that the job would write or print, checkpoints included, to `scratch`.
fn redirect(plan: &mut Plan, scratch: &Path) -> Done {
    let scratch = std::path::absolute(scratch)?;
    let scratch =
        scratch.to_str().ok_or_else(|| refuse(format!("{scratch:?} is not UTF-8; set TMPDIR to a path that is")))?;
    plan.settings.checkpoints.store = None;
    for (number, step) in plan.logical.steps.iter_mut().enumerate() {
        let StepKind::Sink(sink) = &mut step.kind else { continue };
        let path = Text::Plain(format!("{scratch}/sink-{number}"));
        match sink.connector {
            SinkConnector::File(ref mut files) => files.path = path,
            SinkConnector::Stdout { format } => {
                let files = FileSink { path, format, compression: None, roll: None, partition_by: Vec::new() };
                (sink.connector, sink.delivery) = (SinkConnector::File(files), Delivery::ExactlyOnce);
            }
            // A measurement must not reach a real topic.
            SinkConnector::Kafka(_) => {
                (sink.connector, sink.delivery) = (SinkConnector::Discard, Delivery::AtLeastOnce)
            }
            SinkConnector::Discard => {}
        }
    }
    Ok(())
}
