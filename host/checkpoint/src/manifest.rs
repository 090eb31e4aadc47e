//! The manifest: the one file that says what a checkpoint is. Every name and type here is part of
//! the stored format.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_with::base64::Base64;
use wasmill_api::{EarlierOutput, Fault, Schema, SplitState, Text, spilled_file};
use wasmill_plan::{MAX_KEY_GROUPS, StateLayout};
use wasmill_state::KeyGroups;
use xxhash_rust::xxh3::xxh3_64;

use crate::in_flight::InFlightRecord;
use crate::pages::Page;
use crate::segment::Layer;

/// The version of the format that is written, and the newest that is read.
pub const FORMAT: u32 = 2;
/// Counting on from here cannot overflow.
pub const MAX_NUMBER: u64 = 1 << 60;
const MAGIC: &str = "wasmill-checkpoint";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Manifest {
    pub format: u32,
    /// The number in its name: one more than that of the manifest before.
    pub number: u64,
    /// The number of the manifest that first held this state; 0 before a run's first checkpoint.
    pub checkpoint: u64,
    /// Later barriers have greater numbers.
    pub barrier: u64,
    pub run: String,
    /// The runs that this one has replaced in its storage, newest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_runs: Vec<String>,
    /// The process that wrote it.
    pub writer: String,
    /// When its state was taken, in microseconds since 1970.
    pub taken_at: i64,
    pub finished: bool,
    /// A drain has ended the input, so sources read no more: their rows would all be late.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub draining: bool,
    pub job: String,
    /// Where the job file and the checkpoints were when this was written.
    #[serde(default)]
    pub job_file: Option<String>,
    #[serde(default)]
    pub stored_in: Option<String>,
    pub sensitive: bool,
    pub max_parallelism: usize,
    /// The SHA-256 of each module.
    pub modules: BTreeSet<String>,
    /// The size of each data file that is named below.
    pub files: BTreeMap<String, u64>,
    pub steps: Vec<StepRecord>,
    /// The note on swaps, and the SHA-256 of each module that is kept for it.
    #[serde(default)]
    pub history: serde_json::Value,
    #[serde(default)]
    pub history_modules: BTreeSet<String>,
    /// The logical plan, for people. Its shape may change between releases, so it is never parsed.
    pub plan: Box<RawValue>,
}

/// One step: what it was, and what it held.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct StepRecord {
    pub name: String,
    pub kind: String,
    /// Absent if the step is not keyed.
    pub key: Option<Schema>,
    /// The names of each keyed input's key columns.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub key_by: BTreeMap<String, Vec<String>>,
    /// The path or the topics that it reads or writes.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub places: BTreeSet<String>,
    /// Those are paths. It is known only of a running job's step.
    #[serde(skip)]
    pub has_path: bool,
    /// It is a source that waits for new files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows: bool,
    /// What else gives the state its meaning, and so must not change under it.
    pub layout: BTreeMap<String, String>,
    /// All of them, once the pages have been read.
    pub splits: Vec<SplitRecord>,
    /// The files that hold its splits, if they are too many to be listed here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub split_pages: Vec<Page>,
    pub watermarks: Vec<Watermark>,
    pub stores: Vec<StoreRecord>,
    #[serde(default, skip_serializing_if = "InFlightRecord::is_empty")]
    pub in_flight: InFlightRecord,
    /// The rows that it has dropped as late in this run.
    #[serde(default)]
    pub late: u64,
    /// It is a normalizer that began after its readers had had some of its source's rows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    /// A normalizer's columns, by the version of the rows that have them. The last are the present ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rows: Vec<Schema>,
    /// A file sink's `path`.
    pub destination: Option<Text>,
    /// What a sink must commit when this is restored, oldest first.
    pub output: Vec<String>,
    /// What a sink is told when this is restored. Only a manifest written at a start says other than `keep`.
    pub earlier_output: EarlierOutput,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SplitRecord {
    pub name: String,
    #[serde(with = "serde_with::As::<Option<Base64>>")]
    pub position: Option<Vec<u8>>,
    pub finished: bool,
    pub greatest_time: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watermark {
    pub groups: Range<u32>,
    pub time: i64,
}

/// One store of a step, over all its subtasks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct StoreRecord {
    pub name: String,
    pub replicated: bool,
    /// The number of entries of each version.
    pub versions: BTreeMap<u32, u64>,
    /// What the modules that wrote those versions said of their bytes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub layouts: BTreeMap<u32, StateLayout>,
    /// The size of all their keys and values.
    pub live_bytes: u64,
    /// Oldest first.
    pub layers: Vec<Layer>,
    /// It names layers by their places, so only [`Self::supersede`] and a merge may remove one.
    #[serde(skip)]
    pub merging: Option<crate::compact::Merging>,
}

