//! What others need to know of a task's checkpoint, where it is one of many.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use wasmill_api::Fault;
use wasmill_plan::{Plan, StateLayout};

use crate::INLET_SPLIT;
use crate::describe::{declared_state, describe};
use crate::inherit::inherit;
use crate::manifest::{FORMAT, Manifest};
use crate::ownership::{Moves, new_input};

/// The main facts of one manifest.
pub struct Outline {
    /// The number of the last barrier whose state it holds.
    pub barrier: u64,
    /// All its input has been processed.
    pub finished: bool,
    /// The note of its [`crate::History`].
    pub history: serde_json::Value,
    /// The size of each data file that it needs.
    pub files: BTreeMap<String, u64>,
    /// Where its inlet goes on.
    pub inlet: Option<Vec<u8>>,
    /// Its first step has all its bootstrap inputs.
    pub is_bootstrapped: bool,
    /// The versions that its state has.
    pub versions: StoredVersions,
    /// Their layouts.
    pub layouts: StoredLayouts,
}

/// By step and then by store, the versions of which there are entries.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredVersions(BTreeMap<String, BTreeMap<String, BTreeSet<u32>>>);

/// By step, store and version, what the entries' bytes mean.
pub type StoredLayouts = BTreeMap<String, BTreeMap<String, BTreeMap<u32, StateLayout>>>;

impl Outline {
    /// The version of the checkpoint format that this release writes.
    pub const FORMAT: u32 = FORMAT;

    /// Refuses `plan`, as a start would, unless it can take over the state of the manifest that has this number.
    pub fn check_heir(bytes: &[u8], number: u64, plan: &Plan, keep_state: &[String]) -> Result<(), Fault> {
        let old = decode(bytes, number)?;
        let mut new = describe(plan, &old.run, old.taken_at)?;
        // The manifest has every step of the job, and holds the splits of its own task's.
        let has_run = |source: &&str| {
            old.step(source).is_some_and(|stored| !stored.splits.is_empty() || !stored.split_pages.is_empty())
        };
        if let Some(source) = new_input(&old, &new, |_| false).filter(|source| old.finished && has_run(source)) {
            return Err(Fault::refused(format!(
                "step `{source}` has finished, so it would not read its new input; start over with --fresh"
            )));
        }
        Moves::between(&old, &new, None, &[], |step| keep_state.contains(step)).check(&new)?;
        inherit(plan, &mut new, old, &[], keep_state)
    }

    /// Reads the manifest that has this number.
    pub fn read(bytes: &[u8], number: u64) -> Result<Self, Fault> {
        let manifest = decode(bytes, number)?;
        let later_steps = manifest.steps.iter().filter(|step| !step.is_source());
        let inlet = later_steps.flat_map(|step| &step.splits).find(|split| split.name == INLET_SPLIT);
        let versions = manifest.steps.iter().filter(|step| step.entries() > 0).map(|step| {
            let stores = step.stores.iter().map(|store| (store.name.clone(), store.versions.keys().copied().collect()));
            (step.name.clone(), stores.collect())
        });
        let layouts = manifest.steps.iter().filter(|step| step.entries() > 0).map(|step| {
            (step.name.clone(), step.stores.iter().map(|store| (store.name.clone(), store.layouts.clone())).collect())
        });
        Ok(Self {
            barrier: manifest.barrier,
            finished: manifest.finished,
            inlet: inlet.and_then(|split| split.position.clone()),
            is_bootstrapped: inlet.is_some_and(|split| split.finished),
            versions: StoredVersions(versions.collect()),
            layouts: layouts.collect(),
            history: manifest.history,
            files: manifest.files,
        })
    }
}

fn decode(bytes: &[u8], number: u64) -> Result<Manifest, Fault> {
    Manifest::decode(bytes, number).map_err(|problem| Fault::lasting(format!("a manifest {problem}")))
}

impl StoredVersions {
    /// Why the modules of `plan` cannot take this state over.
    pub fn unreadable_by(&self, plan: &Plan, layouts: &StoredLayouts) -> Option<String> {
        plan.logical.steps.iter().find_map(|step| {
            let states = &step.module_call()?.manifest.states;
            self.0.get(&step.name)?.iter().find_map(|(store, versions)| {
                let (_, state) = declared_state(states, store)?;
                let Some(version) = versions.iter().find(|&&version| !state.accepts(version)) else {
                    let mut layouts = layouts.get(&step.name)?.get(store)?.iter();
                    let misreading = layouts.find_map(|(&version, layout)| state.misreading(version, layout))?;
                    return Some(format!("step `{}`: the module {misreading}", step.name));
                };
                Some(format!(
                    "step `{}`: the module cannot read or migrate the stored values of version {version} of state `{}`",
                    step.name, state.name
                ))
            })
        })
    }
}
