//! Takes a batch in several calls, so that state on event time fares as with a call for each row.
//!
//! A guest has one copy of a slot's value for a whole call, and does not say which row wrote it. So a slot
//! takes only rows of one time, and a *round* takes the next such rows of each key. The rounds' output is
//! put back in the order of the batch.
//!
//! A hot key would need a call for each row. But many modules only ever write what they did not find, as one
//! that drops duplicates does. A round then *guesses* that a row which finds a value writes nothing, and
//! gives the key's next row a slot too. The first wrong guess costs a call, and is the last.

use arrow_array::{Array, BinaryArray};
use wasmill_api::guest::Effects;
use wasmill_api::{Batch, Fault};
use wasmill_state::Slots;

use super::GuestOperator;
use super::output::{Held, Parents};
use crate::context::Context;
use crate::operator::state::GuestState;

const NO_ROW: u32 = u32::MAX;
/// A guess copies a key's values for each of its rows, so they must be small.
const MAX_GUESSED_BYTES: usize = 256;

/// What a module has been seen to do with a row that finds a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Habit {
    Unknown,
    Leaves,
    Writes,
}

impl Habit {
    /// Learns from a call that was given `values`.
    pub fn learn(&mut self, values: &[BinaryArray], effects: &Effects) {
        if *self == Self::Writes {
            return;
        }
        if written_slots(effects).any(|slot| values.iter().any(|column| column.is_valid(slot))) {
            *self = Self::Writes;
        } else if values.iter().any(|column| column.null_count() < column.len()) {
            *self = Self::Leaves;
        }
    }
}

fn written_slots(effects: &Effects) -> impl Iterator<Item = usize> {
    let values = effects.values.iter().flat_map(|writes| &writes.slots);
    values.chain(effects.maps.iter().flat_map(|writes| &writes.slots)).map(|&slot| slot as usize)
}

/// One batch on its way through the guest.
pub(super) struct Rounds {
    batch: Batch,
    /// The time at which each row sees state.
    times: Vec<i64>,
    /// The batch's distinct keys.
    keys: Slots,
    /// For each row, the next of its key.
    following: Vec<u32>,
    /// For each key, its first row that is not taken.
    next: Vec<u32>,
    /// The keys that may have such a row.
    waiting: Vec<u32>,
    /// The rows of this round, key by key, and whether each shares the slot of the one before.
    round: Vec<u32>,
    shares: Vec<bool>,
    /// How many of them are taken.
    taken: usize,
    /// For each slot of the last call, whether the next is of the same key.
    guessed: Vec<bool>,
    may_guess: bool,
    pub held: Held,
}

impl Rounds {
    fn new(batch: Batch, times: Vec<i64>, keys: Slots) -> Self {
        let (mut following, mut next) = (vec![NO_ROW; batch.rows], vec![NO_ROW; keys.keys.len()]);
        for (row, &key) in keys.of_rows.iter().enumerate().rev() {
            following[row] = std::mem::replace(&mut next[key as usize], row as u32);
        }
        let (waiting, (round, shares, guessed, held)) = ((0..next.len() as u32).collect(), Default::default());
        Self { batch, times, keys, following, next, waiting, round, shares, taken: 0, guessed, may_guess: true, held }
    }

    /// The rows of this round that are not taken.
    pub fn rest(&self) -> &[u32] {
        &self.round[self.taken..]
    }

    /// Draws up the next round, which is empty if no row is left.
    fn draw_up(&mut self, state: &mut GuestState, guesses: bool, now: i64) -> Result<(), Fault> {
        self.drop_round();
        let guesses = guesses && self.may_guess;
        self.waiting.retain(|&key| self.next[key as usize] != NO_ROW);
        for &key in &self.waiting {
            let (mut row, mut shares) = (self.next[key as usize], false);
            let (first_time, mut standing) = (self.times[row as usize], None);
            loop {
                self.round.push(row);
                self.shares.push(shares);
                let (time, following) = (self.times[row as usize], self.following[row as usize]);
                let Some(&next_time) = self.times.get(following as usize) else { break };
                if next_time != time && !guesses {
                    break;
                }
                let standing = match &standing {
                    Some(known) => known,
                    None => standing.insert(state.standing(&self.keys.keys, key as usize, first_time, now)?),
                };
                shares = standing.is_settled && [time, next_time] == [first_time; 2];
                let is_found = time < standing.found_until && standing.bytes <= MAX_GUESSED_BYTES;
                if !(shares || (guesses && is_found)) {
                    break;
                }
                row = following;
            }
        }
        Ok(())
    }

    fn drop_round(&mut self) {
        self.round.clear();
        self.shares.clear();
        self.taken = 0;
    }

