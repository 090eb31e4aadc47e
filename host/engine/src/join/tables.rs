//! Joins two tables, and gives the changes to the result.
//!
//! Each side stores all its rows, equal ones too. A side of inserts ranks a key's rows by arrival, and a changelog by
//! their hash, so that a retraction finds its row among any number. All of a key's rows match each other, so a row
//! is alone exactly while the other side has none of its key.

use wasmill_api::Fault;
use wasmill_state::{Hashed, Place, hash_key};

use super::Form;
use super::arrivals::{Arrivals, Cursor, Outcome};
use super::results::{Found, Joined, Results, Span};
use super::side::{Side, facing};
use crate::context::Context;

/// What a call has learnt of one key. It changes only one side, so the other's rows are looked up once.
#[derive(Clone, Default)]
struct Known {
    found: Option<Found>,
    /// On a side of inserts.
    last_rank: Option<i64>,
}

#[derive(Default)]
pub(super) struct Tables {
    /// By slot.
    known: Vec<Known>,
    old: Vec<u8>,
    new: Vec<u8>,
}

/// It is stored, so it must not depend on the run.
fn rank_of(row: &[u8]) -> i64 {
    hash_key(row) as i64
}

/// Where a changelog's side has this row.
fn place_of(side: &Side, key: Hashed<'_>, row: &[u8]) -> Result<Option<Place>, Fault> {
    let (rank, mut place) = (rank_of(row), None);
    side.rows.scan(key, Place::between(rank, rank), true, |entry| {
        place = (entry.value().bytes == row).then(|| Place::of(entry));
        place.is_none()
    })?;
    Ok(place)
}

/// Whether a side has exactly so many rows of a key.
fn has_exactly(count: usize, side: &Side, key: Hashed<'_>) -> Result<bool, Fault> {
    let mut seen = 0;
    side.rows.scan(key, Place::ALL, false, |_| {
        seen += 1;
        seen <= count
    })?;
    Ok(seen == count)
}

impl Tables {
    fn matches(
        &mut self,
        slot: usize,
        key: Hashed<'_>,
        cursor: Option<Cursor>,
        other: &Side,
        results: &mut Results,
    ) -> Result<Found, Fault> {
        if let Some(found) = &self.known[slot].found {
            return Ok(found.clone());
        }
        let places = cursor.map_or(Place::ALL, |cursor| cursor.place..=*Place::ALL.end());
        let found = results.find(other, key, places, |entry| (entry.value().bytes, false))?;
        self.known[slot].found = (cursor.is_none() && found.rest.is_none()).then(|| found.clone());
        Ok(found)
    }

    fn store_new(&mut self, slot: usize, key: Hashed<'_>, own: &mut Side) -> Result<(), Fault> {
        if own.is_changelog {
            return Ok(own.rows.push(key, rank_of(&self.new), &self.new)?);
        }
        let last = match self.known[slot].last_rank {
            Some(rank) => rank,
            None => own.rows.last(key, Place::ALL)?.map_or(0, |place| place.rank),
        };
        self.known[slot].last_rank = Some(last + 1);
        own.rows.insert(key, Place { rank: last + 1, number: 0 }, &self.new);
        Ok(())
    }
}

impl Form for Tables {
    fn begin(&mut self, arrivals: &Arrivals<'_>, _: &[Side; 2], _: &mut Context) -> Result<usize, Fault> {
        self.known.clear();
        self.known.resize(arrivals.slots.keys.len(), Known::default());
        Ok(0)
    }

    #[inline]
    fn take(
        &mut self,
        arrivals: &Arrivals<'_>,
        row: usize,
        cursor: Option<Cursor>,
        sides: &mut [Side; 2],
        results: &mut Results,
    ) -> Result<Outcome, Fault> {
        let (side, slot, key) = (arrivals.side, arrivals.slot(row), arrivals.key(row));
        let (own, other) = facing(sides, side);
        let is_update = cursor.map_or_else(|| arrivals.begins_update(row), |cursor| cursor.is_update);
        let (has_old, is_stored) = (arrivals.retracts(row), !arrivals.has_null_key(row));
        let (has_new, taken) = (is_update || !has_old, Outcome::Taken(1 + usize::from(is_update)));
        let mut old_place = None;
        if has_old {
            arrivals.values.encode(row, &mut self.old);
            old_place = place_of(own, key, &self.old)?;
            if is_stored && old_place.is_none() {
                return Ok(Outcome::Unknown);
            }
        }
        if has_new {
            arrivals.values.encode(row + usize::from(is_update), &mut self.new);
        }
        if is_update && self.old == self.new {
            return Ok(taken);
        }

        // No row with a null key is stored, so such a key finds nothing.
        let found = self.matches(slot, key, cursor, other, results)?;
        if own.is_outer || !found.is_empty() {
            let held_key = results.hold(key.key);
            // A key's first row takes the place of nulls beside the other side's rows, and its last gives it back.
            let is_only = !found.is_empty() && other.is_outer && !is_update && has_exactly(has_old.into(), own, key)?;
            let nulls = is_only.then(|| results.nulls(side));
            let old = if has_old { Some(results.hold(&self.old)) } else { nulls };
            let new = if has_new { Some(results.hold(&self.new)) } else { nulls };
            let change = |results: &mut Results, other: Span| {
                let beside = |own| Joined::new(held_key, side, own, other);
                results.replace(old.map(beside), new.map(beside));
            };
            if found.is_empty() {
                change(results, results.nulls(1 - side));
            }
            let rest = results.join_all(&found, |results, found| {
                change(results, found.row);
                Ok(())
            })?;
            if let Some(place) = rest {
                return Ok(Outcome::Unfinished(Cursor { place, is_update }));
            }
        }

        if let Some(id) = old_place.map(|place| own.rows.fetch(key.key, place)).transpose()?.flatten() {
            own.rows.remove(id);
        }
        if has_new && is_stored {
            self.store_new(slot, key, own)?;
        }
        Ok(taken)
    }
}
