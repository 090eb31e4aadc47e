//! Loads one step's state from a checkpoint into operators that are no part of the job.

use std::sync::Arc;

use wasmill_api::{Fault, Storage};
use wasmill_plan::Step;
use wasmill_state::{ENTRY_OVERHEAD_BYTES, KeyGroups, Store};

use crate::catalog::read_manifest;
use crate::inherit::unreadable_version;
use crate::manifest::{Manifest, StoreRecord, total};
use crate::restore::Restorer;
use crate::segment::read_indexes;
use crate::{Damage, Trouble};

/// One step of a checkpoint, which must be pinned.
pub struct Fork {
    storage: Arc<dyn Storage>,
    /// It has no other step.
    manifest: Manifest,
}

impl Fork {
    /// Refuses if `step`'s module could not take over what is stored.
    pub fn open(storage: Arc<dyn Storage>, checkpoint: u64, step: &Step) -> Result<Self, Fault> {
        let name = &step.name;
        let mut manifest = read_manifest(&*storage, checkpoint).map_err(Trouble::into_fault)?;
        manifest.steps.retain(|stored| stored.name == *name);
        let stored =
            manifest.step(name).ok_or_else(|| Fault::refused(format!("the checkpoint has no step `{name}`")))?;
        if let Some(problem) = unreadable_version(step, stored) {
            return Err(Fault::refused(format!("step `{name}`: {problem}")));
        }
        read_indexes(&*storage, &mut manifest).map_err(Trouble::into_fault)?;
        Ok(Self { storage, manifest })
    }

    /// How many of the first key groups take no more than about `limit_bytes` of memory.
    pub fn groups_within(&self, limit_bytes: u64, parallelism: usize) -> u32 {
        let groups = KeyGroups::new(self.manifest.max_parallelism);
        let bytes = |store: &StoreRecord, count: u32| {
            let whole = store.live_bytes as f64 + store.entries() as f64 * ENTRY_OVERHEAD_BYTES as f64;
            let stored = |end| total(store.layers.iter().flatten().map(|segment| segment.bytes_of(&(0..end)))) as f64;
            if store.replicated {
                whole * (groups.owner(count - 1, parallelism) + 1) as f64
            } else {
                whole * stored(count) / stored(groups.count()).max(1.0)
            }
        };
        let fits =
            |&count: &u32| self.manifest.stores().map(|store| bytes(store, count)).sum::<f64>() <= limit_bytes as f64;
        Vec::from_iter(1..=groups.count()).partition_point(fits) as u32
    }

    pub fn watermark(&self, subtask: usize, parallelism: usize) -> i64 {
        self.restorer().watermark(0, subtask, parallelism)
    }

    /// Fills a store with the entries of its scope.
    pub fn load(&self, store: &mut Store) -> Result<(), Fault> {
        self.restorer().load(0, store)
    }

    fn restorer(&self) -> Restorer<'_> {
        Restorer::new(&*self.storage, &self.manifest, &|_: &Damage| "The job is unchanged".into())
    }
}
