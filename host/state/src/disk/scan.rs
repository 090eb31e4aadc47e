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
    /// Stands before the first record at or after `from`, or in `reverse` the last before it. Absent if the filter
    /// rules out that key, which both `from` and `to` have.
    fn seek(run: &Arc<Run>, from: &[u8], key: Option<(u64, &[u8])>, reverse: bool) -> DiskResult<Option<Self>> {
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
        Ok(Some(Self { run: run.clone(), section, index, blocks, buffer, records, ahead, record, head: 0 }))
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

/// It holds its runs, so later writes do not disturb it. It has no end of its own.
#[derive(Debug, Default)]
pub(crate) struct Scan {
    /// Newest first.
    cursors: Vec<Cursor>,
    current: Option<usize>,
    /// Another cursor has the current name too.
    is_tied: bool,
    reverse: bool,
}

impl Scan {
    /// `runs` are oldest first.
    pub(super) fn new(runs: &[Arc<Run>], bounds: Bounds<'_>) -> DiskResult<Self> {
        let Bounds { start, end, reverse, key } = bounds;
        let (from, to) = if reverse { (end.unwrap_or(start), Some(start)) } else { (start, end) };
        let mut cursors = Vec::new();
        for run in runs.iter().rev().filter(|run| !run.ends_before(start)) {
            if let Some(mut cursor) = Cursor::seek(run, from, key.zip(to), reverse)?
                && cursor.advance(reverse)?
            {
                cursors.push(cursor);
            }
        }
        Ok(Self { cursors, current: None, is_tied: false, reverse })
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
        Ok(self.current.is_some())
    }

    /// The name that it has gone to, and its value unless that was removed.
    #[inline]
    pub fn record(&self) -> (&[u8], Option<&[u8]>) {
        let cursor = &self.cursors[self.current.expect("the scan has advanced")];
        (cursor.name(), cursor.record.value(&cursor.buffer))
    }
}
