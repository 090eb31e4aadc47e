//! The ids of one map that has several entries, in the order of their subkeys.

use std::cmp::Ordering;

use crate::ordered::{Items, Ordered, Position};
use crate::small::{compare, head_of};
use crate::store::{EntryId, Store};

const FEW: usize = 7;

#[derive(Debug)]
pub(super) enum List {
    Few { len: u8, ids: [EntryId; FEW] },
    Many(Box<Ordered<Mark>>),
}

/// An id, with the first 12 bytes of its subkey.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    head: u64,
    next: u32,
    id: EntryId,
}

impl Mark {
    #[inline]
    fn new(subkey: &[u8], id: EntryId) -> Self {
        Self { head: head_of(subkey), next: (head_of(subkey.get(8..).unwrap_or_default()) >> 32) as u32, id }
    }
}

#[inline]
fn search_few(ids: &[EntryId], subkey: &[u8], store: &Store) -> Result<usize, usize> {
    ids.binary_search_by(|&id| compare(store.get(id).subkey(), subkey))
}

#[inline]
fn search_many(marks: &Ordered<Mark>, subkey: &[u8], store: &Store) -> Result<Position, Position> {
    let wanted = Mark::new(subkey, 0);
    marks.search(|mark| match (mark.head, mark.next).cmp(&(wanted.head, wanted.next)) {
        Ordering::Equal => compare(store.get(mark.id).subkey(), subkey),
        other => other,
    })
}

impl List {
    pub fn of(id: EntryId) -> Self {
        Self::Few { len: 1, ids: [id; FEW] }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Few { len, .. } => usize::from(*len),
            Self::Many(marks) => marks.len(),
        }
    }

    /// The ids, unless they are many.
    #[inline]
    pub fn few(&self) -> &[EntryId] {
        if let Self::Few { len, ids } = self { &ids[..usize::from(*len)] } else { &[] }
    }

    #[inline]
    pub fn first(&self) -> EntryId {
        match self {
            Self::Few { ids, .. } => ids[0],
            Self::Many(marks) => marks.first().expect("no list is empty").id,
        }
    }

    #[inline]
    pub fn find(&self, subkey: &[u8], store: &Store) -> Option<EntryId> {
        match self {
            Self::Few { ids, .. } => search_few(self.few(), subkey, store).ok().map(|at| ids[at]),
            Self::Many(marks) => search_many(marks, subkey, store).ok().map(|at| marks.get(at).id),
        }
    }

    /// The id for a subkey, and whether `add` has just made it.
    #[inline]
    pub fn find_or_add(
        &mut self,
        subkey: &[u8],
        store: &mut Store,
        add: impl FnOnce(&mut Store) -> EntryId,
    ) -> (EntryId, bool) {
        if self.few().len() == FEW {
            *self = Self::Many(Box::new(self.few().iter().map(|&id| Mark::new(store.get(id).subkey(), id)).collect()));
        }
        match self {
            Self::Few { len, ids } => match search_few(&ids[..usize::from(*len)], subkey, store) {
                Ok(at) => (ids[at], false),
                Err(at) => {
                    ids.copy_within(at..FEW - 1, at + 1);
                    (ids[at], *len) = (add(store), *len + 1);
                    (ids[at], true)
                }
            },
            Self::Many(marks) => match search_many(marks, subkey, store) {
                Ok(at) => (marks.get(at).id, false),
                Err(at) => {
                    let id = add(store);
                    marks.insert(at, Mark::new(subkey, id));
                    (id, true)
                }
            },
        }
    }

    #[inline]
    pub fn remove(&mut self, subkey: &[u8], store: &Store) -> Option<EntryId> {
        match self {
            Self::Few { len, ids } => {
                let at = search_few(&ids[..usize::from(*len)], subkey, store).ok()?;
                let id = ids[at];
                ids.copy_within(at + 1.., at);
                *len -= 1;
                Some(id)
            }
            Self::Many(marks) => {
                let at = search_many(marks, subkey, store).ok()?;
                let id = marks.get(at).id;
                marks.remove(at);
                Some(id)
            }
        }
    }

    /// The ids from `start` up to but not including `end`.
    #[inline]
    pub fn range(&self, start: &[u8], end: Option<&[u8]>, store: &Store) -> Ids<'_> {
        match self {
            Self::Few { .. } => {
                let place = |subkey| search_few(self.few(), subkey, store).unwrap_or_else(|at| at);
                let start = if start.is_empty() { 0 } else { place(start) };
                Ids::Few(self.few().get(start..end.map_or(self.len(), place)).unwrap_or_default().iter())
            }
            Self::Many(marks) => {
                let place = |subkey| search_many(marks, subkey, store).unwrap_or_else(|at| at);
                Ids::Many(marks.range(place(start), end.map_or(marks.end(), place)))
            }
        }
    }
}

pub(super) enum Ids<'a> {
    One(Option<EntryId>),
    Few(std::slice::Iter<'a, EntryId>),
    Many(Items<'a, Mark>),
}

impl Iterator for Ids<'_> {
    type Item = EntryId;

    #[inline]
    fn next(&mut self) -> Option<EntryId> {
        match self {
            Self::One(id) => id.take(),
            Self::Few(ids) => ids.next().copied(),
            Self::Many(marks) => marks.next().map(|mark| mark.id),
        }
    }
}

impl DoubleEndedIterator for Ids<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<EntryId> {
        match self {
            Self::One(id) => id.take(),
            Self::Few(ids) => ids.next_back().copied(),
            Self::Many(marks) => marks.next_back().map(|mark| mark.id),
        }
    }
}