impl StoreRecord {
    pub fn entries(&self) -> u64 {
        total(self.versions.values().copied())
    }
}

impl StepRecord {
    pub fn entries(&self) -> u64 {
        total(self.stores.iter().map(StoreRecord::entries))
    }

    /// Whether letting it go would lose or repeat anything.
    pub fn has_state(&self) -> bool {
        self.entries() > 0
            || !self.output.is_empty()
            || !self.in_flight.is_empty()
            || (self.is_source() && (self.splits.iter().any(SplitRecord::is_begun) || !self.split_pages.is_empty()))
    }

    /// Any other step's splits are its task's place in a repartition topic.
    pub fn is_source(&self) -> bool {
        self.kind == "source"
    }
}

impl SplitRecord {
    pub fn is_begun(&self) -> bool {
        self.finished || self.position.is_some()
    }
}

impl From<SplitState> for SplitRecord {
    fn from(SplitState { name, position, finished, greatest_time }: SplitState) -> Self {
        Self { name, position, finished, greatest_time }
    }
}

impl From<SplitRecord> for SplitState {
    fn from(SplitRecord { name, position, finished, greatest_time }: SplitRecord) -> Self {
        Self { name, position, finished, greatest_time }
    }
}

impl Manifest {
    pub fn encode(&mut self) -> Vec<Bytes> {
        let paged = self.steps.iter_mut().filter(|step| !step.split_pages.is_empty());
        let splits: Vec<_> = paged.map(|step| std::mem::take(&mut step.splits)).collect();
        let mut body = serde_json::to_vec(self).expect("every map in a manifest has strings or numbers for keys");
        let paged = self.steps.iter_mut().filter(|step| !step.split_pages.is_empty());
        paged.zip(splits).for_each(|(step, splits)| step.splits = splits);
        body.push(b'\n');
        vec![first_line(&body).into(), body.into()]
    }

