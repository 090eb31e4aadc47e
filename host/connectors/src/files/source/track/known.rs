//! A file that the source has splits of, as its readers and the tracker share it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use wasmill_formats::DataFile;
use wasmill_formats::text::TextReader;

use crate::files::source::Named;
use crate::files::source::identity::Identity;
use crate::files::source::listing::Seen;
use crate::files::source::split::FileRange;
use crate::objects::Object;

pub type Shared = Arc<Mutex<Known>>;
/// By a split's name, its file and its place among that file's splits.
pub type Splits = Mutex<HashMap<String, (Shared, usize)>>;

#[derive(Clone)]
pub struct Known {
    pub identity: Identity,
    /// Empty while it is a secret that has not been found again.
    pub path: PathBuf,
    pub object: Option<Object>,
    pub splits: Vec<Split>,
    /// The greatest length that it has been seen to have.
    pub reach: u64,
    /// From then on it counts as still, unless it changes first.
    pub still_at: Instant,
    /// It has grown since it was first seen, so its reader waits for more.
    pub is_live: bool,
    /// Present while no file is known to hold its text.
    pub lost: Option<Lost>,
}

#[derive(Clone)]
pub struct Split {
    pub name: String,
    pub part: Option<FileRange>,
    pub progress: Progress,
}

/// A position here is the reader's own part, and empty at the start.
#[derive(Clone)]
pub enum Progress {
    /// Only its subtask knows the position.
    Reading,
    /// Its reader waits for the tracker to find the file.
    Stalled(Vec<u8>),
    Finished(Vec<u8>),
}

#[derive(Clone, Copy)]
pub struct Lost {
    pub since: Instant,
    /// The listings that have ended since.
    pub looks: u32,
    /// Its inode holds other text, as after a copy and a truncation.
    pub is_overwritten: bool,
    /// Another file stood in its place as soon as it was missed.
    pub is_replaced: bool,
    /// A file may be its heir, once its readers have said where they are.
    pub has_heir: bool,
    /// In this listing a related file is not yet whole.
    pub is_awaited: bool,
}

impl Lost {
    pub fn new(is_overwritten: bool) -> Self {
        Self { since: Instant::now(), looks: 0, is_overwritten, is_replaced: false, has_heir: false, is_awaited: false }
    }
}

impl Progress {
    pub fn position(&self) -> Option<&[u8]> {
        match self {
            Self::Reading => None,
            Self::Stalled(position) | Self::Finished(position) => Some(position),
        }
    }
}

impl Known {
    pub fn seen(&self) -> Seen {
        Seen { path: self.path.clone(), facts: self.identity.facts, object: self.object.clone() }
    }

    /// Every position is known, and stays as it is until the tracker acts.
    pub fn is_at_rest(&self) -> bool {
        self.splits.iter().all(|split| split.progress.position().is_some())
    }

    pub fn is_stalled(&self) -> bool {
        self.splits.iter().any(|split| matches!(split.progress, Progress::Stalled(_)))
    }

    pub fn is_begun(&self) -> bool {
        self.splits.iter().any(|split| split.progress.position().is_none_or(|position| !position.is_empty()))
    }

    /// It was empty, and stands only for the place of a log that may be rotated before it is seen again.
    pub fn is_placeholder(&self) -> bool {
        let Identity { facts, .. } = &self.identity;
        facts.length == 0 && facts.modified != 0 && !Named::new(&self.path).looks_packed()
    }

    /// How far into its text it has been read.
    pub fn offset(&self) -> u64 {
        self.splits.iter().filter_map(|split| TextReader::offset_in(split.progress.position()?)).max().unwrap_or(0)
    }

    /// Whether it is known to have had more than was read.
    pub fn has_unread(&self) -> bool {
        let Identity { is_whole, is_short, head, .. } = &self.identity;
        let is_measured = !is_whole && !head.is_unknown();
        let has_more = |split: &Split, position: &[u8]| {
            let end = split.part.map_or(u64::MAX, |part| part.range().end).min(self.reach);
            TextReader::offset_in(position).is_none_or(|offset| offset < end)
        };
        !is_short
            && !self.is_placeholder()
            && self.splits.iter().any(|split| match &split.progress {
                Progress::Reading => false,
                Progress::Stalled(position) => !is_measured || has_more(split, position),
                Progress::Finished(position) => is_measured && has_more(split, position),
            })
    }
}
