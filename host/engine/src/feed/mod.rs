//! Drives one subtask of a source: reads its splits, and makes their watermarks.
//!
//! Splits are read one after another, in the order dealt. One that waits its turn holds the
//! watermark at its first row's time, which is looked up beforehand, so a folder of daily files
//! flows like one file.

mod board;
mod event_time;
mod flaws;
mod parsed;
mod peers;
mod queue;
mod signals;
mod splits;
mod upserts;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use wasmill_api::{Batch, EventTime, Fault, Read, Reject, Schema, Source, SourceSpec, SplitState, Upserts};
use wasmill_plan::Port;

pub(crate) use self::board::Board;
use self::board::Dealt;
use self::event_time::{assign_times, cuts, watermark_of};
use self::flaws::{Flaws, set_aside};
pub(crate) use self::parsed::{ParsedTime, Passing};
pub(crate) use self::peers::{Beacon, Finish, Peers};
use self::splits::{Split, Splits};
use crate::context::{Context, Sources};
use crate::control::{Control, Events};
use crate::exchange::{Message, Rows};
use crate::latch::Latch;
use crate::sizing::Throttle;

/// How many records are looked through for a waiting split's first event time.
const PROBE_ROWS: usize = 64;

/// How a source subtask is tied to the rest of its job.
pub(crate) struct FeedContext {
    pub subtask: usize,
    pub board: Arc<Board>,
    pub waker: Waker,
    pub throttle: Option<Arc<Throttle>>,
    /// Nothing is read until these open: bootstrap inputs are loaded, and the source that it comes after has ended.
    pub awaited: Vec<Arc<Latch>>,
    /// Present if another source comes after this one.
    pub ended: Option<Arc<Finish>>,
    /// That of the source that this one comes after, until it has started.
    pub earlier: Option<Arc<Finish>>,
    pub peers: Peers,
    /// Present if a later step of its chain gives the rows their event time.
    pub parsed: Option<(EventTime, Arc<Mutex<Passing>>)>,
    /// Opens when every source but the lookup tables has ended.
    pub inputs_ended: Arc<Latch>,
    /// This is a lookup table, which never ends by itself.
    pub is_lookup: bool,
    pub control: Arc<Control>,
    pub events: Events,
}

impl FeedContext {
    fn rule(&self, spec: &SourceSpec) -> Option<EventTime> {
        spec.event_time.as_ref().or(self.parsed.as_ref().map(|(rule, _)| rule)).cloned()
    }
}

/// What one poll came to.
pub(crate) enum Polled {
    /// It did something, and read this many records.
    Read(usize),
    /// There is nothing to do until the task is woken, or until this time.
    Nothing(Option<Duration>),
}

/// Why a poll has read nothing, though there is input.
#[derive(Clone, Copy)]
pub(crate) enum Hindrance {
    Rate,
    Fetch,
}

/// The messages of one poll, in order: rows for one output, the rest for all.
pub(crate) type Outbox = Vec<(Option<Port>, Message)>;

/// One subtask of a source.
pub(crate) struct Feed {
    shared: FeedContext,
    /// The board's, until a swap asks for other columns.
    source: Arc<dyn Source>,
    schema: Schema,
    /// Its own, or that of the step that parses its times.
    rule: Option<EventTime>,
    /// The split whose last rows that step has yet to report on.
    passing: Option<String>,
    upserts: Option<Upserts>,
    splits: Splits,
    /// The last watermark sent.
    watermark: i64,
    /// The greatest that rows have justified. The last sent is greater while time moves on with the wall clock.
    reached: i64,
    idle: bool,
    /// No subtask has a split that counts, so the source as a whole holds the watermark.
    has_run_dry: bool,
    last_active: Duration,
    loaded: bool,
    ended: bool,
    backlogged: bool,
    hindrance: Option<Hindrance>,
}

