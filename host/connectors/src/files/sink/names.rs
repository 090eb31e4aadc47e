//! The names of files, and the receipts that checkpoints store. Both are stored formats, which
//! `docs/sinks.md` describes.

use std::hash::{BuildHasher, RandomState};

use serde::{Deserialize, Serialize};
use wasmill_api::{Fault, Text};
use wasmill_formats::{Compression, Footer, Format, Writer};

/// A file ends at this many pieces, because its commit reads and removes each.
pub(super) const MAX_PIECES: u32 = 4096;

/// Tells one sink's files from those of other jobs and steps in the same folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Owner(u32);

impl Owner {
    pub fn new(job: &str, step: &str) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(format!("{job}\0{step}").as_bytes()) as u32)
    }

    fn parse(text: &str) -> Option<Self> {
        u32::from_str_radix(text, 16).ok().filter(|_| text.len() == 8).map(Self)
    }
}

/// What a hidden file's name says of its origin.
pub(super) struct Pending<'a> {
    pub owner: Owner,
    pub subtask: usize,
    /// The first release left it out.
    pub run: Option<&'a str>,
}

impl<'a> Pending<'a> {
    /// Absent if no sink would have given this name.
    pub fn parse(name: &'a str) -> Option<Self> {
        let (owner, subtask, run, writer, number) =
            match name.strip_prefix(".pending-")?.split('-').collect::<Vec<_>>()[..] {
                [owner, subtask, run, writer, number] => (owner, subtask, Some(run), writer, number),
                [owner, subtask, writer, number] => (owner, subtask, None, writer, number),
                _ => return None,
            };
        let is_valid =
            is_number(subtask) && run.is_none_or(is_hex) && is_hex(writer) && number.splitn(2, '.').all(is_number);
        is_valid.then_some(Self { owner: Owner::parse(owner)?, subtask: subtask.parse().ok()?, run })
    }
}

/// The hidden name of a file's piece. They count from 1, and 0 is all of them joined.
pub(super) fn piece_name(pending: &str, number: u32) -> String {
    if number == 1 { pending.into() } else { format!("{pending}.{number}") }
}

/// Names one writer's files.
pub(super) struct Namer {
    run: String,
    owner: Owner,
    subtask: usize,
    /// Random, because a restart may reuse every other part of a name while an old checkpoint, which
    /// can be restored again, still refers to it.
    writer: u64,
    opened: u64,
    checkpoint: u64,
    named_in_checkpoint: u64,
}

impl Namer {
    pub fn new(run: &str, owner: Owner, subtask: usize) -> Result<Self, Fault> {
        if !is_hex(run) {
            return Err(Fault::lasting(format!("the run's id {run:?} is not lower-case hex")));
        }
        let writer = RandomState::new().hash_one(subtask) >> 16;
        Ok(Self { run: run.into(), owner, subtask, writer, opened: 0, checkpoint: 0, named_in_checkpoint: 0 })
    }

    /// The next hidden name.
    pub fn pending(&mut self) -> String {
        self.opened += 1;
        format!(".pending-{:08x}-{}-{}-{:012x}-{}", self.owner.0, self.subtask, self.run, self.writer, self.opened)
    }

    /// The next committed name, which sorts after all before it.
    pub fn committed(&mut self, checkpoint: u64, extension: &str) -> String {
        if checkpoint > self.checkpoint {
            (self.checkpoint, self.named_in_checkpoint) = (checkpoint, 0);
        }
        self.named_in_checkpoint += 1;
        let Self { checkpoint, subtask, named_in_checkpoint: number, run, owner: Owner(owner), writer, .. } = self;
        format!("part-{checkpoint:012}-{subtask:05}-{number:06}-{run}-{owner:08x}-{writer:012x}.{extension}")
    }
}

/// What a committed file's name says of its origin.
pub(super) struct Committed<'a> {
    /// The barrier that ended it.
    pub checkpoint: u64,
    pub run: &'a str,
    pub owner: Owner,
}

impl<'a> Committed<'a> {
    /// Absent if no sink would have given this name, as with a user's `.bak` copy.
    pub fn parse(name: &'a str) -> Option<Self> {
        let (stem, extension) = name.strip_prefix("part-")?.split_once('.')?;
        let format = extension.strip_suffix(".gz").or(extension.strip_suffix(".zst")).unwrap_or(extension);
        let [checkpoint, subtask, number, run, owner, writer] = stem.split('-').collect::<Vec<_>>()[..] else {
            return None;
        };
        let valid = ["jsonl", "csv", "txt", "parquet", "avro"].contains(&format)
            && [checkpoint, subtask, number].into_iter().all(is_number)
            && [run, writer].into_iter().all(is_hex);
        valid.then_some(Self { checkpoint: checkpoint.parse().ok()?, run, owner: Owner::parse(owner)? })
    }

    /// As [`Self::parse`], for a path from the sink's folder.
    pub fn at(path: &'a str) -> Option<Self> {
        let mut parts = path.rsplit('/');
        parts.next().and_then(Self::parse).filter(|_| parts.all(is_partition))
    }
}

pub(super) fn extension(format: Format, compression: Option<Compression>) -> String {
    let text = format.extensions[0];
    // A container compresses within itself.
    match compression.filter(|_| matches!(format.writer, Some(Writer::Text(_)))) {
        None => text.into(),
        Some(Compression::Gzip) => format!("{text}.gz"),
        Some(Compression::Zstd) => format!("{text}.zst"),
    }
}

/// Whether a folder's name could be one level of a partition.
pub(super) fn is_partition(name: &str) -> bool {
    name.contains('=') && !name.starts_with(['.', '_']) && !name.contains(char::is_control)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_hex(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Says that the first `bytes` of the hidden file `pending` are to be committed as `name`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Receipt {
    /// The job's `path` at the time, only to notice a change.
    pub path: Text,
    pub pending: String,
    /// Relative to the sink's folder, with its partition.
    pub name: String,
    pub bytes: u64,
    /// With more than one, `pending` is the first, and `bytes` counts them all.
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub pieces: u32,
}

fn one() -> u32 {
    1
}

fn is_one(count: &u32) -> bool {
    *count == 1
}

impl Receipt {
    pub fn text(&self) -> String {
        serde_json::to_string(self).expect("strings and numbers are valid JSON")
    }

    /// Accepts only names that a sink gives, so that no checkpoint can reach any other file.
    pub fn read_all(texts: &[String]) -> Result<Vec<Self>, Fault> {
        let read = |text: &String| {
            serde_json::from_str(text).ok().filter(Self::is_valid).ok_or_else(|| {
                Fault::refused(format!(
                    "the checkpoint holds output that a file sink did not prepare: {text:?}. If the sink's `type` \
                     has changed, change it back; otherwise run with --fresh"
                ))
            })
        };
        texts.iter().map(read).collect()
    }

    fn is_valid(&self) -> bool {
        self.bytes > 0
            && (1..=MAX_PIECES).contains(&self.pieces)
            && Pending::parse(&self.joined()).is_some()
            && self.committed().is_some()
    }

    /// The hidden name of its pieces once they are joined.
    pub fn joined(&self) -> String {
        piece_name(&self.pending, 0)
    }

    /// Whether `pending` is such a name.
    pub fn is_joined(&self) -> bool {
        self.pending.ends_with(".0")
    }

    pub fn footer(&self) -> Option<Footer> {
        Format::of_extension(self.name.rsplit('.').next()?)?.footer()
    }

    pub fn committed(&self) -> Option<Committed<'_>> {
        Committed::at(&self.name)
    }
}
