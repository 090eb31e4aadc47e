//! `wasmill bench`.

use std::path::PathBuf;
use std::time::Duration;

use wasmill_api::parse_duration;
use wasmill_toolkit::bench::{self, Bench};
use wasmill_toolkit::refuse;

use super::{Done, JobArgs, watch};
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
    let (job, overrides) = (args.job.job.clone(), args.job.overrides.clone());
    let bench = Bench {
        file: args.job.file()?,
        job,
        overrides,
        duration: args.duration,
        warm_up: args.warm_up,
        attend: |run, wait, turn| watch::complete(run, wait, turn),
    };
    if let Some(module) = &args.compare {
        let comparison = bench::compare(&bench, module, args.step.as_deref())?;
        return terminal::print(args.json, &comparison, |it| it.text());
    }
    let report = args.profile.as_ref().map_or_else(|| bench::measure(&bench), |path| bench::profile(&bench, path))?;
    terminal::print(args.json, &report, |it| it.text())
}
