//! Finds the entries in memory of each key's map. A map of one entry takes only its bucket.

use super::list::{Ids, List};
use crate::hasher::KeyHasher;
use crate::index::{Index, NO_ENTRY, PREFETCH_FROM_ENTRIES, PREFETCH_RUN};
use crate::prefetch::prefetch;
use crate::small::same_bytes;
use crate::store::{EntryId, Store};

/// The id of a map's only entry, or with this bit the number of its list.
type Handle = u32;
const LIST: Handle = 1 << 31;

#[derive(Debug)]
pub(super) struct Directory {
    index: Index,
    hasher: KeyHasher,
    lists: Vec<List>,
    free_lists: Vec<Handle>,
}

impl Directory {
    pub fn new(hasher: KeyHasher) -> Self {
        Self { index: Index::with_room(0), hasher, lists: Vec::new(), free_lists: Vec::new() }
    }

    /// What its lists take, apart from what grows with their entries.
    pub fn memory_bytes(&self) -> u64 {
        ((self.lists.len() - self.free_lists.len()) * size_of::<List>()) as u64
    }

    #[inline]
    fn list(&self, handle: Handle) -> Option<&List> {
        self.lists.get(handle.checked_sub(LIST)? as usize)
    }

    /// The hash that the other methods take.
    #[inline(always)]
    pub fn hash(&self, key: &[u8]) -> u64 {
        self.hasher.hash(key, &[])
    }

    #[inline]
    fn handle(&self, hash: u64, key: &[u8], store: &Store) -> Option<Handle> {
        self.index.find(hash, |handle| same_bytes(store.get(self.list(handle).map_or(handle, List::first)).key(), key))
    }

    /// Requests the memory of the small maps of at most [`PREFETCH_RUN`] keys.
    pub fn prefetch(&self, hashes: &[u64], store: &Store) {
        if store.len_in_memory() < PREFETCH_FROM_ENTRIES {
            return;
        }
        let (mut handles, mut ids) = ([NO_ENTRY; PREFETCH_RUN], Vec::with_capacity(2 * PREFETCH_RUN));
        self.index.guess_all(hashes, &mut handles, true);
        let found = handles[..hashes.len()].iter().copied().filter(|&handle| handle != NO_ENTRY);
        found.clone().for_each(|handle| self.list(handle).map_or_else(|| ids.push(handle), prefetch));
        found.filter_map(|handle| self.list(handle)).for_each(|list| ids.extend_from_slice(list.few()));
        store.prefetch_all(&ids);
    }

    #[inline]
    pub fn find(&self, key: &[u8], subkey: &[u8], store: &Store) -> Option<EntryId> {
        let handle = self.handle(self.hash(key), key, store)?;
        match self.list(handle) {
            Some(list) => list.find(subkey, store),
            None => same_bytes(store.get(handle).subkey(), subkey).then_some(handle),
        }
    }

    /// How many entries a key has in all, and the ids of those from `start` up to but not including `end`.
    #[inline]
    pub fn range(&self, hash: u64, key: &[u8], start: &[u8], end: Option<&[u8]>, store: &Store) -> (usize, Ids<'_>) {
        let Some(handle) = self.handle(hash, key, store) else { return (0, Ids::One(None)) };
        if let Some(list) = self.list(handle) {
            return (list.len(), list.range(start, end, store));
        }
        let subkey = store.get(handle).subkey();
        (1, Ids::One(((start.is_empty() || start <= subkey) && end.is_none_or(|end| subkey < end)).then_some(handle)))
    }

    /// The id of an entry, and whether `add` has just made it.
    #[inline]
    pub fn find_or_add(
        &mut self,
        hash: u64,
        key: &[u8],
        subkey: &[u8],
        store: &mut Store,
        add: impl FnOnce(&mut Store) -> EntryId,
    ) -> (EntryId, bool) {
        let handle = match self.handle(hash, key, store) {
            None => {
                let id = add(store);
                self.index.insert(hash, id);
                return (id, true);
            }
            Some(handle @ LIST..) => handle,
            Some(only) if same_bytes(store.get(only).subkey(), subkey) => return (only, false),
            Some(only) => {
                let handle = self.free_lists.pop().unwrap_or(LIST + self.lists.len() as Handle);
                match self.lists.get_mut((handle - LIST) as usize) {
                    Some(free) => *free = List::of(only),
                    None => self.lists.push(List::of(only)),
                }
                self.index.replace(hash, only, Some(handle));
                handle
            }
        };
        self.lists[(handle - LIST) as usize].find_or_add(subkey, store, add)
    }

    /// Forgets an entry, which must stay in the store until then.
    #[inline]
    pub fn remove(&mut self, hash: u64, key: &[u8], subkey: &[u8], store: &Store) -> Option<EntryId> {
        let handle = self.handle(hash, key, store)?;
        let Some(list) = handle.checked_sub(LIST).map(|number| &mut self.lists[number as usize]) else {
            return same_bytes(store.get(handle).subkey(), subkey)
                .then(|| self.index.replace(hash, handle, None))
                .map(|()| handle);
        };
        let id = list.remove(subkey, store)?;
        if list.len() == 1 {
            self.index.replace(hash, handle, Some(std::mem::replace(list, List::of(0)).first()));
            self.free_lists.push(handle);
        }
        Some(id)
    }

    /// Forgets a key's entries, and returns them.
    pub fn clear(&mut self, key: &[u8], store: &Store) -> Vec<EntryId> {
        let hash = self.hash(key);
        let (handle, ids) = (self.handle(hash, key, store), self.range(hash, key, &[], None, store).1.collect());
        handle.inspect(|&handle| self.index.replace(hash, handle, None));
        if let Some(handle @ LIST..) = handle {
            self.lists[(handle - LIST) as usize] = List::of(0);
            self.free_lists.push(handle);
        }
        ids
    }
}
