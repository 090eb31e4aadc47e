//! The file source: which files there are, and a reader for each.

mod background;
pub(crate) mod config;
mod identity;
mod keys;
mod listing;
mod local;
mod named;
mod reload;
mod search;
mod split;
mod track;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wasmill_api::{Environment, Fault, ObjectUrl, Read, SourceColumn, SourceSpec, SplitReader, Text};
use wasmill_formats::names::quote;
use wasmill_formats::text::TextReader;
use wasmill_formats::text::input::Input;
use wasmill_formats::{DataFile, Decoding, Format, ReadOptions, Reader, position};
use xxhash_rust::xxh3::xxh3_64;

use self::identity::{Facts, Head, id_of};
use self::listing::{Listing, Seen};
use self::local::Local;
pub use self::named::Named;
pub use self::reload::Lookup;
use self::split::{FileRange, LineCounts, escape};
pub use self::track::Tracked;
use super::FileSource;
use crate::objects::{Bucket, Object, ObjectStores};

#[cfg(fuzzing)]
pub mod fuzzing {
    pub use super::identity::Identity;
    pub use super::split::{FileRange, escape, unescape};
}

/// How many records `check` reads of a text file.
const CHECKED_RECORDS: usize = 1000;

/// The columns of a data file. Without `format` its extension tells. Every fault is a refusal.
pub fn infer_columns(path: &Path, format: Option<Format>, options: &ReadOptions) -> Result<Vec<SourceColumn>, Fault> {
    let file = Named::new(path);
    match path.metadata() {
        Ok(kind) if kind.is_file() => wasmill_formats::infer_columns(&file, file.format(format)?, options),
        Ok(_) => Err(Fault::refused(format!("{} is not a file; name one data file", file.name))),
        Err(error) => Err(Fault::refused(format!("cannot read {}: {error}", file.name))),
    }
}

enum Place {
    Local(Listing),
    Remote(Bucket),
}

#[derive(Clone)]
pub struct Files {
    place: Arc<Place>,
    /// Stands for the path in messages and split names, if that is a secret.
    secret: Option<String>,
    declared: FileSource,
    decoding: Decoding,
    has_event_time: bool,
    line_counts: Arc<LineCounts>,
}

impl Files {
    /// It looks at no file.
    pub fn new(spec: &SourceSpec, declared: &FileSource, environment: &Environment<'_>) -> Result<Self, Fault> {
        let &Environment { folder, reveal, object_store, .. } = environment;
        let path = if let Text::Plain(path) = &declared.path { path.clone() } else { reveal(&declared.path)? };
        let secret = declared.path.stand_in().map(|shown| escape(Path::new(&shown), "#"));
        if path.is_empty() {
            return Err(Fault::refused("`path` is empty; name a file, folder or glob"));
        }
        let files = Self {
            place: Arc::new(match ObjectUrl::is_url(&path) {
                true => Place::Remote(ObjectStores::new(object_store, reveal)?.bucket(&path, &declared.path)?),
                false => Place::Local(Listing::new(folder, &path)),
            }),
            secret,
            declared: declared.clone(),
            // A file that is followed must be read no further than its position says.
            decoding: Decoding {
                helpers: if declared.watch.is_none() { environment.helpers.clone() } else { Default::default() },
                ..Decoding::new(spec, &declared.options)?
            },
            has_event_time: spec.event_time.is_some(),
            line_counts: Arc::default(),
        };
        // A lookup table that loses a column must not turn to nulls.
        Ok(if declared.reload.is_some() { files } else { files.with_siblings() })
    }