    /// Gives the next `rows` rows their slots.
    pub fn fill(&mut self, slots: &mut Slots, rows: usize) {
        slots.of_rows.clear();
        slots.first_rows.clear();
        slots.keys.clear();
        self.guessed.clear();
        let mut last_key = None;
        for (&row, &shares) in self.round.iter().zip(&self.shares).skip(self.taken).take(rows) {
            let key = self.keys.of_rows[row as usize] as usize;
            if !shares || last_key.is_none() {
                self.guessed.last_mut().into_iter().for_each(|guessed| *guessed = last_key == Some(key));
                self.guessed.push(false);
                slots.keys.push(self.keys.keys.get(key), self.keys.keys.hashes()[key]);
                slots.first_rows.push(row);
            }
            slots.of_rows.push(slots.keys.len() as u32 - 1);
            last_key = Some(key);
        }
    }

    /// Whether the last call has changed what a later row of it should have seen.
    pub fn has_guessed_wrong(&self, effects: &Effects) -> bool {
        written_slots(effects).any(|slot| self.guessed[slot])
    }

    fn mark_taken(&mut self, rows: usize) {
        for &row in &self.round[self.taken..][..rows] {
            self.next[self.keys.of_rows[row as usize] as usize] = self.following[row as usize];
        }
        self.taken += rows;
    }
}

impl GuestOperator {
    /// As [`Operator::process`](crate::operator::Operator::process), for a batch with these `times`.
    pub(super) fn take_in_rounds(
        &mut self,
        input: usize,
        batch: &Batch,
        times: &[i64],
        cx: &mut Context,
    ) -> Result<usize, Fault> {
        if self.rounds.is_none() && self.taken_ahead == 0 {
            // The watermark may have let the sweep free what a late row's own time would show.
            let own_times = times.iter().map(|&time| time.max(cx.clocks.watermark));
            let first_time = times[0].max(cx.clocks.watermark);
            self.state.start_lives(first_time);
            let alike = self.state.lives.times_like(first_time);
            let batch = batch.slice(0, own_times.clone().take_while(|time| alike.contains(time)).count());
            self.assign_slots(input, &batch, batch.rows);
            if !self.state.keys_live_by_event_time() || [0, batch.rows].contains(&self.slots.keys.len()) {
                return Ok(self.take_rows(input, &batch, true, cx)?.0);
            }
            let spare = Slots::new(self.slots.keys.hasher().clone());
            let (times, keys) = (own_times.take(batch.rows).collect(), std::mem::replace(&mut self.slots, spare));
            self.rounds = Some(Box::new(Rounds::new(batch, times, keys)));
            // A row that was blamed has another place in a round.
            self.row_narrowing.forget_search();
        }
        self.play_rounds(input, cx)?;
        let taken = self.taken_ahead.min(batch.rows);
        self.taken_ahead -= taken;
        Ok(taken)
    }

    /// Makes calls until the batch is done, or until one has gone amiss, since the next may be as slow.
    fn play_rounds(&mut self, input: usize, cx: &mut Context) -> Result<(), Fault> {
        let Some(batch) = self.rounds.as_ref().map(|rounds| rounds.batch.clone()) else { return Ok(()) };
        let step = self.step.clone();
        let key_columns = batch.project(&step.inputs[input].key).columns;
        let parents = Parents::of(&step.inputs[input], &batch, &key_columns);
        // A module that sees keys or sets timers could tell that two slots are of one key.
        let is_blind = !self.call.manifest.reads_key && !self.call.manifest.sets_timers;
        let mut last_call: Option<(usize, bool)> = None;
        while let Some(rounds) = &mut self.rounds {
            rounds.mark_taken(last_call.map_or(0, |(rows, _)| rows));
            if rounds.rest().is_empty() {
                rounds.draw_up(&mut self.state, is_blind && self.habit == Habit::Leaves, cx.clocks.now)?;
            }
            if rounds.rest().is_empty() {
                let held = std::mem::take(&mut rounds.held);
                (self.rounds, self.taken_ahead) = (None, batch.rows);
                return held.emit(&parents, cx);
            }
            if rounds.held.bytes > self.call.module.limits.output_bytes {
                return std::mem::take(&mut rounds.held).emit(&parents, cx);
            }
            if last_call.is_some_and(|(rows, was_rejected)| rows == 0 || was_rejected) {
                break;
            }
            last_call = Some(self.take_rows(input, &batch, false, cx)?);
        }
        Ok(())
    }

    /// If the last call rested on a guess, has its round drawn up again without any, and returns true.
    pub(super) fn give_up_guess(&mut self) -> bool {
        let Some(rounds) = self.rounds.as_mut().filter(|rounds| rounds.guessed.contains(&true)) else { return false };
        rounds.may_guess = false;
        rounds.drop_round();
        self.row_narrowing.forget_search();
        true
    }
}
