//! Keeps each store's layers few and small, by merging the newest of them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use wasmill_api::Storage;
use wasmill_state::{KeyGroups, merge};

use crate::Trouble;
use crate::catalog::Catalog;
use crate::manifest::{Manifest, StoreRecord, total};
use crate::segment::{Layer, LayerWriter, Packer, Segment, read_groups, supersede};

/// A layer is merged once the newer ones together are this many times its size. So sizes grow
/// geometrically with age, and a record is rewritten only a logarithmic number of times.
const TIER_RATIO: u64 = 2;
/// Less waste than this is not worth a merge.
const SLACK_BYTES: u64 = 64 << 10;
/// A generous guess at what a record takes beside its key and value.
const RECORD_OVERHEAD_BYTES: u64 = 16;

/// A checkpoint may merge this many times its store's newest layer, so that merging keeps up with writing.
const MERGE_PACE: u64 = 4;

/// What is left of a merge that is too large for one checkpoint. It is not stored: after a restart the layers are
/// due again, or soon will be.
#[derive(Clone, Debug)]
pub struct Merging {
    layers: Range<usize>,
    next_group: u32,
}

impl Merging {
    /// It begins at the oldest file, so one that a restart has cut short goes on where it was.
    fn begin(all: &[Layer], first: usize) -> Self {
        let oldest = all[first..].iter().flatten().filter_map(|it| Some((&it.file, it.groups().next()?))).min();
        Self { layers: first..all.len(), next_group: oldest.map_or(0, |(_, group)| group) }
    }
}

impl StoreRecord {
    /// Forgets the runs of some groups. A merge that is under way goes on with what is left of its layers.
    pub fn supersede(&mut self, groups: &Range<u32>) {
        if let Some(Merging { layers, .. }) = &mut self.merging {
            let stays = |layer: &&Layer| layer.iter().flat_map(Segment::groups).any(|group| !groups.contains(&group));
            let [start, end] = [layers.start, layers.end].map(|end| self.layers[..end].iter().filter(stays).count());
            *layers = start..end;
        }
        supersede(&mut self.layers, groups);
    }
}

/// A merge of some groups of some of a store's layers.
struct Merge {
    layers: Range<usize>,
    groups: Range<u32>,
}

/// Merges layers that are due, or the next groups of them. It reads about `least_bytes` of each store, or more if that
/// changes fast, so that no commit waits long. After an error the manifest is as it was.
pub fn compact(
    storage: &dyn Storage,
    manifest: &mut Manifest,
    catalog: &mut Catalog,
    least_bytes: u64,
) -> Result<(), Trouble> {
    let sparse = sparse_files(manifest);
    let merges = manifest.stores().map(|store| next_merges(store, manifest.groups_of(store), &sparse, least_bytes));
    let merges = merges.collect();
    merge_layers(storage, manifest, merges, catalog)
}

/// Copies all the state from `storage` into `catalog`'s, with one layer for each store.
pub fn copy(storage: &dyn Storage, manifest: &mut Manifest, catalog: &mut Catalog) -> Result<(), Trouble> {
    let all =
        |store: &StoreRecord| Merge { layers: 0..store.layers.len(), groups: 0..manifest.groups_of(store).count() };
    let merges = manifest.stores().map(|store| vec![all(store)]).collect();
    merge_layers(storage, manifest, merges, catalog)
}

/// The files that are kept for a small part of themselves.
fn sparse_files(manifest: &Manifest) -> BTreeSet<&str> {
    let mut used = BTreeMap::<&str, u64>::new();
    for segment in manifest.stores().flat_map(|store| store.layers.iter().flatten()) {
        *used.entry(&segment.file).or_default() += segment.bytes_in_file();
    }
    used.into_iter()
        .filter(|&(file, used)| manifest.files[file] > 2 * used + SLACK_BYTES)
        .map(|(file, _)| file)
        .collect()
}

