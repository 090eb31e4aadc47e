//! Merged runs of panes, so that a window of thousands of panes fires from a few dozen parts.
//!
//! Time is cut into blocks whose lengths are powers of two, at several levels. A block that lies
//! within a window is merged once and serves the following windows too. It is only a cache: which
//! parts are merged depends on the panes alone, so a restore changes no result.

use hashbrown::HashMap;
use wasmill_api::Fault;
use wasmill_api::guest::CallError;
use wasmill_state::{EntryId, Small};

use super::aggregate::Aggregate;
use super::grid::Grid;
use super::shape::Window;
use super::spans::FEW;
use super::state::State;
use crate::aggregate::Blobs;
use crate::context::Context;

/// The smallest block spans 16 to 32 slides, and each level 16 blocks of the one below.
const FIRST_LEVEL_BITS: u32 = 5;
const LEVEL_BITS: usize = 4;

/// The merged blocks of every key.
pub(super) struct Blocks {
    /// The logarithm of each level's length, greatest first. Short windows have no levels.
    shifts: Vec<u32>,
    /// By key, level and start.
    merged: HashMap<(EntryId, u32, i64), Small>,
}

/// What gathering one window works with.
pub(super) struct Gathering<'a> {
    pub window: &'a Window,
    pub state: &'a State,
    pub aggregate: &'a mut Aggregate,
    pub parts: &'a mut Blobs,
    pub cx: &'a mut Context,
}

impl Blocks {
    pub fn new(grid: &Grid) -> Self {
        let (size, slide) = grid.lengths();
        let shifts = (slide.ilog2() + FIRST_LEVEL_BITS..size.ilog2()).step_by(LEVEL_BITS).rev().collect();
        Self { shifts, merged: HashMap::new() }
    }

    /// Drops the blocks that hold a pane which has changed or gone.
    #[inline]
    pub fn forget(&mut self, key: EntryId, pane_start: i64) {
        if !self.merged.is_empty() {
            for &shift in &self.shifts {
                self.merged.remove(&(key, shift, pane_start >> shift << shift));
            }
        }
    }

    /// Drops every block.
    pub fn clear(&mut self) {
        self.merged = HashMap::new();
    }

    /// Appends a window's parts, oldest first.
    #[inline]
    pub fn gather(&mut self, mut job: Gathering<'_>) -> Result<(), Fault> {
        let Window { key, start, end } = *job.window;
        if self.shifts.is_empty() || job.state.spans(key).len() <= FEW {
            gather_panes(start, end - 1, &mut job);
            return Ok(());
        }
        self.gather_level(0, start, end - 1, &mut job)
    }

    fn gather_level(&mut self, level: usize, first: i64, last: i64, job: &mut Gathering<'_>) -> Result<(), Fault> {
        let Some(&shift) = self.shifts.get(level) else {
            gather_panes(first, last, job);
            return Ok(());
        };
        let spans = job.state.spans(job.window.key);
        let mut from = Some(first);
        while let Some((pane, _)) = from.and_then(|from| spans.first_from(from)).filter(|&(pane, _)| pane <= last) {
            let (block_first, block_last) = (pane >> shift << shift, pane | ((1 << shift) - 1));
            let name = (job.window.key, shift, block_first);
            if block_first < first || block_last > last {
                self.gather_level(level + 1, block_first.max(first), block_last.min(last), job)?;
            } else if let Some(merged) = self.merged.get(&name) {
                job.parts.push(merged);
            } else {
                let before = job.parts.len();
                self.gather_level(level + 1, block_first, block_last, job)?;
                self.merged.extend(merge_from(before, job)?.map(|merged| (name, merged)));
            }
            from = block_last.checked_add(1);
        }
        Ok(())
    }
}

#[inline(always)]
fn gather_panes(first: i64, last: i64, job: &mut Gathering<'_>) {
    job.state.spans(job.window.key).for_each_within(
        first,
        last,
        #[inline(always)]
        |id| job.parts.push(job.state.value(id)),
    );
}

/// Replaces the parts from `first` on with their merger, if they are enough to be worth a call.
fn merge_from(first: usize, job: &mut Gathering<'_>) -> Result<Option<Small>, Fault> {
    let count = job.parts.len() - first;
    if count <= FEW {
        return Ok(None);
    }
    match job.aggregate.merge(job.parts.iter_from(first).collect(), &vec![0; count], 1, job.cx) {
        Ok(merged) => {
            job.parts.truncate(first);
            job.parts.push(merged.value(0));
            Ok(Some(merged.value(0).into()))
        }
        // The parts stay, so the window's own merge meets the failure and reports it.
        Err(CallError::Failed(_)) => Ok(None),
        Err(CallError::Fatal(fault)) => Err(fault),
    }
}
