//! `wasmill check`.

use serde_json::json;

use super::{Done, JobArgs};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// Print the verdict as JSON on standard output
    #[arg(long)]
    json: bool,
}

pub fn execute(args: Args) -> Done {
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
