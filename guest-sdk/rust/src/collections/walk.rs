//! Walks a range of one map, merging what the host stores with the writes made so far.

use std::cmp::Ordering;
use std::ops::Range;

use super::entries::compare;
use super::overlay::{Maps, Overlay, Place, Stored, bytes_at, lower_bound};
use crate::bindings::wire::{Page, Scan};

/// A scan asks for few entries at first, as many stop after one, and for more each time it runs out.
const FIRST_PAGE_ENTRIES: u32 = 4;
const MAX_PAGE_ENTRIES: u32 = 1024;

/// Keys from `start` up to but not including `end`.
pub(crate) struct Bounds {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
    pub reverse: bool,
}

pub(crate) struct Walk {
    place: Place,
    /// Once it has begun, it replaces the start, or in reverse the end.
    edge: Option<Vec<u8>>,
    /// Absent while the rows are those of the small maps.
    page: Option<Page>,
    /// The stored entries that are not yet passed.
    rows: Range<usize>,
    /// The size of the next page, if the host may have more.
    limit: Option<u32>,
    /// It starts at the map's floor, and has yet to take a step. Between steps the map may change behind it.
    is_at_floor: bool,
}

impl Walk {
    pub fn new(place: Place, bounds: &Bounds, overlay: &mut Overlay, stored: &dyn Stored) -> Self {
        let layer = overlay.layer(place);
        let is_at_floor = !bounds.reverse && bounds.start <= layer.floor;
        let edge = (is_at_floor && !layer.floor.is_empty()).then(|| layer.floor.clone());
        let rows = if layer.cleared { None } else { overlay.small_rows(stored, place) };
        let rows = rows.zip(overlay.maps(place).small.as_ref()).map(|(rows, small)| {
            let start = lower_bound(&small.keys, rows.clone(), edge.as_ref().unwrap_or(&bounds.start));
            start..bounds.end.as_ref().map_or(rows.end, |end| lower_bound(&small.keys, start..rows.end, end))
        });
        let limit = rows.is_none().then_some(FIRST_PAGE_ENTRIES);
        Self { place, edge, page: None, rows: rows.unwrap_or_default(), limit, is_at_floor }
    }

    /// What `read` makes of the next key and value.
    pub fn next<T>(
        &mut self,
        bounds: &Bounds,
        overlay: &mut Overlay,
        stored: &dyn Stored,
        read: impl FnOnce(&[u8], &[u8]) -> T,
    ) -> Option<T> {
        let (Maps { layers, small, .. }, reverse) = (overlay.maps(self.place), bounds.reverse);
        let layer = &mut layers[self.place.slot as usize];
        let is_at_floor = std::mem::take(&mut self.is_at_floor);
        if layer.cleared {
            (self.rows, self.limit) = (0..0, None);
        }
        loop {
            let (start, end) = match &self.edge {
                Some(edge) if reverse => (&bounds.start, Some(edge)),
                edge => (edge.as_ref().unwrap_or(&bounds.start), bounds.end.as_ref()),
            };
            if let Some(limit) = self.limit.filter(|_| self.rows.is_empty()) {
                let scan = Scan { slot: self.place.slot, start: start.clone(), end: end.cloned(), reverse, limit };
                let page = self.page.insert(stored.range(self.place.state, &[scan]).pop()?);
                (self.rows, self.limit) =
                    (0..page.keys[1].len() / 4 - 1, page.more.then_some(MAX_PAGE_ENTRIES.min(limit * 4)));
            }
            // A page is in the order of its scan, and a small map in that of its keys.
            let from_back = reverse && self.page.is_none();
            let columns =
                self.page.as_ref().map(|it| (&it.keys, &it.values)).or(small.as_ref().map(|it| (&it.keys, &it.values)));
            let row = if from_back { self.rows.clone().next_back() } else { self.rows.clone().next() };
            let paged =
                row.zip(columns).map(|(row, (keys, values))| (bytes_at(keys, row), Some(bytes_at(values, row))));
            let written = layer.written.first_within(start, end.map(Vec::as_slice), reverse);
            let order = paged.zip(written).map(|(paged, written)| compare(paged.0, written.0));
            let order = order.map(|order| if reverse { order.reverse() } else { order });
            // A write wins a tie, and may be a deletion.
            let (key, value) = if order.is_some_and(Ordering::is_lt) { paged? } else { written.or(paged)? };
            if paged.is_some() && order.is_none_or(Ordering::is_le) {
                _ = if from_back { self.rows.next_back() } else { self.rows.next() };
            }
            let edge = self.edge.get_or_insert_with(|| Vec::with_capacity(key.len() + 1));
            key.clone_into(edge);
            edge.extend((!reverse).then_some(0));
            match value {
                Some(value) => return Some(read(key, value)),
                None if is_at_floor => layer.floor.clone_from(edge),
                None => {}
            }
        }
    }
}

/// The least byte string greater than `key`.
pub(crate) fn successor(mut key: Vec<u8>) -> Vec<u8> {
    key.push(0);
    key
}
