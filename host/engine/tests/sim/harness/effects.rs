//! What a native module sees and does in one call, as an SDK would present it. All state is lists of integers.

use std::cell::{Ref, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use arrow_array::{Array, BinaryArray};
use wasmill_api::RejectKind;
use wasmill_api::guest::{
    BytesColumn, Clocks, Effects, Failure, Keyed, MapReader, MapWrites, OutputRows, Scan, TimerWrites, ValueWrites,
};
use wasmill_plan::{Manifest, StateKind};

use super::Logic;
use super::source::integers;

/// The bytes sort as the numbers do.
pub fn encode(numbers: &[i64]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(numbers.len() * 8);
    for number in numbers {
        bytes.extend_from_slice(&(number ^ i64::MIN).to_be_bytes());
    }
    bytes
}

pub fn decode(bytes: &[u8]) -> Vec<i64> {
    bytes.as_chunks().0.iter().map(|&chunk| i64::from_be_bytes(chunk) ^ i64::MIN).collect()
}

/// Encodes a stored value, with `shift` added to each number.
pub fn store(numbers: &[i64], shift: i64) -> Vec<u8> {
    encode(&numbers.iter().map(|number| number + shift).collect::<Vec<_>>())
}

pub fn load(bytes: &[u8], shift: i64) -> Vec<i64> {
    decode(bytes).into_iter().map(|number| number - shift).collect()
}

#[derive(Default)]
struct Output {
    parents: Vec<u32>,
    columns: Vec<Vec<i64>>,
    times: Vec<i64>,
}

/// A state's index, and a slot.
type Place = (usize, u32);
type Map = BTreeMap<Vec<i64>, Vec<i64>>;

fn offsets(bytes: &[u8]) -> Vec<usize> {
    bytes.as_chunks().0.iter().map(|&chunk| u32::from_le_bytes(chunk) as usize).collect()
}

fn cells(column: BytesColumn) -> Vec<Vec<u8>> {
    let buffers = column.finish(Vec::new());
    offsets(&buffers[1]).windows(2).map(|ends| buffers[2][ends[0]..ends[1]].to_vec()).collect()
}

pub struct Cx<'a> {
    pub input: usize,
    pub subtask: usize,
    pub clocks: Clocks,
    /// The key whose timer is firing.
    pub timer_key: i64,
    /// The row's column `extra`, if the module reads it.
    pub extra: i64,
    pub(super) failure: Option<Failure>,
    shift: i64,
    manifest: &'a Manifest,
    keyed: Keyed<'a>,
    stored: &'a dyn MapReader,
    /// For each state that has been read, the maps that came whole.
    small: RefCell<BTreeMap<usize, BTreeMap<u32, Map>>>,
    parent: usize,
    slot: u32,
    outputs: Vec<Output>,
    values: BTreeMap<Place, Option<Vec<i64>>>,
    cleared: BTreeSet<Place>,
    entries: BTreeMap<Place, BTreeMap<Vec<i64>, Option<Vec<i64>>>>,
    timers: Vec<(u32, i64, u8, i64)>,
}

impl<'a> Cx<'a> {
    pub(super) fn new(logic: &'a Logic, keyed: Keyed<'a>, clocks: Clocks, stored: &'a dyn MapReader) -> Self {
        let manifest = &logic.manifest;
        let output = |fields| Output { columns: vec![Vec::new(); fields], ..Output::default() };
        Self {
            input: 0,
            subtask: 0,
            clocks,
            timer_key: 0,
            extra: 0,
            failure: None,
            shift: logic.shift(),
            manifest,
            keyed,
            stored,
            small: RefCell::default(),
            parent: 0,
            slot: 0,
            outputs: manifest.outputs.iter().map(|declared| output(declared.fields.len())).collect(),
            values: BTreeMap::new(),
            cleared: BTreeSet::new(),
            entries: BTreeMap::new(),
            timers: Vec::new(),
        }
    }

    pub(super) fn begin(&mut self, parent: usize) {
        (self.parent, self.slot) = (parent, self.keyed.slots.get(parent).copied().unwrap_or(0));
    }

    /// Fails the call: with an error that names the row, or a trap that does not.
    pub fn fail(&mut self, names_row: bool) {
        let kind = if names_row { RejectKind::Error } else { RejectKind::Trap };
        self.failure = Some(Failure { kind, message: "poisoned".into(), row: names_row.then_some(self.parent) });
    }

    pub fn emit(&mut self, output: usize, fields: &[i64]) {
        let output = &mut self.outputs[output];
        output.parents.push(self.parent as u32);
        output.columns.iter_mut().zip(fields).for_each(|(column, &field)| column.push(field));
    }

    /// As [`Self::emit`], with an event time. An output's rows all have one, or none has.
    pub fn emit_at(&mut self, output: usize, time: i64, fields: &[i64]) {
        self.emit(output, fields);
        self.outputs[output].times.push(time);
    }

    /// Value states are declared before the others.
    pub fn value(&self, state: usize) -> Option<Vec<i64>> {
        let (stored, slot) = (&self.keyed.values[state], self.slot as usize);
        let written = self.values.get(&(state, self.slot)).cloned();
        written.unwrap_or_else(|| stored.is_valid(slot).then(|| load(stored.value(slot), self.shift)))
    }

    pub fn set_value(&mut self, state: usize, value: Option<&[i64]>) {
        self.values.insert((state, self.slot), value.map(<[i64]>::to_vec));
    }

