//! One state's writes in the order that they were made, already in the columns that the host takes.

use super::MapKey;
use crate::bindings::wire::MapWrites;
use crate::builder::ColumnBuilder;
use crate::{ColumnType, State};

/// A key with its value, or without one if it is deleted.
pub(super) type Entry<'a> = (&'a [u8], Option<&'a [u8]>);

/// The end of a slot's chain of writes.
pub(super) const NO_WRITE: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Log {
    slots: Vec<[u8; 4]>,
    keys: ColumnBuilder,
    values: ColumnBuilder,
    links: Vec<Link>,
}

#[derive(Clone, Copy)]
struct Link {
    /// The slot's write before this one.
    earlier: u32,
    /// How many the slot has with this one.
    count: u8,
    has_value: bool,
}

impl Log {
    /// Adds a write after `earlier`, and returns its row.
    #[inline]
    pub fn push(&mut self, slot: u32, earlier: u32, key: &(impl MapKey + ?Sized), value: Option<&impl State>) -> u32 {
        let row = self.slots.len();
        self.slots.push(slot.to_le_bytes());
        self.keys.append_with(row, |data| key.encode_key(data));
        match value {
            Some(value) => self.values.append_with(row, |data| value.encode(data)),
            None => self.values.set_null(row, ColumnType::Bytes),
        }
        self.links.push(Link { earlier, count: self.count(earlier) + 1, has_value: value.is_some() });
        row as u32
    }

    /// The length of the chain that ends at `last`.
    #[inline]
    pub fn count(&self, last: u32) -> u8 {
        self.links.get(last as usize).map_or(0, |link| link.count)
    }

    #[inline]
    pub fn key(&self, row: u32) -> &[u8] {
        self.keys.bytes(row as usize)
    }

    #[inline]
    pub fn entry(&self, row: u32) -> Entry<'_> {
        (self.key(row), self.links[row as usize].has_value.then(|| self.values.bytes(row as usize)))
    }

    /// The rows of the chain that ends at `last`, newest first.
    #[inline]
    pub fn chain(&self, mut last: u32) -> impl Iterator<Item = u32> {
        std::iter::from_fn(move || {
            let earlier = self.links.get(last as usize)?.earlier;
            Some(std::mem::replace(&mut last, earlier))
        })
    }

    /// Adds a write that is in no chain, after which none is read. Without a key it clears the map.
    pub fn push_last(&mut self, slot: u32, key: Option<&[u8]>, value: Option<&[u8]>) {
        let row = self.slots.len();
        self.slots.push(slot.to_le_bytes());
        for (column, bytes) in [(&mut self.keys, key), (&mut self.values, value)] {
            match bytes {
                Some(bytes) => column.append(row, bytes),
                None => column.set_null(row, ColumnType::Bytes),
            }
        }
    }

    pub fn finish(self, state: u32) -> Option<MapWrites> {
        let count = self.slots.len();
        let [keys, values] = [self.keys, self.values].map(|column| column.finish(ColumnType::Bytes, count));
        (count > 0).then(|| MapWrites { state, slots: self.slots.into_flattened(), keys, values })
    }
}
