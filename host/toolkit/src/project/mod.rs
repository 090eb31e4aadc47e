//! Operator projects: what each language's looks like, and how it is built.

/// The [`Files`] of `carried/LANGUAGE/PART`, or of a list that the build script generated.
macro_rules! carried {
    ($name:literal) => {
        include!(concat!(env!("OUT_DIR"), "/", $name, ".rs"))
    };
}

mod c;
mod go;
mod js;
mod jumps;
mod python;
mod rust;
mod tools;

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::refuse;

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
type Files = &'static [(&'static str, &'static [u8])];

pub struct Language {
    /// As `--lang` spells it.
    pub name: &'static str,
    /// The file that marks a project, for messages.
    sign: &'static str,
    recognises: fn(&Path) -> bool,
    /// A new project, in which `{{name}}` stands for its name.
    template: Files,
    /// What a new project gets beside that: each a subfolder and its files.
    sdk: &'static [(&'static str, Files)],
    build: fn(&Path) -> Result<Built>,
}

impl Language {
    fn unpack_sdk(&self, folder: &Path) -> Result<()> {
        self.sdk.iter().try_for_each(|(subfolder, files)| unpack(files, &folder.join(subfolder)))
    }
}

/// What a language's tools made of a project.
struct Built {
    /// The component's file name, less `.wasm`.
    name: String,
    /// A core module or a component.
    wasm: Vec<u8>,
}

/// With the prefix below, the name still fits a job's.
const MAX_NAME_CHARS: usize = 48;
/// Names that a language's tools would confuse with a package that the project uses.
const TAKEN_NAMES: [&str; 8] =
    ["alloc", "core", "proc-macro", "serde", "std", "test", "wasmill-sdk", "wasmill-sdk-derive"];

/// The name nearest to a folder's own that suits a package, a job and a file.
fn name_of(folder: &Path) -> Result<String> {
    let full_path = folder.canonicalize().with_context(|| format!("cannot find {folder:?}"))?;
    let folder_name = full_path.file_name().unwrap_or_default().to_string_lossy();
    let mut words =
        folder_name.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.join("-").to_ascii_lowercase();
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
fn unpack(files: Files, folder: &Path) -> Result<()> {
    files.iter().try_for_each(|(path, contents)| write(&folder.join(path), contents))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {path:?}"))
}

/// Writes a file, and the folders above it.
fn write(path: &Path, contents: &[u8]) -> Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents));
    written.with_context(|| format!("cannot write {path:?}"))
}

/// Makes a project that builds anywhere, since the SDK is copied into it. Returns the operator's name.
pub fn create(folder: &Path, lang: &Language) -> Result<String> {
    match fs::read_dir(folder).map(|mut entries| entries.next()) {
        Ok(None) => {}
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Ok(Some(_)) => return Err(refuse(format!("{folder:?} is not empty; name a new or empty folder"))),
        Err(error) => return Err(refuse(format!("cannot make a project in {folder:?}: {error}"))),
    }
    fs::create_dir_all(folder).map_err(|error| refuse(format!("cannot create {folder:?}: {error}")))?;
    let name = name_of(folder)?;

    for (path, contents) in lang.template {
        write(&folder.join(path), String::from_utf8_lossy(contents).replace("{{name}}", &name).as_bytes())?;
    }
    lang.unpack_sdk(folder)?;
    Ok(name)
}

/// Makes a component of a project or a core module. Returns where it was written, and its size.
pub fn build(input: &Path, out: Option<PathBuf>) -> Result<(PathBuf, u64)> {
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

fn language_of(folder: &Path) -> Result<&'static Language> {
    LANGUAGES.iter().find(|language| (language.recognises)(folder)).ok_or_else(|| {
        let signs = LANGUAGES.iter().map(|language| language.sign).dedup().join(", ");
        refuse(format!("{folder:?} has none of {signs}; `wasmill new DIR` makes a project"))
    })
}

/// A job that starts meanwhile reads the old file or the new one, never a part.
fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    fs::create_dir_all(&folder)?;
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
