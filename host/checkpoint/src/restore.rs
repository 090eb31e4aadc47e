//! Loads a manifest's state into the tasks that are being made.

use std::cell::RefCell;
use std::collections::BTreeMap;

use wasmill_api::{Fault, Schema, SplitState, Storage, display_size};
use wasmill_plan::StepId;
use wasmill_state::{KeyGroups, Store};

use crate::inherit::refusal;
use crate::manifest::Manifest;
use crate::segment::read_groups;
use crate::{Damage, Trouble};

/// Reads the state of a manifest whose steps are the job's, and whose indexes have been read.
pub struct Restorer<'a> {
    storage: &'a dyn Storage,
    manifest: &'a Manifest,
    advice: &'a dyn Fn(&Damage) -> String,
    /// The entries loaded, by step and store.
    loaded: RefCell<BTreeMap<(StepId, &'a str), u64>>,
}

impl<'a> Restorer<'a> {
    pub fn new(storage: &'a dyn Storage, manifest: &'a Manifest, advice: &'a dyn Fn(&Damage) -> String) -> Self {
        Self { storage, manifest, advice, loaded: RefCell::default() }
    }

    /// Refuses to go on if any entry has found no store.
    pub fn finish(&self) -> Result<(), Fault> {
        let loaded = self.loaded.borrow();
        for (index, step) in self.manifest.steps.iter().enumerate() {
            for store in &step.stores {
                let (name, stored) = (&store.name, store.entries());
                let reason = match loaded.get(&(index, &name[..])) {
                    Some(&count) if count == stored => continue,
                    Some(count) => format!("only {count} of the {stored} entries of its store `{name}` can be found"),
                    None => format!("the step no longer has the store `{name}`, which holds {stored} entries"),
                };
                return Err(Fault::refused(refusal(step, &reason)));
            }
        }
        Ok(())
    }

    /// All the splits of a source, of all its old subtasks.
    pub fn splits(&self, step: StepId) -> Vec<SplitState> {
        self.manifest.steps[step].splits.iter().cloned().map(SplitState::from).collect()
    }

    /// At least that of each key group that a subtask now owns, so that no window reopens. `i64::MIN` if there is none.
    pub fn watermark(&self, step: StepId, subtask: usize, parallelism: usize) -> i64 {
        let owned = KeyGroups::new(self.manifest.max_parallelism).owned_by(subtask, parallelism);
        let watermarks = self.manifest.steps[step].watermarks.iter();
        let overlapping =
            watermarks.filter(|stored| stored.groups.start < owned.end && owned.start < stored.groups.end);
        overlapping.map(|stored| stored.time).max().unwrap_or(i64::MIN)
    }

    pub fn late(&self, step: StepId) -> u64 {
        self.manifest.steps[step].late
    }

    pub fn history(&self, step: StepId) -> PastRows {
        let record = &self.manifest.steps[step];
        let earlier = record.rows.split_last().map(|(_, earlier)| earlier.to_vec());
        PastRows { is_partial: record.partial, earlier: earlier.unwrap_or_default() }
    }

    /// Gives [`Store::load`] each entry that is stored under the store's name and scope.
    pub fn load(&self, step: StepId, store: &mut Store) -> Result<(), Fault> {
        let scope = store.scope().clone();
        let mut stores = self.manifest.steps[step].stores.iter();
        let Some(stored) = stores.find(|stored| stored.name == store.name() && stored.replicated == scope.replicated)
        else {
            return Ok(());
        };
        let read = read_groups(self.storage, &stored.layers, scope.owned, |group| {
            let mut loaded = Ok(());
            group.entries(scope.groups, |record| {
                if let Some(value) = record.value.filter(|_| loaded.is_ok()) {
                    store.load(record.key, record.subkey, value);
                    loaded = make_room(store);
                }
            })?;
            Ok(loaded?)
        });
        read.map_err(|trouble: Trouble| trouble.advise(self.advice))?;
        let mut loaded = self.loaded.borrow_mut();
        let count = loaded.entry((step, &stored.name)).or_default();
        *count = store.len() as u64 + if scope.replicated { 0 } else { *count };
        Ok(())
    }
}

#[inline]
fn make_room(store: &mut Store) -> Result<(), Fault> {
    match store.passed_load_limit() {
        None => Ok(()),
        Some(_) if store.uses_disk() => Ok(store.evict()?),
        Some(budget_bytes) => Err(over_budget(budget_bytes)),
    }
}

/// The past of a normalizer, or of a lookup's answers.
pub struct PastRows {
    /// Its readers have had rows that it has not, so it passes on a retraction that it does not know.
    pub is_partial: bool,
    /// The columns of each earlier version of its rows.
    pub earlier: Vec<Schema>,
}

pub fn over_budget(budget_bytes: u64) -> Fault {
    Fault::lasting(format!(
        "the job's state has outgrown its memory budget of {}. Under [state] in the job file, set backend = \"disk\" or \
         raise `memory`, and run it again: it resumes from its last checkpoint",
        display_size(budget_bytes)
    ))
}
