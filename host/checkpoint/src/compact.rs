//! Keeps each store's layers few and small, by merging the newest of them.

use std::collections::{BTreeMap, BTreeSet};

use wasmill_api::Storage;
use wasmill_state::{KeyGroups, merge};

use crate::Trouble;
use crate::catalog::Catalog;
use crate::manifest::{Manifest, StoreRecord, total};
use crate::segment::{Layer, LayerWriter, Packer, Segment, read_groups};

/// A layer is merged once the newer ones together are this many times its size. So sizes grow
/// geometrically with age, and a record is rewritten only a logarithmic number of times.
const TIER_RATIO: u64 = 2;
/// Less waste than this is not worth a merge.
const SLACK_BYTES: u64 = 64 << 10;
/// A generous guess at what a record takes beside its key and value.
const RECORD_OVERHEAD_BYTES: u64 = 16;

/// Merges the layers that are due. After an error the manifest is as it was.
pub fn compact(storage: &dyn Storage, manifest: &mut Manifest, catalog: &mut Catalog) -> Result<(), Trouble> {
    let sparse = sparse_files(manifest);
    let firsts = manifest.stores().map(|store| first_due(store, &sparse)).collect();
    merge_layers(storage, manifest, firsts, catalog)
}

/// Copies all the state from `storage` into `catalog`'s, with one layer for each store.
pub fn copy(storage: &dyn Storage, manifest: &mut Manifest, catalog: &mut Catalog) -> Result<(), Trouble> {
    let firsts = manifest.stores().map(|_| Some(0)).collect();
    merge_layers(storage, manifest, firsts, catalog)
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

/// The oldest layer that should be merged with all those after it.
fn first_due(store: &StoreRecord, sparse: &BTreeSet<&str>) -> Option<usize> {
    let sizes: Vec<u64> = store.layers.iter().map(|layer| total(layer.iter().map(Segment::bytes))).collect();
    let mut newer: u64 = sizes.iter().sum();
    // Removals are small, so the sizes of layers do not show how much they have freed.
    if sizes.len() > 1 && newer > 2 * (store.live_bytes + store.entries() * RECORD_OVERHEAD_BYTES) + SLACK_BYTES {
        return Some(0);
    }
    store.layers.iter().zip(sizes).position(|(layer, size)| {
        newer -= size;
        newer >= size * TIER_RATIO || layer.iter().any(|segment| sparse.contains(&segment.file[..]))
    })
}

/// Replaces each store's layers, from its entry in `firsts` on, with one.
fn merge_layers(
    storage: &dyn Storage,
    manifest: &mut Manifest,
    firsts: Vec<Option<usize>>,
    catalog: &mut Catalog,
) -> Result<(), Trouble> {
    let mut packer = Packer::new(catalog);
    let mut merged = Vec::new();
    for (store, &first) in manifest.stores().zip(&firsts) {
        let groups = manifest.groups_of(store);
        let layer = first.map(|first| merge_into(storage, &store.layers[first..], groups, first > 0, &mut packer));
        merged.push(first.zip(layer.transpose()?));
    }
    let written = packer.finish()?;
    for (store, merged) in manifest.stores_mut().zip(merged) {
        if let Some((first, layer)) = merged {
            store.layers.truncate(first);
            store.layers.extend((!layer.is_empty()).then_some(layer));
        }
    }
    manifest.update_files(written);
    Ok(())
}

fn merge_into(
    storage: &dyn Storage,
    layers: &[Layer],
    groups: KeyGroups,
    keep_removals: bool,
    packer: &mut Packer<'_>,
) -> Result<Layer, Trouble> {
    let mut writer = LayerWriter::default();
    read_groups(storage, layers, 0..groups.count(), |group| {
        let run = match &group.runs[..] {
            [(_, only)] => only.clone(),
            _ => merge(&group.slices(), keep_removals).map_err(|_| group.blame(|record| record.is_ok()))?.into(),
        };
        writer.push(group.number, run);
        Ok(writer.flush_if_full(packer)?)
    })?;
    Ok(writer.finish(packer))
}
