//! An ordered map on disk: a stack of runs, which are merged a little with each write.
//!
//! It is our own because it is only scratch space, for one thread. With no journal, versions or shared cache, a
//! lookup is one read of a small block.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use super::pages::Pages;
use super::run::{LastBlock, Run, RunWriter};
use super::scan::{Bounds, Scan};
use super::{DiskResult, Order, Overflow};

const PAGE_BYTES: Range<usize> = 256..256 << 10;
/// So many runs of like size are merged.
const MERGED_RUNS: usize = 4;
/// Each merge reads this many bytes for each that is written, so it ends before its successor is due.
const MERGE_PACE: u64 = 4;
/// About how much larger a run is than its indexes.
const BYTES_TO_INDEX: u64 = 18;

#[derive(Debug)]
pub(super) struct Shelf {
    file: Arc<Pages>,
    order: Order,
    /// A larger run reads its indexes as it needs them.
    indexed_bytes: u64,
    /// Oldest first.
    runs: Vec<Arc<Run>>,
    merges: Vec<Merge>,
    last_block: RefCell<LastBlock>,
}

#[derive(Debug)]
struct Merge {
    runs: Range<usize>,
    scan: Scan,
    writer: RunWriter,
}

impl Shelf {
    pub fn new(overflow: &Overflow, order: Order) -> DiskResult<Self> {
        let page_bytes = overflow.buffer_bytes.next_power_of_two().clamp(PAGE_BYTES.start, PAGE_BYTES.end);
        Ok(Self {
            file: Pages::new(overflow.disk.tape()?, page_bytes),
            order,
            // The smaller runs together are a few times the largest of them.
            indexed_bytes: overflow.index_bytes as u64 * BYTES_TO_INDEX / 3,
            runs: Vec::new(),
            merges: Vec::new(),
            last_block: RefCell::default(),
        })
    }

    /// What `read` makes of the value under a name.
    #[inline]
    pub fn get<T>(&self, name: &[u8], read: impl FnOnce(&[u8]) -> T) -> DiskResult<Option<T>> {
        let (hash, last) = (self.order.hash_of(name), &mut *self.last_block.borrow_mut());
        for (number, run) in self.runs.iter().enumerate().rev() {
            if let Some(record) = run.find(name, hash, number, last)? {
                return Ok(record.value(&last.bytes).map(read));
            }
        }
        Ok(None)
    }

    pub fn scan(&self, bounds: Bounds<'_>) -> DiskResult<Scan> {
        Scan::new(&self.runs, bounds)
    }

    /// Adds a run, which `fill` writes.
    pub fn write(&mut self, fill: impl FnOnce(&mut RunWriter) -> DiskResult<()>) -> DiskResult<()> {
        let mut writer = RunWriter::new(self.file.clone(), self.order, true);
        fill(&mut writer)?;
        let Some(run) = writer.finish()? else { return Ok(()) };
        let work_bytes = run.bytes * MERGE_PACE;
        self.runs.push(run);
        self.last_block.take();
        self.begin_merge()?;
        // From the last, so that the end of one moves only those that have had their turn.
        (0..self.merges.len()).rev().try_for_each(|number| self.go_on(number, work_bytes))
    }

    /// Takes the newest runs, back to one that is larger than all that follow it.
    fn begin_merge(&mut self) -> DiskResult<()> {
        let free = self.merges.last().map_or(0, |merge| merge.runs.end);
        let (mut start, mut bytes) = (self.runs.len(), 0);
        while start > free && (self.runs.len() - start < 2 || self.runs[start - 1].bytes <= bytes) {
            start -= 1;
            bytes += self.runs[start].bytes;
        }
        // Runs of ever smaller sizes would pile up.
        if self.runs.len() - free > 4 * MERGED_RUNS {
            start = start.min(self.runs.len() - MERGED_RUNS);
        }
        if self.runs.len() - start >= MERGED_RUNS {
            let scan = Scan::new(&self.runs[start..], Bounds { start: &[], end: None, reverse: false, key: None })?;
            let bytes: u64 = self.runs[start..].iter().map(|run| run.bytes).sum();
            let writer = RunWriter::new(self.file.clone(), self.order, bytes <= self.indexed_bytes);
            self.merges.push(Merge { runs: start..self.runs.len(), scan, writer });
        }
        Ok(())
    }

    fn go_on(&mut self, number: usize, mut work_bytes: u64) -> DiskResult<()> {
        let Merge { runs, scan, writer } = &mut self.merges[number];
        while scan.advance()? {
            let (name, value) = scan.record();
            // With the oldest run gone, a removal has nothing left to hide.
            if value.is_some() || runs.start > 0 {
                writer.push(name, value)?;
            }
            let Some(left) = work_bytes.checked_sub((name.len() + value.map_or(0, <[u8]>::len)) as u64) else {
                return Ok(());
            };
            work_bytes = left;
        }
        let Merge { runs, writer, .. } = self.merges.remove(number);
        let (merged, before) = (writer.finish()?, self.runs.len());
        self.runs.splice(runs, merged);
        let fewer = before - self.runs.len();
        self.merges[number..]
            .iter_mut()
            .for_each(|later| later.runs = later.runs.start - fewer..later.runs.end - fewer);
        Ok(())
    }
}
