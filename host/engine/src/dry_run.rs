//! Tries a module's migrations on a copy of the latest checkpoint's values, and changes nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wasmill_api::guest::{Failure, Guest, Module};
use wasmill_api::{Clock, Fault, Field, RejectKind, Storage, TimeDomain};
use wasmill_checkpoint::describe::{declared_state, has_sessions};
use wasmill_checkpoint::inherit::misreading;
use wasmill_checkpoint::manifest::{Manifest, StepRecord, StoreRecord};
use wasmill_checkpoint::savepoint::with_latest;
use wasmill_checkpoint::segment::{read_groups, read_indexes};
use wasmill_checkpoint::{Trouble, WRITER_BYTES};
use wasmill_plan::{ModuleCall, StateKind, StateManifest};
use wasmill_state::{NEVER, Record, Value};

use crate::migration::{MAX_CALL_VALUES, call_values, name_entry, without_limits_blame};
use crate::sizing::{Narrowed, Narrowing};
use crate::window::SESSION_HEADER_BYTES;

const MAX_EXAMPLES: usize = 5;
/// Each failure costs a fresh instance, so a state is given up after this many, or one timeout.
const MAX_FAILURES: u64 = 100;

/// What migrating one step's state would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DryRun {
    /// The checkpoint that was copied.
    pub checkpoint: u64,
    /// Each stored state that the module declares.
    pub states: Vec<StateDryRun>,
}

/// What migrating one state would do. Every entry is in exactly one of the counts from `kept` to `untried`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StateDryRun {
    /// Its name in the module.
    pub name: String,
    /// The version that the module writes.
    pub version: u32,
    /// The number of entries of each version.
    pub entries: BTreeMap<u32, u64>,
    /// Entries that the module reads as they are.
    pub kept: u64,
    /// Entries that it can neither read nor migrate.
    pub unreadable: u64,
    /// Old entries whose time to live had passed, which are dropped.
    pub expired: u64,
    /// Entries that it migrated.
    pub migrated: u64,
    /// Entries that it failed on. Any one would fail the job.
    pub failed: u64,
    /// Entries that were left after 100 failures, or one that passed the time limit.
    pub untried: u64,
    /// The first few failures; none if the job is sensitive.
    pub examples: Vec<FailedEntry>,
    /// The size of the migrated values as they were.
    pub bytes_before: u64,
    /// Their size once migrated.
    pub bytes_after: u64,
    /// The time spent migrating, on one thread, without that of reading the checkpoint.
    pub seconds: f64,
}

/// An entry that could not be migrated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedEntry {
    /// Which, such as `key {"carrier":"UA"}`.
    pub entry: String,
    /// Its version.
    pub version: u32,
    /// Why.
    pub message: String,
}

impl DryRun {
    /// Whether the module can take over every entry.
    pub fn is_clean(&self) -> bool {
        self.states.iter().all(|state| state.failed == 0 && state.unreadable == 0)
    }
}

/// Migrates a copy of what `step` holds in the latest checkpoint in `storage`, a few key groups at a
/// time, with a guest of `module`, whose manifest `call` has. The job may be running.
///
/// # Errors
///
/// If there is no such checkpoint or step, or the module does not open or has another layout. A value that fails is only reported.
pub fn dry_run(
    storage: &dyn Storage,
    step: &str,
    call: &ModuleCall,
    module: &dyn Module,
    clock: &dyn Clock,
) -> Result<DryRun, Fault> {
    let mut guest = module.guest(0, 1);
    with_latest(storage, |mut manifest| {
        manifest.steps.retain(|stored| stored.name == step);
        read_indexes(storage, &mut manifest)?;
        let stored =
            manifest.step(step).ok_or_else(|| Fault::refused(format!("the checkpoint has no step `{step}`")))?;
        let mut states = Vec::new();
        for store in &stored.stores {
            let Some((index, declared)) = declared_state(&call.manifest.states, &store.name) else { continue };
            if let Some(problem) = misreading(declared, store) {
                return Err(Fault::refused(format!("step `{step}`: {problem}")).into());
            }
            let mut trial = Trial::new(&manifest, stored, store, index, declared, guest.as_mut());
            trial.run(storage, &manifest, store, clock)?;
            states.push(trial.report);
        }
        Ok(DryRun { checkpoint: manifest.checkpoint, states })
    })
}

/// An entry's key, subkey and stored value.
type Stored<'a> = (&'a [u8], &'a [u8], &'a [u8]);

/// The dry run of one state.
struct Trial<'a> {
    index: usize,
    declared: &'a StateManifest,
    guest: &'a mut dyn Guest,
    header_bytes: usize,
    /// Absent if the job is sensitive.
    quoted_key: Option<&'a [Field]>,
    /// The clock of its time to live, when the checkpoint was taken.
    now: i64,
    narrowing: Narrowing,
    has_given_up: bool,
    report: StateDryRun,
}

