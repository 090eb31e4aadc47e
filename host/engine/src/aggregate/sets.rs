//! The values that aggregates keep one by one, each in an entry of its own.
//!
//! ```text
//! values: [span] tag value      -> the number of rows that have it
//! places: tag length value span -> the same of a counted row; else 1
//! spent:  end of a range        -> the subkey in `values` from which it has yet to be cleared
//! seen:   sharers value         -> a bit for each aggregate that has had it
//! ```

use wasmill_api::Fault;
use wasmill_api::guest::Failure;
use wasmill_state::{Entry, Maps, Order, Overflow, Scope, Small, Store, Table, Value, append_bytes, too_long};

use super::built_in::{malformed, write_count};
use super::sortable::{self, TIME_BYTES};

/// Tells a key's sets apart: an aggregate's place among the step's.
pub(super) type Tag = u16;
/// The tag of whole rows, whose span is their time.
pub(super) const ROWS: Tag = Tag::MAX;
pub(super) const NO_NEIGHBOURS: (i64, i64) = (i64::MIN, i64::MAX);
/// The most that a subkey has beside its value.
const FRAME_BYTES: usize = 16;

/// One aggregate's values in one accumulator.
#[derive(Clone, Copy)]
pub(super) struct Set<'a> {
    pub key: &'a [u8],
    pub span: i64,
    pub tag: Tag,
}

/// The kind of step that has some sets.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owner {
    Window,
    AggregateOfChanges,
    AggregateOfInserts,
}

/// The sets of one subtask.
pub(crate) struct Sets {
    values: Maps,
    /// Finds the spans that have a value.
    places: Maps,
    /// Ranges of spans that have gone, and whose values must follow. They are few, and stay in memory.
    spent: Maps,
    /// Takes the place of those three where no value ever leaves.
    pub(super) seen: Table,
    owner: Owner,
    is_used: bool,
    name: Vec<u8>,
}

#[inline]
pub(super) fn count_of(entry: &Entry) -> u64 {
    entry.value().bytes.iter().rfold(0, |count, &byte| count << 8 | u64::from(byte))
}

/// A little-endian number without its leading zeros.
#[inline]
pub(super) fn shortest(number: &[u8; 8]) -> &[u8] {
    &number[..8 - u64::from_le_bytes(*number).leading_zeros() as usize / 8]
}

/// The entry must have been fetched.
fn write(maps: &mut Maps, key: &[u8], subkey: &[u8], count: u64) {
    maps.write(key, subkey, (count > 0).then_some(Value::plain(shortest(&count.to_le_bytes()))));
}

fn fetch(maps: &mut Maps, key: &[u8], subkey: &[u8]) -> Result<u64, Fault> {
    Ok(maps.fetch(key, subkey)?.map_or(0, |id| count_of(maps.store().get(id))))
}

/// The subkey, from `skipped` on, of the first or last entry in a range.
fn edge(maps: &Maps, key: &[u8], range: [&[u8]; 2], is_last: bool, skipped: usize) -> Result<Option<Small>, Fault> {
    let mut found = None;
    maps.scan(key, range[0], Some(range[1]), is_last, |entry| {
        found = entry.subkey().get(skipped..).map(Small::from);
        false
    })?;
    Ok(found)
}

impl Sets {
    /// Unless they are used, the step has no such stores.
    pub fn new(scope: &Scope, owner: Owner, is_used: bool) -> Self {
        let kind = if owner == Owner::Window { "window" } else { "aggregate" };
        let [values, places, spent] =
            ["values", "places", "spent"].map(|name| Maps::new(format!("{kind}:{name}"), scope.clone()));
        let seen = Table::new("aggregate:seen", scope.clone());
        Self { values, places, spent, seen, owner, is_used, name: Vec::new() }
    }

    pub fn is_used(&self) -> bool {
        self.is_used
    }

    /// Refuses a value that could not be written to disk.
    #[inline]
    pub(super) fn check_length(&self, key: &[u8], value: &[u8], what: &str, row: usize) -> Result<(), Failure> {
        let uses_disk = self.values.store().uses_disk() || self.seen.store().uses_disk();
        let bytes = if uses_disk { key.len() + value.len() + FRAME_BYTES } else { 0 };
        too_long(what, bytes, Some(row)).map_or(Ok(()), Err)
    }

    /// How many rows have a value. Only then may that be set.
    #[inline]
    pub(super) fn count(&mut self, set: Set<'_>, value: &[u8]) -> Result<u64, Fault> {
        self.name_value(set, value);
        fetch(&mut self.values, set.key, &self.name)
    }

    #[inline]
    pub(super) fn set_count(&mut self, set: Set<'_>, value: &[u8], count: u64) {
        self.name_value(set, value);
        write(&mut self.values, set.key, &self.name, count);
    }

    /// The set's nearest value above one that has left it, or below.
    pub(super) fn next_value(&mut self, set: Set<'_>, gone: &[u8], is_below: bool) -> Result<Option<Small>, Fault> {
        self.name_value(Set { tag: set.tag + Tag::from(!is_below), ..set }, &[]);
        let bound = Small::from(&self.name[..]);
        self.name_value(set, gone);
        let range = if is_below { [&bound[..], &self.name] } else { [&self.name[..], &bound] };
        edge(&self.values, set.key, range, is_below, bound.len())
    }

    /// Notes that a value has come into a span or left it, and returns the nearest others within `reach` that have it.
    pub(super) fn note_place(
        &mut self,
        set: Set<'_>,
        value: &[u8],
        came: bool,
        reach: i64,
    ) -> Result<(i64, i64), Fault> {
        let before = self.nearest_span(set, value, set.span.saturating_sub(reach), set.span, true)?;
        let after = self.nearest_span(set, value, set.span + 1, set.span.saturating_add(reach), false)?;
        self.name_place(set, value);
        match came {
            true => write(&mut self.places, set.key, &self.name, 1),
            false => drop(self.places.remove(set.key, &self.name)?),
        }
        Ok((before.unwrap_or(NO_NEIGHBOURS.0), after.unwrap_or(NO_NEIGHBOURS.1)))
    }