/// The next part of a large merge, if there is one, and any small merge of the layers after it. Newest first.
fn next_merges(store: &StoreRecord, groups: KeyGroups, sparse: &BTreeSet<&str>, least_bytes: u64) -> Vec<Merge> {
    let (layers, count) = (&store.layers, groups.count());
    let bytes = |layers: &[Layer], groups: Range<u32>| total(layers.iter().flatten().map(|it| it.bytes_of(&groups)));
    let newest = &layers[layers.len().saturating_sub(1)..];
    let most_bytes = least_bytes.max(bytes(newest, 0..count).saturating_mul(MERGE_PACE));
    let is_small = |first: &usize| bytes(&layers[*first..], 0..count) <= most_bytes;
    let due = due_layers(store, sparse);
    let begin = || due.first().filter(|first| !is_small(first)).map(|&first| Merging::begin(layers, first));
    let large = store.merging.clone().or_else(begin);
    let free = large.as_ref().map_or(0, |large| large.layers.end);
    let small = due.into_iter().filter(|&first| first >= free).find(is_small);
    let part = large.map(|Merging { layers: merged, next_group }| {
        let mut read_bytes = 0;
        let last = (next_group..count).find(|&group| {
            read_bytes += bytes(&layers[merged.clone()], group..group + 1);
            read_bytes >= most_bytes
        });
        Merge { layers: merged, groups: next_group..last.map_or(count, |last| last + 1) }
    });
    small.map(|first| Merge { layers: first..layers.len(), groups: 0..count }).into_iter().chain(part).collect()
}

/// The layers that should each be merged with all those after it, oldest first.
fn due_layers(store: &StoreRecord, sparse: &BTreeSet<&str>) -> Vec<usize> {
    let sizes: Vec<u64> = store.layers.iter().map(|layer| total(layer.iter().map(Segment::bytes))).collect();
    let mut newer: u64 = sizes.iter().sum();
    // Removals are small, so the sizes of layers do not show how much they have freed.
    let is_wasteful =
        sizes.len() > 1 && newer > 2 * (store.live_bytes + store.entries() * RECORD_OVERHEAD_BYTES) + SLACK_BYTES;
    let is_due = |&index: &usize| {
        newer -= sizes[index];
        (index == 0 && is_wasteful)
            || newer >= sizes[index] * TIER_RATIO
            || store.layers[index].iter().any(|segment| sparse.contains(&segment.file[..]))
    };
    (0..sizes.len()).filter(is_due).collect()
}

/// Carries out each store's merges.
fn merge_layers(
    storage: &dyn Storage,
    manifest: &mut Manifest,
    merges: Vec<Vec<Merge>>,
    catalog: &mut Catalog,
) -> Result<(), Trouble> {
    let (mut packer, mut results) = (Packer::new(catalog), Vec::new());
    for (store, merges) in manifest.stores().zip(&merges) {
        let merged = merges.iter().map(|merge| merge_into(storage, store, merge, &mut packer));
        results.push((manifest.groups_of(store), merged.collect::<Result<Vec<_>, _>>()?));
    }
    let written = packer.finish()?;
    for ((store, merges), (groups, merged)) in manifest.stores_mut().zip(merges).zip(results) {
        merges.into_iter().zip(merged).for_each(|(merge, segments)| replace(store, merge, segments, groups));
    }
    manifest.update_files(written);
    Ok(())
}

fn merge_into(
    storage: &dyn Storage,
    store: &StoreRecord,
    Merge { layers, groups }: &Merge,
    packer: &mut Packer<'_>,
) -> Result<Layer, Trouble> {
    let (mut writer, keep_removals) = (LayerWriter::default(), layers.start > 0);
    read_groups(storage, &store.layers[layers.clone()], groups.clone(), |group| {
        let run = match &group.runs[..] {
            [(_, only)] => only.clone(),
            _ => merge(&group.slices(), keep_removals).map_err(|_| group.blame(|record| record.is_ok()))?.into(),
        };
        writer.push(group.number, run);
        Ok(writer.flush_if_full(packer)?)
    })?;
    Ok(writer.finish(packer))
}

/// Puts what a merge has written into the first of its layers, in place of their runs of its groups.
fn replace(store: &mut StoreRecord, Merge { layers, groups }: Merge, segments: Layer, all: KeyGroups) {
    let mut rest: Vec<Layer> = store.layers.drain(layers.clone()).collect();
    supersede(&mut rest, &groups);
    match rest.first_mut() {
        Some(first) => first.extend(segments),
        None => rest.extend((!segments.is_empty()).then_some(segments)),
    }
    if groups != (0..all.count()) {
        let merging = Merging { layers: layers.start..layers.start + rest.len(), next_group: groups.end };
        store.merging = (groups.end < all.count()).then_some(merging);
    }
    store.layers.splice(layers.start..layers.start, rest);
}
