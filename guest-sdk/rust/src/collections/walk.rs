//! Walks a range of one map, merging what the host stores with the writes made so far.

use std::cmp::Ordering;
use std::ops::{Bound, Range};
use std::rc::Rc;

use super::log::Entry;
use super::overlay::{Maps, Overlay, Place, Stored, Writes, bytes_at};
use super::pages::{self, Found, Paged, rows_within};
use crate::bindings::wire::Scan;
use crate::bytes::compare;

/// Keys from `start` up to but not including `end`.
pub(crate) struct Bounds {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
    pub reverse: bool,
}

/// How far a walk has come. A key that stays where it is for the whole call is not copied.
enum Edge {
    Bounds,
    Floor(Vec<u8>),
    PastSmall(usize),
    PastLogged(u32),
    Past(Vec<u8>),
}

pub(crate) struct Walk {
    place: Place,
    edge: Edge,
    /// Absent while the rows are those of the small maps.
    paged: Option<Rc<Paged>>,
    /// The stored entries that are not yet passed.
    rows: Range<usize>,
    has_more: bool,
    /// It starts at the map's floor, and has yet to take a step. Between steps the map may change behind it.
    is_at_floor: bool,
}

impl Walk {
    #[inline]
    pub fn new(place: Place, bounds: &Bounds, overlay: &mut Overlay, stored: &dyn Stored) -> Self {
        let maps = overlay.maps(place);
        let (mut edge, mut is_at_floor) = (Edge::Bounds, !bounds.reverse && bounds.start.is_empty());
        if let Writes::InLayer(index) = maps.writes(place.slot) {
            let floor = &maps.layers[index].floor;
            is_at_floor = !bounds.reverse && bounds.start <= *floor;
            if is_at_floor && !floor.is_empty() {
                edge = Edge::Floor(floor.clone());
            }
        }
        let start = if let Edge::Floor(floor) = &edge { floor } else { &bounds.start };
        let rows = maps.small_rows(stored, place).zip(maps.small.as_ref());
        let rows = rows.map(|(rows, small)| rows_within(&small.keys, rows, start, bounds.end.as_deref()));
        Self { place, edge, paged: None, has_more: rows.is_none(), rows: rows.unwrap_or_default(), is_at_floor }
    }

    /// What `read` makes of the next key and value.
    #[inline]
    pub fn next<T>(
        &mut self,
        bounds: &Bounds,
        overlay: &mut Overlay,
        stored: &dyn Stored,
        read: impl FnOnce(&[u8], &[u8]) -> T,
    ) -> Option<T> {
        let maps = overlay.maps(self.place);
        let is_at_floor = std::mem::take(&mut self.is_at_floor);
        loop {
            let writes = maps.writes(self.place.slot);
            if matches!(writes, Writes::InLayer(index) if maps.layers[index].cleared) {
                (self.rows, self.has_more) = (0..0, false);
            }
            if self.has_more && self.rows.is_empty() {
                self.turn_page(bounds, maps, stored);
                continue;
            }
            // A page is in the order of its scan, and a small map in that of its keys.
            let from_back = bounds.reverse && self.paged.as_ref().is_none_or(|paged| !paged.scan.reverse);
            let row = if from_back { self.rows.clone().next_back() } else { self.rows.clone().next() };
            let columns = self.paged.as_ref().map(|it| (&it.page.keys, &it.page.values));
            let columns = columns.or(maps.small.as_ref().map(|it| (&it.keys, &it.values)));
            let kept = row.zip(columns).map(|(row, (keys, values))| (bytes_at(keys, row), Some(bytes_at(values, row))));
            let written = self.next_written(bounds, maps, writes);
            let order = match (kept, written) {
                (Some((kept, _)), Some(((written, _), _))) if bounds.reverse => compare(written, kept),
                (Some((kept, _)), Some(((written, _), _))) => compare(kept, written),
                (Some(_), None) => Ordering::Less,
                (None, _) => Ordering::Greater,
            };
            if order.is_le() {
                _ = if from_back { self.rows.next_back() } else { self.rows.next() };
            }
            // A write wins a tie, and may be a deletion.
            let ((key, value), place) = match order {
                Ordering::Less => (kept?, row.filter(|_| self.paged.is_none()).map(Edge::PastSmall)),
                _ => written.map(|(entry, row)| (entry, row.map(Edge::PastLogged)))?,
            };
            match (place, &mut self.edge) {
                (Some(place), edge) => *edge = place,
                (None, Edge::Past(own)) => key.clone_into(own),
                (None, edge) => *edge = Edge::Past(key.to_vec()),
            }
            match (value, writes, &self.edge) {
                (Some(value), ..) => return Some(read(key, value)),
                (None, Writes::InLayer(index), Edge::Past(key)) if is_at_floor => {
                    maps.layers[index].floor.clone_from(key)
                }
                _ => {}
            }
        }
    }

