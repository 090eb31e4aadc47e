//! `wasmill stop`.

use wasmill_control::{Controlled, Stopped};

use super::Done;
use super::control::Target;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// End the input here, fire all windows and timers, and finish for good
    #[arg(long)]
    drain: bool,
}

pub fn execute(Args { target, drain }: Args) -> Done {
    target.print(&target.client()?.stop(drain)?, |Stopped { job, checkpoint, finished }| {
        let at = checkpoint.map_or(String::new(), |number| format!(" at checkpoint {number}"));
        if *finished {
            format!("The job `{job}` finished{at}.")
        } else {
            format!("The job `{job}` stopped{at}. Run it again to resume.")
        }
    })
}
