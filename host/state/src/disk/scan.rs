//! Goes through several runs as one, in which the newest record of each name counts.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use super::DiskResult;
use super::run::{Placed, Run, SectionIndex};
use crate::small::head_of;

/// Most scans end in their first block. One that goes on reads twice as many each time, up to this.
const MAX_READ_BLOCKS: usize = 64;

/// A place in one run.
#[derive(Debug)]
struct Cursor {
    run: Arc<Run>,
    /// Greater for a newer run.
    number: usize,
    section: usize,
    index: SectionIndex,
    blocks: Range<usize>,
    buffer: Vec<u8>,
    records: Vec<Placed>,
    /// Those that are still to come.
    ahead: Range<usize>,
    record: Placed,
    head: u64,
}

impl Cursor {
    /// Stands at the first record within the bounds, or at one past their end. Absent if it finds that there is none.
    fn seek(run: &Arc<Run>, number: usize, bounds: Bounds<'_>) -> DiskResult<Option<Self>> {
        let Bounds { start, end, reverse, key } = bounds;
        let (from, to) = if reverse { (end.unwrap_or(start), Some(start)) } else { (start, end) };
        let key = key.zip(to);
        let section = run.section_of(from);
        let is_ruled_out =
            |index: &SectionIndex| key.is_some_and(|(hash, to)| !index.may_have(hash) && run.section_of(to) == section);
        let Some(index) = run.with_index(section, |index| (!is_ruled_out(index)).then(|| index.clone()))? else {
            return Ok(None);
        };
        let (block, mut buffer, mut records) = (index.block_of(from), Vec::new(), Vec::with_capacity(64));
        run.read(section, &index, block..block + 1, &mut buffer, &mut records)?;
        let at = records.partition_point(|record| record.name(&buffer) < from);
        let (ahead, blocks, record) =
            (if reverse { 0..at } else { at..records.len() }, block..block + 1, Placed::default());
        let mut cursor =
            Self { run: run.clone(), number, section, index, blocks, buffer, records, ahead, record, head: 0 };
        Ok(cursor.advance(reverse)?.then_some(cursor))
    }

    /// Returns whether there is another record.
    #[inline]
    fn advance(&mut self, reverse: bool) -> DiskResult<bool> {
        if self.ahead.is_empty() && !self.read_on(reverse)? {
            return Ok(false);
        }
        let next = if reverse { self.ahead.next_back() } else { self.ahead.next() };
        self.record = self.records[next.expect("no block is empty")];
        self.head = head_of(self.name());
        Ok(true)
    }

    #[inline(never)]
    fn read_on(&mut self, reverse: bool) -> DiskResult<bool> {
        // A block with a large value is not read ahead.
        let count =
            if self.buffer.len() > MAX_READ_BLOCKS << 10 { 1 } else { MAX_READ_BLOCKS.min(self.blocks.len() * 2) };
        let mut edge = if reverse { self.blocks.start } else { self.blocks.end };
        if edge == if reverse { 0 } else { self.index.blocks() } {
            self.section = if reverse { self.section.wrapping_sub(1) } else { self.section + 1 };
            if self.section >= self.run.sections() {
                return Ok(false);
            }
            self.index = self.run.with_index(self.section, SectionIndex::clone)?;
            edge = if reverse { self.index.blocks() } else { 0 };
        }
        self.blocks =
            if reverse { edge.saturating_sub(count)..edge } else { edge..self.index.blocks().min(edge + count) };
        self.run.read(self.section, &self.index, self.blocks.clone(), &mut self.buffer, &mut self.records)?;
        self.ahead = 0..self.records.len();
        Ok(true)
    }

    #[inline(always)]
    fn name(&self) -> &[u8] {
        self.record.name(&self.buffer)
    }

    #[inline(always)]
    fn compare(&self, other: &Self) -> Ordering {
        self.head.cmp(&other.head).then_with(|| self.name().cmp(other.name()))
    }
}

/// The names from `start` up to but not including `end`.
#[derive(Clone, Copy)]
pub(crate) struct Bounds<'a> {
    pub start: &'a [u8],
    /// A scan in reverse has one.
    pub end: Option<&'a [u8]>,
    pub reverse: bool,
    /// The hash of the one key that lies within them, if so.
    pub key: Option<u64>,
}

