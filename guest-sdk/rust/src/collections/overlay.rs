//! A call's writes to maps, laid over what the host stored before the call.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;

use crate::bindings::wire::{Column, MapWrites, Page, Scan};
use crate::builder::{bytes_column, index_buffer};
use crate::view::ColumnView;

/// A scan asks for few entries at first, as many stop after one, and for more each time it runs out.
const FIRST_PAGE_ENTRIES: u32 = 4;
const MAX_PAGE_ENTRIES: u32 = 1024;

/// The host's maps, as they were when the call began.
pub(crate) trait Stored {
    fn get(&self, state: u32, slots: &[u8], keys: &[Vec<u8>]) -> Column;
    fn range(&self, state: u32, scans: &[Scan]) -> Vec<Page>;
}

/// One slot's map of one state.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub state: u32,
    pub slot: u32,
}

/// `None` is an entry known to be absent.
type Entries = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

#[derive(Default)]
pub(crate) struct Layer {
    /// What the host stores is gone.
    cleared: bool,
    pub written: Entries,
    /// Answers of the host, so that none is asked for twice.
    fetched: Entries,
}

#[derive(Default)]
pub(crate) struct Overlay(BTreeMap<Place, Layer>);

impl Overlay {
    pub fn layer(&mut self, place: Place) -> &mut Layer {
        self.0.entry(place).or_default()
    }

    pub fn clear(&mut self, place: Place) {
        *self.layer(place) = Layer { cleared: true, ..Layer::default() };
    }

    pub fn get(&mut self, stored: &dyn Stored, place: Place, key: Vec<u8>) -> Option<&[u8]> {
        let layer = self.layer(place);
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
        let mut writes = Vec::new();
        for (place, layer) in &self.0 {
            writes.extend(layer.cleared.then_some((*place, None, None)));
            writes.extend(layer.written.iter().map(|(key, value)| (*place, Some(&key[..]), value.as_deref())));
        }
        let by_state = writes.chunk_by(|left, right| left.0.state == right.0.state);
        by_state
            .map(|writes| MapWrites {
                state: writes[0].0.state,
                slots: index_buffer(writes.iter().map(|write| write.0.slot)),
                keys: bytes_column(writes.iter().map(|write| write.1)),
                values: bytes_column(writes.iter().map(|write| write.2)),
            })
            .collect()
    }
}

type Entry = (Vec<u8>, Vec<u8>);

/// Walks a range of one map, merging the host's pages with the writes made so far.
pub(crate) struct Walk {
    place: Place,
    /// The keys not yet passed.
    rest: Scan,
    page: VecDeque<Entry>,
    /// The host may have entries past `page`.
    more: bool,
}

impl Walk {
    pub fn new(place: Place, start: Vec<u8>, end: Option<Vec<u8>>, reverse: bool) -> Self {
        let rest = Scan { slot: place.slot, start, end, reverse, limit: FIRST_PAGE_ENTRIES };
        Self { place, rest, page: VecDeque::new(), more: true }
    }

    pub fn next(&mut self, overlay: &mut Overlay, stored: &dyn Stored) -> Option<Entry> {
        let layer = overlay.layer(self.place);
        if layer.cleared {
            (self.page, self.more) = (VecDeque::new(), false);
        }
        while self.rest.end.as_ref().is_none_or(|end| self.rest.start < *end) {
            if self.page.is_empty() && self.more {
                self.turn_page(stored);
            }
            let (key, value) = self.take_nearest(&layer.written)?;
            if self.rest.reverse {
                self.rest.end = Some(key.clone());
            } else {
                self.rest.start = successor(key.clone());
            }
            if let Some(value) = value {
                return Some((key, value));
            }
        }
        None
    }

    /// The next key of the page or of `written`, which wins a tie and may hold a deletion.
    fn take_nearest(&mut self, written: &Entries) -> Option<(Vec<u8>, Option<Vec<u8>>)> {
        let end = self.rest.end.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        let mut written = written.range::<[u8], _>((Bound::Included(&self.rest.start[..]), end));
        let written = if self.rest.reverse { written.next_back() } else { written.next() };
        let comes_first = |key: &Vec<u8>, other: &Vec<u8>| if self.rest.reverse { key > other } else { key < other };
        match written.filter(|(key, _)| !self.page.front().is_some_and(|(paged, _)| comes_first(paged, key))) {
            Some((key, value)) => {
                if self.page.front().is_some_and(|(paged, _)| paged == key) {
                    self.page.pop_front();
                }
                Some((key.clone(), value.clone()))
            }
            None => self.page.pop_front().map(|(key, value)| (key, Some(value))),
        }
    }

    fn turn_page(&mut self, stored: &dyn Stored) {
        let page = &stored.range(self.place.state, std::slice::from_ref(&self.rest))[0];
        let (keys, values) = (ColumnView::of_bytes(&page.keys), ColumnView::of_bytes(&page.values));
        let count = (page.keys[1].len() / 4).saturating_sub(1);
        self.page.extend((0..count).map(|index| (keys.bytes(index).to_vec(), values.bytes(index).to_vec())));
        self.more = page.more;
        self.rest.limit = (self.rest.limit * 4).min(MAX_PAGE_ENTRIES);
    }
}

/// The least byte string greater than `key`.
pub(crate) fn successor(mut key: Vec<u8>) -> Vec<u8> {
    key.push(0);
    key
}
