//! `wasmill build`.

use std::path::PathBuf;

use super::Done;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A project in any language that `new` knows, or a core module (plain or WASI preview 1)
    #[arg(value_name = "DIR|FILE.wasm", default_value = ".")]
    input: PathBuf,
    /// Where to write the component [default: NAME.wasm in the project, or FILE.component.wasm]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn execute(Args { input, out }: Args) -> Done {
    let (out, bytes) = wasmill_toolkit::project::build(&input, out)?;
    terminal::say(&format!("Wrote {out:?} ({})", terminal::size(bytes)));
    Ok(())
}
