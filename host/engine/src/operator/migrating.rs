//! Keeps entries of an old layout from a guest operator.
//!
//! Values and small maps are migrated before a call. Nobody knows what a call will read of a large
//! map, so it is interrupted if it meets an old entry, and made again once that has been migrated.

use std::cell::RefCell;

use wasmill_api::Fault;
use wasmill_api::guest::Guest;
use wasmill_checkpoint::WRITER_BYTES;
use wasmill_plan::{Manifest, Ttl};
use wasmill_state::{EntryId, Maps, Small};

use super::expiry::{Access, NO_SLOT};
use super::state::{Declared, GuestState, Held};
use crate::context::Context;
use crate::migration::{Migration, Needs, SLICE_FETCHES};

/// A map with more entries than this is not migrated whole before a call.
const SMALL_MAP_ENTRIES: usize = 128;

/// What a state has while it holds entries to migrate.
pub(super) struct Migrating {
    pub migration: Box<Migration>,
    /// The keys and subkeys of the old entries that an interrupted call met.
    pub missed: RefCell<Vec<(Small, Small)>>,
}

impl GuestState {
    /// Works out what `manifest` has to migrate, from the stores' counts by version.
    pub fn plan_migration(&mut self, manifest: &Manifest) {
        for (index, (state, declared)) in self.declared.iter_mut().zip(&manifest.states).enumerate() {
            let header_bytes = if matches!(state.held, Held::Broadcast(_)) { WRITER_BYTES } else { 0 };
            let migration = Migration::of(state.held.store(), index, declared, header_bytes);
            state.migrating = migration.map(|migration| Migrating { migration, missed: RefCell::default() });
        }
        self.call_limit = usize::MAX;
    }

    #[inline]
    pub fn is_migrating(&self) -> bool {
        self.declared.iter().any(|state| state.migrating.is_some())
    }

    /// Migrates a slice of what a call will read, and returns how many of its first slots are ready.
    /// A call without keys counts as one slot.
    pub fn migrate_for(
        &mut self,
        access: &Access<'_>,
        guest: &mut dyn Guest,
        cx: &mut Context,
    ) -> Result<usize, Fault> {
        let mut ready = access.keys.len().max(1);
        for Declared { held, ttl, migrating, .. } in &mut self.declared {
            let Some(Migrating { migration, missed }) = migrating.as_mut().filter(|_| ready > 0) else { continue };
            let missed = missed.get_mut();
            if let Held::Map(maps) | Held::Broadcast(maps) = held {
                migrate_missed(migration, missed, maps, guest, cx)?;
            }
            if !missed.is_empty() {
                return Ok(0);
            }
            ready = fetch(held, access, ready)?;
            let needs = needs(migration, held, *ttl, access, ready);
            ready = migration.meet(&needs, held.store_mut(), guest, cx)?;
        }
        Ok(ready)
    }

    /// Whether the call just made met an old entry or a failing disk. If so, nothing of it counts.
    #[inline]
    pub fn is_interrupted(&self) -> bool {
        let mut migrating = self.declared.iter().flat_map(|state| &state.migrating);
        self.read_failure.get().is_some() || migrating.any(|migrating| !migrating.missed.borrow().is_empty())
    }

    /// Sizes the next call after one on `count` rows or timers. Small calls let output flow while
    /// most rows still meet an old entry.
    #[inline]
    pub fn note_call(&mut self, count: usize) {
        self.call_limit = if self.is_interrupted() { count.div_ceil(4) } else { self.call_limit.saturating_mul(2) };
    }

    /// When the sweep next has something to do.
    pub fn next_migration_sweep(&self) -> Option<i64> {
        Some(self.declared.iter().find_map(|state| state.migrating.as_ref())?.migration.next_sweep())
    }

    /// Sweeps a slice of the first state that is not yet migrated. No timer may be due, as one could
    /// read what has expired since.
    pub fn migrate_if_due(&mut self, guest: &mut dyn Guest, cx: &mut Context) -> Result<(), Fault> {
        let state = self.declared.iter_mut().find(|state| state.migrating.is_some());
        let Some(Declared { held, ttl, migrating, .. }) = state else { return Ok(()) };
        if let Some(Migrating { migration, .. }) = migrating
            && cx.clocks.now >= migration.next_sweep()
        {
            let now = ttl.map_or(i64::MIN, |ttl| cx.clocks.of(ttl.domain));
            let shelved = migration.next_shelved(held.store_mut())?.into_iter();
            migration.sweep_from(shelved.filter_map(|entry| match held {
                Held::Value(table, _) => table.admit(entry),
                Held::Map(maps) | Held::Broadcast(maps) => maps.admit(entry),
            }));
            let expired = migration.sweep(now, held.store_mut(), guest, cx)?;
            match held {
                Held::Value(table, _) => expired.into_iter().for_each(|id| drop(table.remove(id))),
                Held::Map(maps) | Held::Broadcast(maps) => maps.remove_all(expired),
            }
        }
        migrating.take_if(|migrating| migrating.migration.is_done(held.store()));
        Ok(())
    }
}

/// Migrates a slice of `missed`, and takes it off the list.
fn migrate_missed(
    migration: &mut Migration,
    missed: &mut Vec<(Small, Small)>,
    maps: &mut Maps,
    guest: &mut dyn Guest,
    cx: &mut Context,
) -> Result<(), Fault> {
    let slice = missed.iter().take(migration.slice_values());
    // An entry that has gone needs nothing, like an id that is not live.
    let ids = slice.map(|(key, subkey)| maps.fetch(key, subkey).map(|id| id.unwrap_or(EntryId::MAX)));
    let ids: Vec<EntryId> = ids.collect::<Result<_, _>>()?;
    missed.drain(..migration.migrate(&ids, maps.store_mut(), guest, cx)?);
    Ok(())
}

/// Brings into memory what [`needs`] looks at, and returns for how many of the first `slots`.
fn fetch(held: &mut Held, access: &Access<'_>, slots: usize) -> Result<usize, Fault> {
    if !held.store().has_shelved() {
        return Ok(slots);
    }
    let slots = slots.min(SLICE_FETCHES);
    for (key, &hash) in access.keys.iter().zip(access.keys.hashes()).take(slots) {
        match held {
            Held::Value(table, _) => drop(table.fetch(hash, key, &[])?),
            Held::Map(maps) | Held::Broadcast(maps) => maps.fetch_first(key, SMALL_MAP_ENTRIES + 1)?,
        }
    }
    Ok(slots)
}

fn needs(migration: &Migration, held: &Held, ttl: Option<Ttl>, access: &Access<'_>, slots: usize) -> Needs {
    let (store, keys) = (held.store(), access.keys);
    let small_map = |maps: &Maps, key: &[u8], read: &mut Vec<EntryId>| {
        if maps.len_of(key) <= SMALL_MAP_ENTRIES {
            read.extend(maps.ids(key, &[], None));
        }
    };
    migration.needs(store, slots, |mut slot, read| {
        match held {
            Held::Broadcast(maps) if slot == 0 => {
                small_map(maps, &[], read);
                slot = NO_SLOT;
            }
            Held::Value(table, _) if slot < keys.len() => {
                table.prefetch_ahead(keys.hashes(), slot);
                read.extend(table.find(keys.hashes()[slot], keys.get(slot), &[]));
            }
            Held::Map(maps) if slot < keys.len() => small_map(maps, keys.get(slot), read),
            _ => {}
        }
        read.retain(|&id| !store.get(id).is_expired(access.read_time(ttl, slot)));
    })
}
