//! Data files. Each is a row of segments, and a segment is an index followed by one store's runs of
//! records, at most one for each key group.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize};
use wasmill_api::{Fault, Storage};
use wasmill_state::{KeyGroups, Malformed, Record, hash_key, latest, records};
use xxhash_rust::xxh3::xxh3_64;

use crate::Trouble;
use crate::catalog::Catalog;
use crate::manifest::{Manifest, total};

/// A group, its run's length, and its run's checksum.
const INDEX_ENTRY_BYTES: usize = 4 + 8 + 8;
/// How much is read at once, unless one group is larger.
const READ_BYTES: u64 = 4 << 20;
/// Runs that must be put together first are written out at this size, which bounds the memory that they take.
const FILE_BYTES: u64 = 8 << 20;

/// Segments of one age, no two of which have a group in common.
pub type Layer = Vec<Segment>;

/// Runs that are not yet stored, in the order of their groups. None is empty.
pub type Runs = Vec<(u32, Bytes)>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Segment {
    pub file: String,
    index: Range<u64>,
    index_checksum: u64,
    /// Groups whose runs here count no longer, since another segment has taken their place.
    superseded: Vec<Range<u32>>,
    /// The runs that count, once the index has been read.
    #[serde(skip)]
    runs: Arc<[Run]>,
}

#[derive(Clone, Debug)]
struct Run {
    group: u32,
    place: Range<u64>,
    checksum: u64,
}

impl Segment {
    /// The size of the runs that count.
    pub fn bytes(&self) -> u64 {
        self.bytes_of(&(0..u32::MAX))
    }

    /// The size of those of some groups.
    pub fn bytes_of(&self, groups: &Range<u32>) -> u64 {
        total(self.runs_in(groups).iter().map(|run| run.place.end - run.place.start))
    }

    /// The size of the runs that count, with the index.
    pub fn bytes_in_file(&self) -> u64 {
        self.bytes().saturating_add(self.index.end.saturating_sub(self.index.start))
    }

    /// Those of its runs that still count, rising.
    pub(crate) fn groups(&self) -> impl Iterator<Item = u32> {
        self.runs.iter().map(|run| run.group)
    }

    fn runs_in(&self, groups: &Range<u32>) -> &[Run] {
        let position = |group| self.runs.partition_point(|run| run.group < group);
        &self.runs[position(groups.start)..position(groups.end)]
    }

    fn read_index(&mut self, storage: &dyn Storage, groups: u32) -> Result<(), Trouble> {
        let index = read_range(storage, &self.file, self.index.clone())?;
        check(storage, &self.file, &index, self.index_checksum)?;
        let (mut runs, mut offset, mut least_group) = (Vec::new(), self.index.end, 0);
        for mut entry in index.chunks(INDEX_ENTRY_BYTES) {
            let run = (entry.len() == INDEX_ENTRY_BYTES).then(|| {
                let (group, length, checksum) = (entry.get_u32_le(), entry.get_u64_le(), entry.get_u64_le());
                Run { group, place: offset..offset.saturating_add(length), checksum }
            });
            let Some(run) = run.filter(|run| (least_group..groups).contains(&run.group)) else {
                return Err(Trouble::damaged(storage, &self.file, "is damaged: an index is malformed"));
            };
            (offset, least_group) = (run.place.end, run.group + 1);
            if !self.superseded.iter().any(|groups| groups.contains(&run.group)) {
                runs.push(run);
            }
        }
        self.runs = runs.into();
        Ok(())
    }
}

/// Reads the index of every segment, as must be done before any other use of a stored manifest's layers.
pub fn read_indexes(storage: &dyn Storage, manifest: &mut Manifest) -> Result<(), Trouble> {
    let groups: Vec<KeyGroups> = manifest.stores().map(|store| manifest.groups_of(store)).collect();
    for (store, groups) in manifest.stores_mut().zip(groups) {
        store.layers.iter_mut().flatten().try_for_each(|segment| segment.read_index(storage, groups.count()))?;
    }
    Ok(())
}

