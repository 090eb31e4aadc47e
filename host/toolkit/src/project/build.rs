//! From a project or a core module to a component.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{LANGUAGES, Language};
use crate::refuse;

/// Returns where the component was written, and its size.
pub fn build(input: &Path, out: Option<PathBuf>) -> anyhow::Result<(PathBuf, u64)> {
    let (wasm, default_out) = if input.is_dir() {
        let built = (language_of(input)?.build)(input)?;
        (built.wasm, input.join(format!("{}.wasm", built.name)))
    } else if input.is_file() {
        let wasm = fs::read(input).map_err(|error| refuse(format!("cannot read {input:?}: {error}")))?;
        (wasm, input.with_extension("component.wasm"))
    } else {
        return Err(refuse(format!("{input:?} is neither a folder nor a file; `wasmill new DIR` makes a project")));
    };
    let component = wasmill_sandbox::componentize(&wasm).map_err(|problem| refuse(format!("{input:?}: {problem}")))?;
    let out = out.unwrap_or(default_out);
    replace(&out, &component).with_context(|| format!("cannot write {out:?}"))?;
    Ok((out, component.len() as u64))
}

fn language_of(folder: &Path) -> anyhow::Result<&'static Language> {
    LANGUAGES.iter().find(|language| (language.recognises)(folder)).ok_or_else(|| {
        let mut signs: Vec<_> = LANGUAGES.iter().map(|language| language.sign).collect();
        signs.dedup();
        refuse(format!("{folder:?} has none of {}; `wasmill new DIR` makes a project", signs.join(", ")))
    })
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
