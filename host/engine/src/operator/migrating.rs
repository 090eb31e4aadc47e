//! Keeps entries of an old layout from a guest operator.
//!
//! Values and small maps are migrated before a call. Nobody knows what a call will read of a large
//! map, so it is interrupted if it meets an old entry, and made again once that has been migrated.

use std::cell::RefCell;

use wasmill_plan::{Manifest, Ttl};
use wasmill_state::{EntryId, Maps};

use super::Context;
use super::state::{Access, Declared, GuestState, Held, WRITER_BYTES};
use crate::fault::Fault;
use crate::guest::Guest;
use crate::migration::{Migration, Needs};

/// A map with more entries than this is not migrated whole before a call.
const SMALL_MAP_ENTRIES: usize = 128;

/// What a state has while it holds entries to migrate.
pub(super) struct Migrating {
    pub migration: Box<Migration>,
    /// The old entries that an interrupted call met.
    pub missed: RefCell<Vec<EntryId>>,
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
            missed.drain(..migration.migrate(missed, held.store_mut(), guest, cx)?);
            if !missed.is_empty() {
                return Ok(0);
            }
            let needs = needs(migration, held, *ttl, access, ready);
            ready = migration.meet(&needs, held.store_mut(), guest, cx)?;
        }
        Ok(ready)
    }

    /// Whether the call just made met an old entry. If so, nothing of it counts.
    #[inline]
    pub fn is_interrupted(&self) -> bool {
        self.declared.iter().flat_map(|state| &state.migrating).any(|migrating| !migrating.missed.borrow().is_empty())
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
                slot = usize::MAX;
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
