//! `wasmill plan`.

use wasmill_plan::PlanFormat;

use super::{Done, JobArgs};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// text, json, dot or mermaid
    #[arg(long, default_value = "text")]
    format: PlanFormat,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

pub fn execute(Args { job, format, json }: Args) -> Done {
    terminal::stdout(&wasmill_plan::render(job.load()?.plan(), if json { PlanFormat::Json } else { format }))
}
