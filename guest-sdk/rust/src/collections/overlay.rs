//! A call's writes to maps, laid over what the host stored before the call.

use std::collections::BTreeMap;
use std::ops::Range;

use super::entries::{Entries, compare};
use crate::bindings::wire::{Column, MapWrites, Page, Scan, SmallMaps};
use crate::builder::{bytes_column, index_buffer};
use crate::view::{ColumnView, index_at};

/// A call that reads the maps of fewer than one in so many slots does not fetch them all.
const SLOTS_A_CROSSING: usize = 256;

/// The host's maps, as they were when the call began.
pub(crate) trait Stored {
    fn get(&self, state: u32, slots: &[u8], keys: &[Vec<u8>]) -> Column;
    fn range(&self, state: u32, scans: &[Scan]) -> Vec<Page>;

    fn small_maps(&self, _state: u32) -> Option<SmallMaps> {
        None
    }
}

/// One slot's map of one state.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub state: u32,
    pub slot: u32,
}

#[derive(Default)]
pub(crate) struct Layer {
    /// What the host stores is gone.
    pub(super) cleared: bool,
    pub written: Entries,
    /// Answers of the host, so that none is asked for twice.
    fetched: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    /// No entry has a lesser key, so a queue's scans need not pass what has left it.
    pub(super) floor: Vec<u8>,
}

/// One state, in one call.
#[derive(Default)]
pub(super) struct Maps {
    /// By slot, up to the last that was used.
    pub layers: Vec<Layer>,
    pub small: Option<SmallMaps>,
    /// How many reads have crossed one at a time.
    crossings: usize,
}

/// A row of a `bytes` column.
#[inline]
pub(super) fn bytes_at(column: &Column, row: usize) -> &[u8] {
    let offsets = column[1].as_chunks().0;
    &column[2][index_at(offsets, row)..index_at(offsets, row + 1)]
}

/// The first of these rows whose key is not less than `key`.
#[inline]
pub(super) fn lower_bound(keys: &Column, mut rows: Range<usize>, key: &[u8]) -> usize {
    let end = rows.end;
    rows.find(|&row| compare(bytes_at(keys, row), key).is_ge()).unwrap_or(end)
}

pub(crate) struct Overlay {
    states: Vec<Maps>,
    slots: usize,
}

impl Overlay {
    pub fn new(slots: usize) -> Self {
        Self { states: Vec::new(), slots }
    }

    /// The state's maps, with a layer for the slot.
    #[inline]
    pub(super) fn maps(&mut self, Place { state, slot }: Place) -> &mut Maps {
        if self.states.len() <= state as usize {
            self.states.resize_with(state as usize + 1, Maps::default);
        }
        let maps = &mut self.states[state as usize];
        if maps.layers.len() <= slot as usize {
            maps.layers.reserve(self.slots.saturating_sub(maps.layers.len()));
            maps.layers.resize_with(slot as usize + 1, Layer::default);
        }
        maps
    }

    #[inline]
    pub fn layer(&mut self, place: Place) -> &mut Layer {
        &mut self.maps(place).layers[place.slot as usize]
    }

    #[inline]
    pub fn write(&mut self, place: Place, key: Vec<u8>, value: Option<Vec<u8>>) {
        let layer = self.layer(place);
        if value.is_some() && !layer.floor.is_empty() && key < layer.floor {
            layer.floor.clone_from(&key);
        }
        layer.written.insert(key, value);
    }

    pub fn clear(&mut self, place: Place) {
        *self.layer(place) = Layer { cleared: true, ..Layer::default() };
    }

    /// Where a slot's whole map is among the small ones, if it is. They are fetched once that is likely to pay.
    #[inline]
    pub(super) fn small_rows(&mut self, stored: &dyn Stored, place: Place) -> Option<Range<usize>> {
        let worth_from = self.slots / SLOTS_A_CROSSING;
        let (maps, slot) = (self.maps(place), place.slot as usize);
        if maps.crossings == worth_from {
            maps.small = stored.small_maps(place.state);
        }
        maps.crossings = maps.crossings.saturating_add(1);
        let starts = maps.small.as_ref().filter(|small| small.whole.get(slot) == Some(&1))?.starts.as_chunks().0;
        Some(index_at(starts, slot)..index_at(starts, slot + 1))
    }

    pub fn get(&mut self, stored: &dyn Stored, place: Place, key: Vec<u8>) -> Option<&[u8]> {
        let layer = self.layer(place);
        let is_known = layer.cleared || layer.written.get(&key).is_some() || layer.fetched.contains_key(&key);
        let rows = if is_known { None } else { self.small_rows(stored, place) };
        let Maps { layers, small, .. } = self.maps(place);
        if let (Some(mut rows), Some(small)) = (rows, small) {
            return rows
                .find(|&row| compare(bytes_at(&small.keys, row), &key).is_eq())
                .map(|row| bytes_at(&small.values, row));
        }
        let layer = &mut layers[place.slot as usize];
        match layer.written.get(&key) {
            Some(value) => value.as_deref(),
            None if layer.cleared => None,
            None => {
                let fetch = |key: &Vec<u8>| {
                    let found = stored.get(place.state, &place.slot.to_le_bytes(), &bytes_column([Some(&key[..])]));
                    ColumnView::of_bytes(&found).optional_bytes(0).map(<[u8]>::to_vec)
                };
                layer.fetched.entry(key).or_insert_with_key(fetch).as_deref()
            }
        }
    }

    /// Fetches these slots' keys of one state in one call.
    pub fn fetch(&mut self, stored: &dyn Stored, state: u32, wanted: Vec<(u32, Vec<u8>)>) {
        let slots = index_buffer(wanted.iter().map(|&(slot, _)| slot));
        let found = stored.get(state, &slots, &bytes_column(wanted.iter().map(|(_, key)| Some(&key[..]))));
        let found = ColumnView::of_bytes(&found);
        for (index, (slot, key)) in wanted.into_iter().enumerate() {
            self.layer(Place { state, slot }).fetched.insert(key, found.optional_bytes(index).map(<[u8]>::to_vec));
        }
    }

    pub fn finish(self) -> Vec<MapWrites> {
        let of_state = |(state, maps): (usize, &Maps)| {
            let mut writes = Vec::with_capacity(maps.layers.len());
            for (slot, layer) in (0..).zip(&maps.layers) {
                writes.extend(layer.cleared.then_some((slot, None, None)));
                layer.written.iter().for_each(|(key, value)| writes.push((slot, Some(key), value)));
            }
            (!writes.is_empty()).then(|| MapWrites {
                state: state as u32,
                slots: index_buffer(writes.iter().map(|write| write.0)),
                keys: bytes_column(writes.iter().map(|write| write.1)),
                values: bytes_column(writes.iter().map(|write| write.2)),
            })
        };
        self.states.iter().enumerate().filter_map(of_state).collect()
    }
}
