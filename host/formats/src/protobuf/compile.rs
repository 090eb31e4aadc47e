//! Compiles a `.proto` and its imports, within limits.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost::Message;
use prost_reflect::FileDescriptor;
use prost_reflect::prost_types::FileDescriptorProto;
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};

use super::schema::MAX_DEPTH;
use crate::columnar::caught;
use crate::names::quote;
use crate::registry::SchemaText;

const MAX_FILES: usize = 256;
/// Of all the files together.
const MAX_BYTES: usize = 4 << 20;
/// The files that a registry has without being sent them, beside those that the compiler has.
const BUILT_IN: &str = include_str!("built-in.txt");
/// How the names of all those start.
const BUILT_IN_FOLDERS: [&str; 3] = ["google/protobuf/", "google/type/", "confluent/"];
/// What a schema of the registry is called, unless another refers to it.
const NAMELESS: &str = "<schema>";

/// A file with all that it imports.
pub struct Compiled {
    pub file: FileDescriptor,
    texts: HashMap<String, String>,
}

enum Origin {
    /// The first that has a file counts.
    Folders(Vec<PathBuf>),
    Texts(Vec<SchemaText>),
}

struct Resolver {
    origin: Origin,
    opened: Rc<RefCell<HashMap<String, String>>>,
}

impl Compiled {
    /// Imports are looked for in `folders`, of which the first has the file `name`.
    pub fn of_file(name: &str, folders: Vec<PathBuf>) -> Result<Self, String> {
        Self::new(name, Origin::Folders(folders))
    }

    /// The last of `texts`, which may import the others.
    pub fn of_texts(texts: &[SchemaText]) -> Result<Self, String> {
        let mut texts = texts.to_vec();
        texts.last_mut().ok_or("it is empty")?.name = NAMELESS.into();
        Self::new(NAMELESS, Origin::Texts(texts))
    }

    fn new(name: &str, origin: Origin) -> Result<Self, String> {
        let opened = Rc::<RefCell<_>>::default();
        let mut compiler = Compiler::with_file_resolver(Resolver { origin, opened: opened.clone() });
        let compiled = caught(|| compiler.open_file(name).map(|it| it.descriptor_pool()));
        // Only its `Debug` has the line and column.
        let pool = compiled.ok_or("it is not a valid schema")?.map_err(|error| {
            let text = format!("{error:?}").replace(char::is_control, " ");
            // The parser has these words for a bad import too.
            let text = text
                .replace("invalid group name", "invalid name of a group, or path of an import (it may not have `..`)");
            text.chars().take(1000).collect::<String>()
        })?;
        Ok(Self { file: pool.get_file_by_name(name).ok_or("it is not a valid schema")?, texts: opened.take() })
    }

    /// What a registry must be sent for one of its files.
    pub fn texts_of(&self, file: &FileDescriptor) -> Vec<SchemaText> {
        let mut texts = Vec::new();
        self.gather(file, &mut texts);
        texts
    }

    fn gather(&self, file: &FileDescriptor, texts: &mut Vec<SchemaText>) {
        let is_sent = |file: &FileDescriptor| !BUILT_IN_FOLDERS.iter().any(|folder| file.name().starts_with(folder));
        let mut references = Vec::new();
        for import in file.dependencies().filter(is_sent) {
            if texts.iter().all(|known| known.name != import.name()) {
                self.gather(&import, texts);
            }
            references.push(import.name().to_owned());
        }
        let text = self.texts.get(file.name()).cloned().unwrap_or_default();
        texts.push(SchemaText { name: file.name().into(), text, references });
    }
}

impl FileResolver for Resolver {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        if let Ok(file) = GoogleFileResolver::new().open_file(name) {
            return Ok(file);
        }
        let own = match &self.origin {
            Origin::Texts(texts) => texts.iter().find(|it| it.name == name).map(|it| it.text.clone()),
            Origin::Folders(folders) => folders
                .iter()
                .find_map(|folder| read(&folder.join(name)).transpose())
                .transpose()
                .map_err(Error::new)?,
        };
        let text = own.or_else(|| built_in(name)).ok_or_else(|| Error::file_not_found(name))?;
        let mut opened = self.opened.borrow_mut();
        if opened.len() == MAX_FILES || opened.values().map(String::len).sum::<usize>() + text.len() > MAX_BYTES {
            return Err(Error::new(format!(
                "with its imports it has more than {MAX_FILES} files or {} MiB",
                MAX_BYTES >> 20
            )));
        }
        let file = match descriptor(&text).filter(|_| matches!(self.origin, Origin::Texts(_))) {
            Some(file) => FileDescriptorProto { name: Some(name.into()), ..file }.into(),
            None if depth(&text) > MAX_DEPTH => {
                return Err(Error::new(format!("{name} is nested more than {MAX_DEPTH} deep")));
            }
            None => File::from_source(name, &text)?,
        };
        opened.insert(name.into(), text);
        Ok(file)
    }
}

/// Absent if there is no such file. It stops just past the limit.
fn read(path: &Path) -> Result<Option<String>, String> {
    let unreadable =
        |why: &dyn ToString| format!("cannot read {}: {}", quote(path.as_os_str().as_encoded_bytes()), why.to_string());
    match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
        Ok(kind) if !kind.is_file() => return Err(unreadable(&"it is not a file")),
        _ => {}
    }
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 4).read_to_end(&mut bytes));
    read.map_err(|error| unreadable(&error))?;
    // Or the first comment would run to the end of the file.
    if !bytes.contains(&b'\n') {
        bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
    }
    // Only a comment or a default can be in a legacy encoding, and the former is common.
    Ok(Some(String::from_utf8_lossy(bytes.strip_prefix(crate::text::BOM).unwrap_or(&bytes)).into_owned()))
}

fn built_in(name: &str) -> Option<String> {
    let text = BUILT_IN.split("file ").find_map(|file| file.strip_prefix(name)?.strip_prefix('\n'))?;
    Some(format!("syntax = \"proto3\";\n{text}"))
}

/// Some clients register a file's descriptor in base64, and some registries give that back.
fn descriptor(text: &str) -> Option<FileDescriptorProto> {
    FileDescriptorProto::decode(&STANDARD.decode(text).ok()?[..]).ok()
}

/// The most brackets around a place, with the dots of a name there. The libraries recurse for each, without a limit.
fn depth(text: &str) -> usize {
    let (mut rest, mut open, mut dots, mut most) = (text.as_bytes(), 0_usize, 0, 0);
    let after = |rest: &'_ [u8], end: &[u8]| memchr::memmem::find(rest, end).map_or(rest.len(), |at| at + end.len());
    while let Some(&byte) = rest.split_off_first() {
        match byte {
            b'/' if rest.starts_with(b"/") => rest = &rest[after(rest, b"\n")..],
            b'/' if rest.starts_with(b"*") => rest = &rest[1 + after(&rest[1..], b"*/")..],
            b'#' => rest = &rest[after(rest, b"\n")..],
            b'"' | b'\'' => {
                while let Some(&inner) = rest.split_off_first().filter(|&&inner| inner != byte && inner != b'\n') {
                    rest = rest.get(usize::from(inner == b'\\')..).unwrap_or_default();
                }
            }
            b'{' | b'[' | b'<' => open += 1,
            b'}' | b']' | b'>' => open = open.saturating_sub(1),
            b'.' => dots += 1,
            b';' | b',' | b':' | b'=' => dots = 0,
            _ => {}
        }
        most = most.max(open + dots);
    }
    most
}
