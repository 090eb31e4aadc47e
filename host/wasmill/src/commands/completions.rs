//! `wasmill completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::Done;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn execute(Args { shell }: Args) -> Done {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Arguments::command(), "wasmill", &mut script);
    terminal::stdout(&String::from_utf8_lossy(&script))
}
