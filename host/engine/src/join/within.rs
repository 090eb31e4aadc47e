//! Joins two streams whose rows lie near each other in time.
//!
//! A row is joined with the other side's stored rows when it arrives, and then stays, under its time, until the
//! watermark is past its last possible match. Its flag says that it has had one.

use wasmill_api::Fault;
use wasmill_plan::JoinSpec;
use wasmill_state::{EntryId, Place, Value};

use super::Form;
use super::arrivals::{Arrivals, Cursor, Outcome};
use super::results::{Joined, Results};
use super::side::{Side, facing, flagged};
use crate::context::Context;

pub(super) struct Within {
    /// For each side, how far after one of its rows a match may lie.
    reach: [i64; 2],
    row: Vec<u8>,
    marked: Vec<u8>,
    due: Vec<EntryId>,
}

impl Within {
    pub fn new(before_micros: i64, after_micros: i64) -> Self {
        Self { reach: [after_micros, before_micros], row: Vec::new(), marked: Vec::new(), due: Vec::new() }
    }

    /// The time up to which a side's rows can have no more matches.
    fn closed(&self, side: usize, watermark: i64) -> i64 {
        if watermark == i64::MAX { watermark } else { watermark.saturating_sub(self.reach[side]) }
    }
}

/// Notes that a stored row has had a match.
fn mark(side: &mut Side, key: &[u8], place: Place, room: &mut Vec<u8>) -> Result<(), Fault> {
    if let Some(id) = side.rows.fetch(key, place)? {
        room.clear();
        room.extend_from_slice(flagged(side.rows.store().get(id)).0);
        room.push(1);
        side.rows.store_mut().update(id, Value::plain(room));
    }
    Ok(())
}

impl Form for Within {
    #[inline]
    fn take(
        &mut self,
        arrivals: &Arrivals<'_>,
        row: usize,
        cursor: Option<Cursor>,
        sides: &mut [Side; 2],
        results: &mut Results,
    ) -> Result<Outcome, Fault> {
        let (side, key, time) = (arrivals.side, arrivals.key(row), arrivals.time(row));
        let (own, other) = facing(sides, side);
        if time <= arrivals.watermark {
            return Ok(Outcome::Late);
        }
        arrivals.values.encode(row, &mut self.row);
        if arrivals.has_null_key(row) {
            if own.is_outer {
                results.add_alone_at(time, key.key, side, &self.row);
            }
            return Ok(Outcome::Taken(1));
        }
        let near = Place::between(time.saturating_sub(self.reach[1 - side]), time.saturating_add(self.reach[side]));
        let found = results.find(other, key, cursor.map_or(*near.start(), |it| it.place)..=*near.end(), flagged)?;
        if !found.is_empty() {
            let (held_key, held_row) = (results.hold(key.key), results.hold(&self.row));
            let rest = results.join_all(&found, |results, found| {
                let left_time = if side == JoinSpec::LEFT { time } else { found.place.rank };
                results.add_at(left_time, Joined::new(held_key, side, held_row, found.row));
                if other.is_outer && !found.flag { mark(other, key.key, found.place, &mut self.marked) } else { Ok(()) }
            })?;
            if let Some(place) = rest {
                return Ok(Outcome::Unfinished(Cursor { place, is_update: false }));
            }
        }
        self.row.push((!found.is_empty()).into());
        own.rows.push(key, time, &self.row)?;
        Ok(Outcome::Taken(1))
    }

    fn has_due(&self, sides: &[Side; 2], watermark: i64) -> bool {
        sides.iter().enumerate().any(|(index, side)| side.rows.has_due(self.closed(index, watermark)))
    }

    fn settle(
        &mut self,
        limit: usize,
        sides: &mut [Side; 2],
        results: &mut Results,
        cx: &mut Context,
    ) -> Result<usize, Fault> {
        let closed = [0, 1].map(|side| self.closed(side, cx.clocks.watermark));
        let side = usize::from(!sides[0].rows.has_due(closed[0]));
        sides[side].rows.take_due(closed[side], limit, &mut self.due)?;
        for &id in self.due.iter().filter(|_| sides[side].is_outer) {
            let entry = sides[side].rows.store().get(id);
            if let (values, false) = flagged(entry) {
                results.add_alone_at(Place::of(entry).rank, entry.key(), side, values);
                results.emit_if_large(sides, cx)?;
            }
        }
        sides[side].rows.remove_all(&self.due);
        Ok(self.due.len())
    }

    /// A result has the time of a stored row: the left's, or that of a right one that is alone.
    fn watermark_lag(&self, sides: &[Side; 2]) -> i64 {
        let [left, right] = self.reach;
        if sides[JoinSpec::RIGHT].is_outer { left.max(right) } else { left }
    }
}
