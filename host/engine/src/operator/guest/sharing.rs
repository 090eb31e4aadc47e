//! Lets idle cores take the later rows of a slow step that has no state, each with a spare guest.
//!
//! Results are taken in order. Whatever follows a failure is thrown away, and left to the subtask's own guest.

use std::collections::VecDeque;
use std::time::Duration;

use wasmill_api::guest::{Call, Effects, Guest, Keyed, NoMaps};
use wasmill_api::{Batch, Fault, Piece, change};

use super::GuestOperator;
use super::output::Parents;
use crate::context::Context;
use crate::metrics::Phase;

/// Less work is not worth a hand-over.
const LEAST_SHARE_TIME: Duration = Duration::from_micros(500);
/// With more, the rest of the chain would be what takes the time.
const MAX_SPARES: usize = 7;
/// After a failure so many calls are not shared, as each failure costs its guest a new instance.
const CAUTIOUS_CALLS: u32 = 32;

#[derive(Default)]
pub(super) struct Sharing {
    spares: Vec<Box<dyn Guest>>,
    /// A spare whose instance is being made.
    opening: Option<Piece<Option<Box<dyn Guest>>>>,
    /// What a row of the last call took.
    row_time: Duration,
    cautious_calls: u32,
}

impl GuestOperator {
    pub(super) fn may_share(&self, input: usize) -> bool {
        let manifest = &self.call.manifest;
        manifest.states.is_empty() && !(manifest.order_matters || self.step.inputs[input].keyed)
    }

    /// Returns how many of the first rows it has taken.
    pub(super) fn take_with_spares(&mut self, input: usize, batch: &Batch, cx: &mut Context) -> Result<usize, Fault> {
        let helpers = self.count_helpers(batch.rows, cx);
        // Other rows, or a barrier, may come between two shares, so none ends between the halves of an update.
        let start_of = |share: usize| match batch.rows * share / (helpers + 1) {
            row if row < batch.rows && batch.change(row - 1) == change::UPDATE_BEFORE => row - 1,
            row => row,
        };
        let own_rows = start_of(1);
        let shares = Vec::from_iter((1..=helpers).map(|it| batch.slice(start_of(it), start_of(it + 1) - start_of(it))));
        let offer = |(mut spare, share): (Box<dyn Guest>, &Batch)| {
            let (read, reads_time, clocks) =
                (share.project(&self.call.reads[input]), self.call.manifest.reads_time, cx.clocks);
            cx.helpers.offer(move || {
                let times = read.times.as_deref().filter(|_| reads_time).unwrap_or_default();
                let (rows, columns, changes) = (read.rows, &read.columns, read.changes.as_deref().unwrap_or_default());
                let call = Call { input, rows, columns, times, changes, keyed: Keyed::default(), clocks };
                let effects = spare.process(&call, &NoMaps).ok();
                (spare, effects)
            })
        };
        let mut pieces = VecDeque::from_iter(self.sharing.spares.drain(..helpers).zip(&shares).map(offer));

        let (start, sliced) = (cx.clock.elapsed(), (helpers > 0).then(|| batch.slice(0, own_rows)));
        let (mut taken, is_rejected) = self.take_rows(input, sliced.as_ref().unwrap_or(batch), false, cx)?;
        self.sharing.row_time = cx.clock.elapsed().saturating_sub(start) / own_rows as u32;
        let mut is_whole = taken == own_rows && !is_rejected;
        for share in &shares {
            let Some(piece) = pieces.pop_front().filter(|_| is_whole) else { break };
            let (spare, effects) = piece.wait(&pieces);
            cx.lap(Phase::Guest);
            self.sharing.spares.push(spare);
            is_whole = effects.map_or(Ok(false), |effects| self.emit_share(effects, share, cx))?;
            taken += if is_whole { share.rows } else { 0 };
            cx.lap(Phase::Boundary);
        }
        let cautious_calls = &mut self.sharing.cautious_calls;
        *cautious_calls = if is_whole { cautious_calls.saturating_sub(1) } else { CAUTIOUS_CALLS };
        Ok(taken)
    }

    /// How many spares should take a share of `rows` rows. If more could, one is made for later calls.
    fn count_helpers(&mut self, rows: usize, cx: &Context) -> usize {
        let Sharing { spares, opening, row_time, cautious_calls } = &mut self.sharing;
        let shares = (row_time.as_nanos() * rows as u128 / LEAST_SHARE_TIME.as_nanos()).min(rows as u128 / 2) as usize;
        let wanted = shares.saturating_sub(1).min(cx.helpers.idle_cores()).min(MAX_SPARES);
        if wanted == 0 || *cautious_calls > 0 {
            return 0;
        }
        spares.extend(opening.take_if(|piece| piece.is_ready()).and_then(|piece| piece.wait([])));
        if spares.len() < wanted && opening.is_none() {
            let open = |mut spare: Box<dyn Guest>| cx.helpers.offer(move || spare.warm_up().ok().map(|()| spare));
            *opening = self.guest.spare().map(open);
        }
        wanted.min(spares.len())
    }

    /// Returns false, having given nothing, if the rows pass a limit.
    fn emit_share(&self, mut effects: Effects, share: &Batch, cx: &mut Context) -> Result<bool, Fault> {
        let parents = Parents { batch: share, keys: &[] };
        if self.carried_bytes(&effects.outputs, &parents).is_err() {
            return Ok(false);
        }
        effects.counts.commit();
        effects.outputs.into_iter().try_for_each(|rows| self.complete(rows, share, cx).emit(&parents, cx))?;
        Ok(true)
    }
}
