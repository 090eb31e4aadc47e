//! Brings stored values up to the layout of the module that now runs, a brief slice at a time.
//!
//! Whatever a call is about to read is migrated first, and a sweep deals with the rest. Each entry
//! carries its version, so a checkpoint may come at any point, and nothing here needs storing.

mod batch;

use std::time::Duration;

use hashbrown::HashSet;
use wasmill_api::Fault;
use wasmill_api::guest::{CallError, Failure, Guest};
use wasmill_plan::StateManifest;
use wasmill_state::{Entry, EntryId, Store, Sweep, Value};

pub(crate) use self::batch::{MAX_CALL_VALUES, call_values, name_entry, without_limits_blame};
use crate::context::Context;
use crate::metrics::Phase;
use crate::sizing::{Narrowed, Narrowing, Slicer};

/// How long one slice may hold up rows.
const SLICE_TIME: Duration = Duration::from_micros(400);
/// The most entries that are looked at for one slice, give or take one item's.
const SLICE_LOOKS: usize = 8192;
/// The most entries on disk that are looked at for one slice, and the most of them that are fetched.
const SHELVED_LOOKS: usize = 2048;
pub(crate) const SLICE_FETCHES: usize = 256;

/// The migration of one store, which exists only while the store may hold an entry to migrate.
pub(crate) struct Migration {
    /// An index into the manifest's states.
    state: usize,
    declared: StateManifest,
    /// How much of the start of each value is the host's own.
    header_bytes: usize,
    slicer: Slicer,
    narrowing: Narrowing,
    /// The sweep has passed the entries before this one.
    cursor: EntryId,
    next_sweep: i64,
}

/// The old entries that the first items of a call will read. An item is a key, a row or a window.
pub(crate) struct Needs {
    ids: Vec<EntryId>,
    /// The first item to read each of `ids`.
    readers: Vec<usize>,
    /// How many items were looked at.
    items: usize,
}

impl Migration {
    /// The migration of `store`, which holds the manifest's state number `state`, if it needs one.
    pub fn of(store: &Store, state: usize, declared: &StateManifest, header_bytes: usize) -> Option<Box<Self>> {
        has_old_entries(store, declared).then(|| {
            let (slicer, narrowing) = (Slicer::aiming_at(SLICE_TIME, 1, MAX_CALL_VALUES), Narrowing::default());
            let declared = declared.clone();
            Box::new(Self { state, declared, header_bytes, slicer, narrowing, cursor: 0, next_sweep: i64::MIN })
        })
    }

    /// Whether the module must not see this entry as it is.
    pub fn is_old(&self, entry: &Entry) -> bool {
        self.declared.migrates_versions.contains(&entry.value().version)
    }

    pub fn is_done(&self, store: &Store) -> bool {
        !has_old_entries(store, &self.declared)
    }

    /// How many values a slice is expected to have time for.
    pub fn slice_values(&self) -> usize {
        self.slicer.rows()
    }

    /// When, by the wall clock, the sweep should go on.
    pub fn next_sweep(&self) -> i64 {
        self.next_sweep
    }

    /// Looks at as many of `items` as one slice can serve. `reads` lists the entries that one will read.
    pub fn needs(&self, store: &Store, items: usize, mut reads: impl FnMut(usize, &mut Vec<EntryId>)) -> Needs {
        let mut needs = Needs { ids: Vec::new(), readers: Vec::new(), items: 0 };
        let (mut read, mut seen, mut looks) = (Vec::new(), HashSet::new(), 0);
        while needs.items < items && needs.ids.len() < self.slice_values() && looks < SLICE_LOOKS {
            reads(needs.items, &mut read);
            looks += read.len();
            needs.ids.extend(read.drain(..).filter(|&id| self.is_old(store.get(id)) && seen.insert(id)));
            needs.readers.resize(needs.ids.len(), needs.items);
            needs.items += 1;
        }
        needs
    }

    /// Migrates a slice of `needs`, and returns how many of the first items may now be called with.
    pub fn meet(
        &mut self,
        needs: &Needs,
        store: &mut Store,
        guest: &mut dyn Guest,
        cx: &mut Context,
    ) -> Result<usize, Fault> {
        let done = self.migrate(&needs.ids, store, guest, cx)?;
        Ok(needs.readers.get(done).copied().unwrap_or(needs.items))
    }

    /// The next old entries on disk, once none is left in memory. The caller brings them in for [`Self::sweep_from`].
    pub fn next_shelved(&self, store: &mut Store) -> Result<Vec<Entry>, Fault> {
        if store.versions_in_memory().any(|version| self.declared.migrates_versions.contains(&version)) {
            return Ok(Vec::new());
        }
        Ok(store.sweep_shelved(Sweep::Migration, SHELVED_LOOKS, SLICE_FETCHES, |entry| self.is_old(entry))?.0)
    }

    /// Has the sweep go on at the first of the entries that have just come from disk.
    pub fn sweep_from(&mut self, fetched: impl Iterator<Item = EntryId>) {
        self.cursor = fetched.min().unwrap_or(self.cursor);
    }

