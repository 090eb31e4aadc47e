//! Drives one subtask of a source: reads its splits, and makes their watermarks.
//!
//! Splits are read one after another, in the order dealt. One that waits its turn holds the
//! watermark at its first row's time, which is looked up beforehand, so a folder of daily files
//! flows like one file.

mod board;
mod event_time;
mod latch;
mod splits;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;
use std::time::Duration;

use wasmill_plan::{EventTime, Port, Schema, SourceSpec};

pub(crate) use self::board::Board;
use self::board::Standing;
use self::event_time::{assign_times, cuts, watermark_of};
pub(crate) use self::latch::Latch;
use self::splits::{Split, Splits};
use crate::batch::Batch;
use crate::control::{Control, Event, Events, SplitState};
use crate::exchange::{Message, Rows};
use crate::fault::{Fault, Reject};
use crate::operator::{Context, Sources};
use crate::source::{Read, Source};
use crate::throttle::Throttle;

/// How many records are looked through for a waiting split's first event time.
const PROBE_ROWS: usize = 64;
/// How many such looks may wait for a server at once.
const MAX_PROBES: usize = 16;

/// How a source subtask is tied to the rest of its job.
pub(crate) struct Ties {
    pub subtask: usize,
    pub board: Arc<Board>,
    pub waker: Waker,
    pub throttle: Option<Arc<Throttle>>,
    /// Nothing is read until these bootstrap inputs are loaded.
    pub bootstraps: Vec<Arc<Latch>>,
    /// Opens when every source but the lookup tables has ended.
    pub inputs_ended: Arc<Latch>,
    /// This is a lookup table, which never ends by itself.
    pub is_lookup: bool,
    pub control: Arc<Control>,
    pub events: Events,
}

/// What one poll came to.
pub(crate) enum Polled {
    /// It did something, and read this many records.
    Read(usize),
    /// There is nothing to do until the task is woken, or until this time.
    Nothing(Option<Duration>),
}

/// The messages of one poll, in order: rows for one output, the rest for all.
pub(crate) type Outbox = Vec<(Option<Port>, Message)>;

/// One subtask of a source.
pub(crate) struct Feed {
    ties: Ties,
    /// The board's, until a swap asks for other columns.
    source: Arc<dyn Source>,
    schema: Schema,
    rule: Option<EventTime>,
    splits: Splits,
    /// The last watermark sent.
    watermark: i64,
    idle: bool,
    last_active: Duration,
    loaded: bool,
    ended: bool,
    backlogged: bool,
}

impl Feed {
    pub fn new(spec: &SourceSpec, ties: Ties, cx: &Context) -> Self {
        let mut feed = Self {
            source: ties.board.source.clone(),
            ties,
            schema: schema_of(spec),
            rule: spec.event_time.clone(),
            splits: Splits { greatest_time: i64::MIN, ..Splits::default() },
            watermark: i64::MIN,
            idle: false,
            last_active: cx.clock.elapsed(),
            loaded: false,
            ended: false,
            backlogged: false,
        };
        feed.collect(true, cx);
        feed.backlogged = feed.splits.open.iter().any(|split| split.backlog);
        feed.ties.control.backlogged.fetch_add(feed.backlogged.into(), Ordering::AcqRel);
        feed
    }

