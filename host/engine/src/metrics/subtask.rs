//! One subtask's figures, which its task writes and any thread may read.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use wasmill_api::Clock;

use super::{Counter, Doing, EdgeEnd, EdgeReading, Phase, Reading, SlowestSplit, SourceReading};
use crate::exchange::Inbox;

const KEY_SAMPLES: usize = 256;
const HOT_KEYS: usize = 3;
/// Among fewer samples, or with a smaller share, a key may stand out by chance.
const LEAST_SAMPLES: usize = 32;
const LEAST_HOT_SHARE: f64 = 0.05;

/// One subtask's figures. Its counts go on across restarts.
#[derive(Debug, Default)]
pub struct SubtaskMetrics {
    pub(crate) rows_in: Counter,
    pub(crate) rows_out: Counter,
    pub(crate) errors: Counter,
    pub(crate) late: Counter,
    pub(crate) requests: Counter,
    pub(crate) failed_requests: Counter,
    pub(crate) late_dropped: AtomicU64,
    pub(crate) state_bytes: AtomicU64,
    work_nanos: [Counter; Phase::ALL.len()],
    inner: Mutex<Inner>,
}

#[derive(Debug, Default)]
struct Inner {
    edges: BTreeMap<EdgeEnd, Arc<EdgeMetrics>>,
    /// What the earlier tasks that held it have spent.
    task_nanos: [u64; Doing::ALL.len()],
    task: Weak<Mutex<Timesheet>>,
    inbox: Weak<Inbox>,
    watermark: Option<i64>,
    source: Option<SourceReading>,
    /// Of the slowest split.
    quiet_since: Option<Duration>,
    keys: VecDeque<String>,
    outage: Option<Probe>,
}