/// The runs that a scan of one key has had no need to read yet.
#[derive(Debug)]
struct Unopened {
    /// With their numbers. The last may have the soonest subkey.
    runs: Vec<(usize, Arc<Run>)>,
    start: Vec<u8>,
    end: Option<Vec<u8>>,
    key: u64,
}

/// It holds its runs, so later writes do not disturb it. It has no end of its own.
#[derive(Debug, Default)]
pub(crate) struct Scan {
    /// Newest first.
    cursors: Vec<Cursor>,
    unopened: Option<Unopened>,
    current: Option<usize>,
    /// Another cursor has the current name too.
    is_tied: bool,
    reverse: bool,
}

impl Scan {
    /// `runs` are oldest first.
    pub(super) fn new(runs: &[Arc<Run>], bounds: Bounds<'_>) -> DiskResult<Self> {
        let Bounds { start, end, reverse, key } = bounds;
        let mut scan = Self { reverse, ..Self::default() };
        let runs = runs.iter().enumerate().rev().filter(|(_, run)| !run.ends_before(start));
        let Some(key) = key else {
            for (number, run) in runs {
                scan.cursors.extend(Cursor::seek(run, number, bounds)?);
            }
            return Ok(scan);
        };
        // An end past the whole key has no subkey.
        let is_within = |run: &Run| {
            let last = end.map(|end| run.order.subkey_head(end)).filter(|&last| last > 0);
            run.order.subkey_head(start) <= run.subkeys.1 && last.is_none_or(|last| run.subkeys.0 <= last)
        };
        let mut runs =
            Vec::from_iter(runs.filter(|(_, run)| is_within(run)).map(|(number, run)| (number, run.clone())));
        runs.sort_by_key(|(_, run)| if reverse { run.subkeys.1 } else { !run.subkeys.0 });
        scan.unopened = Some(Unopened { runs, start: start.into(), end: end.map(Into::into), key });
        Ok(scan)
    }

    /// Opens the next run if it may have a name as soon as any of the cursors', and returns whether it had to.
    fn open_next(&mut self) -> DiskResult<bool> {
        let Some(Unopened { runs, start, end, key }) = &mut self.unopened else { return Ok(false) };
        let bounds = Bounds { start, end: end.as_deref(), reverse: self.reverse, key: Some(*key) };
        let next = self.current.map(|current| self.cursors[current].name());
        let next = next.filter(|&name| bounds.start <= name && bounds.end.is_none_or(|end| name < end));
        let may_be_as_soon = |(_, run): &mut (usize, Arc<Run>)| {
            let next = next.map(|name| run.order.subkey_head(name));
            next.is_none_or(|next| if bounds.reverse { run.subkeys.1 >= next } else { run.subkeys.0 <= next })
        };
        let Some((number, run)) = runs.pop_if(may_be_as_soon) else { return Ok(false) };
        if let Some(cursor) = Cursor::seek(&run, number, bounds)? {
            self.cursors.insert(self.cursors.partition_point(|other| other.number > number), cursor);
        }
        Ok(true)
    }

    /// Goes to the next name, and returns whether there is one.
    #[inline]
    pub fn advance(&mut self) -> DiskResult<bool> {
        if let Some(current) = self.current.take() {
            for at in (current..if self.is_tied { self.cursors.len() } else { current + 1 }).rev() {
                let is_passed = at == current || self.cursors[at].compare(&self.cursors[current]).is_eq();
                if is_passed && !self.cursors[at].advance(self.reverse)? {
                    self.cursors.remove(at);
                }
            }
        }
        self.choose();
        while self.open_next()? {
            self.choose();
        }
        Ok(self.current.is_some())
    }

    #[inline]
    fn choose(&mut self) {
        let mut next = 0;
        self.is_tied = false;
        for at in 1..self.cursors.len() {
            match self.cursors[at].compare(&self.cursors[next]) {
                Ordering::Equal => self.is_tied = true,
                order if order.is_gt() == self.reverse => (next, self.is_tied) = (at, false),
                _ => {}
            }
        }
        self.current = (!self.cursors.is_empty()).then_some(next);
    }

    /// The name that it has gone to, and its value unless that was removed.
    #[inline]
    pub fn record(&self) -> (&[u8], Option<&[u8]>) {
        let cursor = &self.cursors[self.current.expect("the scan has advanced")];
        (cursor.name(), cursor.record.value(&cursor.buffer))
    }
}