    /// Refuses a source with nothing to read, or with a column that no file has.
    pub fn check(&self) -> Result<(), Fault> {
        let mut found = self.list()?;
        let watches = self.declared.watch.is_some();
        if found.is_empty() && !watches {
            return Err(self.nothing_found());
        }
        found.sort_by(|a, b| a.path.cmp(&b.path));
        let formats = found.iter().map(|seen| self.named(seen).format(self.declared.format));
        // Under `watch` such a file may be one that was read under another name, which only a run can tell.
        let mut formats = formats.filter(|format| !watches || format.is_ok()).collect::<Result<Vec<_>, _>>()?;
        formats.extend(self.declared.format);
        formats.dedup();
        for format in formats.into_iter().filter(|format| !format.is_container()) {
            self.decoding.check_text(format)?;
        }
        let is_ready = |seen: &&Seen| !watches || (seen.facts.length > 0 && seen.facts.age() >= self.declared.settle);
        for seen in found.iter().filter(is_ready) {
            let Ok(format) = self.named(seen).format(self.declared.format) else { continue };
            // It may have been moved since the listing.
            if let Some(file) = self.open(seen, None)? {
                return self.check_first(&file, format);
            }
        }
        Ok(())
    }

    /// Puts files in the order of reading. Where a later one replaces rows, 10 must follow 9. Names of one length are
    /// padded, perhaps in hexadecimal, and so are in order as they are.
    fn sort<T>(&self, files: &mut [T], path: impl Fn(&T) -> &Path) {
        files.sort_by(|a, b| path(a).cmp(path(b)));
        let length = |file: &T| path(file).as_os_str().len();
        if self.decoding.upsert.is_some() && files.iter().any(|file| length(file) != length(&files[0])) {
            files.sort_by(|a, b| alphanumeric_sort::compare_str(path(a).to_string_lossy(), path(b).to_string_lossy()));
        }
    }

    fn nothing_found(&self) -> Fault {
        let left_out = "names that start with . or _, or end as .part and .tmp do, are left out";
        let no_file = |path: &str| {
            format!("no file matches {path}; `path` is relative to the job file, and in a folder or glob {left_out}")
        };
        Fault::refused(match (&*self.place, &self.declared.path) {
            (Place::Remote(bucket), _) => {
                format!("no object matches {}; under a prefix or glob, empty objects and {left_out}", bucket.show(""))
            }
            (Place::Local(listing), Text::Plain(path)) => {
                let path = listing.folder.join(path);
                no_file(&escape(path.strip_prefix(".").unwrap_or(&path), ""))
            }
            (Place::Local(_), _) => no_file(self.secret.as_deref().unwrap_or_default()),
        })
    }

    /// Reads the header or schema of a file.
    fn check_first(&self, file: &Named, format: Format) -> Result<(), Fault> {
        let mut reader = self.reader(file, format, None, None)?;
        if format.is_container() && !self.decoding.options.avro_events {
            return Ok(());
        }
        // JSON has no header, and a key that is missing may only be rare.
        let names_each_record = format.is_container() || !(format.has_header || format.sole_column.is_some());
        if let (Read::Rows(batch, _), true) = (reader.read(CHECKED_RECORDS)?, names_each_record) {
            for (column, values) in self.decoding.columns.iter().zip(&batch.columns) {
                if batch.rows > 0 && values.null_count() == batch.rows {
                    let (name, key, rows) = (&file.name, quote(column.name_in_data()), batch.rows);
                    tracing::warn!(
                        "{name}: {key} is missing or null in the first {rows} rows; check its spelling and case"
                    );
                }
            }
        }
        Ok(())
    }

    fn listing(&self) -> Option<&Listing> {
        if let Place::Local(listing) = &*self.place { Some(listing) } else { None }
    }

    /// The files that are there now, in no order.
    fn list(&self) -> Result<Vec<Seen>, Fault> {
        match &*self.place {
            Place::Local(listing) => listing.files().map_err(|(path, error)| {
                let shown = self.secret.clone().unwrap_or_else(|| escape(&path, ""));
                Fault::io(format_args!("cannot read {shown}"), &error)
            }),
            Place::Remote(bucket) => {
                let objects = keys::objects(bucket)
                    .map_err(|error| Fault::io(format_args!("cannot read {}", bucket.show("")), &error))?;
                let seen = |object: Object| Seen {
                    path: PathBuf::from(format!("{}/{}", bucket.root(), object.entry.key)),
                    facts: Facts::of_object(&object.entry),
                    object: Some(object),
                };
                Ok(objects.into_iter().map(seen).collect())
            }
        }
    }

