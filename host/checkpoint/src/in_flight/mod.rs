//! Rows that a barrier overtook: how they are recorded, stored and given back.
//!
//! Each batch is recorded under its consumer, with its edge and the watermark at which the consumer
//! would have taken it. Every name and type of a record is part of the stored format.

mod codec;
mod files;
mod place;
mod replay;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wasmill_api::{Batch, Changes, Schema};
use wasmill_plan::{EdgeId, Plan, StepId};

pub use self::files::{check, copy, store};
pub use self::place::{misfit, misrouted};
pub use self::replay::{Replay, deal};
use crate::manifest::{Manifest, total};

/// One batch on its way to a subtask.
pub enum InFlight {
    /// It is in memory, and the subtask takes it at this watermark.
    Rows { edge: EdgeId, watermark: i64, batch: Batch },
    /// It has been restored, but not yet read, so it stays where it is stored.
    Stored(Stored),
}

#[derive(Clone)]
pub struct Stored {
    edge: Arc<EdgeRecord>,
    batch: BatchRecord,
}

/// All that was on its way to one step.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InFlightRecord {
    edges: Vec<EdgeRecord>,
    /// Those of one key group are oldest first.
    batches: Vec<BatchRecord>,
    /// The steps that were still to get these rows, or what comes of them.
    #[serde(default)]
    reaches: Option<BTreeSet<String>>,
}

/// An edge, and the shape of its rows when they were stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct EdgeRecord {
    input: String,
    /// The producer's output, as a job file spells it.
    from: String,
    /// How many edges of the input come from there before this one.
    twin: usize,
    columns: Schema,
    /// Absent if the input is not keyed.
    key: Option<Vec<String>>,
    timed: bool,
    changes: Changes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct BatchRecord {
    /// An index into the step's edges.
    edge: usize,
    watermark: i64,
    /// On a keyed edge, only the rows of these key groups count.
    groups: Option<Range<u32>>,
    file: String,
    place: Range<u64>,
    checksum: u64,
}

/// For the fuzzer: a stored batch, and the bytes that it would be stored as.
#[cfg(fuzzing)]
pub fn recode_rows(bytes: &[u8], columns: Schema, timed: bool) -> Option<(Batch, bytes::Bytes)> {
    let (input, from, twin, key) = Default::default();
    let batch =
        codec::decode(bytes, &EdgeRecord { input, from, twin, columns, key, timed, changes: Changes::Retract })?;
    let bytes = codec::encode(&batch);
    Some((batch, bytes))
}

impl EdgeRecord {
    fn of(plan: &Plan, step: StepId, (input, index): EdgeId) -> Self {
        let input = &plan.logical.steps[step].inputs[input];
        let edge = &input.edges[index];
        Self {
            input: input.name.clone(),
            from: plan.origin(edge),
            twin: input.edges[..index]
                .iter()
                .filter(|other| (other.from, other.port) == (edge.from, edge.port))
                .count(),
            columns: input.schema.clone(),
            key: input.keyed.then(|| input.key_fields().into_iter().map(|field| field.name).collect()),
            timed: input.timed,
            changes: input.changes,
        }
    }
}

impl InFlightRecord {
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// Records where the rows go in `plan`, in which they wait for `step`.
    pub fn note_reach(&mut self, plan: &Plan, step: StepId) {
        self.reaches = (!self.is_empty()).then(|| {
            let steps = plan.logical.steps.iter().zip(plan.reached_from(step));
            steps.filter(|(_, is_reached)| *is_reached).map(|(later, _)| later.name.clone()).collect()
        });
    }

    pub fn files(&self) -> impl Iterator<Item = &String> {
        self.batches.iter().map(|batch| &batch.file)
    }

    /// The stored size. Subtasks that have divided a batch's key groups each list it, and it counts once.
    pub fn bytes(&self) -> u64 {
        let places: BTreeMap<_, _> =
            self.batches.iter().map(|batch| ((&batch.file, batch.place.start), batch.place.end)).collect();
        total(places.into_iter().map(|((_, start), end)| end - start))
    }

    pub fn is_sound(&self, manifest: &Manifest) -> bool {
        self.batches.iter().all(|batch| {
            let has_groups =
                |groups: &Range<u32>| !groups.is_empty() && groups.end as usize <= manifest.max_parallelism;
            self.edges.get(batch.edge).is_some_and(|edge| edge.key.is_some() == batch.groups.is_some())
                && batch.groups.as_ref().is_none_or(has_groups)
                && !batch.place.is_empty()
                && manifest.files.get(&batch.file).is_some_and(|&size| batch.place.end <= size)
        })
    }

    /// The index of `edge`, which is added if it is new.
    fn number(&mut self, edge: &EdgeRecord) -> usize {
        self.edges.iter().position(|known| known == edge).unwrap_or_else(|| {
            self.edges.push(edge.clone());
            self.edges.len() - 1
        })
    }
}
