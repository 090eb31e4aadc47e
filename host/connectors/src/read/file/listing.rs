//! Finds the files that a path, folder or glob stands for.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use glob::Pattern;

/// A link that leads back to its own folder ends here too.
const MAX_DEPTH: usize = 32;

/// An error, and the path that it is about.
pub type Failure = (PathBuf, io::Error);

enum Step {
    Name(PathBuf),
    Matching(Pattern),
    AnyFolders,
}

pub struct Listing {
    /// The job file's folder, to which the paths that are listed are relative.
    pub folder: PathBuf,
    path: PathBuf,
    steps: Vec<Step>,
}

impl Listing {
    pub fn new(folder: &Path, path: &str) -> Self {
        let path = Path::new(path);
        let path = path.strip_prefix(folder).unwrap_or(path);
        let path: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
        let step = |part: &OsStr| match part.to_str().filter(|part| part.contains(['*', '?', '['])) {
            Some("**") => Step::AnyFolders,
            Some(part) if let Ok(pattern) = Pattern::new(part) => Step::Matching(pattern),
            _ => Step::Name(part.into()),
        };
        let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        Self { folder: folder.to_owned(), steps: path.iter().map(step).collect(), path }
    }

    /// The files that are there now, in name order.
    pub fn files(&self) -> Result<Vec<PathBuf>, Failure> {
        let mut found = Vec::new();
        let steps =
            if self.folder.join(&self.path).exists() { &[Step::Name(self.path.clone())] } else { &self.steps[..] };
        self.visit(Path::new(""), steps, 0, &mut found)?;
        found.sort();
        found.dedup();
        Ok(found)
    }

    fn visit(&self, at: &Path, steps: &[Step], depth: usize, found: &mut Vec<PathBuf>) -> Result<(), Failure> {
        let fail = |why: &str| Err((at.to_owned(), io::Error::new(ErrorKind::InvalidInput, why)));
        if depth > MAX_DEPTH {
            return fail(&format!("it is more than {MAX_DEPTH} folders deep; look for a link that leads in a circle"));
        }
        match steps {
            [Step::Name(name), rest @ ..] => self.visit(&at.join(name), rest, depth, found),
            // A folder such as `data [old]` means itself.
            [Step::Matching(pattern), rest @ ..] if self.folder.join(at).join(pattern.as_str()).exists() => {
                self.visit(&at.join(pattern.as_str()), rest, depth, found)
            }
            [Step::Matching(pattern), rest @ ..] => {
                let mut entries = self.entries(at, pattern.as_str())?;
                entries.retain(|entry| entry.file_name().is_some_and(|name| pattern.matches(&name.to_string_lossy())));
                entries.iter().try_for_each(|entry| self.visit(entry, rest, depth, found))
            }
            [Step::AnyFolders, rest @ ..] => {
                self.visit(at, rest, depth, found)?;
                self.entries(at, "")?.iter().try_for_each(|entry| self.visit(entry, steps, depth + 1, found))
            }
            [] => match unless_gone(at, fs::metadata(self.folder.join(at)))? {
                Some(kind) if kind.is_dir() => {
                    self.entries(at, "")?.iter().try_for_each(|entry| self.visit(entry, &[], depth + 1, found))
                }
                Some(kind) if kind.is_file() => {
                    found.push(at.to_owned());
                    Ok(())
                }
                Some(_) => fail("it is a pipe or device, not a file; read it through type = \"stdin\""),
                None => Ok(()),
            },
        }
    }

    /// What a folder holds, less the hidden names unless `pattern` starts as they do.
    fn entries(&self, at: &Path, pattern: &str) -> Result<Vec<PathBuf>, Failure> {
        let mut entries = Vec::new();
        for entry in unless_gone(at, fs::read_dir(self.folder.join(at)))?.into_iter().flatten() {
            let name = entry.map_err(|error| (at.to_owned(), error))?.file_name();
            let first = name.as_encoded_bytes().first();
            if !matches!(first, Some(b'.' | b'_')) || first == pattern.as_bytes().first() {
                entries.push(at.join(name));
            }
        }
        Ok(entries)
    }
}

fn unless_gone<T>(path: &Path, result: io::Result<T>) -> Result<Option<T>, Failure> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err((path.to_owned(), error)),
    }
}
