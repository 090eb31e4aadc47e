//! An operator whose logic is a module: each call is a transaction on the host's state.

mod chains;
mod firing;
mod output;
mod rounds;

use std::sync::Arc;

use wasmill_api::guest::{Call, CallError, Clocks, Effects, Guest, Keyed};
use wasmill_api::{Batch, Fault, TimeDomain, gather, take_column};
use wasmill_plan::{ModuleCall, Step};
use wasmill_state::{Overflow, Scope, Slots, Store};

use self::chains::Chains;
use self::firing::Grouping;
use self::output::Parents;
use self::rounds::{Habit, Rounds};
use super::Operator;
use super::expiry::Access;
use super::state::{GuestState, writer_of};
use crate::context::Context;
use crate::metrics::Phase;
use crate::sizing::{Narrowed, Narrowing};

/// One subtask of an operator step.
pub(crate) struct GuestOperator {
    step: Arc<Step>,
    call: Arc<ModuleCall>,
    guest: Box<dyn Guest>,
    state: GuestState,
    slots: Slots,
    row_narrowing: Narrowing,
    timer_narrowing: Narrowing,
    chains: Chains,
    grouping: Grouping,
    /// Present while a batch is taken in several calls.
    rounds: Option<Box<Rounds>>,
    /// The rows that rounds have dealt with, and that are yet to be reported as taken.
    taken_ahead: usize,
    habit: Habit,
    /// The keys and entries that calls have used since the last sweep.
    unswept: usize,
    /// The timers of the last call, which is the best guess at the next.
    last_fired: usize,
}

impl GuestOperator {
    pub fn new(step: Arc<Step>, call: Arc<ModuleCall>, guest: Box<dyn Guest>, scope: &Scope) -> Self {
        Self {
            state: GuestState::new(&call.manifest, scope),
            step,
            call,
            guest,
            slots: Slots::new(scope.hasher()),
            row_narrowing: Narrowing::default(),
            timer_narrowing: Narrowing::default(),
            chains: Chains::default(),
            grouping: Grouping::default(),
            rounds: None,
            taken_ahead: 0,
            habit: Habit::Unknown,
            unswept: 0,
            last_fired: 0,
        }
    }

    /// Works out what the module has to migrate. It follows any change of the stores or the manifest.
    pub fn plan_migration(&mut self) {
        self.state.plan_migration(&self.call.manifest);
    }

    /// Makes one call on the next rows, which are the first of `batch` or of a round. Returns how many it has
    /// taken, and whether that was by rejecting one. `has_slots` says that all of `batch` has its slots.
    fn take_rows(
        &mut self,
        input: usize,
        batch: &Batch,
        has_slots: bool,
        cx: &mut Context,
    ) -> Result<(usize, bool), Fault> {
        let round = self.rounds.as_ref().map(|rounds| rounds.rest());
        let (available, first) = round.map_or((batch.rows, 0), |rows| (rows.len(), rows[0] as usize));
        let narrowed = Narrowing::attempt(
            self,
            |own| &mut own.row_narrowing,
            available,
            |own, limit| {
                let rows @ 1.. = own.ready_rows(input, batch, limit, cx)? else { return Ok(None) };
                if !has_slots || rows < batch.rows || own.state.is_migrating() {
                    own.assign_slots(input, batch, rows);
                }
                Ok(match own.call_on_rows(input, batch, rows, cx) {
                    Ok(false) => None,
                    // A row may have failed only because it did not see what an earlier one wrote.
                    Err(CallError::Failed(_)) if own.give_up_guess() => None,
                    result => Some((rows, result.map(drop))),
                })
            },
        )?;
        Ok(match narrowed {
            Narrowed::Took(rows) => (rows, false),
            Narrowed::Again => (0, false),
            Narrowed::Guilty(failure) => {
                cx.reject_row(input, batch, first, failure);
                (1, true)
            }
        })
    }

    /// Some `columns` of the next `rows` rows.
    fn next_rows(&self, batch: &Batch, columns: &[usize], rows: usize) -> Result<Batch, Fault> {
        match &self.rounds {
            Some(rounds) => batch.project(columns).take(&rounds.rest()[..rows].to_vec().into()),
            None => Ok(batch.project(columns).slice(0, rows)),
        }
    }

