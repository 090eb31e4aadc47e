//! Finds the files that a path, folder or glob stands for.

use std::ffi::OsStr;
use std::fs::{self, DirEntry, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Once;

use glob::Pattern;

use super::identity::{Facts, id_of};
use crate::objects::Object;

/// A link that leads back to its own folder ends here too.
const MAX_DEPTH: usize = 32;
/// The endings of uploads under way, checksums and editors' copies.
const STRAY_ENDINGS: [&str; 12] = [
    ".part",
    ".partial",
    ".filepart",
    ".crdownload",
    ".tmp",
    ".temp",
    ".md5",
    ".sha1",
    ".sha256",
    ".sha512",
    ".crc",
    "~",
];

/// An error, and the path that it is about.
pub type Failure = (PathBuf, io::Error);

/// A file or object in a listing.
#[derive(Clone)]
pub struct Seen {
    /// From the job file's folder; of an object, its URL.
    pub path: PathBuf,
    pub facts: Facts,
    pub object: Option<Object>,
}

/// Whether a name in a folder is passed over, when `pattern` has found it.
pub fn is_left_out(name: &[u8], pattern: &str) -> bool {
    let is_hidden = matches!(name.first(), Some(b'.' | b'_')) && name.first() != pattern.as_bytes().first();
    is_hidden || name == b"lost+found" || stray_ending(name, pattern).is_some()
}

/// Whether a name that `pattern` has matched is read. The first that is passed over for its ending gets a warning.
pub fn is_taken(name: &[u8], pattern: &str) -> bool {
    static WARNED: Once = Once::new();
    if let Some(ending) = stray_ending(name, pattern).filter(|_| !matches!(name.first(), Some(b'.' | b'_'))) {
        let name = String::from_utf8_lossy(name);
        WARNED.call_once(|| {
            tracing::warn!(
                "{name:?} and files like it are passed over; to read it, end a glob in `path` with `{ending}`"
            );
        });
    }
    !is_left_out(name, pattern)
}

fn stray_ending(name: &[u8], pattern: &str) -> Option<&'static str> {
    STRAY_ENDINGS.into_iter().find(|ending| name.ends_with(ending.as_bytes()) && !pattern.ends_with(ending))
}

enum ListingStep {
    Name(PathBuf),
    Matching(Pattern),
    AnyFolders,
}

pub struct Listing {
    /// The job file's folder, to which the paths that are listed are relative.
    pub folder: PathBuf,
    path: PathBuf,
    steps: Vec<ListingStep>,
}

/// Something that a folder holds, and that folder's id.
type Found<'a> = Option<(&'a DirEntry, u64)>;

impl Listing {
    pub fn new(folder: &Path, path: &str) -> Self {
        let path = Path::new(path);
        let path = path.strip_prefix(folder).unwrap_or(path);
        let path: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
        let step = |part: &OsStr| match part.to_str().filter(|part| part.contains(['*', '?', '['])) {
            Some("**") => ListingStep::AnyFolders,
            Some(part) if let Ok(pattern) = Pattern::new(part) => ListingStep::Matching(pattern),
            _ => ListingStep::Name(part.into()),
        };
        let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        Self { folder: folder.to_owned(), steps: path.iter().map(step).collect(), path }
    }

    /// The folder that `path` ends in, if it names one.
    pub fn last_folder(&self) -> Option<&Path> {
        self.path.parent()
    }

    /// The files that are there now, in no order.
    pub fn files(&self) -> Result<Vec<Seen>, Failure> {
        let mut found = Vec::new();
        let steps = if self.folder.join(&self.path).exists() {
            &[ListingStep::Name(self.path.clone())]
        } else {
            &self.steps[..]
        };
        self.visit(PathBuf::new(), None, steps, 0, &mut found)?;
        Ok(found)
    }

    /// The files of one folder that `is_wanted`, whatever `path` says. One that cannot be looked at is left out.
    pub fn files_in(&self, at: &Path, is_wanted: impl Fn(&Path) -> bool) -> Vec<Seen> {
        let mut found = Vec::new();
        let _ = self.each_entry(at, |path, entry| {
            let metadata = is_wanted(&path).then(|| self.look(&path, entry).ok()).flatten().flatten();
            found.extend(metadata.filter(Metadata::is_file).map(|metadata| self.seen(path, &metadata, entry)));
            Ok(())
        });
        found
    }

