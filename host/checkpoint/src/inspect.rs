//! Looks inside the latest checkpoint of a job, or a savepoint.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;
use serde_json::value::RawValue;
use wasmill_api::text::{JsonRows, timestamp};
use wasmill_api::{Fault, Storage};
use wasmill_state::{NEVER, Record, Timer, Value, decode};

use crate::manifest::{Manifest, StepRecord, StoreRecord, total};
use crate::savepoint::with_latest;
use crate::segment::{Group, Segment, read_groups, read_indexes};
use crate::{Trouble, WRITER_BYTES};

/// What a checkpoint holds. It quotes no key and no value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Summary {
    /// The job's name.
    pub job: String,
    /// The run's name.
    pub run: String,
    /// The checkpoint's number.
    pub checkpoint: u64,
    /// When it was taken, in RFC 3339.
    pub taken_at: String,
    /// The job's input had ended.
    pub finished: bool,
    /// The number of key groups.
    pub max_parallelism: usize,
    /// The entries in all stores.
    pub entries: u64,
    /// The size of its data files.
    pub stored_bytes: u64,
    /// The size of the rows that its barrier overtook, which are among those files.
    pub in_flight_bytes: u64,
    /// The SHA-256 of each module.
    pub modules: Vec<String>,
    /// Every step, in the plan's order.
    pub steps: Vec<StepSummary>,
}

/// What one step holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StepSummary {
    /// Its name.
    pub name: String,
    /// `source`, `operator`, `window`, `normalize`, `reconcile` or `sink`.
    pub kind: String,
    /// Its least watermark in RFC 3339; absent before the first, and after the end of the input.
    pub watermark: Option<String>,
    /// Its stores.
    pub stores: Vec<StoreSummary>,
    /// A source's splits.
    pub splits: Vec<SplitSummary>,
    /// How many pieces of a sink's output a restore would commit, if they are not committed yet.
    pub pending_output: usize,
    /// The size of the rows that were on their way to it.
    pub in_flight_bytes: u64,
}

/// One store of a step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StoreSummary {
    /// Its kind and name, such as `value:total`.
    pub name: String,
    /// The number of entries.
    pub entries: u64,
    /// The size of their keys and values.
    pub bytes: u64,
    /// The size of the stored records, some of which later ones have replaced.
    pub stored_bytes: u64,
    /// The number of entries of each version.
    pub versions: BTreeMap<u32, u64>,
}

/// One split of a source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SplitSummary {
    /// Its name.
    pub name: String,
    /// `unread`, `reading` or `finished`.
    pub status: &'static str,
    /// Its greatest event time in RFC 3339, if it has one.
    pub greatest_time: Option<String>,
}

/// Summarizes the latest checkpoint in `storage`. The job may be running.
pub fn summarize(storage: &dyn Storage) -> Result<Summary, Fault> {
    with_latest(storage, |mut manifest| {
        read_indexes(storage, &mut manifest)?;
        Ok(Summary {
            taken_at: timestamp(manifest.taken_at),
            entries: manifest.entries(),
            stored_bytes: total(manifest.files.values().copied()),
            in_flight_bytes: manifest.in_flight_bytes(),
            steps: manifest.steps.iter().map(summarize_step).collect(),
            job: manifest.job,
            run: manifest.run,
            checkpoint: manifest.checkpoint,
            finished: manifest.finished,
            max_parallelism: manifest.max_parallelism,
            modules: manifest.modules.into_iter().collect(),
        })
    })
}

fn summarize_step(step: &StepRecord) -> StepSummary {
    let finite = |time: i64| (time > i64::MIN && time < i64::MAX).then(|| timestamp(time));
    let stores = step.stores.iter().map(|store| StoreSummary {
        name: store.name.clone(),
        entries: store.entries(),
        bytes: store.live_bytes,
        stored_bytes: total(store.layers.iter().flatten().map(Segment::bytes)),
        versions: store.versions.clone(),
    });
    let splits = step.splits.iter().map(|split| SplitSummary {
        name: split.name.clone(),
        status: match (split.finished, split.is_begun()) {
            (true, _) => "finished",
            (false, true) => "reading",
            (false, false) => "unread",
        },
        greatest_time: finite(split.greatest_time),
    });
    StepSummary {
        name: step.name.clone(),
        kind: step.kind.clone(),
        watermark: step.watermarks.iter().map(|watermark| watermark.time).min().and_then(finite),
        stores: stores.collect(),
        splits: splits.collect(),
        in_flight_bytes: step.in_flight.bytes(),
        pending_output: step.output.len(),
    }
}