    /// Migrates the next slice of the entries in memory. An old entry that has expired at `now` is not
    /// worth it, and is returned for the caller to remove.
    pub fn sweep(
        &mut self,
        now: i64,
        store: &mut Store,
        guest: &mut dyn Guest,
        cx: &mut Context,
    ) -> Result<Vec<EntryId>, Fault> {
        let start = cx.clock.elapsed();
        let (mut old, mut expired, mut unseen) = (Vec::new(), Vec::new(), None);
        for (looks, (id, entry)) in store.iter_from(self.cursor).enumerate() {
            if old.len() == self.slice_values() || expired.len() == MAX_CALL_VALUES || looks == SLICE_LOOKS {
                unseen = Some(id);
                break;
            }
            if self.is_old(entry) {
                (if entry.is_expired(now) { &mut expired } else { &mut old }).push(id);
            }
        }
        let done = self.migrate(&old, store, guest, cx)?;
        self.cursor = old.get(done).copied().or(unseen).unwrap_or(0);
        // It rests as long as it worked, which leaves rows at least half of the time.
        let took = cx.clock.elapsed().saturating_sub(start);
        self.next_sweep = cx.clock.now_micros().saturating_add(took.as_micros() as i64);
        Ok(expired)
    }

    /// Works on `ids` for one slice, and returns how many of the first need no more. Some may have
    /// been removed or written since they were listed.
    pub fn migrate(
        &mut self,
        ids: &[EntryId],
        store: &mut Store,
        guest: &mut dyn Guest,
        cx: &mut Context,
    ) -> Result<usize, Fault> {
        let ids = &ids[..ids.len().min(self.slice_values())];
        let (start, mut took, mut done, mut migrated) = (cx.clock.elapsed(), Duration::ZERO, 0, 0);
        loop {
            done += ids[done..].iter().take_while(|&&id| !store.is_live(id) || !self.is_old(store.get(id))).count();
            if done == ids.len() || took >= SLICE_TIME {
                break;
            }
            migrated += self.call(&ids[done..], store, guest, cx)?;
            took = cx.clock.elapsed().saturating_sub(start);
        }
        self.slicer.record(migrated, took);
        Ok(done)
    }

    /// Calls the guest on the first of `ids` and others of its version. Returns how many it migrated.
    fn call(
        &mut self,
        ids: &[EntryId],
        store: &mut Store,
        guest: &mut dyn Guest,
        cx: &mut Context,
    ) -> Result<usize, Fault> {
        let version = store.get(ids[0]).value().version;
        let narrowed = Narrowing::attempt(
            self,
            |own| &mut own.narrowing,
            ids.len(),
            |own, limit| {
                let is_alike = |&id: &EntryId| store.is_live(id) && store.get(id).value().version == version;
                let ids: Vec<EntryId> = ids[..limit].iter().copied().filter(is_alike).collect();
                let values = call_values(ids.iter().map(|&id| store.get(id).value().bytes), own.header_bytes)?;
                let count = values.iter().len();
                cx.lap(Phase::State);
                let result = guest.migrate(own.state, version, &values).map_err(without_limits_blame);
                cx.lap_call(guest.take_guest_time());
                // A value that fails ends the job, so none is ever set aside.
                if let Err(CallError::Failed(failure)) = &result
                    && let Some(row) = failure.row.or((count == 1).then_some(0))
                {
                    return Err(own.fault(store.get(ids[row]), failure, cx));
                }
                Ok(Some((
                    count,
                    result.map(|migrated| own.write(ids.into_iter().zip(migrated.iter().flatten()), store)),
                )))
            },
        )?;
        Ok(if let Narrowed::Took(count) = narrowed { count } else { 0 })
    }

    fn write<'a>(&self, migrated: impl Iterator<Item = (EntryId, &'a [u8])>, store: &mut Store) {
        let mut joined = Vec::new();
        for (id, mut bytes) in migrated {
            let old = store.get(id).value();
            if self.header_bytes > 0 {
                joined.clear();
                joined.extend(old.bytes.iter().take(self.header_bytes).chain(bytes));
                bytes = &joined;
            }
            store.update(id, Value { bytes, version: self.declared.version, expires: old.expires });
        }
    }

    #[cold]
    fn fault(&self, entry: &Entry, failure: &Failure, cx: &Context) -> Fault {
        let StateManifest { name, version, kind, .. } = &self.declared;
        let details = if cx.is_sensitive() {
            "; the details are withheld because the job is sensitive".into()
        } else {
            let place = name_entry(*kind, &cx.step.key_fields(), entry.key(), entry.subkey());
            format!(" at {place}: {}", failure.message)
        };
        Fault::lasting(format!(
            "migrating state `{name}` from version {} to {version} failed ({}){details}\n\
             Nothing is lost. Mend the module's migration, and run the job again.",
            entry.value().version,
            failure.kind.name(),
        ))
    }
}

fn has_old_entries(store: &Store, declared: &StateManifest) -> bool {
    store.versions().any(|(version, _)| declared.migrates_versions.contains(&version))
}
