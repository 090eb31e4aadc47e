//! Deals stored batches to the subtasks of a job, which read them one at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use wasmill_api::{Batch, Fault, Storage};
use wasmill_plan::{EdgeId, Plan, StepId};
use wasmill_state::{Encoder, KeyGroups};

use super::files::FileReader;
use super::place::{Place, place};
use super::{BatchRecord, EdgeRecord, InFlight, Stored};
use crate::Trouble;
use crate::manifest::Manifest;

/// The stored batches that one subtask has yet to take.
pub struct Replay {
    storage: Arc<dyn Storage>,
    reader: FileReader,
    groups: KeyGroups,
    /// As the manifest numbers them.
    edges: Arc<[(Arc<EdgeRecord>, Place)]>,
    batches: VecDeque<BatchRecord>,
}

/// Each subtask's share of what is in flight to a step. The manifest's steps are the plan's.
pub fn deal(
    plan: &Plan,
    step: StepId,
    manifest: &Manifest,
    storage: &Arc<dyn Storage>,
) -> Result<Vec<Option<Replay>>, Fault> {
    let (stored, groups) = (&manifest.steps[step].in_flight, KeyGroups::new(manifest.max_parallelism));
    let placed = |edge: &EdgeRecord| Ok((Arc::new(edge.clone()), place(plan, step, edge)?));
    let edges: Arc<[_]> = stored.edges.iter().map(placed).collect::<Result<_, String>>().map_err(Fault::refused)?;
    let parallelism = plan.parallelism(step);
    let mut shares = vec![Vec::new(); parallelism];
    for (index, batch) in stored.batches.iter().enumerate() {
        let Some(counted) = &batch.groups else {
            shares[index % parallelism].push(batch.clone());
            continue;
        };
        let owners = groups.owner(counted.start, parallelism)..=groups.owner(counted.end - 1, parallelism);
        for (owner, owned) in owners.map(|owner| (owner, groups.owned_by(owner, parallelism))) {
            let groups = Some(counted.start.max(owned.start)..counted.end.min(owned.end));
            shares[owner].push(BatchRecord { groups, ..batch.clone() });
        }
    }
    let replay = |batches: Vec<BatchRecord>| {
        let (storage, reader, edges) = (storage.clone(), FileReader::default(), edges.clone());
        (!batches.is_empty()).then(|| Replay { storage, reader, groups, edges, batches: batches.into() })
    };
    Ok(shares.into_iter().map(replay).collect())
}

impl Replay {
    /// Puts the batches in the order of their watermarks, none past `last`, which is the subtask's
    /// after them.
    ///
    /// Old subtasks may have been at different times. This way no row meets a later watermark than it
    /// would have, which could make it late, nor an earlier one, which could reopen its window.
    pub fn arrange(&mut self, last: i64) {
        self.batches.iter_mut().for_each(|batch| batch.watermark = batch.watermark.min(last));
        self.batches.make_contiguous().sort_by_key(|batch| batch.watermark);
    }

    /// The watermark at which the next batch is to be taken, if there is one.
    pub fn next_watermark(&self) -> Option<i64> {
        self.batches.front().map(|batch| batch.watermark)
    }

    /// Reads the next batch, and returns those of its rows that are this subtask's, if any are.
    pub fn read(&mut self) -> Result<Option<(EdgeId, Batch)>, Fault> {
        let Some(stored) = self.batches.pop_front() else { return Ok(None) };
        let (edge, place) = &self.edges[stored.edge];
        let batch = self.reader.rows(&*self.storage, edge, &stored).map_err(Trouble::into_fault)?;
        let mut batch = batch.project(&place.columns);
        if let Some(counted) = stored.groups {
            let mut counts = Vec::new();
            Encoder::keys(&batch.project(&place.key).columns)
                .map_hashes(batch.rows, &mut counts, |hash| counted.contains(&self.groups.group(hash)));
            if counts.contains(&false) {
                batch = batch.take(&(0..batch.rows as u32).filter(|&row| counts[row as usize]).collect())?;
            }
        }
        Ok((batch.rows > 0).then_some((place.edge, batch)))
    }

    /// What has not been read, for another checkpoint.
    pub fn unread(&self) -> impl Iterator<Item = InFlight> {
        let stored = |batch: &BatchRecord| Stored { edge: self.edges[batch.edge].0.clone(), batch: batch.clone() };
        self.batches.iter().map(stored).map(InFlight::Stored)
    }
}
