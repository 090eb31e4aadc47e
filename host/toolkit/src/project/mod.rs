//! Operator projects: what each language's looks like, and how it is built.

/// The [`Files`] of `carried/LANGUAGE/PART`, or of a list that the build script generated.
macro_rules! carried {
    ($name:literal) => {
        include!(concat!(env!("OUT_DIR"), "/", $name, ".rs"))
    };
}

mod build;
mod c;
mod create;
mod go;
mod js;
mod jumps;
mod python;
mod rust;
mod tools;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

pub use self::build::build;
pub use self::create::create;

/// `build` takes a folder for a project of the first that recognises it.
pub const LANGUAGES: &[Language] = &[
    rust::RUST,
    python::PYTHON,
    js::JS,
    js::TS,
    go::GO,
    c::C,
    // More languages go here.
];

/// Relative paths, and their contents.
pub type Files = &'static [(&'static str, &'static [u8])];

pub struct Language {
    /// As `--lang` spells it.
    pub name: &'static str,
    /// The file that marks a project, for messages.
    pub sign: &'static str,
    pub recognises: fn(&Path) -> bool,
    /// A new project, in which `{{name}}` stands for its name.
    pub template: Files,
    /// What a new project gets beside that: each a subfolder and its files.
    pub sdk: &'static [(&'static str, Files)],
    pub build: fn(&Path) -> Result<Built>,
}

/// What a language's tools made of a project.
pub struct Built {
    /// The component's file name, less `.wasm`.
    pub name: String,
    /// A core module or a component.
    pub wasm: Vec<u8>,
}

/// With the prefix below, the name still fits a job's.
const MAX_NAME_CHARS: usize = 48;
/// Names that a language's tools would confuse with a package that the project uses.
const TAKEN_NAMES: [&str; 8] =
    ["alloc", "core", "proc-macro", "serde", "std", "test", "wasmill-sdk", "wasmill-sdk-derive"];

/// The name nearest to a folder's own that suits a package, a job and a file.
pub fn name_of(folder: &Path) -> Result<String> {
    let full_path = folder.canonicalize().with_context(|| format!("cannot find {folder:?}"))?;
    let folder_name = full_path.file_name().unwrap_or_default().to_string_lossy();
    let words = folder_name.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    name.truncate(MAX_NAME_CHARS);
    Ok(match name.trim_end_matches('-') {
        "" => "operator".to_owned(),
        name if name.starts_with(|first: char| first.is_ascii_digit()) || TAKEN_NAMES.contains(&name) => {
            format!("operator-{name}")
        }
        name => name.to_owned(),
    })
}

/// Writes `files` under `folder`.
pub fn unpack(files: Files, folder: &Path) -> Result<()> {
    files.iter().try_for_each(|(path, contents)| write(&folder.join(path), contents))
}

/// Writes a file, and the folders above it.
pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents));
    written.with_context(|| format!("cannot write {path:?}"))
}
