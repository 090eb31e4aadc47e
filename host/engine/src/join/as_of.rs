//! Gives each left row the right's latest version at or before its time.
//!
//! A left row waits for the watermark, since only then are all the versions before it known. A version's flag says
//! that it is a deletion. Once the watermark reaches a version, no row can need those before it.

use wasmill_api::Fault;
use wasmill_plan::JoinSpec;
use wasmill_state::{EntryId, PREFETCH_RUN, Place};

use super::arrivals::{Arrivals, Cursor, Outcome};
use super::results::{Joined, Results};
use super::side::{Side, flagged};
use super::{Form, lookup};
use crate::context::Context;

#[derive(Default)]
pub(super) struct AsOf {
    room: Vec<u8>,
    due: Vec<EntryId>,
    /// No version is still to come, so every left row is due.
    is_right_finished: bool,
}

impl AsOf {
    /// The time up to which left rows have all their versions.
    fn known_until(&self, watermark: i64) -> i64 {
        if self.is_right_finished { i64::MAX } else { watermark }
    }

    /// Joins the left rows that are due, and forgets them.
    fn join_due(&mut self, sides: &mut [Side; 2], results: &mut Results, cx: &mut Context) -> Result<(), Fault> {
        let ([left, right], mut hashes) = (&*sides, [0; PREFETCH_RUN]);
        right.rows.prefetch(left.rows.hashes_of(&self.due, &mut hashes));
        for &id in &self.due {
            let entry = left.rows.store().get(id);
            let (key, time, values) = (right.rows.hashed(entry.key()), Place::of(entry).rank, flagged(entry).0);
            let mut version = None;
            right.rows.scan(key, Place::between(i64::MIN, time), true, |latest| {
                let (values, is_deletion) = flagged(latest);
                version = (!is_deletion).then(|| results.hold(values));
                false
            })?;
            if let Some(version) = version.or(left.is_outer.then(|| results.nulls(JoinSpec::RIGHT))) {
                let row = Joined::new(results.hold(key.key), JoinSpec::LEFT, results.hold(values), version);
                results.add_at(time, row);
            }
            results.emit_if_large(sides, cx)?;
        }
        sides[JoinSpec::LEFT].rows.remove_all(&self.due);
        Ok(())
    }

    /// Removes the version before each that is due, which has removed its own. A deletion then hides nothing, and goes too.
    fn drop_replaced(&mut self, right: &mut Side) -> Result<(), Fault> {
        for &id in &self.due {
            let entry = right.rows.store().get(id);
            let (place, is_deletion) = (Place::of(entry), flagged(entry).1);
            self.room.clear();
            self.room.extend_from_slice(entry.key());
            let mut before = None;
            right.rows.scan(right.rows.hashed(&self.room), *Place::ALL.start()..=place, true, |entry| {
                before = Some(Place::of(entry)).filter(|&other| other < place);
                before.is_none()
            })?;
            let before = before.map(|before| right.rows.fetch(&self.room, before)).transpose()?.flatten();
            before.into_iter().chain(is_deletion.then_some(id)).for_each(|id| right.rows.remove(id));
        }
        Ok(())
    }
}

impl Form for AsOf {
    fn begin(&mut self, arrivals: &Arrivals<'_>, sides: &[Side; 2], cx: &mut Context) -> Result<usize, Fault> {
        let is_lookup = arrivals.side == JoinSpec::LEFT && cx.has_other_side_finished;
        self.is_right_finished |= is_lookup;
        // Rows that already wait go first.
        if is_lookup && sides[JoinSpec::LEFT].rows.store().is_empty() {
            lookup::join(arrivals, sides, cx)
        } else {
            Ok(0)
        }
    }

    #[inline]
    fn take(
        &mut self,
        arrivals: &Arrivals<'_>,
        row: usize,
        _: Option<Cursor>,
        sides: &mut [Side; 2],
        results: &mut Results,
    ) -> Result<Outcome, Fault> {
        let (own, key, time) = (&mut sides[arrivals.side], arrivals.key(row), arrivals.time(row));
        // A before-image may have the old version's time. That version lasts until the new one begins.
        if arrivals.begins_update(row) {
            return Ok(Outcome::Taken(1));
        }
        if time <= arrivals.watermark {
            return Ok(Outcome::Late);
        }
        let is_deletion = arrivals.retracts(row);
        if is_deletion {
            self.room.clear();
        } else {
            arrivals.values.encode(row, &mut self.room);
        }
        if !arrivals.has_null_key(row) {
            self.room.push(is_deletion.into());
            own.rows.push(key, time, &self.room)?;
        } else if own.is_outer {
            results.add_alone_at(time, key.key, arrivals.side, &self.room);
        }
        Ok(Outcome::Taken(1))
    }

    fn has_due(&self, [left, right]: &[Side; 2], watermark: i64) -> bool {
        left.rows.has_due(self.known_until(watermark)) || right.rows.has_due(watermark)
    }

    fn settle(
        &mut self,
        limit: usize,
        sides: &mut [Side; 2],
        results: &mut Results,
        cx: &mut Context,
    ) -> Result<usize, Fault> {
        let ([left, right], watermark) = (&mut *sides, cx.clocks.watermark);
        // The left goes first, as its rows may need the versions that are about to go.
        if left.rows.has_due(self.known_until(watermark)) {
            left.rows.take_due(self.known_until(watermark), limit, &mut self.due)?;
            self.join_due(sides, results, cx)?;
        } else {
            right.rows.take_due(watermark, limit, &mut self.due)?;
            self.drop_replaced(right)?;
        }
        Ok(self.due.len())
    }
}
