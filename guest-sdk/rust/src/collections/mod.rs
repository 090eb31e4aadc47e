//! Collections too large to travel with a batch, built on the host's ordered map.

mod key;
mod log;
mod map;
mod overlay;
mod pages;
mod walk;

use std::borrow::Borrow;
use std::ops::RangeBounds;

pub use key::MapKey;
pub use map::{Cursor, Lookups, Map};
pub(crate) use overlay::{Overlay, Stored};

use crate::{Context, Operator, Result, State};

/// An ordered set under each key: a [`Map`] with empty values.
pub struct Set<K>(pub(crate) Map<K, ()>);

impl<K: MapKey> Set<K> {
    /// Whether it holds `item`.
    pub fn contains<O: Operator, Q: MapKey + ?Sized>(&self, cx: &mut Context<'_, O>, item: &Q) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        Ok(self.0.get(cx, item)?.is_some())
    }

    /// From [`Operator::look_ahead`]: says that the row will ask for `item`.
    pub fn prefetch<Q: MapKey + ?Sized>(&self, lookups: &mut Lookups<'_>, item: &Q)
    where
        K: Borrow<Q>,
    {
        self.0.prefetch(lookups, item);
    }

    /// Adds `item`.
    pub fn insert<O: Operator, Q: MapKey + ?Sized>(&self, cx: &mut Context<'_, O>, item: &Q) -> Result
    where
        K: Borrow<Q>,
    {
        self.0.insert(cx, item, &())
    }

    /// Removes `item`, if it is there.
    pub fn remove<O: Operator, Q: MapKey + ?Sized>(&self, cx: &mut Context<'_, O>, item: &Q) -> Result
    where
        K: Borrow<Q>,
    {
        self.0.remove(cx, item)
    }

    /// Removes every item.
    pub fn clear<O: Operator>(&self, cx: &mut Context<'_, O>) -> Result {
        self.0.clear(cx)
    }

    /// The items in `range`, least first, each paired with `()`.
    pub fn range(&self, range: impl RangeBounds<K>) -> Cursor<K, ()> {
        self.0.range(range)
    }
}

/// A list under each key: a [`Map`] from rising positions to items.
pub struct List<V>(pub(crate) Map<u64, V>);

impl<V: State> List<V> {
    /// Adds an item at the end.
    pub fn push<O: Operator>(&self, cx: &mut Context<'_, O>, item: &V) -> Result {
        // Only pushes store items, so if this call stored one, it is the last and the host need not be asked.
        let place = self.0.place_to_write(cx)?;
        let last = match cx.pending.maps.last_stored(place) {
            Some(mut position) => u64::decode_key(&mut position),
            None => self.items().reversed().next(cx)?.map(|(position, _)| position),
        };
        self.0.insert(cx, &last.map_or(0, |position| position + 1), item)
    }

    /// Removes and gives the first item.
    pub fn pop_front<O: Operator>(&self, cx: &mut Context<'_, O>) -> Result<Option<V>> {
        let Some((position, item)) = self.items().next(cx)? else { return Ok(None) };
        self.0.remove(cx, &position)?;
        Ok(Some(item))
    }

    /// Removes every item.
    pub fn clear<O: Operator>(&self, cx: &mut Context<'_, O>) -> Result {
        self.0.clear(cx)
    }

    /// The items in order, each after its position. Positions rise, but need not start at 0.
    pub fn items(&self) -> Cursor<u64, V> {
        self.0.range(..)
    }
}
