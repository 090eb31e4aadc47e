//! Looks inside a file, to tell whose text it holds.

use std::io::{self, Read};

use wasmill_api::Fault;
use wasmill_formats::text::stream;
use wasmill_formats::{DataFile, Format, position};

use super::known::Known;
use super::reader::without_version;
use crate::files::source::identity::HEAD_BYTES;
use crate::files::source::listing::Seen;
use crate::files::source::{Files, Named};

/// A shorter start does not tell text from an archive, unless it has a line end.
const TELLING_BYTES: usize = 6;

/// An open file, and how its text starts.
pub struct Content {
    file: Named,
    pub start: Vec<u8>,
    /// Its text is its stored bytes.
    is_plain: bool,
}

impl Content {
    /// Absent if the file is no longer as it was seen. An object is not fetched.
    pub fn of(files: &Files, seen: &Seen) -> Result<Option<Self>, Fault> {
        let Some(file) = files.open(seen, None)? else { return Ok(None) };
        let mut content = Self { file, start: Vec::new(), is_plain: false };
        if let Some(local) = content.file.local.clone() {
            let read = content.text(files).and_then(|(text, is_plain)| {
                text.take(HEAD_BYTES as u64).read_to_end(&mut content.start).map(|_| is_plain)
            });
            match read {
                Ok(is_plain) => content.is_plain = is_plain,
                // It is no text, or an archive that is not yet whole.
                Err(_) => {
                    let start = local.bytes_at(0, HEAD_BYTES);
                    content.start = start.map_err(|error| stream::fault(&content.file.name, &error))?;
                }
            }
            // If it has been cut back since, the listing's length is of other text.
            if local.file.metadata().is_ok_and(|now| now.len() < seen.facts.length) {
                return Ok(None);
            }
        }
        Ok(Some(content))
    }

    fn text(&self, files: &Files) -> io::Result<(stream::Stream, bool)> {
        stream::unwrap(Box::new(self.file.open()?), files.decoding.encoding)
    }

    /// Whether, as a file of `format`, it cannot be read in part.
    pub fn is_whole(&self, format: Format) -> bool {
        !self.is_plain || format.is_container()
    }

    /// Too little has been written to tell what it is.
    pub fn is_doubtful(&self) -> bool {
        self.start.len() < TELLING_BYTES && !self.start.contains(&b'\n')
    }

    /// How it differs from what has been read of `known`, which is at rest.
    pub fn mismatch(&self, files: &Files, known: &Known) -> Result<Option<Fault>, Fault> {
        for split in &known.splits {
            let Some(saved @ [_, ..]) = split.progress.position() else { continue };
            let checked = match &self.file.object {
                Some(object) => without_version(saved, object.entry.version, &self.file.name).map(drop),
                None => files.reader(&self.file, known.identity.format, split.part, Some(saved)).map(drop),
            };
            match checked {
                Err(fault) if position::is_changed(&fault) || stream::is_damage(&fault) => return Ok(Some(fault)),
                checked => checked?,
            }
        }
        Ok(None)
    }

    /// Whether its whole text has fewer bytes than this.
    pub fn is_shorter_than(&self, files: &Files, bytes: u64) -> bool {
        let counted = self.text(files).and_then(|(text, _)| io::copy(&mut text.take(bytes), &mut io::sink()));
        self.file.local.is_some() && counted.is_ok_and(|count| count < bytes)
    }

    /// Whether it may be a copy of `original` that is being made: its last bytes are those at the same place there.
    /// While the original is changing under the tracker, that cannot be ruled out.
    pub fn may_copy(&self, files: &Files, length: u64, original: &Known) -> bool {
        let Ok(Some(Named { local: Some(other), .. })) = files.open(&original.seen(), None) else { return true };
        let Some(own) = &self.file.local else { return true };
        let from = length.saturating_sub(HEAD_BYTES as u64);
        let [own, theirs] = [own, &other].map(|file| file.bytes_at(from, (length - from) as usize).ok());
        own == theirs || !other.bytes_at(0, HEAD_BYTES).is_ok_and(|start| original.identity.head.starts(&start))
    }
}
