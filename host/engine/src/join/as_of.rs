//! Gives each left row the right's latest version at or before its time.
//!
//! A left row waits for the watermark, since only then are all the versions before it known. A version's flag says
//! that it is a deletion. Once the watermark reaches a version, no row can need those before it.

use wasmill_api::Fault;
use wasmill_plan::JoinSpec;
use wasmill_state::{EntryId, Hashed, PREFETCH_RUN, Place};

use super::Form;
use super::arrivals::{Arrivals, Cursor, Outcome};
use super::results::{Joined, Results};
use super::side::{Side, flagged};
use crate::context::Context;

#[derive(Default)]
pub(super) struct AsOf {
    room: Vec<u8>,
    due: Vec<EntryId>,
}

/// Adds the result of a left row whose versions are all known.
#[inline]
fn join(
    [left, right]: &[Side; 2],
    key: Hashed<'_>,
    time: i64,
    values: &[u8],
    results: &mut Results,
) -> Result<(), Fault> {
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
    Ok(())
}

impl AsOf {
    /// Joins the left rows that are due, and forgets them.
    fn join_due(&mut self, sides: &mut [Side; 2], results: &mut Results, cx: &mut Context) -> Result<(), Fault> {
        let ([left, right], mut hashes) = (&*sides, [0; PREFETCH_RUN]);
        right.rows.prefetch(left.rows.hashes_of(&self.due, &mut hashes));
        for &id in &self.due {
            let entry = left.rows.store().get(id);
            let (key, time, values) = (right.rows.hashed(entry.key()), Place::of(entry).rank, flagged(entry).0);
            join(sides, key, time, values, results)?;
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
        // No version is still to come, and no earlier row waits.
        if arrivals.is_other_finished && arrivals.side == JoinSpec::LEFT && own.rows.store().is_empty() {
            join(sides, key, time, &self.room, results)?;
        } else if !arrivals.has_null_key(row) {
            self.room.push(is_deletion.into());
            own.rows.push(key, time, &self.room)?;
        } else if own.is_outer {
            results.add_alone_at(time, key.key, arrivals.side, &self.room);
        }
        Ok(Outcome::Taken(1))
    }

    fn has_due(&self, sides: &[Side; 2], watermark: i64) -> bool {
        sides.iter().any(|side| side.rows.has_due(watermark))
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
        if left.rows.has_due(watermark) {
            left.rows.take_due(watermark, limit, &mut self.due)?;
            self.join_due(sides, results, cx)?;
        } else {
            right.rows.take_due(watermark, limit, &mut self.due)?;
            self.drop_replaced(right)?;
        }
        Ok(self.due.len())
    }
}
