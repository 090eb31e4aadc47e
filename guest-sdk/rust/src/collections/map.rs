//! The typed ordered map.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use super::key::{MapKey, key_bytes};
use super::overlay::{Overlay, Place};
use super::walk::{Bounds, Walk, successor};
use crate::call::Call;
use crate::state::{from_bytes, unreadable};
use crate::{Context, Operator, Result, State};

/// An ordered map in the host, under the current row's key or, if broadcast, shared by all keys.
///
/// Only the entries that are used cross the boundary. Reads see every earlier write.
pub struct Map<K, V> {
    state: u32,
    is_broadcast: bool,
    entries: PhantomData<fn() -> (K, V)>,
}

impl<K: MapKey, V: State> Map<K, V> {
    pub(crate) fn new(state: u32, is_broadcast: bool) -> Self {
        Self { state, is_broadcast, entries: PhantomData }
    }

    fn place(&self, call: &Call<'_>, row: usize) -> Result<Place> {
        Ok(Place { state: self.state, slot: if self.is_broadcast { 0 } else { call.slot(row)? } })
    }

    pub(super) fn place_to_write<O: Operator>(&self, cx: &Context<'_, O>) -> Result<Place> {
        if self.is_broadcast && !cx.call.is_broadcast {
            return Err("only a row of a broadcast input may change broadcast state".into());
        }
        self.place(cx.call, cx.row)
    }

    /// The value under `key`.
    pub fn get<O: Operator, Q: MapKey + ?Sized>(&self, cx: &mut Context<'_, O>, key: &Q) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        let place = self.place(cx.call, cx.row)?;
        cx.pending.maps.get(cx.call.stored, place, key_bytes(key)).map(from_bytes).transpose()
    }

    /// From [`Operator::look_ahead`]: says that the row will `get` this key.
    pub fn prefetch<Q: MapKey + ?Sized>(&self, lookups: &mut Lookups<'_>, key: &Q)
    where
        K: Borrow<Q>,
    {
        // A row without a key fails when it reads, where the failure can be its own.
        if let Ok(place) = self.place(lookups.call, lookups.rows_seen - 1) {
            lookups.wanted.entry(place.state).or_default().insert((place.slot, key_bytes(key)));
        }
    }

    /// Stores `value` under `key`.
    pub fn insert<O: Operator, Q: MapKey + ?Sized>(&self, cx: &mut Context<'_, O>, key: &Q, value: &V) -> Result
    where
        K: Borrow<Q>,
    {
        self.write(cx, key, Some(value))
    }

    /// Removes the entry under `key`, if there is one.
    pub fn remove<O: Operator, Q: MapKey + ?Sized>(&self, cx: &mut Context<'_, O>, key: &Q) -> Result
    where
        K: Borrow<Q>,
    {
        self.write(cx, key, None)
    }

    fn write<O: Operator>(&self, cx: &mut Context<'_, O>, key: &(impl MapKey + ?Sized), value: Option<&V>) -> Result {
        let place = self.place_to_write(cx)?;
        cx.pending.maps.write(place, key, value);
        Ok(())
    }

    /// Removes every entry.
    pub fn clear<O: Operator>(&self, cx: &mut Context<'_, O>) -> Result {
        let place = self.place_to_write(cx)?;
        cx.pending.maps.clear(place);
        Ok(())
    }

    /// The entries whose keys are in `range`, least first.
    pub fn range(&self, range: impl RangeBounds<K>) -> Cursor<K, V> {
        let start = match range.start_bound() {
            Bound::Included(key) => key_bytes(key),
            Bound::Excluded(key) => successor(key_bytes(key)),
            Bound::Unbounded => Vec::new(),
        };
        let end = match range.end_bound() {
            Bound::Included(key) => Some(successor(key_bytes(key))),
            Bound::Excluded(key) => Some(key_bytes(key)),
            Bound::Unbounded => None,
        };
        Cursor {
            map: Self::new(self.state, self.is_broadcast),
            bounds: Bounds { start, end, reverse: false },
            walk: None,
        }
    }
}

/// Steps through a range of a [`Map`], fetching pages as it goes.
///
/// It does not hold the context, so the operator may emit and change the map between steps. Use it
/// only during the row or timer that made it.
#[must_use]
pub struct Cursor<K, V> {
    map: Map<K, V>,
    bounds: Bounds,
    walk: Option<Walk>,
}

impl<K: MapKey, V: State> Cursor<K, V> {
    /// Starts over from the greatest key, going down.
    pub fn reversed(self) -> Self {
        Self { bounds: Bounds { reverse: true, ..self.bounds }, walk: None, ..self }
    }

    /// The next entry.
    pub fn next<O: Operator>(&mut self, cx: &mut Context<'_, O>) -> Result<Option<(K, V)>> {
        let place = self.map.place(cx.call, cx.row)?;
        let (maps, stored) = (&mut cx.pending.maps, cx.call.stored);
        let walk = self.walk.get_or_insert_with(|| Walk::new(place, &self.bounds, maps, stored));
        let entry = walk.next(&self.bounds, maps, stored, |key, value| {
            let mut rest = key;
            match K::decode_key(&mut rest) {
                Some(key) if rest.is_empty() => Ok((key, from_bytes(value)?)),
                _ => Err(unreadable(key.len(), std::any::type_name::<K>())),
            }
        });
        entry.transpose()
    }

    /// All the remaining entries.
    pub fn collect<O: Operator>(mut self, cx: &mut Context<'_, O>) -> Result<Vec<(K, V)>> {
        std::iter::from_fn(|| self.next(cx).transpose()).collect()
    }

    /// Removes all the remaining entries.
    pub fn remove_all<O: Operator>(mut self, cx: &mut Context<'_, O>) -> Result {
        while let Some((key, _)) = self.next(cx)? {
            self.map.remove(cx, &key)?;
        }
        Ok(())
    }
}

/// The map entries that a batch is about to read. See [`Operator::look_ahead`].
pub struct Lookups<'a> {
    call: &'a Call<'a>,
    rows_seen: usize,
    /// For each state, slots and keys.
    wanted: BTreeMap<u32, BTreeSet<(u32, Vec<u8>)>>,
    stopped: bool,
}

impl<'a> Lookups<'a> {
    #[inline]
    pub(crate) fn new(call: &'a Call<'a>) -> Self {
        Self { call, rows_seen: 0, wanted: BTreeMap::new(), stopped: false }
    }

    /// Skips the batch's other rows, which are all of the same input.
    #[inline]
    pub fn stop(&mut self) {
        self.stopped = true;
    }

    #[inline]
    pub(crate) fn next_row(&mut self) -> Option<usize> {
        self.rows_seen += 1;
        (!self.stopped && self.rows_seen <= self.call.count).then_some(self.rows_seen - 1)
    }

    pub(crate) fn fetch(self, overlay: &mut Overlay) {
        for (state, wanted) in self.wanted {
            overlay.fetch(self.call.stored, state, wanted.into_iter().collect());
        }
    }
}
