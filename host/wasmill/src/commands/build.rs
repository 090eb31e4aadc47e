//! `wasmill build`: from a Rust project or a core module to a component.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{Done, cargo, refuse};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A Rust project, or a core module that was built with wit-bindgen
    #[arg(value_name = "DIR|FILE.wasm", default_value = ".")]
    input: PathBuf,
    /// Where to write the component [default: NAME.wasm in the project, or FILE.component.wasm]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn execute(Args { input, out }: Args) -> Done {
    let (module, default_out) = if input.is_dir() {
        let built = cargo::build(&input)?;
        (built.module, input.join(format!("{}.wasm", built.package)))
    } else if input.is_file() {
        (input.clone(), input.with_extension("component.wasm"))
    } else {
        return Err(refuse(format!("{input:?} is neither a folder nor a file; `wasmill new DIR` makes a project")));
    };
    let bytes = fs::read(&module).map_err(|error| refuse(format!("cannot read {module:?}: {error}")))?;
    let component =
        wasmill_sandbox::componentize(&bytes).map_err(|problem| refuse(format!("{module:?}: {problem}")))?;
    let out = out.unwrap_or(default_out);
    replace(&out, &component).with_context(|| format!("cannot write {out:?}"))?;
    terminal::say(&format!("Wrote {out:?} ({})", terminal::size(component.len() as u64)));
    Ok(())
}

/// A job that starts meanwhile reads the old file or the new one, never a part.
fn replace(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    fs::create_dir_all(&folder)?;
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
