//! Watches, steers and stops a run from other threads.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use wasmill_api::Fault;
use wasmill_checkpoint::catalog::Watcher;

use super::request::{Answer, Request, Ticket};
use crate::job::JobGraph;

/// Of completed checkpoints, of failed ones, and of restarts.
const REMEMBERED: usize = 60;

/// What a run has done so far, over all its restarts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    /// Checkpoints that completed.
    pub checkpoints_completed: u64,
    /// Checkpoints that timed out or could not be written.
    pub checkpoints_failed: u64,
    /// The number of the last one that completed.
    pub last_checkpoint: Option<u64>,
    /// From its barrier to its commit.
    pub last_duration: Duration,
    /// What was written for it: changes, compaction and manifest.
    pub last_bytes: u64,
    /// The longest that a subtask waited for its barrier's last channel.
    pub last_alignment: Duration,
    /// The durations of all that completed.
    pub total_duration: Duration,
    /// All that was written to the checkpoints' storage, modules included.
    pub bytes_written: u64,
    /// Restarts after passing faults.
    pub restarts: u64,
    /// The last restore, if there was one.
    pub restored: Option<Restored>,
}

/// One checkpoint that has completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completed {
    /// Its number.
    pub checkpoint: u64,
    /// When, in microseconds since 1970.
    pub time: i64,
    /// As [`Figures::last_duration`].
    pub duration: Duration,
    /// As [`Figures::last_alignment`].
    pub alignment: Duration,
    /// As [`Figures::last_bytes`].
    pub bytes: u64,
}

/// A checkpoint that has failed, or a restart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setback {
    /// When, in microseconds since 1970.
    pub time: i64,
    /// The fault's message.
    pub reason: String,
}

/// One restore.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Restored {
    /// The checkpoint's number.
    pub checkpoint: u64,
    /// The entries in all its stores.
    pub entries: u64,
    /// The size of the rows that its barrier overtook, which are read as they are needed.
    pub in_flight_bytes: u64,
    /// How long it took to read, check and index them.
    pub duration: Duration,
}

/// A handle on one run. Its clones share everything.
#[derive(Clone, Default)]
pub struct RunHandle(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    woken: Condvar,
    busy: Arc<AtomicBool>,
    /// It counts all that this one does.
    parent: Option<RunHandle>,
}

#[derive(Default)]
struct State {
    figures: Figures,
    completed: VecDeque<Completed>,
    failed: VecDeque<Setback>,
    restarts: VecDeque<Setback>,
    awaited_since: Option<Duration>,
    stopping: bool,
    is_running: bool,
    has_news: bool,
    closed: bool,
    request: Option<(Request, Answer)>,
    job: Option<JobGraph>,
    last_rewind: Option<Fault>,
    pins: usize,
    abort: Option<Fault>,
}

/// Keeps every checkpoint file from being deleted, until it is dropped.
pub struct Pin(RunHandle);

impl Drop for Pin {
    fn drop(&mut self) {
        self.0.0.state.lock().pins -= 1;
    }
}

impl RunHandle {
    /// A handle for one task of a cluster, whose figures go into this one's too.
    #[must_use]
    pub fn child(&self) -> Self {
        Self(Arc::new(Shared { parent: Some(self.clone()), ..Shared::default() }))
    }

    /// Counts a restart after a passing fault, at a time in microseconds since 1970.
    pub fn note_restart(&self, time: i64, fault: &Fault) {
        self.update(|state| {
            state.figures.restarts += 1;
            remember(&mut state.restarts, Setback { time, reason: fault.message.clone() });
        });
    }

    /// The latest restarts, oldest first.
    pub fn restarts(&self) -> Vec<Setback> {
        self.0.state.lock().restarts.iter().cloned().collect()
    }

    /// Asks the run to stop at a checkpoint, and returns at once.
    pub fn stop(&self) {
        self.0.state.lock().stopping = true;
        self.wake();
    }

    /// Has [`super::run`] fail without a checkpoint, and returns at once.
    pub fn abort(&self, why: Fault) {
        self.0.state.lock().abort.get_or_insert(why);
        self.wake();
    }

    pub(super) fn aborted(&self) -> Option<Fault> {
        self.0.state.lock().abort.clone()
    }

    /// Whether it has been asked to stop.
    pub fn is_stopping(&self) -> bool {
        self.0.state.lock().stopping
    }

    /// Whether its tasks run: it is neither restoring nor waiting for a restart.
    pub fn is_running(&self) -> bool {
        self.0.state.lock().is_running
    }

    pub(super) fn show_running(&self, is_running: bool) {
        let mut state = self.0.state.lock();
        (state.is_running, state.awaited_since) = (is_running, state.awaited_since.filter(|_| is_running));
    }