/// What to dump.
#[derive(Clone, Copy, Debug, Default)]
pub struct DumpOptions<'a> {
    /// Only this step's state.
    pub step: Option<&'a str>,
    /// Even if the job was `sensitive`.
    pub show_sensitive: bool,
}

/// Gives `out` a JSON object for each entry of the latest checkpoint in `storage`, in order of step,
/// store, key group and encoded key.
pub fn dump(
    storage: &dyn Storage,
    options: DumpOptions<'_>,
    out: &mut dyn FnMut(&str) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut has_written = false;
    with_latest(storage, |mut manifest| {
        if has_written {
            let problem = "the running job replaced the checkpoint in mid-dump; take a savepoint, and dump that";
            return Err(Fault::lasting(problem).into());
        }
        select(&mut manifest, options)?;
        read_indexes(storage, &mut manifest)?;
        for (step, store) in manifest.steps.iter().flat_map(|step| step.stores.iter().map(move |store| (step, store))) {
            read_groups(storage, &store.layers, 0..manifest.groups_of(store).count(), |group| {
                has_written = true;
                dump_group(&manifest, step, store, &group, out)
            })?;
        }
        Ok(())
    })
}

fn select(manifest: &mut Manifest, options: DumpOptions<'_>) -> Result<(), Fault> {
    if manifest.sensitive && !options.show_sensitive {
        return Err(Fault::refused(
            "the job is `sensitive`, and its state holds rows; pass --show-sensitive to print it",
        ));
    }
    if let Some(name) = options.step.filter(|name| manifest.step(name).is_none()) {
        let steps = manifest.steps.iter().map(|step| format!("`{}`", step.name)).join(", ");
        return Err(Fault::refused(format!("the checkpoint has no step `{name}`; its steps are {steps}")));
    }
    manifest.steps.retain(|step| options.step.is_none_or(|name| name == step.name));
    Ok(())
}

#[derive(Serialize)]
struct Line<'a> {
    step: &'a str,
    state: &'a str,
    key: Option<Box<RawValue>>,
    #[serde(flatten)]
    content: Content,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content {
    Timer { time: String, tag: String },
    Entry { subkey: String, value: String, version: u32, expires: Option<String> },
}

fn dump_group(
    manifest: &Manifest,
    step: &StepRecord,
    store: &StoreRecord,
    group: &Group<'_>,
    out: &mut dyn FnMut(&str) -> Result<(), Fault>,
) -> Result<(), Trouble> {
    let mut entries = Vec::new();
    group.entries(manifest.groups_of(store), |Record { key, subkey, value }| {
        entries.extend(value.map(|value| (key, subkey, value)));
    })?;
    entries.sort_unstable_by_key(|&(key, subkey, _)| (key, subkey));
    let fields = step.key.as_deref().filter(|_| !store.replicated);
    let columns = decode(fields.unwrap_or_default(), entries.iter().map(|&(key, ..)| fields.map_or(&[][..], |_| key)))?;
    let format = JsonRows::new(fields.unwrap_or_default());
    let keys = format.bind(&columns);
    for (row, &(key, subkey, value)) in entries.iter().enumerate() {
        let line = Line {
            step: &step.name,
            state: &store.name,
            key: fields.and_then(|_| RawValue::from_string(keys.string(row)).ok()),
            content: content(&store.name, key, subkey, value),
        };
        out(&serde_json::to_string(&line).expect("strings and numbers are valid JSON"))?;
    }
    Ok(())
}

fn content(store: &str, key: &[u8], subkey: &[u8], value: Value<'_>) -> Content {
    if let (true, Ok(timer)) = (store.starts_with("timers:"), Timer::stored(key, subkey)) {
        return Content::Timer { time: timestamp(timer.time), tag: hex::encode(timer.tag) };
    }
    let mark_bytes = if store.starts_with("broadcast:") { WRITER_BYTES } else { 0 };
    Content::Entry {
        subkey: hex::encode(subkey),
        value: hex::encode(value.bytes.get(mark_bytes..).unwrap_or_default()),
        version: value.version,
        expires: (value.expires != NEVER).then(|| timestamp(value.expires)),
    }
}
