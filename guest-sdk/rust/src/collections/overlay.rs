//! A call's writes to maps, laid over what the host stored before the call.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::key::{MapKey, key_bytes};
use super::log::{Log, NO_WRITE};
use super::pages::Paged;
use crate::State;
use crate::bindings::wire::{Column, MapWrites, Page, Scan, SmallMaps};
use crate::builder::{bytes_column, index_buffer};
use crate::bytes::same_bytes;
use crate::state::{encoded_length, to_bytes};
use crate::view::{ColumnView, index_at};

/// A slot's first writes are only logged. The host gets each of them, however often a key is written again.
const LOGGED_WRITES: u8 = 8;
const LOGGED_VALUE_BYTES: usize = 256;
/// With this bit a handle is the number of a layer, and otherwise a slot's last logged write.
const LAYER: u32 = 1 << 31;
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

/// A slot's map, once it has needed more than the log and the small maps.
#[derive(Default)]
pub(super) struct Layer {
    slot: u32,
    /// What the host stores is gone.
    pub cleared: bool,
    /// `None` is an entry known to be absent.
    pub written: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    /// Answers of the host, so that none is asked for twice.
    fetched: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    /// No entry has a lesser key, so a queue's scans need not pass what has left it.
    pub floor: Vec<u8>,
    pub last_page: Option<Rc<Paged>>,
}

/// One state, in one call.
#[derive(Default)]
pub(super) struct Maps {
    /// By slot. Empty until one is written.
    handles: Vec<u32>,
    slots: usize,
    pub log: Log,
    pub layers: Vec<Layer>,
    pub small: Option<SmallMaps>,
    /// How many reads have crossed one at a time.
    crossings: usize,
}

/// Where a slot's writes are.
#[derive(Clone, Copy)]
pub(super) enum Writes {
    Logged { last: u32 },
    InLayer(usize),
}

/// A row of a `bytes` column.
#[inline]
pub(super) fn bytes_at(column: &Column, row: usize) -> &[u8] {
    let offsets = column[1].as_chunks().0;
    &column[2][index_at(offsets, row)..index_at(offsets, row + 1)]
}

impl Maps {
    #[inline]
    pub fn writes(&self, slot: u32) -> Writes {
        match self.handles.get(slot as usize).copied().unwrap_or(NO_WRITE) {
            layer @ LAYER.. if layer != NO_WRITE => Writes::InLayer((layer - LAYER) as usize),
            last => Writes::Logged { last },
        }
    }

    #[inline]
    fn set_handle(&mut self, slot: u32, handle: u32) {
        if self.handles.is_empty() {
            self.handles = vec![NO_WRITE; self.slots];
        }
        self.handles[slot as usize] = handle;
    }

    /// Makes it if the slot has none, with what the slot has logged.
    pub fn layer(&mut self, slot: u32) -> &mut Layer {
        let index = match self.writes(slot) {
            Writes::InLayer(index) => index,
            Writes::Logged { last } => {
                let mut written = BTreeMap::new();
                for (key, value) in self.log.chain(last).map(|row| self.log.entry(row)) {
                    written.entry(key.to_vec()).or_insert_with(|| value.map(<[u8]>::to_vec));
                }
                self.set_handle(slot, LAYER + self.layers.len() as u32);
                self.layers.push(Layer { slot, written, ..Layer::default() });
                self.layers.len() - 1
            }
        };
        &mut self.layers[index]
    }

    /// Where a slot's whole map is among the small ones, if it is. They are fetched once that is likely to pay.
    #[inline]
    pub fn small_rows(&mut self, stored: &dyn Stored, Place { state, slot }: Place) -> Option<Range<usize>> {
        if self.crossings == self.slots / SLOTS_A_CROSSING {
            self.small = stored.small_maps(state);
        }
        self.crossings = self.crossings.saturating_add(1);
        let starts = self.small.as_ref().filter(|it| it.whole.get(slot as usize) == Some(&1))?.starts.as_chunks().0;
        Some(index_at(starts, slot as usize)..index_at(starts, slot as usize + 1))
    }

