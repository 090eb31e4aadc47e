//! Tries a candidate module on a running job's input, and emits nothing.
//!
//! The step's state is forked from a checkpoint, and a tap copies what reaches it from that barrier
//! on. The calling thread empties the tap and sheds key groups, so no guest can hold that up. A
//! second thread feeds private copies of both modules. The job's own output is not used: the copies
//! share one wall clock and one size of call, so that a difference is the module's doing.

mod backlog;
mod compare;
mod intake;
mod lockstep;
mod replica;
mod report;
mod watched;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ScopedJoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use wasmill_api::{Clock, Fault, Storage};
use wasmill_checkpoint::Fork;
use wasmill_plan::StepId;
use wasmill_state::KeyGroups;

use self::backlog::{Backlog, Coverage};
use self::intake::{Event, Flow, Intake, Item};
use self::lockstep::{Halt, Lockstep};
use self::replica::Version;
pub use self::report::{Difference, Ending, ErrorExample, Performance, ShadowReport};
use crate::job::JobGraph;
use crate::pool::STACK_BYTES;
use crate::revision::compatible;
use crate::run::{Pin, Request, RunHandle};

/// How often the tap is emptied. Nothing wakes this thread, so that the data path makes no system call.
const POLL: Duration = Duration::from_millis(2);

/// What a shadow may use.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// The state that each of the two copies starts with. It may grow to twice this.
    pub fork_bytes: u64,
    /// The rows in the tap, past which the shadow ends.
    pub tap_bytes: usize,
    /// The rows that wait for the copies, past which key groups are shed.
    pub backlog_bytes: usize,
    /// The rows out that wait for their match.
    pub held_bytes: usize,
    /// How long the copies may go on with what was tapped in time.
    pub grace: Duration,
}

impl Default for Bounds {
    fn default() -> Self {
        Self {
            fork_bytes: 256 << 20,
            tap_bytes: 64 << 20,
            backlog_bytes: 32 << 20,
            held_bytes: 32 << 20,
            grace: Duration::from_millis(250),
        }
    }
}

/// Compares the module that `revised` has at `step` with the running one, for `duration` from when
/// the state is forked. It blocks. `storage` holds the job's checkpoints.
///
/// # Errors
///
/// A refusal if a swap would be refused or the candidate needs a pruned column; or the checkpoint's
/// failure. What the candidate does wrong once it has opened is only reported.
pub fn shadow_within(
    bounds: Bounds,
    handle: &RunHandle,
    storage: Arc<dyn Storage>,
    revised: &JobGraph,
    step: StepId,
    duration: Duration,
) -> Result<ShadowReport, Fault> {
    let job = handle.job().ok_or_else(|| Fault::refused("the job has not started yet; try again"))?;
    compatible::check(&job.plan, revised).map_err(Fault::refused)?;
    let is_over = Arc::default();
    let versions = [Version::new(&job, &job, step, &is_over)?, Version::new(revised, &job, step, &is_over)?];
    let (running, groups) = (&job.plan.logical.steps[step], KeyGroups::new(job.plan.settings.max_parallelism));
    let coverage = Coverage { groups, parallelism: job.parallelism(step), followed: groups.count() };
    let shared = Shared {
        backlog: Mutex::new(Backlog::new(running.inputs.clone(), coverage)),
        is_loaded: AtomicBool::new(false),
        is_complete: AtomicBool::new(false),
        is_over: is_over.clone(),
    };

    let pin = handle.pin();
    let (intake, tap) = Intake::open(job.clock.clone(), bounds.tap_bytes);
    let ticket = handle.request(Request::Tap { step, tap });
    let mut watch = Watch {
        shared: &shared,
        clock: &*job.clock,
        bounds,
        intake: Some(intake),
        began: job.clock.elapsed(),
        watched: Duration::ZERO,
        ending: Ending::Duration,
        rows: 0,
        unended_subtasks: coverage.parallelism,
    };
    let checkpoint = loop {
        watch.poll()?;
        match ticket.poll() {
            Some(answer) => break answer?.checkpoint,
            None => thread::park_timeout(POLL),
        }
    };
    let fork = Fork::open(storage, checkpoint, &revised.plan.logical.steps[step])?;
    let fitting = fork.groups_within(bounds.fork_bytes, coverage.parallelism);
    shared.backlog.lock().narrow(fitting)?;
    if fitting == 0 {
        watch.end(Ending::StateTooLarge);
    }

    let lockstep = Lockstep::new(&job, versions, bounds, is_over);
    let (report, halted) = thread::scope(|scope| {
        let builder = thread::Builder::new().name("shadow".into()).stack_size(STACK_BYTES);
        let worker = builder.spawn_scoped(scope, || work(lockstep, fork, pin, &shared));
        let worker = worker.map_err(|error| Fault::io("cannot start the shadow's thread", &error))?;
        let watched = watch.follow(&worker, duration);
        shared.is_over.store(true, Ordering::Relaxed);
        let worked = worker.join().map_err(|_| Fault::lasting("the shadow's thread panicked; the job is unchanged"));
        watched.and(worked?)
    })?;
    Ok(ShadowReport {
        step: running.name.clone(),
        checkpoint,
        seconds: watch.watched.as_secs_f64(),
        ending: halted.unwrap_or(watch.ending),
        key_groups: groups.count(),
        key_groups_followed: shared.backlog.lock().coverage.followed,
        rows_arrived: watch.rows,
        ..report
    })
}