impl Feed {
    pub fn new(spec: &SourceSpec, shared: FeedContext, cx: &Context) -> Self {
        let mut feed = Self {
            source: shared.board.source.clone(),
            rule: shared.rule(spec),
            passing: None,
            shared,
            schema: schema_of(spec),
            upserts: spec.upsert.clone(),
            splits: Splits { greatest_time: i64::MIN, ..Splits::default() },
            watermark: i64::MIN,
            reached: i64::MIN,
            idle: false,
            has_run_dry: false,
            last_active: cx.clock.elapsed(),
            loaded: false,
            ended: false,
            backlogged: false,
            hindrance: None,
        };
        feed.collect(true, cx);
        feed.backlogged = feed.splits.has_backlog();
        feed.shared.control.backlogged.fetch_add(feed.backlogged.into(), Ordering::AcqRel);
        feed
    }

    pub fn has_nothing_to_read(&self) -> bool {
        self.splits.are_all_finished() && self.source.watch_interval().is_none()
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// That of the last poll.
    pub fn hindrance(&self) -> Option<Hindrance> {
        self.hindrance
    }

    pub fn snapshot(&mut self) -> Vec<SplitState> {
        self.hear_parsed();
        self.splits.snapshot()
    }

    /// Goes on from the same positions with a source that decodes other columns.
    pub fn reopen(&mut self, spec: &SourceSpec, source: Arc<dyn Source>) {
        self.source.memory().into_iter().for_each(|memory| source.take_over(memory));
        (self.source, self.schema, self.rule) = (source, schema_of(spec), self.shared.rule(spec));
        self.upserts.clone_from(&spec.upsert);
        self.splits.close_all();
    }

    /// Ends here, whatever is unread.
    pub fn drain(&mut self, out: &mut Outbox) {
        if !self.ended {
            self.end(out);
        }
    }

    /// Reads at most once.
    pub fn poll(&mut self, now: Duration, cx: &mut Context, out: &mut Outbox) -> Result<Polled, Fault> {
        self.hindrance = None;
        self.hear_parsed();
        self.shared.awaited.retain(|latch| !latch.is_open());
        if self.ended || !(self.shared.awaited.is_empty() || self.has_nothing_to_read()) {
            self.shared.peers.show(None, false);
            return Ok(Polled::Nothing(None));
        }
        if let Some(earlier) = self.shared.earlier.take() {
            self.splits.greatest_time = self.splits.greatest_time.max(earlier.greatest_time.load(Ordering::Acquire));
            self.last_active = now;
        }
        let mut alarm = None;
        if let Some(interval) = self.source.watch_interval() {
            alarm = Some(self.shared.board.look(now, interval)?);
            self.collect(false, cx);
        }
        match self.probe(cx)? {
            Some(true) => return Ok(Polled::Read(0)),
            Some(false) => return Ok(Polled::Nothing(alarm)),
            None => {}
        }
        let mut wait_for = None;
        let is_held = self.shared.peers.hold_back(&self.shared.waker);
        let read = if is_held { None } else { self.read_next(now, cx, out, &mut alarm, &mut wait_for)? };
        self.send_time(now, wait_for, out, &mut alarm);
        self.shared.peers.note(read.unwrap_or(0), self.watermark);
        let is_busy = is_held || read.is_some() || self.hindrance.is_some();
        self.shared.peers.show((!self.idle).then_some(self.watermark), is_busy);
        self.send_progress(out);
        self.show(cx);
        Ok(match read {
            None if out.is_empty() => Polled::Nothing(alarm),
            read => Polled::Read(read.unwrap_or(0)),
        })
    }

    /// Takes in how far the last rows have brought their split. They have left the chain by now.
    fn hear_parsed(&mut self) {
        let (Some(name), Some((rule, passing))) = (self.passing.take(), &self.shared.parsed) else { return };
        let greatest = passing.lock().greatest;
        if let Some(index) = self.splits.open.iter().position(|split| split.state.name == name) {
            self.splits.reach(index, greatest, watermark_of(rule, greatest) >= self.watermark);
        }
    }

    fn collect(&mut self, at_start: bool, cx: &Context) {
        for dealt in self.shared.board.collect(self.shared.subtask) {
            let state = match dealt {
                Dealt::Split(state) => state,
                Dealt::Reopen(name) => match self.splits.finished.remove(&name) {
                    Some(state) => SplitState { finished: false, ..state },
                    None => continue,
                },
                Dealt::Forget(name) => {
                    self.splits.forget(&name);
                    continue;
                }
            };
            self.splits.greatest_time = self.splits.greatest_time.max(state.greatest_time);
            if state.finished {
                self.splits.finished.insert(state.name.clone(), state);
                continue;
            }
            let size = self.source.size(&state.name);
            cx.metrics.input_size.add(size.unwrap_or(0));
            let backlog = at_start && size.is_some() && !self.shared.is_lookup;
            self.splits.queue.push(Split::new(state, at_start, backlog));
        }
    }

    /// Looks up the first event time of one waiting split, and says whether it has come. Absent if none lacks it.
    fn probe(&mut self, cx: &Context) -> Result<Option<bool>, Fault> {
        let can_probe = !self.source.prefetches() && self.shared.parsed.is_none();
        let Some(rule) = self.rule.as_ref().filter(|_| can_probe) else { return Ok(None) };
        if self.splits.open.is_empty() {
            self.splits.open.extend(self.splits.queue.pop());
        }
        self.splits.queue.probe(|split| {
            let mut reader = match split.probe.take() {
                Some(reader) => reader,
                None => self.source.open(&split.state.name, split.state.position.as_deref(), &self.shared.waker)?,
            };
            match reader.read(PROBE_ROWS)? {
                Read::Fetching => split.probe = Some(reader),
                Read::Rows(mut batch, _) => {
                    let mut flaws = Flaws::new();
                    assign_times(rule, cx.clocks.now, None, &self.schema, &mut batch, &mut flaws);
                    let mut times = batch.times.iter().flatten().enumerate();
                    split.state.greatest_time =
                        times.find(|(row, _)| !flaws.contains_key(row)).map_or(i64::MIN, |(_, time)| *time);
                }
                _ => {}
            }
            split.probed = split.probe.is_none();
            Ok(())
        })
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
        // The watermark that the source's slowest split must reach before one at this time may be read.
        let limit = self.rule.clone().zip(drift);
        let mut is_paused = |time: i64, shared: &FeedContext| {
            let Some(needed) = limit.as_ref().map(|(rule, drift)| watermark_of(rule, time).saturating_sub(*drift))
            else {
                return false;
            };
            let is_ahead = slowest.is_some_and(|slowest| needed > slowest);
            if is_ahead {
                *wait_for = Some(wait_for.map_or(needed, |other| other.min(needed)));
            }
            is_ahead || shared.peers.are_short_of(needed, &shared.waker)
        };
        if self.source.interleaves() {
            self.splits.open.extend(std::iter::from_fn(|| self.splits.queue.pop()));
        }
        for index in 0.. {
            if index == self.splits.open.len() {
                match self.splits.queue.slowest_time() {
                    Some(time) if !is_paused(time, &self.shared) => self.splits.open.extend(self.splits.queue.pop()),
                    _ => break,
                }
            }
            let split = &self.splits.open[index];
            // A reader that was closed to make room has nothing to wake its task for, and is dear to open.
            if let Some(at) = split.retry_at.filter(|&at| at > now && split.reader.is_none()) {
                set_alarm(alarm, at);
                continue;
            }
            if is_paused(split.state.greatest_time, &self.shared) {
                continue;
            }
            let (throttle, subtask) = (self.shared.throttle.as_ref(), self.shared.subtask);
            let allowed = match throttle.map_or(Ok(cx.max_rows), |rate| rate.take(subtask, cx.max_rows, now)) {
                Ok(rows) => rows,
                Err(at) => {
                    set_alarm(alarm, at);
                    // With nothing to read, it would wait for input whatever its rate.
                    let has_input = !self.splits.queue.is_empty()
                        || self.splits.open.iter().any(|split| split.quiet_since.is_none());
                    self.hindrance = has_input.then_some(Hindrance::Rate);
                    return Ok(None);
                }
            };
            let read = self.read(index, allowed, now, cx, out, alarm)?;
            if let Some(throttle) = &self.shared.throttle {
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
            none => none.insert(source.open(&split.state.name, split.state.position.as_deref(), &self.shared.waker)?),
        };
        let read = reader.read(max_rows)?;
        split.fetching = matches!(read, Read::Fetching);
        let lag = reader.lag();
        if let Some(lag) = lag {
            (split.backlog, split.loading) = (lag.is_backlog, split.loading && !lag.has_caught_up);
            (split.behind, split.slot_bytes) = (lag.behind, lag.slot_bytes);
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
            Read::Fetching => {
                self.hindrance = Some(Hindrance::Fetch);
                return Ok(None);
            }
            Read::Pending(retry) => {
                let quiet_since = *split.quiet_since.get_or_insert(now);
                if lag.is_some_and(|lag| lag.is_backlog && lag.behind > Some(0)) {
                    self.hindrance = Some(Hindrance::Fetch);
                }
                split.retry_at = retry.map(|retry| now + retry);
                split.retry_at.into_iter().for_each(|at| set_alarm(alarm, at));
                if let Some(idle_after) = self.rule.as_ref().and_then(|rule| rule.idle_after) {
                    let idle_at = quiet_since + idle_after;
                    split.idle |= now >= idle_at && lag.is_none_or(|lag| lag.is_at_end);
                    split.idle &= !lag.is_some_and(|lag| lag.is_held);
                    (now < idle_at).then(|| set_alarm(alarm, idle_at));
                }
                return Ok(None);
            }
        };
        (split.resuming, split.retry_at) = (split.resuming || split.idle, None);
        (split.quiet_since, split.idle, self.last_active) = (None, false, now);
        split.loading &= !is_table;
        let records = batch.rows + rejects.len();
        if self.rule.is_some() || self.upserts.is_some() {
            let mut flaws =
                self.upserts.as_ref().map_or(Flaws::new(), |it| upserts::null_keys(it, &self.schema, &batch));
            if let Some(rule) = self.rule.as_ref().filter(|_| self.shared.parsed.is_none()) {
                let greatest = self.upserts.as_ref().map(|_| split.state.greatest_time);
                assign_times(rule, cx.clocks.now, greatest, &self.schema, &mut batch, &mut flaws);
            }
            batch = set_aside(flaws, &self.schema, &**reader, batch, &mut rejects)?;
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
        cx.count_out(rows.batch.rows);
        let mut watermarks = Vec::new();
        if let Some(rule) = &self.rule {
            let ceiling = self.splits.slowest_time(Some(index)).map_or(i64::MAX, |time| watermark_of(rule, time));
            let SplitState { name, greatest_time, .. } = &self.splits.open[index].state;
            let mut greatest = *greatest_time;
            if let Some((_, passing)) = &self.shared.parsed {
                (*passing.lock(), self.passing) = (Passing { greatest, ceiling }, Some(name.clone()));
            } else {
                watermarks =
                    cuts(rule, rows.batch.times.as_deref().unwrap_or_default(), &mut greatest, self.watermark, ceiling);
                self.splits.reach(index, greatest, watermark_of(rule, greatest) >= self.watermark);
            }
        }
        let Some(output) = cx.step.output(Port::Main) else { return Ok(()) };
        let columns = Sources { made: &rows.batch.columns, ..Sources::default() }.compose(output, rows.batch.rows)?;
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
}

fn schema_of(spec: &SourceSpec) -> Schema {
    spec.columns.iter().map(|column| column.field.clone()).collect()
}

/// Brings `alarm` forward to `at`.
pub(crate) fn set_alarm(alarm: &mut Option<Duration>, at: Duration) {
    *alarm = Some(alarm.map_or(at, |other| other.min(at)));
}
