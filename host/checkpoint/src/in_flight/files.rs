//! Writes batches to data files of their own, and reads them back one at a time.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::Range;

use bytes::Bytes;
use wasmill_api::{Batch, Fault, Storage};
use wasmill_plan::Plan;
use wasmill_state::KeyGroups;
use xxhash_rust::xxh3::xxh3_64;

use super::{BatchRecord, EdgeRecord, InFlight, InFlightRecord, Stored, codec};
use crate::Trouble;
use crate::catalog::Catalog;
use crate::manifest::Manifest;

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
    let (mut writer, groups) = (FileWriter::new(catalog), KeyGroups::new(manifest.max_parallelism));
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
                    let (file, place) = writer.add(bytes)?;
                    BatchRecord { edge, watermark: *watermark, groups, file, place, checksum }
                }
            };
            record.batches.push(batch);
        }
        record.note_reach(plan, step);
        records.push(record);
    }
    writer.finish(records, manifest)
}

/// Copies what `manifest` has in flight from `storage` into `catalog`'s.
pub fn copy(storage: &dyn Storage, manifest: &mut Manifest, catalog: &mut Catalog) -> Result<(), Trouble> {
    let (mut reader, mut writer, mut copies) = (FileReader::default(), FileWriter::new(catalog), BTreeMap::new());
    let mut records: Vec<_> = manifest.steps.iter().map(|step| step.in_flight.clone()).collect();
    for batch in records.iter_mut().flat_map(|record| &mut record.batches) {
        let original = (batch.file.clone(), batch.place.start);
        if !copies.contains_key(&original) {
            copies.insert(original.clone(), writer.add(reader.bytes(storage, batch)?)?);
        }
        (batch.file, batch.place) = copies[&original].clone();
    }
    Ok(writer.finish(records, manifest)?)
}

/// Reads every batch, and keeps none.
pub fn check(storage: &dyn Storage, manifest: &Manifest) -> Result<(), Trouble> {
    let mut reader = FileReader::default();
    for InFlightRecord { edges, batches, .. } in manifest.steps.iter().map(|step| &step.in_flight) {
        batches.iter().try_for_each(|batch| reader.rows(storage, &edges[batch.edge], batch).map(drop))?;
    }
    Ok(())
}

struct FileWriter<'a> {
    catalog: &'a mut Catalog,
    /// The name and parts of the file that is being filled.
    open: Option<(String, Vec<Bytes>)>,
    open_bytes: u64,
    written: BTreeMap<String, u64>,
}

impl<'a> FileWriter<'a> {
    fn new(catalog: &'a mut Catalog) -> Self {
        Self { catalog, open: None, open_bytes: 0, written: BTreeMap::new() }
    }

    /// Returns where the bytes will be.
    fn add(&mut self, bytes: Bytes) -> Result<(String, Range<u64>), Fault> {
        if self.open_bytes >= FILE_BYTES {
            self.flush()?;
        }
        let (file, parts) = self.open.get_or_insert_with(|| (self.catalog.new_data_name(), Vec::new()));
        let place = self.open_bytes..self.open_bytes + bytes.len() as u64;
        self.open_bytes = place.end;
        parts.push(bytes);
        Ok((file.clone(), place))
    }

    fn flush(&mut self) -> Result<(), Fault> {
        if let Some((name, parts)) = self.open.take() {
            self.catalog.create_new(&name, parts)?;
            self.written.insert(name, mem::take(&mut self.open_bytes));
        }
        Ok(())
    }

    fn finish(mut self, records: Vec<InFlightRecord>, manifest: &mut Manifest) -> Result<(), Fault> {
        self.flush()?;
        manifest.steps.iter_mut().zip(records).for_each(|(step, record)| step.in_flight = record);
        manifest.update_files(self.written);
        Ok(())
    }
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