    /// The figures of this moment.
    pub fn figures(&self) -> Figures {
        self.0.state.lock().figures
    }

    /// The latest checkpoints, oldest first.
    pub fn completed(&self) -> Vec<Completed> {
        self.0.state.lock().completed.iter().copied().collect()
    }

    pub(super) fn note_completed(&self, done: Completed) {
        self.update(|State { figures, completed, awaited_since, .. }| {
            *awaited_since = None;
            figures.checkpoints_completed += 1;
            figures.total_duration += done.duration;
            (figures.last_checkpoint, figures.last_bytes) = (Some(done.checkpoint), done.bytes);
            (figures.last_duration, figures.last_alignment) = (done.duration, done.alignment);
            remember(completed, done);
        });
    }

    /// The latest checkpoints that have failed, oldest first.
    pub fn failed(&self) -> Vec<Setback> {
        self.0.state.lock().failed.iter().cloned().collect()
    }

    pub(super) fn note_failed(&self, time: i64, fault: &Fault) {
        self.update(|state| {
            state.figures.checkpoints_failed += 1;
            state.awaited_since = None;
            remember(&mut state.failed, Setback { time, reason: fault.message.clone() });
        });
    }

    /// When the checkpoint that is under way began, by the job's clock.
    pub fn awaited_since(&self) -> Option<Duration> {
        self.0.state.lock().awaited_since
    }

    pub(super) fn note_begun(&self, now: Duration) {
        self.0.state.lock().awaited_since = Some(now);
    }

    /// Asks for a change, and returns at once. It is refused while another is unanswered.
    pub fn request(&self, request: Request) -> Ticket {
        let (answer, ticket) = Answer::open(&self.0.busy);
        let mut state = self.0.state.lock();
        match answer {
            Some(answer) if state.closed => answer.give(Err(Fault::refused("the job is no longer running"))),
            Some(answer) => state.request = Some((request, answer)),
            None => {}
        }
        drop(state);
        self.wake();
        ticket
    }

    /// The job as it now runs, once the run has begun.
    pub fn job(&self) -> Option<JobGraph> {
        self.0.state.lock().job.clone()
    }

    /// Why the last probation of this run failed, if one has.
    pub fn last_rewind(&self) -> Option<Fault> {
        self.0.state.lock().last_rewind.clone()
    }

    /// Lets a checkpoint that completes from now on be read at leisure.
    pub fn pin(&self) -> Pin {
        self.0.state.lock().pins += 1;
        Pin(self.clone())
    }

    pub(super) fn take_request(&self) -> Option<(Request, Answer)> {
        self.0.state.lock().request.take()
    }

    pub(super) fn show_job(&self, job: &JobGraph) {
        // The old one may be the last owner of a module, which is slow to drop.
        let old = self.0.state.lock().job.replace(job.clone());
        drop(old);
    }

    pub(super) fn note_rewind(&self, why: Fault) {
        self.0.state.lock().last_rewind = Some(why);
    }

    pub(super) fn close(&self) {
        let mut state = self.0.state.lock();
        state.closed = true;
        // A task's job holds its links, which hold this handle.
        let _job = state.job.take_if(|job| job.portion.is_some());
        if let Some((_, answer)) = state.request.take() {
            answer.give(Err(Fault::refused("the job is no longer running")));
        }
    }

    pub(crate) fn record(&self, change: impl Fn(&mut Figures)) {
        self.update(|state| change(&mut state.figures));
    }

    fn update(&self, change: impl Fn(&mut State)) {
        for handle in [self].into_iter().chain(&self.0.parent) {
            change(&mut handle.0.state.lock());
        }
    }

    pub(super) fn wake(&self) {
        self.0.state.lock().has_news = true;
        self.0.woken.notify_one();
    }

    /// Blocks until there has been a wake since the last wait, or for at most `limit`.
    pub(super) fn wait(&self, limit: Option<Duration>) {
        let mut state = self.0.state.lock();
        match limit {
            _ if state.has_news => {}
            Some(limit) => drop(self.0.woken.wait_for(&mut state, limit)),
            None => self.0.woken.wait(&mut state),
        }
        state.has_news = false;
    }
}

fn remember<T>(kept: &mut VecDeque<T>, item: T) {
    kept.drain(..kept.len().saturating_sub(REMEMBERED - 1));
    kept.push_back(item);
}

impl Watcher for RunHandle {
    fn wrote(&self, bytes: u64) {
        self.record(|figures| figures.bytes_written += bytes);
    }

    fn is_pinned(&self) -> bool {
        self.0.state.lock().pins > 0
    }
}
