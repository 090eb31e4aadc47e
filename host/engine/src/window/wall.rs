//! Processing time that never goes back, though the wall clock may.

use wasmill_api::Fault;
use wasmill_state::{EntryId, Scope, Store, Value, hash_key};

use super::state::{at, stored_time};

/// The greatest reading of the wall clock so far.
pub(super) struct Wall {
    now: i64,
    /// For each key group, the time of its last firing, under any one of its keys. So a restore
    /// on a machine whose clock is behind reopens no window.
    store: Store,
    /// Indexed by key group, from the first that is owned.
    entries: Vec<Option<EntryId>>,
}

impl Wall {
    pub fn new(scope: Scope) -> Self {
        Self { now: i64::MIN, store: Store::new("window:clock", scope), entries: Vec::new() }
    }

    /// Takes a reading, and returns the time for rows that arrive now.
    pub fn read(&mut self, now: i64) -> i64 {
        self.now = self.now.max(now);
        self.now
    }

    /// The latest time that no row can have any more.
    pub fn watermark(&self) -> i64 {
        self.now.saturating_sub(1)
    }

    /// Notes that a window of `key` has fired.
    pub fn record(&mut self, key: &[u8]) {
        let now = self.now.to_le_bytes();
        match at(&mut self.entries, group_index(self.store.scope(), key)) {
            Some(id) => self.store.update(*id, Value::plain(&now)),
            place => *place = Some(self.store.insert(key, &[], Value::plain(&now))),
        }
    }

    pub fn store_mut(&mut self) -> &mut Store {
        &mut self.store
    }

    pub fn reindex(&mut self) -> Result<(), Fault> {
        for (id, entry) in self.store.iter() {
            self.now = self.now.max(stored_time(entry.value().bytes)?);
            *at(&mut self.entries, group_index(self.store.scope(), entry.key())) = Some(id);
        }
        Ok(())
    }
}

fn group_index(scope: &Scope, key: &[u8]) -> u32 {
    scope.groups.group(hash_key(key)) - scope.owned.start
}