    /// The first or last span that has a value, from `first` and before `end`, unless that is the end of time.
    pub(super) fn nearest_span(
        &mut self,
        set: Set<'_>,
        value: &[u8],
        first: i64,
        end: i64,
        is_last: bool,
    ) -> Result<Option<i64>, Fault> {
        self.name_place(Set { span: first, ..set }, value);
        let length = self.name.len();
        self.name.extend_from_within(..length - TIME_BYTES);
        self.name.extend(sortable::time(end).into_iter().chain((end == i64::MAX).then_some(0)));
        let found = edge(&self.places, set.key, self.name.split_at(length).into(), is_last, length - TIME_BYTES)?;
        Ok(found.as_deref().and_then(sortable::read_time))
    }

    /// Counts a row in at the time `set.span`, or out.
    pub(super) fn count_row(&mut self, set: Set<'_>, row: &[u8], comes: bool) -> Result<(), Fault> {
        self.name_place(set, row);
        let before = fetch(&mut self.places, set.key, &self.name)?;
        let after = if comes { before + 1 } else { before.saturating_sub(1) };
        write(&mut self.places, set.key, &self.name, after);
        if self.owner == Owner::Window && (before == 0 || after == 0) {
            // By this the row is forgotten with its span.
            self.count(set, row)?;
            self.set_count(set, row, after.min(1));
        }
        Ok(())
    }

    /// Forgets what is left under a key without rows, which is nothing if each retraction equalled its row.
    pub(super) fn clear(&mut self, key: &[u8]) -> Result<(), Fault> {
        Ok(self.values.clear(key)?)
    }

    /// Notes that a key's spans from `first` to `last` have gone for good.
    #[inline]
    pub fn retire(&mut self, key: &[u8], first: i64, last: i64) {
        self.spent.write(key, &sortable::time(last + 1), Some(Value::plain(&sortable::time(first))));
    }

    /// Whether [`Self::clear_spent`] has something to do.
    #[inline]
    pub fn has_spent(&self) -> bool {
        self.spent.store().len_in_memory() > 0
    }

    /// Removes up to `limit` values of spans that have gone.
    pub fn clear_spent(&mut self, mut limit: usize) -> Result<(), Fault> {
        let mut names = Vec::new();
        for range in Vec::from_iter(self.spent.store().iter().take(limit).map(|(_, range)| range.clone())) {
            let key = range.key();
            self.values.scan(key, range.value().bytes, Some(range.subkey()), false, |entry| {
                names.push(Small::from(entry.subkey()));
                names.len() <= limit
            })?;
            let next = (names.len() > limit).then(|| names.pop()).flatten();
            self.spent.write(key, range.subkey(), next.as_deref().map(Value::plain));
            limit = limit.saturating_sub(names.len().max(1));
            names.drain(..).try_for_each(|name| self.remove(key, &name))?;
            if limit == 0 {
                break;
            }
        }
        Ok(())
    }

    fn remove(&mut self, key: &[u8], name: &[u8]) -> Result<(), Fault> {
        self.values.remove(key, name)?;
        if !self.places.store().is_empty() {
            let tagged = name.get(TIME_BYTES..).and_then(<[u8]>::split_first_chunk);
            let (span, (&tag, value)) = sortable::read_time(name).zip(tagged).ok_or_else(malformed)?;
            self.name_place(Set { key, span, tag: Tag::from_be_bytes(tag) }, value);
            self.places.remove(key, &self.name)?;
        }
        Ok(())
    }

    #[inline]
    fn name_value(&mut self, set: Set<'_>, value: &[u8]) {
        self.name.clear();
        if self.owner == Owner::Window {
            self.name.extend(sortable::time(set.span));
        }
        self.name.extend(set.tag.to_be_bytes());
        append_bytes(&mut self.name, value);
    }

    fn name_place(&mut self, set: Set<'_>, value: &[u8]) {
        self.name.clear();
        self.name.extend(set.tag.to_be_bytes());
        write_count(value.len() as u64, &mut self.name);
        append_bytes(&mut self.name, value);
        self.name.extend(sortable::time(set.span));
    }

    pub fn stores(&mut self) -> impl Iterator<Item = &mut Store> {
        let used = match self.owner {
            _ if !self.is_used => 0..0,
            Owner::AggregateOfInserts => 0..1,
            Owner::AggregateOfChanges => 1..3,
            Owner::Window => 1..4,
        };
        let all = [self.seen.store_mut(), self.values.store_mut(), self.places.store_mut(), self.spent.store_mut()];
        all.into_iter().take(used.end).skip(used.start)
    }

    /// Rebuilds the indexes after a restore.
    pub fn reindex(&mut self) {
        [&mut self.values, &mut self.places, &mut self.spent].into_iter().for_each(Maps::reindex);
        self.seen.reindex();
    }

    pub fn use_disk(&mut self, overflow: &Overflow) {
        self.stores().take(2).for_each(|store| store.use_disk(overflow, Order::ByKey));
    }

    pub fn memory_bytes(&self) -> u64 {
        [&self.values, &self.places, &self.spent].map(Maps::memory_bytes).iter().sum::<u64>()
            + self.seen.store().memory_bytes()
    }

    /// Moves every value to disk.
    pub fn evict(&mut self) -> Result<(), Fault> {
        Ok(self.values.evict().and_then(|()| self.places.evict()).and_then(|()| self.seen.evict())?)
    }
}
