//! One subtask within a task: its queue, its place in time, and its snapshots.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use wasmill_api::{Batch, Fault, Room, SplitState, change};
use wasmill_checkpoint::{INLET_SPLIT, InFlight};
use wasmill_plan::{EdgeId, StepId, StepKind};

use super::holding::Holding;
use super::overtaking::Recovering;
use super::sampler::Sampler;
use super::yielding::Yielding;
use crate::barrier::Barrier;
use crate::context::Context;
use crate::control::{Control, Event, Events, Snapshot};
use crate::exchange::{Message, Rows};
use crate::feed::Outbox;
use crate::job::Binding;
use crate::metrics::Phase;
use crate::operator::{Budgeted, SinkOperator};
use crate::revision::{Rider, Switch, Tap, Tapped};
use crate::sizing::{Ration, Slicer};

/// A full sink wakes its task when it has room, but may have failed meanwhile.
const LONGEST_FULL_WAIT: Duration = Duration::from_secs(1);

/// What has arrived but may go on only once the operator has caught up with the clocks.
#[derive(Default)]
struct Withheld {
    watermark: bool,
    idle: bool,
    loaded: bool,
    end: bool,
}

/// A snapshot whose stores are still being encoded.
struct Sealed {
    snapshot: Snapshot,
    /// The names of those stores.
    stores: Vec<String>,
}

/// A subtask that takes rows.
pub(super) struct Node {
    pub step: StepId,
    pub cx: Context,
    /// Messages, each with its input. It holds no more than one call upstream gave.
    pub queue: VecDeque<(usize, Message)>,
    /// At the head of a chain, where the queue's one batch comes from.
    pub edge: EdgeId,
    pub recovering: Option<Recovering>,
    /// The most rows or timers for the next call, for the sake of later steps.
    pub most_rows: usize,
    /// The rows that its last call took, and the time that they needed, at its `rate` too.
    pub last_call: (usize, Duration),
    /// The operator has timers or windows due.
    pub behind: bool,
    pub ended: bool,
    pub subtask: usize,
    /// Its `holds-back`, in microseconds.
    pub holds_back: i64,
    /// It snapshots the stores that every subtask has a copy of.
    pub keeps_replicas: bool,
    /// Behind an intake, what to store with each barrier that is on its way.
    pub splits: VecDeque<Vec<SplitState>>,
    pub operator: Budgeted,
    pub yielding: Yielding,
    /// Present for a lookup, and for a sink that stores its backlog.
    pub holding: Option<Holding>,
    pub ration: Option<Ration>,
    pub slicer: Slicer,
    sampler: Sampler,
    /// Its last rows waited for its sink or service.
    pub is_full: bool,
    /// How many rows of the queue's first batch have been taken.
    pub taken: usize,
    withheld: Withheld,
    sealed: Option<Sealed>,
    tap: Option<Arc<dyn Tap>>,
}

/// The rows that a barrier has overtaken, and the watermark after them.
pub(super) struct Overtaken {
    pub in_flight: Vec<InFlight>,
    pub watermark: i64,
}

impl Node {
    pub fn new(
        step: StepId,
        subtask: usize,
        operator: Budgeted,
        cx: Context,
        ration: Option<Ration>,
        batch_rows: usize,
    ) -> Self {
        Self {
            step,
            cx,
            queue: VecDeque::new(),
            edge: (0, 0),
            recovering: None,
            most_rows: usize::MAX,
            last_call: (0, Duration::ZERO),
            // A checkpoint may have been taken in the middle of a burst.
            behind: true,
            ended: false,
            subtask,
            holds_back: 0,
            keeps_replicas: false,
            splits: VecDeque::new(),
            operator,
            yielding: Yielding::default(),
            holding: None,
            ration,
            slicer: Slicer::new(batch_rows),
            sampler: Sampler::new(),
            is_full: false,
            taken: 0,
            withheld: Withheld { watermark: true, ..Withheld::default() },
            sealed: None,
            tap: None,
        }
    }

    pub fn has_input(&self) -> bool {
        !self.queue.is_empty() || self.recovering.is_some()
    }

    pub fn withholds_loaded(&self) -> bool {
        self.withheld.loaded && self.operator.held_watermark().is_some()
    }

