//! One file or object that a source reads.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wasmill_api::Fault;
use wasmill_formats::{DataFile, Format, Stored, Whole};

use super::local::{Cursor, Local};
use super::split::escape;
use crate::objects::{Object, ObjectReader};

const PACKING: [&str; 4] = ["gz", "gzip", "zst", "zstd"];

/// One file, and what messages call it.
#[derive(Clone)]
pub struct Named {
    /// For an object, its URL.
    pub path: PathBuf,
    pub name: String,
    pub object: Option<Object>,
    /// The file itself, once it is open, whatever stands at its path by now.
    pub local: Option<Arc<Local>>,
}

impl Named {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), name: escape(path, ""), object: None, local: None }
    }

    /// The `stated` format, or else the one that the extension stands for.
    pub fn format(&self, stated: Option<Format>) -> Result<Format, Fault> {
        let file_name = self.path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        // Rotation adds a number or a date: `access.log.1`, `access.log-20240131`.
        let parts = file_name
            .split('.')
            .skip(1)
            .map(|part| part.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-' || c == '_'));
        let by_extension =
            parts.filter(|part| !part.is_empty() && !PACKING.contains(part)).last().and_then(Format::of_extension);
        stated.or(by_extension).ok_or_else(|| {
            Fault::refused(format!(
                "cannot tell the format of {} from its name; set `format` to csv, jsonl, parquet, avro, lines or debezium-json",
                self.name
            ))
        })
    }

    pub fn file(&self) -> io::Result<File> {
        self.local.as_ref().map_or_else(|| File::open(&self.path), |local| local.file.try_clone())
    }
}

impl DataFile for Named {
    fn name(&self) -> &str {
        &self.name
    }

    fn looks_packed(&self) -> bool {
        self.path.extension().is_some_and(|last| PACKING.iter().any(|packing| last.eq_ignore_ascii_case(packing)))
    }

    fn open(&self) -> io::Result<Stored> {
        Ok(match (&self.object, &self.local) {
            (Some(object), _) => Stored::new(ObjectReader::new(object.clone(), 0)),
            (None, Some(local)) => Stored::new(Cursor::new(local.clone())),
            (None, None) => Stored::new(Cursor::new(Arc::new(Local::new(self.file()?, None)))),
        })
    }

    fn open_whole(&self) -> io::Result<Whole> {
        self.object.as_ref().map_or_else(|| self.file().map(Whole::Local), |it| Ok(Whole::Remote(Arc::new(it.clone()))))
    }
}