    /// Migrates a slice of what the next `rows` rows will read, and returns how many of them are ready.
    fn ready_rows(&mut self, input: usize, batch: &Batch, rows: usize, cx: &mut Context) -> Result<usize, Fault> {
        if !self.state.is_migrating() {
            return Ok(rows);
        }
        let (spec, rows) = (&self.step.inputs[input], rows.min(self.state.call_limit));
        let keyed = self.next_rows(batch, &spec.key, rows)?;
        self.slots.assign(&keyed.columns, if spec.keyed { rows } else { 0 });
        let access = Access { keys: &self.slots.keys, clocks: cx.clocks, event_times: &[] };
        Ok(match self.state.migrate_for(&access, self.guest.as_mut(), cx)? {
            0 => 0,
            slots => self.slots.first_rows.get(slots).map_or(rows, |&row| row as usize),
        })
    }

    /// Gives the next `rows` rows their slots, whose first rows count in `batch`.
    fn assign_slots(&mut self, input: usize, batch: &Batch, rows: usize) {
        let (spec, manifest) = (&self.step.inputs[input], &self.call.manifest);
        let needs_slots = !manifest.states.is_empty() || manifest.sets_timers || manifest.reads_key;
        match &mut self.rounds {
            Some(rounds) => rounds.fill(&mut self.slots, rows),
            None if !spec.keyed => self.slots.assign(&[], 0),
            None if needs_slots => self.slots.assign(&batch.project(&spec.key).slice(0, rows).columns, rows),
            // Without state a key need not be looked for, but the guest must still see that rows have one.
            None => self.slots.assign(&[], rows),
        }
    }

    /// Calls on the next `rows` rows, which have their slots. Returns false, having changed nothing, if the
    /// call was interrupted or rested on a wrong guess.
    fn call_on_rows(&mut self, input: usize, batch: &Batch, rows: usize, cx: &mut Context) -> Result<bool, CallError> {
        let read = self.next_rows(batch, &self.call.reads[input], rows)?;
        let sliced = (self.rounds.is_none() && rows < batch.rows).then(|| batch.slice(0, rows));
        let batch = sliced.as_ref().unwrap_or(batch);
        let (spec, manifest, slots) = (&self.step.inputs[input], &self.call.manifest, &self.slots);
        let key_columns = batch.project(&spec.key).columns;
        let (mut event_times, mut clocks) = (Vec::new(), cx.clocks);
        if let Some(times) = batch.times.as_ref().filter(|_| self.state.lives_by_event_time()) {
            event_times.extend(slots.first_rows.iter().map(|&row| times[row as usize].max(clocks.watermark)));
            clocks.watermark = times[0].max(clocks.watermark);
        }
        let access = Access { keys: &slots.keys, clocks, event_times: &event_times };
        let values = self.state.read_values(&access)?;
        self.state.fetch_maps(Some(input), &slots.keys).map_err(Fault::from)?;
        let mut slot_keys = Vec::new();
        if manifest.reads_key {
            let first_rows = slots.first_rows.clone().into();
            slot_keys = key_columns.iter().map(|column| take_column(column, &first_rows)).collect::<Result<_, _>>()?;
        }
        cx.lap(Phase::State);

        let call = Call {
            input,
            rows,
            columns: &read.columns,
            times: read.times.as_deref().filter(|_| manifest.reads_time).unwrap_or_default(),
            changes: read.changes.as_deref().unwrap_or_default(),
            keyed: Keyed { count: slots.keys.len(), slots: &slots.of_rows, keys: &slot_keys, values: &values },
            clocks: cx.clocks,
        };
        let result = self.guest.process(&call, &self.state.reader(&access));
        cx.lap_call(self.guest.take_guest_time());
        self.state.note_call(rows);
        let Some(mut effects) = self.accept(result)? else { return Ok(false) };
        self.state.check_names(&effects, &slots.keys, &slots.of_rows)?;
        if !event_times.is_empty() {
            self.habit.learn(&values, &effects);
        }
        if self.rounds.as_ref().is_some_and(|rounds| rounds.has_guessed_wrong(&effects)) {
            self.give_up_guess();
            return Ok(false);
        }

        let (parents, mut outputs) = (Parents::of(spec, batch, &key_columns), std::mem::take(&mut effects.outputs));
        if let Some(picked) = self.rounds.as_ref().map(|rounds| &rounds.rest()[..rows]) {
            for rows in &mut outputs {
                let in_batch = rows.parents.as_ref().map_or_else(|| picked.to_vec().into(), |at| gather(picked, at));
                rows.parents = Some(in_batch);
            }
        }
        let carried_bytes = self.carried_bytes(&outputs, &parents)?;
        let made: Vec<_> = outputs.into_iter().map(|rows| self.complete(rows, batch, cx)).collect();
        match &mut self.rounds {
            Some(rounds) => rounds.held.add(made, carried_bytes),
            None => made.into_iter().try_for_each(|made| made.emit(&parents, cx))?,
        }
        cx.lap(Phase::Boundary);

        self.state.apply(&mut effects, &access, writer_of(&spec.name))?;
        if let Some(writes) = &effects.timers {
            self.state.apply_timers(writes, &slots.keys, |_| true)?;
        }
        self.unswept += slots.keys.len() + effects.maps.iter().map(|writes| writes.slots.len()).sum::<usize>();
        Ok(true)
    }