    pub fn is_at_barrier(&self) -> bool {
        matches!(self.queue.front(), Some((_, Message::Barrier(_))))
    }

    /// Deals with some of the queue's first message, or says until when the rate forbids it.
    pub fn take_message(
        &mut self,
        events: &Events,
        control: &Control,
        slice: usize,
        out: &mut Outbox,
    ) -> Result<Option<Duration>, Fault> {
        let Some((input, message)) = self.queue.pop_front() else { return self.replay().map(|()| None) };
        let room = if matches!(message, Message::Rows(_)) { self.room(control)? } else { Room::Free };
        self.is_full = room != Room::Free;
        if let Room::Full(wait) = room {
            self.queue.push_front((input, message));
            return Ok(Some(self.cx.clock.elapsed() + wait.unwrap_or(LONGEST_FULL_WAIT)));
        }
        match message {
            Message::Rows(rows) => return self.take_rows(input, rows, out),
            Message::Barrier(_) if self.sealed.is_some() => {
                self.queue.push_front((input, message));
                self.encode_snapshot(events, slice);
            }
            Message::Barrier(barrier) => {
                self.pass_barrier(
                    barrier,
                    Overtaken { in_flight: Vec::new(), watermark: self.cx.clocks.watermark },
                    events,
                    control,
                )?;
                out.push((None, message));
            }
            Message::Watermark(watermark) => {
                self.cx.clocks.watermark = self.cx.clocks.watermark.max(watermark);
                self.cx.own.show_watermark(self.cx.clocks.watermark);
                self.offer(Tapped::Watermark(watermark));
                (self.withheld.watermark, self.withheld.idle) = (true, false);
                self.fall_behind();
            }
            Message::Idle => {
                self.withheld.idle = true;
                self.fall_behind();
            }
            Message::Loaded => {
                self.withheld.loaded = true;
                self.fall_behind();
            }
            Message::End => {
                self.offer(Tapped::End);
                (self.cx.clocks.watermark, self.cx.ending, self.withheld.end) = (i64::MAX, true, true);
                self.fall_behind();
            }
        }
        Ok(None)
    }

    /// Fires some of what is due, and sends on what was withheld once nothing is.
    pub fn advance(&mut self, out: &mut Outbox) -> Result<(), Fault> {
        let start = self.cx.start_lap();
        (self.cx.max_rows, self.cx.read_at) = (self.slicer.rows().min(self.most_rows), None);
        let caught_up = self.operator.advance(&mut self.cx)?;
        let took = self.cx.lap(Phase::State).saturating_sub(start);
        if !caught_up {
            self.slicer.record(self.cx.max_rows, took);
        }
        self.finish_call(0, out)?;
        let caught_up = caught_up || self.yields_to_rows();
        self.behind = !caught_up;
        if let Some(held) = self.operator.held_watermark() {
            if held > self.cx.passed_watermark {
                self.cx.passed_watermark = held;
                out.push((None, Message::Watermark(held)));
            }
        } else if caught_up {
            let Withheld { watermark, idle, loaded, end } = std::mem::take(&mut self.withheld);
            // Event time ends for later steps only after the last rows of wall-clock timers.
            self.withheld.watermark =
                watermark && self.cx.clocks.watermark == i64::MAX && !self.cx.ending && self.operator.has_wall_timers();
            let watermark = watermark && !self.withheld.watermark;
            if watermark {
                self.cx.passed_watermark = self.cx.clocks.watermark;
            }
            let lag = if self.cx.clocks.watermark == i64::MAX {
                0
            } else {
                self.operator.watermark_lag().saturating_add(self.holds_back)
            };
            let time = Message::Watermark(self.cx.clocks.watermark.saturating_sub(lag));
            let signals = [(watermark, time), (idle, Message::Idle), (loaded, Message::Loaded), (end, Message::End)];
            out.extend(signals.into_iter().filter(|(due, _)| *due).map(|(_, message)| (None, message)));
            self.ended |= end;
        }
        Ok(())
    }

    pub fn resume(&mut self, out: &mut Outbox) -> Result<(), Fault> {
        self.cx.start_lap();
        self.operator.resume(&mut self.cx)?;
        self.finish_call(0, out)
    }

