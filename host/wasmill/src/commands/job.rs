//! The commands about job files: `wasmill check`, `plan` and `job-schema`.

use serde_json::json;
use wasmill_plan::PlanFormat;

use super::{Done, JobArgs};
use crate::terminal;

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    job: JobArgs,
    /// Print the verdict as JSON on standard output
    #[arg(long)]
    json: bool,
}

pub fn check(args: Check) -> Done {
    let checked = args.job.load().and_then(|job| job.check().map(|()| job));
    if args.json {
        terminal::report(&match &checked {
            Ok(job) => json!({ "valid": true, "job": job.name(), "warnings": job.warnings() }),
            Err(error) => json!({ "valid": false, "error": error.to_string(), "problems": error.problems() }),
        })?;
    }
    let job = checked?;
    let steps = terminal::counted(job.plan().logical.steps.len() as u64, "step");
    terminal::say(&format!("The job `{}` is valid, with {steps}.", job.name()));
    Ok(())
}

#[derive(clap::Args)]
pub struct Plan {
    #[command(flatten)]
    job: JobArgs,
    /// text, json, dot or mermaid
    #[arg(long, default_value = "text")]
    format: PlanFormat,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

pub fn plan(Plan { job, format, json }: Plan) -> Done {
    terminal::stdout(&wasmill_plan::render(job.load()?.plan(), if json { PlanFormat::Json } else { format }))
}

pub fn job_schema() -> Done {
    terminal::stdout(&format!("{:#}\n", wasmill_plan::job_schema(&wasmill_runtime::connectors())))
}