/// What the two threads share.
struct Shared {
    backlog: Mutex<Backlog>,
    is_loaded: AtomicBool,
    /// Nothing more will join the backlog.
    is_complete: AtomicBool,
    /// No further call may begin.
    is_over: Arc<AtomicBool>,
}

/// The calling thread's part: moves items from the tap to the backlog, and keeps the time.
struct Watch<'a> {
    shared: &'a Shared,
    clock: &'a dyn Clock,
    bounds: Bounds,
    /// Absent once the tap has ended.
    intake: Option<Intake>,
    began: Duration,
    watched: Duration,
    ending: Ending,
    rows: u64,
    unended_subtasks: usize,
}

impl Watch<'_> {
    fn poll(&mut self) -> Result<(), Fault> {
        let now = self.clock.now_micros();
        let Some((items, flow)) = self.intake.as_ref().map(Intake::take) else { return Ok(()) };
        self.watched = self.clock.elapsed().saturating_sub(self.began);
        let mut backlog = self.shared.backlog.lock();
        for item in items {
            match &item.event {
                Event::Rows { batch, .. } => self.rows += batch.rows as u64,
                Event::End => self.unended_subtasks -= 1,
                _ => {}
            }
            backlog.push(item)?;
        }
        if !backlog.shed_to(self.bounds.backlog_bytes)? || flow == Flow::Overflowed {
            self.end(Ending::FellBehind);
        } else if flow == Flow::Abandoned || self.unended_subtasks == 0 {
            self.end(Ending::JobEnded);
        } else if self.shared.is_loaded.load(Ordering::Relaxed) {
            backlog.push(Item { subtask: 0, now, event: Event::Tick })?;
        }
        Ok(())
    }

    fn end(&mut self, ending: Ending) {
        if self.intake.take().is_some() {
            self.ending = ending;
            self.shared.is_complete.store(true, Ordering::Release);
        }
    }

    /// Goes on until the worker has finished, or has had its time.
    fn follow<T>(&mut self, worker: &ScopedJoinHandle<'_, T>, duration: Duration) -> Result<(), Fault> {
        let (mut time_up, mut grace_up) = (None, None);
        while !worker.is_finished() {
            self.poll()?;
            let now = self.clock.elapsed();
            let is_loaded = self.shared.is_loaded.load(Ordering::Relaxed);
            if is_loaded && now >= *time_up.get_or_insert(now.saturating_add(duration)) {
                self.end(Ending::Duration);
            }
            // Rows that were tapped while the state loaded are worth the wait, unless the job has gone.
            let is_winding_up = self.intake.is_none() && (is_loaded || self.ending == Ending::JobEnded);
            if is_winding_up && now >= *grace_up.get_or_insert(now.saturating_add(self.bounds.grace)) {
                break;
            }
            worker.thread().unpark();
            thread::park_timeout(POLL);
        }
        self.intake = None;
        worker.thread().unpark();
        Ok(())
    }
}

/// The second thread's part. Returns the score, and why it stopped if that was its own doing.
fn work(
    mut lockstep: Lockstep,
    fork: Fork,
    pin: Pin,
    shared: &Shared,
) -> Result<(ShadowReport, Option<Ending>), Fault> {
    give_way();
    let coverage = shared.backlog.lock().coverage;
    lockstep.load(&fork, coverage)?;
    drop((fork, pin));
    shared.is_loaded.store(true, Ordering::Relaxed);
    while !shared.is_over.load(Ordering::Relaxed) {
        let (is_complete, mut backlog) = (shared.is_complete.load(Ordering::Acquire), shared.backlog.lock());
        let (item, coverage) = (backlog.pop(), backlog.coverage);
        drop(backlog);
        match item.map(|item| lockstep.feed(item, coverage)) {
            Some(Ok(())) => {}
            Some(Err(Halt::Over)) => break,
            Some(Err(Halt::Ended(ending))) => return Ok((lockstep.finish(), Some(ending))),
            Some(Err(Halt::Broken(fault))) => return Err(fault),
            None if is_complete => break,
            None => thread::park_timeout(POLL * 10),
        }
    }
    Ok((lockstep.finish(), None))
}

/// Lowers this thread's priority, though not so far that a busy job makes its calls time out. Other
/// systems than Linux would lower the whole process's.
fn give_way() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(10);
}