    pub fn is_sealed(&self) -> bool {
        self.sealed.is_some()
    }

    /// Encodes about `entries` entries of the sealed snapshot, and reports it once it is whole.
    pub fn encode_snapshot(&mut self, events: &Events, entries: usize) {
        let Some(Sealed { snapshot, stores: unfinished }) = &mut self.sealed else { return };
        let start = self.cx.start_lap();
        let mut stores = self.operator.stores();
        while let Some(store) =
            stores.iter_mut().find(|store| unfinished.last().is_some_and(|name| name == store.name()))
            && let Some(delta) = store.take_snapshot(entries)
        {
            snapshot.deltas.push(delta);
            unfinished.pop();
        }
        let took = self.cx.lap(Phase::State).saturating_sub(start);
        self.cx.metrics.barrier_pause.record(took, 1);
        if let Some(sealed) = self.sealed.take_if(|sealed| sealed.stores.is_empty()) {
            events(Event::Snapshot(Box::new(sealed.snapshot)));
        }
    }

    pub fn fall_behind(&mut self) {
        if !std::mem::replace(&mut self.behind, true) {
            self.cx.clocks.now = self.cx.clock.now_micros();
        }
    }

    fn phase(&self) -> Phase {
        if matches!(self.cx.step.kind, StepKind::Sink(_)) { Phase::Sink } else { Phase::State }
    }

    fn take_rows(&mut self, input: usize, mut rows: Rows, out: &mut Outbox) -> Result<Option<Duration>, Fault> {
        let start = self.cx.start_lap();
        if std::mem::take(&mut rows.is_table) {
            self.offer(Tapped::Rows { input, batch: &rows.batch.slice(0, 0), is_table: true });
            self.operator.forget_table(input);
        }
        let wanted = self.slicer.rows().min(self.most_rows).min(rows.batch.rows - self.taken);
        if wanted == 0 {
            return Ok(None);
        }
        let allowed = match self.ration.as_mut().map_or(Ok(wanted), |ration| ration.take(wanted, start)) {
            Ok(allowed) => self.keep_update_whole(&rows.batch, allowed),
            Err(until) => {
                self.queue.push_front((input, Message::Rows(rows)));
                return Ok(Some(until));
            }
        };
        (self.cx.clocks.now, self.cx.max_rows) = (self.cx.clock.now_micros(), self.slicer.rows());
        self.cx.read_at = rows.read_at;
        // Idleness that waits behind earlier rows is over.
        self.withheld.idle &= self.operator.held_watermark().is_none();
        let slice = (allowed < rows.batch.rows).then(|| rows.batch.slice(self.taken, allowed));
        self.sampler.offer(input, &rows.batch, start, &self.cx);
        let used = self.operator.process(input, slice.as_ref().unwrap_or(&rows.batch), &mut self.cx)?;
        if self.tap.is_some() && used > 0 {
            self.offer(Tapped::Rows { input, batch: &rows.batch.slice(self.taken, used), is_table: false });
        }
        let phase = self.phase();
        let end = self.cx.lap(phase);
        let (took, row_time) = (end.saturating_sub(start), self.ration.as_ref().map(|ration| ration.row_time));
        self.slicer.record(used, took);
        self.last_call = (used, took.max(row_time.unwrap_or_default() * used as u32));
        if let Some(read_at) = rows.read_at.filter(|_| phase == Phase::Sink) {
            self.cx.metrics.latency.record(end.saturating_sub(read_at), used as u64);
        }
        self.finish_call(used, out)?;
        self.behind |= self.operator.is_behind(self.cx.clocks.watermark);
        self.taken = (self.taken + used) % rows.batch.rows;
        if self.taken > 0 || used == 0 {
            self.queue.push_front((input, Message::Rows(rows)));
        }
        Ok(None)
    }

    /// Moves the end of the next `rows` rows from between the halves of an update, since a barrier may follow them.
    fn keep_update_whole(&self, batch: &Batch, rows: usize) -> usize {
        let end = self.taken + rows;
        if end == batch.rows || batch.change(end - 1) != change::UPDATE_BEFORE {
            return rows;
        }
        let whole = if rows > 1 { rows - 1 } else { 2 };
        self.ration.iter().for_each(|ration| ration.settle(rows, whole));
        whole
    }