    /// The keys that are still to come.
    #[inline]
    fn ahead<'a>(&'a self, bounds: &'a Bounds, maps: &'a Maps) -> (Bound<&'a [u8]>, Option<&'a [u8]>) {
        let (start, end) = (Bound::Included(&bounds.start[..]), bounds.end.as_deref());
        let past = match &self.edge {
            Edge::Bounds => return (start, end),
            Edge::Floor(floor) => return (Bound::Included(floor), end),
            Edge::PastSmall(row) => maps.small.as_ref().map_or(&[][..], |small| bytes_at(&small.keys, *row)),
            Edge::PastLogged(row) => maps.log.key(*row),
            Edge::Past(key) => key,
        };
        if bounds.reverse { (start, Some(past)) } else { (Bound::Excluded(past), end) }
    }

    /// The first write among those, with its row if it is in the log.
    #[inline]
    fn next_written<'a>(&self, bounds: &Bounds, maps: &'a Maps, writes: Writes) -> Option<(Entry<'a>, Option<u32>)> {
        if matches!(writes, Writes::Logged { last } if maps.log.count(last) == 0) {
            return None;
        }
        let (start, end) = self.ahead(bounds, maps);
        let has_started = |key| match start {
            Bound::Included(start) => compare(start, key).is_le(),
            Bound::Excluded(start) => compare(start, key).is_lt(),
            Bound::Unbounded => true,
        };
        match writes {
            Writes::Logged { last } => {
                let sooner = if bounds.reverse { Ordering::Greater } else { Ordering::Less };
                let mut first: Option<(&[u8], u32)> = None;
                for (key, row) in maps.log.chain(last).map(|row| (maps.log.key(row), row)) {
                    let is_within = has_started(key) && end.is_none_or(|end| compare(key, end).is_lt());
                    if is_within && first.is_none_or(|(known, _)| compare(key, known) == sooner) {
                        first = Some((key, row));
                    }
                }
                first.map(|(_, row)| (maps.log.entry(row), Some(row)))
            }
            Writes::InLayer(_) if end.is_some_and(|end| !has_started(end)) => None,
            Writes::InLayer(index) => {
                let end = end.map_or(Bound::Unbounded, Bound::Excluded);
                let mut within = maps.layers[index].written.range::<[u8], _>((start, end));
                let (key, value) = if bounds.reverse { within.next_back() } else { within.next() }?;
                Some(((key, value.as_deref()), None))
            }
        }
    }

    #[inline(never)]
    fn turn_page(&mut self, bounds: &Bounds, maps: &mut Maps, stored: &dyn Stored) {
        let (start, end) = self.ahead(bounds, maps);
        let start = match start {
            Bound::Included(start) => start.to_vec(),
            Bound::Excluded(start) => successor(start.to_vec()),
            Bound::Unbounded => Vec::new(),
        };
        let wanted =
            Scan { slot: self.place.slot, start, end: end.map(<[u8]>::to_vec), reverse: bounds.reverse, limit: 0 };
        let found = pages::find(maps.layer(self.place.slot), stored, self.place, wanted, self.paged.as_deref());
        (self.paged, self.rows, self.has_more) =
            found.map_or((None, 0..0, false), |Found { paged, rows, has_more }| (Some(paged), rows, has_more));
    }
}

