//! Writes batches to data files of their own, and reads them back one at a time.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use wasmill_api::{Batch, Fault, Storage};
use wasmill_plan::Plan;
use wasmill_state::KeyGroups;
use xxhash_rust::xxh3::xxh3_64;

use super::{BatchRecord, EdgeRecord, InFlight, InFlightRecord, Stored, codec};
use crate::Trouble;
use crate::catalog::Catalog;
use crate::manifest::Manifest;
use crate::segment::Packer;

/// A file is written out at this size, which bounds the memory that it takes.
const FILE_BYTES: u64 = 32 << 20;
/// Small batches are read together, as each read may be a request to an object store.
const SPAN_BYTES: u64 = 128 << 10;
/// The batches of several old subtasks are read in turn, each from a span of its own.
const KEPT_SPANS: usize = 8;

/// Makes `in_flight`, which is by step and then subtask, all that `manifest` has in flight. After an
/// error the manifest is as it was.
pub fn store(
    in_flight: &[Vec<Vec<InFlight>>],
    plan: &Plan,
    manifest: &mut Manifest,
    catalog: &mut Catalog,
) -> Result<(), Fault> {
    let (mut packer, groups) = (Packer::new(catalog), KeyGroups::new(manifest.max_parallelism));
    let mut records = Vec::new();
    for (step, subtasks) in in_flight.iter().enumerate() {
        let (mut record, mut numbers) = (InFlightRecord::default(), BTreeMap::new());
        for (subtask, one) in subtasks.iter().enumerate().flat_map(|(at, all)| all.iter().map(move |one| (at, one))) {
            let batch = match one {
                InFlight::Stored(Stored { edge, batch }) => BatchRecord { edge: record.number(edge), ..batch.clone() },
                InFlight::Rows { edge, watermark, batch } => {
                    let edge =
                        *numbers.entry(edge).or_insert_with(|| record.number(&EdgeRecord::of(plan, step, *edge)));
                    let groups = record.edges[edge].key.is_some().then(|| groups.owned_by(subtask, subtasks.len()));
                    let bytes = codec::encode(batch);
                    let checksum = xxh3_64(&bytes);
                    let (file, place) = packer.append(bytes, FILE_BYTES)?;
                    BatchRecord { edge, watermark: *watermark, groups, file, place, checksum }
                }
            };
            record.batches.push(batch);
        }
        record.note_reach(plan, step);
        records.push(record);
    }
    finish(packer, records, manifest)
}

/// Copies what `manifest` has in flight from `storage` into `catalog`'s.
pub fn copy(storage: &dyn Storage, manifest: &mut Manifest, catalog: &mut Catalog) -> Result<(), Trouble> {
    let (mut reader, mut packer, mut copies) = (FileReader::default(), Packer::new(catalog), BTreeMap::new());
    let mut records: Vec<_> = manifest.steps.iter().map(|step| step.in_flight.clone()).collect();
    for batch in records.iter_mut().flat_map(|record| &mut record.batches) {
        let original = (batch.file.clone(), batch.place.start);
        if !copies.contains_key(&original) {
            copies.insert(original.clone(), packer.append(reader.bytes(storage, batch)?, FILE_BYTES)?);
        }
        (batch.file, batch.place) = copies[&original].clone();
    }
    Ok(finish(packer, records, manifest)?)
}

/// Reads every batch, and keeps none.
pub fn check(storage: &dyn Storage, manifest: &Manifest) -> Result<(), Trouble> {
    let mut reader = FileReader::default();
    for InFlightRecord { edges, batches, .. } in manifest.steps.iter().map(|step| &step.in_flight) {
        batches.iter().try_for_each(|batch| reader.rows(storage, &edges[batch.edge], batch).map(drop))?;
    }
    Ok(())
}

fn finish(packer: Packer<'_>, records: Vec<InFlightRecord>, manifest: &mut Manifest) -> Result<(), Fault> {
    let written = packer.finish()?;
    manifest.steps.iter_mut().zip(records).for_each(|(step, record)| step.in_flight = record);
    manifest.update_files(written);
    Ok(())
}

/// Keeps the last few spans that it has read, each with its file and start.
#[derive(Default)]
pub(super) struct FileReader(VecDeque<(String, u64, Bytes)>);

impl FileReader {
    pub fn rows(&mut self, storage: &dyn Storage, edge: &EdgeRecord, batch: &BatchRecord) -> Result<Batch, Trouble> {
        codec::decode(&self.bytes(storage, batch)?, edge)
            .ok_or_else(|| Trouble::damaged(storage, &batch.file, "is damaged: rows in flight are malformed"))
    }

    fn bytes(&mut self, storage: &dyn Storage, batch: &BatchRecord) -> Result<Bytes, Trouble> {
        let BatchRecord { file, place, checksum, .. } = batch;
        let damaged = |problem| Trouble::damaged(storage, file, problem);
        let cut = |start: u64, span: &Bytes| {
            let is_inside = start <= place.start && place.end - start <= span.len() as u64;
            is_inside.then(|| span.slice((place.start - start) as usize..(place.end - start) as usize))
        };
        let kept = self.0.iter().filter(|(name, ..)| name == file).find_map(|(_, start, span)| cut(*start, span));
        let bytes = match kept {
            Some(bytes) => bytes,
            None => {
                let wanted = place.start..place.end.max(place.start.saturating_add(SPAN_BYTES));
                let span = storage.read(file, Some(wanted))?.ok_or_else(|| damaged("is missing"))?;
                let bytes = cut(place.start, &span).ok_or_else(|| damaged("is damaged: it has been cut short"))?;
                if bytes.len() < span.len() {
                    self.0.truncate(KEPT_SPANS - 1);
                    self.0.push_front((file.clone(), place.start, span));
                }
                bytes
            }
        };
        if xxh3_64(&bytes) == *checksum { Ok(bytes) } else { Err(damaged("is damaged: a checksum does not match")) }
    }
}