    /// A path as a split's name spells it, or with nothing `reserved` as a message does.
    fn spell(&self, path: &Path, reserved: &str) -> String {
        match &self.secret {
            None => escape(path, reserved),
            Some(secret) => format!("{secret}/{:016x}", xxh3_64(path.as_os_str().as_encoded_bytes())),
        }
    }

    fn place_of(&self, path: &Path) -> String {
        self.spell(path, "%#")
    }

    fn named(&self, seen: &Seen) -> Named {
        let path = self.listing().map_or_else(|| seen.path.clone(), |listing| listing.folder.join(&seen.path));
        Named { path, name: self.spell(&seen.path, ""), object: seen.object.clone(), local: None }
    }

    /// Opens the very file that was seen. Absent if another, or none, is in its place. With a `head` it is followed.
    fn open(&self, seen: &Seen, head: Option<Head>) -> Result<Option<Named>, Fault> {
        let named = self.named(seen);
        if named.object.is_some() {
            return Ok(Some(named));
        }
        let opened = File::open(&named.path).and_then(|file| Ok((id_of(&file.metadata()?), file)));
        match opened {
            Ok((id, file)) => {
                Ok((id == seen.facts.id).then(|| Named { local: Some(Arc::new(Local::new(file, head))), ..named }))
            }
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(Fault::io(format_args!("cannot read {}", named.name), &error)),
        }
    }

    /// The first part of a file that `split-size` divides.
    fn divide(&self, seen: &Seen, format: Format) -> Option<FileRange> {
        let (first, file) = (FileRange::first(seen.facts.length, self.declared.split_bytes?)?, self.named(seen));
        match file.object {
            _ if !format.is_divisible => None,
            _ if format.is_container() => Some(first),
            // A look inside would wait for the network.
            Some(_) => (!file.looks_packed()).then_some(first),
            None => Input::of(&file, &self.decoding, 0).ok()?.is_plain().then_some(first),
        }
    }

    fn reader(
        &self,
        file: &Named,
        format: Format,
        part: Option<FileRange>,
        position: Option<&[u8]>,
    ) -> Result<Box<dyn SplitReader>, Fault> {
        let range = part.map_or(0..u64::MAX, FileRange::range);
        let object = file.object.clone().map(|object| Object { wanted_end: range.end, ..object });
        let file = &Named { object, ..file.clone() };
        if part.is_some() && !format.is_divisible {
            return Err(position::changed(&file.name, "it was divided by `split-size`, which it no longer allows"));
        }
        if let Some(Reader::Container(open)) = format.reader {
            return open(file, &self.decoding, range, position);
        }
        // The byte before a part shows whether its first line starts in it.
        let origin = range.start.saturating_sub(1);
        let mut input = Input::of(file, &self.decoding, origin)?;
        let is_plain = input.is_plain();
        if part.is_some() && !is_plain && file.object.is_some() {
            // It was divided on the strength of its name, so its first part takes it all.
            if range.start == 0 {
                return self.reader(file, format, None, position);
            }
            let nothing = Input::new(Box::new(io::empty()));
            return Ok(Box::new(TextReader::new(&file.name, nothing, format, &self.decoding)?));
        }
        if !is_plain {
            // A file may be compressed after it was divided.
            input.start_at(origin).map_err(|error| wasmill_formats::text::stream::fault(&file.name, &error))?;
        }
        let mut reader = TextReader::new(&file.name, input, format, &self.decoding)?;
        reader.end_at(range.end);
        if range.start > 0 {
            // Counting an object's lines would fetch all that precedes the part.
            let path = (file.object.is_none() && is_plain).then(|| file.path.clone());
            let counts = self.line_counts.clone();
            reader.start_within(Arc::new(move || counts.before(path.as_ref()?, origin).ok()));
        }
        if let Some(position) = position {
            reader.resume(position, || Input::of(file, &self.decoding, 0))?;
        }
        Ok(Box::new(reader))
    }
}