    /// Adds what `steps` lead to from `at`.
    fn visit(
        &self,
        at: PathBuf,
        entry: Found,
        steps: &[ListingStep],
        depth: usize,
        found: &mut Vec<Seen>,
    ) -> Result<(), Failure> {
        if depth > MAX_DEPTH {
            return fail(
                &at,
                &format!("it is more than {MAX_DEPTH} folders deep; look for a link that leads in a circle"),
            );
        }
        let is_shown = |path: &Path, pattern: &str| is_taken(name_of(path).as_encoded_bytes(), pattern);
        let may_be_folder = entry.is_none_or(|(entry, _)| !entry.file_type().is_ok_and(|kind| kind.is_file()));
        match steps {
            [_, ..] if !may_be_folder => match steps {
                [ListingStep::AnyFolders, rest @ ..] => self.visit(at, entry, rest, depth, found),
                _ => Ok(()),
            },
            [ListingStep::Name(name), rest @ ..] => self.visit(at.join(name), None, rest, depth, found),
            // A folder such as `data [old]` means itself.
            [ListingStep::Matching(pattern), rest @ ..] if self.folder.join(&at).join(pattern.as_str()).exists() => {
                self.visit(at.join(pattern.as_str()), None, rest, depth, found)
            }
            [ListingStep::Matching(pattern), rest @ ..] => {
                self.refuse_table(&at)?;
                self.each_entry(&at, |path, entry| {
                    let fits = pattern.matches(&name_of(&path).to_string_lossy()) && is_shown(&path, pattern.as_str());
                    if fits { self.visit(path, entry, rest, depth, found) } else { Ok(()) }
                })
            }
            [ListingStep::AnyFolders, rest @ ..] => {
                // With nothing after it, this has taken all that lies below.
                self.visit(at.clone(), entry, rest, depth, found)?;
                self.each_entry(&at, |path, entry| {
                    match rest.is_empty() || is_left_out(name_of(&path).as_encoded_bytes(), "") {
                        true => Ok(()),
                        false => self.visit(path, entry, steps, depth + 1, found),
                    }
                })
            }
            [] => match self.look(&at, entry)? {
                Some(kind) if kind.is_dir() => {
                    self.refuse_table(&at)?;
                    self.each_entry(&at, |path, entry| match is_shown(&path, "") {
                        true => self.visit(path, entry, &[], depth + 1, found),
                        false => Ok(()),
                    })
                }
                Some(kind) if kind.is_file() => {
                    found.push(self.seen(at, &kind, entry));
                    Ok(())
                }
                Some(_) => fail(&at, "it is a pipe or device, not a file; read it through type = \"stdin\""),
                None => Ok(()),
            },
        }
    }

    /// The data files of such a table also hold the rows that it has replaced or deleted.
    fn refuse_table(&self, at: &Path) -> Result<(), Failure> {
        let folder = self.folder.join(at);
        let is_snapshot = |entry: DirEntry| entry.file_name().as_encoded_bytes().ends_with(b".metadata.json");
        let kind = match fs::read_dir(folder.join("metadata")).into_iter().flatten().flatten().any(is_snapshot) {
            true => "an Iceberg",
            false if folder.join("_delta_log").is_dir() => "a Delta",
            false => return Ok(()),
        };
        fail(at, &table_refusal(kind))
    }

    fn each_entry(
        &self,
        at: &Path,
        mut visit: impl FnMut(PathBuf, Found) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let folder = self.folder.join(at);
        let id = fs::metadata(&folder).map_or(0, |metadata| id_of(&metadata));
        for entry in unless_gone(at, fs::read_dir(folder))?.into_iter().flatten() {
            let entry = entry.map_err(|error| (at.to_owned(), error))?;
            visit(at.join(entry.file_name()), Some((&entry, id)))?;
        }
        Ok(())
    }

    /// An entry spares the walk from the root, but does not follow a link.
    fn look(&self, at: &Path, entry: Found) -> Result<Option<Metadata>, Failure> {
        let direct = entry.filter(|(entry, _)| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
        unless_gone(at, direct.map_or_else(|| fs::metadata(self.folder.join(at)), |(entry, _)| entry.metadata()))
    }

    fn seen(&self, path: PathBuf, metadata: &Metadata, entry: Found) -> Seen {
        let own = || fs::metadata(self.folder.join(path.parent()?)).ok().map(|folder| id_of(&folder));
        let folder = entry.map(|(_, folder)| folder).or_else(own).unwrap_or(0);
        Seen { facts: Facts::of_file(metadata, folder), path, object: None }
    }
}

/// Why the folder of `kind` of table is not read.
pub fn table_refusal(kind: &str) -> String {
    format!(
        "it is {kind} table, whose files also hold rows that were replaced or deleted; export the table to plain Parquet"
    )
}

fn name_of(path: &Path) -> &OsStr {
    path.file_name().unwrap_or_default()
}

fn fail(at: &Path, why: &str) -> Result<(), Failure> {
    Err((at.to_owned(), io::Error::new(ErrorKind::InvalidInput, why)))
}

fn unless_gone<T>(path: &Path, result: io::Result<T>) -> Result<Option<T>, Failure> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err((path.to_owned(), error)),
    }
}