impl<'a> Trial<'a> {
    fn new(
        manifest: &Manifest,
        step: &'a StepRecord,
        store: &StoreRecord,
        index: usize,
        declared: &'a StateManifest,
        guest: &'a mut dyn Guest,
    ) -> Self {
        let mut report = StateDryRun {
            name: declared.name.clone(),
            version: declared.version,
            entries: store.versions.clone(),
            ..StateDryRun::default()
        };
        for (&version, &count) in store.versions.iter().filter(|(old, _)| !declared.migrates_versions.contains(old)) {
            let total = if declared.accepts(version) { &mut report.kept } else { &mut report.unreadable };
            *total = total.saturating_add(count);
        }
        let header_bytes = match declared.kind {
            StateKind::Broadcast => WRITER_BYTES,
            _ if has_sessions(step) => SESSION_HEADER_BYTES,
            _ => 0,
        };
        // A timer that has yet to fire reads state as it was at its own time, behind the watermark.
        let has_timers = step.stores.iter().any(|store| store.name == "timers:event" && store.entries() > 0);
        let now = match declared.ttl.map(|ttl| ttl.domain) {
            Some(TimeDomain::Processing) => Some(manifest.taken_at),
            Some(TimeDomain::Event) if !has_timers => step.watermarks.iter().map(|watermark| watermark.time).min(),
            _ => None,
        };
        Self {
            index,
            declared,
            guest,
            header_bytes,
            quoted_key: (!manifest.sensitive).then(|| step.key.as_deref().unwrap_or_default()),
            now: now.unwrap_or(i64::MIN),
            narrowing: Narrowing::default(),
            has_given_up: false,
            report,
        }
    }

    fn run(
        &mut self,
        storage: &dyn Storage,
        manifest: &Manifest,
        store: &StoreRecord,
        clock: &dyn Clock,
    ) -> Result<(), Trouble> {
        let (migrates, groups) = (&self.declared.migrates_versions, manifest.groups_of(store));
        if !store.versions.keys().any(|version| migrates.contains(version)) {
            return Ok(());
        }
        read_groups(storage, &store.layers, 0..groups.count(), |group| {
            let mut by_version: BTreeMap<u32, Vec<Stored<'_>>> = BTreeMap::new();
            group.entries(groups, |Record { key, subkey, value }| {
                match value.filter(|value| migrates.contains(&value.version)) {
                    Some(Value { expires, .. }) if expires <= self.now && expires != NEVER => self.report.expired += 1,
                    Some(value) => by_version.entry(value.version).or_default().push((key, subkey, value.bytes)),
                    None => {}
                }
            })?;
            let start = clock.elapsed();
            by_version.into_iter().try_for_each(|(version, entries)| self.migrate(version, &entries))?;
            self.report.seconds += clock.elapsed().saturating_sub(start).as_secs_f64();
            Ok(())
        })
    }

    fn migrate(&mut self, version: u32, mut entries: &[Stored<'_>]) -> Result<(), Fault> {
        while !entries.is_empty() && !self.has_given_up {
            let available = entries.len().min(MAX_CALL_VALUES);
            let narrowed = Narrowing::attempt(
                self,
                |own| &mut own.narrowing,
                available,
                |own, limit| {
                    let values = call_values(entries[..limit].iter().map(|&(.., bytes)| bytes), own.header_bytes)?;
                    let result = own.guest.migrate(own.index, version, &values).map(|migrated| {
                        own.report.bytes_before += values.value_data().len() as u64;
                        own.report.bytes_after += migrated.value_data().len() as u64;
                    });
                    Ok(Some((values.iter().len(), result.map_err(without_limits_blame))))
                },
            )?;
            match narrowed {
                Narrowed::Took(count) => {
                    (self.report.migrated, entries) = (self.report.migrated + count as u64, &entries[count..])
                }
                Narrowed::Guilty(failure) => {
                    self.note_failure(version, entries[0], failure);
                    entries = &entries[1..];
                }
                Narrowed::Again => {}
            }
        }
        self.report.untried += entries.len() as u64;
        Ok(())
    }

    fn note_failure(&mut self, version: u32, (key, subkey, _): Stored<'_>, failure: Failure) {
        self.report.failed += 1;
        self.has_given_up = self.report.failed == MAX_FAILURES || failure.kind == RejectKind::Timeout;
        if let Some(fields) = self.quoted_key.filter(|_| self.report.examples.len() < MAX_EXAMPLES) {
            let entry = name_entry(self.declared.kind, fields, key, subkey);
            self.report.examples.push(FailedEntry { entry, version, message: failure.message });
        }
    }
}