    /// Reads the manifest that is stored under `number`. An error is a predicate, for a sentence about the file.
    pub fn decode(bytes: &[u8], number: u64) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let damaged = |problem: &str| format!("is damaged: {problem}");
        let malformed = |error| format!("is damaged: it cannot be parsed ({error})");
        let (_, body) = bytes
            .split_at_checked(first_line(&[]).len())
            .filter(|(line, body)| *line == first_line(body).as_bytes())
            .ok_or_else(|| damaged("its checksum does not match"))?;
        let Version { format } = serde_json::from_slice(body).map_err(malformed)?;
        if format > FORMAT {
            return Err(format!(
                "has format version {format}, and needs a newer wasmill: this one reads up to {FORMAT}"
            ));
        }
        let manifest: Self = serde_json::from_slice(body).map_err(malformed)?;
        if manifest.number != number {
            return Err(damaged("its name has changed"));
        }
        manifest.is_sound().then_some(manifest).ok_or_else(|| damaged("it holds a name or number that none can have"))
    }

    /// Above all, no name may lead out of the storage.
    fn is_sound(&self) -> bool {
        let mut segments = self.stores().flat_map(|store| store.layers.iter().flatten());
        (1..=MAX_KEY_GROUPS).contains(&self.max_parallelism)
            && self.checkpoint <= self.number
            && self.barrier <= MAX_NUMBER
            && is_hex(&self.run)
            && self.modules.iter().all(|hash| is_hex(hash))
            && self.history_modules.is_subset(&self.modules)
            && self.files.keys().all(|name| is_data_name(name))
            && segments.all(|segment| self.files.contains_key(&segment.file))
            && self.pages().all(|file| self.files.contains_key(file))
            && self.steps.iter().all(|step| step.in_flight.is_sound(self))
    }

    pub fn step(&self, name: &str) -> Option<&StepRecord> {
        self.steps.iter().find(|step| step.name == name)
    }

    fn pages(&self) -> impl Iterator<Item = &String> {
        self.steps.iter().flat_map(|step| &step.split_pages).map(|page| &page.file)
    }

    pub fn stores(&self) -> impl Iterator<Item = &StoreRecord> {
        self.steps.iter().flat_map(|step| &step.stores)
    }

    pub fn stores_mut(&mut self) -> impl Iterator<Item = &mut StoreRecord> {
        self.steps.iter_mut().flat_map(|step| &mut step.stores)
    }

    pub fn entries(&self) -> u64 {
        total(self.steps.iter().map(StepRecord::entries))
    }

    pub fn in_flight_bytes(&self) -> u64 {
        total(self.steps.iter().map(|step| step.in_flight.bytes()))
    }

    pub fn has_output(&self) -> bool {
        self.steps.iter().any(|step| !step.output.is_empty())
    }

    /// The groups among which a store's keys are divided.
    pub fn groups_of(&self, store: &StoreRecord) -> KeyGroups {
        KeyGroups::new(if store.replicated { 1 } else { self.max_parallelism })
    }

    /// Lists exactly the data files that segments, pages and rows in flight name, of those listed and those just `written`.
    pub fn update_files(&mut self, written: BTreeMap<String, u64>) {
        let segments = self.stores().flat_map(|store| store.layers.iter().flatten());
        let in_flight = self.steps.iter().flat_map(|step| step.in_flight.files());
        let named: BTreeSet<String> =
            segments.map(|segment| &segment.file).chain(in_flight).chain(self.pages()).cloned().collect();
        self.files.extend(written);
        self.files.retain(|name, _| named.contains(name));
    }

    /// The files in which sinks keep output that waits for its commit.
    pub fn spilled_files(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().flat_map(|step| &step.output).filter_map(|entry| spilled_file(entry))
    }

    /// The names of all the other files that it needs.
    pub fn needs(&self) -> BTreeSet<String> {
        let modules = self.modules.iter().map(|hash| module_name(hash));
        self.files.keys().cloned().chain(modules).chain(self.spilled_files().map(Into::into)).collect()
    }
}

pub fn module_name(hash: &str) -> String {
    format!("modules/{hash}.wasm")
}

pub fn is_module_name(name: &str) -> bool {
    let hash = name.strip_prefix("modules/").and_then(|name| name.strip_suffix(".wasm"));
    hash.is_some_and(|hash| hash.len() == 64 && is_hex(hash))
}

pub fn is_data_name(name: &str) -> bool {
    let parts: Vec<&str> = name.strip_prefix("data/").unwrap_or_default().split('-').collect();
    parts.len() == 3 && parts[0].len() >= 12 && parts.into_iter().all(is_hex)
}

pub fn is_hex(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// A sum of stored numbers, which may be anything.
pub fn total(numbers: impl Iterator<Item = u64>) -> u64 {
    numbers.fold(0, u64::saturating_add)
}

/// The same in every version of the format, so that damage is never taken for a newer version.
fn first_line(body: &[u8]) -> String {
    format!("{MAGIC} {:016x}\n", xxh3_64(body))
}

pub fn in_step(fault: Fault, step: &StepRecord) -> Fault {
    fault.within(format_args!("step `{}`", step.name))
}
