//! `wasmill rollback`.

use wasmill_control::Controlled;

use super::control::Target;
use super::{Done, swap};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The operator or window
    step: String,
}

pub fn execute(Args { target, step }: Args) -> Done {
    target.print(&target.client()?.rollback(&step)?, |swapped| swap::describe("Rolled back", swapped))
}