    #[inline(never)]
    fn write_in_layer(&mut self, slot: u32, key: Vec<u8>, value: Option<Vec<u8>>) {
        let layer = self.layer(slot);
        if value.is_some() && key < layer.floor {
            layer.floor.clone_from(&key);
        }
        layer.written.insert(key, value);
    }
}

pub(crate) struct Overlay(Vec<Maps>);

impl Overlay {
    pub fn new(states: usize, slots: usize) -> Self {
        Self((0..states).map(|_| Maps { slots: slots.max(1), ..Maps::default() }).collect())
    }

    #[inline]
    pub(super) fn maps(&mut self, place: Place) -> &mut Maps {
        &mut self.0[place.state as usize]
    }

    #[inline]
    pub fn write(&mut self, place: Place, key: &(impl MapKey + ?Sized), value: Option<&impl State>) {
        let maps = self.maps(place);
        match maps.writes(place.slot) {
            Writes::Logged { last }
                if maps.log.count(last) < LOGGED_WRITES
                    && value.is_none_or(|value| encoded_length(std::slice::from_ref(value)) <= LOGGED_VALUE_BYTES) =>
            {
                let row = maps.log.push(place.slot, last, key, value);
                maps.set_handle(place.slot, row);
            }
            _ => maps.write_in_layer(place.slot, key_bytes(key), value.map(to_bytes)),
        }
    }

    pub fn clear(&mut self, place: Place) {
        *self.maps(place).layer(place.slot) = Layer { slot: place.slot, cleared: true, ..Layer::default() };
    }

    /// The greatest key that this call has written, if that stored a value.
    pub fn last_stored(&mut self, place: Place) -> Option<&[u8]> {
        let maps = &*self.maps(place);
        let (key, value) = match maps.writes(place.slot) {
            Writes::Logged { last } => {
                maps.log.chain(last).map(|row| maps.log.entry(row)).min_by(|a, b| b.0.cmp(a.0))?
            }
            Writes::InLayer(index) => {
                maps.layers[index].written.last_key_value().map(|(key, value)| (&key[..], value.as_deref()))?
            }
        };
        value.and(Some(key))
    }

    pub fn get(&mut self, stored: &dyn Stored, place: Place, key: Vec<u8>) -> Option<&[u8]> {
        let maps = self.maps(place);
        let is_known = match maps.writes(place.slot) {
            Writes::Logged { last } => {
                let row = maps.log.chain(last).find(|&row| same_bytes(maps.log.key(row), &key));
                if let Some(row) = row {
                    return maps.log.entry(row).1;
                }
                false
            }
            Writes::InLayer(index) => {
                let layer = &maps.layers[index];
                layer.cleared || layer.written.contains_key(&key) || layer.fetched.contains_key(&key)
            }
        };
        if let Some(mut rows) = if is_known { None } else { maps.small_rows(stored, place) } {
            let small = maps.small.as_ref()?;
            return rows
                .find(|&row| same_bytes(bytes_at(&small.keys, row), &key))
                .map(|row| bytes_at(&small.values, row));
        }
        let layer = maps.layer(place.slot);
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
            self.0[state as usize].layer(slot).fetched.insert(key, found.optional_bytes(index).map(<[u8]>::to_vec));
        }
    }

    /// A layer's writes follow those that its slot logged before it, so they win.
    pub fn finish(self) -> Vec<MapWrites> {
        let of_state = |(state, Maps { mut log, layers, .. })| {
            for Layer { slot, cleared, written, .. } in layers {
                if cleared {
                    log.push_last(slot, None, None);
                }
                written.iter().for_each(|(key, value)| log.push_last(slot, Some(key), value.as_deref()));
            }
            log.finish(state)
        };
        (0..).zip(self.0).filter_map(of_state).collect()
    }
}
