//! Records on their way into a checkpoint, by key group. With a disk, only the newest are in memory.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use crate::disk::{DiskError, DiskResult, Overflow, Tape};
use crate::record::{Record, merge};

/// A piece starts with its checksum, and the start and end of its group's previous piece.
const HEADER_BYTES: usize = 24;
/// Pieces are merged as they are read once this much of them may be repeats.
const MERGE_SLACK_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub(crate) struct Log {
    /// Allocated with the first record.
    pub runs: Vec<Vec<u8>>,
    /// The size of `runs`.
    pub bytes: usize,
    pub spool: Option<Spool>,
    /// An entry may have several values in it, or one before a removal.
    pub has_repeats: bool,
}

impl Log {
    #[inline(always)]
    pub fn add(&mut self, index: usize, record: Record<'_>) {
        let run = &mut self.runs[index];
        let before = run.len();
        record.encode(run);
        self.bytes += run.len() - before;
    }

    pub fn spooled_bytes(&self) -> u64 {
        self.spool.as_ref().map_or(0, |spool| spool.bytes)
    }

    /// Moves the runs to disk, if they are large enough.
    #[inline]
    pub fn spill(&mut self, overflow: &Overflow) -> DiskResult<()> {
        if self.bytes > overflow.buffer_bytes { self.write(overflow) } else { Ok(()) }
    }

    fn write(&mut self, overflow: &Overflow) -> DiskResult<()> {
        let spool = match &mut self.spool {
            Some(spool) => spool,
            none => none.insert(Spool::new(overflow.disk.tape(), self.runs.len())),
        };
        let mut pieces = Vec::with_capacity(std::mem::take(&mut self.bytes) + self.runs.len() * HEADER_BYTES);
        for (run, newest) in self.runs.iter_mut().zip(&mut spool.newest).filter(|(run, _)| !run.is_empty()) {
            let start = pieces.len();
            pieces.extend_from_slice([0, newest.start, newest.end].map(u64::to_le_bytes).as_flattened());
            pieces.append(&mut std::mem::take(run));
            let checksum = xxh3_64(&pieces[start + 8..]);
            pieces[start..start + 8].copy_from_slice(&checksum.to_le_bytes());
            *newest = spool.bytes + start as u64..spool.bytes + pieces.len() as u64;
        }
        spool.tape.as_ref().map_err(DiskError::clone)?.write(spool.bytes, &pieces)?;
        spool.bytes += pieces.len() as u64;
        Ok(())
    }

    /// Makes every group unreadable, so that no checkpoint can lack what was lost.
    pub fn spoil(&mut self, error: DiskError) {
        self.spool = Some(Spool::new(Err(error), self.runs.len()));
    }

    /// The runs that are in memory, and whatever must be joined to them.
    pub fn finish(self) -> (Vec<Vec<u8>>, Option<Spool>) {
        let Self { runs, spool, has_repeats, .. } = self;
        // Repeats must be merged away, even if nothing was written.
        let unwritten = || has_repeats.then(|| Spool::new(Err(DiskError::damaged()), 0));
        (runs, spool.or_else(unwritten).map(|spool| Spool { has_repeats, ..spool }))
    }
}

/// The older records of a [`Delta`](crate::Delta), which wait on disk.
#[derive(Debug)]
pub struct Spool {
    tape: DiskResult<Box<dyn Tape>>,
    bytes: u64,
    /// Where each group's newest piece is. It has no groups if nothing was written.
    newest: Vec<Range<u64>>,
    has_repeats: bool,
}

impl Spool {
    fn new(tape: DiskResult<Box<dyn Tape>>, groups: usize) -> Self {
        Self { tape, bytes: 0, newest: vec![0..0; groups], has_repeats: false }
    }

    /// Whether it may have records for the delta's run number `index`.
    pub fn has(&self, index: usize) -> bool {
        self.newest.get(index).is_some_and(|place| !place.is_empty() || self.tape.is_err())
    }

    /// The whole of the delta's run number `index`, of which `rest` is the part in memory.
    pub fn run(&self, index: usize, rest: &[u8]) -> DiskResult<Vec<u8>> {
        // Newest first, as they are read.
        let (mut pieces, mut bytes, mut merged_bytes) = (vec![rest.to_vec()], 0, 0);
        if self.has(index) {
            let (tape, mut place) = (self.tape.as_ref().map_err(DiskError::clone)?, self.newest[index].clone());
            while !place.is_empty() {
                let mut piece = vec![0; (place.end - place.start) as usize];
                tape.read(place.start, &mut piece)?;
                let word = |at: usize| u64::from_le_bytes(piece.as_chunks().0[at]);
                if word(0) != xxh3_64(&piece[8..]) {
                    return Err(DiskError::damaged());
                }
                place = word(1)..word(2);
                piece.drain(..HEADER_BYTES);
                bytes += piece.len();
                pieces.push(piece);
                if self.has_repeats && bytes > merged_bytes + MERGE_SLACK_BYTES {
                    pieces = vec![self.join(&pieces)?];
                    (bytes, merged_bytes) = (0, pieces[0].len());
                }
            }
        }
        self.join(&pieces)
    }

    fn join(&self, newest_first: &[Vec<u8>]) -> DiskResult<Vec<u8>> {
        let pieces: Vec<&[u8]> = newest_first.iter().rev().map(Vec::as_slice).collect();
        if self.has_repeats { merge(&pieces, true).map_err(|_| DiskError::damaged()) } else { Ok(pieces.concat()) }
    }
}