    pub fn has_nothing_to_read(&self) -> bool {
        self.splits.open.is_empty() && self.source.watch_interval().is_none()
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    pub fn snapshot(&self) -> Vec<SplitState> {
        self.splits.snapshot()
    }

    /// Goes on from the same positions with a source that decodes other columns.
    pub fn reopen(&mut self, spec: &SourceSpec, source: Arc<dyn Source>) {
        (self.source, self.schema, self.rule) = (source, schema_of(spec), spec.event_time.clone());
        self.splits.open.iter_mut().for_each(Split::close);
    }

    /// Ends here, whatever is unread.
    pub fn drain(&mut self, out: &mut Outbox) {
        if !self.ended {
            self.end(out);
        }
    }

    /// Reads at most once.
    pub fn poll(&mut self, now: Duration, cx: &mut Context, out: &mut Outbox) -> Result<Polled, Fault> {
        self.ties.bootstraps.retain(|latch| !latch.is_open());
        if self.ended || !(self.ties.bootstraps.is_empty() || self.has_nothing_to_read()) {
            return Ok(Polled::Nothing(None));
        }
        let mut alarm = None;
        if let Some(interval) = self.source.watch_interval() {
            alarm = Some(self.ties.board.look(now, interval)?);
            self.collect(false, cx);
        }
        match self.probe(cx)? {
            Some(true) => return Ok(Polled::Read(0)),
            Some(false) => return Ok(Polled::Nothing(alarm)),
            None => {}
        }
        let mut wait_for = None;
        let read = self.read_next(now, cx, out, &mut alarm, &mut wait_for)?;
        self.send_time(now, wait_for, out, &mut alarm);
        self.send_progress(out);
        Ok(match read {
            None if out.is_empty() => Polled::Nothing(alarm),
            read => Polled::Read(read.unwrap_or(0)),
        })
    }

    fn collect(&mut self, at_start: bool, cx: &Context) {
        for state in self.ties.board.collect(self.ties.subtask) {
            self.splits.greatest_time = self.splits.greatest_time.max(state.greatest_time);
            if state.finished {
                self.splits.finished.push(state);
                continue;
            }
            let size = self.source.size(&state.name);
            cx.metrics.input_size.add(size.unwrap_or(0));
            let backlog = at_start && size.is_some() && !self.ties.is_lookup;
            self.splits.open.push_back(Split::new(state, at_start, backlog));
        }
    }

    /// Looks up the first event time of one waiting split, and says whether it has come. Absent if none lacks it.
    fn probe(&mut self, cx: &Context) -> Result<Option<bool>, Fault> {
        let Some(rule) = self.rule.as_ref().filter(|_| !self.source.prefetches()) else { return Ok(None) };
        let mut outcome = None;
        for split in self.splits.open.iter_mut().skip(1).filter(|split| !split.probed).take(MAX_PROBES) {
            let mut reader = match split.probe.take() {
                Some(reader) => reader,
                None => self.source.open(&split.state.name, split.state.position.as_deref(), &self.ties.waker)?,
            };
            match reader.read(PROBE_ROWS)? {
                Read::Fetching => {
                    (split.probe, outcome) = (Some(reader), Some(false));
                    continue;
                }
                Read::Rows(batch, _) => {
                    let batch = assign_times(rule, cx.clocks.now, &self.schema, &*reader, batch, &mut Vec::new())?;
                    split.state.greatest_time =
                        batch.times.and_then(|times| times.first().copied()).unwrap_or(i64::MIN);
                }
                _ => {}
            }
            split.probed = true;
            return Ok(Some(true));
        }
        Ok(outcome)
    }

    /// Reads from the first split that is neither too far ahead nor without data.
    fn read_next(
        &mut self,
        now: Duration,
        cx: &mut Context,
        out: &mut Outbox,
        alarm: &mut Option<Duration>,
        wait_for: &mut Option<i64>,
    ) -> Result<Option<usize>, Fault> {
        let drift = self.rule.as_ref().and_then(|rule| rule.max_drift_micros);
        let slowest = drift.and_then(|_| self.report(None).slowest);
        for index in 0..self.splits.open.len() {
            if let (Some(rule), Some(drift), Some(slowest)) = (&self.rule, drift, slowest) {
                let needed = watermark_of(rule, self.splits.open[index].state.greatest_time).saturating_sub(drift);
                if needed > slowest {
                    *wait_for = Some(wait_for.map_or(needed, |other| other.min(needed)));
                    continue;
                }
            }
            let allowed = match self
                .ties
                .throttle
                .as_ref()
                .map_or(Ok(cx.max_rows), |rate| rate.take(self.ties.subtask, cx.max_rows, now))
            {
                Ok(rows) => rows,
                Err(at) => {
                    set_alarm(alarm, at);
                    return Ok(None);
                }
            };
            let read = self.read(index, allowed, now, cx, out, alarm)?;
            if let Some(throttle) = &self.ties.throttle {
                throttle.settle(allowed, read.unwrap_or(0));
            }
            if read.is_some() || self.splits.open[index].fetching {
                return Ok(read);
            }
        }
        Ok(None)
    }

    fn read(
        &mut self,
        index: usize,
        max_rows: usize,
        now: Duration,
        cx: &mut Context,
        out: &mut Outbox,
        alarm: &mut Option<Duration>,
    ) -> Result<Option<usize>, Fault> {
        let source = &self.source;
        if self.splits.open[index].reader.is_none() && !source.prefetches() {
            self.splits.make_room();
        }
        let split = &mut self.splits.open[index];
        split.probed = true;
        let reader = match &mut split.reader {
            Some(reader) => reader,
            none => none.insert(source.open(&split.state.name, split.state.position.as_deref(), &self.ties.waker)?),
        };
        let read = reader.read(max_rows)?;
        split.fetching = matches!(read, Read::Fetching);
        let lag = reader.lag();
        if let Some(lag) = lag {
            (split.backlog, split.loading) = (lag.is_backlog, split.loading && !lag.has_caught_up);
        }
        let progress = reader.progress().max(split.counted_progress);
        cx.metrics.input_read.add(progress - std::mem::replace(&mut split.counted_progress, progress));
        let (mut batch, mut rejects, is_table) = match read {
            Read::Rows(batch, rejects) => (batch, rejects, false),
            Read::Table(batch, rejects) => (batch, rejects, true),
            Read::End => {
                self.splits.finish(index);
                return Ok(Some(0));
            }
            Read::Fetching => return Ok(None),
            Read::Pending(retry) => {
                retry.into_iter().for_each(|retry| set_alarm(alarm, now + retry));
                if let Some(idle_after) = self.rule.as_ref().and_then(|rule| rule.idle_after) {
                    let idle_at = *split.quiet_since.get_or_insert(now) + idle_after;
                    split.idle |= now >= idle_at && lag.is_none_or(|lag| lag.is_at_end);
                    (now < idle_at).then(|| set_alarm(alarm, idle_at));
                }
                return Ok(None);
            }
        };
        split.resuming |= split.idle;
        (split.quiet_since, split.idle, self.last_active) = (None, false, now);
        split.loading &= !is_table;
        let records = batch.rows + rejects.len();
        if let Some(rule) = &self.rule {
            batch = assign_times(rule, cx.clocks.now, &self.schema, &**reader, batch, &mut rejects)?;
        }
        rejects.into_iter().for_each(|reject: Reject| cx.reject(reject));
        let interleaves = source.interleaves();
        self.send_rows(index, Rows { batch, read_at: Some(now), is_table }, cx, out)?;
        if interleaves {
            self.splits.open.rotate_left(index + 1);
        }
        Ok(Some(records))
    }

    fn send_rows(&mut self, index: usize, rows: Rows, cx: &Context, out: &mut Outbox) -> Result<(), Fault> {
        cx.metrics.rows_out.add(rows.batch.rows as u64);
        let mut watermarks = Vec::new();
        if let (Some(rule), Some(times)) = (&self.rule, &rows.batch.times) {
            let ceiling = self.splits.slowest_time(Some(index)).map_or(i64::MAX, |time| watermark_of(rule, time));
            let Split { state, resuming, .. } = &mut self.splits.open[index];
            watermarks = cuts(rule, times, &mut state.greatest_time, self.watermark, ceiling);
            *resuming &= watermark_of(rule, state.greatest_time) < self.watermark;
            self.splits.greatest_time = self.splits.greatest_time.max(state.greatest_time);
        }
        let Some(output) = cx.step.output(Port::Main) else { return Ok(()) };
        let columns = Sources { made: &rows.batch.columns, ..Sources::default() }.compose(output)?;
        let batch = Batch { columns, times: rows.batch.times.filter(|_| output.timed), ..rows.batch };
        let mut start = 0;
        for (end, watermark) in watermarks.into_iter().map(|(row, at)| (row, Some(at))).chain([(batch.rows, None)]) {
            if end > start || rows.is_table {
                let part =
                    Rows { batch: batch.slice(start, end - start), read_at: rows.read_at, is_table: rows.is_table };
                out.push((Some(Port::Main), Message::Rows(part)));
            }
            if let Some(watermark) = watermark {
                self.watermark = watermark;
                out.push((None, Message::Watermark(watermark)));
            }
            start = end;
        }
        Ok(())
    }

    fn own_standing(&self, rule: &EventTime) -> Standing {
        let slowest = self.splits.slowest_time(None).map(|time| watermark_of(rule, time));
        Standing { slowest, furthest: watermark_of(rule, self.splits.greatest_time) }
    }

    fn report(&self, wait_for: Option<i64>) -> Standing {
        let own =
            self.rule.as_ref().map_or(Standing { slowest: None, furthest: i64::MIN }, |rule| self.own_standing(rule));
        self.ties.board.report(self.ties.subtask, own, wait_for.map(|watermark| (watermark, &self.ties.waker)))
    }

    fn send_time(&mut self, now: Duration, mut wait_for: Option<i64>, out: &mut Outbox, alarm: &mut Option<Duration>) {
        let Some(rule) = &self.rule else { return };
        let watches = self.source.watch_interval().is_some();
        let own = self.own_standing(rule);
        let (watermark, idle) = if watches && self.splits.open.is_empty() {
            // Going idle instead would let another subtask race ahead of a file just dealt to this one.
            let all = self.report(None);
            let watermark = all.slowest.unwrap_or(all.furthest);
            wait_for = Some(watermark.max(self.watermark).saturating_add(1));
            if all.slowest.is_some() || watermark > self.watermark {
                self.last_active = now;
            }
            let idle_at = rule.idle_after.map(|after| self.last_active + after);
            idle_at.filter(|&at| at > now).into_iter().for_each(|at| set_alarm(alarm, at));
            (watermark, idle_at.is_some_and(|at| at <= now))
        } else {
            (own.slowest.unwrap_or(own.furthest), own.slowest.is_none() && !self.splits.open.is_empty())
        };
        if watches || rule.max_drift_micros.is_some() {
            self.report(wait_for);
        }
        let advances = watermark > self.watermark;
        if advances || (self.idle && !idle) {
            self.watermark = self.watermark.max(watermark);
            out.push((None, Message::Watermark(self.watermark)));
        }
        if idle && (advances || !self.idle) {
            out.push((None, Message::Idle));
        }
        self.idle = idle;
    }

    fn send_progress(&mut self, out: &mut Outbox) {
        if self.backlogged != self.splits.open.iter().any(|split| split.backlog) {
            self.backlogged = !self.backlogged;
            let subtasks = &self.ties.control.backlogged;
            let is_alone = match self.backlogged {
                true => subtasks.fetch_add(1, Ordering::AcqRel) == 0,
                false => subtasks.fetch_sub(1, Ordering::AcqRel) == 1,
            };
            if is_alone {
                (self.ties.events)(Event::Backlog);
            }
        }
        let loaded = self.loaded || !self.splits.open.iter().any(|split| split.loading);
        if self.has_nothing_to_read() || (self.ties.is_lookup && loaded && self.ties.inputs_ended.is_open()) {
            self.end(out);
        } else if loaded {
            self.send_loaded(out);
        }
    }

    fn send_loaded(&mut self, out: &mut Outbox) {
        if !std::mem::replace(&mut self.loaded, true) {
            out.push((None, Message::Loaded));
        }
    }

    fn end(&mut self, out: &mut Outbox) {
        self.ended = true;
        out.push((None, Message::Watermark(i64::MAX)));
        self.send_loaded(out);
        out.push((None, Message::End));
        if !self.ties.is_lookup {
            self.ties.inputs_ended.count_down();
        }
    }
}

fn schema_of(spec: &SourceSpec) -> Schema {
    spec.columns.iter().map(|column| column.field.clone()).collect()
}

/// Brings `alarm` forward to `at`.
pub(crate) fn set_alarm(alarm: &mut Option<Duration>, at: Duration) {
    *alarm = Some(alarm.map_or(at, |other| other.min(at)));
}
