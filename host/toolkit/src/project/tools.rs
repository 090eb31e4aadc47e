//! Finds and runs other languages' tools.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

/// Where a checkout's set-up installs the tools that the machine lacks.
pub fn private_folder() -> Option<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let tools = cache.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("wasmill-tools");
    tools.is_absolute().then_some(tools)
}

/// Runs the tool called `name` to its end. Its messages go to the user, and its standard output is returned.
pub fn output_of(name: &str, command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {name}"))?;
    if !output.status.success() {
        bail!("{name} failed; its messages are above");
    }
    Ok(output.stdout)
}