/// The least byte string greater than `key`.
pub(crate) fn successor(mut key: Vec<u8>) -> Vec<u8> {
    key.push(0);
    key
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::collections::BTreeMap;

    use super::*;
    use crate::bindings::wire::{Column, Page, SmallMaps};
    use crate::builder::{bytes_column, index_buffer};
    use crate::view::ColumnView;

    type Model = BTreeMap<Vec<u8>, Vec<u8>>;
    const PLACE: Place = Place { state: 0, slot: 0 };

    struct Host {
        map: Model,
        most_in_page: usize,
        crossings: Cell<usize>,
    }

    fn columns<'a>(entries: impl Iterator<Item = (&'a Vec<u8>, &'a Vec<u8>)> + Clone) -> (Column, Column) {
        (bytes_column(entries.clone().map(|it| Some(&it.0[..]))), bytes_column(entries.map(|it| Some(&it.1[..]))))
    }

    fn within<'a>(
        map: &'a Model,
        start: &[u8],
        end: &Option<Vec<u8>>,
        reverse: bool,
    ) -> Vec<(&'a Vec<u8>, &'a Vec<u8>)> {
        let within = map.iter().filter(|(key, _)| start <= &key[..] && end.as_ref().is_none_or(|end| *key < end));
        if reverse { within.rev().collect() } else { within.collect() }
    }

    impl Stored for Host {
        fn get(&self, _: u32, _: &[u8], keys: &[Vec<u8>]) -> Column {
            bytes_column([self.map.get(&keys[2]).map(Vec::as_slice)])
        }

        fn range(&self, _: u32, scans: &[Scan]) -> Vec<Page> {
            self.crossings.update(|count| count + 1);
            let Scan { start, end, reverse, limit, .. } = &scans[0];
            let (all, count) = (within(&self.map, start, end, *reverse), self.most_in_page.min(*limit as usize));
            let (keys, values) = columns(all.iter().copied().take(count));
            vec![Page { keys, values, more: all.len() > count }]
        }

        fn small_maps(&self, _: u32) -> Option<SmallMaps> {
            let ((keys, values), len) = (columns(self.map.iter()), self.map.len() as u32);
            (len <= 16).then(|| SmallMaps { whole: vec![1], starts: index_buffer([0, len]), keys, values })
        }
    }

    #[test]
    fn walks_see_the_map_as_it_is_at_each_step_and_the_host_gets_every_write() {
        for seed in 0..3000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let keys = [6, 40, 255][rng.usize(..3)];
            let mut model = Model::from_iter((0..rng.u8(..keys)).map(|value| (vec![rng.u8(..keys)], vec![value])));
            let mut host =
                Host { map: model.clone(), most_in_page: [1, 5, 2000][rng.usize(..3)], crossings: Cell::new(0) };
            let (mut overlay, mut open) = (Overlay::new(1, 1), None::<(Walk, Bounds, Bounds)>);
            for _ in 0..rng.usize(..120) {
                let key = if rng.bool() { rng.u8(..keys) } else { model.keys().next().map_or(0, |first| first[0]) };
                match rng.u8(..100) {
                    0 => (overlay.clear(PLACE), model.clear()).0,
                    1..12 => {
                        (overlay.write(PLACE, &key, Some(&(seed as u8))), model.insert(vec![key], vec![seed as u8])).0
                    }
                    12..26 => (overlay.write(PLACE, &key, None::<&u8>), model.remove(&vec![key])).0,
                    26..30 => {
                        assert_eq!(overlay.get(&host, PLACE, vec![key]), model.get(&vec![key]).map(Vec::as_slice))
                    }
                    30..55 => open = None,
                    _ => {
                        let (walk, bounds, left) = open.get_or_insert_with(|| {
                            let start = if rng.bool() { Vec::new() } else { vec![key] };
                            let (end, reverse) = (rng.bool().then(|| vec![rng.u8(..keys)]), rng.u8(..4) == 0);
                            let [bounds, left] =
                                [(); 2].map(|()| Bounds { start: start.clone(), end: end.clone(), reverse });
                            (Walk::new(PLACE, &bounds, &mut overlay, &host), bounds, left)
                        });
                        let seen = walk.next(bounds, &mut overlay, &host, |key, value| (key.to_vec(), value.to_vec()));
                        let wanted = within(&model, &left.start, &left.end, left.reverse).first().copied();
                        assert_eq!(seen.as_ref().map(|(key, value)| (key, value)), wanted, "seed {seed}");
                        match seen {
                            Some((key, _)) if left.reverse => left.end = Some(key),
                            Some((key, _)) => left.start = successor(key),
                            None => open = None,
                        }
                    }
                }
            }
            for writes in overlay.finish() {
                let (keys, values) = (ColumnView::of_bytes(&writes.keys), ColumnView::of_bytes(&writes.values));
                for row in 0..writes.slots.len() / 4 {
                    match (keys.optional_bytes(row), values.optional_bytes(row)) {
                        (None, _) => host.map.clear(),
                        (Some(key), None) => drop(host.map.remove(key)),
                        (Some(key), Some(value)) => drop(host.map.insert(key.into(), value.into())),
                    }
                }
            }
            assert_eq!(host.map, model, "seed {seed}");
        }
    }

    #[test]
    fn scans_that_move_along_a_large_map_share_its_pages() {
        let map = (0..2000u16).map(|key| (key.to_be_bytes().into(), Vec::new())).collect();
        let (host, mut overlay) = (Host { map, most_in_page: 2000, crossings: Cell::new(0) }, Overlay::new(1, 1));
        for first in 0..1970u16 {
            let bounds = Bounds {
                start: first.to_be_bytes().into(),
                end: Some((first + 30).to_be_bytes().into()),
                reverse: false,
            };
            let mut walk = Walk::new(PLACE, &bounds, &mut overlay, &host);
            assert_eq!(std::iter::from_fn(|| walk.next(&bounds, &mut overlay, &host, |_, _| ())).count(), 30);
        }
        assert!(host.crossings.get() < 100, "{} crossings", host.crossings.get());
    }
}