    fn finish_call(&mut self, rows: usize, out: &mut Outbox) -> Result<(), Fault> {
        let state_bytes = self.operator.stores().iter().map(|store| store.live_bytes()).sum();
        self.cx.own.state_bytes.store(state_bytes, Relaxed);
        if let Some(idle) = self.cx.announces.take() {
            (self.withheld.watermark, self.withheld.idle, self.behind) = (true, idle, true);
            self.cx.own.show_watermark(self.cx.clocks.watermark);
        }
        let emitted = self.cx.finish_call(rows)?.into_iter();
        out.extend(emitted.map(|(port, batch)| (Some(port), Message::Rows(Rows::new(batch, self.cx.read_at)))));
        Ok(())
    }

    fn offer(&mut self, item: Tapped<'_>) {
        self.tap.take_if(|tap| !tap.offer(self.subtask, item));
    }

    pub fn pass_barrier(
        &mut self,
        barrier: Barrier,
        overtaken: Overtaken,
        events: &Events,
        control: &Control,
    ) -> Result<(), Fault> {
        let start = self.cx.start_lap();
        let rider = control.rider(barrier);
        self.yielding.pass(barrier);
        self.holding.iter_mut().for_each(|holding| holding.pass(barrier, control));
        // A file has one set of columns.
        let closes = matches!(&rider, Some(Rider::Switch(switch)) if switch.new_part(self.step).is_some());
        self.seal(Barrier { last: barrier.last || closes, ..barrier }, overtaken)?;
        match &rider {
            Some(Rider::Switch(switch)) => self.go_over(switch, &control.run, barrier)?,
            Some(Rider::Tap(step, tap)) if *step == self.step => {
                self.tap = Some(tap.clone());
                self.offer(Tapped::Watermark(self.cx.clocks.watermark));
            }
            _ => {}
        }
        let took = self.cx.lap(self.phase()).saturating_sub(start);
        self.cx.metrics.barrier_pause.record(took, 1);
        if let Some(Rider::Switch(switch)) = rider {
            switch.note_pause(took);
        }
        self.encode_snapshot(events, 1);
        Ok(())
    }

    fn go_over(&mut self, switch: &Switch, run: &str, barrier: Barrier) -> Result<(), Fault> {
        let step = switch.step(self.step);
        (self.cx.step, self.cx.is_on_trial, self.tap) = (step.clone(), switch.job.is_on_probation(self.step), None);
        match switch.new_part(self.step) {
            Some(binding @ Binding::Sink(sink)) => {
                binding.show_outage(&self.cx.own);
                *self.operator = Box::new(SinkOperator::new(sink.writer(run, self.subtask, barrier.checkpoint + 1)?));
            }
            Some(_) => {
                self.operator.rebind(step, switch.take_guest(self.step, self.subtask));
                self.slicer.forget();
            }
            None => self.operator.rebind(step, None),
        }
        Ok(())
    }

    fn seal(&mut self, barrier: Barrier, Overtaken { in_flight, watermark }: Overtaken) -> Result<(), Fault> {
        self.cx.late.stored_watermark = watermark;
        let inlet = self.splits.front_mut().and_then(|splits| splits.iter_mut().find(|it| it.name == INLET_SPLIT));
        inlet.into_iter().for_each(|inlet| inlet.greatest_time = self.cx.latest_time);
        let snapshot = Snapshot {
            checkpoint: barrier.checkpoint,
            step: self.step,
            subtask: self.subtask,
            watermark,
            in_flight,
            late: self.cx.late.dropped,
            splits: self.splits.pop_front().unwrap_or_default(),
            output: self.operator.prepare(barrier)?,
            ..Snapshot::default()
        };
        let mut stores = Vec::new();
        for store in self.operator.stores().into_iter().rev() {
            if store.scope().replicated && !self.keeps_replicas {
                store.skip_snapshot();
            } else {
                store.seal(barrier.complete);
                stores.push(store.name().to_owned());
            }
        }
        self.sealed = Some(Sealed { snapshot, stores });
        Ok(())
    }
}
