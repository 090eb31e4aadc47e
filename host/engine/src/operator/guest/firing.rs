//! Calls a guest on its due timers.

use arrow_array::BinaryArray;
use arrow_buffer::ScalarBuffer;
use hashbrown::hash_table::{Entry, HashTable};
use wasmill_api::guest::{CallError, Clocks, Due, Failure, Keyed, TimerWrites};
use wasmill_api::{Batch, Fault, TimeDomain, take_column, text};
use wasmill_state::{Keys, Timer, decode, same_bytes};

use super::GuestOperator;
use super::chains::Fired;
use super::output::Parents;
use crate::context::Context;
use crate::metrics::Phase;
use crate::operator::expiry::Access;
use crate::operator::state::writer_of;
use crate::sizing::{Narrowed, Narrowing};

/// After a call whose timers disturbed each other, so many calls have one for each key. It doubles each time.
const FIRST_CAUTIOUS_CALLS: u64 = 32;

/// Whether a call may have several timers of one key.
#[derive(Default)]
pub(super) struct Grouping {
    cautious_calls: u64,
    setbacks: u32,
}

impl Grouping {
    fn set_back(&mut self) {
        self.cautious_calls = FIRST_CAUTIOUS_CALLS << self.setbacks.min(32);
        self.setbacks += 1;
    }
}

/// Due timers of one clock.
struct DueTimers {
    domain: TimeDomain,
    /// By slot.
    keys: Keys,
    last_times: Vec<i64>,
    /// By timer.
    slots: ScalarBuffer<u32>,
    times: ScalarBuffer<i64>,
    tags: BinaryArray,
    /// The event time at which each sees state, however far the watermark has jumped. Empty on the wall clock.
    event_times: Vec<i64>,
}

impl DueTimers {
    fn access(&self, Clocks { watermark, now }: Clocks) -> Access<'_> {
        let watermark = self.event_times.first().copied().unwrap_or(watermark);
        Access { keys: &self.keys, clocks: Clocks { watermark, now }, event_times: &self.event_times }
    }

    fn has_groups(&self) -> bool {
        self.keys.len() < self.times.len()
    }

    /// Whether a handler may have set or deleted a timer that comes before another of its key in this call.
    fn is_disturbed_by(&self, writes: &TimerWrites, until: Clocks) -> bool {
        let mut counts = vec![0; self.keys.len()];
        self.slots.iter().for_each(|&slot| counts[slot as usize] += 1);
        writes.slots.iter().enumerate().any(|(index, &slot)| {
            let clock = writes.clock(index);
            let last = if clock == self.domain { self.last_times[slot as usize] } else { until.of(clock) };
            counts[slot as usize] > 1 && writes.times[index] <= last
        })
    }
}

impl GuestOperator {
    pub(super) fn is_due(&self, domain: TimeDomain, until: i64) -> bool {
        self.state.timers(domain).earliest().is_some_and(|time| time <= until)
    }

    /// Fires some of the first timers of one clock that are due at `until`, or learns which of them fails.
    pub(super) fn fire(&mut self, domain: TimeDomain, until: Clocks, cx: &mut Context) -> Result<(), Fault> {
        let last = until.of(domain);
        // One key's timers may fire one to a call, and too many would be evicted again before their turn.
        self.state.timers_mut(domain).fetch_due(last, cx.max_rows.min(self.last_fired * 2 + 64))?;
        if !self.is_due(domain, last) {
            return Ok(());
        }
        let narrowed = Narrowing::attempt(
            self,
            |own| &mut own.timer_narrowing,
            cx.max_rows,
            |own, limit| {
                let ready @ 1.. = own.ready_timers(domain, last, limit, cx)? else { return Ok(None) };
                let due = own.due_timers(domain, last, ready);
                let result = own.call_on_timers(&due, until, cx);
                Ok((result != Ok(false)).then(|| (due.times.len(), result.map(drop))))
            },
        )?;
        if let Narrowed::Took(_) = narrowed {
            self.timer_narrowing.distrust();
        }
        let Narrowed::Guilty(failure) = narrowed else { return Ok(()) };
        let first = self.due_timers(domain, last, 1);
        self.delete_timers(&first)?;
        self.reject_timer(&first, 0, failure, cx)
    }

    /// Migrates a slice of what up to `limit` due timers will read, and returns how many of them are ready.
    fn ready_timers(&mut self, domain: TimeDomain, until: i64, limit: usize, cx: &mut Context) -> Result<usize, Fault> {
        if !self.state.is_migrating() {
            return Ok(limit);
        }
        let due = self.due_timers(domain, until, limit.min(self.state.call_limit));
        self.state.migrate_for(&due.access(cx.clocks), self.guest.as_mut(), cx)
    }

