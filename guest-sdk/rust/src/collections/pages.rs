//! Reads a large map from the host in pages. The last is kept, as a hot key's scans lie close together.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use super::overlay::{Layer, Place, Stored, bytes_at};
use crate::bindings::wire::{Column, Page, Scan};
use crate::bytes::compare;

/// A scan asks for few entries at first, as many stop after one, and for more each time it runs out.
const FIRST_PAGE_ENTRIES: u32 = 4;
const MAX_PAGE_ENTRIES: u32 = 1024;

/// A page, with what was asked for.
pub(super) struct Paged {
    pub scan: Scan,
    pub page: Page,
    is_reused: Cell<bool>,
}

/// The part of a page that a scan is to go through.
pub(super) struct Found {
    pub paged: Rc<Paged>,
    pub rows: Range<usize>,
    /// The scan's range may have entries past these, which are then not none.
    pub has_more: bool,
}

/// Those of these sorted rows whose keys lie from `start` up to but not including `end`.
#[inline]
pub(super) fn rows_within(keys: &Column, rows: Range<usize>, start: &[u8], end: Option<&[u8]>) -> Range<usize> {
    let first_from = |Range { start: mut low, end: mut high }, key: &[u8]| {
        while low < high {
            let middle = (low + high) / 2;
            if compare(bytes_at(keys, middle), key).is_lt() { low = middle + 1 } else { high = middle }
        }
        low
    };
    let first = if start.is_empty() { rows.start } else { first_from(rows.clone(), start) };
    first..end.map_or(rows.end, |end| first_from(first..rows.end, end))
}

impl Paged {
    fn len(&self) -> usize {
        self.page.keys[1].len() / 4 - 1
    }

    /// What it has of a scan, if that includes where the scan begins. It was itself read upwards.
    fn serve(self: &Rc<Self>, wanted: &Scan) -> Option<Found> {
        let rows = rows_within(&self.page.keys, 0..self.len(), &wanted.start, wanted.end.as_deref());
        let ends_within = |end| wanted.end.as_ref().is_some_and(|wanted| wanted <= end);
        let has_end = rows.end < self.len() || (!self.page.more && self.scan.end.as_ref().is_none_or(ends_within));
        let is_of_use = self.scan.start <= wanted.start && (has_end || !(wanted.reverse || rows.is_empty()));
        is_of_use.then(|| Found { paged: self.clone(), rows, has_more: !has_end })
    }
}

/// The next entries of a scan, whose limit is set here. `before` is the page that it has just used up.
pub(super) fn find(
    layer: &mut Layer,
    stored: &dyn Stored,
    place: Place,
    wanted: Scan,
    before: Option<&Paged>,
) -> Option<Found> {
    if let Some(found) = layer.last_page.as_ref().and_then(|paged| paged.serve(&wanted)) {
        found.paged.is_reused.set(true);
        return Some(found);
    }
    let limit = match (before, layer.last_page.as_deref().filter(|_| !wanted.reverse)) {
        (Some(before), _) => before.scan.limit * 4,
        (None, Some(last)) if last.is_reused.get() => last.scan.limit * 2,
        (None, last) => last.map_or(0, |last| last.scan.limit / 2),
    };
    let limit = limit.clamp(FIRST_PAGE_ENTRIES, MAX_PAGE_ENTRIES);
    // What lies past the end is read only on the chance that a later scan wants it.
    let reads_on = !wanted.reverse && before.is_none() && limit > FIRST_PAGE_ENTRIES;
    let scan = Scan { limit, end: wanted.end.clone().filter(|_| !reads_on), ..wanted.clone() };
    let page = stored.range(place.state, std::slice::from_ref(&scan)).pop()?;
    let paged = Rc::new(Paged { scan, page, is_reused: Cell::new(false) });
    if wanted.reverse {
        return Some(Found { rows: 0..paged.len(), has_more: paged.page.more, paged });
    }
    layer.last_page.insert(paged).serve(&wanted)
}