/// Forgets the runs of some groups, and the segments and layers that this empties.
pub(crate) fn supersede(layers: &mut Vec<Layer>, groups: &Range<u32>) {
    for layer in layers.iter_mut() {
        for segment in layer.iter_mut().filter(|segment| !segment.runs_in(groups).is_empty()) {
            segment.runs = segment.runs.iter().filter(|run| !groups.contains(&run.group)).cloned().collect();
            match segment.superseded.last_mut().filter(|last| last.end == groups.start) {
                Some(last) => last.end = groups.end,
                None => segment.superseded.push(groups.clone()),
            }
        }
        layer.retain(|segment| !segment.runs.is_empty());
    }
    layers.retain(|layer| !layer.is_empty());
}

/// One group's runs, oldest first, which match their checksums.
pub struct Group<'a> {
    storage: &'a dyn Storage,
    pub number: u32,
    /// Each with the name of its file. There is at least one.
    pub runs: Vec<(&'a str, Bytes)>,
}

impl Group<'_> {
    pub fn slices(&self) -> Vec<&[u8]> {
        self.runs.iter().map(|(_, run)| &run[..]).collect()
    }

    /// Shows `visit` the last record of each entry, having checked that its key belongs here.
    pub fn entries<'a>(&'a self, groups: KeyGroups, mut visit: impl FnMut(Record<'a>)) -> Result<(), Trouble> {
        let belongs = |record: &Record<'_>| groups.group(hash_key(record.key)) == self.number;
        let mut strays = false;
        let mut visit = |record: Record<'a>| if belongs(&record) { visit(record) } else { strays = true };
        let parsed = match &self.runs[..] {
            // A run holds at most one value of an entry, after any removal of it.
            [(_, run)] => records(run).try_for_each(|record| record.map(&mut visit)),
            _ => latest(&self.slices(), visit),
        };
        if parsed.is_ok() && !strays {
            return Ok(());
        }
        Err(self.blame(|record| record.is_ok_and(|record| belongs(&record))))
    }

    /// Names the file with a record that is not `sound`.
    pub fn blame(&self, sound: impl Fn(Result<Record<'_>, Malformed>) -> bool) -> Trouble {
        let (file, _) = self.runs.iter().find(|(_, run)| !records(run).all(&sound)).unwrap_or(&self.runs[0]);
        let problem = format!("is damaged: a record of key group {} is malformed or of another group", self.number);
        Trouble::damaged(self.storage, file, problem)
    }
}

/// Shows `visit` each of `groups` that has a run in `layers`, holding only a few in memory at once.
pub fn read_groups(
    storage: &dyn Storage,
    layers: &[Layer],
    groups: Range<u32>,
    mut visit: impl FnMut(Group<'_>) -> Result<(), Trouble>,
) -> Result<(), Trouble> {
    let segments = || layers.iter().flatten();
    let mut sizes = vec![0u64; groups.len()];
    for run in segments().flat_map(|segment| segment.runs_in(&groups)) {
        let size = &mut sizes[(run.group - groups.start) as usize];
        *size = size.saturating_add(run.place.end - run.place.start);
    }
    let (mut start, mut bytes) = (groups.start, 0u64);
    for (group, size) in groups.clone().zip(sizes) {
        bytes = bytes.saturating_add(size);
        if bytes < READ_BYTES && group + 1 < groups.end {
            continue;
        }
        let mut found: BTreeMap<u32, Vec<(&str, Bytes)>> = BTreeMap::new();
        for segment in segments() {
            for adjacent in segment.runs_in(&(start..group + 1)).chunk_by(|a, b| a.place.end == b.place.start) {
                let span = adjacent[0].place.start..adjacent[adjacent.len() - 1].place.end;
                let mut rest = read_range(storage, &segment.file, span)?;
                for run in adjacent {
                    let records = rest.split_to((run.place.end - run.place.start) as usize);
                    check(storage, &segment.file, &records, run.checksum)?;
                    found.entry(run.group).or_default().push((&segment.file, records));
                }
            }
        }
        found.into_iter().try_for_each(|(number, runs)| visit(Group { storage, number, runs }))?;
        (start, bytes) = (group + 1, 0);
    }
    Ok(())
}

fn read_range(storage: &dyn Storage, file: &str, range: Range<u64>) -> Result<Bytes, Trouble> {
    if range.is_empty() {
        return Err(Trouble::damaged(storage, file, "is damaged: an index or a run is empty"));
    }
    match storage.read(file, Some(range.clone()))? {
        Some(bytes) if bytes.len() as u64 == range.end - range.start => Ok(bytes),
        Some(_) => Err(Trouble::damaged(storage, file, "is damaged: it has been cut short")),
        None => Err(Trouble::damaged(storage, file, "is missing")),
    }
}

fn check(storage: &dyn Storage, file: &str, bytes: &[u8], checksum: u64) -> Result<(), Trouble> {
    if xxh3_64(bytes) == checksum {
        return Ok(());
    }
    Err(Trouble::damaged(storage, file, "is damaged: a checksum does not match"))
}

/// Puts segments into new data files, without copying their runs.
pub struct Packer<'a> {
    catalog: &'a mut Catalog,
    /// The name and parts of the file that is being filled.
    open: Option<(String, Vec<Bytes>)>,
    open_bytes: u64,
    written: BTreeMap<String, u64>,
}

