//! `wasmill rescale`.

use wasmill_control::{Controlled, Rescaled};

use super::Done;
use super::control::Target;
use crate::terminal::{self, counted};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Any step
    step: String,
    /// Its new parallelism
    #[arg(value_name = "N")]
    parallelism: usize,
}

pub fn execute(Args { target, step, parallelism }: Args) -> Done {
    let rescaled = target.client()?.rescale(&step, parallelism)?;
    rescaled.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    target.print(&rescaled, |Rescaled { step, from, to, checkpoint, pause_seconds, .. }| {
        let (to, pause) = (counted(*to as u64, "subtask"), terminal::time(*pause_seconds));
        format!("Rescaled `{step}` from {from} to {to} at checkpoint {checkpoint}, with a pause of {pause}.")
    })
}