    /// A call's effects, or nothing if it was interrupted.
    fn accept(&self, result: Result<Effects, CallError>) -> Result<Option<Effects>, CallError> {
        if let Some(error) = self.state.read_failure.get() {
            return Err(Fault::from(error.clone()).into());
        }
        (!self.state.is_interrupted()).then_some(result).transpose()
    }

    /// The work that needs no row or timer. No event-time timer may be due.
    fn tidy(&mut self, cx: &mut Context) -> Result<(), Fault> {
        self.state.sweep_if_due(cx.clocks.now)?;
        self.state.migrate_if_due(self.guest.as_mut(), cx)
    }
}

impl Operator for GuestOperator {
    fn process(&mut self, input: usize, batch: &Batch, cx: &mut Context) -> Result<usize, Fault> {
        let times = batch.times.as_deref().unwrap_or_default();
        let taken = if !times.is_empty() && self.state.lives_by_event_time() {
            self.take_in_rounds(input, batch, times, cx)?
        } else {
            self.take_rows(input, batch, false, cx)?.0
        };
        if self.call.manifest.sets_timers {
            cx.latest_time = times.iter().take(taken).fold(cx.latest_time, |latest, &time| latest.max(time));
        }
        // Twice the rate of writing, so that expired entries never outnumber live ones for long.
        self.state.sweep(cx.clocks.now, std::mem::take(&mut self.unswept) * 2)?;
        Ok(taken)
    }

    fn advance(&mut self, cx: &mut Context) -> Result<bool, Fault> {
        let Clocks { watermark, now } = cx.clocks;
        let until = Clocks { watermark, now: if cx.ending { i64::MAX } else { now } };
        if watermark < i64::MAX {
            cx.latest_time = cx.latest_time.max(watermark);
        }
        if self.is_due(TimeDomain::Event, watermark) {
            return self.fire(TimeDomain::Event, until, cx).map(|()| false);
        }
        self.state.reach(watermark);
        if !self.is_due(TimeDomain::Processing, until.now) {
            self.chains.end();
            return self.tidy(cx).map(|()| true);
        }
        if self.chains.is_running() {
            self.tidy(cx)?;
        }
        self.fire(TimeDomain::Processing, until, cx).map(|()| false)
    }

    fn is_mid_batch(&self) -> bool {
        self.rounds.is_some() || self.taken_ahead > 0
    }

    fn chained_clock(&self, watermark: i64) -> Option<TimeDomain> {
        let clock =
            || if self.is_due(TimeDomain::Event, watermark) { TimeDomain::Event } else { TimeDomain::Processing };
        self.chains.is_running().then(clock)
    }

    fn is_behind(&self, watermark: i64) -> bool {
        !self.is_mid_batch() && self.is_due(TimeDomain::Event, watermark)
    }

    fn wake_at(&self) -> Option<i64> {
        self.state.wake_at()
    }

    fn has_wall_timers(&self) -> bool {
        self.is_due(TimeDomain::Processing, i64::MAX)
    }

    fn forget_table(&mut self, input: usize) {
        self.state.forget_broadcast(writer_of(&self.step.inputs[input].name));
    }

    fn rebind(&mut self, step: &Arc<Step>, guest: Option<Box<dyn Guest>>) {
        let call = step.module_call().expect("a swap keeps each step's kind");
        (self.step, self.call) = (step.clone(), Arc::new(call.clone()));
        if let Some(guest) = guest {
            (self.guest, self.timer_narrowing, self.row_narrowing) =
                (guest, Narrowing::default(), Narrowing::default());
            (self.habit, self.grouping) = (Habit::Unknown, Grouping::default());
            self.chains.forget();
            self.state.redeclare(&call.manifest);
            self.plan_migration();
        }
    }

    fn stores(&mut self) -> Vec<&mut Store> {
        self.state.stores()
    }

    fn restored(&mut self, _watermark: i64) -> Result<(), Fault> {
        self.plan_migration();
        self.state.reindex()
    }

    fn use_disk(&mut self, overflow: &Overflow) {
        self.state.use_disk(overflow);
    }

    fn memory_bytes(&mut self) -> u64 {
        self.state.memory_bytes()
    }

    fn evict(&mut self) -> Result<(), Fault> {
        self.state.evict()
    }
}
