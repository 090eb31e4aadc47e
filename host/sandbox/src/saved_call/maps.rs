//! The maps of a saved call. One that is saved in part knows which part, so that a replay never
//! takes an entry that was left out for one that did not exist.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use serde::{Deserialize, Serialize};
use wasmill_api::guest::{MapReader, Scan};

use super::cells::Hex;
use super::file::MAX_RECORD_BYTES;
use super::record::State;

/// A map up to this size is saved whole, so that a fixed module may read any of it.
const WHOLE_MAP_BYTES: usize = 256 << 10;
/// What an entry or a span counts for, beside its bytes.
const OVERHEAD_BYTES: usize = 8;

/// The keys from the first up to, but not including, the second. Without a second it has no end.
type Span = (Hex, Option<Hex>);

/// All or part of one map.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SavedMap {
    pub entries: BTreeMap<Hex, Hex>,
    /// Where `entries` lacks nothing. Absent if that is everywhere.
    pub known: Option<BTreeSet<Span>>,
}

impl SavedMap {
    /// A whole map if it is small, and otherwise one of which nothing is known.
    pub fn copy(maps: &dyn MapReader, state: usize, slot: u32) -> Self {
        let (mut entries, mut bytes) = (BTreeMap::new(), 0);
        maps.scan(state, Scan { slot, start: &[], end: None, reverse: false }, &mut |key, value| {
            bytes += key.len() + value.len() + OVERHEAD_BYTES;
            bytes <= WHOLE_MAP_BYTES && entries.insert(Hex(key.into()), Hex(value.into())).is_none()
        });
        match bytes {
            ..=WHOLE_MAP_BYTES => Self { entries, known: None },
            _ => Self { entries: BTreeMap::new(), known: Some(BTreeSet::new()) },
        }
    }

    pub fn data(&self) -> impl Iterator<Item = &Hex> {
        let bounds = self.known.iter().flatten().flat_map(|(start, end)| [start].into_iter().chain(end));
        self.entries.iter().flat_map(|(key, value)| [key, value]).chain(bounds)
    }
}

/// The span of one key.
fn only(key: &[u8]) -> Span {
    (Hex(key.into()), Some(Hex([key, &[0]].concat())))
}

/// The keys that a scan passed over, if it was stopped at `last` or else ran to its end.
fn passed(scan: Scan<'_>, last: Option<&[u8]>) -> Span {
    let (start, end) = (Hex(scan.start.into()), scan.end.map(|end| Hex(end.into())));
    match last {
        None => (start, end),
        Some(last) if scan.reverse => (Hex(last.into()), end),
        Some(last) => (start, only(last).1),
    }
}

/// Lends a job's maps to a call whose slot 0 is their `slot`, and notes what it reads of those not saved whole.
pub struct Recorder<'a> {
    maps: &'a dyn MapReader,
    slot: u32,
    saved: RefCell<Vec<SavedMap>>,
    bytes: Cell<usize>,
}

impl<'a> Recorder<'a> {
    pub fn new(maps: &'a dyn MapReader, slot: u32, states: &[State]) -> Self {
        let saved = RefCell::new(states.iter().map(|state| state.map.clone()).collect());
        Self { maps, slot, saved, bytes: Cell::new(0) }
    }

    /// One map for each state, unless the call read more than a record holds.
    pub fn finish(self) -> Option<Vec<SavedMap>> {
        (self.bytes.get() <= MAX_RECORD_BYTES).then(|| self.saved.into_inner())
    }

    /// `add` says whether its `bytes` were new.
    fn note(&self, state: usize, bytes: usize, add: impl FnOnce(&mut SavedMap) -> bool) {
        let map = &mut self.saved.borrow_mut()[state];
        if map.known.is_some() && self.bytes.get() <= MAX_RECORD_BYTES && add(map) {
            self.bytes.set(self.bytes.get() + bytes + OVERHEAD_BYTES);
        }
    }

    fn note_entry(&self, state: usize, key: &[u8], value: &[u8]) {
        self.note(state, key.len() + value.len(), |map| {
            map.entries.insert(Hex(key.into()), Hex(value.into())).is_none()
        });
    }

    fn note_span(&self, state: usize, span: Span) {
        let bytes = span.0.0.len() + span.1.as_ref().map_or(0, |end| end.0.len());
        self.note(state, bytes, |map| map.known.get_or_insert_default().insert(span));
    }
}

impl MapReader for Recorder<'_> {
    fn get(&self, state: usize, _: u32, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        self.note_span(state, only(key));
        self.maps.get(state, self.slot, key).inspect(|value| self.note_entry(state, key, value))
    }

    fn scan(&self, state: usize, scan: Scan<'_>, visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) {
        let mut last = None;
        self.maps.scan(state, Scan { slot: self.slot, ..scan }, &mut |key, value| {
            self.note_entry(state, key, value);
            last = (!visit(key, value)).then(|| key.to_vec());
            last.is_none()
        });
        self.note_span(state, passed(scan, last.as_deref()));
    }

    fn is_interrupted(&self) -> bool {
        self.maps.is_interrupted()
    }
}

/// Answers a replay's reads from saved maps.
pub struct Playback<'a> {
    states: &'a [State],
    /// For each state, its known spans in order, with those that touch joined.
    known: Vec<Vec<Span>>,
    missed: Cell<Option<usize>>,
}

impl<'a> Playback<'a> {
    pub fn new(states: &'a [State]) -> Self {
        let known = states.iter().map(|state| state.map.known.as_ref().map_or_else(|| vec![Span::default()], joined));
        Self { states, known: known.collect(), missed: Cell::new(None) }
    }

    /// A state of which the call read a part that was not saved.
    pub fn missed(&self) -> Option<&State> {
        self.missed.get().map(|state| &self.states[state])
    }

    fn require(&self, state: usize, (start, end): Span) {
        let known = &self.known[state];
        let before = known[..known.partition_point(|span| span.0 <= start)].last();
        let reaches = |(_, until): &Span| until.is_none() || (end.is_some() && end <= *until);
        if !before.is_some_and(reaches) {
            self.missed.set(Some(state));
        }
    }
}

fn joined(spans: &BTreeSet<Span>) -> Vec<Span> {
    let mut joined: Vec<Span> = Vec::new();
    for (start, end) in spans {
        match joined.last_mut() {
            Some((_, until)) if until.as_ref().is_none_or(|until| start <= until) => {
                *until = until.take().zip(end.clone()).map(|(until, end)| until.max(end));
            }
            _ => joined.push((start.clone(), end.clone())),
        }
    }
    joined
}

impl MapReader for Playback<'_> {
    fn get(&self, state: usize, _: u32, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        self.require(state, only(key));
        self.states[state].map.entries.get(&Hex(key.into())).map(|value| value.0[..].into())
    }

    fn scan(&self, state: usize, scan: Scan<'_>, visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) {
        if scan.end.is_some_and(|end| end <= scan.start) {
            return;
        }
        let (start, end) = passed(scan, None);
        let bounds = (Bound::Included(start), end.map_or(Bound::Unbounded, Bound::Excluded));
        let mut entries = self.states[state].map.entries.range(bounds);
        let stops = |(key, value): &(&Hex, &Hex)| !visit(&key.0, &value.0);
        let last = if scan.reverse { entries.rfind(stops) } else { entries.find(stops) };
        self.require(state, passed(scan, last.map(|(key, _)| &key.0[..])));
    }
}