    /// Returns false, having changed nothing, if the call was interrupted or its timers disturbed each other.
    fn call_on_timers(&mut self, due: &DueTimers, until: Clocks, cx: &mut Context) -> Result<bool, CallError> {
        let (domain, count) = (due.domain, due.times.len());
        self.last_fired = count;
        let keys = decode(&self.step.key_fields(), due.keys.iter())?;
        let access = due.access(cx.clocks);
        let values = self.state.read_values(&access)?;
        self.state.fetch_maps(None, &due.keys).map_err(Fault::from)?;
        cx.lap(Phase::State);

        let shown_keys = if self.call.manifest.reads_key { &keys[..] } else { &[] };
        let keyed = Keyed { count: due.keys.len(), slots: &due.slots, keys: shown_keys, values: &values };
        let call = Due { domain, times: &due.times, tags: &due.tags, keyed, clocks: cx.clocks };
        let result = self.guest.fire(&call, &self.state.reader(&access));
        cx.lap_call(self.guest.take_guest_time());
        self.state.note_call(count);
        let result = self.accept(result);
        if matches!(&result, Err(CallError::Failed(failure)) if call.may_be_stale(failure)) {
            self.grouping.set_back();
        }
        let Some(mut effects) = result? else { return Ok(false) };
        self.grouping.cautious_calls = self.grouping.cautious_calls.saturating_sub(1);
        if due.has_groups() && effects.timers.as_ref().is_some_and(|writes| due.is_disturbed_by(writes, until)) {
            self.grouping.set_back();
            self.timer_narrowing.forget_search();
            return Ok(false);
        }
        self.state.check_names(&effects, &due.keys, &due.slots)?;

        let times = if domain == TimeDomain::Event { due.times.clone() } else { cx.on_time(&due.times) };
        let batch = Batch { rows: count, times: Some(times), ..Batch::default() };
        let of_timers = |key| if due.has_groups() { take_column(&key, &due.slots) } else { Ok(key) };
        let keys = keys.into_iter().map(of_timers).collect::<Result<Vec<_>, _>>()?;
        let parents = Parents { batch: &batch, keys: &keys, named: &[] };
        self.carried_bytes(&effects.outputs, &parents)?;
        for rows in effects.outputs.drain(..) {
            self.complete(rows, &batch, cx).emit(&parents, cx)?;
        }
        cx.lap(Phase::Boundary);

        self.delete_timers(due)?;
        self.state.apply(&mut effects, &access, writer_of(""))?;
        let (latest_time, is_ending) = (cx.latest_time, cx.ending);
        let fired = Fired { domain, keys: &due.keys, times: &due.last_times, until, latest_time, is_ending };
        let breaks = self.chains.follow(&fired, effects.timers.as_ref());
        if let Some(writes) = &effects.timers {
            self.state.apply_timers(writes, &due.keys, |index| fired.may_set(writes, index, &breaks))?;
        }
        for (slot, failure) in breaks.into_iter().filter_map(|(slot, failure)| Some((slot, failure?))) {
            self.reject_timer(due, slot, failure, cx)?;
        }
        Ok(true)
    }

    /// Unless timers are grouped, a key's next one waits for the next call, since this one's handler may delete it.
    fn due_timers(&self, domain: TimeDomain, until: i64, limit: usize) -> DueTimers {
        let (mut keys, mut times, mut tags) = (Keys::new(self.slots.keys.hasher().clone()), Vec::new(), Vec::new());
        let (lives, on_event_time) = (&self.state.lives, domain == TimeDomain::Event);
        // Each key sees its state at one event time, and is migrated and followed along a chain as one timer's.
        let groups = self.call.manifest.groups_timers
            && self.grouping.cautious_calls == 0
            && !(self.state.lives_by_event_time() || self.state.is_migrating() || self.chains.is_running());
        let (mut slots, mut last_times) = (Vec::new(), Vec::new());
        let (mut seen, mut last) = (HashTable::with_capacity(limit.min(self.last_fired * 2)), until);
        for (looked_at, timer) in self.state.timers(domain).due(until).enumerate() {
            if times.len() == limit || looked_at > times.len() * 4 + 16 || timer.time > last {
                break;
            }
            if on_event_time && looked_at == 0 {
                last = *lives.times_like(timer.time.max(lives.horizon)).end();
            }
            let hash = keys.hasher().hash(timer.key, &[]);
            let is_same = |&slot: &usize| same_bytes(keys.get(slot), timer.key);
            let slot = match seen.entry(hash, is_same, |&slot| keys.hashes()[slot]) {
                Entry::Vacant(place) => {
                    keys.push(timer.key, hash);
                    last_times.push(timer.time);
                    *place.insert(keys.len() - 1).get()
                }
                Entry::Occupied(slot) if groups => *slot.get(),
                Entry::Occupied(_) => continue,
            };
            last_times[slot] = timer.time;
            slots.push(slot as u32);
            times.push(timer.time);
            tags.push(timer.tag);
        }
        let timed = if on_event_time && self.state.lives_by_event_time() { &times[..] } else { &[] };
        let event_times = timed.iter().map(|&time| time.max(lives.horizon)).collect();
        let tags = BinaryArray::from_iter_values(tags);
        DueTimers { domain, keys, last_times, slots: slots.into(), times: times.into(), tags, event_times }
    }

    fn delete_timers(&mut self, due: &DueTimers) -> Result<(), Fault> {
        let timers = self.state.timers_mut(due.domain);
        for (index, &slot) in due.slots.iter().enumerate() {
            let key = due.keys.get(slot as usize);
            timers.delete(Timer { time: due.times[index], key, tag: due.tags.value(index) })?;
        }
        Ok(())
    }

    fn reject_timer(&self, due: &DueTimers, slot: usize, failure: Failure, cx: &mut Context) -> Result<(), Fault> {
        let keys = decode(&self.step.key_fields(), std::iter::once(due.keys.get(slot)))?;
        cx.reject_key(format!("the timer at {}", text::timestamp(due.last_times[slot])), &keys, 0, failure);
        Ok(())
    }
}
