//! A step with many splits keeps them in files of their own, of which a checkpoint writes those that have changed.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde::{Deserialize, Serialize};
use wasmill_api::{Fault, Storage};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::Trouble;
use crate::catalog::Catalog;
use crate::manifest::{Manifest, SplitRecord};

/// More splits than this are not listed in the manifest itself.
const MAX_LISTED: usize = 128;
/// A page has up to about this many.
const PAGE_SPLITS: usize = 2048;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page {
    pub file: String,
    pub checksum: u64,
}

/// By checksum, the name and size of each page that a storage is known to hold.
pub type Held = BTreeMap<u64, (String, u64)>;

pub fn held_by(manifest: &Manifest) -> Held {
    let pages = manifest.steps.iter().flat_map(|step| &step.split_pages);
    pages.filter_map(|page| Some((page.checksum, (page.file.clone(), *manifest.files.get(&page.file)?)))).collect()
}

/// Writes the pages that `held` lacks, and names them all in the manifest.
pub fn store(manifest: &mut Manifest, catalog: &mut Catalog, held: &mut Held) -> Result<(), Fault> {
    let mut sizes = BTreeMap::new();
    for step in &mut manifest.steps {
        step.split_pages.clear();
        let count = if step.splits.len() > MAX_LISTED {
            step.splits.len().div_ceil(PAGE_SPLITS).next_power_of_two()
        } else {
            continue;
        };
        let mut pages = vec![Vec::new(); count];
        step.splits.iter().for_each(|split| pages[xxh3_64(split.name.as_bytes()) as usize % count].push(split));
        for splits in pages {
            let checksum = checksum(splits.iter().copied());
            if let Entry::Vacant(place) = held.entry(checksum) {
                let (name, bytes) =
                    (catalog.new_data_name(), serde_json::to_vec(&splits).expect("a split is valid JSON"));
                let size = bytes.len() as u64;
                catalog.create_new(&name, vec![bytes.into()])?;
                place.insert((name, size));
            }
            let (file, size) = held[&checksum].clone();
            sizes.insert(file.clone(), size);
            step.split_pages.push(Page { file, checksum });
        }
    }
    manifest.update_files(sizes);
    Ok(())
}

/// Reads the splits of a manifest that has just been decoded.
pub fn load(storage: &dyn Storage, manifest: &mut Manifest) -> Result<(), Trouble> {
    for step in &mut manifest.steps {
        for Page { file, checksum: expected } in &step.split_pages {
            let bytes = storage.read(file, None)?.ok_or_else(|| Trouble::damaged(storage, file, "is missing"))?;
            let splits =
                serde_json::from_slice::<Vec<SplitRecord>>(&bytes).ok().filter(|it| checksum(it.iter()) == *expected);
            step.splits.extend(
                splits.ok_or_else(|| Trouble::damaged(storage, file, "is damaged: its checksum does not match"))?,
            );
        }
    }
    Ok(())
}

/// It is of the splits and not of their text, so that a page which has not changed need not be encoded.
fn checksum<'a>(splits: impl Iterator<Item = &'a SplitRecord>) -> u64 {
    let mut hasher = Xxh3Default::new();
    for SplitRecord { name, position, finished, greatest_time } in splits {
        let position_bytes = position.as_ref().map_or(-1, |position| position.len() as i64);
        hasher.update(
            [name.len() as i64, position_bytes, (*finished).into(), *greatest_time]
                .map(i64::to_le_bytes)
                .as_flattened(),
        );
        hasher.update(name.as_bytes());
        hasher.update(position.as_deref().unwrap_or_default());
    }
    hasher.digest()
}