impl<'a> Packer<'a> {
    pub fn new(catalog: &'a mut Catalog) -> Self {
        Self { catalog, open: None, open_bytes: 0, written: BTreeMap::new() }
    }

    /// Adds a segment, which exists only after the next flush.
    pub fn add(&mut self, runs: Runs) -> Segment {
        let (file, parts) = self.open.get_or_insert_with(|| (self.catalog.new_data_name(), Vec::new()));
        let place = self.open_bytes..self.open_bytes + (runs.len() * INDEX_ENTRY_BYTES) as u64;
        self.open_bytes = place.end;
        let mut index = Vec::with_capacity(runs.len() * INDEX_ENTRY_BYTES);
        let entries = runs.iter().map(|(group, records)| {
            let (start, length, checksum) = (self.open_bytes, records.len() as u64, xxh3_64(records));
            index.put_u32_le(*group);
            index.put_u64_le(length);
            index.put_u64_le(checksum);
            self.open_bytes += length;
            Run { group: *group, place: start..self.open_bytes, checksum }
        });
        let entries = entries.collect();
        let index_checksum = xxh3_64(&index);
        parts.push(index.into());
        parts.extend(runs.into_iter().map(|(_, records)| records));
        Segment { file: file.clone(), index: place, index_checksum, superseded: Vec::new(), runs: entries }
    }

    /// Adds bytes that are no segment, after a flush if the file has reached `full_bytes`. Returns where they will be.
    pub fn append(&mut self, bytes: Bytes, full_bytes: u64) -> Result<(String, Range<u64>), Fault> {
        if self.open_bytes >= full_bytes {
            self.flush()?;
        }
        let (file, parts) = self.open.get_or_insert_with(|| (self.catalog.new_data_name(), Vec::new()));
        let place = self.open_bytes..self.open_bytes + bytes.len() as u64;
        self.open_bytes = place.end;
        parts.push(bytes);
        Ok((file.clone(), place))
    }

    /// Writes the file that is being filled, if there is one.
    pub fn flush(&mut self) -> Result<(), Fault> {
        if let Some((name, parts)) = self.open.take() {
            self.catalog.create_new(&name, parts)?;
            self.written.insert(name, std::mem::take(&mut self.open_bytes));
        }
        Ok(())
    }

    /// Flushes, and returns the size of each file written.
    pub fn finish(mut self) -> Result<BTreeMap<String, u64>, Fault> {
        self.flush()?;
        Ok(self.written)
    }
}

/// Puts one layer's runs, by rising group, into as many files as it takes.
#[derive(Default)]
pub struct LayerWriter {
    layer: Layer,
    runs: Runs,
    bytes: u64,
}

impl LayerWriter {
    pub fn push(&mut self, group: u32, run: Bytes) {
        self.bytes += run.len() as u64;
        self.runs.extend((!run.is_empty()).then_some((group, run)));
    }

    pub fn flush_if_full(&mut self, packer: &mut Packer<'_>) -> Result<(), Fault> {
        if self.bytes > 0 && self.bytes + packer.open_bytes >= FILE_BYTES {
            self.layer.push(packer.add(std::mem::take(&mut self.runs)));
            self.bytes = 0;
            packer.flush()?;
        }
        Ok(())
    }

    /// The layer, whose last segment exists only after the packer's next flush.
    pub fn finish(mut self, packer: &mut Packer<'_>) -> Layer {
        self.layer.extend((!self.runs.is_empty()).then(|| packer.add(self.runs)));
        self.layer
    }
}
