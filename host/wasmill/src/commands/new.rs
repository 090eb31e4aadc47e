//! `wasmill new`: an operator project that builds anywhere, since the SDK is copied into it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{Done, refuse};
use crate::terminal;

type Files = &'static [(&'static str, &'static [u8])];
const SDK: Files = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));
const TEMPLATE: Files = include!(concat!(env!("OUT_DIR"), "/template.rs"));

/// With the prefix below, the name still fits a job's.
const MAX_NAME_CHARS: usize = 48;
/// Names that cargo or rustc would confuse with a crate that the project uses.
const TAKEN_NAMES: [&str; 8] =
    ["alloc", "core", "proc-macro", "serde", "std", "test", "wasmill-sdk", "wasmill-sdk-derive"];

#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder; its name becomes the operator's
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The operator's language
    #[arg(long, value_enum, default_value_t = Language::Rust)]
    lang: Language,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    Rust,
}

pub fn execute(Args { folder, lang: Language::Rust }: Args) -> Done {
    match fs::read_dir(&folder).map(|mut entries| entries.next()) {
        Ok(None) => {}
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Ok(Some(_)) => return Err(refuse(format!("{folder:?} is not empty; name a new or empty folder"))),
        Err(error) => return Err(refuse(format!("cannot make a project in {folder:?}: {error}"))),
    }
    let full_path = fs::create_dir_all(&folder).and_then(|()| folder.canonicalize());
    let full_path = full_path.map_err(|error| refuse(format!("cannot create {folder:?}: {error}")))?;
    let name = project_name(&full_path.file_name().unwrap_or_default().to_string_lossy());

    for (path, contents) in TEMPLATE {
        write(&folder.join(path), String::from_utf8_lossy(contents).replace("{{name}}", &name).as_bytes())?;
    }
    for (path, contents) in SDK {
        write(&folder.join("wasmill-sdk").join(path), contents)?;
    }
    terminal::say(&format!(
        "Created the operator `{name}` in {folder:?}. In that folder:
  cargo test             tests src/lib.rs natively
  wasmill build          compiles it to {name}.wasm
  wasmill run job.toml   runs it"
    ));
    Ok(())
}

fn write(path: &Path, contents: &[u8]) -> Done {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents));
    written.with_context(|| format!("cannot write {path:?}"))
}

/// The nearest name that suits a crate, a job and a file.
fn project_name(folder_name: &str) -> String {
    let words = folder_name.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    name.truncate(MAX_NAME_CHARS);
    match name.trim_end_matches('-') {
        "" => "operator".to_owned(),
        name if name.starts_with(|first: char| first.is_ascii_digit()) || TAKEN_NAMES.contains(&name) => {
            format!("operator-{name}")
        }
        name => name.to_owned(),
    }
}