    fn place(&self, state: usize) -> Place {
        (state, if self.manifest.states[state].kind == StateKind::Broadcast { 0 } else { self.slot })
    }

    /// The stored map, if it crosses whole. Some calls do not ask, as older modules do not, and some have little room.
    fn small(&self, (state, slot): Place) -> Option<Ref<'_, Map>> {
        let room = [None, Some(100), Some(1 << 20), Some(1 << 20)][(self.keyed.count + self.subtask + 1) % 4]?;
        self.small.borrow_mut().entry(state).or_insert_with(|| {
            let all = self.stored.small_maps(state, room);
            let (starts, keys, values) = (offsets(&all.starts.0), cells(all.keys), cells(all.values));
            let entry = |row: usize| (decode(&keys[row]), load(&values[row], self.shift));
            let whole = (0..all.whole.len()).filter(|&slot| all.whole[slot] == 1);
            whole.map(|slot| (slot as u32, (starts[slot]..starts[slot + 1]).map(entry).collect())).collect()
        });
        Ref::filter_map(self.small.borrow(), |small| small[&state].get(&slot)).ok()
    }

    pub fn get(&self, state: usize, key: &[i64]) -> Option<Vec<i64>> {
        let place = self.place(state);
        match self.entries.get(&place).and_then(|entries| entries.get(key)) {
            Some(written) => written.clone(),
            None if self.cleared.contains(&place) => None,
            None => match self.small(place) {
                Some(map) => map.get(key).cloned(),
                None => self.stored.get(state, place.1, &encode(key)).map(|value| load(&value, self.shift)),
            },
        }
    }

    /// The entries whose keys start with `first`, in order.
    pub fn scan(&self, state: usize, first: i64) -> Vec<(Vec<i64>, Vec<i64>)> {
        let (place, mut found) = (self.place(state), BTreeMap::new());
        if let Some(map) = self.small(place).filter(|_| !self.cleared.contains(&place)) {
            found
                .extend(map.range(vec![first]..vec![first + 1]).map(|(key, value)| (key.clone(), Some(value.clone()))));
        } else if !self.cleared.contains(&place) {
            let (start, end) = (encode(&[first]), encode(&[first + 1]));
            let scan = Scan { slot: place.1, start: &start, end: Some(&end), reverse: false };
            self.stored.scan(state, scan, &mut |key, value| {
                found.insert(decode(key), Some(load(value, self.shift))).is_none()
            });
        }
        let written = self.entries.get(&place).into_iter().flatten().filter(|(key, _)| key[0] == first);
        found.extend(written.map(|(key, value)| (key.clone(), value.clone())));
        found.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    pub fn put(&mut self, state: usize, key: &[i64], value: Option<&[i64]>) {
        self.entries.entry(self.place(state)).or_default().insert(key.to_vec(), value.map(<[i64]>::to_vec));
    }

    pub fn clear(&mut self, state: usize) {
        self.entries.remove(&self.place(state));
        self.cleared.insert(self.place(state));
    }

    /// `action` is a set of the flags of [`TimerWrites`]; 0 sets a timer on event time.
    pub fn timer(&mut self, action: u8, time: i64, tag: i64) {
        self.timers.push((self.slot, time, action, tag));
    }

    pub(super) fn into_effects(self, parents: usize) -> Effects {
        let column = |cells: Vec<Option<&[i64]>>, shift| {
            cells.into_iter().map(|cell| cell.map(|numbers| store(numbers, shift))).collect()
        };
        let mut effects = Effects::default();
        for (output, made) in self.outputs.into_iter().enumerate().filter(|(_, made)| !made.parents.is_empty()) {
            let one_to_one = made.parents.iter().copied().eq(0..parents as u32);
            effects.outputs.push(OutputRows {
                output,
                count: made.parents.len(),
                parents: (!one_to_one).then(|| made.parents.into()),
                columns: made.columns.into_iter().map(integers).collect(),
                times: (!made.times.is_empty()).then(|| made.times.into()),
                changes: None,
            });
        }
        for state in 0..self.manifest.states.len() {
            let places = (state, 0)..(state + 1, 0);
            let written = self.values.range(places.clone()).map(|(&(_, slot), value)| (slot, value.as_deref()));
            let (slots, values): (Vec<_>, Vec<_>) = written.unzip();
            if !slots.is_empty() {
                effects.values.push(ValueWrites { state, slots: slots.into(), values: column(values, self.shift) });
            }
            let clears = self.cleared.range(places.clone()).map(|&(_, slot)| (slot, None, None));
            let puts = self.entries.range(places).flat_map(|(&(_, slot), entries)| {
                entries.iter().map(move |(key, value)| (slot, Some(&key[..]), value.as_deref()))
            });
            let (slots, keys, values): (Vec<_>, Vec<_>, Vec<_>) = clears.chain(puts).collect();
            if !slots.is_empty() {
                effects.maps.push(MapWrites {
                    state,
                    slots: slots.into(),
                    keys: column(keys, 0),
                    values: column(values, self.shift),
                });
            }
        }
        let (slots, times, actions, tags): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = self.timers.into_iter().collect();
        effects.timers = (!slots.is_empty()).then(|| TimerWrites {
            slots: slots.into(),
            times: times.into(),
            actions: actions.into(),
            tags: BinaryArray::from_iter_values(tags.into_iter().map(|tag| encode(&[tag]))),
        });
        effects
    }
}
