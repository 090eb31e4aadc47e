//! Reads one split of a known file, wherever that is, and follows it while it grows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmill_api::{Fault, Lag, Read, SplitReader};
use wasmill_formats::position;
use wasmill_formats::text::TextReader;

use super::known::{Progress, Shared};
use crate::files::source::Files;
use crate::files::source::local::Local;

pub struct Follower {
    files: Arc<Files>,
    known: Shared,
    /// Among the file's splits.
    index: usize,
    /// The reader's own position after the last read. An object's ends with its version.
    position: Vec<u8>,
    reader: Option<Box<dyn SplitReader>>,
    /// The open file, if it may grow.
    followed: Option<Arc<Local>>,
    /// It has read all that there is for now.
    is_waiting: bool,
}

impl Follower {
    pub fn new(files: Arc<Files>, known: Shared, index: usize, position: &[u8]) -> Self {
        Self { files, known, index, position: position.into(), reader: None, followed: None, is_waiting: false }
    }

    /// False if the file is not where it was.
    fn open(&mut self) -> Result<bool, Fault> {
        let known = self.known.lock().clone();
        let (identity, part) = (&known.identity, known.splits[self.index].part);
        let follows = self.files.declared.watch.is_some() && !identity.is_whole;
        let found = known.lost.is_none().then(|| self.files.open(&known.seen(), follows.then_some(identity.head)));
        let Some(file) = found.transpose()?.flatten() else { return Ok(false) };
        self.followed = file.local.clone().filter(|_| follows);
        let position = match (&self.position[..], &file.object) {
            ([], _) => None,
            (position, None) => Some(position),
            (position, Some(object)) => Some(without_version(position, object.entry.version, &file.name)?),
        };
        match self.files.reader(&file, identity.format, part, position) {
            Ok(reader) => self.reader = Some(reader),
            // The tracker tells a file that was started anew from one that is damaged.
            Err(fault) if follows && (position::is_changed(&fault) || self.is_cut()) => return Ok(false),
            Err(fault) => return Err(fault),
        }
        self.followed.iter().for_each(|local| local.follow());
        Ok(true)
    }

    fn is_cut(&self) -> bool {
        self.followed.as_ref().is_some_and(|local| local.is_cut())
    }

    fn interval(&self) -> Option<Duration> {
        self.files.declared.watch
    }

    /// Leaves it to the tracker to find the file.
    fn stall(&mut self) -> Result<Read, Fault> {
        let mut known = self.known.lock();
        if self.interval().is_none() {
            return Err(super::gone(&known));
        }
        known.splits[self.index].progress = Progress::Stalled(self.position.clone());
        (self.reader, self.followed) = (None, None);
        Ok(Read::Pending(self.interval()))
    }

    fn read_open(&mut self, max_rows: usize) -> Result<Read, Fault> {
        let Some(reader) = &mut self.reader else { return Ok(Read::Pending(self.interval())) };
        let read = reader.read(max_rows)?;
        self.position = reader.position();
        let mut known = self.known.lock();
        self.position.extend(known.object.iter().flat_map(|object| object.entry.version.to_le_bytes()));
        if matches!(read, Read::End) {
            known.splits[self.index].progress = Progress::Finished(self.position.clone());
        }
        Ok(read)
    }

    /// All that was there has been read, but for a line without its end. Ends the file if no more is expected.
    fn at_end(&mut self, local: &Local, max_rows: usize) -> Result<Read, Fault> {
        let mut known = self.known.lock();
        let unreadable = |error| Fault::io(format_args!("cannot read {}", known.identity.place), &error);
        let length = local.file.metadata().map_err(unreadable)?.len();
        let offset = TextReader::offset_in(&self.position).unwrap_or(0);
        // What it has gained since the last read may be another file's, so it does not count as unread yet.
        if length > known.reach {
            (known.is_live, known.still_at) = (true, Instant::now() + self.files.declared.settle);
            known.reach = known.reach.max(offset);
        }
        let is_still = Instant::now() >= known.still_at && length <= known.reach;
        if local.is_cut() || known.lost.is_some_and(|lost| lost.has_heir) {
            drop(known);
            return self.stall();
        }
        if !is_still && (known.is_live || offset < length) {
            // No tracker will see the length of a file that is gone.
            known.reach = if known.lost.is_some() { known.reach.max(length) } else { known.reach };
            return Ok(Read::Pending(self.interval()));
        }
        drop(known);
        local.end_at(length);
        self.read_open(max_rows)
    }
}

impl SplitReader for Follower {
    fn read(&mut self, max_rows: usize) -> Result<Read, Fault> {
        let mut known = self.known.lock();
        match &mut known.splits[self.index].progress {
            Progress::Finished(position) if *position == self.position => return Ok(Read::End),
            Progress::Stalled(_) => return Ok(Read::Pending(self.interval())),
            // A look at its first rows may have met its end.
            progress => *progress = Progress::Reading,
        }
        let is_overwritten = known.lost.is_some_and(|lost| lost.is_overwritten);
        drop(known);
        if is_overwritten || (self.reader.is_none() && !self.open()?) {
            return self.stall();
        }
        let read = match (self.read_open(max_rows), self.followed.clone()) {
            (Ok(Read::Pending(_)), Some(local)) => self.at_end(&local, max_rows),
            (read, _) => read,
        };
        self.is_waiting = matches!(read, Ok(Read::Pending(_)));
        if read.is_err() && self.is_cut() { self.stall() } else { read }
    }

    fn position(&self) -> Vec<u8> {
        self.known.lock().identity.before(&self.position)
    }

    fn locate(&self, row: usize) -> String {
        self.reader.as_ref().map(|reader| reader.locate(row)).unwrap_or_default()
    }

    fn progress(&self) -> u64 {
        self.reader.as_ref().map_or(0, |reader| reader.progress())
    }

    fn lag(&self) -> Option<Lag> {
        // A backlog and a bootstrap input end here, though the file may not.
        self.is_waiting.then_some(Lag { has_caught_up: true, is_at_end: true, ..Lag::default() })
    }
}

/// The position of an object's reader, if it is in this version of the object.
pub fn without_version<'a>(position: &'a [u8], version: u64, name: &str) -> Result<&'a [u8], Fault> {
    position
        .strip_suffix(&version.to_le_bytes())
        .ok_or_else(|| position::changed(name, "its ETag or size is different"))
}

/// The reader of a split whose file has been forgotten, with its position.
pub struct Forgotten(pub Vec<u8>);

impl SplitReader for Forgotten {
    fn read(&mut self, _max_rows: usize) -> Result<Read, Fault> {
        Ok(Read::End)
    }

    fn position(&self) -> Vec<u8> {
        self.0.clone()
    }

    fn locate(&self, _row: usize) -> String {
        String::new()
    }
}