/// Says why a step's server cannot be used, if it cannot.
#[derive(derive_more::Debug)]
struct Probe(#[debug(skip)] Box<dyn Fn() -> Option<String> + Send>);

#[derive(Debug, Default)]
pub(crate) struct EdgeMetrics {
    pub rows: Counter,
    pub bytes: Counter,
}

impl SubtaskMetrics {
    /// Its figures at this time of the job's clock, without [`Reading::hot_keys`].
    pub fn read(&self, now: Duration) -> Reading {
        let inner = self.inner.lock();
        let running = inner.task.upgrade().map(|timesheet| timesheet.lock().nanos(now)).unwrap_or_default();
        let edge =
            |(&to, edge): (_, &Arc<EdgeMetrics>)| EdgeReading { to, rows: edge.rows.get(), bytes: edge.bytes.get() };
        let mut source = inner.source.clone();
        if let Some((slowest, since)) =
            source.as_mut().and_then(|source| source.slowest.as_mut()).zip(inner.quiet_since)
        {
            slowest.quiet_seconds = now.saturating_sub(since).as_secs_f64();
        }
        Reading {
            rows_in: self.rows_in.get(),
            rows_out: self.rows_out.get(),
            errors: self.errors.get(),
            late: self.late.get(),
            requests: self.requests.get(),
            failed_requests: self.failed_requests.get(),
            work_nanos: self.work_nanos.each_ref().map(Counter::get),
            task_nanos: std::array::from_fn(|doing| inner.task_nanos[doing] + running[doing]),
            edges: inner.edges.iter().map(edge).collect(),
            late_dropped: self.late_dropped.load(Relaxed),
            watermark: inner.watermark,
            state_bytes: self.state_bytes.load(Relaxed),
            buffer_bytes: inner.inbox.upgrade().map_or(0, |inbox| inbox.used_bytes() as u64),
            source,
            outage: inner.outage.as_ref().and_then(|probe| probe.0()),
            hot_keys: Vec::new(),
        }
    }

    /// As [`Self::read`], with them.
    pub fn read_fully(&self, now: Duration) -> Reading {
        let (reading, inner, mut counts) = (self.read(now), self.inner.lock(), BTreeMap::<&str, usize>::new());
        inner.keys.iter().for_each(|key| *counts.entry(key).or_default() += 1);
        let shares = counts.into_iter().map(|(key, count)| (key, count as f64 / inner.keys.len() as f64));
        let mut hot: Vec<_> =
            shares.filter(|(_, share)| *share >= LEAST_HOT_SHARE && inner.keys.len() >= LEAST_SAMPLES).collect();
        hot.sort_by(|a, b| b.1.total_cmp(&a.1));
        let hot_keys = hot.into_iter().take(HOT_KEYS).map(|(key, share)| (key.to_owned(), share)).collect();
        Reading { hot_keys, ..reading }
    }

    pub(crate) fn spend(&self, phase: Phase, time: Duration) {
        self.work_nanos[phase as usize].add(time.as_nanos() as u64);
    }

    pub(crate) fn edge(&self, to: EdgeEnd) -> Arc<EdgeMetrics> {
        self.inner.lock().edges.entry(to).or_default().clone()
    }

    pub(crate) fn show_inbox(&self, inbox: &Arc<Inbox>) {
        self.inner.lock().inbox = Arc::downgrade(inbox);
    }

    pub(crate) fn show_outage(&self, reason: impl Fn() -> Option<String> + Send + 'static) {
        self.inner.lock().outage = Some(Probe(Box::new(reason)));
    }

    pub(crate) fn show_watermark(&self, watermark: i64) {
        self.inner.lock().watermark = known(watermark);
    }

    /// `slowest` is that split's name, its greatest time, and since when it has been quiet.
    pub(crate) fn show_source(
        &self,
        lag: Option<u64>,
        slot_bytes: Option<u64>,
        greatest_time: i64,
        slowest: Option<(&str, i64, Option<Duration>)>,
    ) {
        let mut inner = self.inner.lock();
        inner.quiet_since = slowest.and_then(|(.., since)| since);
        let source = inner.source.get_or_insert_default();
        (source.lag, source.slot_bytes, source.greatest_time) = (lag, slot_bytes, known(greatest_time));
        let Some((name, time, _)) = slowest else { return source.slowest = None };
        let shown: &mut SlowestSplit = source.slowest.get_or_insert_default();
        name.clone_into(&mut shown.name);
        shown.greatest_time = known(time);
    }

    pub(crate) fn sample_keys(&self, keys: Vec<String>) {
        let samples = &mut self.inner.lock().keys;
        samples.extend(keys);
        samples.drain(..samples.len().saturating_sub(KEY_SAMPLES));
    }
}

fn known(time: i64) -> Option<i64> {
    (time > i64::MIN).then_some(time)
}

#[derive(Debug)]
struct Timesheet {
    doing: Doing,
    since: Duration,
    spent_nanos: [u64; Doing::ALL.len()],
}

impl Timesheet {
    fn nanos(&self, now: Duration) -> [u64; Doing::ALL.len()] {
        let mut nanos = self.spent_nanos;
        nanos[self.doing as usize] += now.saturating_sub(self.since).as_nanos() as u64;
        nanos
    }
}

/// Accounts for a task's time in all its subtasks, and withdraws their present state when it is dropped.
pub(crate) struct Presence {
    timesheet: Arc<Mutex<Timesheet>>,
    subtasks: Vec<Arc<SubtaskMetrics>>,
    clock: Arc<dyn Clock>,
}

impl Presence {
    pub fn new(subtasks: Vec<Arc<SubtaskMetrics>>, clock: Arc<dyn Clock>) -> Self {
        let timesheet = Timesheet { doing: Doing::Idle, since: clock.elapsed(), spent_nanos: Default::default() };
        let timesheet = Arc::new(Mutex::new(timesheet));
        subtasks.iter().for_each(|subtask| subtask.inner.lock().task = Arc::downgrade(&timesheet));
        Self { timesheet, subtasks, clock }
    }

    /// Returns how long it was doing the last thing.
    pub fn turn_to(&self, doing: Doing, now: Duration) -> Duration {
        let mut timesheet = self.timesheet.lock();
        let lasted = now.saturating_sub(timesheet.since);
        *timesheet = Timesheet { doing, since: now, spent_nanos: timesheet.nanos(now) };
        lasted
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let spent = self.timesheet.lock().nanos(self.clock.elapsed());
        for subtask in &self.subtasks {
            let mut inner = subtask.inner.lock();
            // In a cluster, a task may have come back before its last self has gone.
            if inner.task.as_ptr() == Arc::as_ptr(&self.timesheet) {
                let task_nanos = std::array::from_fn(|doing| inner.task_nanos[doing] + spent[doing]);
                *inner = Inner { edges: std::mem::take(&mut inner.edges), task_nanos, ..Inner::default() };
                subtask.state_bytes.store(0, Relaxed);
            }
        }
    }
}
